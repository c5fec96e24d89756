"""Clouds as scanners and data sets ship them."""

import io
import sys

import laspy
import numpy as np
import pye57
import pypcd4
import pytest

from pipeline.config import PrepareSettings
from pipeline.geometry.faults import MissingPiece, NotAShape, UnreadableShape
from tests.files import CORNERS, TRIANGLES, assert_measures, npy, obj, read

POINTS = (np.random.default_rng(0).random((40, 3)) + np.array([20, 30, 5])).round(3)


def rows(points, form="{} {} {}\n"):
    return "".join(form.format(*point) for point in points)


def npz(**arrays):
    np.savez_compressed(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def pcd(points, encoding="binary"):
    pypcd4.PointCloud.from_xyz_points(points).save(stream := io.BytesIO(), pypcd4.Encoding(encoding))
    return stream.getvalue()


def las(points, compress=False):
    header = laspy.LasHeader(point_format=3)
    header.scales = [0.001] * 3
    (file := laspy.LasData(header)).xyz = points
    file.write(stream := io.BytesIO(), do_compress=compress)
    return stream.getvalue()


WRITERS = {
    "a.asc": lambda points: "//X Y Z\n" + rows(points),
    "a.xyzrgb": lambda points: rows(points, "{} {} {} 255 128 0\n"),
    "a.pts": lambda points: f"{len(points)}\n" + rows(points),
    "a.npy": npy,
    "a.npz": lambda points: npz(points=points, colours=points * 0, about=np.array({})),
    "unnamed.npz": lambda points: npz(arr_0=points),
    "binary.pcd": pcd,
    "text.pcd": lambda points: pcd(points, "ascii"),
    "packed.pcd": lambda points: pcd(points, "binary_compressed"),
    "a.las": las,
    "a.laz": lambda points: las(points, compress=True),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("missed", [0, 1, 90])
def test_points_read_back_without_the_missed_returns(name, missed):
    cloud = read(name, WRITERS[name](np.insert(POINTS, [7] * missed, 0, axis=0)))
    np.testing.assert_allclose(cloud.vertices, POINTS, atol=1e-4)


def test_the_origin_is_a_point_if_it_is_one_like_the_others():
    assert len(read("a.xyz", rows(np.tile(CORNERS, (3, 1)))).vertices) == 24
    room = np.vstack([CORNERS - 0.5, np.zeros((3, 3))])
    assert read("a.xyz", rows(room)).kept.tolist() == [True] * 8 + [False] * 3


def test_the_scans_of_an_e57_file_are_put_in_their_places(tmp_path):
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        for shift in (0, 100.0):
            columns = dict(
                zip(("cartesianX", "cartesianY", "cartesianZ"), np.vstack([POINTS, [0] * 3]).T.copy())
            )
            file.write_scan_raw(
                columns, rotation=np.array([1.0, 0, 0, 0]), translation=np.array([shift, 1, 0])
            )
    data = (tmp_path / "a.e57").read_bytes()
    cloud = read("a.e57", data)
    np.testing.assert_allclose(
        cloud.vertices, np.vstack([np.add(POINTS, [x, 1, 0]) for x in (0, 100)]), atol=1e-4
    )
    assert cloud.unit_mm == 1000
    with pytest.raises(UnreadableShape, match="cut short"):
        read("a.e57", data[:-1024])


@pytest.mark.parametrize("name", ["binary.pcd", "text.pcd", "a.las", "a.npz", "a.npy"])
@pytest.mark.parametrize("lost", [100, 120])
def test_a_cut_is_named(name, lost):
    with pytest.raises(UnreadableShape, match="cut short"):
        read(name, WRITERS[name](POINTS)[:-lost])


@pytest.mark.parametrize("name", ["packed.pcd", "a.laz", "a.npz"])
def test_compressed_points_count_towards_the_limit(name):
    with pytest.raises(UnreadableShape, match="max_file_mb"):
        read(name, WRITERS[name](np.tile(POINTS, (2000, 1))), PrepareSettings(max_file_mb=1))


def test_a_missing_library_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "laspy", None)
    with pytest.raises(MissingPiece, match=r"\[scans\] extra"):
        read("a.las", b"LASF")


def test_npz_holds_a_mesh_or_many_clouds_or_something_else(build):
    assert_measures(read("a.npz", npz(vertices=CORNERS, faces=TRIANGLES)))
    many = npz(points=np.stack([POINTS, POINTS * 2]), label=np.array([4, 9]))
    summary, dataset = build(
        {"many.npz": many, "weights.npz": npz(w=np.eye(5)), "two.npz": npz(a=POINTS, b=POINTS)}
    )
    assert dataset.catalogue.select(["id", "label"]).to_pydict() == {
        "id": ["many.npz/0", "many.npz/1"],
        "label": ["4", "9"],
    }
    assert summary.rejections == [("two.npz", "it has no array named 'points', only a, b")]
    assert summary.ignored_kinds == {".npz": 1}


def test_a_signature_named_asc_is_no_shape():
    with pytest.raises(NotAShape):
        read("a.asc", "-----BEGIN PGP SIGNATURE-----\n\niQEzBAABCAAdFiEE\n")


@pytest.mark.parametrize(
    "form", ["{:,.2f}\t{:,.2f}\t{:,.2f}\n", '"{:,.2f}",{:.2f},"{:,.2f}"\n', "{:,.2f};{:,.0f};{:,.2f}\n"]
)
@pytest.mark.parametrize("marks", [",.", ".,"])
def test_thousands_marks(form, marks):
    points = (POINTS * [1e5, 1e3, 180]).round()
    text = rows(points, form.replace("},{", "}|{").replace('",{', '"|{').replace('},"', '}|"'))
    text = text.translate(str.maketrans(",.|", marks + ("," if marks == ",." else ";")))
    np.testing.assert_array_equal(read("a.txt", text).vertices, points)


def test_commas_between_whole_hundreds_are_no_thousands_marks():
    points = [[n, 200 + n, 300.5] for n in range(9)]
    assert read("a.xyz", rows(points, "{},{},{}\n")).vertices.tolist() == points


@pytest.mark.parametrize("ending", ["", "p 1 2 3 4 5 6 7 8\n"])
def test_an_obj_of_points_may_have_a_material(ending):
    assert_measures(read("a.obj", b"mtllib a.mtl\nusemtl red\n" + obj(faces=[]) + ending.encode()), area=0)


def test_the_control_points_of_nurbs_are_no_cloud():
    with pytest.raises(UnreadableShape, match="NURBS"):
        read("a.obj", obj(faces=[]) + b"cstype bspline\ndeg 1 1\nsurf 0 1 0 1 1 2 3 4\nend\n")
