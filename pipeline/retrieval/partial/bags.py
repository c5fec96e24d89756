"""A surface's bag of point pair features at true size, and the surfaces whose bags contain another's.

A bag holds, for each kind of pair, the measure of all such pairs of points on the surface, in mm⁴. A piece
has no more of any kind than the surface that it was cut from, whatever its pose and its triangles.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.geometry.registration.piece import Samples, diameter_of

BAND = 0.12  # Lengths are counted in bands of this width in their logarithm, down from the diameter's.
# Each origin is paired with every sample that is near, and with ever fewer of those further away.
ORIGINS, ORIGINS_OF_QUERY = 144, 256
NEAR = 0.07  # In diameters.
PARALLEL, CROSSING, SAME_RADIUS = 0.99, 0.94, 0.03
# A cell's level is this many times the logarithm of its measure, in units of the diameter, plus the offset.
LEVELS, OFFSET = 3, 160
WORST, UNSEEN = 3.0, 1.0  # The penalty for a kind of pair that a bag lacks, and for one too short for it.
COLUMNS_AT_ONCE = 512


@dataclass(frozen=True)
class Channel:
    bands: int
    steps: int  # Of length, in a band.
    angles: int = 1  # Steps of the angle between either normal and the line that joins the points.
    twists: int = 1  # Steps of the angle between the normals.

    @property
    def width(self) -> int:
        return self.steps * self.angles * (self.angles + 1) // 2 * self.twists


CHANNELS = (
    Channel(28, 1, angles=7, twists=4),  # Fine in its angles.
    Channel(16, 3, angles=4, twists=2),  # Coarse enough for the normals of a noisy scan.
    Channel(48, 8),  # The gaps between parallel faces.
    Channel(48, 6),  # The radii of cylinders and spheres.
)
STARTS = np.cumsum([0, *(channel.bands * channel.width for channel in CHANNELS)])
CELLS = int(STARTS[-1])
CHANNEL_OF_CELL = np.repeat(np.arange(len(CHANNELS)), np.diff(STARTS))


def band_of(diameter: float | np.ndarray) -> np.ndarray:
    return np.ceil(np.log(diameter) / BAND).astype(int)


def bag_of(samples: Samples, diameter: float, origins: int = ORIGINS) -> np.ndarray:
    """Returns the (CELLS,) levels of a surface, as bytes. Level 0 marks an empty cell."""
    unit = np.exp(BAND * band_of(diameter))
    points = np.ascontiguousarray((samples.points - samples.points[0]).T / unit, np.float32)
    normals, count = np.ascontiguousarray(samples.normals.T, np.float32), points.shape[1]
    origins, squares = min(origins, count), (points * points).sum(axis=0)
    apart = (-2 * points[:, :origins].T) @ points
    apart += squares[:origins, None]
    apart += squares
    np.fill_diagonal(apart, np.inf)
    pairs = np.flatnonzero(apart < (NEAR**2 * count / np.arange(1, count + 1)).astype(np.float32))
    first = pairs // count
    second = pairs - first * count
    line = points.take(second, axis=1) - points.take(first, axis=1)
    own, other = normals.take(first, axis=1), normals.take(second, axis=1)
    length = np.sqrt((line * line).sum(axis=0)) + np.float32(1e-9)
    a, b, twist = (line * own).sum(axis=0), (line * other).sum(axis=0), (own * other).sum(axis=0)
    weights = np.maximum((length / NEAR) ** 2, 1).astype(float)
    angles = [np.arccos(np.minimum(np.abs(cosine), 1)) for cosine in (a / length, b / length, twist)]
    angles[:2] = np.maximum(*angles[:2]), np.minimum(*angles[:2])

    parallel = np.flatnonzero(np.abs(twist) > PARALLEL)
    # The normals of a cylinder or a sphere pass nearest to each other at one radius from both points.
    reaches = np.abs([a - twist * b, b - twist * a]) / np.maximum(1 - twist**2, 1e-6)
    is_round = np.abs(reaches[0] - reaches[1]) < SAME_RADIUS * reaches.sum(axis=0)
    rounded = np.flatnonzero(is_round & (np.abs(twist) < CROSSING))
    measures = np.concatenate(
        [
            *(_histogram(channel, length, weights, angles) for channel in CHANNELS[:2]),
            _histogram(CHANNELS[2], (np.abs(a[parallel]) + np.abs(b[parallel])) / 2, weights[parallel]),
            _histogram(CHANNELS[3], reaches[:, rounded].mean(axis=0), weights[rounded]),
        ]
    )
    measures *= (samples.area / unit**2) ** 2 / (origins * count)
    return np.rint(LEVELS * np.log(measures + 1e-99) + OFFSET).clip(0, 255).astype(np.uint8)


def _histogram(
    channel: Channel, lengths: np.ndarray, weights: np.ndarray, angles: list[np.ndarray] | None = None
) -> np.ndarray:
    # One step at each end collects the lengths that are out of range.
    steps, width = channel.bands * channel.steps, channel.width // channel.steps
    cells = (1 - np.log(lengths + 1e-9) * (channel.steps / BAND)).clip(0, steps + 1).astype(np.int32) * width
    if angles:
        counts = channel.angles, channel.angles, channel.twists
        high, low, twist = (
            (angle * ((count - 1) * 2 / np.pi) + 0.5).astype(np.int32) for angle, count in zip(angles, counts)
        )
        cells += (high * (high + 1) // 2 + low) * channel.twists + twist
    return np.bincount(cells, weights, (steps + 2) * width)[width:-width].astype(float)


class Bags:
    """The bags of many surfaces, in the order of their diameters."""

    def __init__(self, levels: np.ndarray, diameters: np.ndarray) -> None:
        """`levels` is (CELLS, surfaces), so that a query reads only the cells that it has."""
        self.levels, self.bands = levels, band_of(diameters)

    def shortfalls(self, samples: Samples, first: int) -> np.ndarray:
        """Measures how far each bag falls short of containing a piece's: (channels, surfaces), 0 at best.

        It is the mean logarithm of the piece's measure over the surface's, where that is greater. Surfaces
        before `first` are not looked at.
        """
        diameter = diameter_of(samples.points)
        bag = bag_of(samples, diameter, ORIGINS_OF_QUERY)
        cells = np.flatnonzero(bag)
        wanted, channels = bag[cells].astype(int), CHANNEL_OF_CELL[cells]
        # The root of the measure lets rare pairs count, which tell parts apart.
        weights = (channels == np.arange(len(CHANNELS))[:, None]) * np.exp((wanted - OFFSET) / LEVELS / 2)
        weights = (weights / (weights.sum(axis=1, keepdims=True) + 1e-99)).astype(np.float32)
        widths = np.array([channel.width for channel in CHANNELS])[channels]
        shortfalls = np.full((len(CHANNELS), len(self.bands)), WORST, np.float32)
        for band in np.unique(self.bands[first:]):
            shift = band - band_of(diameter)
            theirs = cells + shift * widths
            seen = (STARTS[channels] <= theirs) & (theirs < STARTS[channels + 1])
            most = (wanted[seen, None] - round(4 * LEVELS * BAND * shift)).clip(0, 255).astype(np.uint8)
            least = most - np.minimum(most, round(LEVELS * WORST))
            start, stop = np.searchsorted(self.bands, [band, band + 1])
            for column in range(max(start, first), stop, COLUMNS_AT_ONCE):
                some = slice(column, min(column + COLUMNS_AT_ONCE, stop))
                lacking = most - np.minimum(np.maximum(self.levels[theirs[seen], some], least), most)
                shortfalls[:, some] = weights[:, seen] @ lacking.astype(np.float32) / LEVELS
                shortfalls[:, some] += UNSEEN * weights[:, ~seen].sum(axis=1, keepdims=True)
        return shortfalls
