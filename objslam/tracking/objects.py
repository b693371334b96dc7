"""Tracking against the map's objects."""

import numpy as np

from objslam.core.frame import Frame
from objslam.core.snapshot import Snapshot
from objslam.geometry.alignment import point_rows
from objslam.geometry.arrays import Array, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.depth import NEAREST, NOISE_FLOOR
from objslam.geometry.planes import plane_of
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import adjoint, apply, exp, invert, log

SHAPE_FLOOR = 0.0015  # the error of a code, which all of an object's pixels share
MAX_MISFIT = 0.15
MARGIN = 0.01
MIN_POINTS = 15

ObjectPoints = dict[int, Array]  # by object id, in the camera's frame


@kernel
def _points_in_box(
    depth: Array, camera: Camera, T_object_camera: Array, bounds: Array, floor: Array, count: int
) -> Array:
    """In the camera's frame, as `floor` is."""
    T, B = invert(T_object_camera), T_object_camera
    left, top, right, bottom = camera.width - 1.0, camera.height - 1.0, 0.0, 0.0
    for corner in range(8):
        x, y, z = bounds[corner & 1, 0], bounds[corner >> 1 & 1, 1], bounds[corner >> 2, 2]
        ahead = max(T[2, 0] * x + T[2, 1] * y + T[2, 2] * z + T[2, 3], 1e-3)
        column = (T[0, 0] * x + T[0, 1] * y + T[0, 2] * z + T[0, 3]) / ahead * camera.fx + camera.cx
        row = (T[1, 0] * x + T[1, 1] * y + T[1, 2] * z + T[1, 3]) / ahead * camera.fy + camera.cy
        left, top, right, bottom = min(left, column), min(top, row), max(right, column), max(bottom, row)
    us = int(max(left, 0)), int(min(right, camera.width))
    vs = int(max(top, 0)), int(min(bottom, camera.height))
    step = int(np.sqrt((us[1] - us[0]) * (vs[1] - vs[0]) / count)) + 1
    points, found = np.empty((((us[1] - us[0]) // step + 1) * ((vs[1] - vs[0]) // step + 1), 3)), 0
    for v in range(vs[0], vs[1], step):
        for u in range(us[0], us[1], step):
            z = float(depth[v, u])
            x, y = (u - camera.cx) / camera.fx * z, (v - camera.cy) / camera.fy * z
            kept = z > NEAREST and floor[0] * x + floor[1] * y + floor[2] * z + floor[3] > MARGIN
            for k in range(3):
                kept &= (
                    bounds[0, k] - MARGIN < B[k, 0] * x + B[k, 1] * y + B[k, 2] * z + B[k, 3] < bounds[1, k] + MARGIN
                )
            points[found, 0], points[found, 1], points[found, 2] = x, y, z
            found += kept
    return points[:found]


def sample_objects(snapshot: Snapshot, frame: Frame, T_world_camera: Array, count: int) -> ObjectPoints:
    """Measured points inside each well-fitted object's box, from about `count` pixels each. It needs no masks."""
    support, found = snapshot.T_world_support, {}
    floor = np.array([0.0, 0.0, 0.0, 1.0]) if support is None else plane_of(invert(T_world_camera) @ support)
    for item in snapshot.objects:
        if item.misfit <= MAX_MISFIT:
            T_object_camera = invert(item.T_world_object) @ T_world_camera
            found[item.id] = _points_in_box(frame.depth, frame.camera, T_object_camera, item.field.bounds, floor, count)
    return {number: points for number, points in found.items() if len(points) >= MIN_POINTS}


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
