"""Where an object of known shape is now."""

from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import about_z, apply, exp, invert, rigid
from objslam.shape.comparison import compare
from objslam.shape.estimate import STEP_SIGMAS, Estimate, support_residual
from objslam.shape.fitting import FINE, NOISE_FLOOR, ROUGH, Fitter, Schedule

YAWS = np.radians(np.arange(0, 360, 30))
STANCE_SIGMAS = np.array([0.01, 0.01, 0.002])  # it is taken to stand as it does at the start


class Placement(NamedTuple):
    T_world_object: Array
    cost: float
    misfit: float


def middle_of(estimate: Estimate) -> Array:
    return apply(estimate.T_world_object, estimate.field.bounds.mean(axis=0))


def spun(estimate: Estimate, middle: Array, T_world_support: Array) -> list[Array]:
    """Its poses with its middle moved there, at each turn about the vertical."""
    old, new = (apply(invert(T_world_support), each) for each in (middle_of(estimate), middle))
    T_centred_object = rigid(None, -old) @ invert(T_world_support) @ estimate.T_world_object
    return [T_world_support @ rigid(None, new) @ about_z(yaw) @ T_centred_object for yaw in YAWS]


def best_placement(estimate: Estimate, fitter: Fitter, starts: list[Array]) -> Placement:
    """The first start wins unless another is clearly better, so that a round object does not spin."""
    field, T_support_world = estimate.field.frozen(), invert(fitter.T_world_support)

    def slid(T: Array, stance: Array, schedule: Schedule) -> Placement:
        for level, rays in (*schedule, schedule[-1]):
            residual, jacobian = support_residual(T_support_world @ T)
            rows = np.column_stack([jacobian, residual - stance]) / STANCE_SIGMAS[:, None]
            total, sums = Quadratic.of_rows(rows), np.zeros(3)
            for observation, T_world_camera in fitter.views:
                found = compare(field, invert(T) @ T_world_camera, observation, level, fitter.each(rays), fitter.config)
                total, sums = total.plus(found.quadratic.with_noise_floor(NOISE_FLOOR)), sums + found[1:]
            damping = np.diag((STEP_SIGMAS[:6] * (1 + level)) ** -2.0)
            T = T @ exp(Quadratic(total.H + damping, total.g).minimum())
        return Placement(T, sums[0], sums[2] / max(sums[1], 1))

    stances = [support_residual(T_support_world @ T)[0] for T in starts]
    rough = [slid(T, stance, ROUGH) for T, stance in zip(starts, stances, strict=True)]
    finalists = dict.fromkeys([0, *np.argsort([each.cost for each in rough])[:2].tolist()])
    fine = [slid(rough[i].T_world_object, stances[i], FINE) for i in finalists]
    return min(fine, key=lambda each: each.cost * (0.9 if each is fine[0] else 1))
