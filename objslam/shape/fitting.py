"""Fitting one object to views whose cameras are fixed."""

from typing import NamedTuple

import numpy as np

from objslam.config import Config
from objslam.geometry.arrays import Array
from objslam.geometry.quadratic import Quadratic
from objslam.shape.comparison import compare
from objslam.shape.estimate import STEP_SIGMAS, Estimate, View

NOISE_FLOOR = 0.0007  # the error that all of one view's pixels share: the code's, and the camera's
Schedule = tuple[tuple[int, int], ...]  # the pyramid's level, and the rays of all views together, for each step
ROUGH: Schedule = ((3, 300), (3, 300), (3, 300), (2, 400), (2, 400), (2, 400), (1, 600))
FINE: Schedule = ((1, 1200), (1, 1200), (0, 1600), (0, 1600))
SCORING_RAYS = 2400


class Fit(NamedTuple):
    estimate: Estimate
    cost: float  # with the priors'
    misfit: float  # contradicted rays for each one on the object
    evidence: float


class Fitter(NamedTuple):
    views: list[View]
    T_world_support: Array
    config: Config

    def refine(self, estimate: Estimate, schedule: Schedule) -> Estimate:
        """Damped Gauss-Newton steps on pose, scale and code."""
        for level, rays in schedule:
            total, _ = estimate.beliefs(self.T_world_support)
            for observation, T_world_camera in self.views:
                T_object_camera = estimate.T_object_world @ T_world_camera
                found = compare(estimate.field, T_object_camera, observation, level, self._each(rays), self.config)
                total = total.plus(found.quadratic.with_noise_floor(NOISE_FLOOR))
            damping = np.diag((STEP_SIGMAS * (1 + level / 2)) ** -2.0)
            estimate = estimate.stepped(Quadratic(total.H + damping, total.g).minimum())
        return estimate

    def score(self, estimate: Estimate) -> Fit:
        rays = self._each(SCORING_RAYS)
        found = [
            compare(estimate.field, estimate.T_object_world @ T_world_camera, observation, 0, rays, self.config)[1:]
            for observation, T_world_camera in self.views
        ]
        cost, evidence, contradicted = np.sum(found, axis=0)
        return Fit(estimate, cost + estimate.beliefs(self.T_world_support)[1], contradicted / max(evidence, 1), evidence)

    def _each(self, rays: int) -> int:
        return max(rays // len(self.views), 120)
