"""What is particular to OBJ, OFF, STL and PLY."""

import numpy as np
import pytest

from pipeline.formats.readers import UnreadableShape, text
from tests import files
from tests.files import CORNERS, QUADS, TRIANGLES, assert_measures, read

POINTS = files.obj(faces=[]).decode()


def test_obj_relative_indices_count_from_the_vertices_read_so_far(monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    relative = np.subtract(TRIANGLES, 9)
    data = files.obj(CORNERS, relative) + b"o second\n" + files.obj(np.add(CORNERS, [3, 0, 0]), relative)
    assert_measures(read("a.obj", data), [4, 2, 4], 56)


def test_obj_with_every_face_syntax_and_all_that_is_no_surface():
    forms = ["{0}", "{0}/1", "{0}//1", "{0}/1/1", "{0}/", "{0}//"]
    faces = "".join(
        f"f  {' '.join(form.format(n + 1) for n in quad)} # side\n" for form, quad in zip(forms, QUADS)
    )
    start = "# 零件 v 9 9 9\nmtllib C:\\models\\\n".encode("gbk")
    middle = POINTS.replace("\n", " 0.5 0.5 0.5\n") + "vt 0 0\nvn 0 0 1\nvc 1 2 3\ng a/b\nl 1 8\nf 1 2\n"
    assert_measures(read("a.obj", start + (middle + faces.replace("f  1 ", "f 1 \\\r\n")).encode()))


def test_obj_with_the_nan_of_old_windows():
    assert_measures(read("a.obj", files.obj() + b"v -1.#IND00 1.#QNAN0 0\nf 1 2 9\n"))


def test_obj_without_faces_is_a_cloud_with_its_normals():
    cloud = read("a.obj", POINTS + "vn 0 0 1\n" * 8)
    assert cloud.is_cloud
    np.testing.assert_array_equal(cloud.normals, [[0, 0, 1]] * 8)


def test_obj_cut_within_a_line_is_refused():
    points = np.random.default_rng(0).normal(size=(200, 3))
    vertices = "".join("v {:.6f} {:.6f} {:.6f}\n".format(*point) for point in points)
    data = vertices + "".join(f"f {n} {n + 1} {n + 2}\n" for n in range(1, 199))
    cuts = [n for n in range(600, len(data) - 300, 7) if data[n - 1] != "\n" and data[n] != "\n"]
    assert len(cuts) > 500
    for length in cuts:
        with pytest.raises(UnreadableShape, match=r"cut short|where a number"):
            read("a.obj", data[:length])


@pytest.mark.parametrize(
    "header", ["OFF8 12 0", "OFF 8 12 0", "# by hand\nCOFF\n\n# counts\n8 12 18", "8 12 0", "OFF\n8 12"]
)
def test_off_headers_and_colours(header):
    body = files.off().decode().split("\n", 2)[2].replace("\n", " 0.5 0.5 0.5 1\n")
    assert_measures(read("a.off", f"{header}\n{body}"))


def test_stl_that_is_binary_under_a_text_header_or_has_a_wrong_count():
    data = files.binary_stl()
    assert_measures(read("a.stl", b"solid Geh\xe4use\nfacet".ljust(80) + data[80:] + b"\n"))
    for count in (0, 5):
        assert_measures(read("a.stl", data[:80] + count.to_bytes(4, "little") + data[84:]))
    for padding in (bytes(100), b"some text " * 10):
        assert len(read("a.stl", data + padding).faces) == 12


def test_stl_with_two_solids_and_one_cut_in_the_second():
    data = files.text_stl() + files.text_stl(np.add(CORNERS, [3, 0, 0]))
    assert_measures(read("a.stl", data), [4, 2, 4], 56)
    for length in range(len(files.text_stl()) + 6, len(data) - 8, 5):
        with pytest.raises(UnreadableShape, match="cut short"):
            read("a.stl", data[:length])


def test_stl_whose_name_is_a_keyword():
    assert_measures(read("a.stl", files.text_stl().replace(b"part", b"vertex holder #2")))


def test_ply_keeps_coincident_vertices_in_their_order():
    vertices = np.vstack([CORNERS[::-1], CORNERS[:1]])
    np.testing.assert_array_equal(
        read("a.ply", files.binary_ply(vertices, 7 - np.array(TRIANGLES))).vertices, vertices
    )


def test_ply_with_a_windows_header_before_binary_data():
    header, body = files.binary_ply().split(b"end_header\n")
    header = header.replace(b"element vertex", b"comment Ma\xdfe \x85 end_header\nelement vertex")
    assert_measures(read("a.ply", header.replace(b"\n", b"\r\n") + b"end_header\r\n" + body))


def test_ply_cloud_with_columns_in_any_order_and_missing_returns():
    names = "".join(f"property float {name}\n" for name in ["nz", "z", "y", "x", "nx", "ny"])
    rows = "".join(f"1 {z} {y} {x} 0 0\n" for x, y, z in [*CORNERS, [np.nan] * 3])
    cloud = read(
        "a.ply", f"ply\nformat ascii 1.0\nelement vertex 9\n{names}element face 0\nend_header\n{rows}"
    )
    np.testing.assert_array_equal(cloud.vertices, CORNERS)
    np.testing.assert_array_equal(cloud.normals, [[0, 0, 1]] * 8)


def test_ply_triangle_strips():
    strip = [n for a, b, c, d in QUADS for n in (a, b, d, c, -1)]
    mesh = read("a.ply", files.binary_ply(CORNERS, [strip]).replace(b"element face", b"element tristrips"))
    assert_measures(mesh)
    assert files.volume(mesh) == pytest.approx(8)
