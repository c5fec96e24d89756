import pytest

from pipeline.config import Settings
from pipeline.descriptors.run import FORMAT, RECORD
from pipeline.errors import UserError
from pipeline.runtime.demo import EPOCHS, generate_parts, shortened
from pipeline.storage import Location


def test_the_demo_is_short_unless_its_length_is_settled(tmp_path):
    assert shortened(tmp_path, Settings()) == [f"epochs={EPOCHS}"]
    assert shortened(tmp_path, Settings(epochs=2)) == []
    assert shortened(tmp_path, Settings(recipe="correspondence")) == []

    for begun_with, expected in ((None, []), (EPOCHS, [f"epochs={EPOCHS}"])):
        (Location.of(tmp_path) / RECORD).write_json({"format": FORMAT, "settings": {"epochs": begun_with}})
        assert shortened(tmp_path, Settings()) == expected


def test_the_demo_keeps_out_of_a_folder_in_use(tmp_path):
    (tmp_path / "mine" / "parts").mkdir(parents=True)
    with pytest.raises(UserError, match="in use"):
        generate_parts(tmp_path / "mine", 12)
    for _ in range(2):
        generate_parts(tmp_path / "new", 12)
    assert len(list((tmp_path / "new").rglob("*.stl"))) == 12
