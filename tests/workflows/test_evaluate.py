import shutil

import numpy as np
import pytest

import pipeline
from pipeline.errors import UserError
from pipeline.workflows.evaluate import evaluate
from tests.processes import shapecluster, succeeded


@pytest.fixture
def stored(trained_run):
    run = pipeline.open_run(trained_run)
    return np.array(run.table["id"].to_pylist()), run.descriptors


def test_a_file_gets_the_scores_of_the_run_that_it_came_from(trained_run, stored, tmp_path):
    ids, descriptors = stored
    order = np.random.default_rng(0).permutation(len(ids))
    np.savez(tmp_path / "mine.npz", id=ids[order], descriptor=(descriptors * (1 + order[:, None]))[order])
    places = [str(trained_run), str(tmp_path / "mine.npz"), str(trained_run / "descriptors.parquet")]
    expected = pipeline.open_run(trained_run).metrics["scores"]["map"]["trained"]

    assert evaluate(places, None, [])["map"] == pytest.approx(dict.fromkeys(places, expected), abs=1e-3)
    assert evaluate(places[1:2], str(trained_run / "dataset"), [])["map"] == {
        places[1]: pytest.approx(expected)
    }


def test_several_runs_share_one_table(trained_run, tmp_path):
    shutil.copytree(trained_run, tmp_path / "a")
    pipeline.train(
        tmp_path / "a/dataset", tmp_path / "b", {"epochs": 0, "atlas": 0, "points": 64}, track=False
    )
    ids = pipeline.open_run(trained_run).table["id"].to_pylist()
    (tmp_path / "split.csv").write_text("id,split\n" + "".join(f"{id},test\n" for id in ids[::2]))
    command = "evaluate", "a", "split=split.csv", "--beside", "b", "--beside", "b/descriptors.parquet"
    lines = succeeded(shapecluster(*command, cwd=tmp_path)).splitlines()
    rows = {line.partition("  ")[0]: line.partition("  ")[2].split() for line in lines}

    assert rows[""] == ["a", "b", "b/descriptors.parquet"] and len(rows["Linear SVM accuracy"]) == 3
    assert rows["Retrieval mAP"][0] != rows["Retrieval mAP"][1] == rows["Retrieval mAP"][2]
    assert any("of the held-out shapes, though not on their labels" in line for line in lines)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (lambda ids, rows: {"id": ids[1:], "descriptor": rows[1:]}, "lacks 1 of the shapes"),
        (lambda ids, rows: {"id": ids, "descriptor": rows * np.nan}, "NaN"),
        (lambda ids, rows: {"id": ids, "descriptor": rows[1:]}, "one row"),
        (lambda ids, rows: {"names": ids, "descriptor": rows}, "must hold `id`"),
        (lambda ids, rows: {"id": ids.astype(object), "descriptor": rows}, "must hold `id`"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(trained_run, stored, tmp_path, arrays, cause):
    np.savez(tmp_path / "mine.npz", **arrays(*stored))
    with pytest.raises(UserError, match=cause):
        evaluate([str(tmp_path / "mine.npz")], str(trained_run / "dataset"), [])
