"""Objects as the planner sees them: even samples of their surfaces, each with how well it is known.

They come straight from the fields and the keyframes, so that a running map needs no finishing or meshing first.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from objslam.core.map_object import MapObject
from objslam.core.uncertainty import FAR, GUESSED_HANDLE_SIGMA, KNOWN_SIGMA, TOUCHED_WITHIN
from objslam.geometry.arrays import Array, kernel
from objslam.geometry.field import Field, gradient_at, nearest, value_at
from objslam.geometry.transforms import apply
from objslam.planning.views import Picture

SPACING, MOST_SAMPLES = 0.003, 5000
MEASURED_SIGMA, ON_SURFACE = 0.001, 0.006
GROWTH = {True: 0.04, False: 0.08}  # of the deviation with the distance from a measurement, with a code and without


class Body(NamedTuple):
    id: int
    points: Array
    normals: Array
    sigmas: Array
    measured: Array  # seen or touched
    grippable: Array  # false on a handle that was only guessed
    centre: Array  # of mass
    spacing: float


@kernel
def _skin(field: Field, step: float) -> Array:
    """The feet of the lattice's nodes just outside it, so that the thinnest wall has two sides. Normal, and wall."""
    low, unused = field.bounds[0] - step, np.empty(0, np.float32)
    nx, ny, nz = ((field.bounds[1] - low + step) / (3 * step)).astype(np.int64) + 1
    found, count = np.empty((9 * nx * ny * nz + 27, 7)), 0
    for i, j, k in np.ndindex(nx, ny, nz):
        x, y, z = low[0] + (3 * i + 1) * step, low[1] + (3 * j + 1) * step, low[2] + (3 * k + 1) * step
        for n in range(27 if -2 * step < value_at(field, x, y, z) < 3 * step and count + 27 <= len(found) else 0):
            u, v, w = x + (n // 9 - 1) * step, y + (n // 3 % 3 - 1) * step, z + (n % 3 - 1) * step
            if 0 <= value_at(field, u, v, w) < step:
                value, gx, gy, gz, wall = gradient_at(field, u, v, w, unused)
                scale = 1 / np.sqrt(gx * gx + gy * gy + gz * gz + 1e-12)
                gx, gy, gz, value = gx * scale, gy * scale, gz * scale, min(value * scale, 2 * step)
                found[count] = u - value * gx, v - value * gy, w - value * gz, gx, gy, gz, wall
                count += 1
    return found[:count]


def surface_of(item: MapObject, step: float) -> tuple[Array, Array]:
    """Points about that far apart, in the object's frame, and their normals."""
    points, normals, walls = np.split(_skin(item.field, step), (3, 6), axis=1)
    if item.correction is not None:
        points = points + item.correction.offsets(points, normals, walls[:, 0])[:, None] * normals
    return item.trimmed(points, normals)


def centre_of(points: Array, normals: Array) -> Array:
    """Of the volume within even samples of a surface. That of a thin shell is the mean of its samples."""
    offsets = points - (mean := points.mean(axis=0))
    cones = np.einsum("ij,ij->i", offsets, normals)
    return mean + (0.75 * cones @ offsets / cones.sum() if cones.sum() > 0.5 * np.abs(cones).sum() else 0)


@kernel
def _mark_seen(points: Array, normals: Array, T: Array, picture: Picture, number: int, seen: Array) -> None:
    """`T` takes the points into the camera's frame."""
    (fx, fy, cx, cy), (rows, columns) = picture.lens, picture.depth.shape
    for i, (a, b, c) in enumerate(points):
        x, y = T[0, 0] * a + T[0, 1] * b + T[0, 2] * c + T[0, 3], T[1, 0] * a + T[1, 1] * b + T[1, 2] * c + T[1, 3]
        z, facing = max(T[2, 0] * a + T[2, 1] * b + T[2, 2] * c + T[2, 3], 1e-3), 0.0
        for k in range(3):
            facing += (T[0, k] * x + T[1, k] * y + T[2, k] * z) * normals[i, k]
        u, v = x / z * fx + cx + 0.5, y / z * fy + cy + 0.5
        if facing < 0 and 0 <= u < columns and 0 <= v < rows and picture.labels[int(v), int(u)] == number:
            seen[i] |= abs(picture.depth[int(v), int(u)] - z) < ON_SURFACE * max(z / 0.7, 1) ** 2


def body_of(item: MapObject, pictures: list[tuple[Picture, Array]], pressed: Array) -> Body:
    """Each picture comes with its `T_camera_object`. The pressed points are in the world."""
    size = item.field.bounds[1] - item.field.bounds[0]
    step = max(SPACING, float(np.sqrt(1.5 * size @ np.roll(size, 1) / MOST_SAMPLES)))
    own, normals = map(np.ascontiguousarray, surface_of(item, step))
    points, measured = apply(item.T_world_object, own), np.full(len(own), item.model is not None)
    for picture, T in pictures:
        _mark_seen(own, normals, T, picture, item.id, measured)
    if len(pressed):
        measured |= KDTree(pressed).query(points, distance_upper_bound=TOUCHED_WITHIN)[0] < TOUCHED_WITHIN
    gaps = np.where(measured, 0, FAR)
    if measured.any():
        tree = KDTree(own[measured][::8], compact_nodes=False, balanced_tree=False)
        gaps[~measured] = np.minimum(tree.query(own[~measured], eps=1, distance_upper_bound=FAR)[0], FAR)
    sigmas = (MEASURED_SIGMA if item.model is None else KNOWN_SIGMA) + GROWTH[item.code is not None] * gaps
    guessed = np.zeros(len(own), bool)
    if item.handle == "guessed":
        bare = item.field._replace(handle=item.field.handle[:, :0].copy())
        guessed = nearest(bare, own).distance > step
        sigmas[guessed] = GUESSED_HANDLE_SIGMA
    normals = normals @ item.T_world_object[:3, :3].T
    return Body(item.id, points, normals, sigmas, measured, ~guessed, centre_of(points, normals), step)
