from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from pipeline.correspondence.described import Described, links, nearest
from pipeline.correspondence.refinement import refined_links
from pipeline.geometry.operators.sites import solve_sites
from pipeline.geometry.types import Geometry
from tests.creatures import creature


def test_neighbours_are_those_of_the_whole_table():
    a, b = np.split(np.random.default_rng(0).normal(size=(1000, 5)), [600])
    table, (of_a, of_b) = cdist(a, b), links(a, b)
    assert nearest(a, b).tolist() == of_b[:600].tolist() == table.argmin(1).tolist()
    assert of_a[600:].tolist() == table.argmin(0).tolist()


def test_refinement_mends_descriptors_that_are_mostly_wrong():
    mesh, random = creature(0)[0], np.random.default_rng(0)
    arrays = solve_sites(Geometry(mesh.vertices, mesh.faces), Geometry(mesh.vertices))
    positions, normals, vectors = (
        arrays[name][:1024].astype("f4") for name in ("positions", "normals", "vectors")
    )

    def noisy():
        return 2 * positions + random.normal(0, 0.1, positions.shape).astype("f4")

    a, turn = Described(positions, normals, vectors, noisy()), Rotation.random(rng=0).as_matrix().astype("f4")
    b = replace(a, positions=positions @ turn, normals=normals @ turn, vectors=-vectors, features=noisy())
    assert np.equal(*links(a.features, b.features)).mean() < 0.2
    assert np.equal(*refined_links(a, b, 2, 0)).mean() > 0.95
