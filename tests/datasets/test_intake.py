import time

from pipeline.datasets import intake
from pipeline.datasets.building import build_dataset
from pipeline.datasets.dataset import Dataset
from pipeline.datasets.intake import record_of
from tests.files import CORNERS, SETTINGS, off, part, tarred, write_tree


def slowly_if_large(geometry, settings):
    time.sleep(1.5 * (geometry.vertices.max() > 30))
    return record_of(geometry, settings)


def test_slow_files_are_put_off_and_get_a_task_each(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "PATIENCE_SECONDS", 1.0)
    monkeypatch.setattr(intake, "record_of", slowly_if_large)
    archive = tarred({"1.off": part(1), "2.off": off(CORNERS * 20), "3.off": part(3)})
    source = write_tree(tmp_path / "source", {"a.off": off(CORNERS * 10), "b.tgz": archive, "c.off": part(4)})
    rounds = []

    def execute(tasks):
        rounds.append([[entry.id for entry in getattr(task, "entries", ())] for task in tasks])
        return enumerate(task() for task in tasks)

    summary = build_dataset(source, tmp_path / "set", SETTINGS, execute)
    assert rounds[:2] == [[["a.off", "b.tgz", "c.off"]], [["a.off"], ["b.tgz"]]]
    assert (summary.read, summary.rejected, len(Dataset.open(tmp_path / "set"))) == (5, 0, 5)
    assert build_dataset(source, tmp_path / "set", SETTINGS, execute).read == 0
