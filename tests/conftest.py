import os

import pytest

for outside in ("RAY_ADDRESS", "MLFLOW_TRACKING_URI"):
    os.environ.pop(outside, None)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

import pipeline.backends  # noqa: E402, F401  (keeps Ray and MLflow on loopback)


@pytest.fixture(scope="session")
def ray_up():
    """One embedded Ray for every test that needs it in this process."""
    from pipeline.backends.ray.session import ray_session

    with ray_session():
        yield


@pytest.fixture
def local_s3(monkeypatch):
    """A server on loopback, which this process's s3:// locations name."""
    from pipeline import storage
    from tests.servers import s3_server

    with s3_server() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        storage._s3.cache_clear()
        yield server
        storage._s3.cache_clear()


@pytest.fixture(scope="session")
def parts_dataset(tmp_path_factory):
    """96 generated parts, labelled by family."""
    from pipeline.config import Settings
    from pipeline.datasets.building import build_dataset
    from pipeline.datasets.dataset import Dataset
    from pipeline.datasets.generated import write_catalogue

    folder = tmp_path_factory.mktemp("parts")
    write_catalogue(folder / "source", 96)
    build_dataset(folder / "source", folder / "dataset", Settings())
    return Dataset.open(folder / "dataset")


@pytest.fixture(scope="session")
def trained_run(parts_dataset, tmp_path_factory):
    """The path of a small finished run, with its data set inside. Copy it before changing it."""
    import shutil

    from pipeline.config import Settings
    from pipeline.workflows.in_process import train_in_process

    run = tmp_path_factory.mktemp("trained") / "run"
    shutil.copytree(parts_dataset.location.path, run / "dataset")
    train_in_process(run / "dataset", run, Settings(epochs=4, batch=32))
    return run


@pytest.fixture(scope="session")
def matching_run(tmp_path_factory):
    """The path of a short finished run of recipe=correspondence, on `tests.creatures`."""
    from pipeline.config import Settings
    from pipeline.datasets.building import build_dataset
    from pipeline.workflows.in_process import train_in_process
    from tests.creatures import write_creatures

    folder = tmp_path_factory.mktemp("creatures")
    settings = Settings(recipe="correspondence", epochs=3, points=192)
    build_dataset(write_creatures(folder / "source", 4, 3), folder / "run/dataset", settings)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pipeline.tasks.correspondence.PAIRS_IN_EPOCH", 50)
        train_in_process(folder / "run/dataset", folder / "run", settings)
    return folder / "run"


@pytest.fixture
def build(tmp_path):
    """Writes files into tmp_path/source and prepares tmp_path/set, with one reading process for all tests."""
    from pipeline.datasets.building import build_dataset
    from pipeline.datasets.dataset import Dataset
    from tests.files import SETTINGS, write_tree

    def build(files=None, source="source", dataset="set", **settings):
        write_tree(tmp_path / "source", files or {})
        summary = build_dataset(
            tmp_path / source,
            tmp_path / dataset,
            SETTINGS.model_copy(update=settings),
            lambda tasks: enumerate(task() for task in tasks),
        )
        return summary, Dataset.open(tmp_path / dataset)

    return build


@pytest.fixture(scope="session")
def few_parts(tmp_path_factory):
    from pipeline.datasets.generated import write_catalogue

    folder = tmp_path_factory.mktemp("few") / "parts"
    write_catalogue(folder, 36)
    return folder


@pytest.fixture(scope="session")
def tiny_dataset(few_parts):
    from pipeline.config import Settings
    from pipeline.datasets.building import build_dataset
    from tests.processes import TINY

    build_dataset(few_parts, few_parts.with_name("dataset"), Settings.load(None, TINY))
    return few_parts.with_name("dataset")
