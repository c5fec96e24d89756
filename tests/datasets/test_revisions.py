"""A data set of format 1, which earlier readers wrote: `prepare` mends it, and a run keeps it."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from pipeline.datasets import ledger, store
from pipeline.datasets.building import note_on_mended_readers, require_unchanged
from pipeline.datasets.dataset import Dataset
from pipeline.errors import UserError
from pipeline.formats import dataset_files
from pipeline.storage import Location
from tests import files
from tests.files import CORNERS, SETTINGS, part, write_tree
from tests.step_files import step_box

CLOUD = np.random.default_rng(0).random((30, 3)) + 9
SCAN = np.vstack([CLOUD, np.zeros((9, 3))])
SOURCE = {"a.off": part(1), "b.step": step_box(), "cut.off": part(2)[:-30], "scan.npy": files.npy(SCAN)}


def make_format_1(dataset, renamed=None):
    """Takes the later columns away. A test gives the old readers' shapes by preparing other files first."""
    ledger = pq.read_table(dataset / dataset_files.LEDGER).drop_columns(["uses", "readers"])
    ids = [(renamed or {}).get(id, id) for id in ledger["id"].to_pylist()]
    pq.write_table(ledger.set_column(0, "id", [ids]), dataset / dataset_files.LEDGER)
    for file in (dataset / dataset_files.MESHES).iterdir():
        pq.write_table(pq.read_table(file).drop_columns(["bodies"]), file)
    manifest = json.loads((dataset / dataset_files.MANIFEST).read_text())
    (dataset / dataset_files.MANIFEST).write_text(json.dumps(manifest | {"format": 1}))
    store._footer.cache_clear()


def note(dataset):
    return note_on_mended_readers(ledger.read(Location.of(dataset), [dataset_files.LEDGER]))


def test_it_opens_as_it_is_and_prepare_reads_only_the_mended_formats_again(build, tmp_path):
    _, first = build(SOURCE | {"both.tgz": files.tarred({"c.off": part(3), "d.stp": step_box(CORNERS * 2)})})
    make_format_1(tmp_path / "set")
    assert [mesh.bodies for mesh in Dataset.open(tmp_path / "set").surfaces(range(5))] == [()] * 5
    assert "read 3 of this run's files" in note(tmp_path / "set")

    summary, dataset = build()
    assert (summary.read, summary.rejected, dataset.fingerprint) == (4, 1, first.fingerprint)
    assert [len(mesh.bodies) for mesh in dataset.surfaces(range(5))] == [0, 1, 0, 1, 0]
    assert note(tmp_path / "set") is None and build()[0].read == 0


@pytest.fixture
def misread(build, tmp_path):
    """The source's STEP file and scan now give other shapes than the data set holds."""
    build(SOURCE | {"b.step": step_box(CORNERS * 2), "scan.npy": files.npy(SCAN + 1)})
    make_format_1(tmp_path / "set")
    return write_tree(tmp_path / "source", SOURCE)


def test_a_source_that_has_moved_is_still_its_source(misread, build, tmp_path):
    shutil.move(misread, tmp_path / "moved")
    summary, dataset = build(source="moved")
    assert summary.removed == 0 and dataset.catalogue["area"].to_pylist()[1] == pytest.approx(28)


def test_a_run_does_not_take_mended_readers_for_a_changed_source(misread, tmp_path):
    before = {file: file.read_bytes() for file in (tmp_path / "set").rglob("*.*")}
    write_tree(misread, {"once_ignored.p21": step_box()})
    require_unchanged(misread, tmp_path / "set", SETTINGS)
    assert before == {file: file.read_bytes() for file in (tmp_path / "set").rglob("*.*")}

    for name, content in {"new.step": step_box(CORNERS * 3), "scan.npy": files.npy(CLOUD)}.items():
        with pytest.raises(UserError, match=name):
            require_unchanged(write_tree(misread, {name: content}), tmp_path / "set", SETTINGS)


def test_a_run_keeps_the_garbled_names_and_missing_labels_that_it_began_with(build, tmp_path):
    labels = write_tree(tmp_path, {"labels.csv": "id,label\na,bar\n"}) / "labels.csv"
    build(
        {"a.off": part(1), "007.off": part(2), "z.zip": files.zipped({"ä.off": part(3)})}, labels=str(labels)
    )
    make_format_1(tmp_path / "set", {"z.zip/ä.off": "z.zip/├ñ.off"})
    write_tree(tmp_path, {"labels.csv": "id,label\na,bar\n7,rod\n"})
    write_tree(tmp_path / "source", {"z.zip": files.zipped({"ä.off": part(3) + b"\n"})})
    settings = SETTINGS.model_copy(update={"labels": str(labels)})
    require_unchanged(tmp_path / "source", tmp_path / "set", settings)

    labels.write_text("id,label\na,rod\n")
    with pytest.raises(UserError, match="labels differ"):
        require_unchanged(tmp_path / "source", tmp_path / "set", settings)
