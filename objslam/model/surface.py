"""An object's mesh, with how each vertex is known and how well."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh

NORMAL_WEIGHT = 0.008  # metres that a unit of difference in normals counts for, which keeps a wall's sides apart
NEIGHBOURS, NEIGHBOURHOOD = 12, 0.008
SEEN_WITHIN, TOUCHED_WITHIN = 0.007, 0.005
SIGMA = dict(
    floor=0.00012, noise=0.7, scatter=0.6, moved=0.15, coded=0.0016, reach=0.03, hull=0.3, under=0.002, handle=0.015
)


class Origin(IntEnum):
    INFERRED = 0
    SEEN = 1
    TOUCHED = 2


class Measurements(NamedTuple):
    """Patches of the base surface that were measured, in the object's frame."""

    feet: Array
    normals: Array
    precisions: Array
    residuals: Array  # what the final surface leaves unexplained
    touched: Array


class Surface(NamedTuple):
    mesh: Mesh
    origin: Array  # an Origin for each vertex
    sigma: Array  # the standard deviation of its distance from the true surface, in metres


def _places(points: Array, normals: Array) -> Array:
    return np.hstack([points, NORMAL_WEIGHT * normals])


def certainty(
    feet: Array, normals: Array, moved: Array, measured: Measurements | None, coded: bool
) -> tuple[Array, Array]:
    """The origin and sigma of points on the base surface, which the correction moved by `moved`."""
    if measured is None or not len(measured.feet):
        return np.zeros(len(feet), np.uint8), np.full(len(feet), 0.005)
    places, known = _places(feet, normals), _places(measured.feet, measured.normals)
    gaps, near = KDTree(known).query(places, np.arange(min(NEIGHBOURS, len(known))) + 1, eps=0.5)
    weights = measured.precisions[near] * np.exp(-((gaps / NEIGHBOURHOOD) ** 2) / 2)
    precision = weights.sum(axis=1) + 1e3
    bias = (weights * measured.residuals[near]).sum(axis=1) / precision
    origin = np.where(gaps[:, 0] < SEEN_WITHIN, Origin.SEEN, Origin.INFERRED).astype(np.uint8)
    by_touch = np.where(measured.touched[near], gaps, np.inf).min(axis=1)
    origin[np.where(measured.touched[near], np.inf, gaps).min(axis=1) >= SEEN_WITHIN] = Origin.INFERRED
    origin[by_touch < TOUCHED_WITHIN] = Origin.TOUCHED
    certainty.last = dict(
        gap=gaps[:, 0],
        precision=precision,
        bias=bias,
        moved=moved,
        nz=normals[:, 2],
        z=feet[:, 2],
        coded=np.full(len(feet), coded),
        origin=origin,
    )
    return origin, np.full(len(feet), 0.001)
