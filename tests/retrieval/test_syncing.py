import csv
import os
import shutil
import weakref
import zipfile
from dataclasses import replace

import numpy as np
import pytest

import pipeline
from pipeline.datasets import revisions
from pipeline.datasets.building import note_on_mended_readers
from pipeline.datasets.generated import make_part
from pipeline.errors import UserError
from pipeline.retrieval import linking
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.live import Live
from pipeline.retrieval.saved_pairs import Options
from pipeline.retrieval.sources import Sources
from pipeline.runs.run import Run
from pipeline.storage import Location
from tests.servers import BUCKET
from tests.stock import contents, part, write_shapes

NAMES = {"a/bolt.stl": "bolt", "a/crank.stl": "crank", "b/cube.stl": "cube", "b/flange.stl": "flange"}


@pytest.fixture(scope="module")
def synced(trained_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("synced")
    shutil.copytree(trained_run, folder / "run")
    write_shapes(folder / "vault", {file: part(name) for file, name in NAMES.items()})
    assert pipeline.sync(folder / "run", folder / "vault").new_source
    return folder


@pytest.fixture
def vault(synced, tmp_path):
    return shutil.copytree(synced / "vault", tmp_path / "vault")


@pytest.fixture
def run(synced, vault, tmp_path):
    """A run of 96 trained shapes and those of `vault`."""
    run = shutil.copytree(synced / "run", tmp_path / "run")
    changes = pipeline.sync(run, vault)
    assert (changes.moved_from, changes.unchanged, changes.read) == ([str(synced / "vault")], 4, 0)
    return run


def later_ids(run):
    return Collection.open(run).table["id"][96:].to_pylist()


def best(run, shape):
    match = Collection.open(run).search(shape, 1)[0].matches[0]
    return match.id, match.verdict


def rows(file):
    return list(csv.DictReader(file.read_text().splitlines()))


def test_deleted_revised_renamed_and_new_files_are_followed(run, vault):
    before = Collection.open(run)
    (vault / "a/bolt.stl").unlink()
    (vault / "b/cube.stl").rename(vault / "a/block.stl")
    write_shapes(vault, {"a/crank.stl": part("washer"), "b/new.obj": part("crank", 48)})
    done = pipeline.sync(run, vault)

    assert (done.added, done.changed, done.deleted) == (["b/new.obj"], ["a/crank.stl"], ["a/bolt.stl"])
    assert (done.renamed, done.unchanged, done.total) == ({"b/cube.stl": "a/block.stl"}, 1, 100)
    assert best(run, part("washer")) == ("a/crank.stl", "copy")
    assert best(run, part("crank")) == ("b/new.obj", "copy")
    assert best(run, part("bolt"))[1] != "copy"
    after = Collection.open(run)
    assert after.keys[96:].tolist() == [97, 98, 99, 100]
    assert after.rows_of_keys([96, 98]).tolist() == [-1, after.row_of("a/block.stl")]
    assert after.facts([97])[0]["path"] == str(vault / "a/block.stl")
    assert after.facts([97])[0]["label"] == "a"
    np.testing.assert_array_equal(after.descriptors[:96], before.descriptors[:96])
    assert after.run.trained_table.equals(before.run.table[:96])


def test_nothing_changed_reads_and_writes_nothing(run, vault):
    before, done = contents(run), pipeline.sync(run, vault)
    assert (done.read, done.unchanged) == (0, 4)
    assert contents(run) == before


def test_a_touched_file_is_read_once_and_makes_no_new_version(run, vault):
    version = Run.open(run).version
    (vault / "a/bolt.stl").touch()
    assert [pipeline.sync(run, vault).read for _ in range(2)] == [1, 0]
    assert Run.open(run).version == version


def test_a_file_that_keeps_its_size_and_date_is_still_followed(run, vault):
    file, status = vault / "a/crank.stl", (vault / "a/crank.stl").stat()
    write_shapes(vault, {"a/crank.stl": part("crank")}, seed=1)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert pipeline.sync(run, vault).changed == ["a/crank.stl"]


def test_a_dry_run_says_the_same_and_writes_nothing(run, vault):
    (vault / "a/bolt.stl").rename(vault / "a/screw.stl")
    write_shapes(vault, {"b/new.stl": part("washer")})
    before, said = contents(run), pipeline.sync(run, vault, dry_run=True)
    assert contents(run) == before
    assert said == replace(pipeline.sync(run, vault), unfamiliar=said.unfamiliar)


def test_most_of_a_source_is_not_dropped_unasked(run, vault):
    shutil.rmtree(vault / "a")
    (vault / "b/cube.stl").unlink()
    with pytest.raises(UserError, match=r"3 of the 4 shapes.*mounted"):
        pipeline.sync(run, vault)
    shutil.rmtree(vault / "b")
    with pytest.raises(UserError, match="4 of the 4 shapes"):
        pipeline.sync(run, vault)
    assert later_ids(run) == list(NAMES)
    assert pipeline.sync(run, vault, force=True).total == 96


def test_a_file_that_fails_keeps_its_last_good_shape_until_it_reads_again(run, vault):
    good = (vault / "a/crank.stl").read_bytes()
    (vault / "a/crank.stl").write_bytes(good[:300])
    for _ in range(2):
        assert list(pipeline.sync(run, vault).stale) == ["a/crank.stl"]
    match = Collection.open(run).search(part("crank"), 1)[0].matches[0]
    assert (match.id, match.verdict) == ("a/crank.stl", "copy")
    assert match.stale == dict(Collection.open(run).rejected())["a/crank.stl"]
    assert [row["id"] for row in rows(run / "added/rejected.csv")] == ["a/crank.stl"]
    (vault / "a/crank.stl").write_bytes(good)
    assert pipeline.sync(run, vault).unchanged == 4
    assert Collection.open(run).table["stale"].null_count == 100
    assert rows(run / "added/rejected.csv") == []


@pytest.mark.parametrize("named", ["", "more.zip"])
def test_the_members_of_a_damaged_archive_keep_their_shapes(run, tmp_path, named):
    loose = write_shapes(tmp_path / "loose", {"washer.stl": part("washer")})
    (folder := tmp_path / "packed").mkdir()
    with zipfile.ZipFile(folder / "more.zip", "w") as archive:
        archive.write(loose / "washer.stl", "washer.stl")
    (id,) = pipeline.sync(run, folder / named).added
    os.truncate(folder / "more.zip", 100)
    done = pipeline.sync(run, folder / named)
    assert (list(done.stale), done.deleted) == ([id], [])


def test_a_removed_shape_stays_out_until_it_is_added_again(run, vault):
    assert pipeline.remove(run, "a/crank.stl") == 99
    assert pipeline.sync(run, vault).kept_out == 1
    write_shapes(vault, {"a/crank.stl": part("crank", 40)})
    pipeline.sync(run, vault)
    (vault / "a/crank.stl").rename(vault / "b/lever.stl")
    pipeline.sync(run, vault)
    assert later_ids(run) == ["a/bolt.stl", "b/cube.stl", "b/flange.stl"]
    assert pipeline.add(run, vault / "b/lever.stl").ids == ["b/lever.stl"]
    assert pipeline.sync(run, vault).unchanged == 4


def test_remove_takes_all_or_nothing_and_opens_no_path(run, vault):
    for wrong in ("crank.stl", str(vault / "a/crank.stl")):
        with pytest.raises(UserError, match="no shape with the id"):
            pipeline.remove(run, ["a/bolt.stl", wrong])
    with pytest.raises(UserError, match="without shapes"):
        pipeline.remove(run, Collection.open(run).table["id"].to_pylist())
    assert later_ids(run) == list(NAMES)


def test_a_subfolder_is_synced_alone_and_may_have_its_own_unit(run, vault):
    (vault / "a/bolt.stl").unlink()
    write_shapes(vault, {"inch/washer.stl": part("washer")})
    assert pipeline.sync(run, vault / "inch", {"units": "in"}).total == 101
    assert pipeline.sync(run, vault / "inch").read == 0
    write_shapes(vault, {"inch/washer.stl": part("washer", 40)})
    done = pipeline.sync(run, vault)
    assert (done.changed, done.deleted) == (["inch/washer.stl"], ["a/bolt.stl"])
    match = Collection.open(run).search(part("washer"), 1, where="id~inch")[0].matches[0]
    assert match.scale == pytest.approx(25.4, rel=0.02)


def test_it_clears_up_after_an_add_of_a_revision(run, vault):
    write_shapes(vault, {"a/crank.stl": part("washer")})
    assert pipeline.add(run, vault).ids == ["vault/a/crank.stl"]
    done = pipeline.sync(run, vault)
    assert (done.changed, done.deleted) == (["a/crank.stl"], ["vault/a/crank.stl"])
    assert best(run, part("washer")) == ("a/crank.stl", "copy")


def test_another_source_with_the_same_names_replaces_nothing(run, tmp_path):
    other = write_shapes(tmp_path / "other", dict.fromkeys(NAMES, part("washer")))
    with pytest.raises(UserError, match="mostly other shapes"):
        pipeline.sync(run, other)
    assert pipeline.add(run, other).ids == [f"other/{file}" for file in NAMES]
    assert pipeline.sync(run, other).total == 104


def test_a_source_that_moved_into_another_folder_keeps_its_shapes(run, vault, tmp_path):
    (tmp_path / "share").mkdir()
    vault.rename(tmp_path / "share/parts")
    done = pipeline.sync(run, tmp_path / "share")
    assert done.renamed == {file: f"parts/{file}" for file in NAMES}
    assert str(vault) not in Collection.open(run).sources


def test_the_files_of_a_mended_reader_are_read_again_once(run, vault, monkeypatch):
    monkeypatch.setattr(revisions, "READERS_VERSION", revisions.READERS_VERSION + 1)
    monkeypatch.setattr(revisions, "_MENDED", ".stl")
    assert pipeline.sync(run, vault / "a").read == 2
    assert "read 98 of this run's files" in note_on_mended_readers(
        Sources.of(Collection.open(run).geometry_store).files
    )
    assert [pipeline.sync(run, vault).read for _ in range(2)] == [2, 0]


def test_groups_duplicates_and_the_report_follow(run, vault, monkeypatch):
    write_shapes(vault, {"b/crank-copy.obj": part("crank", 48)})
    pipeline.sync(run, vault)
    before = Collection.open(run)
    before.save_groups(before.groups(5))
    before.save_duplicates(before.find_duplicates(), Options())
    numbers = {row["id"]: (row["group"], row["subgroup"]) for row in rows(run / "groups.csv")}
    compared, compare = [], linking.Judge._compare
    monkeypatch.setattr(
        linking.Judge, "_compare", lambda *given: compared.append(given[1:]) or compare(*given)
    )

    (vault / "a/crank.stl").unlink()
    (vault / "b/cube.stl").rename(vault / "b/block.stl")
    write_shapes(vault, {"b/flange-copy.obj": part("flange", 48)})
    pipeline.sync(run, vault)

    ids = Collection.open(run).table["id"].to_pylist()
    groups = {row["id"]: row for row in rows(run / "groups.csv")}
    assert {id: int(row["row"]) for id, row in groups.items()} == {id: row for row, id in enumerate(ids)}
    numbers |= {"b/block.stl": numbers["b/cube.stl"], "b/flange-copy.obj": numbers["b/flange.stl"]}
    assert all((row["group"], row["subgroup"]) == numbers[id] for id, row in groups.items())
    pairs = rows(run / "duplicates.csv")
    assert all((ids[int(pair["row_a"])], ids[int(pair["row_b"])]) == (pair["a"], pair["b"]) for pair in pairs)
    assert [pair["b"] for pair in pairs if pair["b"].startswith("b/")] == ["b/flange-copy.obj"]
    assert compared and all(ids.index("b/flange-copy.obj") in pair for pair in compared)
    assert (run / "report.html").read_text().count("This report is out of date") == 1


def test_a_live_collection_is_opened_again_only_after_a_change(run, vault):
    live = Live(Collection.open(run))
    first = live.current()
    pipeline.sync(run, vault)
    assert live.current() is first
    pipeline.remove(run, "a/bolt.stl")
    assert live.current().row_of("a/bolt.stl") is None
    assert first.search(part("bolt"), 1)[0].matches[0].id == "a/bolt.stl"
    # The command seldom collects garbage, so a cycle would keep each old version in a server's memory.
    forgotten = weakref.ref(first)
    del first
    assert forgotten() is None


def test_geometry_that_no_version_needs_is_deleted(run, vault):
    for segments in (20, 24, 28, 36):
        write_shapes(vault, {"a/crank.stl": part("crank", segments)})
        pipeline.sync(run, vault)
    assert len(list((run / "added").iterdir())) == 3
    assert len([folder for folder in (run / "collection").iterdir() if folder.is_dir()]) == 2


def test_new_kinds_of_shape_call_for_training_and_more_of_the_same_do_not(run, tmp_path):
    rng = np.random.default_rng(5)
    families = sorted(set(Collection.open(run).table["label"][:96].to_pylist()))
    alike = {f"{n}.stl": make_part(families[n % len(families)], rng) for n in range(48)}
    assert not pipeline.sync(run, write_shapes(tmp_path / "alike", alike)).worth_training
    stones = {f"stone{n}.npy": pipeline.Geometry(rng.normal(size=(300, 3)) ** 3) for n in range(100)}
    assert pipeline.sync(run, write_shapes(tmp_path / "stones", stones)).worth_training


@pytest.mark.cluster
def test_a_run_in_s3_follows_a_source_there(trained_run, synced, local_s3):
    run, vault = f"s3://{BUCKET}/run", f"s3://{BUCKET}/vault"
    local_s3.upload(trained_run, "run")
    local_s3.upload(synced / "vault", "vault")
    assert pipeline.sync(run, vault).added == list(NAMES)
    opened = Collection.open(run)
    opened.save_duplicates(opened.find_duplicates(), Options())
    (Location(vault) / "a/bolt.stl").move_to(Location(vault) / "b/screw.stl")
    (Location(vault) / "a/crank.stl").delete()
    done = pipeline.sync(run, vault)
    assert (done.renamed, done.deleted, done.read) == ({"a/bolt.stl": "b/screw.stl"}, ["a/crank.stl"], 1)
    assert best(run, part("bolt")) == ("b/screw.stl", "copy")
    assert opened.search(part("crank"), 1)[0].matches[0].id == "a/crank.stl"
