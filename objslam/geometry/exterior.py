"""The distance field of any mesh. Outside is what can be seen from outside, so the mesh need not be closed."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.field import Field, grid_field
from objslam.geometry.meshing import face_normals, unit
from objslam.geometry.painted import Painted, cell_numbers, means_by
from objslam.geometry.rasteriser import rasterise
from objslam.geometry.transforms import apply, invert, look_at

RANGE = 3.0  # of the cameras, in diameters
VIEWS, PIXELS = 42, 224
CELLS, MOST_ACROSS, MARGIN, BAND = 450_000, 150, 4, 2.0
HALF_WALL = 0.6  # in voxels: thinner walls would have holes


class Exterior(NamedTuple):
    points: Array
    normals: Array
    colours: Array


def directions(count: int) -> Array:
    """Unit vectors spread evenly, along a Fibonacci spiral."""
    index = np.arange(count)
    z, turn = 1 - (2 * index + 1) / count, index * np.pi * (3 - np.sqrt(5))
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z])


def studio(centre: Array, diameter: float, count: int, side: int) -> tuple[Camera, Array]:
    """A camera that holds the whole object from `count` directions, and `T_camera_mesh` for each."""
    focal = side * RANGE / 1.25
    poses = [invert(look_at(centre + RANGE * diameter * direction, centre)) for direction in directions(count)]
    return Camera(focal, focal, side / 2, side / 2, side, side), np.array(poses)


def voxel_size(vertices: Array) -> float:
    size = np.ptp(vertices, axis=0)
    return float(max((np.prod(size + size.max() / 12) / CELLS) ** (1 / 3), size.max() / MOST_ACROSS))


def exterior(painted: Painted) -> tuple[Exterior, Array, Array]:
    """Even samples of the surface that cameras all round see; their `T_camera_mesh`; the middle of what each sees."""
    mesh, rows = painted.mesh, []
    centre, normals = (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2, unit(face_normals(mesh))
    camera, poses = studio(centre, 2 * np.linalg.norm(mesh.vertices - centre, axis=1).max(), VIEWS, PIXELS)
    for T_camera_mesh in poses:
        raster, T_mesh_camera = rasterise(mesh, T_camera_mesh, camera), invert(T_camera_mesh)
        v, u = np.nonzero(raster.face >= 0)
        points, seen = apply(T_mesh_camera, camera.unproject(u, v, raster.depth[v, u])), normals[raster.face[v, u]]
        outward = np.sign(np.einsum("ij,ij->i", seen, T_mesh_camera[:3, 3] - points))
        rows.append(np.hstack([points, seen * outward[:, None], raster.interpolate(mesh, painted.colours)[v, u]]))
    table = np.vstack(rows)
    side = 2 * np.abs(table[:, 3:6]).argmax(axis=1) + (table[:, 3:6].max(axis=1) > -table[:, 3:6].min(axis=1))
    merged, _ = means_by(6 * cell_numbers(table[:, :3], voxel_size(mesh.vertices)) + side, table)
    middles = np.array([each[:, :3].mean(axis=0) if len(each) else centre for each in rows])
    return Exterior(merged[:, :3], unit(merged[:, 3:6]), merged[:, 6:]), poses, middles


def _signed(places: Array, points: Array, normals: Array, spacing: float) -> tuple[Array, Array]:
    """The distance to the nearest sample, taken as a small disc, and which that is."""
    gaps, near = KDTree(points, compact_nodes=False).query(places, 3)
    heights = np.einsum("ijk,ijk->ij", places[:, None] - points[near], normals[near])
    aside = np.maximum(np.sqrt(np.maximum(gaps[:, 0] ** 2 - heights[:, 0] ** 2, 0)) - spacing, 0)
    # Beyond a sharp edge one face's plane may pass behind the place; its neighbours outvote it.
    sign = np.where(np.abs(heights[:, 0]) > 0.5 * gaps[:, 0], heights[:, 0], heights.sum(axis=1))
    return np.copysign(np.hypot(heights[:, 0], aside), sign), near[:, 0]


def distance_field(surface: Exterior, voxel: float) -> tuple[Field, Array]:
    """The field, and for each of its grid's corners the index of a sample nearest to it."""
    points, normals, half = surface.points, surface.normals, HALF_WALL * voxel
    shortfall = half + _signed(points - half * normals, points, normals, 0.6 * voxel)[0]
    points = points + normals * np.where(shortfall > 0.5 * half, shortfall / 2, 0)[:, None]
    low = points.min(axis=0) - MARGIN * voxel
    sample = np.full(np.ceil(np.ptp(points, axis=0) / voxel).astype(int) + 2 * MARGIN + 1, -1, np.int32)
    sample[tuple(np.rint((points - low) / voxel).astype(int).T)] = np.arange(len(points))
    steps, seeds = ndimage.distance_transform_edt(sample < 0, return_indices=True)
    sample, band = sample[tuple(seeds)], steps < BAND
    offsets = low + voxel * np.moveaxis(np.indices(sample.shape), 0, -1) - points[sample]
    grid, regions = np.linalg.norm(offsets, axis=-1), ndimage.label(~band)[0]
    votes = np.bincount(regions.ravel(), np.sign(np.einsum("...k,...k", offsets, normals[sample])).ravel())
    grid *= np.where(votes[regions] < 0, -1, 1)
    grid[band], sample[band] = _signed(low + voxel * np.argwhere(band), points, normals, 0.6 * voxel)
    return grid_field(grid, np.array([low, low + voxel * (np.array(grid.shape) - 1)])), sample
