"""Tracking against the map's objects."""

import numpy as np

from objslam.geometry.alignment import point_rows
from objslam.geometry.arrays import Array
from objslam.geometry.depth import NOISE_FLOOR
from objslam.geometry.planes import heights, plane_of
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import adjoint, apply, exp, invert, log
from objslam.model.frame import Frame
from objslam.model.snapshot import Snapshot

SHAPE_FLOOR = 0.0015  # the error of a code, which all of an object's pixels share
MAX_MISFIT = 0.15
MARGIN = 0.01
MIN_POINTS = 15
_CORNERS = np.array(np.meshgrid([0, 1], [0, 1], [0, 1])).reshape(3, -1).T

ObjectPoints = dict[int, Array]  # by object id, in the camera's frame


def sample_objects(snapshot: Snapshot, frame: Frame, T_world_camera: Array, count: int) -> ObjectPoints:
    """Measured points inside each well-fitted object's box, from about `count` pixels each. It needs no masks."""
    found: ObjectPoints = {}
    for item in snapshot.objects:
        T_object_camera, bounds = invert(item.T_world_object) @ T_world_camera, item.field.bounds
        u, v, in_view = frame.camera.project(apply(invert(T_object_camera), bounds[_CORNERS, (0, 1, 2)]))
        if item.misfit > MAX_MISFIT or not in_view.any():
            continue
        step = int(np.sqrt((u.max() - u.min()) * (v.max() - v.min()) / count)) + 1
        us, vs = np.arange(u.min(), u.max(), step), np.arange(v.min(), v.max(), step)[:, None]
        points = frame.camera.unproject(us, vs, frame.depth[vs, us]).reshape(-1, 3)
        local = apply(T_object_camera, points)
        kept = (points[:, 2] > 0) & ((local > bounds[0] - MARGIN) & (local < bounds[1] + MARGIN)).all(axis=1)
        if snapshot.T_world_support is not None:
            kept &= heights(plane_of(invert(T_world_camera) @ snapshot.T_world_support), points) > MARGIN
        if kept.sum() >= MIN_POINTS:
            found[item.id] = points[kept]
    return found


def align_to_objects(
    snapshot: Snapshot, seen: ObjectPoints, T_prior: Array, information: Array, noise: float, slacks: tuple[float, ...]
) -> tuple[Array, float, float]:
    """Weigh the objects against a prior on `T_world_camera`. Each step has its own slack, in metres.

    Returns the pose, the share of points that lie on their objects, and their median distance.
    """
    T, agreeing, objects = T_prior, 0, [item for item in snapshot.objects if item.id in seen]
    for slack in slacks:
        total, agreeing, gaps = Quadratic(information, information @ log(invert(T_prior) @ T)), 0, []
        for item in objects:
            T_object_camera = invert(item.T_world_object) @ T
            points = apply(T_object_camera, seen[item.id])
            towards, sigmas = T_object_camera[:3, 3] - points, NOISE_FLOOR + noise * seen[item.id][:, 2] ** 2
            towards /= np.sqrt((towards**2).sum(axis=1, keepdims=True))
            rows, distance = point_rows(item.field, points, towards, sigmas + slack, False)
            total = total.plus(Quadratic.of_rows(rows).with_noise_floor(SHAPE_FLOOR).through(-adjoint(T_object_camera)))
            agreeing += int((np.abs(distance) < 2 * sigmas + SHAPE_FLOOR).sum())
            gaps.append(np.abs(distance))
        T = T @ exp(total.minimum())
    every = np.concatenate(gaps or [np.full(1, np.inf)])
    return T, agreeing / len(every), float(np.median(every))
