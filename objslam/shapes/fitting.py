"""Fitting one object to views whose cameras are fixed."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from objslam.config import Config
from objslam.core.measurement import NOTHING, Measurement
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field
from objslam.geometry.quadratic import CAUCHY_SCALE2, Quadratic, descend
from objslam.geometry.transforms import exp, invert
from objslam.shapes.cloud import Cloud
from objslam.shapes.comparison import Comparison, compare
from objslam.shapes.completion import complete
from objslam.shapes.cuboid import as_completed, box_start
from objslam.shapes.estimate import STEP_SIGMAS, Estimate
from objslam.shapes.network import load_network
from objslam.shapes.observation import View
from objslam.shapes.shape import Likeness

VIEW_SIGMA = 0.0007  # the error that all of one view's pixels share: the code's, and the camera's
BOX_MISFIT = 0.045  # over the completed shape's. A dented carton's is up to 0.04, and a tube's about twice that
PRESS_SIGMA, PRESS_SLACK = 0.0006, 0.0015  # how closely a code can pass through a point; and more for each level
WORST_PRESS = 25.0
Schedule = tuple[tuple[int, int], ...]  # the pyramid's level, and the rays of all views together, for each step
ROUGH: Schedule = ((3, 300), (3, 300), (3, 300), (2, 400), (2, 400), (2, 400), (1, 600))
FINE: Schedule = ((1, 1200), (1, 1200), (0, 1600), (0, 1600))
BOX_SCHEDULE = (*ROUGH[2:], *FINE)
SCORING_RAYS = 2400
NO_BELIEF = Quadratic(np.zeros((6, 6)), np.zeros(6))


def _compared(
    field: Field, T_object_world: Array, views: list[View], level: int, rays: int, config: Config
) -> list[Comparison]:
    return [compare(field, T_object_world @ T, seen, level, max(rays // len(views), 120), config) for seen, T in views]


def pressed(estimate: Estimate, presses: Measurement, level: int = 0) -> tuple[Quadratic, float]:
    """What the presses say about a step, and their bounded cost."""
    presses = presses._replace(sigmas=np.hypot(presses.sigmas, PRESS_SIGMA + PRESS_SLACK * level))
    quadratic, distance = presses.against(estimate.field, estimate.T_object_world, True)
    costs = np.minimum(CAUCHY_SCALE2 * np.log1p((distance / presses.sigmas) ** 2 / CAUCHY_SCALE2), WORST_PRESS)
    return quadratic, float(costs @ presses.shares)


class Fit(NamedTuple):
    estimate: Estimate
    cost: float  # of the views and presses
    surprise: float  # the cost of the priors
    misfit: float  # contradicted rays for each one on the object
    evidence: float


class Fitter(NamedTuple):
    views: list[View]
    T_world_ground: Array  # a level frame on the support under the object, or far below it if there is none
    config: Config
    presses: Measurement = NOTHING
    floor: float = 0.0  # the height of another object that it is known to stand on
    piled: bool = False  # other objects reach under it, so it need not come down to the ground

    def cloud(self) -> Cloud:
        return Cloud(self.views, self.presses, self.T_world_ground, self.floor, self.piled)

    def complete(self, cloud: Cloud, category: str, finely: bool, likeness: Likeness | None = None) -> Estimate:
        network = load_network(self.config.completion_weights)
        general = complete(network, cloud, self.T_world_ground, category, finely, likeness)
        if likeness or not cloud.has_depth or not (box := box_start(general, cloud, self.T_world_ground)):
            return general
        box = self.refine(box, BOX_SCHEDULE)
        fits = self.score(box).misfit < self.score(general).misfit + BOX_MISFIT
        return as_completed(box, general, self.T_world_ground) if fits else general

    def refine(self, estimate: Estimate, schedule: Schedule) -> Estimate:
        """Damped steps on pose and shape."""

        def costs(estimate: Estimate, stage: tuple[int, int]) -> Iterator[Quadratic]:
            yield from (
                Quadratic.of_rows(estimate.belief_rows(self.T_world_ground)),
                estimate.damping(1 + stage[0] / 2),
            )
            for found in _compared(estimate.field, estimate.T_object_world, self.views, *stage, self.config):
                yield found.quadratic.with_noise_floor(VIEW_SIGMA)
            if len(self.presses.points):
                yield pressed(estimate, self.presses, stage[0])[0]

        return descend(estimate, schedule, costs, Estimate.stepped)

    def score(self, estimate: Estimate, quickly: bool = False) -> Fit:
        rays = SCORING_RAYS // (4 if quickly else 1)
        found = _compared(estimate.field, estimate.T_object_world, self.views, 0, rays, self.config)
        cost, evidence, contradicted = np.sum([each[1:] for each in found], axis=0)
        cost += pressed(estimate, self.presses)[1]
        beliefs = estimate.belief_rows(self.T_world_ground)[:, -1] if len(estimate.shape.variables) else np.zeros(1)
        return Fit(estimate, cost, float(beliefs @ beliefs), contradicted / max(evidence, 1), evidence)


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
    """Damped steps on the pose of a rigid field."""
    last: list[Comparison] = []

    def costs(T: Array, stage: tuple[int, int]) -> list[Quadratic]:
        last[:] = _compared(field, invert(T), views, *stage, config)
        seen = (each.quadratic.with_noise_floor(VIEW_SIGMA) for each in last)
        return [belief(T), Quadratic.damping(STEP_SIGMAS[:6] * (1 + stage[0])), *seen]

    T_world_object = descend(T_world_object, schedule, costs, lambda T, step: T @ exp(step))
    cost, evidence, contradicted = np.sum([each[1:] for each in last], axis=0)
    return Placement(T_world_object, cost, contradicted / max(evidence, 1), max(evidence, 1))
