"""A small company's folder of parts, with every kind of duplicate and a file that cannot be read."""

import numpy as np
import trimesh
from manifold3d import Manifold

from pipeline.datasets.generated import randomly_posed
from pipeline.geometry.types import Geometry
from pipeline.retrieval.collection import Collection
from pipeline.retrieval.saved_pairs import Options
from tests.files import write_tree

MARKUP = """"'><img src=x onerror=window.ran=1><!--<script>{{7}}ü.stl"""  # It runs if it is taken for HTML.
BRACKETS = ["new/bracket.stl", "old/bracket.stl", "spare/bracket.stl"]
LENGTHS = range(10, 38, 2)


def geometry(solid, seed=None):
    mesh = solid.to_mesh()
    shape = Geometry(np.array(mesh.vert_properties, float), np.array(mesh.tri_verts, np.int32))
    return shape if seed is None else randomly_posed(shape, np.random.default_rng(seed))


def stl(solid, seed=None):
    shape = geometry(solid, seed)
    return trimesh.Trimesh(shape.vertices, shape.faces).export(file_type="stl")


def screw(length, facets=16):
    return Manifold.cylinder(4, 6, 6, 6) + Manifold.cylinder(4 + length, 3, 3, facets)


def screw_id(length):
    return f"screws/Screw M6x{length} ISO4017 8,8 A2K.stl"


def bracket(length=40, lug=16):
    return Manifold.cube((length, 20, 4)) + Manifold.cube((4, 12, lug))


def write_vault(folder):
    wedge = Manifold.hull_points([(0, 0, 0), (30, 0, 0), (0, 18, 0), (3, 5, 11), (25, 9, 2)])
    files = {id: stl(bracket(), seed) for seed, id in enumerate(BRACKETS)}
    files |= {screw_id(length): stl(screw(length)) for length in LENGTHS}
    for radius in range(5, 13):
        washer = Manifold.cylinder(1, radius + 4, radius + 4, 16) - Manifold.cylinder(1, radius, radius, 16)
        files[f"washers/{radius}.stl"] = stl(washer)
    files |= {
        "plates/plate.stl": stl(Manifold.cube((50, 30, 2))),
        f"plates/{MARKUP}": stl(Manifold.cube((50, 30, 2)), 1),
        "stops/stop.stl": stl(bracket(25, 30)),
        "stops/stop rev B.stl": stl(bracket(25, 30.08), 2),
        "hooks/left.stl": stl(bracket(70, 24)),
        "hooks/right.stl": stl(bracket(70, 24).mirror((1, 0, 0)), 3),
        "wedges/small.stl": stl(wedge),
        "wedges/large.stl": stl(wedge.scale((2, 2, 2)), 4),
    }
    write_tree(folder, files | {"broken.stl": b"\x07" * 90})
    rows = [
        f'"{id}",{"Brass" if "old" in id or "x2" in id else "Steel"},P-{n}'
        for n, id in enumerate(files)
        if '"' not in id
    ]
    (sheet := folder.with_name("attributes.csv")).write_text("\n".join(["File,Material,Number", *rows]))
    return sheet


def find_duplicates(run, **options):
    collection = Collection.open(run)
    collection.save_duplicates(collection.find_duplicates(**options), Options(**options))
