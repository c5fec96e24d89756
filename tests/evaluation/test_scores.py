"""Scores say what the user gets, beside a baseline that lacks nothing but training."""

import json
import shutil

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from benchmarks.planted import transformed
from pipeline.cli.watching import print_scores
from pipeline.clustering.step import pseudo_labels
from pipeline.config import MethodSettings, Settings
from pipeline.datasets.building import build_dataset
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError
from pipeline.evaluation.copies import Copies
from pipeline.evaluation.protocol import Protocol
from pipeline.evaluation.scores import evaluate
from pipeline.evaluation.untrained import untrained_like
from pipeline.explorer.report import write_report
from pipeline.models.model import Model
from pipeline.runs.metrics_file import EARLIER_SCORES
from pipeline.runs.run import Run
from pipeline.workflows.evaluate import scores_of
from pipeline.workflows.in_process import train_in_process
from tests.stock import part, write_shapes

KINDS = ("crank", "bolt", "washer", "cube")
QUICK = {"samples": 512, "epochs": 1, "points": 64, "batch": 8}


def stretched(kind, factor):
    return transformed(part(kind), np.diag([1, factor**0.5, factor]))


def test_grouping_scores_are_those_of_the_cluster_column(trained_run):
    run = Run.open(trained_run)
    groups, labels = run.table["cluster"].to_pylist(), run.table["label"].to_pylist()
    counts, scores = contingency_matrix(groups, labels), run.metrics["scores"]
    assert scores["group_nmi"] != scores["kmeans_nmi"], "the two protocols must differ here"
    matched = counts[linear_sum_assignment(counts, maximize=True)].sum()
    assert scores["group_accuracy"]["trained"] == pytest.approx(matched / len(labels))
    assert scores["group_nmi"]["trained"] == pytest.approx(normalized_mutual_info_score(labels, groups))


def test_a_run_that_learns_nothing_scores_as_its_baseline_does(parts_dataset, tmp_path):
    settings = Settings(epochs=8, batch=16, learning_rate=1e-12, atlas=64)
    run = train_in_process(parts_dataset.location, tmp_path, settings)
    scores = run.metrics["scores"]
    assert scores["map"]["untrained"] > scores["map_encoder"]["untrained"] + 0.05
    for name in ("map", "map_reranked", "map_encoder"):
        assert scores[name]["untrained"] == pytest.approx(scores[name]["trained"], abs=0.02), name

    rows = np.arange(len(parts_dataset))
    untrained, _ = untrained_like(run.model, parts_dataset, rows, pseudo_labels, with_groups=True)
    assert untrained.centroids.shape == run.model.centroids.shape
    assert (untrained.settings.atlas, untrained.readout.head_weight) == (64, run.model.readout.head_weight)
    variances = [
        model.network.encoder.last.norm.running_var.mean().item() for model in (untrained, run.model)
    ]
    assert variances[0] == pytest.approx(variances[1], rel=0.2)


def test_a_test_shape_that_repeats_a_training_shape_is_not_scored(tmp_path):
    shapes = {f"{kind}/train/{n}.stl": stretched(kind, 1.3**n) for kind in KINDS for n in range(3)}
    shapes |= {f"{kind}/test/{n}.stl": stretched(kind, 1.3**n) for kind in KINDS[:2] for n in (3, 4)}
    # Each is in another pose, and under a wrong label that would show in the scores.
    shapes["cube/test/moved.obj"] = shapes["crank/train/1.stl"]
    shapes["cube/test/larger.stl"] = transformed(shapes["bolt/train/2.stl"], 3 * np.eye(3))
    source = write_shapes(tmp_path / "source", shapes)
    shutil.copy(source / "crank/test/3.stl", source / "crank/train/identical.stl")
    build_dataset(source, tmp_path / "dataset", Settings(**QUICK))
    run = train_in_process(tmp_path / "dataset", tmp_path / "run", Settings(samples=512, epochs=1))

    assert run.metrics["trained_on"] == 12
    assert "2 of the held-out shapes repeat a training shape" in " ".join(run.metrics["warnings"])
    assert run.metrics["scores"]["map"]["trained"] == 1
    assert scores_of(run, str(tmp_path / "dataset"), [])["svm"] == run.metrics["scores"]["svm"]


def test_a_copy_that_finds_its_originals_twin_has_not_missed(tmp_path):
    shapes = {f"{kind}.{suffix}": part(kind) for kind in KINDS for suffix in ("stl", "obj", "off", "ply")}
    build_dataset(write_shapes(tmp_path / "source", shapes), tmp_path / "dataset", Settings())
    dataset = Dataset.open(tmp_path / "dataset")
    model, copies = Model(MethodSettings(), dataset.settings), Copies(dataset)
    scores = evaluate({"trained": (model, {})}, dataset, Protocol.of(dataset, dataset.catalogue), copies)
    assert scores["copy_top1"]["trained"] == 1
    assert [copies.are_copies(0, row) for row in (3, 4)] == [True, False]


@pytest.fixture
def earlier_run(trained_run, tmp_path):
    """As release 0.3.0 wrote its scores."""
    run = shutil.copytree(trained_run, tmp_path / "run")
    pair = {"trained": 0.9, "untrained": 0.123}
    scores = dict.fromkeys(("map", "map_encoder", "group_accuracy", "copy_top1", "view_agreement"), pair)
    metrics = json.loads((run / "metrics.json").read_text()) | {"format": 1, "scores": scores}
    (run / "metrics.json").write_text(json.dumps(metrics))
    (run / "baselines.json").write_text('{"format": 1, "scores": {"group_accuracy": {"d2": 0.123}}}')
    return run


def test_an_earlier_releases_scores_are_shown_as_what_they_are(earlier_run, capsys):
    run, alone, pair = Run.open(earlier_run), {"trained": 0.9}, {"trained": 0.9, "untrained": 0.123}
    assert run.metrics["scores"] == {
        "map": alone,
        "map_encoder": pair,
        "kmeans_accuracy": alone,
        "copy_top1_same_row": alone,
        "view_agreement": pair,
    }
    print_scores(run.metrics["scores"])
    write_report(run)
    report = (earlier_run / "report.html").read_text()
    assert capsys.readouterr().out.count("12.3") == report.count(">12.3<") == 2
    assert EARLIER_SCORES[:30] in report


def test_evaluate_scores_an_earlier_release_anew_if_its_data_set_is_there(earlier_run, trained_run):
    (earlier_run / "dataset").rename(earlier_run / "away")
    assert scores_of(Run.open(earlier_run), None, []) == Run.open(earlier_run).metrics["scores"]
    (earlier_run / "away").rename(earlier_run / "dataset")
    scores = scores_of(Run.open(earlier_run), None, [])
    for name, expected in Run.open(trained_run).metrics["scores"].items():
        assert {model: scores[name][model] for model in expected} == pytest.approx(expected, abs=1e-3), name
    assert json.loads((earlier_run / "baselines.json").read_text())["scores"] == scores


def test_a_later_releases_scores_are_refused(earlier_run):
    (earlier_run / "metrics.json").write_text('{"format": 99}')
    with pytest.raises(UserError, match="upgrade"):
        scores_of(Run.open(earlier_run), None, [])
