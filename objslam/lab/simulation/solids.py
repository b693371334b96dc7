"""Any mesh, open or not, as a small distance grid that can be ray-marched in batches."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.exterior import directions, studio
from objslam.geometry.meshing import Mesh
from objslam.geometry.rasteriser import rasterise

SIDE, REACH = 72, 0.9  # nodes across the cube from -1 to 1, and how far in it the mesh reaches
CELL = 2 / (SIDE - 1)
BAND, HALF_WALL = 2.5, 0.7  # cells
VIEWS, PIXELS, SEEN_BY = 60, 200, 2
EXTREMES = np.vstack([np.eye(3), -np.eye(3), directions(250)])


class Solid(NamedTuple):
    grid: Array  # float16, indexed by z, y, x
    extremes: Array  # the farthest point in each of `EXTREMES`


@inner_kernel
def _to_segment(px: float, py: float, pz: float, a: Array, b: Array) -> float:
    ex, ey, ez, x, y, z = b[0] - a[0], b[1] - a[1], b[2] - a[2], px - a[0], py - a[1], pz - a[2]
    along = min(max((x * ex + y * ey + z * ez) / (ex * ex + ey * ey + ez * ez + 1e-12), 0.0), 1.0)
    return (x - along * ex) ** 2 + (y - along * ey) ** 2 + (z - along * ez) ** 2


@kernel
def _near_triangles(corners: Array, normals: Array, inwards: Array, out: Array) -> None:
    """Lower `out` to each node's distance from the triangles, which are given in cells."""
    for f in range(len(corners)):
        t, n, w = corners[f], normals[f], inwards[f]
        for i in range(max(int(t[:, 0].min() - BAND), 0), min(int(t[:, 0].max() + BAND) + 1, out.shape[0])):
            for j in range(max(int(t[:, 1].min() - BAND), 0), min(int(t[:, 1].max() + BAND) + 1, out.shape[1])):
                for k in range(max(int(t[:, 2].min() - BAND), 0), min(int(t[:, 2].max() + BAND) + 1, out.shape[2])):
                    height = abs((i - t[0, 0]) * n[0] + (j - t[0, 1]) * n[1] + (k - t[0, 2]) * n[2])
                    if height >= out[i, j, k]:
                        continue
                    squared = 1e9
                    for e in range(3):
                        if (i - t[e, 0]) * w[e, 0] + (j - t[e, 1]) * w[e, 1] + (k - t[e, 2]) * w[e, 2] <= 0:
                            squared = min(squared, _to_segment(i, j, k, t[e], t[(e + 1) % 3]))
                    out[i, j, k] = min(out[i, j, k], height if squared > 1e8 else np.sqrt(squared))


@kernel
def _count_sightings(depth: Array, camera: Camera, T: Array, seen: Array) -> None:
    for i in range(seen.shape[0]):
        for j in range(seen.shape[1]):
            for k in range(seen.shape[2]):
                if seen[i, j, k] < SEEN_BY:
                    z = T[2, 0] * i + T[2, 1] * j + T[2, 2] * k + T[2, 3]
                    u = int((T[0, 0] * i + T[0, 1] * j + T[0, 2] * k + T[0, 3]) / z * camera.fx + camera.cx)
                    v = int((T[1, 0] * i + T[1, 1] * j + T[1, 2] * k + T[1, 3]) / z * camera.fy + camera.cy)
                    u, v = min(max(u, 0), camera.width - 2), min(max(v, 0), camera.height - 2)
                    seen[i, j, k] += z < min(depth[v, u], depth[v + 1, u], depth[v, u + 1], depth[v + 1, u + 1])


def _outside(mesh: Mesh) -> Array:
    centre, seen = np.full(3, (SIDE - 1) / 2), np.zeros((SIDE,) * 3, np.uint8)
    camera, poses = studio(centre, 2 * np.linalg.norm(mesh.vertices - centre, axis=1).max(), VIEWS, PIXELS)
    for T in poses:
        depth = rasterise(mesh, T, camera).depth
        _count_sightings(np.where(depth > 0, depth, np.float32(1e9)), camera, T, seen)
    return seen >= SEEN_BY


def _far_field(pieces: Array) -> Array:
    """A little under each node's distance in cells from the marked ones, worked out at half the resolution."""
    half = pieces.reshape((SIDE // 2, 2) * 3).any(axis=(1, 3, 5))
    far = (2 * ndimage.distance_transform_edt(~half) - 1).astype(np.float32)
    return ndimage.uniform_filter(far.repeat(2, 0).repeat(2, 1).repeat(2, 2), 3)


def solid_of(mesh: Mesh) -> Solid:
    """Centred, and scaled to fill the cube. What no camera around it can see is inside."""
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    vertices = (mesh.vertices - (low + high) / 2) * (2 * REACH / (high - low).max())
    mesh = Mesh((vertices + 1) / CELL, mesh.faces.astype(np.int32))
    corners, distance = mesh.vertices[mesh.faces], np.full((SIDE,) * 3, BAND, np.float32)
    edges = np.roll(corners, -1, axis=1) - corners
    normals = np.cross(edges[:, 0], edges[:, 1])
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-12)
    _near_triangles(corners, normals, np.cross(normals[:, None], edges), distance)
    outside = _outside(mesh)
    away = np.where(distance < BAND, distance, np.maximum(_far_field(~outside | (distance < 0.6)), BAND))
    # Faces that lie inside the thing are no part of its surface.
    buried = ~ndimage.maximum_filter(outside, 3)
    within = np.where(buried, np.maximum(np.maximum(distance, 1.2), _far_field(outside) - 0.5), distance)
    grid = np.where(outside, away, -within)
    lacking = np.where(grid < 0.9, (HALF_WALL + ndimage.minimum_filter(grid, 5)).clip(0, HALF_WALL), 0)
    grid = (grid - ndimage.maximum_filter(lacking, 3)) * CELL
    return Solid(np.ascontiguousarray(grid.T, np.float16), vertices[(vertices @ EXTREMES.T).argmax(axis=0)])
