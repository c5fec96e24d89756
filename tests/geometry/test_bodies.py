import numpy as np
import pytest

from benchmarks.planted import geometry_of, mirrored
from pipeline.datasets.generated import randomly_posed
from pipeline.geometry.bodies import split_bodies, submesh
from pipeline.geometry.cleaning import clean
from pipeline.geometry.registration.congruence import overlay
from pipeline.geometry.registration.icp import moved
from pipeline.geometry.registration.instances import parts_of
from pipeline.geometry.registration.moments import lengths
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance
from pipeline.geometry.types import Geometry
from tests import files
from tests.geometry.registration.solids import box, washer
from tests.machined import bracket, joined, screw, shifted, soup, where

CUBE = geometry_of(box(2, 2, 2))


def sizes(mesh):
    return [len(faces) for faces in split_bodies(mesh)]


@pytest.mark.parametrize("form", [lambda mesh: mesh, soup])
def test_closed_pieces_are_bodies_and_one_alone_is_not(form):
    assert sizes(form(joined(CUBE, shifted(screw(), 30, 0, 0)))) == [12, len(screw().faces)]
    assert sizes(form(screw())) == []


def test_bodies_that_touch_along_an_edge_are_parted():
    assert sizes(soup(joined(CUBE, shifted(CUBE, 2, 2, 0), shifted(CUBE, 4, 4, 0)))) == [12] * 3


@pytest.mark.parametrize("part", [CUBE, washer(20, 10, 2, 24)], ids=["cubes", "washers"])
def test_stacked_bodies_are_whole_although_cleaning_drops_the_triangles_that_they_share(part):
    top = where(part, lambda x, y, z: z > 0)
    walls = part.faces[np.ptp(part.vertices[part.faces][..., 2], axis=1) > 0]
    bottom = Geometry(top.vertices * [1, 1, -1], top.faces[:, ::-1])
    part = joined(top, bottom, Geometry(part.vertices, walls))
    stack = clean(soup(joined(*(shifted(part, 0, 0, 2 * level) for level in range(3)))))
    assert len(stack.faces) == 3 * len(part.faces) - 2 * len(top.faces)
    (found,) = parts_of(stack, 1.0, np.zeros(3))
    assert len(found.placements) == 3
    for faces in split_bodies(stack):
        assert overlay(Surface(part), Surface(submesh(stack, faces)), Tolerance(auto=True))


def test_loose_triangles_and_open_patches_are_no_bodies():
    loose = soup(bracket())
    shaken = Geometry(
        loose.vertices + np.random.default_rng(0).normal(0, 1e-3, loose.vertices.shape), loose.faces
    )
    tray = Geometry(CUBE.vertices, CUBE.faces[CUBE.vertices[CUBE.faces][..., 2].min(axis=1) < 0])
    assert sizes(shaken) == sizes(joined(tray, shifted(tray, 5, 0, 0))) == []
    assert sizes(joined(CUBE, shifted(tray, 5, 0, 0))) == [12]


def test_a_cavity_belongs_to_its_solid_but_a_part_in_a_housing_does_not():
    hollow = geometry_of(box(9, 9, 9) - box(6, 6, 6))
    assert sizes(hollow) == []
    assert sizes(joined(hollow, CUBE)) == [24, 12]


def test_instances_are_one_part_in_any_pose_and_face_order_but_a_mirror_image_is_not():
    rng, part = np.random.default_rng(0), bracket()
    shuffled = Geometry(part.vertices, rng.permutation(part.faces))
    shapes = [part, part, shuffled, mirrored(part)]
    bodies = [shifted(randomly_posed(shape, rng), 2000 * place, 0, 0) for place, shape in enumerate(shapes)]
    mesh = joined(*bodies)
    repeated, other = parts_of(mesh, 1.0, np.zeros(3))
    assert (len(repeated.placements), len(other.placements)) == (3, 1)
    for placement, body in zip(repeated.placements, map(Surface, bodies)):
        placed = moved(submesh(mesh, repeated.faces).vertices, placement)
        assert lengths(body.offsets((placed - body.centre) / body.radius)).max() < 1e-4


def test_gltf_bodies_are_named_by_their_node_or_mesh_and_keep_their_materials_together():
    halves = [{"attributes": {"POSITION": 0}, "indices": 1}] * 2
    nodes = [{"children": [1, 2]}, {"mesh": 0, "name": "left \ud800"}, {"mesh": 0, "translation": [5, 0, 0]}]
    scene = files.read("a.glb", files.glb(nodes=nodes, meshes=[{"name": "block", "primitives": halves}]))
    assert [body.name for body in scene.bodies] == ["left ?", "block"]
    assert sizes(scene) == [12, 12]  # The second primitive repeats the first, and is dropped.


def test_3mf_bodies_are_named_by_their_object_or_by_the_one_that_holds_it():
    mesh = files.mesh_3mf()
    holder = '<object id="3" name="lid"><components><component objectid="1"/></components></object>'
    objects = mesh + mesh.replace('id="1"', 'id="2" name="peg"', 1) + holder
    items = '<item objectid="3"/><item objectid="2" transform="1 0 0 0 1 0 0 0 1 9 0 0"/>'
    scene = files.read("a.3mf", files.zipped({"3D/3dmodel.model": files.model_3mf(objects, items)}))
    assert [(body.name, body.placement[0, 3]) for body in scene.bodies] == [("lid", 0), ("peg", 9)]
