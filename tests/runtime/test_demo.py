from pipeline.config import Settings
from pipeline.descriptors.run import FORMAT, RECORD
from pipeline.runtime.demo import EPOCHS, shortened
from pipeline.storage import Location


def test_the_demo_is_short_unless_its_length_is_settled(tmp_path):
    assert shortened(tmp_path, Settings()) == [f"epochs={EPOCHS}"]
    assert shortened(tmp_path, Settings(epochs=2)) == []
    assert shortened(tmp_path, Settings(recipe="correspondence")) == []

    for begun_with, expected in ((None, []), (EPOCHS, [f"epochs={EPOCHS}"])):
        (Location.of(tmp_path) / RECORD).write_json({"format": FORMAT, "settings": {"epochs": begun_with}})
        assert shortened(tmp_path, Settings()) == expected
