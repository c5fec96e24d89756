import json

import pytest

from pipeline.models.record import ModelRecord
from pipeline.runs.record import RunRecord
from pipeline.storage import DamagedFile, Location


@pytest.mark.parametrize("content", [[], {"format": 1}, {"format": 2, "settings": None}])
@pytest.mark.parametrize(("record", "name"), [(ModelRecord, "model.json"), (RunRecord, "run.json")])
def test_a_record_that_is_json_but_not_whole_is_named_as_damaged(tmp_path, record, name, content):
    (tmp_path / name).write_text(json.dumps(content))
    with pytest.raises(DamagedFile, match=f"{name} is damaged"):
        record.read(Location.of(tmp_path))


def test_a_damaged_checkpoint_is_named_when_an_earlier_run_is_migrated(tmp_path):
    (tmp_path / "run.json").write_text(json.dumps({"format": 1, "settings": {}}))
    (tmp_path / "checkpoint.safetensors").write_bytes(b"cut short")
    with pytest.raises(DamagedFile, match=r"checkpoint\.safetensors is damaged"):
        RunRecord.read(Location.of(tmp_path))
