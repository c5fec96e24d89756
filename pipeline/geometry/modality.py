"""What differs between 3D shapes and graphs: how each is sampled, compared and drawn.

A data set and a model each have one modality. Registration and SciPy are imported only where they are
used, so that a search does not wait for them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from pipeline.config import Domain, PrepareSettings
from pipeline.errors import UserError
from pipeline.geometry import graphs, sampling
from pipeline.geometry.operators import Operators, Shapes
from pipeline.geometry.registration.moments import INVARIANTS, Moments
from pipeline.geometry.sampling import Sample
from pipeline.geometry.types import Geometry, Graph

# Takes a row, and returns its geometry in the unit frame, its size and its centre.
RowReader = Callable[[int], tuple[Geometry, float, np.ndarray]]
CopyTest = Callable[[int, int], bool]
SURFACES_KEPT = 4


class Modality(ABC):
    singular: str
    plural: str
    has_points: bool  # Whether a cloud is sampled and stored for each shape.
    is_cross_validated: bool  # Whether its literature reports accuracy over folds.
    fixed_settings: Mapping[str, str]  # The method's settings that leave the user no choice.

    def require(self, given: "Modality") -> None:
        """Refuses shapes of another modality, on behalf of a model that was trained on this one."""
        if type(given) is not type(self):
            raise UserError(f"The model was trained on {self.plural}, and cannot describe {given.singular}.")

    @abstractmethod
    def sample(self, geometry: Geometry, settings: PrepareSettings) -> Sample:
        """Returns the hash, size, centre and sampled points of a cleaned geometry."""

    @abstractmethod
    def model_input(
        self,
        geometry: Geometry,
        drawn: Sample,
        settings: PrepareSettings,
        operators: Operators,
        in_subprocess: bool = True,
    ) -> Shapes:
        """Returns what a model reads of one shape, just as a data set would give it."""

    @abstractmethod
    def sites(self, geometry: Geometry, points: np.ndarray) -> np.ndarray:
        """Returns the (n, 3) positions that local descriptors belong to, given the sampled points."""

    @abstractmethod
    def radius_and_invariants(self, points: np.ndarray, normals: np.ndarray) -> tuple[float, np.ndarray]:
        """Returns one sample's root mean square radius in the unit frame, and its moment invariants."""

    @abstractmethod
    def signatures(self, shapes: Shapes) -> np.ndarray:
        """Returns a row of numbers for each shape, which is nearly the same for its copies."""

    @abstractmethod
    def copy_test(self, read: RowReader) -> CopyTest:
        """Returns a function that says whether two rows are copies, at any size and mirrored too."""

    @abstractmethod
    def drawing(self, surface: Geometry, cloud: Geometry) -> Geometry:
        """Returns the mesh, or the cloud with normals, that a picture of the shape shows."""


class _Shapes3D(Modality):
    singular, plural = "a 3D shape", "3D shapes"
    has_points, is_cross_validated = True, False
    fixed_settings: Mapping[str, str] = {}

    def sample(self, geometry: Geometry, settings: PrepareSettings) -> Sample:
        return sampling.sample(geometry, settings)

    def model_input(
        self,
        geometry: Geometry,
        drawn: Sample,
        settings: PrepareSettings,
        operators: Operators,
        in_subprocess: bool = True,
    ) -> Shapes:
        return Shapes.of(geometry, drawn, settings, operators, in_subprocess)

    def sites(self, geometry: Geometry, points: np.ndarray) -> np.ndarray:
        return points

    def radius_and_invariants(self, points: np.ndarray, normals: np.ndarray) -> tuple[float, np.ndarray]:
        moments = Moments.of(points)
        return moments.radius, moments.invariants(normals)

    def signatures(self, shapes: Shapes) -> np.ndarray:
        clouds = zip(shapes.points, shapes.normals)
        return np.array([self.radius_and_invariants(*cloud)[1] for cloud in clouds])

    def copy_test(self, read: RowReader) -> CopyTest:
        from pipeline.geometry.registration.congruence import overlay
        from pipeline.geometry.registration.surface import Surface
        from pipeline.geometry.registration.tolerance import Tolerance

        # Surfaces are compared in millimetres, in which the rounding of their files shows.
        surface, tolerance = (
            lru_cache(SURFACES_KEPT)(lambda row: Surface(*read(row))),
            Tolerance.parse("auto"),
        )
        return lambda a, b: overlay(surface(a), surface(b), tolerance, mirrored=True, scaled=True) is not None

    def drawing(self, surface: Geometry, cloud: Geometry) -> Geometry:
        # A cloud is shown by its sampled points, which are few and have normals.
        return cloud if surface.is_cloud else surface


class _Graphs(Modality):
    """A graph's vertices are a layout of its nodes, which only pictures use. It has no points."""

    singular, plural = "a graph", "graphs"
    has_points, is_cross_validated = False, True
    fixed_settings: Mapping[str, str] = {"encoder": "monet", "domain": "graph"}

    def sample(self, geometry: Geometry, settings: PrepareSettings) -> Sample:
        graph, no_points = _graph_of(geometry), np.empty((0, 3), np.float32)
        return Sample(no_points, no_points, np.zeros(3), float(len(graph)), 0.0, graphs.content_hash(graph))

    def model_input(
        self,
        geometry: Geometry,
        drawn: Sample,
        settings: PrepareSettings,
        operators: Operators,
        in_subprocess: bool = True,
    ) -> Shapes:
        return Shapes(drawn.points[None], drawn.normals[None], graphs=[geometry])

    def sites(self, geometry: Geometry, points: np.ndarray) -> np.ndarray:
        return geometry.vertices

    def radius_and_invariants(self, points: np.ndarray, normals: np.ndarray) -> tuple[float, np.ndarray]:
        return 1.0, np.zeros(INVARIANTS)

    def signatures(self, shapes: Shapes) -> np.ndarray:
        from pipeline.geometry.isomorphism import Colouring

        return np.array([[Colouring(_graph_of(shape)).signature % 2**50] for shape in shapes.graphs])

    def copy_test(self, read: RowReader) -> CopyTest:
        from pipeline.geometry.isomorphism import is_same

        return lambda a, b: is_same(_graph_of(read(a)[0]), _graph_of(read(b)[0]))

    def drawing(self, surface: Geometry, cloud: Geometry) -> Geometry:
        return graphs.balls_and_sticks(surface.vertices, _graph_of(surface).edges)


SHAPES: Modality = _Shapes3D()
GRAPHS: Modality = _Graphs()


def modality_of(shape: Geometry | Shapes) -> Modality:
    are_graphs = shape.graph is not None if isinstance(shape, Geometry) else len(shape.graphs) > 0
    return GRAPHS if are_graphs else SHAPES


def modality_of_hash(hash: str) -> Modality:
    return GRAPHS if hash.startswith(graphs.HASH_PREFIX) else SHAPES


def modality_of_domain(domain: Domain) -> Modality:
    return GRAPHS if domain == "graph" else SHAPES


def _graph_of(geometry: Geometry) -> Graph:
    assert geometry.graph is not None
    return geometry.graph
