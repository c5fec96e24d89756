import re
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline.config import Settings
from pipeline.errors import UserError

ROOT = Path(__file__).parents[1]


def test_overrides_beat_the_file_which_beats_the_defaults(tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_bytes(b"\xef\xbb\xbfepochs: 3\r\nup: y\r\nsplit: none\r\nlearning_rate: 1e-3\r\n")
    settings = Settings.load(file, ["epochs=5", "experiment=${1}: 007", "meshes=false"])

    assert (settings.epochs, settings.up, settings.split, settings.learning_rate) == (5, "y", "none", 0.001)
    assert (settings.experiment, settings.meshes, settings.pose) == ("${1}: 007", False, "any")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("clustrs=3", "Unknown setting 'clustrs'. Did you mean 'clusters'"),
        ("pose=sideways", "pose=sideways.*'any', 'upright' or 'aligned'"),
        ("clusters=1", "clusters=1.*greater than or equal to 2"),
        ("learning_rate=nan", "finite"),
        ("epochs", "write key=value"),
    ],
)
def test_a_wrong_setting_is_named(override, message):
    with pytest.raises(UserError, match=message):
        Settings.load(None, [override])


@pytest.mark.parametrize("content", ["- a list", "a: [1", "a: 1\na: 2"])
def test_a_wrong_file_is_named(tmp_path, content):
    (tmp_path / "bad.yaml").write_text(content)
    with pytest.raises(UserError, match=r"bad\.yaml"):
        Settings.load(tmp_path / "bad.yaml")


@pytest.mark.parametrize("preset", sorted((ROOT / "conf").glob("*.yaml")), ids=lambda file: file.name)
def test_presets_load_and_depart_from_the_defaults(preset):
    assert Settings.load(preset) != Settings()


def test_the_manual_lists_every_setting():
    manual = (ROOT / "docs/commands.md").read_text() + (ROOT / "docs/data.md").read_text()
    listed = re.findall(r"(?:^\| |, )`(\w+)`", manual, re.MULTILINE)
    assert set(Settings.model_fields) <= set(listed)


def test_help_imports_nothing_heavy():
    check = "import sys, pipeline.cli; assert not {'numpy', 'torch', 'ray', 'mlflow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
