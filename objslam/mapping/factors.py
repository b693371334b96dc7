"""The graph's factors. Pixels never reach GTSAM: each observation arrives as the square root of its quadratic."""

from collections.abc import Callable
from typing import TypeAlias

import gtsam
import numpy as np

from objslam.core.frame import Link
from objslam.geometry.arrays import Array
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import adjoint, invert, log
from objslam.mapping.landmark import Linearisation
from objslam.shapes.estimate import Estimate, support_residual

Factor: TypeAlias = gtsam.NonlinearFactor
Residual = Callable[[gtsam.Values], tuple[Array, list[Array]]]


def _custom(keys: list[int], noise: gtsam.noiseModel.Base, residual: Residual) -> Factor:
    def evaluate(_: gtsam.CustomFactor, values: gtsam.Values, jacobians: list[Array] | None) -> Array:
        error, blocks = residual(values)
        if jacobians is not None:
            for i, block in enumerate(blocks):
                jacobians[i] = block
        return error

    return gtsam.CustomFactor(noise, keys, evaluate)


def _pose(values: gtsam.Values, key: int) -> Array:
    return np.ascontiguousarray(values.atPose3(key).matrix())


def _robust(noise: gtsam.noiseModel.Base, threshold: float) -> gtsam.noiseModel.Base:
    return gtsam.noiseModel.Robust.Create(gtsam.noiseModel.mEstimator.Huber.Create(threshold), noise)


def departure(linearisation: Linearisation, T_object_camera: Array, shape: Array) -> Array:
    """The step from where an observation was rendered. It is relative, so moving the whole map changes nothing."""
    return np.concatenate([log(linearisation.T_object_camera @ invert(T_object_camera)), shape - linearisation.shape])


def _shape(values: gtsam.Values, keys: list[int]) -> Array:
    return values.atVector(keys[1]) if len(keys) > 1 else np.empty(0)


def render_factor(camera: int, keys: list[int], linearisation: Linearisation) -> Factor:
    """`keys` are the object's pose and, unless it is a hull, its shape."""
    A, b = linearisation.quadratic.square_root()

    def residual(values: gtsam.Values) -> tuple[Array, list[Array]]:
        T_object_camera = invert(_pose(values, keys[0])) @ _pose(values, camera)
        error = A @ departure(linearisation, T_object_camera, _shape(values, keys)) + b
        return error, [A[:, :6] @ -adjoint(T_object_camera), A[:, :6], A[:, 6:]][: 1 + len(keys)]

    return _custom([camera, *keys], gtsam.noiseModel.Unit.Create(len(b)), residual)


def object_factor(keys: list[int], estimate: Estimate, quadratic: Quadratic) -> Factor:
    """A quadratic in the step from the estimate."""
    A, b = quadratic.square_root()

    def residual(values: gtsam.Values) -> tuple[Array, list[Array]]:
        twist = log(estimate.T_object_world @ _pose(values, keys[0]))
        return A @ np.concatenate([twist, _shape(values, keys) - estimate.shape]) + b, [A[:, :6], A[:, 6:]][: len(keys)]

    return _custom(keys, gtsam.noiseModel.Unit.Create(len(b)), residual)


def tie_factor(camera: int, pose: int, T_camera_object: Array) -> Factor:
    """A hull is made of measurements, so it moves with the keyframe that made it and cannot vouch for that one."""
    noise = gtsam.noiseModel.Diagonal.Sigmas(np.repeat([1e-4, 1e-4], 3))
    return gtsam.BetweenFactorPose3(camera, pose, gtsam.Pose3(T_camera_object), noise)


def shape_prior_factor(shape: int, mean: Array, whitener: Array) -> Factor:
    return gtsam.PriorFactorVector(shape, mean, gtsam.noiseModel.Gaussian.SqrtInformation(whitener, False))


def support_factor(support: int, body: int, T_body_base: Array, sigmas: Array) -> Factor:
    """The x-y plane of a frame fixed to a body (an object's base, or the table as a camera saw it) is the support."""
    by_body = adjoint(invert(T_body_base))

    def residual(values: gtsam.Values) -> tuple[Array, list[Array]]:
        T_support_base = invert(_pose(values, support)) @ _pose(values, body) @ T_body_base
        error, jacobian = support_residual(T_support_base)
        return error, [jacobian @ -adjoint(invert(T_support_base)), jacobian @ by_body]

    return _custom([support, body], _robust(gtsam.noiseModel.Diagonal.Sigmas(sigmas), 3.0), residual)


def odometry_factor(other: int, camera: int, link: Link) -> Factor:
    noise = gtsam.noiseModel.Gaussian.Information(link.information)
    return gtsam.BetweenFactorPose3(other, camera, gtsam.Pose3(link.T_other_camera), _robust(noise, 6.0))


def pose_prior_factor(key: int, T: Array, rotation_sigma: float, position_sigma: float) -> Factor:
    noise = gtsam.noiseModel.Diagonal.Sigmas(np.repeat([rotation_sigma, position_sigma], 3))
    return gtsam.PriorFactorPose3(key, gtsam.Pose3(T), noise)
