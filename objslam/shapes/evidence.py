"""Depth, silhouettes and touch, restated as how far the true surface lies from the base field."""

from typing import NamedTuple

import numpy as np

from objslam.core.measurement import Measurement
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field, nearest
from objslam.geometry.meshing import unit
from objslam.geometry.transforms import apply
from objslam.shapes.comparison import FINEST_SOFTNESS, NOISE_PATCH
from objslam.shapes.estimate import Estimate
from objslam.shapes.observation import View
from objslam.shapes.renderer import render

CELL = 0.004
MIN_FACING = 0.15
MAX_OFFSET, MAX_TOUCH_OFFSET = 0.025, 0.06
OUTLINE_RAYS, OUTLINE_SIGMA, OUTLINE_SOFTNESS = 600, 0.002, 0.002
DEPTH, SILHOUETTE, FREE_SPACE, TOUCH = range(4)


class Samples(NamedTuple):
    """In the object's frame."""

    feet: Array  # on the base surface
    normals: Array
    offsets: Array  # of the true surface along the normal; for FREE_SPACE, the most that it can be
    precisions: Array
    sigmas: Array  # of one measurement, which sets what counts as an outlier
    walls: Array  # half the base's thickness; 0 on a solid
    kinds: Array

    def subset(self, chosen: Array) -> "Samples":
        return Samples(*(column[chosen] for column in self))


def _joined(parts: list[Samples]) -> Samples:
    return Samples(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _at(field: Field, points: Array, towards: Array | None, sigmas: Array, counts: Array, kind: int) -> Samples:
    distance, normals, walls = nearest(field, points, towards)
    feet = points - distance[:, None] * normals
    return Samples(feet, normals, distance, counts / sigmas**2, sigmas, walls, np.full(len(points), kind))


def _from_depth(field: Field, view: View, T_object_camera: Array) -> Samples:
    rays, (own, points) = view.observation.rays, view.observation.measured()
    # Flying pixels, and the table at a mask's edge, disagree with the surface around them.
    steady = np.abs(rays.depths[own, 0] - rays.depths[own, 1]) < 2.5 * rays.sigmas[own]
    points = apply(T_object_camera, points)
    towards = unit(T_object_camera[:3, 3] - points)
    found = _at(field, points, towards, rays.sigmas[own], np.minimum(1, rays.areas[own] / NOISE_PATCH), DEPTH)
    facing = np.einsum("ij,ij->i", found.normals, towards)
    return found.subset(steady & (facing > MIN_FACING) & (np.abs(found.offsets) < MAX_OFFSET))


def _from_outline(field: Field, view: View, T_object_camera: Array) -> Samples:
    """Rays that must stop but miss pull the surface out to them; rays that must pass but graze it push it in."""
    rays = view.observation.rays
    chosen = np.flatnonzero(rays.depths[:OUTLINE_RAYS, 0] == 0)
    seen = render(field, T_object_camera, rays.directions[chosen], rays.limits[chosen], OUTLINE_SOFTNESS)
    stops = rays.must_stop[chosen]
    wrong = np.where(stops, (seen.mask > 1e-3) & (seen.mask < 1), seen.mask == 1)
    directions = np.column_stack([rays.directions[chosen], np.ones(len(chosen))])[wrong]
    depths, stops = seen.depth[wrong, None] + np.linspace(0, 0.012, 5) * ~stops[wrong, None], stops[wrong]
    along = apply(T_object_camera, directions[:, None] * depths[..., None])
    deepest = along[np.arange(len(along)), nearest(field, along.reshape(-1, 3)).distance.reshape(-1, 5).argmin(axis=1)]
    found = _at(field, deepest, None, np.full(len(along), OUTLINE_SIGMA), np.ones(len(along)), FREE_SPACE)
    found.kinds[stops] = SILHOUETTE
    found.offsets[~stops] -= FINEST_SOFTNESS * depths[~stops, 0] / 2
    return found.subset(np.abs(np.einsum("ij,ij->i", found.normals, unit(T_object_camera[:3, 3] - deepest))) < 0.4)


def _pooled(samples: Samples, cell: float) -> Samples:
    """One robust mean for each small patch of each side of the surface."""
    cells = np.floor(samples.feet / cell).astype(np.int64) + 2048
    axis = np.abs(samples.normals).argmax(axis=1)
    side = 2 * axis + (samples.normals[np.arange(len(axis)), axis] > 0)
    _, patch = np.unique((cells @ [1 << 24, 1 << 12, 1] * 8 + side) * 4 + samples.kinds, return_inverse=True)
    weights = samples.precisions
    for _ in range(2):
        mean = np.bincount(patch, weights * samples.offsets) / np.bincount(patch, weights)
        weights = samples.precisions / (1 + ((samples.offsets - mean[patch]) / (3 * samples.sigmas)) ** 2)
    total = np.bincount(patch, weights)

    def average(column: Array) -> Array:
        return np.bincount(patch, weights * column) / total

    feet, normals = (np.column_stack([average(c) for c in vectors.T]) for vectors in (samples.feet, samples.normals))
    offsets, sigmas, walls, kinds = map(average, (samples.offsets, samples.sigmas, samples.walls, samples.kinds))
    return Samples(feet, unit(normals), offsets, total, sigmas, walls, np.rint(kinds).astype(int))


def gather(estimate: Estimate, views: list[View], presses: Measurement, most: int) -> Samples:
    """At most about `most` samples: the patches grow with the object."""
    field = estimate.field.frozen()
    poses = [estimate.T_object_world @ view.T_world_camera for view in views]
    parts = [source(field, *pair) for pair in zip(views, poses, strict=True) for source in (_from_depth, _from_outline)]
    seen = _joined(parts)
    if len(seen.feet):
        seen = _pooled(seen, CELL)
    if len(seen.feet) > most:
        seen = _pooled(seen, CELL * np.sqrt(len(seen.feet) / most) * 1.15)
    local = presses.moved(estimate.T_object_world)
    touched = _at(field, local.points, local.normals, local.sigmas, local.shares, TOUCH)
    agrees = np.einsum("ij,ij->i", touched.normals, local.normals) > -0.2
    return _joined([seen, touched.subset(agrees & (np.abs(touched.offsets) < MAX_TOUCH_OFFSET))])
