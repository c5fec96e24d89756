import numpy as np
import pytest

from pipeline.geometry.faults import NotAShape, UnreadableShape
from tests.files import npy, read

RANDOM = np.random.default_rng(0)
POINTS = RANDOM.normal(size=(30, 3)).round(4) * [1, 20, 300]
NORMALS = np.eye(3)[RANDOM.integers(3, size=30)]


def table(row, header=""):
    cells = (
        dict(zip("xyzijk", (f"{value:.4f}" for value in values))) for values in np.hstack([POINTS, NORMALS])
    )
    return header + "".join(row.format(n=n, **values) + "\n" for n, values in enumerate(cells))


PLAIN = table("{x} {y} {z}")
WITHOUT_NORMALS = {
    "plain": PLAIN,
    "padded, CRLF, BOM": "\ufeff" + table("  {x}\t  {y} \t{z} \r"),
    "UTF-16": PLAIN.encode("utf-16"),
    "no last line break": PLAIN.rstrip(),
    "CloudCompare": table("{x},{y},{z}", "//X,Y,Z\n30\n"),
    "title, comments, blank lines": table("{x}, {y}, {z} # ok\n", "Scan 3 of 12\n# 1 2 3\n\n")
    + "End of data\n",
    "semicolons, decimal commas": table("{x};{y};{z};", "X [mm];Y [mm];Z [mm];\n").replace(".", ","),
    "spaces, decimal commas": PLAIN.replace(".", ","),
    "quoted decimal commas": table('"{x}","{y}","{z}"').replace(".", ","),
    "named out of order": table("{n},point {n},{z},{x},{y}", "id,name,Z,X,Y\n") + ",,,,\n",
    "tabs with a text column": table("a b\t{x}\t{y}\t{z}"),
    "pandas": table("{n},{x},{y},{z}", ",0,1,2\n"),
    "pandas without its index": table("{x},{y},{z}", "0,1,2\n"),
    "numbered": table("{n} {x} {y} {z}"),
    "survey": table("{y},{x},{z}", "Northing,Easting,Elevation\n"),
    "intensity and colour": table("{x} {y} {z} -1200 90 90 90", "30\n"),
    "colours from 0 to 1": table("{x} {y} {z} 0.2 0.3 0.4"),
    "two scans": "10\n"
    + "".join(PLAIN.splitlines(True)[:10])
    + "20\n"
    + "".join(PLAIN.splitlines(True)[10:]),
    "missing returns": "nan nan nan\n" * 40 + PLAIN + "1.#QNAN 0 0\n",
}
WITH_NORMALS = {
    "plain": table("{x} {y} {z} {i} {j} {k}"),
    "ShapeNet-Part": table("{x} {y} {z} {i} {j} {k} 47.000000"),
    "after colours": table("{x} {y} {z} 200 100 50 {i} {j} {k}"),
    "named": table("{i},{j},{k},{x},{y},{z}", "normal_x,normal_y,normal_z,x,y,z\n"),
}


@pytest.mark.parametrize("name", ["a.xyz", "a.CSV"])
@pytest.mark.parametrize("form", WITHOUT_NORMALS)
def test_tables_of_points(name, form):
    cloud = read(name, WITHOUT_NORMALS[form])
    np.testing.assert_allclose(cloud.vertices, POINTS)
    assert cloud.normals is None


@pytest.mark.parametrize("form", WITH_NORMALS)
def test_tables_with_normals(form):
    cloud = read("a.txt", WITH_NORMALS[form])
    np.testing.assert_allclose(cloud.vertices, POINTS)
    np.testing.assert_array_equal(cloud.normals, NORMALS)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Read me.\nVersion 1 2 3\nIt holds parts,\nand more parts.\n",
        "id,label\na.stl,bolt\n",
        table("{n},{x},{y},{z}", "part,price,weight,stock\n"),
        table("{x}\t{y}\t{z}", "price\tweight\tstock\n"),
        "1.5, 2\n3.5, 4\n" * 20,
        "1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n",
    ],
)
def test_other_text_is_no_shape(text):
    with pytest.raises(NotAShape):
        read("a.txt", text)


def test_a_suffix_that_promises_points_is_rejected_and_not_ignored():
    with pytest.raises(UnreadableShape) as caught:
        read("a.xyz", "hello\n")
    assert not isinstance(caught.value, NotAShape)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("31\n" + PLAIN, "30 of 31 points"),
        (PLAIN + "1.0000 2.00", "cut short"),
        (PLAIN + "1", "cut short"),
        (PLAIN[:-3], "within a number"),
        (PLAIN + "1.0 1,20.5 3.0\n", "1,20.5"),
        ("1 1 1\n" * 9, "one place"),
    ],
)
def test_faulty_tables(text, cause):
    with pytest.raises(UnreadableShape, match=cause):
        read("a.pts", text)


def test_a_table_cut_anywhere_never_gives_a_wrong_point():
    for length in range(len(PLAIN) - 200, len(PLAIN)):
        try:
            cloud = read("a.xyz", PLAIN[:length])
        except UnreadableShape:
            continue
        np.testing.assert_allclose(cloud.vertices, POINTS[: len(cloud.vertices)])


@pytest.mark.parametrize(
    "array",
    [
        POINTS,
        POINTS.T,
        POINTS[None],
        POINTS.astype(">f4"),
        np.asfortranarray(POINTS),
        np.rec.fromarrays(POINTS.T, names="x,y,z"),
    ],
)
def test_npy_layouts(array):
    np.testing.assert_allclose(read("a.npy", npy(array)).vertices, POINTS, rtol=1e-6)


@pytest.mark.parametrize(
    "data", [npy(np.arange(30)), npy(np.array([{}] * 3)), npy(POINTS)[:-8], npy(POINTS[:2])]
)
def test_npy_that_is_no_cloud_a_pickle_or_cut(data):
    with pytest.raises(UnreadableShape):
        read("a.npy", data)
