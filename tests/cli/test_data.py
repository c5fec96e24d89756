import json
from pathlib import Path

import pytest

from pipeline.cli import main
from pipeline.config import Settings
from tests.shapes import files
from tests.shapes.files import part

PRESETS = ["abc", "faust", "folder", "modelnet", "modelnet_hdf5", "shapenet_core", "shapenet_part"]


def run(capfd, *arguments):
    with pytest.raises(SystemExit) as exit:
        main([str(argument) for argument in arguments])
    return exit.value.code, *capfd.readouterr()


def test_inspect_gives_a_line_a_file(tmp_path, capfd, monkeypatch):
    tree = {
        "a=b.glb": files.glb(),
        "cut.off": part(0)[:40],
        "a.mtl": b"",
        "in/a.zip": files.zipped({"a.npy": files.npy(files.CORNERS)}),
    }
    monkeypatch.chdir(files.write_tree(tmp_path, tree))
    code, out, _ = run(
        capfd, "inspect", "a=b.glb", "cut.off", "a.mtl", "gone.stl", "in/", "in/a.zip", "--json"
    )
    reports = [json.loads(line) for line in out.splitlines()]
    assert code == 1
    assert reports[0] == {"path": "a=b.glb", "status": "ok", "reason": None} | {
        "extents": [1, 2, 4],
        "area": 28,
        "vertices": 8,
        "faces": 12,
        "unit": "m",
    }
    assert [(report["path"], report["status"]) for report in reports[1:]] == [
        ("cut.off", "rejected"),
        ("a.mtl", "ignored"),
        ("gone.stl", "rejected"),
        ("in/a.zip/a.npy", "ok"),
        ("in/a.zip/a.npy", "ok"),
    ]
    code, out, _ = run(capfd, "inspect", "a=b.glb", "max_faces=3")
    assert code == 0
    assert "raise max_faces" in out


def test_prepare_prints_counts_causes_and_what_it_inferred(tmp_path, capfd, ray_up):
    tree = {f"{label}/{split}/1.off": part(1) for label in "ab" for split in ("train", "test")}
    source = files.write_tree(tmp_path / "source", tree | {"\x1b[2J.stl": b"", "a.jpg": b""})
    code, out, _ = run(capfd, "prepare", source, tmp_path / "set", "samples=64", "pose=aligned")
    assert code == 0
    assert out.splitlines()[:2] == [
        "6 files: 4 shapes, 1 rejected, 1 ignored (1 .jpg).",
        "  \\x1b[2J.stl: the file is empty",
    ]
    assert "2 classes from the folders (a, b)" in out
    assert "2 train, 2 test" in out
    code, _, err = run(capfd, "prepare", source, tmp_path / "set")
    assert code == 1
    assert "prepared with samples=64" in err


@pytest.mark.parametrize("name", PRESETS)
def test_presets_load_and_hold_only_departures_from_the_defaults(name):
    settings = Settings.load(Path(__file__).parents[2] / "conf" / f"{name}.yaml")
    assert settings.model_fields_set
    assert all(
        getattr(settings, key) != getattr(Settings(), key) for key in settings.model_fields_set - {"up"}
    )
