import csv
import json
import os
import pickle
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from pipeline.datasets import intake, publishing, store
from pipeline.datasets.building import require_unchanged
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError
from pipeline.formats import dataset_files
from pipeline.formats.readers import read_file
from pipeline.geometry.sampling import sample
from pipeline.locking import sole_writer
from pipeline.storage import Location
from tests import files
from tests.files import CORNERS, SETTINGS, part

PARTS = {f"{'ab'[n % 2]}/{n:02}.off": part(n) for n in range(20)}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(publishing, "SHARD_POINTS", 6 * SETTINGS.samples)
    monkeypatch.setattr(intake, "PART_ROWS", 7)
    monkeypatch.setattr(store, "GROUP_ROWS", 2)


def content(dataset):
    """All that a data set holds, as the product and as plain pyarrow read it."""
    folder = dataset.location.path
    surfaces = [(s.vertices.tolist(), s.faces.tolist()) for s in dataset.surfaces(range(len(dataset)))]
    stored = sorted(pq.read_table(f"{folder}/meshes")["id"].to_pylist())
    shards = sorted(os.listdir(f"{folder}/shards")), pq.read_table(f"{folder}/shards").to_pylist()
    return dataset.fingerprint, dataset.catalogue.to_pylist(), dataset.rejected(), surfaces, stored, shards


def test_rows_hold_what_the_files_give(build, tmp_path):
    summary, dataset = build(PARTS | {"a/cloud.npy": files.npy(CORNERS)})
    ids = dataset.catalogue["id"].to_pylist()
    assert ids == sorted([*PARTS, "a/cloud.npy"])
    assert summary.shapes == len(dataset) == 21
    plain = {row["id"]: row for row in pq.read_table(tmp_path / "set/shards").to_pylist()}
    assert sorted(plain) == ids
    rows = [20, 3, 10, 3, 0, 4]
    dataset = pickle.loads(pickle.dumps(dataset))
    for row, points, normals, surface in zip(
        rows, *dataset.clouds(rows), dataset.surfaces(rows), strict=True
    ):
        geometry = read_file(tmp_path / "source" / ids[row], SETTINGS)
        drawn, stored = sample(geometry, SETTINGS), plain[ids[row]]
        np.testing.assert_array_equal([points, normals], [drawn.points, drawn.normals])
        np.testing.assert_array_equal(stored["points"], points.ravel())
        assert (stored["hash"], stored["size"], stored["label"]) == (drawn.hash, drawn.size, ids[row][0])
        np.testing.assert_allclose(surface.vertices * drawn.size + drawn.centre, geometry.vertices, atol=1e-6)
        np.testing.assert_array_equal(surface.faces, geometry.faces)
    batches = list(dataset.batches())
    assert np.concatenate([rows for rows, _, _ in batches]).tolist() == list(range(21))
    np.testing.assert_array_equal(
        np.concatenate([points for _, points, _ in batches])[rows], dataset.clouds(rows)[0]
    )


def test_every_file_is_accounted_for(build, tmp_path):
    ignored = ["README.txt", "a.mtl", ".DS_Store", "._a.stl", "__MACOSX/a.off", ".git/a.obj"]
    rejected = {"=HYPERLINK(1).stl": b"", "cut.off": part(1)[:50], "native.sldprt": b"x"}
    source = files.write_tree(tmp_path / "source", {"Gehäuse #1, (v1.2).OFF": part(0)})
    (source / os.fsdecode(b"caf\xe9.off")).write_bytes(part(2))
    (source / "broken.stl").symlink_to("gone")
    (source / "loop").symlink_to(source)
    (source / "linked").symlink_to(files.write_tree(tmp_path / "elsewhere", {"a.off": part(3)}))
    os.mkfifo(source / "pipe.obj")
    summary, dataset = build(rejected | dict.fromkeys(ignored, b"text"))
    assert dataset.catalogue["id"].to_pylist() == ["Gehäuse #1, (v1.2).OFF", "caf%E9.off", "linked/a.off"]
    assert (summary.found, summary.rejected, summary.ignored) == (14, 5, 6)
    with open(tmp_path / "set/rejected.csv") as listed:
        reasons = {row["id"]: row["reason"] for row in csv.DictReader(listed)}
    assert list(reasons) == ["'=HYPERLINK(1).stl", "broken.stl", "cut.off", "native.sldprt", "pipe.obj"]
    assert "cut short" in reasons["cut.off"]


def test_a_rerun_reads_only_changes_and_equals_a_fresh_build(build, tmp_path):
    build(PARTS | {"a/bad.stl": b"no", "notes.txt": b"hello"})
    assert build()[0].read == 0
    before = set(os.listdir(tmp_path / "set/shards"))
    (tmp_path / "source/b/19.off").unlink()
    summary, dataset = build({"b/17.off": part(50), "b/18.off": part(51)})
    assert (summary.read, summary.removed, summary.shapes, summary.rejected) == (2, 1, 20, 1)
    assert before & set(os.listdir(tmp_path / "set/shards"))
    assert content(dataset) == content(build(dataset="fresh")[1])


def test_labels_change_without_reading_again(build):
    first, opened_before = build(PARTS)
    summary, dataset = build(labels="none")
    assert summary.read == 0
    assert summary.fingerprint != first.fingerprint
    assert pq.read_table(f"{dataset.location}/shards")["label"].null_count == 20
    with pytest.raises(UserError, match="has changed"):
        opened_before.clouds([0])


def test_rejections_are_tried_again_when_their_cause_may_have_gone(build):
    gltf = files.gltf_files()
    summary, _ = build(
        {"part.gltf": gltf["part.gltf"], "a.off": files.off(faces=[[0, 1, 2]]), "b.off": part(0)}, max_faces=5
    )
    assert summary.rejected == 2
    summary, _ = build({"part.bin": gltf["part.bin"]})
    assert (summary.read, summary.shapes) == (2, 3)
    assert build({"part.bin": files.gltf_parts(CORNERS * 2)[1] + b" "})[0].read == 1


def test_require_unchanged_names_what_differs_and_writes_nothing(build, tmp_path):
    build(PARTS)

    def check(changes, **settings):
        source = files.write_tree(tmp_path / "source", changes)
        require_unchanged(source, tmp_path / "set", SETTINGS.model_copy(update=settings))

    before = {file: file.stat().st_mtime_ns for file in (tmp_path / "set").rglob("*")}
    check({"a/00.off": part(0) + b"# saved again", "notes.txt": b"hello"})
    with pytest.raises(UserError, match="units=mm, not units=m"):
        check({}, units="m")
    with pytest.raises(UserError, match="labels differ"):
        check({}, labels="none")
    (tmp_path / "source/b/01.off").unlink()
    with pytest.raises(UserError, match=r"00.off' has changed, 'a/new.off' is new, 'b/01.off' is gone"):
        check({"a/00.off": part(60), "a/new.off": part(2)})
    assert before == {file: file.stat().st_mtime_ns for file in (tmp_path / "set").rglob("*")}


class Killed(BaseException):
    pass


@pytest.mark.parametrize("is_update", [False, True])
def test_a_stop_at_any_write_or_deletion_then_a_rerun_gives_the_same_data_set(
    build, tmp_path, monkeypatch, is_update
):
    few = dict(list(PARTS.items())[:8])
    whole = []
    if is_update:
        whole.append(content(build(few | {"a/gone.off": part(40)}, dataset="before")[1])[:4])
        (tmp_path / "source/a/gone.off").unlink()
    archive = files.tarred({f"{n}.off": part(n) for n in range(20, 30)} | {"bad.stl": b"no"})
    files.write_tree(tmp_path / "source", {"c.tgz": archive} | ({"a/00.off": part(41)} if is_update else few))
    expected = content(build(dataset="fresh")[1])
    left = None

    def counted(method):
        def call(*arguments):
            nonlocal left
            if left is not None and (left := left - 1) < 0:
                left = None
                raise Killed
            return method(*arguments)

        return call

    for name in ("writing", "delete"):
        monkeypatch.setattr(Location, name, counted(getattr(Location, name)))
    monkeypatch.setattr(intake.Guard, "outcomes", lambda *a, of=intake.Guard.outcomes: iter(list(of(*a))))
    reads = []
    for stop in range(100):
        folder, left = f"set{stop}", stop
        if is_update:
            shutil.copytree(tmp_path / "before", tmp_path / folder)
        try:
            build(dataset=folder)
            break
        except Killed:
            pass
        try:
            stopped = Dataset.open(tmp_path / folder)
        except UserError:
            stopped = None
        assert stopped is None or content(stopped)[:4] in whole
        summary, dataset = build(dataset=folder)
        reads.append(summary.read)
        assert content(dataset) == expected
        assert not (tmp_path / folder / dataset_files.STAGING).exists()
    assert 15 < stop < 99
    assert len(set(reads)) >= 3  # Work that was finished is not done again.


def test_lost_and_cut_files_of_the_data_set_are_made_again(build, tmp_path):
    _, dataset = build(PARTS)
    expected = content(dataset)
    first, second, *_ = sorted((tmp_path / "set/shards").iterdir())
    first.unlink()
    second.write_bytes(second.read_bytes()[:100])
    with pytest.raises(UserError, match="lost a file"):
        list(dataset.batches())
    summary, dataset = build()
    assert 0 < summary.read < 20
    assert content(dataset) == expected


def test_files_that_it_did_not_write_stay(build, tmp_path):
    mine = {f"set/{name}": b"mine" for name in ("notes", "shards/mine.parquet", "meshes/a.stl", ".staging/x")}
    files.write_tree(tmp_path, mine | {"other/rejected.csv": b"mine"})
    build(PARTS)
    (tmp_path / "source/a/00.off").unlink()
    build()
    assert all((tmp_path / name).read_bytes() == b"mine" for name in mine)
    with pytest.raises(UserError, match="would be replaced"):
        build(dataset="other")


@pytest.mark.parametrize("change", [{"samples": 128}, {"units": "in"}, {"meshes": False}, {"max_faces": 5}])
def test_other_settings_are_refused(build, tmp_path, change):
    fingerprint = build(PARTS)[0].fingerprint
    with pytest.raises(UserError, match=f"prepared with {next(iter(change))}="):
        build(**change)
    assert Dataset.open(tmp_path / "set").fingerprint == fingerprint


def test_the_source_may_move_but_not_be_swapped(build, tmp_path):
    expected = content(build(PARTS)[1])
    shutil.move(tmp_path / "source", tmp_path / "moved")
    assert build(source="moved")[0].read == 0
    with pytest.raises(UserError, match="lacks some"):
        build({"a/00.off": part(70)})
    assert content(Dataset.open(tmp_path / "set")) == expected


def test_no_usable_shape_is_an_error_that_destroys_nothing(build, tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        build()
    with pytest.raises(UserError, match="no shape files"):
        build({"a.jpg": b""})
    with pytest.raises(UserError, match=r"no usable shape(.|\n)*empty"):
        build({"a.off": b""})
    assert "a.off" in (tmp_path / "set/rejected.csv").read_text()
    build({"a.off": part(0)}, units="cm")
    with pytest.raises(UserError, match="left as it was"):
        build({"a.off": b""}, units="cm")
    assert len(Dataset.open(tmp_path / "set").clouds([0])[0]) == 1


def test_data_sets_and_runs_inside_the_source_are_not_read(build):
    run = {"old/descriptors.parquet": b"", "old/index/centroids.npy": files.npy(CORNERS)}
    first, _ = build(PARTS | run, dataset="source/run/dataset")
    second, _ = build(dataset="source/run/dataset")
    assert (first.found, second.found, second.fingerprint) == (20, 20, first.fingerprint)
    assert second.notes[2:] == ["old is a run, and was not read."]


def test_the_users_shapes_in_a_data_sets_folder_are_read(build):
    build({"new/a.off": part(0), "mine/meshes/b.off": part(1)}, source="source/new", dataset="source/mine")
    summary, dataset = build()
    assert (summary.found, dataset.catalogue["id"].to_pylist()) == (2, ["mine/meshes/b.off", "new/a.off"])


def test_a_data_set_or_a_run_in_the_wrong_place_is_named(build, tmp_path):
    build(PARTS, dataset="run/dataset")
    with pytest.raises(UserError, match="is a data set already"):
        build(source="run/dataset")
    with pytest.raises(UserError, match=r"run/dataset is\.$"):
        Dataset.open(tmp_path / "run")


def test_without_surfaces(build, tmp_path):
    _, dataset = build(PARTS, meshes=False)
    assert not (tmp_path / "set/meshes").exists()
    with pytest.raises(UserError, match="meshes=false"):
        next(dataset.surfaces([0]))


def test_a_second_writer_and_a_later_format_are_refused(build, tmp_path):
    build(PARTS)
    with sole_writer(Location.of(tmp_path / "set")), pytest.raises(UserError, match="Another command"):
        build()
    (tmp_path / "set" / dataset_files.MANIFEST).write_text(json.dumps({"format": store.FORMAT + 1}))
    for use in (build, lambda: Dataset.open(tmp_path / "set")):
        with pytest.raises(UserError, match="upgrade"):
            use()
