import ctypes
import re
from contextlib import closing

from pipeline.config import PrepareSettings
from pipeline.formats.guard import Guard
from pipeline.formats.sources import scan
from pipeline.storage import Location
from tests import files
from tests.files import CORNERS


def misbehave(geometry, settings):
    """Stands where a reader's C code would, and fails as that does."""
    print("noise on the standard output", flush=True)
    if geometry.vertices.max() == 40:
        ctypes.string_at(0)
    if geometry.vertices.max() == 400:
        re.match("(a*)*b", "a" * 60)
    return {}


def test_a_crash_or_a_hang_costs_that_file_alone(tmp_path):
    good, crashing, hanging = (files.off(CORNERS * scale) for scale in (1, 10, 100))
    archive = files.tarred({"1.off": good, "2.off": crashing, "3.off": good})
    source = Location.of(files.write_tree(tmp_path, {"a.off": hanging, "b.tgz": archive, "c.off": good}))
    settings = PrepareSettings(read_seconds=2)
    with closing(Guard()) as guard:
        found = [
            outcome
            for _, outcome in guard.outcomes(source, scan(source, settings).entries, settings, misbehave)
        ]
    assert [(outcome.id, outcome.status) for outcome in found] == [
        ("a.off", "rejected"),
        ("b.tgz/1.off", "ok"),
        ("b.tgz/2.off", "rejected"),
        ("b.tgz/3.off", "ok"),
        ("b.tgz", "opened"),
        ("c.off", "ok"),
    ]
    assert "raise read_seconds" in found[0].reason
    assert "crashed (Segmentation fault" in found[2].reason
