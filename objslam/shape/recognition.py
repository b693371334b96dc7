"""From views of an unknown object to the category, pose and shape that explain them best."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.transforms import about_z, apply, invert, rigid
from objslam.shape.estimate import Estimate
from objslam.shape.fitting import FINE, ROUGH, Fit, Fitter
from objslam.shape.handle import seen_yaw, turned
from objslam.shape.prior import ShapePrior

GOOD_MISFIT = 0.05
LABEL_BONUS = 0.12  # of cost, for each ray: what a shape must gain to overrule a detector's category
MAX_RESTING_GAP = 0.02
MIN_SIZE, MAX_SIZE = 0.012, 0.6


class Cloud:
    """An object's points in the frame of the support."""

    def __init__(self, fitter: Fitter) -> None:
        poses = [invert(fitter.T_world_support) @ T_world_camera for _, T_world_camera in fitter.views]
        pairs = list(zip(poses, (observation for observation, _ in fitter.views), strict=True))
        self.points = np.vstack([apply(T, observation.points) for T, observation in pairs])
        self.normals = np.vstack([observation.normals @ T[:3, :3].T for T, observation in pairs])
        self.low, self.top = np.percentile(self.points[:, 2], [1, 99.7])

    def round_footprint(self) -> tuple[Array, float]:
        """The axis and the largest radius, taking every level to be a circle about one vertical line."""
        middle = np.median(self.points[:, :2], axis=0)
        sides = np.abs(self.normals[:, 2]) < 0.93
        points = self.points[sides] if sides.sum() > 40 else self.points
        xy, level = points[:, :2] - middle, points[:, 2] / self.top
        terms, squared = np.column_stack([2 * xy, np.vander(level, 4)]), (xy**2).sum(1)
        weights = np.ones(len(xy))
        for _ in range(5):
            solution = np.linalg.solve(terms.T * weights @ terms + 1e-6 * np.eye(6), terms.T * weights @ squared)
            error = terms @ solution - squared
            weights = 1 / (1 + (error / (2 * np.median(np.abs(error)) + 1e-9)) ** 2)
        spread = np.percentile(np.linalg.norm(self.points[:, :2] - middle, axis=1), 95)
        centre = solution[:2] * min(1, 1.2 * spread / max(np.linalg.norm(solution[:2]), 1e-9))
        return middle + centre, float(np.percentile(np.linalg.norm(xy - centre, axis=1)[weights > 0.3], 93))

    def flat_footprint(self) -> tuple[Array, float, Array]:
        """The centre, heading and sides of the body's rectangle, long side first."""
        xy = self.points[self.points[:, 2] <= np.percentile(self.points[:, 2], 70), :2]
        axis = np.linalg.eigh(np.cov(xy.T))[1][:, 1]
        axes = np.array([axis, [-axis[1], axis[0]]])
        low, high = np.percentile(xy @ axes.T, [1, 99], axis=0)
        sides = np.maximum(high - low, 0.5 * (high - low)[0])
        # What is missing of the short side lies behind the faces that were seen.
        behind = -np.clip(3 * (self.normals[:, :2] @ axes[1]).mean(), -1, 1) * (sides - high + low) / 2
        return ((low + high) / 2 + behind) @ axes, float(np.arctan2(axis[1], axis[0])), sides


def _starts(prior: ShapePrior, category: str, cloud: Cloud, fitter: Fitter, resting: bool) -> Iterator[Estimate]:
    mean, whitener = prior.gaussian(category)
    precision, base = whitener.T @ whitener, 0.0 if resting else cloud.low - 0.003

    def start(centre: Array, yaw: float, sides: Array) -> Estimate:
        log_scale = np.log(np.clip([*sides, cloud.top - base], MIN_SIZE, MAX_SIZE))
        code = mean[3:] - np.linalg.solve(precision[3:, 3:], precision[3:, :3] @ (log_scale - mean[:3]))
        T_world_object = fitter.T_world_support @ rigid(None, (*centre, base)) @ about_z(yaw)
        return Estimate(prior, category, T_world_object, np.r_[log_scale, code.clip(-2, 2)], resting=resting)

    centre, radius = cloud.round_footprint()
    yield start(centre, 0.0, np.full(2, 2 * radius))
    if prior.can_be_flat(category):
        centre, yaw, sides = cloud.flat_footprint()
        yield start(centre, yaw, sides)
        yield start(centre, yaw + np.pi, sides)


def with_seen_handle(estimate: Estimate, fitter: Fitter) -> Estimate:
    """Give a mug its handle if the views show one and are explained better with it."""
    if estimate.with_handle or not estimate.prior.can_have_handle(estimate.category):
        return estimate
    yaw = seen_yaw(estimate, fitter.views)
    if yaw is None:
        return estimate
    handled = fitter.refine(turned(estimate, yaw), ((2, 1600), (2, 1600), (2, 1600), (1, 1600), (1, 1600)))
    return handled if fitter.score(handled).cost < fitter.score(estimate).cost else estimate


def recognise(
    prior: ShapePrior, fitter: Fitter, label: str | None, current: Estimate | None = None, thorough: bool = False
) -> Fit:
    """The labelled category is tried first, and unless `thorough` a good fit ends the search."""
    cloud = Cloud(fitter)
    stances = [True] if abs(cloud.low) < MAX_RESTING_GAP else [True, False] if cloud.low > 0 else [False]

    def rank(fit: Fit) -> float:
        bonus = (fit.estimate.category == label) + fit.estimate.resting
        return fit.cost - LABEL_BONUS * fit.evidence * bonus

    fits: list[Fit] = []
    for category in sorted(prior.categories, key=lambda name: name != label):
        starts = [start for resting in stances for start in _starts(prior, category, cloud, fitter, resting)]
        rough = min((fitter.score(fitter.refine(start, ROUGH)) for start in starts), key=rank)
        if fits and rough.misfit > 2 * min(fit.misfit for fit in fits) + 0.15:
            continue
        fits.append(fitter.score(fitter.refine(with_seen_handle(rough.estimate, fitter), FINE)))
        if category == label and fits[-1].misfit < GOOD_MISFIT and not thorough:
            break
    if current is not None:
        fits.append(fitter.score(fitter.refine(with_seen_handle(current, fitter), FINE)))
        if current.with_handle:
            fits.append(fitter.score(fitter.refine(replace(current, with_handle=False), FINE)))
    return min(fits, key=rank)
