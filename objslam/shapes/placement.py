"""Fitting the pose of a rigid field to views whose cameras are fixed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from objslam.config import Config
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import exp, invert
from objslam.shapes.comparison import compare
from objslam.shapes.estimate import STEP_SIGMAS, View
from objslam.shapes.fitting import NOISE_FLOOR, Schedule

NO_BELIEF = Quadratic(np.zeros((6, 6)), np.zeros(6))


class Placement(NamedTuple):
    """The figures are from just before the last step."""

    T_world_object: Array
    cost: float
    misfit: float
    evidence: float


def slide(
    field: Field,
    T_world_object: Array,
    views: list[View],
    schedule: Schedule,
    config: Config,
    belief: Callable[[Array], Quadratic] = lambda T: NO_BELIEF,
) -> Placement:
    for level, rays in schedule:
        total, sums, each = belief(T_world_object), np.zeros(3), max(rays // len(views), 120)
        for observation, T_world_camera in views:
            found = compare(field, invert(T_world_object) @ T_world_camera, observation, level, each, config)
            total, sums = total.plus(found.quadratic.with_noise_floor(NOISE_FLOOR)), sums + found[1:]
        damping = np.diag((STEP_SIGMAS[:6] * (1 + level)) ** -2.0)
        T_world_object = T_world_object @ exp(Quadratic(total.H + damping, total.g).minimum())
    return Placement(T_world_object, sums[0], sums[2] / max(sums[1], 1), max(sums[1], 1))
