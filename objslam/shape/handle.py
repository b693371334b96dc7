"""Where a mug's handle is. Until a view shows it, every yaw that no view rules out stays possible."""

from dataclasses import replace

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.field import HANDLE_X, HANDLE_Z, HEIGHT
from objslam.geometry.transforms import about_z, apply, invert
from objslam.shape.estimate import Estimate, View
from objslam.shape.procedural import WALL_START

YAWS = np.linspace(-np.pi, np.pi, 72, endpoint=False)
MIN_REACH, MAX_REACH = 0.009, 0.055  # beyond the wall
MIN_AREA = 0.00004  # square metres of handle that one view must show
MAX_SEEN_THROUGH = 0.3


def turned(estimate: Estimate, yaw: float) -> Estimate:
    """The estimate with a handle at `yaw` from its x axis."""
    shape = estimate.shape.copy()
    shape[:2] = shape[:2].mean()
    return replace(estimate, T_world_object=estimate.T_world_object @ about_z(yaw), shape=shape, with_handle=True)


def _circular_blur(values: Array, width: float) -> Array:
    apart = np.angle(np.exp(1j * (YAWS[:, None] - YAWS)))
    return np.exp(-((apart / width) ** 2) / 2) @ values


def seen_yaw(estimate: Estimate, views: list[View]) -> float | None:
    """The direction in which something sticks out of the wall, if it does."""
    wall, area = estimate.field.profile[:, WALL_START:], np.zeros(len(YAWS))
    for observation, T_world_camera in views:
        rays = observation.rays
        own = rays.depths[:, 0] > 0
        z = rays.depths[own, 0]
        points = np.column_stack([rays.directions[own] * z[:, None], z])
        x, y, height = apply(estimate.T_object_world @ T_world_camera, points).T
        reach = np.hypot(x, y) - np.interp(height, wall[HEIGHT], wall[0])
        out = (reach > MIN_REACH + rays.sigmas[own]) & (reach < MAX_REACH) & (height > 0.012)
        bins = np.rint((np.arctan2(y[out], x[out]) + np.pi) / (YAWS[1] - YAWS[0])).astype(int) % len(YAWS)
        area += np.bincount(bins, (rays.areas[own] * z**2)[out], len(YAWS))
    peak = _circular_blur(area, 0.15)
    return float(YAWS[peak.argmax()]) if peak.max() > max(MIN_AREA, 0.35 * area.sum()) else None


def hidden_yaw(estimate: Estimate, views: list[View]) -> float | None:
    """The middle of the widest stretch in which a handle could be hiding; None if every yaw was seen empty."""
    handle = turned(estimate, 0.0).field.handle[:, 2:-2]
    x, z = handle[HANDLE_X], np.broadcast_to(handle[HANDLE_Z], (len(YAWS), handle.shape[1]))
    nodes = np.stack([np.outer(np.cos(YAWS), x), np.outer(np.sin(YAWS), x), z], axis=-1)
    empty = np.zeros(nodes.shape[:2], bool)
    for observation, T_world_camera in views:
        points = apply(invert(T_world_camera) @ estimate.T_world_object, nodes)
        u, v, in_view = observation.camera.project(points)
        empty |= in_view & (observation.free_depth[v, u] > points[..., 2] + 0.005)
    seen_through = empty.mean(axis=1)
    if seen_through.min() > MAX_SEEN_THROUGH:
        return None
    return float(YAWS[(_circular_blur(seen_through, 0.4) + 10 * seen_through).argmin()])
