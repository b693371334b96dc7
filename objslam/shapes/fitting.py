"""Fitting one object to views whose cameras are fixed."""

from typing import NamedTuple

import numpy as np

from objslam.config import Config
from objslam.geometry.arrays import Array
from objslam.geometry.quadratic import Quadratic
from objslam.shapes.comparison import compare
from objslam.shapes.estimate import STEP_SIGMAS, Estimate, View
from objslam.shapes.presses import NO_PRESSES, Presses

NOISE_FLOOR = 0.0007  # the error that all of one view's pixels share: the code's, and the camera's
Schedule = tuple[tuple[int, int], ...]  # the pyramid's level, and the rays of all views together, for each step
ROUGH: Schedule = ((3, 300), (3, 300), (3, 300), (2, 400), (2, 400), (2, 400), (1, 600))
FINE: Schedule = ((1, 1200), (1, 1200), (0, 1600), (0, 1600))
SCORING_RAYS = 2400


class Fit(NamedTuple):
    estimate: Estimate
    cost: float  # of the views and presses
    surprise: float  # the cost of the priors
    misfit: float  # contradicted rays for each one on the object
    evidence: float


class Fitter(NamedTuple):
    views: list[View]
    T_world_support: Array
    config: Config
    presses: Presses = NO_PRESSES
    floor: float = 0.0  # the height of another object that it is known to stand on

    def refine(self, estimate: Estimate, schedule: Schedule) -> Estimate:
        """Damped Gauss-Newton steps on pose, scale and code."""
        for level, rays in schedule:
            total, _ = estimate.beliefs(self.T_world_support)
            for observation, T_world_camera in self.views:
                T_object_camera = estimate.T_object_world @ T_world_camera
                found = compare(estimate.field, T_object_camera, observation, level, self.each(rays), self.config)
                total = total.plus(found.quadratic.with_noise_floor(NOISE_FLOOR))
            if len(self.presses.points):
                total = total.plus(self.presses.compare(estimate.field, estimate.T_object_world, level)[0])
            damping = np.diag((STEP_SIGMAS * (1 + level / 2)) ** -2.0)
            estimate = estimate.stepped(Quadratic(total.H + damping, total.g).minimum())
        return estimate

    def score(self, estimate: Estimate, quickly: bool = False) -> Fit:
        rays = self.each(SCORING_RAYS // (4 if quickly else 1))
        found = [
            compare(estimate.field, estimate.T_object_world @ T_world_camera, observation, 0, rays, self.config)[1:]
            for observation, T_world_camera in self.views
        ]
        cost, evidence, contradicted = np.sum(found, axis=0)
        cost += self.presses.compare(estimate.field, estimate.T_object_world, 0)[1]
        surprise = 0.0 if estimate.hull else estimate.beliefs(self.T_world_support)[1]
        return Fit(estimate, cost, surprise, contradicted / max(evidence, 1), evidence)

    def each(self, rays: int) -> int:
        return max(rays // len(self.views), 120)
