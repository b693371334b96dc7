"""Where to touch and where to look next, to take away the most uncertainty."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from objslam.core.contact import DEFAULT_SIGMA
from objslam.core.map_object import MapObject
from objslam.core.surface import Origin
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import face_normals, vertex_normals
from objslam.geometry.planes import frame_on, heights
from objslam.geometry.rasteriser import merge, rasterise
from objslam.geometry.transforms import apply, invert, look_at

PATCHES = 700
INFLUENCE = 0.022  # how far along a surface one press informs
FINGER_RADIUS, MIN_PRESS_HEIGHT = 0.006, 0.006
AZIMUTHS, ELEVATIONS = np.radians(np.arange(0, 360, 30)), np.radians([20, 45, 75])
LOOKOUT = Camera(120.0, 120.0, 63.5, 47.5, 128, 96)


class Touch(NamedTuple):
    object_id: int
    point: Array
    normal: Array  # outward: press against it


class _Patches:
    """An even sample of one object's surface, each with its share of the object's uncertainty."""

    def __init__(self, item: MapObject, objects: Sequence[MapObject], plane: Array) -> None:
        mesh = item.world_mesh
        areas = np.cumsum(np.linalg.norm(face_normals(mesh), axis=1)) / 2
        chosen = mesh.faces[np.searchsorted(areas, np.random.default_rng(0).random(PATCHES) * areas[-1]), 0]
        self.id, self.points, self.normals = item.id, mesh.vertices[chosen], vertex_normals(mesh)[chosen]
        sigma = item.surface.sigma[chosen]
        self.doubt = (sigma - (sigma**-2 + DEFAULT_SIGMA**-2) ** -0.5) * areas[-1] / PATCHES  # what a press can remove
        apart = np.linalg.norm(self.points[:, None] - self.points, axis=2)
        self.influence = np.exp(-((apart / INFLUENCE) ** 2) / 2) * np.clip(0.3 + self.normals @ self.normals.T, 0, 1)
        fingertips = self.points + 1.5 * FINGER_RADIUS * self.normals
        clear = np.min([each.distance(fingertips) for each in objects], axis=0) > 0.7 * FINGER_RADIUS
        self.reachable = clear & (heights(plane, fingertips) > MIN_PRESS_HEIGHT)
        self.reachable &= item.surface.origin[chosen] != Origin.TOUCHED

    def gains(self) -> Array:
        return self.influence @ self.doubt * self.reachable


def next_touches(objects: Sequence[MapObject], plane: Array, count: int, object_id: int | None) -> list[Touch]:
    candidates, touches = [_Patches(each, objects, plane) for each in objects if object_id in (None, each.id)], []
    for _ in range(count if candidates else 0):
        best = max(candidates, key=lambda patches: patches.gains().max())
        index = int(best.gains().argmax())
        if not best.reachable[index]:
            break
        touches.append(Touch(best.id, best.points[index], best.normals[index]))
        best.doubt *= 1 - best.influence[index]
    return touches


def next_view(objects: Sequence[MapObject], plane: Array, distance: float) -> Array:
    mesh, _ = merge([each.world_mesh for each in objects])
    doubt = np.append(np.concatenate([each.surface.sigma for each in objects])[mesh.faces[:, 0]] ** 2, 0)
    T_world_level = frame_on(plane, np.zeros(3))
    target = apply(invert(T_world_level), np.average(mesh.vertices[mesh.faces[:, 0]], axis=0, weights=doubt[:-1]))
    directions = [np.array([np.cos(a), np.sin(a), np.tan(e)]) * np.cos(e) for a in AZIMUTHS for e in ELEVATIONS]

    def gain(T_world_camera: Array) -> float:
        raster = rasterise(mesh, invert(T_world_camera), LOOKOUT)
        return float((doubt[raster.face] * raster.depth**2).sum())

    return max((T_world_level @ look_at(target + distance * each, target) for each in directions), key=gain)
