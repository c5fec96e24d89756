import json

import numpy as np
import pytest
import trimesh

from pipeline.cli import main
from tests.creatures import creature, error


def shapecluster(*arguments):
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    return ended.value.code


def test_match_writes_the_map_the_confidences_and_shapes_coloured_alike(
    matching_run, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (a, marks_of_a), (b, marks_of_b) = creature(30), creature(31, 1200)
    a.export("a.obj"), b.export("b.ply")
    options = "-o", "map.txt", "--confidence", "sure.txt", "--ply", "pair", "--json"
    assert shapecluster("match", matching_run, "a.obj", "b.ply", *options) == 0

    vertices, printed = np.loadtxt("map.txt", int), json.loads(capsys.readouterr().out)
    assert error(b, vertices[marks_of_a], marks_of_b) < 0.025
    assert (printed["vertices"], printed["confidence"]) == (
        vertices.tolist(),
        np.loadtxt("sure.txt").tolist(),
    )
    first, second = (trimesh.load(f"pair_{side}.ply", process=False) for side in "ab")
    np.testing.assert_allclose(first.vertices, a.vertices, atol=1e-6)
    np.testing.assert_array_equal(first.visual.vertex_colors, second.visual.vertex_colors[vertices])
    assert len(np.unique(second.visual.vertex_colors, axis=0)) > 1000


def test_match_writes_over_no_input(tmp_path, capsys):
    (cloud := tmp_path / "pair_a.ply").write_text("precious")
    assert shapecluster("match", "run", cloud, "b.obj", "--ply", tmp_path / "pair") == 1
    assert "would be lost" in capsys.readouterr().err


def test_evaluate_shows_the_errors_beside_the_baselines(matching_run, capsys):
    assert shapecluster("evaluate", matching_run) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert all(words in printed for words in ("before refinement", "Wave kernel", "Untrained", "Within 5"))
