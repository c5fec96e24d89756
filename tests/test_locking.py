import pytest
from pyarrow import fs

from pipeline import locking, storage
from pipeline.errors import UserError
from pipeline.locking import LOCK_NAME, sole_writer
from pipeline.storage import Location
from tests.runtime.servers import BUCKET, s3_server


@pytest.fixture
def in_s3(monkeypatch):
    with s3_server() as server:
        keys = {"access_key": "test", "secret_key": "test", "region": "us-east-1"}
        filesystem = fs.S3FileSystem(endpoint_override=server.env["AWS_ENDPOINT_URL"], **keys)
        monkeypatch.setattr(storage, "_s3", lambda: filesystem)
        monkeypatch.setattr(locking, "RENEW_SECONDS", 0.4)
        yield Location.of(f"s3://{BUCKET}/run")


@pytest.fixture
def on_disk(tmp_path):
    return Location.of(tmp_path / "run")


@pytest.mark.parametrize("where", ["on_disk", "in_s3"])
def test_a_second_writer_is_refused_until_the_first_is_done(where, request):
    folder = request.getfixturevalue(where)
    for _ in range(2):
        with sole_writer(folder), pytest.raises(UserError, match="Another command"), sole_writer(folder):
            pass


def test_the_lease_of_a_killed_writer_is_taken_over(in_s3):
    (in_s3 / LOCK_NAME).write_bytes(b"killed 0")
    with sole_writer(in_s3):
        assert b"killed" not in (in_s3 / LOCK_NAME).read_bytes()
    assert not (in_s3 / LOCK_NAME).exists()
