import gzip
import io
import os
import stat
import zipfile
import zlib

import inflate64
import numpy as np
import py7zr
import pytest

from tests import files
from tests.files import part

PACKERS = {
    "zip": files.zipped,
    "tar.gz": files.tarred,
    "7z": files.seven_zipped,
    "tar": lambda m: files.tarred(m, "w"),
}
every_archive = pytest.mark.parametrize("suffix", PACKERS)


def ids(dataset):
    return dataset.catalogue["id"].to_pylist()


@every_archive
def test_members_continue_the_path_and_read_like_loose_files(build, suffix):
    members = {"a/1.off": part(1), "a/bad.stl": b"", "a/x.jpg": b"x", "a/2.off.gz": gzip.compress(part(2))}
    members |= {"inner.zip": files.zipped({"3.off": part(3)})} | {
        f"g/{n}": c for n, c in files.gltf_files().items()
    }
    name = f"parts.{suffix.upper()}"
    summary, dataset = build({name: PACKERS[suffix](members), "loose.off": part(1)})
    inside = ["a/1.off", "a/2.off.gz", "g/part.gltf", "inner.zip/3.off"]
    assert ids(dataset) == ["loose.off", *(f"{name}/{path}" for path in inside)]
    assert dataset.rejected() == [(f"{name}/a/bad.stl", "the file is empty")]
    assert summary.ignored_kinds == {".jpg": 1, ".bin": 1}
    np.testing.assert_array_equal(*dataset.clouds([0, 1])[0])
    assert build()[0].read == 0
    assert ids(build(source=f"source/{name}", dataset="alone")[1]) == inside


def test_a_changed_zip_file_costs_only_its_changed_members(build):
    build({"a.zip": files.zipped({"1.off": part(1), "2.off": part(2)})})
    summary, dataset = build({"a.zip": files.zipped({"0.off": part(0), "2.off": part(2)})})
    assert (summary.read, ids(dataset)) == (1, ["a.zip/0.off", "a.zip/2.off"])
    assert dataset.catalogue["area"][0].as_py() == pytest.approx(28)


@pytest.mark.parametrize("suffix", ["zip", "tar"])
def test_hostile_names_stay_below_the_archive_and_hide_nothing(build, tmp_path, suffix):
    names = ["../../up.off", str(tmp_path / "root.off"), "w\\in.off", "./up.off"]
    _, dataset = build({f"a.{suffix}": PACKERS[suffix]({name: part(n) for n, name in enumerate(names)})})
    expected = ["up.off", f"{tmp_path}/root.off"[1:], "w/in.off", "~2/up.off"]
    assert ids(dataset) == sorted(f"a.{suffix}/{path}" for path in expected)
    assert sorted(os.listdir(tmp_path)) == ["set", "source"]


@every_archive
def test_an_archive_cut_short_is_listed(build, suffix):
    whole = PACKERS[suffix]({f"{n}.off": part(n) for n in range(9)})
    cuts = {f"{cut}.{suffix}": whole[:cut] for cut in (20, len(whole) // 2)}
    reasons = dict(build(cuts | {"z.off": part(0)})[1].rejected())
    assert all("cut short" in reasons[name] for name in cuts)


@pytest.mark.parametrize("suffix", ["zip", "tar.gz", "7z", "stl.gz"])
def test_a_bomb_is_refused(build, suffix):
    zeros = bytes(17 << 20)
    bomb = PACKERS[suffix]({"a.stl": zeros}) if suffix in PACKERS else gzip.compress(zeros)
    ((_, reason),) = build({f"a.{suffix}": bomb, "z.off": part(0)})[1].rejected()
    assert "max_expansion" in reason


def test_passwords_large_members_and_deep_nests(build):
    nest = part(0)
    for name in ("a.off", "a.zip", "b.zip", "c.zip"):
        nest = files.zipped({name: nest})
    archives = {
        "deep.zip": nest,
        "large.7z": files.seven_zipped({"a.stl": bytes(2 << 20), "b.off": part(1)}),
        "locked.7z": files.seven_zipped({"a.off": part(0)}, password="x"),
    }
    _, dataset = build(archives, max_file_mb=1)
    assert ids(dataset) == ["large.7z/b.off"]
    for (_, reason), cause in zip(
        dataset.rejected(), ["within 3 archives", "max_file_mb", "password"], strict=True
    ):
        assert cause in reason


def test_an_archive_beside_its_unpacked_files_counts_once(build, tmp_path):
    members = {"set/1.off": part(1), "set/2.off": part(2)}
    summary, dataset = build(members | {"set.zip": files.zipped(members)})
    assert (ids(dataset), summary.ignored) == (list(members), 2)
    assert build()[0].read == 0
    (tmp_path / "source/set/1.off").unlink()
    assert ids(build()[1]) == ["set.zip/set/1.off", "set/2.off"]


def test_names_from_macos_and_windows(build):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("mac_12.off", part(1))
        archive.writestr("dos_1.off", part(2))
        for name, content in files.gltf_files().items():
            archive.writestr(f"model\\{name}", content)
    data = stream.getvalue().replace(b"mac_12", "mac_ä".encode()).replace(b"dos_1", "dos_ä".encode("cp437"))
    inside = ["dos_ä.off", "mac_ä.off", "model/part.gltf"]
    _, dataset = build({"a.zip": data, "b.tgz": files.tarred({"b.zip": data})})
    assert ids(dataset) == [f"{outer}/{name}" for outer in ("a.zip", "b.tgz/b.zip") for name in inside]


def deflate64_zip(content, checksum):
    packer = inflate64.Deflater()
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("1.off", packer.deflate(content) + packer.flush())
        member = archive.infolist()[0]
        member.compress_type, member.file_size, member.CRC = 9, len(content), checksum
    return stream.getvalue()


def test_deflate64_is_read_and_checked(build):
    content = part(0) + b"# padding\n" * 9000
    summary, dataset = build(
        {"a.zip": deflate64_zip(content, zlib.crc32(content)), "b.zip": deflate64_zip(content, 1)}
    )
    assert dataset.catalogue["area"].to_pylist() == [pytest.approx(28)]
    assert [(id, "checksum" in reason) for id, reason in summary.rejections] == [("b.zip/1.off", True)]


def test_a_link_in_a_zip_or_7z_file_is_called_one(build, tmp_path):
    link = zipfile.ZipInfo("latest.off")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    files.write_tree(tmp_path / "tree", {"1.off": part(1)})
    (tmp_path / "tree/latest.off").symlink_to("1.off")
    with py7zr.SevenZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writeall(tmp_path / "tree", "tree")
    summary, _ = build({"a.zip": files.zipped({link: "1.off"}), "b.7z": stream.getvalue()})
    assert [(id, "is a link" in reason) for id, reason in summary.rejections] == [
        ("a.zip/latest.off", True),
        ("b.7z/tree/latest.off", True),
    ]
