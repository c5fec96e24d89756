import numpy as np
import pytest

from benchmarks import pieces
from benchmarks.planted import geometry_of, mirrored
from pipeline.geometry.registration.locating import Locator
from pipeline.geometry.registration.piece import Piece
from pipeline.geometry.registration.slippage import is_flat, is_plain
from pipeline.geometry.triangles import face_areas
from pipeline.geometry.types import Geometry
from tests.geometry.registration.solids import box, rod
from tests.machined import bracket, flanged_pipe, screw, where


def cut(kind, mesh, seed=0):
    rng = np.random.default_rng(seed)
    return Piece(pieces.turned(pieces.KINDS[kind](mesh, rng), rng))


def locator(piece, mesh):
    return Locator(piece, mesh, face_areas(mesh.vertices, mesh.faces).sum())


def covered(piece, mesh):
    finder = locator(piece, mesh)
    return np.mean(finder.retry(finder.polish(finder.screen()), 2).distances <= piece.tolerance)


@pytest.mark.parametrize("kind", ["half", "quarter", "scan"])
@pytest.mark.parametrize("make", [bracket, flanged_pipe, screw])
def test_a_piece_is_laid_on_its_whole_and_not_on_a_larger_copy(kind, make):
    whole, piece = make(), cut(kind, make())
    assert covered(piece, whole) > 0.98
    assert covered(piece, Geometry(whole.vertices * 1.3, whole.faces)) < 0.95


def test_a_mirror_image_does_not_hold_a_handed_piece():
    assert covered(Piece(bracket()), mirrored(bracket())) < 0.95


def test_shared_triangles_give_the_exact_pose_and_other_triangles_give_none():
    whole = flanged_pipe()
    location, share = locator(cut("half", whole), whole).by_triangles()
    assert location.distances.max() < 1e-3 and share > 0.1
    assert locator(cut("half, other triangles", whole), whole).by_triangles() is None


def test_the_noise_of_a_scan_is_measured():
    noise = pieces.SCAN_NOISE * np.linalg.norm(np.ptp(bracket().vertices, axis=0))
    assert cut("scan", bracket()).noise == pytest.approx(noise, rel=0.25)


BLOCK, TUBE = geometry_of(box(10, 20, 30)), geometry_of(rod(5, 30, 24))
SIDES = np.ptp(TUBE.vertices[TUBE.faces][..., 2], axis=1) > 0


def walls(*axes):
    return Geometry(
        BLOCK.vertices, BLOCK.faces[(BLOCK.vertices[BLOCK.faces][..., axes] > 0).all(axis=1).any(axis=1)]
    )


@pytest.mark.parametrize(
    ("shape", "plain", "flat"),
    [
        (walls(0), True, True),
        (walls(0, 1), True, False),
        (walls(0, 1, 2), True, False),
        (Geometry(TUBE.vertices, TUBE.faces[SIDES]), True, False),
        (BLOCK, False, False),
        (TUBE, False, False),
        (where(flanged_pipe(), lambda x, y, z: z < 5), False, False),
    ],
    ids=["plane", "edge", "corner", "cylinder", "block", "rod", "flange"],
)
def test_plain_pieces_are_those_with_no_feature_to_fix_their_place(shape, plain, flat):
    piece = Piece(pieces.turned(shape, np.random.default_rng(0)))
    assert (is_plain(piece), is_flat(piece)) == (plain, flat)


def test_a_noisy_scan_of_a_plane_is_plain():
    rng = np.random.default_rng(0)
    piece = Piece(Geometry(rng.random((3000, 3)) * [50, 40, 0] + rng.normal(0, 0.15, (3000, 3))))
    assert is_plain(piece) and is_flat(piece)
