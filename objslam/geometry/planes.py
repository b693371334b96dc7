"""Planes as (a, b, c, d) with a unit normal: `a x + b y + c z + d` is a point's height above one."""

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.depth import Surfels
from objslam.geometry.transforms import rigid

TRIALS = 48


def heights(plane: Array, points: Array) -> Array:
    return points @ plane[:3] + plane[3]


def transform_plane(T_a_b: Array, plane_b: Array) -> Array:
    normal = T_a_b[:3, :3] @ plane_b[:3]
    return np.append(normal, plane_b[3] - normal @ T_a_b[:3, 3])


def plane_of(T_world_support: Array) -> Array:
    return transform_plane(T_world_support, np.array([0.0, 0.0, 1.0, 0.0]))


def frame_on(plane: Array, near: Array) -> Array:
    """A frame whose z is the plane's normal and whose origin is the point of the plane under `near`."""
    z = plane[:3]
    x = np.eye(3)[0 if abs(z[0]) < 0.9 else 1]
    x = (x - z * (x @ z)) / np.sqrt(1 - (x @ z) ** 2)
    return rigid(np.column_stack([x, np.cross(z, x), z]), near - heights(plane, near) * z)


def _tolerance(seen: Surfels) -> Array:
    return 0.002 + 0.006 * seen.points[:, 2] ** 2


def refine_plane(plane: Array, seen: Surfels, slack: float = 0.0) -> tuple[Array, Array]:
    """Fit the plane to the surfels that lie on it, starting `slack` wider. Return it and which ones those are."""
    tolerance, parallel = _tolerance(seen), seen.normals @ plane[:3] > 0.9
    for widening in (slack, slack / 3, 0.0, 0.0):
        share = heights(plane, seen.points) / (tolerance + widening)
        on = parallel & (np.abs(share) < 1)
        if on.sum() < 10:
            break
        weights = ((1 - share[on] ** 2) / tolerance[on]) ** 2
        centre = weights @ seen.points[on] / weights.sum()
        spread = seen.points[on] - centre
        normal = np.linalg.eigh(spread.T * weights @ spread)[1][:, 0]
        normal *= np.sign(normal @ plane[:3])
        plane = np.append(normal, -normal @ centre)
    return plane, on


def find_planes(seen: Surfels, most: int = 3) -> list[tuple[Array, Array]]:
    """The largest planes, facing the camera, each with the points on it."""
    rng, found, least = np.random.default_rng(0), [], max(30, len(seen.points) // 25)
    for _ in range(most):
        if len(seen.points) < least:
            break
        seeds = rng.integers(len(seen.points), size=TRIALS)
        normals = seen.normals[seeds]
        offsets = -np.einsum("ij,ij->i", normals, seen.points[seeds])
        near = np.abs(seen.points @ normals.T + offsets) < 2 * _tolerance(seen)[:, None]
        best = (near & (seen.normals @ normals.T > 0.9)).sum(0).argmax()
        plane, on = refine_plane(np.append(normals[best], offsets[best]), seen, slack=0.01)
        if on.sum() < least:
            break
        found.append((plane, seen.points[on]))
        rest = np.abs(heights(plane, seen.points)) > 1.5 * _tolerance(seen)
        seen = Surfels(*(column[rest] for column in seen))
    return found
