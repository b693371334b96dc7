"""Where a mug's handle is. Until a view shows it, every yaw that no view rules out stays possible."""

from dataclasses import replace

import numpy as np

from objslam.core.measurement import Measurement
from objslam.geometry.arrays import Array
from objslam.geometry.planes import heights
from objslam.geometry.swept import HANDLE_X, HANDLE_Z, HEIGHT
from objslam.geometry.transforms import about_z, apply
from objslam.shapes.estimate import Estimate
from objslam.shapes.observation import View
from objslam.shapes.outline import WALL_START
from objslam.shapes.shape import CodedShape

YAWS = np.linspace(-np.pi, np.pi, 72, endpoint=False)
MIN_REACH, MAX_REACH = 0.009, 0.055  # beyond the wall
MIN_AREA = 0.00004  # square metres of handle that one view must show
PRESS_AREA = 0.0002
MAX_SEEN_THROUGH = 0.3
FINGER = 0.012


def turned(estimate: Estimate, yaw: float) -> Estimate:
    """The estimate with a handle at `yaw` from its x axis."""
    shape = estimate.shape
    assert isinstance(shape, CodedShape)
    shape = replace(
        shape, variables=np.r_[np.full(2, shape.variables[:2].mean()), shape.variables[2:]], with_handle=True
    )
    return replace(estimate, T_world_object=estimate.T_world_object @ about_z(yaw), shape=shape)


def _circular_blur(values: Array, width: float) -> Array:
    apart = np.angle(np.exp(1j * (YAWS[:, None] - YAWS)))
    return np.exp(-((apart / width) ** 2) / 2) @ values


def seen_yaw(estimate: Estimate, views: list[View], presses: Measurement) -> float | None:
    """The direction in which something was seen or felt to stick out of the wall, if it was."""
    found = [(presses.points, presses.sigmas, presses.shares * PRESS_AREA)]
    for observation, T_world_camera in views:
        rays, (own, points) = observation.rays, observation.measured()
        found.append((apply(T_world_camera, points), rays.sigmas[own], rays.areas[own] * points[:, 2] ** 2))
    points, sigmas, areas = (np.concatenate(column) for column in zip(*found, strict=True))
    wall, (x, y, height) = estimate.field.profile[:, WALL_START:], apply(estimate.T_object_world, points).T
    reach = np.hypot(x, y) - np.interp(height, wall[HEIGHT], wall[0])
    out = (reach > MIN_REACH + sigmas) & (reach < MAX_REACH) & (height > 0.012)
    bins = np.rint((np.arctan2(y[out], x[out]) + np.pi) / (YAWS[1] - YAWS[0])).astype(int) % len(YAWS)
    area = np.bincount(bins, areas[out], len(YAWS))
    peak = _circular_blur(area, 0.15)
    return float(YAWS[peak.argmax()]) if peak.max() > max(MIN_AREA, 0.35 * area.sum()) else None


def hidden_yaw(estimate: Estimate, views: list[View], presses: Measurement, floor: Array | None) -> float | None:
    """The middle of the widest stretch in which a handle could be hiding; None if every yaw was seen empty.

    `floor` is the plane that the mug rests on, in its own frame.
    """
    handle = turned(estimate, 0.0).field.handle[:, 2:-2]
    x, z = handle[HANDLE_X], np.broadcast_to(handle[HANDLE_Z], (len(YAWS), handle.shape[1]))
    nodes = np.stack([np.outer(np.cos(YAWS), x), np.outer(np.sin(YAWS), x), z], axis=-1)
    empty = np.zeros(nodes.shape[:2], bool) if floor is None else heights(floor, nodes) < 0
    for point in apply(estimate.T_object_world, presses.points[::4]):  # a finger has been there
        empty |= np.linalg.norm(nodes - point, axis=-1) < FINGER
    for view in views:
        empty |= view.sight(apply(estimate.T_world_object, nodes), 0.005).through
    seen_through = empty.mean(axis=1)
    if seen_through.min() > MAX_SEEN_THROUGH:
        return None
    return float(YAWS[(_circular_blur(seen_through, 0.4) + 10 * seen_through).argmin()])
