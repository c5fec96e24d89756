"""What an encoder needs of a shape beside its cloud: arrays that are solved for once, and stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.child import IDLE_BETWEEN_QUERIES
from pipeline.config import PrepareSettings
from pipeline.geometry.faults import UnreadableShape
from pipeline.geometry.measured import measured_channels
from pipeline.geometry.sampling import Sample, in_unit_frame
from pipeline.geometry.types import Geometry

Arrays = dict[str, np.ndarray]
SUPPORT_VERTICES = 800
EIGENPAIRS, SPECTRUM_POINTS = 48, 512
SITES, SITE_PAIRS = 2048, 96
GEODESIC_POINTS = 128
FACE_WORDS = 4096


@dataclass(frozen=True)
class Operator:
    name: str  # With a version, which a change to its arrays raises.
    solver: Callable[[Geometry, Geometry], Arrays]  # From the surface and the sampled cloud, in one frame.
    needs_surface: bool = True
    may_crash: bool = True  # Whether it calls a native solver, which some shapes defeat.
    uses_gpu: bool = False  # If there is one.

    @property
    def title(self) -> str:
        return self.name.partition("-")[0].replace("_", " ")

    def solve(self, surface: Geometry, cloud: Geometry) -> Arrays:
        try:
            with np.errstate(all="ignore"):
                arrays = self.solver(surface, cloud)
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise ArithmeticError
        except (ArithmeticError, RuntimeError, ValueError, IndexError) as error:
            # The native solvers name the assertion that failed, which tells a user nothing.
            cause = error if isinstance(error, ValueError) else "it is too thin or degenerate"
            raise UnreadableShape(f"its {self.title} cannot be solved for: {cause}") from None
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


Operators = tuple[Operator, ...]  # Their arrays have different names.


@dataclass(frozen=True)
class Shapes:
    """What a model describes."""

    points: np.ndarray  # (shapes, samples, 3), as `sampling` draws them; graphs have no samples
    normals: np.ndarray
    operators: Sequence[Arrays] = ()  # for each shape, if the encoder needs any
    graphs: Sequence[Geometry] = ()  # for each shape, if they are graphs

    @classmethod
    def of(
        cls,
        geometry: Geometry,
        drawn: Sample,
        settings: PrepareSettings,
        operators: Operators,
        in_subprocess: bool = True,
    ) -> Shapes:
        """Returns one 3D shape as a data set would give it. A subprocess contains the solver's crashes."""
        from pipeline.geometry.operators.solving import solve_apart

        cloud, arrays = Geometry(drawn.points, normals=drawn.normals), Arrays()
        for operator in operators:
            has_surface = operator.needs_surface and settings.meshes
            surface = in_unit_frame(geometry, drawn, settings) if has_surface else cloud
            if in_subprocess and operator.may_crash:
                arrays |= solve_apart(operator, surface, cloud, settings.read_seconds, IDLE_BETWEEN_QUERIES)
            else:
                arrays |= operator.solve(surface, cloud)
        return cls(drawn.points[None], drawn.normals[None], [arrays] if operators else ())

    @classmethod
    def joined(cls, parts: Sequence[Shapes]) -> Shapes:
        return cls(
            np.concatenate([part.points for part in parts]),
            np.concatenate([part.normals for part in parts]),
            [arrays for part in parts for arrays in part.operators],
            [graph for part in parts for graph in part.graphs],
        )

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, shapes: slice) -> Shapes:
        return Shapes(self.points[shapes], self.normals[shapes], self.operators[shapes], self.graphs[shapes])

    @property
    def largest(self) -> int:
        """The number of points, or of nodes and edges, in the largest shape."""
        sizes = (len(shape.graph) + len(shape.graph.edges) for shape in self.graphs if shape.graph)
        return max(sizes, default=self.points.shape[1])


# The solvers import SciPy only when called, as a search with PointNet should not wait for it.
def _spectrum(surface: Geometry, cloud: Geometry) -> Arrays:
    from pipeline.geometry.operators.spectrum import spectrum_of
    from pipeline.geometry.operators.support import support_of

    support = support_of(surface, cloud, SUPPORT_VERTICES)
    return spectrum_of(support, EIGENPAIRS).at(cloud.vertices[:SPECTRUM_POINTS])


def _geodesics(surface: Geometry, cloud: Geometry) -> Arrays:
    from pipeline.geometry.operators.geodesics import polar_coordinates, stratified
    from pipeline.geometry.operators.spectrum import spectrum_of
    from pipeline.geometry.operators.support import support_of

    support, nodes = support_of(surface, cloud, SUPPORT_VERTICES), stratified(cloud.vertices, GEODESIC_POINTS)
    spectrum = spectrum_of(support, EIGENPAIRS).at(cloud.vertices[nodes])
    del spectrum["gradients"]
    return polar_coordinates(support, cloud.vertices[nodes]) | spectrum | {"nodes": nodes}


def _stored_sites(surface: Geometry, cloud: Geometry) -> Arrays:
    from pipeline.geometry.operators.sites import sites_with_twin

    return sites_with_twin(surface, cloud)


def _every_site(surface: Geometry, cloud: Geometry) -> Arrays:
    from pipeline.geometry.operators.sites import solve_sites

    return solve_sites(surface, cloud)


def _measured(surface: Geometry, cloud: Geometry) -> Arrays:
    return {"measured": measured_channels(cloud)}


def _faces(surface: Geometry, cloud: Geometry) -> Arrays:
    from pipeline.geometry.face_words import bag_of_faces

    return dict(zip(("face_words", "face_weights"), bag_of_faces(surface, FACE_WORDS)))


MEASURED = Operator("channels-1", _measured, needs_surface=False, may_crash=False)
FACES = Operator("faces-1", _faces, may_crash=False)
STORED_SITES = Operator("long_spectrum-1", _stored_sites)
EVERY_SITE = Operator(STORED_SITES.name, _every_site)  # For matching, and never stored.
SPECTRUM = Operator("spectrum-1", _spectrum)
CLOUD_SPECTRUM = Operator("cloud_spectrum-1", _spectrum, needs_surface=False)
GEODESICS = Operator("geodesics-1", _geodesics)
