import json

from tests import files
from tests.files import part


def test_inspect_gives_a_line_a_file(shapecluster, tmp_path):
    tree = {
        "a=b.glb": files.glb(),
        "cut.off": part(0)[:40],
        "a.mtl": b"",
        "in/a.zip": files.zipped({"a.npy": files.npy(files.CORNERS)}),
    }
    files.write_tree(tmp_path, tree)
    names = "a=b.glb", "cut.off", "a.mtl", "gone.stl", "in/", "in/a.zip"
    out = shapecluster("inspect", *names, "--json", code=1).out
    reports = [json.loads(line) for line in out.splitlines()]
    assert reports[0] == {"path": "a=b.glb", "status": "ok", "reason": None} | {
        "box": [4, 2, 1],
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
    assert "raise max_faces" in shapecluster("inspect", "a=b.glb", "max_faces=3").out
    assert "Did you mean 'units'" in shapecluster("inspect", "a=b.glb", "unit=in", code=1).err


def test_prepare_prints_counts_causes_and_what_it_inferred(shapecluster, tmp_path, ray_up):
    tree = {f"{label}/{split}/1.off": part(1) for label in "ab" for split in ("train", "test")}
    source = files.write_tree(tmp_path / "source", tree | {"\x1b[2J.stl": b"", "a.jpg": b""})
    out = shapecluster("prepare", source, "set", "samples=64", "pose=aligned").out
    assert out.splitlines()[:2] == [
        "6 files: 4 shapes, 1 rejected, 1 ignored (1 .jpg).",
        "  \\x1b[2J.stl: the file is empty",
    ]
    assert "2 classes from the folders (a, b)" in out
    assert "2 train, 2 test" in out
    assert "prepared with samples=64" in shapecluster("prepare", source, "set", code=1).err
