"""One function a family: it draws a part's proportions and features. The size is set afterwards.

The ranges overlap on purpose (a thin gear, a flange and a washer are all discs), so that a family
cannot be told from its bounding box.
"""

from collections.abc import Callable

import numpy as np
from manifold3d import CrossSection, Manifold
from numpy.random import Generator

from pipeline.datasets.generated.solids import (
    along_x,
    around,
    circle,
    hole_circle,
    holes,
    polygon,
    rectangle,
    rounded,
    slab,
    toothed,
    turned,
)


def _count(rng: Generator, least: int, most: int) -> int:
    return int(rng.integers(least, most + 1))


def _bore(rng: Generator, radius: float) -> CrossSection:
    """A shaft's hole, with a keyway half of the time."""
    keyway = rectangle(0.5 * radius, 0.6 * radius, y=radius)
    return circle(radius) + keyway if rng.random() < 0.5 else circle(radius)


def bolt(rng: Generator) -> Manifold:
    length, head, height = rng.uniform(2.5, 12), rng.uniform(1.55, 2.1), rng.uniform(1.1, 2)
    threaded, pitch = length * (1 - rng.uniform(0.05, 0.6)), 3.5 / _count(rng, 5, 9)
    thread = pitch / 2 * np.arange(2 * int(threaded / pitch)) - length
    shank = [(0, -length), *((1 if i % 2 else 0.82, z) for i, z in enumerate(thread)), (1, 0)]
    style = rng.random()
    if style < 0.45:
        collar = [(head * 1.15, 0), (head * 1.15, 0.2), (0.8, 0.5)] if rng.random() < 0.3 else [(1, 0.5)]
        return turned([*shank, *collar, (0, 0.5)]) + slab(circle(head, segments=6), 0.1, height)
    if style < 0.7:
        crown = [(head, 0), (head, height - 0.15), (head - 0.15, height)]
    elif style < 0.85:
        crown = [(head, height - 0.2), (head, height)]
    else:
        crown = [((head - 0.9) * np.cos(a) + 0.9, height * np.sin(a)) for a in np.linspace(0, np.pi / 2, 5)]
    drive = circle(0.8, segments=6) if rng.random() < 0.7 else rectangle(5, 0.4)
    return turned([*shank, *crown, (0, height)]) - slab(drive, 0.45 * height, height + 1)


def nut(rng: Generator) -> Manifold:
    height, bore = rng.uniform(0.35, 1.7), rng.uniform(0.4, 0.58)
    sides = 6 if rng.random() < 0.85 else 4
    thread = [(bore * (1 if i % 2 else 1.1), z) for i, z in enumerate(np.linspace(height, 0, 7))]
    blank = turned([(0.84, 0), (1.02, 0.11), (1.02, height - 0.11), (0.84, height), *thread])
    body = blank ^ slab(circle(1, segments=sides), -1, height + 1)
    style = rng.random()
    if style < 0.25:
        rim = rng.uniform(1.1, 1.4)
        return body + turned([(bore, -0.1), (rim, -0.1), (rim, 0), (0.68, 0.2), (0.68, 0.05), (bore, 0.05)])
    if style < 0.45:
        return body - slab(around(rectangle(0.22, 2, y=1), sides).rotate(180 / sides), 0.7 * height, 3)
    return body


def washer(rng: Generator) -> Manifold:
    bore, height = rng.uniform(0.25, 0.72), rng.uniform(0.05, 0.25)
    style = rng.random()
    if style < 0.2:
        dish = rng.uniform(0.08, 0.3)
        return turned([(bore, dish), (1, 0), (1, height), (bore, dish + height)])
    if style < 0.35:
        return slab(circle(1) - circle(bore) - rectangle(1, rng.uniform(0.05, 0.3), x=0.7), 0, height)
    if style < 0.5:
        return slab(circle(1) - toothed(0.8 * bore, 1.15 * bore, _count(rng, 6, 12)), 0, height)
    edge = height * rng.uniform(0.05, 0.4)
    return turned([(bore, 0), (1, 0), (1, height - edge), (1 - edge, height), (bore, height)])


def gear(rng: Generator) -> Manifold:
    teeth, width, bore = _count(rng, 9, 36), rng.uniform(0.1, 0.8), rng.uniform(0.1, 0.26)
    root = 1 - 4 / (teeth + 4)
    hole = _bore(rng, bore)
    face = toothed(root, 1, teeth) - hole
    hub = bore + rng.uniform(0.13, 0.2)
    if teeth > 16 and rng.random() < 0.55:
        face -= hole_circle(0.3 * (root - hub), (root + hub) / 2, _count(rng, 3, 7))
    if rng.random() < 0.35:
        return slab(face, 0, width)
    bottom = -rng.uniform(0.05, 0.3) if rng.random() < 0.4 else width / 2
    return slab(face, 0, width) + slab(circle(hub) - hole, bottom, width + rng.uniform(0.1, 0.6))


def flange(rng: Generator) -> Manifold:
    height, bore = rng.uniform(0.1, 0.3), rng.uniform(0.18, 0.48)
    neck, top = bore + rng.uniform(0.06, 0.12), height + rng.uniform(0.04, 0.8)
    foot = neck + rng.uniform(0, 0.08)
    face = [(bore, -0.05), (foot, -0.05), (foot, 0)] if rng.random() < 0.5 else [(bore, 0)]
    hub = [(foot, height), (neck, (height + top) / 2), (neck, top), (bore, top)]
    bolts = hole_circle(rng.uniform(0.06, 0.11), rng.uniform(0.8, 0.84), int(rng.choice([3, 4, 6, 8, 12])))
    return turned([*face, (1, 0), (1, height), *hub]) - slab(bolts, -1, 1)


def pulley(rng: Generator) -> Manifold:
    grooves, pitch, depth = _count(rng, 1, 3), rng.uniform(0.18, 0.36), rng.uniform(0.1, 0.24)
    width, bore = grooves * pitch, rng.uniform(0.08, 0.2)
    groove = [(1, 0.14), (1 - depth, 0.4), (1 - depth, 0.6), (1, 0.86)]
    rim = [(radius, pitch * (i + along)) for i in range(grooves) for radius, along in groove]
    hub, inner, top = bore + rng.uniform(0.1, 0.18), 0.92 - depth, width + rng.uniform(0.01, 0.4)
    recess = width * rng.uniform(0.03, 0.4)
    under = [(bore, 0), (hub, 0), (hub, recess), (inner, recess), (inner, 0), (1, 0)]
    over = [(1, width), (inner, width), (inner, width - recess), (hub, width - recess), (hub, top)]
    wheel = turned([*under, *rim, *over, (bore, top)])
    if rng.random() < 0.6:
        return wheel
    return wheel - slab(hole_circle(0.35 * (inner - hub), (inner + hub) / 2, _count(rng, 3, 6)), -1, 2)


def shaft(rng: Generator) -> Manifold:
    steps = _count(rng, 2, 5)
    ends = np.concatenate([[0], np.cumsum(rng.uniform(0.3, 1, steps))])
    ends *= rng.uniform(3.5, 12) / ends[-1]
    radii = np.cumprod(rng.uniform(0.65, 0.9, steps))
    radii = np.concatenate([radii[1::2][::-1], radii[::2]]) / radii[0]
    outline = [(radius, z) for i, radius in enumerate(radii) for z in ends[i : i + 2]]
    body = turned([(0, -0.08), (radii[0] - 0.08, -0.08), *outline, (0, ends[-1])])
    step = _count(rng, 0, steps - 1)
    radius, length, middle = radii[step], ends[step + 1] - ends[step], ends[step : step + 2].mean()
    style = rng.random()
    if style < 0.55:
        width = min(0.5 * radius, 0.3 * length)
        cut = slab(rounded(0.75 * length, width, 0.49 * width), 0.65 * radius, 2)
    elif style < 0.8:
        cut = slab(holes(0.3 * min(radius, length), [(0, 0)]), -2, 2)
    else:
        return body
    return body - along_x(cut).translate((0, 0, middle))


def bushing(rng: Generator) -> Manifold:
    length, bore = rng.uniform(0.9, 5), rng.uniform(0.5, 0.85)
    collar, height = rng.uniform(1.2, 1.7), rng.uniform(0.12, 0.4)
    foot = [(collar, 0), (collar, height), (1, height)] if rng.random() < 0.6 else [(1, 0)]
    body = turned([(bore, 0), *foot, (1, length - 0.06), (0.94, length), (bore, length)])
    if rng.random() < 0.65:
        return body
    return body - along_x(slab(holes(0.14, [(-0.7 * length, 0)]), 0, 2))


def _drilled(rng: Generator, length: float, width: float, margin: float) -> CrossSection:
    """A bracket's leg, from x = 0 to `length`, with holes or slots beyond `margin`."""
    corner = min(width, length) * rng.uniform(0.05, 0.4)
    leg = rounded(length, width, corner).translate((length / 2, 0)) + rectangle(length / 2, width, length / 4)
    free = length - margin
    radius = min(width, free) * rng.uniform(0.08, 0.12)
    xs = margin + free * np.array([0.3, 0.7] if rng.random() < 0.5 else [0.6])
    ys = [0.0] if width < 0.8 * length else [-0.27 * width, 0.27 * width]
    slotted = rng.random() < 0.3
    for y in ys:
        row = holes(radius, [(x, y) for x in xs])
        leg -= row.hull() if slotted else row
    return leg


def bracket(rng: Generator) -> Manifold:
    width, height, wall = rng.uniform(0.35, 1.6), rng.uniform(0.4, 1.1), rng.uniform(0.04, 0.14)
    upright = slab(_drilled(rng, height, width, wall), -wall, 0).rotate((0, -90, 0))
    body = slab(_drilled(rng, 1, width, wall), 0, wall) + upright
    if rng.random() < 0.55:
        return body
    reach, inside = rng.uniform(0.4, 0.8), wall / 2
    gusset = polygon([(inside, inside), (reach, inside), (inside, reach * height)])
    side = width / 2 - 1.1 * wall
    for y in [-inside] if width > 1 else [-side - wall, side]:
        body += slab(gusset, y, y + wall).rotate((90, 0, 0))
    return body


def plate(rng: Generator) -> Manifold:
    width, radius = rng.uniform(0.3, 1), rng.uniform(0.02, 0.04)
    x, y = 0.5 - 2.4 * radius, width / 2 - 2.4 * radius
    bolts = holes(
        radius, [(along, side) for along in np.linspace(-x, x, _count(rng, 2, 4)) for side in (-y, y)]
    )
    face = rounded(1, width, radius * rng.uniform(0.5, 2.4)) - bolts
    opening, style = (2 * y - 3 * radius) * rng.uniform(0.5, 0.9), rng.random()
    if style < 0.4:
        face -= circle(opening / 2)
    elif style < 0.7:
        face -= rounded(rng.uniform(opening, 0.7), opening, opening / 5)
    return slab(face, 0, rng.uniform(0.025, 0.14))


def lever(rng: Generator) -> Manifold:
    big, height = rng.uniform(0.12, 0.3), rng.uniform(0.04, 0.1)
    small, boss = big * rng.uniform(0.45, 1), height * rng.uniform(1.3, 3)
    ends = [(1.0, 0.0)]
    if rng.random() < 0.3:
        angle, reach = rng.uniform(1.4, np.pi), rng.uniform(0.65, 1)
        ends.append((reach * np.cos(angle), reach * np.sin(angle)))
    waist = rng.uniform(0.55, 0.95)
    eyes, bores, arms = circle(big), _bore(rng, 0.55 * big), CrossSection()
    for x, y in ends:
        eyes += circle(small, x, y)
        bores += holes(0.55 * small, [(x, y)])
        arms += (circle(waist * big) + circle(waist * small, x, y)).hull()
    return slab(arms - bores, -height / 2, height / 2) + slab(eyes - bores, -boss / 2, boss / 2)


def housing(rng: Generator) -> Manifold:
    """A pillow block: a bearing's seat on a foot."""
    depth, centre, reach = rng.uniform(0.6, 1.8), rng.uniform(1.05, 1.8), rng.uniform(1.7, 2.7)
    stand = (circle(1, y=centre) + rectangle(rng.uniform(1.2, 2.1), 0.1, y=0.1)).hull()
    seat = slab(stand - circle(rng.uniform(0.5, 0.8), y=centre), -depth / 2, depth / 2).rotate((90, 0, 0))
    x = (reach + 1.1) / 2
    ys = [-0.3 * depth, 0.3 * depth] if depth > 1.3 else [0.0]
    bolts = holes(rng.uniform(0.12, 0.2), [(side, y) for side in (-x, x) for y in ys])
    foot = rounded(2 * reach, depth * rng.uniform(1.05, 1.4), rng.uniform(0.05, 0.28)) - bolts
    return seat + slab(foot, 0, rng.uniform(0.2, 0.5))


FAMILIES: dict[str, Callable[[Generator], Manifold]] = {
    family.__name__: family
    for family in (bolt, nut, washer, gear, flange, pulley, shaft, bushing, bracket, plate, lever, housing)
}
