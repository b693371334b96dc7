"""Points of the background as shapes: one mesh for planners, and boxes for physics engines."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import trimesh
from scipy.ndimage import distance_transform_edt
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from objslam.core.background import VOXEL
from objslam.core.map_object import MapObject
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.painted import Painted, simplified
from objslam.geometry.rasteriser import merge
from objslam.geometry.transforms import about_z, apply, invert, rigid

COVER = 0.75 * VOXEL  # how far a surface reaches round each of its points
MESH_CELLS, OBSTACLE_FACES, NEAR = 1_500_000, 60_000, 0.2
LOOSENING = 0.12  # how much further a box may stray from the surface, for each metre from the objects
_CUBE = Mesh(np.array(trimesh.creation.box().vertices), np.array(trimesh.creation.box().faces, np.int32))


class Box(NamedTuple):
    T_frame_box: Array
    size: Array

    @property
    def mesh(self) -> Mesh:
        return Mesh(apply(self.T_frame_box, _CUBE.vertices * self.size), _CUBE.faces)

    def holds(self, points: Array) -> bool:
        """Whether any lies well within it."""
        return bool((np.abs(apply(invert(self.T_frame_box), points)) < self.size / 2 - 0.0009).all(axis=1).any())

    def moved(self, T: Array) -> "Box":
        return Box(T @ self.T_frame_box, self.size)


def obstacle_mesh(points: Array, objects: tuple[MapObject, ...]) -> Mesh:
    """Finer near the objects, however large the room."""
    corners = np.vstack([item.box for item in objects] or [points])
    near = ((points > corners.min(axis=0) - NEAR) & (points < corners.max(axis=0) + NEAR)).all(axis=1)
    return merge([_skin(points[rows]) for rows in (near, ~near) if rows.any()])[0]


def _skin(points: Array) -> Mesh:
    """A closed skin around the points. Averaging a distance field would erase a cable; this keeps it."""
    voxel = max(VOXEL / 2, float(np.prod(np.ptp(points, axis=0) + 0.05) / MESH_CELLS) ** (1 / 3))
    low = points.min(axis=0) - 3 * voxel
    empty = np.ones(np.ceil(np.ptp(points, axis=0) / voxel).astype(int) + 7, bool)
    empty[tuple(np.rint((points - low) / voxel).astype(int).T)] = False
    vertices, faces, _, _ = marching_cubes(distance_transform_edt(empty), max(COVER / voxel, 0.9))
    mesh = Mesh(low + voxel * vertices.astype(float), faces.astype(np.int32))
    while len(mesh.faces) > OBSTACLE_FACES:
        mesh = simplified(Painted(mesh, mesh.vertices), voxel := 1.4 * voxel).mesh
    return mesh


def _box_round(points: Array) -> Box:
    """Thinnest across their plane, and the least rectangle in it."""
    offsets = points - points.mean(axis=0)
    axes = np.linalg.eigh(offsets.T @ offsets)[1][:, ::-1]
    axes = axes * np.linalg.det(axes)  # right-handed
    axes = axes @ about_z(np.radians(cv2.minAreaRect((offsets @ axes[:, :2]).astype(np.float32))[2]))[:3, :3]
    low, high = (points @ axes).min(axis=0), (points @ axes).max(axis=0)
    return Box(rigid(axes, axes @ (low + high) / 2), high - low + [VOXEL / 2, VOXEL / 2, 0.002])


def obstacle_boxes(points: Array, objects: Array) -> list[Box]:
    """Each is halved until it keeps to the surface and holds none of the objects' points. Far ones are looser."""
    surface, things = KDTree(points), KDTree(objects)
    lattice = np.moveaxis(np.mgrid[-0.5:0.5:5j, -0.5:0.5:5j, -0.5:0.5:2j], 0, -1).reshape(-1, 3)

    def boxes(rows: Array) -> Iterator[Box]:
        T, size = box = _box_round(points[rows])
        probes = apply(T, lattice * size)
        away = min(things.query(probes[::3], eps=0.3)[0].min(), 1) if len(objects) else 1
        fits = surface.query(probes)[0].max() < 1.2 * VOXEL + LOOSENING * away and size[2] < VOXEL + LOOSENING * away
        if fits and away < size.max() / 2:
            fits = not box.holds(objects[things.query_ball_point(T[:3, 3], np.linalg.norm(size) / 2)])
        if fits:
            yield box
        elif len(rows) > 2:
            side = (points[rows] - T[:3, 3]) @ T[:3, size.argmax()] > 0
            for half in (rows[side], rows[~side]) if side.any() and not side.all() else ():
                yield from boxes(half)
        elif len(rows) == 2:
            yield from (*boxes(rows[:1]), *boxes(rows[1:]))

    return list(boxes(np.arange(len(points)))) if len(points) else []
