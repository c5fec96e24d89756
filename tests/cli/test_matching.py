import json

import numpy as np
import trimesh

from tests.creatures import creature, error


def test_match_writes_the_map_the_confidences_and_shapes_coloured_alike(shapecluster, matching_run):
    (a, marks_of_a), (b, marks_of_b) = creature(30), creature(31, 1200)
    a.export("a.obj"), b.export("b.ply")
    options = "-o", "map.txt", "--confidence", "sure.txt", "--ply", "pair", "--json"
    printed = json.loads(shapecluster("match", matching_run, "a.obj", "b.ply", *options).out)

    vertices = np.loadtxt("map.txt", int)
    assert error(b, vertices[marks_of_a], marks_of_b) < 0.025
    assert (printed["vertices"], printed["confidence"]) == (
        vertices.tolist(),
        np.loadtxt("sure.txt").tolist(),
    )
    first, second = (trimesh.load(f"pair_{side}.ply", process=False) for side in "ab")
    np.testing.assert_allclose(first.vertices, a.vertices, atol=1e-6)
    np.testing.assert_array_equal(first.visual.vertex_colors, second.visual.vertex_colors[vertices])
    assert len(np.unique(second.visual.vertex_colors, axis=0)) > 1000


def test_match_writes_over_no_input(shapecluster, tmp_path):
    (cloud := tmp_path / "pair_a.ply").write_text("precious")
    assert "would be lost" in shapecluster("match", "run", cloud, "b.obj", "--ply", "pair", code=1).err


def test_evaluate_shows_the_errors_beside_the_baselines(shapecluster, matching_run):
    printed = " ".join(shapecluster("evaluate", matching_run).out.split())
    assert all(words in printed for words in ("before refinement", "Wave kernel", "Untrained", "Within 5"))
