"""Properties that each mesh format has. A new format inherits them through WRITERS."""

import codecs
import gzip
from functools import partial

import numpy as np
import pytest

from pipeline.config import PrepareSettings
from pipeline.errors import UserError
from pipeline.formats.readers import UnreadableShape, read_file, text
from tests import files
from tests.files import CORNERS, QUADS, SETTINGS, TRIANGLES, assert_measures, read

TEXT = {"a.obj": files.obj, "a.off": files.off, "text.ply": files.text_ply, "text.stl": files.text_stl}
POLYGONS = TEXT | {"little.ply": files.binary_ply, "big.ply": partial(files.binary_ply, order=">")}
WRITERS = POLYGONS | {"binary.stl": files.binary_stl, "a.glb": files.glb, "a.3mf": files.threemf}
every_format = pytest.mark.parametrize("name", WRITERS)


def random_mesh(seed, count=40):
    random = np.random.default_rng(seed)
    vertices = (random.normal(size=(count, 3)) * 10.0 ** random.integers(-9, 9)).astype("f4").astype(float)
    order = random.permutation(count)
    return vertices, np.stack([order, np.roll(order, 1), np.roll(order, 3)], axis=1)


@every_format
@pytest.mark.parametrize("seed", range(5))
def test_what_is_written_reads_back_as_the_same_surface(name, seed, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 100 << seed)
    vertices, faces = random_mesh(seed)
    mesh = read(name.upper(), WRITERS[name](vertices, faces))
    np.testing.assert_array_equal(mesh.vertices[mesh.faces], vertices[faces])
    if not name.endswith(".stl"):
        np.testing.assert_array_equal(mesh.vertices, vertices)


@every_format
def test_a_file_cut_anywhere_is_refused_or_has_lost_nothing(name):
    data = WRITERS[name]()
    for length in range(len(data)):
        try:
            mesh = read(name, data[:length])
        except UnreadableShape:
            continue
        # OBJ has no counts, so what ends with a whole line is a valid file.
        if name != "a.obj":
            assert_measures(mesh)


@every_format
def test_damaged_bytes_give_a_shape_or_a_refusal(name):
    random, outcomes = np.random.default_rng(0), set()
    for _ in range(150):
        data = np.frombuffer(WRITERS[name](), np.uint8).copy()
        data[random.integers(len(data), size=2)] = random.integers(256, size=2)
        try:
            outcomes.add(bool(np.isfinite(read(name, data.tobytes()).vertices).all()))
        except UnreadableShape:
            outcomes.add("refused")
    assert "refused" in outcomes
    assert False not in outcomes


@pytest.mark.parametrize("name", TEXT)
@pytest.mark.parametrize(
    "change",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.decode().encode("utf-16"),
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b" ", b"\t"),
        lambda data: data.replace(b" ", b"   ").replace(b"\n", b" \n\n  "),
        lambda data: data.upper(),
        lambda data: data.replace(b".0", b",0"),
        lambda data: data.replace(b"4.0", b"+.4E+001"),
        lambda data: data.rstrip(),
        lambda data: data + b"\0" * 2000,
        lambda data: data + b"\x1a",
        lambda data: data + b"Exported by a tool\n",
    ],
)
def test_text_as_people_save_it(name, change):
    assert_measures(read(name, change(TEXT[name]())))


@pytest.mark.parametrize("name", ["binary.stl", "little.ply", "a.glb", "a.3mf"])
def test_trailing_bytes(name):
    assert_measures(
        read(name, WRITERS[name]() + b"\r\nmore than a record of trailing text, from some tool" * 2)
    )


@pytest.mark.parametrize("name", POLYGONS)
@pytest.mark.parametrize("first", range(8))
def test_mixed_and_concave_polygons(name, first):
    u_shape = [[0, 0], [3, 0], [3, 2], [2, 2], [2, 1], [1, 1], [1, 2], [0, 2]]
    dart = [[0, 0], [2, 1], [0, 2], [1, 1]]
    vertices = np.array([[x, y, 0] for x, y in u_shape] + [[x, 0, y] for x, y in dart], float)
    faces = [np.roll(range(8), first), np.roll(range(8, 12), first), [0, 7, 10]]
    assert_measures(read(name, POLYGONS[name](vertices, faces)), [3, 2, 2], 5 + 1 + 2)


@every_format
def test_faces_stored_twice_count_once_even_on_vertices_of_their_own(name):
    sides = QUADS if name in POLYGONS else TRIANGLES
    faces = sides + [side[::-1] for side in sides[:2]] + [np.add(side[::-1], 8) for side in sides[2:4]]
    assert_measures(read(name, WRITERS[name](np.vstack([CORNERS, CORNERS]), faces)))


@every_format
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_unused_and_non_finite_vertices_do_no_harm(name, bad):
    vertices = np.vstack([CORNERS, [[bad, 0, 0], [1e9, 1e9, 1e9]]])
    mesh = read(name, WRITERS[name](vertices, [*TRIANGLES, [0, 1, 8]]))
    assert_measures(mesh)
    assert np.isfinite(mesh.vertices).all()


@pytest.mark.parametrize("name", [*POLYGONS, "a.3mf"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e30, 0), (0.1, 5e6)])
def test_extreme_coordinates(name, scale, shift):
    mesh = read(name, WRITERS[name](CORNERS * scale + shift))
    assert_measures(mesh, np.multiply([1, 2, 4], scale), 28 * scale**2)


@every_format
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (b"<!DOCTYPE html><html><body>Not found</body></html>", "web page"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), r"it is not an? \w+ file, but a PNG image"),
        (np.random.default_rng(0).bytes(5000), "^(?!.*cut short)"),
        (b"Dear colleague,\nthe part is attached.\n" * 9, "^(?!.*cut short)"),
    ],
)
def test_files_that_are_not_what_their_name_says(name, content, cause):
    with pytest.raises(UnreadableShape, match=cause):
        read(name, content)


@every_format
def test_a_surface_without_area_is_refused(name):
    line = np.outer(np.arange(4), [1, 2, 3.0])
    with pytest.raises(UnreadableShape, match="zero area"):
        read(name, WRITERS[name](line, [[0, 1, 2], [1, 2, 3], [0, 0, 1]]))


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(".stl")])
def test_a_face_on_a_missing_vertex_is_refused(name):
    with pytest.raises(UnreadableShape, match="not among"):
        read(name, WRITERS[name](CORNERS, [*TRIANGLES, [0, 1, 8]]))


@every_format
def test_limits(name):
    with pytest.raises(UnreadableShape, match="max_faces"):
        read(name, WRITERS[name](), PrepareSettings(max_faces=11))
    with pytest.raises(UnreadableShape, match="max_file_mb"):
        read(name, WRITERS[name]() + bytes(1 << 20), PrepareSettings(max_file_mb=1))


@pytest.mark.parametrize("name", TEXT)
def test_a_damaged_line_in_the_middle_is_not_called_a_cut(name):
    with pytest.raises(UnreadableShape, match=r"^(?!.*cut short)"):
        read(name, TEXT[name]().replace(b"0.0 2.0 4.0\n", b"0.0 2.0\n", 1))


def test_errors_of_read_file_name_the_file(tmp_path):
    (tmp_path / "part.sldprt").write_bytes(b"x")
    (tmp_path / "parts").mkdir()
    causes = {"part.sldprt": "export it as STEP", "gone.stl": "No such file", "parts": "Is a directory"}
    for name, cause in causes.items():
        with pytest.raises(UserError, match=f"{name}: .*{cause}"):
            read_file(tmp_path / name, SETTINGS)


def test_a_compressed_file_reads_by_itself_as_it_does_in_a_folder():
    packed = gzip.compress(files.binary_stl())
    assert_measures(read("a.STL.gz", packed))
    with pytest.raises(UnreadableShape, match="cut short"):
        read("a.stl.gz", packed[:-20])
