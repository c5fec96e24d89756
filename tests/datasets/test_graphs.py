import gzip
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from pipeline.config import PrepareSettings
from pipeline.datasets.building import build_dataset
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError
from pipeline.formats.inspection import inspect_files
from pipeline.formats.readers import read_file
from pipeline.geometry.modality import GRAPHS, SHAPES
from tests.files import write_tree
from tests.graph_files import lines, ring, star, tu_files

SETTINGS = PrepareSettings(samples=64, meshes=False)
FILES = tu_files([ring(3), star(4), ring(200)], [1, -1, 1])
TRIANGLE = b"OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n"


def test_a_tu_set_gives_the_same_graphs_from_a_folder_and_from_archives(tmp_path):
    plain = write_tree(tmp_path / "plain", FILES)
    source = write_tree(
        tmp_path / "source", {f"gz/{name}.gz": gzip.compress(text) for name, text in FILES.items()}
    )
    shutil.copytree(plain, source / "folder")
    for kind in ("zip", "gztar"):
        shutil.make_archive(source / kind, kind, plain)
    summary = build_dataset(source, tmp_path / "set", SETTINGS)
    dataset = Dataset.open(tmp_path / "set")
    rows, hub = dataset.catalogue.to_pydict(), next(dataset.surfaces([1])).graph

    assert (summary.shapes, summary.rejected, dataset.modality) == (12, 0, GRAPHS)
    assert rows["id"][:3] == ["folder/DS_A.txt/1", "folder/DS_A.txt/2", "folder/DS_A.txt/3"]
    assert (rows["hash"], rows["label"]) == (rows["hash"][:3] * 4, ["1", "-1", "1"] * 4)
    assert (hub.edges.tolist(), hub.node_table.tolist()) == ([[0, 1], [0, 2], [0, 3]], [[0], [1], [2], [0]])
    assert "points" not in pq.read_table(tmp_path / "set/shards").column_names


def test_a_set_without_points_has_the_fingerprint_that_release_0_3_0_gave_it(tmp_path):
    summary = build_dataset(write_tree(tmp_path / "source", FILES), tmp_path / "set", SETTINGS)

    assert summary.fingerprint == "94eba59f9c32294924321fe54a9f3f73"


def test_a_rerun_notices_a_change_in_any_file_of_the_set(tmp_path):
    source = write_tree(tmp_path / "source", FILES)
    build_dataset(source, tmp_path / "set", SETTINGS)
    assert build_dataset(source, tmp_path / "set", SETTINGS).read == 0
    write_tree(source, {"DS_graph_labels.txt": b"7\r\n8\r\n9\r\n"})
    build_dataset(source, tmp_path / "set", SETTINGS)

    assert Dataset.open(tmp_path / "set").catalogue["label"].to_pylist() == ["7", "8", "9"]


@pytest.mark.parametrize(
    ("part", "content", "cause"),
    [
        ("graph_indicator", None, "_graph_indicator.txt file is missing"),
        ("graph_labels", b"1\n1\n", "2 rows, for 3 graphs"),
        ("node_labels", b"1\n", "1 rows, for 207 nodes"),
        ("A", b"0, 1\n1, 2\n", "nodes go from 0 to 2"),
        ("A", b"1, 2\n3, 4\n", "3, 4 joins two different graphs"),
        ("A", b"1, 2\n3", "row 2 has 1 numbers"),
        ("A", b"1, 2\n4, 5\n", "cut short"),
    ],
)
def test_a_damaged_set_is_refused_with_its_cause(tmp_path, part, content, cause):
    files = {name: text for name, text in (FILES | {f"DS_{part}.txt": content}).items() if text}
    with pytest.raises(UserError, match=cause):
        read_file(write_tree(tmp_path, files) / "DS_A.txt/3", SETTINGS)


def test_one_graph_of_a_set_is_named_by_its_number(tmp_path):
    edges = write_tree(tmp_path, FILES) / "DS_A.txt"
    reports = list(inspect_files([str(edges)], SETTINGS))

    assert [reports[1][key] for key in ("path", "vertices", "edges")] == [f"{edges}/2", 4, 3]
    assert len(read_file(edges / "2", SETTINGS).graph) == 4
    with pytest.raises(UserError, match="graphs 1 to 3: name one"):
        read_file(edges, SETTINGS)


def test_a_few_graphs_among_shapes_are_ignored_and_as_many_are_refused(tmp_path):
    cloud = lines(np.random.default_rng(0).random((9, 3)))
    source = write_tree(
        tmp_path / "source", {"a.off": TRIANGLE, "part_A.txt": cloud, "pairs.txt": lines(ring(5))}
    )
    summary = build_dataset(source, tmp_path / "set", SETTINGS)

    assert (summary.shapes, summary.ignored, Dataset.open(tmp_path / "set").modality) == (2, 1, SHAPES)
    assert "table(s) of pairs" in summary.notes[-1]
    assert (
        build_dataset(write_tree(source, {"ring.edges": lines(ring(5))}), tmp_path / "set", SETTINGS).shapes
        == 2
    )
    with pytest.raises(UserError, match=r"both graphs, such as 'ring\.edges', and 3D shapes"):
        build_dataset(write_tree(source, {"ring2.edges": lines(ring(6))}), tmp_path / "other", SETTINGS)
