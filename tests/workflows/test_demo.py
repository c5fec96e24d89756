import pytest

from pipeline.config import Settings
from pipeline.errors import UserError
from pipeline.storage import Location
from pipeline.tasks.run_spec import RunSpec
from pipeline.workflows.demo import generate_parts, shortened
from tests.workflows.test_resuming import begin


def test_the_demo_is_short_unless_its_length_is_settled(parts_dataset, tmp_path):
    assert shortened(tmp_path, Settings()) == ["epochs=36"]
    assert shortened(tmp_path, Settings(epochs=2)) == []
    assert shortened(tmp_path, Settings(recipe="correspondence")) == []

    begin(RunSpec.of(Location.of(tmp_path / "usual"), parts_dataset, Settings()))
    begin(RunSpec.of(Location.of(tmp_path / "short"), parts_dataset, Settings(epochs=36)))
    assert shortened(tmp_path / "usual", Settings()) == []
    assert shortened(tmp_path / "short", Settings()) == ["epochs=36"]


def test_the_demo_keeps_out_of_a_folder_in_use(tmp_path):
    (tmp_path / "mine" / "parts").mkdir(parents=True)
    with pytest.raises(UserError, match="in use"):
        generate_parts(tmp_path / "mine", 12)
    for _ in range(2):
        generate_parts(tmp_path / "new", 12)
    assert len(list((tmp_path / "new").rglob("*.stl"))) == 12
