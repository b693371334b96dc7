"""Rigid transforms as 4x4 matrices. `T_a_b` takes points from frame b to frame a.

A twist is (rotation, translation) and acts on the right, as in GTSAM: `T @ exp(twist)`.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array, inner_kernel, kernel


@kernel
def skew(v: Array) -> Array:
    return np.array(((0.0, -v[2], v[1]), (v[2], 0.0, -v[0]), (-v[1], v[0], 0.0)))


@kernel
def exp(twist: Array) -> Array:
    angle = max(np.sqrt(twist[0] ** 2 + twist[1] ** 2 + twist[2] ** 2), 1e-4)
    a, b, c = np.sin(angle) / angle, (1 - np.cos(angle)) / angle**2, (angle - np.sin(angle)) / angle**3
    W, T = skew(twist), np.eye(4)
    for i in range(3):
        for j in range(3):
            squared = W[i, 0] * W[0, j] + W[i, 1] * W[1, j] + W[i, 2] * W[2, j]
            T[i, 3] += ((i == j) + b * W[i, j] + c * squared) * twist[3 + j]
            T[i, j] += a * W[i, j] + b * squared
    return T


@kernel
def log(T: Array) -> Array:
    """The twist of a transform that turns by less than half a turn."""
    twist = np.array(((T[2, 1] - T[1, 2]) / 2, (T[0, 2] - T[2, 0]) / 2, (T[1, 0] - T[0, 1]) / 2, 0.0, 0.0, 0.0))
    sine = max(np.sqrt(twist[0] ** 2 + twist[1] ** 2 + twist[2] ** 2), 1e-9)
    angle = np.arctan2(sine, (T[0, 0] + T[1, 1] + T[2, 2] - 1) / 2)
    twist *= angle / sine
    c = (1 - angle / 2 / np.tan(angle / 2)) / angle**2 if angle > 1e-3 else 1 / 12
    W = skew(twist)
    for i in range(3):
        for j in range(3):
            squared = W[i, 0] * W[0, j] + W[i, 1] * W[1, j] + W[i, 2] * W[2, j]
            twist[3 + i] += ((i == j) - W[i, j] / 2 + c * squared) * T[j, 3]
    return twist


@kernel
def invert(T: Array) -> Array:
    inverse = np.eye(4)
    for i in range(3):
        for j in range(3):
            inverse[i, j] = T[j, i]
            inverse[i, 3] -= T[j, i] * T[j, 3]
    return inverse


@kernel
def adjoint(T: Array) -> Array:
    """The matrix A with `T @ exp(x) == exp(A @ x) @ T`."""
    A, S = np.zeros((6, 6)), skew(T[:3, 3])
    for i in range(3):
        for j in range(3):
            A[i, j] = A[3 + i, 3 + j] = T[i, j]
            A[3 + i, j] = S[i, 0] * T[0, j] + S[i, 1] * T[1, j] + S[i, 2] * T[2, j]
    return A


def rigid(rotation: Array | None = None, translation: Array | tuple[float, ...] = (0.0, 0.0, 0.0)) -> Array:
    T = np.eye(4)
    T[:3, 3] = translation
    if rotation is not None:
        T[:3, :3] = rotation
    return T


def about_z(angle: float) -> Array:
    return exp(np.array([0.0, 0.0, angle, 0.0, 0.0, 0.0]))


def apply(T: Array, points: Array) -> Array:
    return points @ T[:3, :3].T + T[:3, 3]


@inner_kernel
def moved(T: Array, x: float, y: float, z: float) -> tuple[float, float, float]:
    """`apply` for one point, inside a kernel."""
    return (
        T[0, 0] * x + T[0, 1] * y + T[0, 2] * z + T[0, 3],
        T[1, 0] * x + T[1, 1] * y + T[1, 2] * z + T[1, 3],
        T[2, 0] * x + T[2, 1] * y + T[2, 2] * z + T[2, 3],
    )


def orthonormalised(T: Array) -> Array:
    """Undo the rounding that long chains of products amplify."""
    R = T[:3, :3]
    return rigid(1.5 * R - 0.5 * R @ R.T @ R, T[:3, 3])


def rigid_fit(source: Array, target: Array) -> Array:
    """The motion that carries points nearest to their targets."""
    U, _, Vt = np.linalg.svd((target - target.mean(axis=0)).T @ (source - source.mean(axis=0)))
    R = U @ np.diag([1, 1, np.linalg.det(U @ Vt)]) @ Vt
    return rigid(R, target.mean(axis=0) - R @ source.mean(axis=0))


def turn(T: Array) -> float:
    """The angle of a transform's rotation."""
    return float(np.arccos(min(1.0, max(-1.0, (T[0, 0] + T[1, 1] + T[2, 2] - 1) / 2))))


def view_motions(poses: Array, T_world_camera: Array, ranges: Array | float) -> Array:
    """How far a view is from each of others: the turn, or the shift as an angle seen from a scene at that range."""
    cosines = (np.einsum("nij,ij->n", poses[:, :3, :3], T_world_camera[:3, :3]) - 1) / 2
    shifts = np.linalg.norm(poses[:, :3, 3] - T_world_camera[:3, 3], axis=1)
    return np.maximum(np.arccos(cosines.clip(-1, 1)), shifts / ranges)


def interpolate(T_start: Array, T_end: Array, share: float) -> Array:
    """Turn at a steady rate while moving along a straight line."""
    rotation = Rotation.from_matrix(T_start[:3, :3].T @ T_end[:3, :3]) ** share
    return rigid(T_start[:3, :3] @ rotation.as_matrix(), (1 - share) * T_start[:3, 3] + share * T_end[:3, 3])


def look_at(eye: Array, target: Array) -> Array:
    """`T_world_camera` of an upright camera in a world whose z is up."""
    forward = (target - eye) / np.linalg.norm(target - eye)
    right = np.cross(forward, [0.0, 0.0, 1.0])
    right /= np.linalg.norm(right)
    return rigid(np.column_stack([right, np.cross(forward, right), forward]), eye)
