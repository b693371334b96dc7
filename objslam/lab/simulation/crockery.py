"""Random mugs, bowls, bottles and cans, in metres, standing on z = 0.

Every shape of a category has the same nodes in the same roles (heel, shoulder, lip), so that a decoder can
learn them. With `detail` above 1 a shape has more nodes, and ribs that the decoder cannot express.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from objslam.geometry.arrays import Array
from objslam.geometry.field import swept_field
from objslam.geometry.swept import HANDLE_ROWS, HARMONICS, MIN_HALF_THICKNESS
from objslam.shapes.outline import HANDLE_NODES, HANDLE_SINK, PROFILE_NODES, WALL_START, Shape

MM = 0.001

_AZIMUTHS = (np.arange(24) + 0.5) * np.pi / 24
_TO_HARMONICS = np.linalg.pinv(np.cos(np.outer(_AZIMUTHS, HARMONICS)))
_FINE = np.linspace(0, 1, 200)
_NO_HANDLE = np.zeros((HANDLE_ROWS, 0))


def _between(rng: Generator, low: float, high: float) -> float:
    """Log-uniform, as sizes are."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _sometimes(rng: Generator, chance: float, low: float, high: float) -> float:
    return rng.uniform(low, high) if rng.random() < chance else 0.0


def _waves(rng: Generator, along: Array, size: float) -> Array:
    orders = np.arange(1, 5)
    return np.sin(np.pi * np.outer(along, orders)) @ (rng.normal(0, size, 4) / orders)


def _bezier(*controls: tuple[float, float]) -> Array:
    t = _FINE[:, None]
    return np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3]) @ np.array(controls)


def evenly(curve: Array, segments: int) -> Array:
    length = np.r_[0, np.cumsum(np.linalg.norm(np.diff(curve, axis=0), axis=1) + 1e-12)]
    return np.column_stack([np.interp(np.linspace(0, length[-1], segments + 1), length, c) for c in curve.T])


def _ribs(rng: Generator, heights: Array, detail: int) -> Array | float:
    return 0.0 if detail == 1 else _sometimes(rng, 0.5, 0.2, 0.7) * MM * np.sin(heights / rng.uniform(2 * MM, 5 * MM))


def _shape(radius: Array, z: Array, half: Array, solid: bool, **section: Array | float) -> Shape:
    """Give each node a cross-section: a superellipse with the half-axes `radius` and `radius * flatness`."""
    flatness, power, shift = (
        np.broadcast_to(section.get(name, default), radius.shape)[:, None]
        for name, default in (("flatness", 1.0), ("power", 2.0), ("shift", 0.0))
    )
    width, depth = 2 * radius.max(), 2 * (radius * flatness[:, 0]).max()
    stretch, cos, sin = np.sqrt(width / depth), np.cos(_AZIMUTHS), np.sin(_AZIMUTHS)
    outline = (np.abs(cos * stretch) ** power + (sin / stretch / flatness) ** power) ** (-1 / power) * (1 + shift * cos)
    profile = np.vstack([_TO_HARMONICS @ (radius[:, None] * outline).T, z, half])
    return Shape(swept_field(profile, _NO_HANDLE, solid, stretch), np.array([width, depth, (z + half).max()]))


def _vessel(rng: Generator, wall: Array, half: float, detail: int, **section: float) -> Shape:
    """Put a base, a foot and a thickness to a wall that starts at z = 0."""
    floor = min(half * _between(rng, 0.9, 1.8), 7 * MM)
    foot, foot_half = _sometimes(rng, 0.65, 1 * MM, 7 * MM), min(floor, rng.uniform(1.5 * MM, 4 * MM))
    wall = evenly(wall, (PROFILE_NODES - 1 - WALL_START) * detail) + np.array([0, foot + floor])
    along = np.linspace(0, 1, len(wall))
    wall[:, 0] += _ribs(rng, wall[:, 1], detail) * along
    thickness = half * (1 + rng.uniform(-0.35, 0.1) * along) + (floor - half) * np.exp(-along / 0.2)
    thickness += _sometimes(rng, 0.25, 0.3 * MM, 1.2 * MM) * np.exp(-(((1 - along) / 0.06) ** 2))
    across = np.linspace(0, 1, WALL_START - 1)
    base = np.column_stack([wall[0, 0] * across, wall[0, 1] + _sometimes(rng, 0.4, 0, 2.5 * MM) * (1 - across**2)])
    radius, z = np.vstack([base, [wall[0, 0], foot_half], wall]).T
    halves = np.maximum(np.r_[np.full(len(base), floor), foot_half, thickness], 1.1 * MIN_HALF_THICKNESS)
    return _shape(radius, z, halves, False, **section)


def _handle(rng: Generator, body: Shape, detail: int) -> Array:
    height, wall = body.scale[2], body.field.profile[:, WALL_START:]
    span = min(rng.uniform(0.45, 0.72) * height, rng.uniform(60 * MM, 90 * MM))
    top = height - min(rng.uniform(0.08, 0.24) * height, height - span - 0.14 * height)
    radius, reach = _between(rng, 2.2 * MM, 6 * MM), float(np.clip(span * rng.uniform(0.38, 0.72), 20 * MM, 44 * MM))
    # An arch: round or square, level or drooping like an ear, and pinched at its roots like a ring.
    angle = np.pi * _FINE
    power = 2 / (2 + _sometimes(rng, 0.4, 0, 3.5))
    out, down = np.abs(np.sin(angle)) ** power, 0.5 - 0.5 * np.sign(np.cos(angle)) * np.abs(np.cos(angle)) ** power
    out = out * (1 - _sometimes(rng, 0.55, 0, 0.7) * down)
    out /= out.max()
    down = down + _sometimes(rng, 0.4, 0, 0.35) * (down - 0.5) * out - rng.uniform(-0.05, 0.2) * out
    z = np.minimum(top - span * down, height)
    roots = np.interp(z[[0, -1]], wall[5], wall[0]) + HANDLE_SINK * radius
    lean = np.clip(down, 0, 1)
    x, z = evenly(
        np.column_stack([roots[0] * (1 - lean) + roots[1] * lean + reach * out, z]), (HANDLE_NODES - 1) * detail
    ).T
    return np.stack([x, z, np.full_like(x, radius), np.full_like(x, rng.uniform(0.3 * MM, 5.5 * MM))])


def mug(rng: Generator, detail: int = 1) -> Shape:
    radius = float(np.clip(rng.normal(41, 5.5), 26, 60)) * MM
    height = 2 * radius * float(np.clip(rng.normal(1.1, 0.22), 0.6, 1.8))
    up = _FINE**2
    r = 1 - _sometimes(rng, 0.6, 0, 0.4) * (1 - up) ** _between(rng, 0.9, 3) - _sometimes(rng, 0.1, 0, 0.2) * up
    r += _sometimes(rng, 0.25, -0.06, 0.14) * np.sin(np.pi * up**0.75) + _waves(rng, up, 0.008)
    r += _sometimes(rng, 0.35, 0.01, 0.1) * np.exp(-(1 - up) / _between(rng, 0.04, 0.2))
    heel = _between(rng, 0.04, 0.4)
    r -= heel * r[0] * (1 - np.sqrt(1 - (1 - np.minimum(up * height / (heel * radius * rng.uniform(1, 2)), 1)) ** 2))
    half = float(np.clip(2.2 * np.exp(rng.normal(0, 0.42)), 0.55, 5)) * MM
    body = _vessel(rng, np.column_stack([radius * r / r.max(), height * up]), half, detail)
    return Shape(swept_field(body.field.profile, _handle(rng, body, detail), False, 1.0), body.scale)


def bowl(rng: Generator, detail: int = 1) -> Shape:
    radius = float(np.clip(72 * np.exp(rng.normal(0, 0.28)), 35, 150)) * MM
    height, base = radius * rng.uniform(0.42, 1.1), rng.uniform(0.25, 0.6) + _sometimes(rng, 0.25, 0.1, 0.3)
    fullness = rng.uniform(0, 1) ** 0.6  # a cone at 0, a hemisphere near 0.7, upright sides at 1
    first = base + (1 - base) * (0.33 + 0.55 * fullness * rng.uniform(0.5, 1)), 0.33 * (1 - fullness)
    second = base + (1 - base) * (0.67 + 0.36 * fullness * rng.uniform(0.6, 1)), 0.67 - 0.45 * fullness * rng.random()
    wall = _bezier((base, 0), first, second, (1, 1))
    wall[:, 0] += _sometimes(rng, 0.4, 0.01, 0.13) * np.exp(-(1 - wall[:, 1]) / _between(rng, 0.04, 0.25))
    wall[:, 0] += _waves(rng, _FINE, 0.008)
    half = float(np.clip(2.2 * np.exp(rng.normal(0, 0.6)), 0.55, 8)) * MM
    section = {"flatness": 1 - _sometimes(rng, 0.05, 0, 0.25), "power": 2 + _sometimes(rng, 0.07, 0, 2.5)}
    return _vessel(rng, wall * [radius / wall[:, 0].max(), height], half, detail, **section)


def _outline(strokes: list[tuple[Array, int]], detail: int) -> tuple[Array, Array]:
    pieces = [evenly(np.asarray(curve), segments * detail) for curve, segments in strokes]
    radius, z = np.vstack([pieces[0][:1], *(piece[1:] for piece in pieces)]).T
    return radius, z + MIN_HALF_THICKNESS


def _corners(*points: tuple[float, float]) -> list[tuple[Array, int]]:
    return [(np.array(points[i : i + 2]), 1) for i in range(len(points) - 1)]


def _underside(rng: Generator, radius: float, heel_width: float, heel_height: float) -> list[tuple[Array, int]]:
    stand, dome = radius - heel_width, _sometimes(rng, 0.75, 0.02, 0.22) * radius
    bulge = rng.uniform(0.2, 0.7)
    heel = _bezier(
        (stand, 0), (stand + bulge * heel_width, 0), (radius, (1 - bulge) * heel_height), (radius, heel_height)
    )
    return [*_corners((0, dome), (0.5 * stand, 0.8 * dome), (0.88 * stand, 0.2 * dome), (stand, 0)), (heel, 3)]


def can(rng: Generator, detail: int = 1) -> Shape:
    radius = _between(rng, 22 * MM, 62 * MM)
    height = float(np.clip(2 * radius * _between(rng, 0.33, 3.6), 25 * MM, 240 * MM))
    drink = rng.random() < 0.45 and height > 2 * radius
    heel = (rng.uniform(0.08, 0.28) if drink else rng.uniform(0.01, 0.06)) * radius
    neck = radius * (rng.uniform(0.72, 0.95) if drink else rng.uniform(0.97, 1.04))
    shoulder = height - (rng.uniform(0.25, 0.7) * radius if drink else rng.uniform(3 * MM, 5 * MM))
    lip, recess = rng.uniform(1.5 * MM, 6 * MM), _sometimes(rng, 0.75, 1 * MM, 6 * MM)
    crown = recess + _sometimes(rng, 0.15, -0.3 * radius, 0)
    side = np.column_stack([radius * (1 + _waves(rng, _FINE, 0.006)), np.interp(_FINE, [0, 1], [1.2 * heel, shoulder])])
    side[:, 0] += _ribs(rng, side[:, 1], detail)
    under_lip = (neck, height - 2 * MM)
    slope = _bezier((radius, shoulder), (radius, (2 * shoulder + under_lip[1]) / 3), under_lip, under_lip)
    inner = neck - lip - 1 * MM
    lid = np.column_stack([inner * (1 - _FINE), height - recess + (recess - crown) * (1 - (1 - _FINE) ** 2)])
    rim = _corners(under_lip, (neck, height), (neck - lip, height), (inner, height - recess))
    r, z = _outline([*_underside(rng, radius, heel, 1.2 * heel), (side, 13), (slope, 5), *rim, (lid, 5)], detail)
    return _shape(r, z, np.full_like(r, MIN_HALF_THICKNESS), True)


def bottle(rng: Generator, detail: int = 1) -> Shape:
    height, flat = _between(rng, 85 * MM, 320 * MM), rng.random() < 0.38
    radius = float(np.clip(height / 2 / _between(rng, 1.4, 3.2 if flat else 4.6), 16 * MM, 75 * MM))
    flatness = rng.uniform(0.42, 0.9) if flat else 1.0
    neck = min(_between(rng, 0.25, 0.6) * radius + _sometimes(rng, 0.25, 0, 0.4) * radius, 0.9 * radius * flatness)
    cap_height = min(rng.uniform(8 * MM, 28 * MM), 0.17 * height)
    nozzle = _sometimes(rng, 0.25, 0.05, 0.15) * height
    cap_top = height - nozzle
    cap_base = cap_top - cap_height
    neck_base = cap_base - (rng.uniform(0.08, 0.25) if rng.random() < 0.35 and not nozzle else 0.015) * height
    shoulder = neck_base - min(_between(rng, 0.04, 0.4) * height, 0.55 * neck_base)
    heel = _between(rng, 0.05, 0.35) * radius
    rise = min(heel * rng.uniform(1, 2), 0.3 * shoulder)

    swell = 1 + _sometimes(rng, 0.5, -0.25, 0.12) * _FINE ** _between(rng, 1, 3) + _waves(rng, _FINE, 0.012)
    swell -= _sometimes(rng, 0.35, 0.04, 0.25) * np.exp(
        -(((_FINE - rng.uniform(0.3, 0.8)) / rng.uniform(0.12, 0.3)) ** 2)
    )
    swell += _sometimes(rng, 0.2, 0, 0.18) * np.sin(np.pi * _FINE)
    side = np.column_stack([radius * swell / swell.max(), rise + (shoulder - rise) * _FINE])
    side[:, 0] += _ribs(rng, side[:, 1], detail)
    wide, drop = side[-1, 0], neck_base - shoulder
    neck = min(neck, 0.95 * wide * flatness)
    root = min(neck * rng.uniform(1, 1.35), wide) if cap_base - neck_base > 0.05 * height else neck
    convex, concave = rng.uniform(0, 0.7), _sometimes(rng, 0.6, 0, 0.5)
    slope = _bezier(
        (wide, shoulder), (wide, shoulder + convex * drop), (root, neck_base - concave * drop), (root, neck_base)
    )
    cap = neck + _sometimes(rng, 0.7, 0, 3 * MM)
    crown = cap * rng.uniform(0.85, 1)
    spout = (rng.uniform(0.35, 0.85) if nozzle else 0.6) * crown
    tip = max(0.45 * spout, 2.5 * MM)
    top = [(cap, cap_base + MM), (crown, cap_top), (spout, cap_top), (tip, height), (0.0, height)]
    strokes = [(side, 11), (slope, 8), (np.array([(root, neck_base), (neck, cap_base)]), 2)]
    r, z = _outline([*_underside(rng, side[0, 0], heel, rise), *strokes, *_corners((neck, cap_base), *top)], detail)

    body = np.clip((neck_base - z) / drop, 0, 1)
    body = np.where(z <= shoulder, 1, np.clip((r - root) / max(wide - root, MM), 0, 1) * (body > 0))
    even_depth = np.minimum(1, flatness * (radius / np.maximum(r, MM)) ** rng.uniform(0, 0.8)) if flat else 1.0
    power = 2 + _sometimes(rng, 0.7 if flat else 0.12, 0.3, 3.5)
    shift = _sometimes(rng, 0.3 if flat else 0.03, 0.05, 0.4)
    half = np.full_like(r, MIN_HALF_THICKNESS)
    section = {"flatness": 1 + (even_depth - 1) * body**0.7, "power": 2 + (power - 2) * body, "shift": shift * body}
    return _shape(r, z, half, True, **section)


GENERATORS: dict[str, Callable[[Generator, int], Shape]] = {"mug": mug, "bowl": bowl, "bottle": bottle, "can": can}
