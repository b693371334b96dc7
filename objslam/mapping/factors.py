"""The graph's factors, linearised. Pixels never reach GTSAM: a view arrives as the square root of its quadratic.

Each is in the steps of its variables from their present values: for a pose, a twist on the right.
"""

import gtsam
import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import adjoint, invert, log
from objslam.mapping.landmark import Linearisation
from objslam.mapping.planes import Patch
from objslam.shapes.estimate import Estimate, level_residual

OUTLIER = 3.5  # deviations, for Huber's loss
Rows = tuple[dict[int, Array], Array]  # whitened: the Jacobian by each variable's key, and the residual


def for_gtsam(rows: Rows, free: set[int]) -> gtsam.JacobianFactor | None:
    """Variables that are not free stay as they are."""
    terms = [each for key, block in rows[0].items() if key in free for each in (key, block)]
    return gtsam.JacobianFactor(*terms, -rows[1], gtsam.noiseModel.Unit.Create(len(rows[1]))) if terms else None


def huber(residual: Array) -> float:
    return float(max(np.linalg.norm(residual) / OUTLIER, 1) ** -0.5)


def _robust(blocks: dict[int, Array], residual: Array, whitener: Array) -> Rows:
    whitener = huber(whitener @ residual) * whitener
    return {key: whitener @ block for key, block in blocks.items()}, whitener @ residual


def around(then: Linearisation, estimate: Estimate, T_world_camera: Array) -> Quadratic:
    """A view's cost in a step from the present. It is relative, so moving the whole map changes nothing."""
    turned = log(then.T_object_camera @ invert(estimate.T_object_world @ T_world_camera))
    H, g = then.quadratic
    return Quadratic(H, g + H @ np.concatenate([turned, estimate.shape.variables - then.variables]))


def object_rows(
    keys: list[int], quadratic: Quadratic, other: int | None = None, T_object_other: Array | None = None
) -> Rows:
    """`keys` are the object's pose and its variables. The cost may be relative to a camera or a plane."""
    A, b = quadratic.square_root()
    relative = {} if other is None or T_object_other is None else {other: A[:, :6] @ -adjoint(T_object_other)}
    return dict(zip(keys, (A[:, :6], A[:, 6:]), strict=False)) | relative, b


def plane_rows(plane: int, camera: int, T_plane_camera: Array, patch: Patch) -> Rows:
    error, jacobian = level_residual(T_plane_patch := T_plane_camera @ patch.T_camera_patch)
    blocks = {
        plane: jacobian @ -adjoint(invert(T_plane_patch)),
        camera: jacobian @ adjoint(invert(patch.T_camera_patch)),
    }
    return _robust(blocks, error, np.diag(1 / patch.sigmas))


def link_rows(other: int, pose: int, T_other_pose: Array, T_measured: Array, covariance: Array) -> Rows:
    blocks, error = {other: -adjoint(invert(T_other_pose)), pose: np.eye(6)}, log(invert(T_measured) @ T_other_pose)
    return _robust(blocks, error, np.linalg.inv(np.linalg.cholesky(covariance)))


def prior_rows(pose: int, T: Array, T_prior: Array, rotation_sigma: float, position_sigma: float) -> Rows:
    sigmas = np.repeat([rotation_sigma, position_sigma], 3)
    return {pose: np.diag(1 / sigmas)}, log(invert(T_prior) @ T) / sigmas
