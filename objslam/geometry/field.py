"""The signed distance field that every kernel reads: a swept profile, samples on a grid, or a box.

The value is negative inside, and is a metric distance once divided by the gradient's length.
"""

from typing import NamedTuple

import numpy as np

from objslam.geometry import swept
from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.field_layout import Field

SKIN_CELLS = 2000
BOX_EDGE = 0.0015  # the radius of a box's edges


def _packed(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float32)


def swept_field(profile: Array, handle: Array, solid: bool, stretch: float, jacobian: Array | None = None) -> Field:
    profile, handle, stretch = _packed(profile), _packed(handle), float(stretch)
    jacobian = _packed(np.zeros((profile.size + handle.size + 1, 0)) if jacobian is None else jacobian)
    bounds, no_grid = swept.bounds_of(profile, handle, stretch), np.empty((0, 0, 0), np.float32)
    return Field(bounds, no_grid, profile, handle, bool(solid), stretch, jacobian)


def grid_field(grid: Array, bounds: Array) -> Field:
    nothing = np.empty((0, 0), np.float32)
    return Field(np.array(bounds, float), _packed(grid), nothing, nothing, True, 1.0, nothing)


def box_field(size: Array) -> Field:
    """Its origin is the centre of its base, and its variables are the logarithms of its sides."""
    empty = grid_field(np.empty((0, 0, 0)), np.array([[-0.5, -0.5, 0], [0.5, 0.5, 1]]) * size)
    return empty._replace(jacobian=np.empty((0, 3), np.float32))


@inner_kernel
def _box(field: Field, x: float, y: float, z: float) -> tuple[float, float, float, float]:
    up = z - field.bounds[1, 2] / 2
    a, b = abs(x) - field.bounds[1, 0] + BOX_EDGE, abs(y) - field.bounds[1, 1] + BOX_EDGE
    c = abs(up) - field.bounds[1, 2] / 2 + BOX_EDGE
    value = max(a, max(b, c))
    gx, gy, gz = np.float64(a == value), np.float64(b == value), np.float64(c == value)
    if value > 0:
        value = np.sqrt(max(a, 0.0) ** 2 + max(b, 0.0) ** 2 + max(c, 0.0) ** 2)
        gx, gy, gz = max(a, 0.0) / value, max(b, 0.0) / value, max(c, 0.0) / value
    return value - BOX_EDGE, gx * np.sign(x), gy * np.sign(y), gz * np.sign(up)


@inner_kernel
def _cell(field: Field, axis: int, coordinate: float) -> tuple[int, float, float, float]:
    """The cell, the share of the way across it, cells in a metre, and how far outside the grid the coordinate is."""
    low, high, cells = field.bounds[0, axis], field.bounds[1, axis], field.grid.shape[axis] - 1
    inside, rate = min(max(coordinate, low), high), cells / (high - low)
    index = min(int((inside - low) * rate), cells - 1)
    return index, (inside - low) * rate - index, rate, coordinate - inside


@inner_kernel
def _trilinear(field: Field, x: float, y: float, z: float) -> tuple[float, float, float, float, float]:
    i, a, x_rate, dx = _cell(field, 0, x)
    j, b, y_rate, dy = _cell(field, 1, y)
    k, c, z_rate, dz = _cell(field, 2, z)
    value = gx = gy = gz = 0.0
    for corner in range(8):
        di, dj, dk = corner >> 2, (corner >> 1) & 1, corner & 1
        wa, wb, wc, sample = (
            a if di else 1 - a,
            b if dj else 1 - b,
            c if dk else 1 - c,
            field.grid[i + di, j + dj, k + dk],
        )
        value += wa * wb * wc * sample
        gx += (2 * di - 1) * wb * wc * sample * x_rate
        gy += (2 * dj - 1) * wa * wc * sample * y_rate
        gz += (2 * dk - 1) * wa * wb * sample * z_rate
    if dx == 0 and dy == 0 and dz == 0:
        return value, gx, gy, gz, 0.0
    # Outside, go to the surface point nearest to where the grid was left.
    scale = value / np.sqrt(gx * gx + gy * gy + gz * gz + 1e-12)
    dx, dy, dz = dx + scale * gx, dy + scale * gy, dz + scale * gz
    value = np.sqrt(dx * dx + dy * dy + dz * dz + 1e-18)
    return value, dx / value, dy / value, dz / value, 0.0


@inner_kernel
def value_at(field: Field, x: float, y: float, z: float) -> float:
    if field.profile.size:
        return swept.value_at(field, x, y, z)
    return _trilinear(field, x, y, z)[0] if field.grid.size else _box(field, x, y, z)[0]


@inner_kernel
def gradient_at(
    field: Field, x: float, y: float, z: float, by_shape: Array
) -> tuple[float, float, float, float, float]:
    """The value, its gradient, and half the thickness of the nearest wall (0 on a solid).

    `by_shape` (float32) receives the value's derivative by the shape's variables, unless it is empty.
    """
    if field.profile.size:
        return swept.gradient_at(field, x, y, z, by_shape)
    if field.grid.size:
        return _trilinear(field, x, y, z)
    value, gx, gy, gz = _box(field, x, y, z)
    if len(by_shape):
        by_shape[0], by_shape[1] = -abs(gx) * field.bounds[1, 0], -abs(gy) * field.bounds[1, 1]
        by_shape[2] = -max(gz, 0.0) * field.bounds[1, 2]
    return value, gx, gy, gz, 0.0


class Nearest(NamedTuple):
    """For each point, the surface nearest to it. Exact close to the surface, approximate far from it."""

    distance: Array  # signed
    normal: Array
    wall: Array  # half its thickness there; 0 on a solid


@inner_kernel
def facing_side(value: float, facing: float, wall: float) -> tuple[float, float]:
    """A point belongs to the side of a wall that faces its observer, even where noise has put it nearer the other.

    Returns the value measured from that side, and -1 if that is the far side or else 1.
    """
    return (-value - 2 * wall, -1.0) if facing < -0.2 and wall > 0 else (value, 1.0)


@kernel
def _nearest(field: Field, points: Array, towards: Array, out: Nearest) -> None:
    unused = np.empty(0, np.float32)
    for i in range(len(points)):
        value, gx, gy, gz, wall = gradient_at(field, points[i, 0], points[i, 1], points[i, 2], unused)
        scale = 1 / np.sqrt(gx * gx + gy * gy + gz * gz + 1e-12)
        facing = (gx * towards[i, 0] + gy * towards[i, 1] + gz * towards[i, 2]) * scale if len(towards) else 0.0
        value, side = facing_side(value, facing, wall)
        out.distance[i], out.wall[i] = value * scale, wall
        out.normal[i, 0], out.normal[i, 1], out.normal[i, 2] = gx * scale * side, gy * scale * side, gz * scale * side


def nearest(field: Field, points: Array, towards: Array | None = None) -> Nearest:
    """`towards` is a unit direction in which each point is exposed: to a camera, or along a touch's normal."""
    out = Nearest(np.empty(len(points)), np.empty((len(points), 3)), np.empty(len(points)))
    directions = np.empty((0, 3)) if towards is None else np.ascontiguousarray(towards, float)
    _nearest(field, np.ascontiguousarray(points, float), directions, out)
    return out


def lattice(bounds: Array, step: float) -> Array:
    """Points (nx, ny, nz, 3) about that far apart, with the outermost on the bounds."""
    axes = (np.linspace(low, high, int((high - low) / step) + 2) for low, high in bounds.T)
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)


def skin(field: Field) -> tuple[Array, Array]:
    """Points spread over the surface, and their normals, without the cost of a mesh."""
    step = float(np.prod(field.bounds[1] - field.bounds[0]) / SKIN_CELLS) ** (1 / 3)
    points = lattice(field.bounds, step).reshape(-1, 3)
    for reach in (0.6 * step, step):
        distance, normals, _ = nearest(field, points)
        kept = np.abs(distance) <= max(reach, np.abs(distance).min())
        points, normals = (points - distance[:, None] * normals)[kept], normals[kept]
    return points, normals


@kernel
def _values(field: Field, points: Array) -> Array:
    return np.array([value_at(field, points[i, 0], points[i, 1], points[i, 2]) for i in range(len(points))])


def values(field: Field, points: Array) -> Array:
    """Of (..., 3) points. They are about the distances, and cost half as much as `nearest`."""
    return _values(field, np.ascontiguousarray(points, float).reshape(-1, 3)).reshape(points.shape[:-1])
