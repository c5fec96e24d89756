import pytest
from werkzeug import Response

from pipeline.errors import UserError
from pipeline.storage import Location
from tests.servers import BUCKET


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


def test_a_run_of_errors_from_s3_is_ridden_out(local_s3):
    file, errors = Location.of(f"s3://{BUCKET}/a"), [Response(status=503) for _ in range(6)]
    file.write_bytes(b"content")
    local_s3.intercept(lambda request: errors.pop() if errors else None)

    assert file.read_bytes() == b"content" and not errors


def test_a_bucket_in_another_region_is_found(local_s3):
    moved = Response(status=301, headers={"x-amz-bucket-region": "eu-west-3"})
    local_s3.intercept(lambda request: None if "/eu-west-3/" in request.headers["Authorization"] else moved)
    file = Location.of(f"s3://{BUCKET}/a")
    file.write_bytes(b"content")

    assert file.read_bytes() == b"content"


def test_a_notice_takes_one_request(local_s3):
    file, methods = Location.of(f"s3://{BUCKET}/run/progress.json"), []
    file.post(b"first")
    local_s3.intercept(lambda request: methods.append(request.method))
    file.post(b"second")

    assert methods == ["PUT"] and file.read_bytes() == b"second"
