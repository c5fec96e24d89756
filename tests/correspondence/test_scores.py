import numpy as np
import pytest
import trimesh

from pipeline.config import Settings
from pipeline.correspondence.ground_truth import geodesic_errors, true_vertices
from pipeline.datasets.building import build_dataset
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError
from pipeline.geometry.types import Geometry
from pipeline.runs.run import Run
from pipeline.storage import Location
from pipeline.tasks.run_spec import RunSpec


def boxes(folder, names, **vts):
    (folder / "source/corres").mkdir(parents=True)
    for number, name in enumerate(names):
        trimesh.creation.box([1, 2, 3 + number]).export(folder / "source" / name)
    for stem, content in vts.items():
        (folder / f"source/corres/{stem}.vts").write_bytes(content)
        (folder / f"source/corres/{stem}.sym.vts").write_bytes(b"7\n7\n7\n")
    return Dataset.open(build_dataset(folder / "source", folder / "set", Settings(samples=64)).dataset)


def truth_of(dataset):
    found = true_vertices(dataset, dict(enumerate(dataset.surfaces(range(len(dataset))))))
    return [vertices.tolist() for vertices in found.values()]


def test_training_beats_both_baselines_on_held_out_shapes(matching_run):
    metrics = Run.open(matching_run).metrics
    scores, curve = metrics["scores"], metrics["scores"]["match_curve"]
    refined, unrefined = scores["match_error"], scores["match_error_unrefined"]

    assert (metrics["trained_on"], scores["match_pairs"]["trained"]) == (4, 6)
    assert refined["trained"] < unrefined["trained"] < min(unrefined["untrained"], unrefined["wave_kernel"])
    # A mean is the area above the cumulative curve.
    assert np.trapezoid(1 - np.array(curve["trained"]), curve["error"]) == pytest.approx(
        refined["trained"], abs=0.003
    )


def test_an_error_is_a_path_along_edges_at_unit_area():
    square = Geometry(
        np.array([[0, 0, 0], [7, 0, 0], [7, 7, 0], [0, 7, 0.0]]), np.array([[0, 1, 2], [0, 2, 3]])
    )
    errors = geodesic_errors(square, np.array([0, 1]), np.array([[0, 3], [2, 0]]))
    np.testing.assert_allclose(errors, [[0, 2], [2**0.5, 1]])


def test_vts_files_count_from_one_and_win_over_the_vertex_order(tmp_path):
    dataset = boxes(tmp_path, ["a.off", "b.off"], a=b"1\n2\n8\n", b=b"\xef\xbb\xbf3.0e+00\r\n 2\r\n1\r\n\r\n")
    assert truth_of(dataset) == [[0, 1, 7], [2, 1, 0]]


@pytest.mark.parametrize(("content", "cause"), [(b"0\n1\n", "b.vts must hold"), (b"1\n", "differ in length")])
def test_a_faulty_vts_file_is_named(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        truth_of(boxes(tmp_path, ["a.off", "b.off"], a=b"1\n2\n", b=content))


def test_a_shared_triangulation_is_ground_truth_but_not_that_of_stl_files(tmp_path):
    assert truth_of(boxes(tmp_path, ["a.ply", "b.ply", "c.stl", "d.stl", "e.stl"])) == [list(range(8))] * 2


def test_fausts_last_two_people_are_held_out_only_for_matching(tmp_path):
    dataset = boxes(tmp_path, [f"tr_reg_{number:03}.off" for number in (*range(70, 82), 99)])

    def trained_on(**settings):
        return RunSpec.of(Location.of(tmp_path / "run"), dataset, Settings(**settings)).rows.tolist()

    assert trained_on(recipe="correspondence") == list(range(10))
    assert trained_on() == trained_on(recipe="correspondence", split="none") == list(range(13))
    with pytest.raises(UserError, match="encoder=pointnet cannot match points"):
        trained_on(recipe="correspondence", encoder="pointnet")
