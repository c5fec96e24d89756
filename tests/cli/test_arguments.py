import os
import re
from pathlib import Path

import pytest

from pipeline.cli import COMMANDS
from pipeline.config import Settings


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run a.stl epochs=2", "RUN is missing before epochs=2"),
        ("sweep set seed=0,1", "OUT is missing before seed=0,1"),
        ("run a.stl run --epochs 2", "no option --epochs. Settings are written key=value"),
        ("train --epochs=2 set run", "no option --epochs. "),
        ("demo --quick", "no option --quick"),
        ("demo epoch=2", "Did you mean 'epochs'"),
        ("add run a.stl b.stl", "b.stl is one path too many"),
        ("groups year=2020", "year=2020 is not a run"),
        ("groups seed=1", "seed=1 is not a run"),
        ("groups \x1b[2J", "/\\x1b[2J is not a run"),
    ],
)
def test_a_slip_is_named_and_nothing_is_made(shapecluster, command, cause):
    there = ["a.stl", "b.stl", "seed=1"]
    for name in there:
        Path(name).touch()
    assert cause in shapecluster(*command.split(), code=1).err
    assert sorted(os.listdir()) == there


def test_help_and_the_manual_give_every_command_in_full(shapecluster):
    listed = shapecluster("-h").out.partition("Commands:")[2]
    manual = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    assert "..." not in listed
    assert all(re.search(rf"^\| `{command.__name__}\b", manual, re.M) for command in COMMANDS)


def test_the_listed_defaults_can_be_given_as_they_stand(shapecluster):
    listed = re.findall(r"^  (\S+)", shapecluster("settings").out, re.M)
    assert {word.partition("=")[0] for word in listed} == set(Settings.model_fields)
    assert (
        Settings.load(None, [word for word in listed if "=" in word]).model_dump() == Settings().model_dump()
    )
