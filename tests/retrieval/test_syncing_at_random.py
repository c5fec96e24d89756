"""After any edits, renames, deletions and kills, a synced run answers as one that is indexed afresh."""

import itertools
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest

import pipeline
from pipeline.datasets import intake
from pipeline.datasets.generated import FAMILIES, make_part
from pipeline.retrieval.changing.reading import Labour
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.saved_pairs import Options
from pipeline.storage import Location
from tests.stock import write_shapes

# It keeps its reading process from one sync to the next.
LABOUR = Labour(execute=lambda tasks: enumerate(task() for task in tasks))


class Killed(BaseException):
    pass


class Vault:
    """Random changes to a folder. `good` is a twin in which no file is ever damaged."""

    def __init__(self, folder, seed):
        self.folder, self.good, self.rng = folder / "vault", folder / "good", np.random.default_rng(seed)
        self.parts, self.numbers = {}, itertools.count()
        for _ in range(14):
            self.create()

    def change(self):
        steps = self.create, self.copy, self.revise, self.rename, self.swap, self.delete, self.damage
        steps[self.rng.integers(len(steps))]()

    def create(self, name=None, part=None):
        name = name or self._new_name()
        self.parts[name] = part or make_part(self.rng.choice(list(FAMILIES)), self.rng)
        seed = self.rng.integers(2)  # So half of the copies are the very same file.
        for folder in (self.folder, self.good):
            write_shapes(folder, {name: self.parts[name]}, seed)

    def copy(self):
        self.create(part=self.parts[self._any()])

    def revise(self):
        self.create(self._any())

    def rename(self):
        self._move(self._any(), self._new_name())

    def swap(self):
        one, other = self.rng.choice(self._readable(), 2, replace=False)
        for move in ((one, "aside.stl"), (other, one), ("aside.stl", other)):
            self._move(*move)

    def delete(self):
        del self.parts[name := self._any()]
        for folder in (self.folder, self.good):
            (folder / name).unlink()

    def damage(self):
        """Only a file that the run has read as it is can keep that shape."""
        if settled := [name for name in self._readable() if self._content(name) == self.synced.get(name)]:
            (self.folder / self.rng.choice(settled)).write_bytes(b"solid")

    def note_sync(self):
        self.synced = {name: self._content(name) for name in self.parts}

    def _content(self, name):
        return (self.good / name).read_bytes()

    def _readable(self):
        return [name for name in sorted(self.parts) if (self.folder / name).read_bytes() != b"solid"]

    def _any(self):
        return str(self.rng.choice(self._readable()))

    def _new_name(self):
        return f"{self.rng.choice(list('abc'))}/{next(self.numbers)}.stl"

    def _move(self, old, new):
        self.parts[str(new)] = self.parts.pop(old)
        for folder in (self.folder, self.good):
            (folder / new).parent.mkdir(exist_ok=True)
            (folder / old).rename(folder / new)


def indexed(source, run, model):
    pipeline.prepare(source, run / "dataset")
    collection = pipeline.train(run / "dataset", run, {"init": model, "epochs": 0}, track=False)
    collection.save_duplicates(collection.find_duplicates(), Options())
    return collection


def state(run):
    """What the run holds. Each list that it shows must be of those shapes."""
    collection = Collection.open(run)
    ids = collection.table["id"].to_pylist()
    assert collection.geometry_store.present.all() and len(collection.saved_groups()) == len(ids)
    assert all((ids[pair.row_a], ids[pair.row_b]) == (pair.a, pair.b) for pair in collection.duplicates())
    if (run / "groups.csv").exists():
        assert sorted(
            line.split(",")[0] for line in (run / "groups.csv").read_text().splitlines()[1:]
        ) == sorted(ids)
    return dict(zip(ids, collection.table["hash"].to_pylist())), pairs_of(collection)


def pairs_of(collection):
    return {frozenset((pair.a, pair.b)) for pair in collection.duplicates()}


def sync_until(steps, run, source, monkeypatch):
    """Syncs, but stops dead before the write or deletion of this number. Tells whether it finished."""
    left = itertools.count(steps, -1)

    def check_fence(location):
        if next(left) <= 0:
            raise Killed

    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(Location, "_check_fence", check_fence)
        pipeline.sync(run, source, labour=LABOUR)
        return True
    return False


def begun(trained_run, tmp_path, seed):
    vault = Vault(tmp_path, seed)
    collection = indexed(vault.folder, tmp_path / "run", trained_run)
    collection.save_groups(collection.groups(3))
    vault.note_sync()
    return vault, tmp_path / "run"


@pytest.fixture(autouse=True)
def closed_reader():
    yield
    intake.guard().close()


def test_killed_at_any_step_the_run_is_the_old_one_or_the_new_one(trained_run, tmp_path, monkeypatch):
    vault, run = begun(trained_run, tmp_path, seed=0)
    for change in (vault.copy, vault.revise, vault.rename, vault.delete):
        change()
    whole = shutil.copytree(run, tmp_path / "whole")
    pipeline.sync(whole, vault.folder, labour=LABOUR)
    old, new, seen = state(run), state(whole), []
    for steps in itertools.count():
        copy = shutil.copytree(run, tmp_path / f"killed-{steps}")
        if sync_until(steps, copy, vault.folder, monkeypatch):
            break
        seen.append([old, new].index(state(copy)))
        pipeline.sync(copy, vault.folder, labour=LABOUR)
        assert state(copy) == new
        assert all(
            (copy / name).read_bytes() == (whole / name).read_bytes()
            for name in ("groups.csv", "duplicates.csv")
        )
    assert seen == sorted(seen) and set(seen) == {0, 1}


@pytest.mark.cluster
def test_a_command_that_is_really_killed_holds_no_lock_and_loses_nothing(trained_run, tmp_path):
    vault, run = begun(trained_run, tmp_path, seed=3)
    for change in (vault.copy, vault.revise, vault.rename, vault.delete):
        change()
    whole = shutil.copytree(run, tmp_path / "whole")
    pipeline.sync(whole, vault.folder, labour=LABOUR)
    states = state(run), state(whole)
    for sign in (
        "added/*/.staging/*",
        "added/*/ledger.parquet",
        "collection/*1/shapes*",
        "collection/*1/pairs*",
    ):
        with subprocess.Popen([sys.executable, "-m", "pipeline", "sync", run, vault.folder]) as command:
            while command.poll() is None and not any(run.glob(sign)):
                time.sleep(0.001)
            command.kill()
        assert state(run) in states
    pipeline.sync(run, vault.folder, labour=LABOUR)
    assert state(run) == states[1]


@pytest.mark.parametrize("seed", [1, 2])
def test_a_synced_run_answers_as_one_indexed_afresh(trained_run, tmp_path, monkeypatch, seed):
    vault, run = begun(trained_run, tmp_path, seed)
    for _ in range(8):
        for _ in range(vault.rng.integers(1, 5)):
            vault.change()
        finished = sync_until(vault.rng.integers(50), run, vault.folder, monkeypatch)
        state(run)
        vault.note_sync() if finished else vault.synced.clear()
    pipeline.sync(run, vault.folder, labour=LABOUR)

    synced, fresh = Collection.open(run), indexed(vault.good, tmp_path / "fresh", trained_run)
    ids = fresh.table["id"].to_pylist()
    rows = [synced.require_row(id) for id in ids]
    assert len(synced) == len(fresh)
    np.testing.assert_allclose(synced.descriptors[rows], fresh.descriptors, atol=1e-4)
    np.testing.assert_allclose(synced.extents(np.array(rows)), fresh.extents(np.arange(len(ids))))
    assert pairs_of(synced) == pairs_of(fresh)
    for ours, theirs in zip(synced.search(ids, len(ids)), fresh.search(ids, len(ids))):
        assert ours.verdict == theirs.verdict
        assert {m.id: m.verdict for m in ours.matches} == {m.id: m.verdict for m in theirs.matches}
