"""The space that the cameras saw to be empty, and the surfaces that they saw that are no object's."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt
from skimage.measure import marching_cubes

from objslam.core.frame import Frame
from objslam.core.object_map import ObjectMap
from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.depth import NEAREST, surfels
from objslam.geometry.meshing import Mesh
from objslam.geometry.painted import cell_numbers
from objslam.geometry.planes import heights, transform_plane
from objslam.geometry.transforms import apply, invert

WIDTH, MOST_KEYFRAMES = 320, 60
BASELINE, RAGGED = 0.1, 3  # the widest stereo shadows allowed for, and pixels lost at any edge
OBJECT_GAP, SPACING = 0.006, 0.005
MESH_CELLS = 3_000_000


class FreeSpace(NamedTuple):
    depths: Array  # (keyframes, rows, columns): how far each ray is known to be empty; 0 beyond a picture
    T_camera_world: Array
    lenses: Array  # fx, fy, cx and cy of each


@kernel
def _fill_shadows(depth: Array, focal: float) -> None:
    """A gap no wider than the shadow of the step across it shows the farther side. Other gaps stay unknown."""
    for row in depth:
        last = -1
        for u in range(len(row)):
            if row[u] > NEAREST:
                if last >= 0 and u - last - 1 <= RAGGED + focal * BASELINE * abs(1 / row[u] - 1 / row[last]):
                    row[last + 1 : u] = max(row[u], row[last])
                last = u
            elif row[u] > 0:  # the gripper
                last = -1


@inner_kernel
def is_free(space: FreeSpace, x: float, y: float, z: float, since: int) -> bool:
    _, rows, columns = space.depths.shape
    for n in range(since, len(space.depths)):
        T = space.T_camera_world[n]
        depth = T[2, 0] * x + T[2, 1] * y + T[2, 2] * z + T[2, 3]
        if depth > NEAREST:
            u = (
                (T[0, 0] * x + T[0, 1] * y + T[0, 2] * z + T[0, 3]) / depth * space.lenses[n, 0]
                + space.lenses[n, 2]
                + 0.5
            )
            v = (
                (T[1, 0] * x + T[1, 1] * y + T[1, 2] * z + T[1, 3]) / depth * space.lenses[n, 1]
                + space.lenses[n, 3]
                + 0.5
            )
            if 0 <= u < columns and 0 <= v < rows and depth < space.depths[n, int(v), int(u)]:
                return True
    return False


@kernel
def are_free(space: FreeSpace, points: Array, since: int) -> Array:
    """Whether any keyframe from that one on saw through each point."""
    return np.array([is_free(space, point[0], point[1], point[2], since) for point in points])


class Surroundings(NamedTuple):
    free: FreeSpace
    obstacles: Array  # points in the world's frame
    support: Array  # points on the lowest support; the others are among the obstacles


def _posed(keyframes: list[Frame]) -> list[tuple[Frame, Array]]:
    """Evenly thinned, keeping the last."""
    kept = keyframes[:: -math.ceil(len(keyframes) / MOST_KEYFRAMES)][::-1]
    return [(frame, frame.T_world_camera) for frame in kept if frame.T_world_camera is not None]


def surroundings(keyframes: list[Frame], object_map: ObjectMap, reach: float) -> Surroundings:
    """Obstacles count within `reach` of a camera, unless a later keyframe saw through them."""
    posed, lenses, depths, others, support = _posed(keyframes), [], [], [], []
    lowest = object_map.lowest_plane
    for frame, T_world_camera in posed:
        camera = frame.camera.subsampled(step := max(1, round(frame.camera.width / WIDTH)))
        lenses.append(camera[:4])
        depth = np.array(frame.depth[::step, ::step], np.float32)
        named = np.isin(frame.masks.labels[::step, ::step], list(frame.masks.categories)) if frame.masks else depth < 0
        filled = depth.copy()
        _fill_shadows(filled, camera.fx)
        # An object's own holes are at grazing angles: what lies before their nearest neighbours was seen through.
        holes, nearest = named & (depth == 0), cv2.erode(np.where(depth > 0, depth, np.float32(9)), np.ones((9, 9)))
        filled[holes] = nearest[holes] % 9
        sigma, points = frame.sensor.sigma(filled), camera.points(filled)
        level = np.zeros_like(named)
        if lowest is not None:
            plane = transform_plane(invert(T_world_camera), lowest).astype(np.float32)
            level = (filled > NEAREST) & (np.abs(heights(plane, points)) < 0.003 + 2.5 * sigma)
        # A ray that ends on the support is empty all the way.
        depths.append(filled + np.where(level & ~named, 3, -2) * sigma)
        near = (depth > NEAREST) & (depth < reach) & ~named
        support.append(apply(T_world_camera, points[::8, ::8][(level & near)[::8, ::8]]))
        v, u = np.nonzero(near & ~level)
        every = np.unique(cell_numbers(points[v, u], SPACING), return_index=True)[1] if len(u) else u
        seen = surfels(depth, camera, u[every], v[every])
        solid = seen.support > 0.2
        if lowest is not None:  # smoothing has taken the noise away
            solid &= np.abs(heights(plane, seen.points)) > 0.003 + 1.5 * sigma[v[every], u[every]]
        others.append(apply(T_world_camera, seen.points[solid]))
    size = np.max([each.shape for each in depths], axis=0)
    depths = [np.pad(each, [(0, more) for more in size - each.shape]) for each in depths]
    free = FreeSpace(np.array(depths, np.float32), np.array([invert(T) for _, T in posed]), np.array(lenses))
    surely = free._replace(depths=np.array([cv2.erode(each, np.ones((5, 5))) - 0.02 for each in free.depths]))
    obstacles = np.vstack([x[~are_free(surely, x, n + 1)] if len(x) else x for n, x in enumerate(others)])
    if len(obstacles):
        obstacles = obstacles[np.unique(cell_numbers(obstacles, SPACING), return_index=True)[1]]
    for item in object_map.objects:
        local, (low, high) = apply(invert(item.T_world_object), obstacles), item.field.bounds
        close = np.flatnonzero(((local > low - 0.02) & (local < high + 0.02)).all(axis=1))
        obstacles = np.delete(obstacles, close[item.distance(obstacles[close]) < OBJECT_GAP], axis=0)
    return Surroundings(free, obstacles, np.vstack(support))


def obstacle_mesh(points: Array) -> Mesh:
    """A closed skin around the points. Averaging a distance field would erase a cable; this keeps it."""
    voxel = max(SPACING, float(np.prod(np.ptp(points, axis=0) + 0.05) / MESH_CELLS) ** (1 / 3))
    low = points.min(axis=0) - 3 * voxel
    empty = np.ones(np.ceil(np.ptp(points, axis=0) / voxel).astype(int) + 7, bool)
    empty[tuple(np.rint((points - low) / voxel).astype(int).T)] = False
    vertices, faces, _, _ = marching_cubes(distance_transform_edt(empty), 0.9)
    return Mesh(low + voxel * vertices.astype(float), faces.astype(np.int32))
