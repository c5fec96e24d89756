"""Whether search gives the right verdicts, on a run of real parts whose folders are their classes.

usage: python -m benchmarks.search RUN [--queries 300] [--ids 1000] [--strangers FOLDER]

A seeded sample of `--queries` shapes is measured.

- Each is queried as a turned and re-meshed copy, as such a copy at another size and, if it has a hand, as
  its mirror image. Re-meshing splits half of the triangles at random points and shuffles them all.
- Each is decimated, resized and turned. That changes its surface, so only the original's rank counts.
- One that the run also holds in another format, under the same name, is turned, and must find that copy.
- Its box is compared with the least of the file's own axes and trimesh's oriented bounds.

A sample of `--ids` shapes is queried by id, and the classes of each one's matches are compared with its own.
FOLDER holds OBJ files of shapes that are unlike any in the run, such as animals.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import fast_simplification
import numpy as np
import trimesh

import pipeline
from benchmarks import planted
from pipeline.datasets.generated import randomly_posed
from pipeline.geometry.box import Box
from pipeline.geometry.registration.congruence import overlay
from pipeline.geometry.registration.surface import Surface
from pipeline.geometry.registration.tolerance import Tolerance


def show(what: str, outcomes: Sequence[bool]) -> None:
    print(f"{what}: {sum(outcomes) / max(len(outcomes), 1):.1%} of {len(outcomes):,}", flush=True)


def in_millimetres(collection: pipeline.Collection, row: int) -> pipeline.Geometry:
    shape = collection.surface(row)
    return pipeline.Geometry(shape.vertices * collection.table["size"][row].as_py(), shape.faces)


def finds(result: pipeline.Result, row: int, verdict: str) -> bool:
    """Whether the original gets this verdict, with nothing before it that deserves to come after.

    Where the run has more equals of the original than are listed, they stand in for it.
    """
    verdicts = {match.row: match.verdict for match in result.matches}
    order = ["copy", "mirrored", "resized"]
    deserving = order[: order.index(verdict) + 1]
    if row not in verdicts:
        return all(found in deserving for found in verdicts.values())
    before = list(verdicts.values())[: list(verdicts).index(row)]
    return verdicts[row] == verdict and all(found in deserving for found in before)


def planted_queries(collection: pipeline.Collection, rows: Sequence[int], rng: np.random.Generator) -> None:
    outcomes: dict[str, list[bool]] = {"copy": [], "resized": [], "mirrored": []}
    for row in rows:
        part = in_millimetres(collection, row)
        factor = rng.uniform(1.1, 5) ** rng.choice([-1, 1])
        queries = {"copy": part, "resized": planted.transformed(part, factor * np.eye(3))}
        if overlay(Surface(planted.mirrored(part)), Surface(part), Tolerance.parse("auto")) is None:
            queries["mirrored"] = planted.mirrored(part)
        for verdict, query in queries.items():
            (result,) = collection.search(randomly_posed(planted.subdivided(query, rng), rng))
            outcomes[verdict].append(finds(result, row, verdict))
    for verdict, found in outcomes.items():
        show(f"The original gets `{verdict}` and comes first", found)


def decimated(shape: pipeline.Geometry, rng: np.random.Generator) -> pipeline.Geometry:
    """With four fifths as many triangles. A small mesh, or one that decimation tears apart, is only split."""
    welded = trimesh.Trimesh(shape.vertices, shape.faces)
    split = planted.subdivided(pipeline.Geometry(np.array(welded.vertices), np.array(welded.faces)), rng)
    if len(shape.faces) < 500:
        return split
    kept = int(0.8 * len(shape.faces))
    coarse = pipeline.Geometry(*fast_simplification.simplify(split.vertices, split.faces, target_count=kept))
    return coarse if abs(planted.mesh_of(coarse).area / welded.area - 1) <= 0.05 else split


def decimated_queries(collection: pipeline.Collection, rows: Sequence[int], rng: np.random.Generator) -> None:
    outcomes = []
    for row in rows:
        query = planted.transformed(decimated(collection.surface(row), rng), rng.uniform(5, 200) * np.eye(3))
        (result,) = collection.search(randomly_posed(query, rng), 3)
        outcomes.append(row in [match.row for match in result.matches if match.close])
    show("The original of a decimated query is close, and in the first three", outcomes)


def other_formats(collection: pipeline.Collection, rows: Sequence[int], rng: np.random.Generator) -> None:
    files, named = [Path(id) for id in collection.table["id"].to_pylist()], defaultdict(list)
    for row, file in enumerate(files):
        named[file.parent.name, file.stem].append(row)
    outcomes = [
        finds(collection.search(randomly_posed(in_millimetres(collection, row), rng))[0], twin, "copy")
        for row in rows
        for twin in named[files[row].parent.name, files[row].stem]
        if files[twin].suffix != files[row].suffix
    ]
    if outcomes:
        show("The same part in another format gets `copy` and comes first", outcomes)


def classes(collection: pipeline.Collection, rows: Sequence[int]) -> None:
    folders = [Path(id).parent.name for id in collection.table["id"].to_pylist()]
    similar, covered, first, nearest = [], [], [], []
    for row, result in zip(rows, collection.search(rows)):
        own = [folders[match.row] == folders[row] for match in result.matches if match.verdict == "similar"]
        similarity = collection.descriptors @ collection.descriptors[row]
        similarity[row] = -np.inf
        similar += own
        covered.append(bool(own))
        first.append(folders[result.matches[0].row] == folders[row])
        nearest.append(folders[similarity.argmax()] == folders[row])
    show("`similar` matches of the query's class", similar)
    show("Queries with a `similar` match", covered)
    show("The first match is of the query's class", first)
    show("The nearest descriptor is", nearest)


def boxes(collection: pipeline.Collection, rows: Sequence[int], rng: np.random.Generator) -> None:
    ratios = []
    for shape in map(collection.surface, rows):
        points = shape.vertices[shape.used_vertices()].astype(np.float64)
        least = min(np.ptp(points, axis=0).prod(), trimesh.bounds.oriented_bounds(points)[1].prod())
        ratios += [Box.of(posed).extents.prod() / least for posed in (shape, randomly_posed(shape, rng))]
    print(f"The box over the least known, as stored and turned: {min(ratios):.3f} to {max(ratios):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("--queries", type=int, default=300)
    parser.add_argument("--ids", type=int, default=1000)
    parser.add_argument("--strangers", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    collection, rng = pipeline.open_run(options.run), np.random.default_rng(0)
    shuffled = rng.permutation(len(collection)).tolist()
    rows = shuffled[: options.queries]
    planted_queries(collection, rows, rng)
    decimated_queries(collection, rows, rng)
    other_formats(collection, rows, rng)
    classes(collection, shuffled[: options.ids])
    if options.strangers:
        files = rng.permutation(sorted(options.strangers.rglob("*.obj")))[: options.queries]
        show("Strangers get `none`", [not result.close for result in collection.search(list(files))])
    boxes(collection, rows, rng)


if __name__ == "__main__":
    main()
