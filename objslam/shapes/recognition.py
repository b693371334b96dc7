"""From views of an unknown object to the category, pose and shape that explain them best."""

from dataclasses import replace

import numpy as np

from objslam.shapes.cloud import Cloud
from objslam.shapes.estimate import Estimate
from objslam.shapes.fitting import FINE, ROUGH, Fit, Fitter
from objslam.shapes.handle import seen_yaw, turned
from objslam.shapes.hull import build_hull
from objslam.shapes.prior import ShapePrior
from objslam.shapes.shape import OTHER, CodedShape, HullShape, lacks_handle
from objslam.shapes.starts import toppled_starts, upright_starts

GOOD_MISFIT = 0.04
HIDDEN = 0.25  # the share of an outline from which an object is seen only through a gap
ROUGH_CELLS, FINE_CELLS = 20_000, 150_000
HANDLE_SCHEDULE = ((2, 1600), (2, 1600), (2, 1600), (1, 1600), (1, 1600))
# Rays err together, so however many there are they count for this many against the priors below.
EFFECTIVE_RAYS = 150
HULL_PENALTY, ORDINARY_SURPRISE = 95.0, 35.0
STANCE_PENALTIES = {"resting": 0.0, "raised": 8.0, "free": 16.0}
# The detector's word excuses some misfit. Without it, a shape must be an ordinary one, standing in the ordinary way.
LABEL_BONUS, LABEL_DISCOUNT, UNLABELLED_SURPRISE, UNLABELLED_STANCE = 22.0, 0.8, 2.0, 4.0
NAMESAKE_RATIO = 1.7  # a hull keeps its detector's category if that shape ranks within this factor of it


def hull_estimate(fitter: Fitter, category: str, cells: int, cloud: Cloud | None = None) -> Estimate:
    cloud = cloud or Cloud(fitter.views, fitter.presses, fitter.T_world_ground, fitter.floor, fitter.piled)
    field, T_world_object = build_hull(cloud, fitter.views, len(fitter.presses.points), fitter.T_world_ground, cells)
    return Estimate(HullShape(category, field), T_world_object, "raised" if cloud.floor() else "resting")


def with_seen_handle(estimate: Estimate, fitter: Fitter) -> Estimate:
    """Give a mug its handle if views or presses show one and are explained better with it."""
    yaw = seen_yaw(estimate, fitter.views, fitter.presses) if lacks_handle(estimate.shape) else None
    if yaw is None:
        return estimate
    handled = fitter.refine(turned(estimate, yaw), HANDLE_SCHEDULE)
    with_it, without = fitter.score(handled), fitter.score(estimate)
    return handled if with_it.cost + with_it.surprise < without.cost + without.surprise else estimate


def _rank(fit: Fit, label: str | None) -> float:
    """Lower is better."""
    estimate, cost = fit.estimate, fit.cost * min(1, EFFECTIVE_RAYS / max(fit.evidence, 1))
    hull = isinstance(estimate.shape, HullShape)
    shape, stance = (0.0, 0.0) if hull else (fit.surprise, STANCE_PENALTIES[estimate.stance])
    shape += max(shape - ORDINARY_SURPRISE, 0)  # the prior's tails are far too heavy
    if estimate.shape.category == label:
        cost = LABEL_DISCOUNT * cost - LABEL_BONUS
    else:
        shape, stance = UNLABELLED_SURPRISE * shape, UNLABELLED_STANCE * stance
    return cost + shape + stance + HULL_PENALTY * hull


def recognise(
    prior: ShapePrior, fitter: Fitter, label: str | None, current: Estimate | None = None, thorough: bool = False
) -> Fit:
    """The labelled category is tried first, and unless `thorough` a good fit, or the label "other", ends the search."""
    cloud, fits = Cloud(fitter.views, fitter.presses, fitter.T_world_ground, fitter.floor, fitter.piled), list[Fit]()

    def best(candidates: list[Fit]) -> Fit:
        return min(candidates, key=lambda fit: _rank(fit, label))

    def polish(estimate: Estimate) -> None:
        fits.append(fitter.score(fitter.refine(with_seen_handle(estimate, fitter), FINE)))

    def attempt(starts: list[Estimate]) -> None:
        if starts:
            rough = best([fitter.score(fitter.refine(start, ROUGH), quickly=True) for start in starts])
            if rough.misfit < min([0.55, *(2 * fit.misfit + 0.15 for fit in fits)]):
                polish(rough.estimate)

    def settled() -> bool:
        return bool(fits) and best(fits).misfit < GOOD_MISFIT and best(fits).surprise < HULL_PENALTY / 2

    if (
        current
        and isinstance(shape := current.shape, CodedShape)
        and not (fitter.floor and current.stance == "resting")
    ):
        polish(current)
        if shape.with_handle:
            fits.append(fitter.score(fitter.refine(replace(current, shape=replace(shape, with_handle=False)), FINE)))
    categories = sorted(prior.categories, key=lambda name: name != label) if thorough or label != OTHER else []
    if label and min(view.observation.occluded for view in fitter.views) > HIDDEN:  # anything would fit what shows
        categories = [name for name in categories if name == label]
    for category in categories:
        attempt(upright_starts(prior, category, cloud, fitter.T_world_ground))
        if category == label and settled() and not thorough:
            break
    for category in categories:
        named = settled() and (category != label or best(fits).estimate.shape.category == label)
        if not named and cloud.has_depth and (thorough or category == label):
            attempt(toppled_starts(prior, category, cloud, fitter.T_world_ground))
    # Without depth a hull fits any silhouette, which says nothing for it.
    if not fits or label == OTHER or (cloud.has_depth and (thorough or not settled())):
        fits.append(fitter.score(hull_estimate(fitter, OTHER, ROUGH_CELLS, cloud)))
    plausible = [x for x in fits if x.estimate.shape.category in (label, OTHER) or x.misfit < 2 * GOOD_MISFIT]
    winner, named = best(plausible or fits), [_rank(fit, label) for fit in fits if fit.estimate.shape.category == label]
    near_miss = min(named, default=np.inf) < NAMESAKE_RATIO * _rank(winner, label)
    if isinstance(winner.estimate.shape, HullShape) and label and near_miss:
        return winner._replace(estimate=replace(winner.estimate, shape=HullShape(label, winner.estimate.field)))
    return winner
