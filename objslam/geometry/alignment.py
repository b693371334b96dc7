"""Aligning measured points to a field."""

import numpy as np

from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.field import Field, facing_side, gradient_at
from objslam.geometry.quadratic import robust_weight
from objslam.geometry.transforms import exp

DAMPING = 0.002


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


@kernel
def _align_many(field: Field, poses: Array, points: Array, towards: Array, sigmas: Array, costs: Array) -> None:
    local, facing, reach = np.empty_like(points), np.empty_like(towards), np.max(field.bounds[1] - field.bounds[0]) / 2
    for n in range(len(poses)):
        T = poses[n]
        for sigma in sigmas:
            for i in range(len(points)):
                for k in range(3):
                    local[i, k] = T[k, 0] * points[i, 0] + T[k, 1] * points[i, 1] + T[k, 2] * points[i, 2] + T[k, 3]
                    facing[i, k] = T[k, 0] * towards[i, 0] + T[k, 1] * towards[i, 1] + T[k, 2] * towards[i, 2]
            rows, distance = point_rows(field, local, facing, np.full(len(points), sigma), False)
            products, costs[n] = np.zeros((6, 7)), 0.0
            for i in range(len(points)):
                agreement = -(rows[i, 3] * facing[i, 0] + rows[i, 4] * facing[i, 1] + rows[i, 5] * facing[i, 2]) * sigma
                costs[n] += (1 - max(agreement, 0) * robust_weight((distance[i] / sigma) ** 2)) / len(points)
                for j in range(6):
                    for k in range(7):
                        products[j, k] += rows[i, j] * rows[i, k]
            for j in range(6):
                products[j, j] += DAMPING * len(points) * ((reach if j < 3 else 1) / sigma) ** 2
            T[:] = exp(np.linalg.solve(products[:, :6].copy(), products[:, 6].copy())) @ T


def align_many(field: Field, starts: Array, points: Array, normals: Array, sigmas: Array) -> tuple[Array, Array]:
    """Improve each `T_field_points` by a step for each sigma. Also gives costs, from 0 (all on the surface) to 1."""
    poses, costs = np.array(starts, float, order="C"), np.empty(len(starts))
    points, normals, sigmas = (np.ascontiguousarray(each, float) for each in (points, normals, sigmas))
    _align_many(field, poses, points, normals, sigmas, costs)
    return poses, costs


def distinct(poses: Array, point: Array, angle: float, shift: float, most: int) -> list[int]:
    """The indices of the first poses that differ from all before: by that angle, or in where they put the point."""
    rotations, places = poses[:, :3, :3].reshape(-1, 9), poses[:, :3, :3] @ point + poses[:, :3, 3]
    left, kept = np.ones(len(poses), bool), list[int]()
    while left.any() and len(kept) < most:
        kept.append(i := int(left.argmax()))
        left &= (rotations @ rotations[i] < 1 + 2 * np.cos(angle)) | (
            np.linalg.norm(places - places[i], axis=1) > shift
        )
        left[i] = False
    return kept
