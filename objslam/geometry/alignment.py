"""Aligning measured points to a field."""

import numpy as np

from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.field import Field, facing_side, gradient_at
from objslam.geometry.quadratic import robust_weight


@inner_kernel
def set_twist_jacobian(row: Array, x: float, y: float, z: float, gx: float, gy: float, gz: float) -> None:
    """How a value with gradient g, at a point p fixed in the world, changes with a twist of the field's frame."""
    row[0], row[1], row[2] = gy * z - gz * y, gz * x - gx * z, gx * y - gy * x
    row[3], row[4], row[5] = -gx, -gy, -gz


@kernel
def point_rows(field: Field, points: Array, towards: Array, sigmas: Array, with_shape: bool) -> tuple[Array, Array]:
    """Robustly weighted rows (twist, shape variables if wanted, residual) and each point's signed distance.

    `towards` is a unit direction in which each point is exposed: to the camera, or along a touch's normal.
    """
    variables = field.jacobian.shape[1] if with_shape else 0
    rows, distance = np.zeros((len(points), 7 + variables), np.float32), np.empty(len(points))
    by_shape = np.empty(variables, np.float32)
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        value, gx, gy, gz, wall = gradient_at(field, x, y, z, by_shape)
        length = np.sqrt(gx * gx + gy * gy + gz * gz + 1e-12)
        facing = (gx * towards[i, 0] + gy * towards[i, 1] + gz * towards[i, 2]) / length
        value, side = facing_side(value, facing, wall)
        distance[i] = value / length
        if facing * side < -0.2:
            continue
        scale = side * np.sqrt(robust_weight((distance[i] / sigmas[i]) ** 2)) / (length * sigmas[i])
        set_twist_jacobian(rows[i], x, y, z, scale * gx, scale * gy, scale * gz)
        for k in range(variables):
            rows[i, 6 + k] = scale * by_shape[k]
        rows[i, -1] = side * scale * value
    return rows, distance
