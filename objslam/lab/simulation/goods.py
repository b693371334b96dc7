"""Meshes that need no distance field: turned parts, bags, cloth, blister packs, pens and totes."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.rasteriser import merge
from objslam.lab.simulation.sensor import blotches

GRID = 22


def sheet(points: Array) -> Mesh:
    """The surface through a grid of points."""
    index = np.arange(points.size // 3, dtype=np.int32).reshape(points.shape[:2])
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    return Mesh(points.reshape(-1, 3), np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3))


def turned(outline: ArrayLike, sections: int = 20) -> Mesh:
    """An outline of radii and heights, turned about z."""
    radius, z = np.asarray(outline, float).T[..., None]
    angle = np.linspace(0, 2 * np.pi, sections + 1)
    return sheet(np.stack(np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), z), axis=-1))


def drum(rounding: float, sections: int = 20) -> Mesh:
    """A cylinder in the unit cube, whose edges are rounded; by 0.5 it is a ball."""
    angle = np.linspace(0, np.pi / 2, 6 if rounding > 0.3 else 3)
    corner = 0.5 - rounding + rounding * np.column_stack([np.cos(angle), np.sin(angle)])
    half = np.vstack([corner[0] * [1, 0.98], corner, [0, 0.5]])
    return turned(np.vstack([half[::-1] * [1, -1], half]), sections)


def _plan(rng: Generator, low: float, high: float) -> tuple[Array, Array, Array]:
    """A grid from -1 to 1 each way, and the half sizes of a rectangle."""
    x, y = np.meshgrid(*[np.linspace(-1, 1, GRID)] * 2)
    return x, y, rng.uniform(low, high) * np.array([1, rng.uniform(0.4, 1)])


def _folds(rng: Generator) -> Array:
    return np.abs(blotches(rng, (GRID, GRID), rng.uniform(4, 12))) + 0.25 * blotches(rng, (GRID, GRID), 2)


def bag(rng: Generator) -> Mesh:
    """Two crumpled faces, sealed flat at the ends."""
    x, y, half = _plan(rng, 0.05, 0.15)
    power, seal = rng.uniform(2, 6), rng.uniform(1, 1.25)
    fill = np.sqrt((1 - np.abs(x * seal).clip(0, 1) ** power) * (1 - np.abs(y) ** power)) * rng.uniform(0.005, 0.035)
    sag = rng.uniform(0, 0.01) * blotches(rng, x.shape, 14) + rng.normal(0, 0.01) * x**2
    waist = 1 - rng.uniform(0, 0.15) * (1 - x**2) + 0.02 * _folds(rng)
    heights = [sag + side * fill * (1 - rng.uniform(0.05, 0.35) * _folds(rng)).clip(0.2) for side in (1, -1)]
    return merge([sheet(np.dstack([x * half[0], y * half[1] * waist, z])) for z in heights])[0]


def cloth(rng: Generator) -> Mesh:
    """A glove, a sock or a rag: a ragged mound of folds."""
    x, y, half = _plan(rng, 0.05, 0.13)
    mound = (1 - np.maximum(np.abs(x), np.abs(y)) ** 4) * (0.5 + 0.5 * _folds(rng)).clip(0.2) * rng.uniform(0.01, 0.04)
    x, y = (
        along * np.sqrt(1 - 0.3 * across**2) + rng.uniform(0.03, 0.15) * blotches(rng, x.shape, 9)
        for along, across in ((x, y), (y, x))
    )
    return merge([sheet(np.dstack([x * half[0], y * half[1], z])) for z in (mound, -0.1 * mound)])[0]


def blister_pack(rng: Generator) -> Mesh:
    """A card with bubbles on it."""
    x, y, half = _plan(rng, 0.06, 0.13)
    z = np.zeros_like(x)
    for _ in range(rng.integers(1, 4)):
        (a, b), (long, wide) = rng.uniform(-0.3, 0.3, 2), rng.uniform(0.15, 0.62, 2)
        z = np.maximum(z, np.sqrt((1 - ((x - a) / long) ** 6 - ((y - b) / wide) ** 6).clip(0)))
    return merge(
        [sheet(np.dstack([x * half[0], y * half[1], h])) for h in (z * rng.uniform(0.008, 0.03), 0 * z - 0.002)]
    )[0]


def pen(rng: Generator) -> Mesh:
    """Or a marker, a brush or a screwdriver, standing on its tip."""
    radius, length, shoulder = rng.uniform(0.004, 0.011), rng.uniform(0.11, 0.2), rng.uniform(0.4, 0.75)
    shaft = rng.choice([0.85, 1, 0.4])
    outline = [(0, 0), (0.4 * shaft, 0.01), (shaft, 0.1), (shaft, shoulder), (1, shoulder + 0.01), (1, 0.99), (0, 1)]
    return turned(np.array(outline) * [radius, length], 10)


def tote(rng: Generator) -> Mesh:
    """An open bin whose floor is the unit square at z = 0 and whose rim is at 1, with draft, ribs, a step and a lip."""
    angle = np.linspace(0, 2 * np.pi, 121)
    power = rng.choice([6, 12, 30, 60])
    reach = 0.5 / (np.abs(np.cos(angle)) ** power + np.abs(np.sin(angle)) ** power) ** (1 / power)
    ribs = rng.choice([0, 0.025, 0.05]) * (np.cos(angle * 4 * rng.integers(2, 6)) > rng.uniform(0, 0.8))
    draft, step, lip = rng.uniform(0, 0.25), rng.choice([0, 0.05]), rng.uniform(0.015, 0.12)
    ledge, top = rng.uniform(0.5, 0.85), 1.03 + draft + step
    rings = [(0, 0, 0), (0.95, 0, 0), (0.97, 0, 0), (1.02, 0.05, 1), (1.03 + draft * ledge, ledge, 1)]
    rings += [(1.03 + draft * ledge + step, ledge + 0.01, 0), (top, 0.98, 0), (top, 1, 0), (top + lip, 1, 0)]
    rings += [(top + lip, 0.9, 0)]
    widths = np.array([reach * (width - ribbed * ribs) for width, _, ribbed in rings])
    heights = np.array(rings)[:, 1:2] + 0 * widths
    return sheet(np.dstack([widths * np.cos(angle), widths * np.sin(angle), heights]))
