import pickle

import pytest

from pipeline import locking
from pipeline.errors import UserError
from pipeline.locking import LOCK_NAME, LeaseLost, sole_writer
from pipeline.storage import Location
from tests.servers import BUCKET


@pytest.fixture
def in_s3(local_s3, monkeypatch):
    monkeypatch.setattr(locking, "RENEW_SECONDS", 0.4)
    return Location.of(f"s3://{BUCKET}/run")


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


def test_a_stalled_writer_and_its_workers_change_nothing_after_a_takeover(in_s3, local_s3, monkeypatch):
    monkeypatch.setattr(locking, "RENEW_SECONDS", 600)
    with sole_writer(in_s3) as held:
        in_a_worker = pickle.loads(pickle.dumps(held / "model"))
        (in_a_worker / "weights").write_bytes(b"first")
        (in_s3 / LOCK_NAME).post(b"another 0")
        weights = in_a_worker / "weights"
        for change in (lambda: weights.write_bytes(b"late"), weights.delete, in_a_worker.delete_folder):
            with pytest.raises(LeaseLost, match="took s3://shapecluster/run over"):
                change()

    assert local_s3.names("run/model") == {"weights"} and weights.read_bytes() == b"first"
    assert local_s3.read("run/.lock") == b"another 0"
