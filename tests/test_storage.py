import pytest

from pipeline.errors import UserError
from pipeline.storage import Location


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    file = Location.of(tmp_path / "new" / "a #1.json")
    file.write_json({"a": 1})

    def fail_halfway():
        with file.writing() as stream:
            stream.write(b"half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail_halfway()
    assert file.read_json() == {"a": 1}
    assert file.parent.names() == ["a #1.json"]


def test_places_are_absolute_or_s3(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Location.of("runs/a/").uri == str(tmp_path / "runs/a")
    assert (Location.of("s3://bucket/run/") / "model").path == "bucket/run/model"
    with pytest.raises(UserError, match="only local paths and s3"):
        Location.of("gs://bucket/run")
