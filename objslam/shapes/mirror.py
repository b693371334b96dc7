"""Guessing the far side of an unknown object: most things look the same in a mirror, or after half a turn."""

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.visibility import sight
from objslam.shapes.cloud import Cloud

TRIAL_POINTS, TRIAL_VIEWS = 250, 4
YAWS = np.radians(np.arange(-60, 61, 12))  # of a mirror, from facing the cameras
DEPTHS = np.linspace(0.25, 1.1, 18)  # of its plane, as a share of the way through what was seen
FILL_GAIN = 1.0
OUTSIDE_SHARE = 0.15  # an image that no view can check is a little like one that a view refutes
ONE_SIDED = 0.55  # the length of the cameras' mean direction; with less, they have seen all round
ON_SURFACE, MAX_SEEN_THROUGH, SEEN_THROUGH_COST, DEPTH_COST = 0.002, 0.1, 5.0, 0.02


def _candidates(xy: Array, forward: Array) -> tuple[Array, Array]:
    """Maps of the plan, `xy @ A + b`: the mirrors, then half-turns about axes in the middle of the outline."""
    heading, maps = np.arctan2(forward[1], forward[0]), []
    for yaw in heading + YAWS:
        normal = np.array([np.cos(yaw), np.sin(yaw)])
        low, high = np.percentile(xy @ normal, [1, 99])
        maps += [(np.eye(2) - 2 * np.outer(normal, normal), 2 * normal * (low + d * (high - low))) for d in DEPTHS]
    axes = np.array([forward, [-forward[1], forward[0]]])
    low, high = np.percentile(xy @ axes.T, [1, 99], axis=0)
    maps += [(-np.eye(2), 2 * (low + (d, 0.5) * (high - low)) @ axes) for d in DEPTHS]
    return np.array([A for A, _ in maps]), np.array([b for _, b in maps])


def _looked_at(cloud: Cloud, points: Array) -> tuple[Array, Array, Array]:
    """Which points some view has looked through, which it has measured, and which lie outside every view."""
    empty, measured, inside = np.zeros((3, *points.shape[:-1]), bool)
    for view in cloud.views[:: -(-len(cloud.views) // TRIAL_VIEWS)]:
        seen, (observation, T_ground_camera) = view.sight(points), view
        empty, inside = empty | seen.through, inside | seen.in_view
        measured |= sight(points, T_ground_camera, observation.camera, observation.depth, ON_SURFACE).on
    return empty, measured, ~inside


def far_side(cloud: Cloud, points: Array) -> Array:
    """The image of `points` under the symmetry that agrees best with the views; nothing if none agrees."""
    sights = np.array([points[:, :2].mean(axis=0) - T[:2, 3] for _, T in cloud.views])
    forward = (sights / np.maximum(np.linalg.norm(sights, axis=1, keepdims=True), 1e-9)).mean(axis=0)
    if np.linalg.norm(forward) < ONE_SIDED:
        return points[:0]
    A, b = _candidates(points[:, :2], forward / np.linalg.norm(forward))

    def images(some: Array, which: slice) -> Array:
        xy = some[:, :2] @ A[which] + b[which, None]
        return np.concatenate([xy, np.broadcast_to(some[:, 2:], (*xy.shape[:2], 1))], axis=2)

    tried = images(points[:: len(points) // TRIAL_POINTS + 1], slice(None))
    empty, measured, outside = (flags.mean(axis=1) for flags in _looked_at(cloud, tried))
    empty += OUTSIDE_SHARE * outside
    agreement = (measured - SEEN_THROUGH_COST * empty).reshape(-1, len(DEPTHS)) - DEPTH_COST * DEPTHS
    placed = agreement.argmax(axis=1) + len(DEPTHS) * np.arange(len(agreement))
    # Of the symmetries that hold, the one that fills in most: a mirror seen edge-on is true but adds nothing.
    best = int(
        placed[(FILL_GAIN * np.sqrt(measured) * (1 - measured) ** 3 - SEEN_THROUGH_COST * empty)[placed].argmax()]
    )
    (image,) = images(points, slice(best, best + 1))
    return image[~np.any(_looked_at(cloud, image), axis=0)] if empty[best] < MAX_SEEN_THROUGH else points[:0]
