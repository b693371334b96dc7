"""A closed shape for an object that no prior knows.

Where depth was measured it is the fused depth. Elsewhere it is the convex hull of what was seen and touched, let
down onto its floor, less whatever a camera has looked through.
"""

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree

from objslam.geometry.arrays import Array, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.field import Field, grid_field
from objslam.geometry.transforms import about_z, apply, invert, rigid
from objslam.shape.cloud import Cloud
from objslam.shape.estimate import View

MIN_VOXEL, BAND = 0.0012, 0.006
MAX_CORNERS = 1500
NOISE_SWELL = 0.001  # by which noise inflates a convex hull
LEVEL = 0.8  # the upward part of a normal above which a surface is taken to have matter all the way under it
GUESS_WEIGHT = 0.15  # against one view


@kernel
def _fuse(
    camera: Camera, depth: Array, free_depth: Array, T_camera_voxels: Array, band: float, total: Array, weight: Array
) -> None:
    for i in range(total.shape[0]):
        for j in range(total.shape[1]):
            for k in range(total.shape[2]):
                T = T_camera_voxels
                z = max(T[2, 0] * i + T[2, 1] * j + T[2, 2] * k + T[2, 3], 1e-3)
                u = (T[0, 0] * i + T[0, 1] * j + T[0, 2] * k + T[0, 3]) / z * camera.fx + camera.cx + 0.5
                v = (T[1, 0] * i + T[1, 1] * j + T[1, 2] * k + T[1, 3]) / z * camera.fy + camera.cy + 0.5
                if not (0 <= u < camera.width and 0 <= v < camera.height):
                    continue
                own, trust, ahead = depth[int(v), int(u)], 0.0, band
                if own > 0:
                    ahead = min(own - z, band)
                    trust = min(max(2 + 2 * ahead / band, 0.0), 1.0)
                elif free_depth[int(v), int(u)] > z:
                    trust = 0.7
                total[i, j, k] += trust * ahead
                weight[i, j, k] += trust


@kernel
def _convex_distance(planes: Array, out: Array) -> None:
    """The planes (4, n) take voxel indices."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            column = out[i, j]
            column[:] = -1
            for p in range(planes.shape[1]):
                start = planes[0, p] * np.float32(i) + planes[1, p] * np.float32(j) + planes[3, p]
                for k in range(len(column)):
                    column[k] = max(column[k], start + planes[2, p] * np.float32(k))


def _without_strays(points: Array) -> Array:
    spacing = KDTree(points).query(points, min(6, len(points)))[0][:, -1]
    return spacing <= 3 * np.median(spacing) + 0.003


def _corners(cloud: Cloud, floor: float, touched: int) -> Array:
    """Points whose convex hull is the guess. The last `touched` of the cloud's points are presses."""
    seen = len(cloud.points) - touched
    picked = np.arange(0, seen, seen // MAX_CORNERS + 1)
    picked = np.r_[picked[_without_strays(cloud.points[picked])] if seen else picked, seen : len(cloud.points)]
    points, normals = cloud.points[picked], cloud.normals[picked]
    points[:, 2] = np.maximum(points[:, 2], floor)
    under = points[(normals[:, 2] > LEVEL) | (points[:, 2] < floor + 0.008) | (not cloud.has_depth)]
    under = np.vstack([under, points.mean(axis=0)]) * [1, 1, 0] + [0, 0, floor - BAND]
    return np.vstack([points, under])


def _as_distance(values: Array, voxel: float) -> Array:
    """One piece without cavities, and a true distance away from its surface."""
    pieces, count = ndimage.label(values < 0)
    inside = pieces == (np.bincount(pieces.ravel())[1:].argmax() + 1 if count else -1)
    if not count:
        inside[np.unravel_index(values.argmin(), values.shape)] = True
    outside, _ = ndimage.label(~inside)
    inside = outside != outside[0, 0, 0]
    values = np.where(inside == (values < 0), values, np.where(inside, -voxel, voxel))
    # Depth along a ray overstates the distance to a slanted surface.
    slope = np.sqrt(sum(g**2 for g in np.gradient(values, voxel)))
    shell = ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)
    near = values / np.maximum(slope, 0.3)
    steps, source = ndimage.distance_transform_edt(~shell, return_indices=True)
    far = (steps * voxel + np.abs(near[tuple(source)]).clip(0, voxel)) * np.where(inside, -1, 1)
    return ndimage.gaussian_filter(np.where(shell, near.clip(-voxel, voxel), far).astype(np.float32), 0.5)


def build_hull(
    cloud: Cloud, views: list[View], touched: int, T_world_support: Array, cells: int
) -> tuple[Field, Array]:
    """The field, and the pose of its frame: on the floor under the middle, with x along the longest side."""
    floor = cloud.floor()
    corners = _corners(cloud, floor, touched)
    heading = np.linalg.eigh(np.cov(corners[:, :2].T))[1][:, 1]
    T_support_object = rigid(None, (*corners[:, :2].mean(axis=0), floor)) @ about_z(np.arctan2(heading[1], heading[0]))
    corners = apply(invert(T_support_object), corners)
    low, high = corners.min(axis=0) - [BAND, BAND, 0], corners.max(axis=0) + BAND
    voxel = max(float(np.prod(high - low) / cells) ** (1 / 3), MIN_VOXEL)
    low, band = low - 2 * voxel, max(BAND, 2 * voxel)
    size = np.ceil((high - low) / voxel).astype(int) + 3
    T_object_voxels = rigid(voxel * np.eye(3), low)

    guess, total, weight = np.zeros((3, *size), np.float32)
    planes = ConvexHull(corners, qhull_options="QJ").equations @ T_object_voxels
    _convex_distance(np.ascontiguousarray(planes.T, np.float32), guess)
    T_world_object = T_world_support @ T_support_object
    for observation, T_world_camera in views:
        T_camera_voxels = invert(T_world_camera) @ T_world_object @ T_object_voxels
        _fuse(observation.camera, observation.depth, observation.free_depth, T_camera_voxels, band, total, weight)
    total, weight = ndimage.gaussian_filter(total, 0.6), ndimage.gaussian_filter(weight, 0.6)
    fused = (total + GUESS_WEIGHT * (guess + NOISE_SWELL).clip(-band, band)) / (weight + GUESS_WEIGHT)
    heights = low[2] + voxel * np.arange(size[2])
    values = np.maximum(np.maximum(fused, guess - 0.5 * NOISE_SWELL), -heights)
    return grid_field(_as_distance(values, voxel), np.array([low, low + voxel * (size - 1)])), T_world_object
