"""What a STEP, IGES or BREP file holds: its bodies, their names and places, and nothing else."""

import gzip
import io
import re
import sys

import numpy as np
import pytest
from OCP.BinTools import BinTools
from OCP.BRepPrimAPI import BRepPrimAPI_MakeBox, BRepPrimAPI_MakeCylinder
from OCP.BRepTools import BRepTools
from OCP.gp import gp_Trsf, gp_Vec
from OCP.IGESControl import IGESControl_Writer
from OCP.Quantity import Quantity_Color
from OCP.STEPCAFControl import STEPCAFControl_Writer
from OCP.TCollection import TCollection_ExtendedString
from OCP.TDocStd import TDocStd_Document
from OCP.TopLoc import TopLoc_Location
from OCP.XCAFDoc import XCAFDoc_ColorSurf, XCAFDoc_DocumentTool

from pipeline.config import PrepareSettings
from pipeline.formats.readers import read_file
from pipeline.geometry.faults import MissingPiece, UnreadableShape
from pipeline.geometry.triangles import is_closed
from tests import files
from tests.files import CORNERS, QUADS, SETTINGS, assert_measures, read, volume, write_tree
from tests.step_files import Step, step_box, step_naming

FAR = CORNERS * 3 + 50


def read_step(step, settings=SETTINGS):
    return read("a.step", bytes(step), settings)


@pytest.mark.parametrize(("prefix", "millimetres"), [(".MILLI.", 1), (".CENTI.", 10), ("$", 1000)])
def test_step_is_read_in_millimetres_and_in_silence(prefix, millimetres, capfd):
    mesh = read("a.STP", b"\xef\xbb\xbf" + step_box(prefix=prefix).replace(b"\n", b"\r\n") + b"trailing")
    assert_measures(mesh, np.multiply([1, 2, 4], millimetres), 28 * millimetres**2)
    assert mesh.unit_mm == 1 and is_closed(mesh.faces) and volume(mesh) > 0
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "pack"),
    [("a.p21", bytes), ("a.stpZ", gzip.compress), ("a.stpz", lambda data: files.zipped({"a.stp": data}))],
)
def test_step_under_its_other_names(name, pack):
    assert_measures(read(name, pack(step_box())))


def test_a_part_far_from_the_origin_keeps_its_size():
    assert_measures(read("a.step", step_box(CORNERS + np.array([5e7, 4e8, 0]))))


def test_bodies_keep_their_names_and_placements_in_a_data_set(build):
    step = Step()
    pin, plate = step.part("Stift ø4", step.box()), step.part("plate", step.box(name="left"), step.box(FAR))
    pair = step.assembly("pair", (pin, (10, 0, 0)), (pin, (11, 0, 0)))  # They touch along a whole face.
    step.assembly("top", (pair, (0, 20, 0)), (plate, (0, 0, 0)))
    _, dataset = build({"a.step": bytes(step)})
    (stored,), row = dataset.surfaces([0]), dataset.catalogue.to_pylist()[0]
    assert [body.name for body in stored.bodies] == ["Stift ø4", "Stift ø4", "plate/left", "plate/body 2"]
    assert stored.bodies[1].placement[:3, 3].tolist() == [11, 20, 0]
    second = stored.mesh_of(stored.bodies[1])
    np.testing.assert_allclose(second.vertices.min(0) * row["size"] + row["centre"], [11, 20, 0], atol=1e-4)
    assert all(is_closed(stored.mesh_of(body).faces) for body in stored.bodies)


def test_a_body_placed_twice_in_one_spot_counts_once():
    step = Step()
    step.assembly("top", *[(step.part("pin", step.box()), (1, 0, 0))] * 2)
    assert_measures(mesh := read_step(step))
    assert len(mesh.bodies) == 1


def test_instances_are_counted_before_they_are_made():
    step = Step()
    part = step.part("pin", step.box())
    for level in range(4):
        part = step.assembly("level", *((part, (10**level * count, 0, 0)) for count in range(1, 6)))
    with pytest.raises(UnreadableShape, match=r"7,500 faces .* max_faces"):
        read_step(step, PrepareSettings(max_faces=1000))


@pytest.mark.parametrize(
    "marked",
    [
        lambda step, body: step.styled(body),
        lambda step, body: step.add(f"PRESENTATION_LAYER_ASSIGNMENT('tools','',({body}))"),
        lambda step, body: step.add(f"PRESENTATION_LAYER_ASSIGNMENT('tools','',({step.styled(body)}))"),
    ],
)
def test_hidden_bodies_are_left_out(marked):
    step = Step()
    step.part("block", step.box(), tool := step.box(FAR))
    step.hide(marked(step, tool))
    assert_measures(read_step(step))


def test_a_part_hidden_in_one_place_shows_in_the_others():
    step = Step()
    pin = step.part("pin", body := step.box())
    step.assembly("top", (pin, (0, 0, 0)), (pin, (30, 0, 0)))
    styles = f"({step.style()}),{body},{step.styled(body)},({step.links[1]})"
    step.hide(step.add(f"CONTEXT_DEPENDENT_OVER_RIDING_STYLED_ITEM('',{styles})"))
    assert_measures(mesh := read_step(step))
    assert mesh.vertices.max() == 4


def test_a_use_that_opencascade_writes_as_hidden_is_left_out(tmp_path):
    document = TDocStd_Document(TCollection_ExtendedString("XmlOcaf"))
    shapes, colours = (
        tool(document.Main()) for tool in (XCAFDoc_DocumentTool.ShapeTool_s, XCAFDoc_DocumentTool.ColorTool_s)
    )
    pin, top = shapes.AddShape(BRepPrimAPI_MakeBox(1, 2, 4).Shape()), shapes.NewShape()
    for x in (0, 30):
        (move := gp_Trsf()).SetTranslation(gp_Vec(x, 0, 0))
        use = shapes.AddComponent(top, pin, TopLoc_Location(move))
    colours.SetColor(pin, Quantity_Color(), XCAFDoc_ColorSurf)
    colours.SetVisibility(use, False)
    shapes.UpdateAssemblies()
    STEPCAFControl_Writer().Perform(document, str(tmp_path / "a.step"))
    assert_measures(mesh := read_file(tmp_path / "a.step", SETTINGS))
    assert mesh.vertices.max() == 4


def test_a_file_that_hides_everything_is_read_whole():
    step = Step()
    step.part("block", body := step.box())
    step.hide(step.styled(body))
    assert_measures(read_step(step))


def test_a_sheet_is_left_out_only_beside_a_solid_of_its_own_part():
    step = Step()
    block, cover = step.part("block", step.box(), step.sheet(FAR)), step.part("cover", step.sheet())
    step.assembly("top", (block, (0, 0, 0)), (cover, (-1, 0, 0)))
    assert_measures(read_step(step), [2, 2, 4], 28 + 8)


def test_loose_faces_that_enclose_a_body_are_sewn_into_one():
    step = Step()
    step.part("block", *(step.sheet(quads=[quad]) for quad in QUADS), step.sheet(FAR))
    assert_measures(mesh := read_step(step))
    assert len(mesh.bodies) == 1 and is_closed(mesh.faces)


@pytest.mark.parametrize(
    ("has_exact", "corners", "area"), [(True, CORNERS, 28), (False, CORNERS, 28), (True, FAR, 280)]
)
def test_stored_triangles_count_unless_they_repeat_a_body(has_exact, corners, area):
    step = Step()
    _, shape = step.part("block", *([step.box()] if has_exact else []))
    faceted = step.add(f"TESSELLATED_SHAPE_REPRESENTATION('',({step.triangles(corners)}),{step.space})")
    step.add(f"SHAPE_REPRESENTATION_RELATIONSHIP('','',{shape},{faceted})")
    assert_measures(read_step(step), corners.max(axis=0), area)


@pytest.mark.parametrize("by_representation", [False, True])
def test_parts_in_other_files_are_followed_down_the_folders(tmp_path, by_representation):
    top = step_naming("pin.step", "sub/inner.step", by_representation=by_representation)
    tree = {"top.step": top, "pin.step": step_box(), "sub/inner.step": step_naming("../pin.step", "pin.step")}
    write_tree(tmp_path, tree | {"sub/pin.step": step_box(prefix=".CENTI.")})
    assert_measures(read_file(tmp_path / "top.step", SETTINGS), [30, 20, 40], 28 + 28 + 2800)


def test_a_path_that_leaves_the_folder_is_looked_for_within_it(tmp_path):
    write_tree(tmp_path, {"pin.step": step_box(FAR)})
    for path in (tmp_path / "pin.step", "../pin.step", r"C:\\cad\\pin.step"):
        write_tree(tmp_path, {"a/top.step": step_naming(path), "b/top.step": step_naming(path)})
        with pytest.raises(MissingPiece, match=r"its part 'pin\.step' is missing"):
            read_file(tmp_path / "a/top.step", SETTINGS)
        write_tree(tmp_path, {"b/pin.step": step_box()})
        assert_measures(read_file(tmp_path / "b/top.step", SETTINGS))


@pytest.mark.parametrize(
    ("named", "cause"),
    [("top.step", "contains itself"), ("cut.step", r"'cut\.step'.*cut short"), ("a.CATPart", "not a STEP")],
)
def test_parts_that_cannot_be_followed_are_named(tmp_path, named, cause):
    write_tree(tmp_path, {"top.step": step_naming(named), "cut.step": step_box()[:-40]})
    with pytest.raises(UnreadableShape, match=cause):
        read_file(tmp_path / "top.step", SETTINGS)


@pytest.mark.parametrize(
    "record", [b"PLANE", b"FACE_SURFACE", b"POLY_LOOP", b"CLOSED_SHELL", b"FACETED_BREP"]
)
def test_a_lost_record_does_not_give_a_smaller_part(record):
    step = Step()
    step.part("two", step.box(), step.box(FAR))
    with pytest.raises(UnreadableShape, match="damaged"):
        read("a.step", re.sub(rb"#\d+=" + record + rb"\(.*\n", b"", bytes(step), count=1))


def test_step_without_surfaces_or_cut_short_or_without_its_extra(monkeypatch):
    (step := Step()).part("nothing")
    with pytest.raises(UnreadableShape, match="no solids or surfaces"):
        read_step(step)
    with pytest.raises(UnreadableShape, match="cut short"):
        read("a.step", step_box()[:-40])
    monkeypatch.setitem(sys.modules, "OCP", None)
    with pytest.raises(MissingPiece, match=r"\[step\] extra: pip install cadquery-ocp-novtk"):
        read("a.step", step_box())


def iges(tmp_path, *shapes, unit="MM", as_solids=False):
    writer = IGESControl_Writer(unit, int(as_solids))
    for shape in shapes:
        writer.AddShape(shape)
    writer.Write(str(tmp_path / "a.igs"))
    return (tmp_path / "a.igs").read_bytes()


@pytest.mark.parametrize("options", [{}, {"unit": "IN"}, {"as_solids": True}])
def test_iges_is_one_closed_body_in_millimetres(tmp_path, options):
    data = iges(tmp_path, BRepPrimAPI_MakeCylinder(5, 20).Shape(), **options)
    mesh = read("a.IGES", data.replace(b"\n", b"\r\n"))
    assert len(mesh.bodies) == 1 and is_closed(mesh.faces) and mesh.unit_mm == 1
    assert abs(volume(mesh)) == pytest.approx(np.pi * 25 * 20, rel=0.005)
    with pytest.raises(UnreadableShape, match="cut short"):
        read("a.igs", data[:-200])


def test_iges_leaves_out_what_is_blanked(tmp_path):
    boxes = BRepPrimAPI_MakeBox(9, 9, 9).Shape(), BRepPrimAPI_MakeBox(1, 2, 4).Shape()
    data = re.sub(rb"(\n {5}186.{56})00", rb"\g<1>01", iges(tmp_path, *boxes, as_solids=True), count=1)
    assert_measures(read("a.igs", data))


def test_iges_with_a_face_that_cannot_be_built_is_refused(tmp_path):
    data = iges(tmp_path, BRepPrimAPI_MakeBox(1, 2, 4).Shape())
    with pytest.raises(UnreadableShape, match="damaged"):
        read("a.igs", re.sub(rb"\n144,\d,", b"\n144,0,", data, count=1))


@pytest.mark.parametrize("write", [BRepTools.Write_s, BinTools.Write_s])
def test_brep_has_no_unit_and_is_refused_when_cut(write):
    write(BRepPrimAPI_MakeBox(1, 2, 4).Shape(), stream := io.BytesIO())
    data = stream.getvalue()
    assert_measures(mesh := read("a.brep", data))
    assert mesh.unit_mm is None
    with pytest.raises(UnreadableShape, match=r"cut short|damaged"):
        read("a.brep", data[: len(data) // 2])
