"""Tracking against the map's objects."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from objslam.core.frame import Frame
from objslam.core.map_object import MapObject
from objslam.core.measurement import Measurement
from objslam.geometry.arrays import Array, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.depth import NEAREST
from objslam.geometry.meshing import unit
from objslam.geometry.planes import transform_plane
from objslam.geometry.quadratic import Quadratic, descend
from objslam.geometry.transforms import adjoint, apply, exp, invert, log

SHAPE_FLOOR = 0.0015  # the error of a code, which all of an object's pixels share
MAX_MISFIT = 0.15
MARGIN = 0.01
MIN_POINTS, WIDEST_VIEW = 15, 0.55  # the cosine of the angle to a picture's corner
NO_FLOOR = np.array([0.0, 0.0, 0.0, 1.0])

ObjectPoints = dict[int, Measurement]  # by object id, in the camera's frame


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


class Landmarks:
    """The objects of one snapshot that are at rest and well fitted."""

    def __init__(self, objects: Sequence[MapObject]) -> None:
        self._items = {item.id: item for item in objects if item.misfit <= MAX_MISFIT and item.motion == "at rest"}
        self._places = np.reshape([item.T_world_object[:3, 3] for item in self._items.values()], (-1, 3))

    def sample(self, frame: Frame, T_world_camera: Array, count: int, coded_only: bool = False) -> ObjectPoints:
        """Measured points inside each object's box, from about `count` pixels each. It needs no masks."""
        found, ahead = {}, unit(apply(invert(T_world_camera), self._places))[:, 2] > WIDEST_VIEW
        for item in compress(self._items.values(), ahead):
            if item.code is not None or not coded_only:
                T_object_camera = invert(item.T_world_object) @ T_world_camera
                floor = NO_FLOOR if item.floor is None else transform_plane(invert(T_object_camera), item.floor)
                points = _points_in_box(frame.depth, frame.camera, T_object_camera, item.field.bounds, floor, count)
                if len(points) >= MIN_POINTS:
                    found[item.id] = Measurement(
                        points, -unit(points), frame.sensor.sigma(points[:, 2]), np.ones(len(points))
                    )
        return found

    def align(
        self, seen: ObjectPoints, T_prior: Array, information: Array, slacks: tuple[float, ...]
    ) -> tuple[Array, float, float]:
        """Weigh the objects against a prior on `T_world_camera`. Each step has its own slack, in metres.

        Returns the pose, the share of points that lie on their objects, and their median distance.
        """
        gaps: dict[int, Array] = {}

        def costs(T: Array, slack: float) -> Iterator[Quadratic]:
            yield Quadratic(information, information @ log(invert(T_prior) @ T))
            for number in sorted(seen.keys() & self._items.keys()):
                item, measured = self._items[number], seen[number]
                T_object_camera = invert(item.T_world_object) @ T
                cost, gaps[number] = measured._replace(sigmas=measured.sigmas + slack).against(
                    item.field, T_object_camera, False
                )
                yield cost.with_noise_floor(SHAPE_FLOOR).through(-adjoint(T_object_camera))

        T = descend(T_prior, slacks, costs, lambda T, step: T @ exp(step))
        if not gaps:
            return T, 0.0, np.inf
        every, sigmas = np.abs(np.concatenate(list(gaps.values()))), np.concatenate([seen[n].sigmas for n in gaps])
        return T, float((every < 2 * sigmas + SHAPE_FLOOR).mean()), float(np.median(every))
