"""Where an object of known shape is now."""

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import about_z, apply, invert, rigid
from objslam.shapes.estimate import Estimate, support_residual
from objslam.shapes.fitting import FINE, ROUGH, Fitter, Schedule
from objslam.shapes.placement import Placement, slide

YAWS = np.radians(np.arange(0, 360, 30))
STANCE_SIGMAS = np.array([0.01, 0.01, 0.002])  # it is taken to stand as it does at the start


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
        def standing(T: Array) -> Quadratic:
            residual, jacobian = support_residual(T_support_world @ T)
            return Quadratic.of_rows(np.column_stack([jacobian, residual - stance]) / STANCE_SIGMAS[:, None])

        return slide(field, T, fitter.views, (*schedule, schedule[-1]), fitter.config, standing)

    stances = [support_residual(T_support_world @ T)[0] for T in starts]
    rough = [slid(T, stance, ROUGH) for T, stance in zip(starts, stances, strict=True)]
    finalists = dict.fromkeys([0, *np.argsort([each.cost for each in rough])[:2].tolist()])
    fine = [slid(rough[i].T_world_object, stances[i], FINE) for i in finalists]
    return min(fine, key=lambda each: each.cost * (0.9 if each is fine[0] else 1))
