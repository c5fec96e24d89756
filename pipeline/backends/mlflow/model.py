"""The trained model as an MLflow model: logs it, and fetches it again."""

import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow
from mlflow.entities import LoggedModelOutput

from pipeline.backends.mlflow.passwords import masked
from pipeline.errors import UserError
from pipeline.models.record import ModelRecord
from pipeline.storage import Location

NAME = "model"
# The package's code is logged with the model; describing a cloud needs only these beside it.
NEEDED = (
    "mapbox-earcut",
    "numpy",
    "omegaconf",
    "pyarrow",
    "pydantic",
    "robust-laplacian",
    "safetensors",
    "scipy",
    "torch",
    "xxhash",
)


def log_model(tracking_uri: str, mlflow_run_id: str, model_folder: Path | Location) -> str:
    """Logs the model and returns its `models:/` URI. `runs:/<run>/model` names it too."""
    client, model = mlflow.MlflowClient(tracking_uri), Location.of(model_folder)
    needed = NEEDED + ("transformers",) * ModelRecord.read(model).settings.reads_pictures
    with tempfile.TemporaryDirectory() as scratch:
        copy, package = Location.of(scratch) / NAME, Path(scratch, "package")
        for name in model.names():
            (copy / name).write_bytes((model / name).read_bytes())
        mlflow.pyfunc.save_model(
            package,
            python_model=str(Path(__file__).with_name("entry.py")),
            artifacts={NAME: copy.path},
            code_paths=[str(Path(__file__).parents[2])],
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in needed],
        )
        experiment = client.get_run(mlflow_run_id).info.experiment_id
        logged = client.create_logged_model(experiment, NAME, source_run_id=mlflow_run_id)
        client.log_model_artifacts(logged.model_id, str(package))
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(mlflow_run_id, [LoggedModelOutput(logged.model_id, step=0)])
    return logged.model_uri


def download_model(uri: str, tracking_uri: str | None, folder: str) -> Path:
    """Downloads the model into `folder`, and returns the model's own folder within it."""
    try:
        package = mlflow.artifacts.download_artifacts(
            uri, dst_path=folder, tracking_uri=tracking_uri, registry_uri=tracking_uri
        )
    except Exception as error:  # Each kind of store has its own errors, and any may quote its URI.
        stores = [tracking_uri] if tracking_uri else [mlflow.get_tracking_uri(), mlflow.get_registry_uri()]
        raise UserError(masked(f"Cannot fetch {uri} from {stores[0]}: {error}", *stores)) from None
    return Path(package, "artifacts", NAME)
