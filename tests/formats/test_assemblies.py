"""Assemblies whose parts are files of their own, and native CAD files, through `prepare`."""

import pytest

from tests import files
from tests.files import CORNERS, part
from tests.step_files import step_box, step_naming

FILES = {"a/early.step": step_box(), "a/top.step": step_naming("early.step", "z/late.step")}
FILES["a/z/late.step"] = step_box(CORNERS * 2)


def areas(dataset):
    return {row["id"]: round(row["area"]) for row in dataset.catalogue.to_pylist()}


@pytest.mark.parametrize(
    ("name", "pack"), [("p.zip", files.zipped), ("p.tgz", files.tarred), ("p.7z", files.seven_zipped)]
)
def test_parts_are_found_anywhere_in_an_archive(build, name, pack):
    summary, dataset = build({name: pack(FILES)})
    assert areas(dataset)[f"{name}/a/top.step"] == 28 + 112 and summary.shapes == 3
    assert build()[0].read == 0


def test_an_assembly_is_read_again_when_a_part_changes_or_goes(build, tmp_path):
    build(FILES | {"a/other.step": step_box()})
    assert build({"a/other.step": step_box(CORNERS * 5)})[0].read == 1

    summary, dataset = build({"a/z/late.step": step_box(CORNERS * 3)})
    assert (summary.read, areas(dataset)["a/top.step"]) == (2, 28 + 252)

    (tmp_path / "source/a/early.step").unlink()
    [(id, reason)] = build()[0].rejections
    assert id == "a/top.step" and "'early.step' is missing" in reason
    assert areas(build({"a/early.step": step_box()})[1])["a/top.step"] == 28 + 252


def test_native_files_are_rejected_with_what_to_export_whatever_their_size(build):
    names = ["a.3dxml", "a.CATProduct", "a.asm.12", "a.iam", "a.ifc", "a.prt.1", "a.psm"]
    summary, dataset = build(
        dict.fromkeys(names, bytes(1 << 21)) | {"a.off": part(1), "a.log.1": b""}, max_file_mb=1
    )
    assert [id for id, reason in dataset.rejected() if "export it as STEP" in reason] == names
    assert summary.ignored == 1
