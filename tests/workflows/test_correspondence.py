import numpy as np
import pytest
from mlflow import MlflowClient

from pipeline.config import Settings
from pipeline.datasets.building import build_dataset
from pipeline.workflows.train import run_all
from tests.creatures import write_creatures


@pytest.mark.cluster
def test_two_workers_learn_to_match_and_mlflow_gets_the_curve(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.tasks.correspondence.PAIRS_IN_EPOCH", 80)
    uri = f"sqlite:///{tmp_path}/mlflow.db"
    settings = Settings(recipe="correspondence", epochs=3, points=192, workers=2, tracking_uri=uri)
    source = write_creatures(tmp_path / "source", 5, 2)
    run = run_all(source, tmp_path / "run", settings, build_dataset, lambda now, plan: None).run

    scores = run.metrics["scores"]
    assert scores["match_error"]["trained"] < 0.03
    history = MlflowClient(uri).get_metric_history(run.record.mlflow_run, "match_curve")
    shares = [point.value for point in sorted(history, key=lambda point: point.step)]
    np.testing.assert_allclose(shares, scores["match_curve"]["trained"])
