"""What a finger has felt along its way, and how well poses of an object explain it. Costs are in nats."""

import numpy as np

from objslam.geometry.alignment import set_twist_jacobian
from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.field import Field, gradient_at, value_at
from objslam.geometry.transforms import exp, invert, log

TOUCHING, FREE = 6, 2  # the points kept of each stop: on the object, and of the gel beside it
WORTH = 0.3  # of a point, as one independent measurement: those of a stop share its errors, and the next stop some
CARRIED_OFF = 12.0  # the cost of a move that is too far to be a nudge
FACING = 0.5  # the cosine below which a surface is not the one that was felt


@inner_kernel
def _moved(T: Array, p: Array) -> tuple[float, float, float]:
    x, y, z = p[0], p[1], p[2]
    return (
        T[0, 0] * x + T[0, 1] * y + T[0, 2] * z + T[0, 3],
        T[1, 0] * x + T[1, 1] * y + T[1, 2] * z + T[1, 3],
        T[2, 0] * x + T[2, 1] * y + T[2, 2] * z + T[2, 3],
    )


@kernel
def rough_costs(field: Field, poses: Array, points: Array, sigmas: Array) -> Array:
    """The mean misfit of the points, from 0 to 1, under each `T_object_world`."""
    costs = np.zeros(len(poses))
    for n in range(len(poses)):
        for i in range(len(points)):
            x, y, z = _moved(poses[n], points[i])
            square = (value_at(field, x, y, z) / sigmas[i]) ** 2
            costs[n] += square / (1 + square) / len(points)
    return costs


@kernel
def _weigh(field: Field, T: Array, stops: Array, slack: float, costs: Array, products: Array) -> None:
    """Each stop's cost, and the sums (6, 7) of a step of Gauss and Newton. A point is (place, normal, sigma)."""
    row, unused = np.empty(7), np.empty(0, np.float32)
    for s in range(len(stops)):
        costs[s] = 0.0
        for i in range(stops.shape[1]):
            point, sigma = stops[s, i], slack * stops[s, i, 6]
            x, y, z = _moved(T, point)
            value, gx, gy, gz, _ = gradient_at(field, x, y, z, unused)
            if i >= TOUCHING and value > 0:
                continue
            square = (value / sigma) ** 2
            costs[s] += WORTH * 2 * np.log(1 + square / 4)
            if i < TOUCHING:
                facing = 0.0
                for k in range(3):
                    facing += (gx * T[0, k] + gy * T[1, k] + gz * T[2, k]) * point[3 + k]
                costs[s] += WORTH * 4 * max(FACING - facing, 0.0)
            weight, row[6] = WORTH / (sigma**2 * (1 + square / 4)), value
            set_twist_jacobian(row, x, y, z, gx, gy, gz)
            for j in range(6):
                for k in range(7):
                    products[j, k] += weight * row[j] * row[k]


@kernel
def fit(
    field: Field, T: Array, stops: Array, slacks: Array, T_before: Array, spread: Array, cell: Array
) -> tuple[Array, Array, Array, float]:
    """A step for each slack on the sigmas, for a pose that is probably within `spread` of an earlier one.

    It gives the pose, each stop's cost, the covariance within a hypothesis's `cell`, and the cost of the pose itself.
    """
    costs, products, gone = np.zeros(len(stops)), np.zeros((6, 7)), 0.0
    for slack in slacks:
        products, way = np.zeros((6, 7)), log(T @ invert(T_before))
        _weigh(field, T, stops, slack, costs, products)
        gone = ((way / spread) ** 2).sum() / 2
        for j in range(6):
            pull = 1 / (spread[j] ** 2 * (1 + gone / 4))
            products[j, j] += 1 / (slack * cell[j]) ** 2 + pull
            products[j, 6] -= pull * way[j]
        T = exp(np.linalg.solve(products[:, :6].copy(), products[:, 6].copy())) @ T
    information = products[:, :6].copy()
    # A pose that has little room to move in is the less likely for it.
    room = np.log(np.linalg.det(information)) / 2 + np.log(cell).sum()
    return T, costs, np.linalg.inv(information), room + min(gone, CARRIED_OFF)
