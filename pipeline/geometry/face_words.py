"""A bag of features of a face graph: each word is a kind of face, or of a face among its neighbours."""

import numpy as np

from pipeline.geometry.face_graph import FaceGraph
from pipeline.geometry.types import Geometry

SMALLEST_FACE = 1e-4  # Of the area. Smaller ones come and go with the tessellation.
MOST_TRIANGLES = 1_000_000  # A finer mesh is a scan, whose faces noise has rounded off.
MOST_NEIGHBOURS = 9
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def bag_of_faces(shape: Geometry, vocabulary: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the shape's words, hashed to below `vocabulary`, and their weights. A cloud has none."""
    if not 0 < len(shape.faces) <= MOST_TRIANGLES:
        return np.empty(0, np.int16), np.empty(0, np.float16)
    words, shares = zip(*_words(FaceGraph.of(shape)))
    numbers = np.concatenate([_hashed(each, kind) for kind, each in enumerate(words)]) % np.uint64(vocabulary)
    # The root lets a keyway count beside the shaft, and the logarithm keeps forty teeth from outweighing all.
    weights = np.log1p(np.bincount(numbers.astype(int), 10 * np.sqrt(np.concatenate(shares))))
    return np.flatnonzero(weights).astype(np.int16), weights[weights > 0].astype(np.float16)


def _words(graph: FaceGraph) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns each kind of word, with the share of the area that each occurrence stands for."""
    shares, count = graph.area / graph.area.sum(), len(graph.area)
    kept = shares > SMALLEST_FACE
    edges = kept[graph.face] & kept[graph.neighbour]
    face, neighbour = graph.face[edges], graph.neighbour[edges]
    kind = 4 * graph.surface + 2 * graph.is_hollow + graph.is_closed
    # One step of Weisfeiler-Lehman refinement, on the set of a face's neighbours.
    beside = 3 * kind[neighbour] + graph.convexity[edges]
    around = np.zeros(count, np.int64)
    np.bitwise_or.at(around, face, 1 << beside)
    owner, member = np.divmod(np.unique(64 * face + beside), 64)
    perimeter = np.bincount(face, graph.length[edges], count)
    of_faces = (
        0,
        np.bincount(face, minlength=count).clip(max=MOST_NEIGHBOURS),
        around,
        np.log(shares + 1e-9) // 1.2,
        np.log(perimeter**2 / (graph.area + 1e-20) + 1e-9) // 0.7,
    )
    of_edges = np.round(graph.angle[edges] / np.radians(15)), graph.segments[edges] > 2
    return [
        *((_hashed(kind, trait)[kept], shares[kept]) for trait in of_faces),
        (_hashed(kind[owner], member), shares[owner]),
        *(
            (_hashed(kind[face], beside, trait), np.minimum(shares[face], shares[neighbour]))
            for trait in of_edges
        ),
        (np.clip([graph.genus], -2, 9), np.ones(1)),
    ]


def _hashed(first: np.ndarray, *others: np.ndarray | int) -> np.ndarray:
    hashes = np.zeros(len(first), np.uint64)
    for values in first, *others:
        hashes = ((hashes ^ np.asarray(values).astype(np.int64).view(np.uint64)) + np.uint64(1)) * _MIXER
        hashes ^= hashes >> np.uint64(31)
    return hashes
