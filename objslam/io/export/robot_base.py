"""The robot's own base, which a wrist camera sees, and which is no obstacle to the robot."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from objslam.core.background import VOXEL
from objslam.core.map_object import MapObject
from objslam.geometry.arrays import Array
from objslam.geometry.depth import NEAREST
from objslam.geometry.transforms import apply, invert, rigid
from objslam.io.export.obstacles import Box
from objslam.io.saved_run import Run

BASE, BASE_REACH = 0.12, 0.3  # radii: within which every arm's base has some surface, and all of it


def has_robot_at_origin(run: Run) -> bool:
    """Given poses are a robot's, unless the camera works on the origin, as it does in a table's or a marker's frame."""
    gazes = [
        apply(x.T_world_camera, np.array([0, 0, np.median(depths)]))
        for x in run.keyframes
        if x.T_world_camera is not None and len(depths := x.depth[::8, ::8][x.depth[::8, ::8] > NEAREST])
    ]
    return run.anchored and bool(gazes) and bool(np.linalg.norm(np.median(gazes, axis=0)[:2]) > BASE_REACH)


def is_robot_base(item: MapObject) -> bool:
    """In a robot's frame. A detector can take it for an object."""
    return bool(np.linalg.norm(item.box.mean(axis=0)[:2]) < BASE and item.box[0, 2] < BASE_REACH and item.box[1, 2] > 0)


def on_base(points: Array) -> Array:
    """In a robot's frame: what stands on the origin, and what is joined to that nearby."""
    aside, found = np.linalg.norm(points[:, :2], axis=1), np.zeros(len(points), bool)
    near = np.flatnonzero((aside < BASE_REACH) & (points[:, 2] > -2 * VOXEL))
    pairs = KDTree(points[near]).query_pairs(2.5 * VOXEL, output_type="ndarray").T
    part = connected_components(coo_array((np.ones(pairs.shape[1]), pairs), shape=(len(near),) * 2), directed=False)[1]
    found[near] = np.isin(part, part[(aside[near] < BASE) & (points[near, 2] < BASE_REACH)])
    return found


def around_base(support: Box, base: Array) -> list[Box]:
    """The support less the part that the base stands on, whose contact a planner would take for a collision."""
    reach = np.linalg.norm(base[:, :2], axis=1).max(initial=BASE, where=base[:, 2] < BASE / 2) + 2 * VOXEL
    T, half = support.T_frame_box, support.size / 2
    if abs((origin := invert(T)[:3, 3])[2]) > BASE:
        return [support]
    (x, y, z), ((x0, y0, _), (x1, y1, _)) = half, (origin + np.array([[-reach], [reach]])).clip(-half, half)
    sides = np.array([[-x, -y, x0, y], [x1, -y, x, y], [x0, -y, x1, y0], [x0, y1, x1, y]]).reshape(4, 2, 2)
    return [Box(T @ rigid(None, (*(a + b) / 2, 0)), np.append(b - a, 2 * z)) for a, b in sides if (b > a).all()]
