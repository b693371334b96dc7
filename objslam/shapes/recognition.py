"""From views of an unknown object to the category, pose and shape that explain them best."""

from dataclasses import replace

from objslam.shapes.estimate import Estimate
from objslam.shapes.fitting import FINE, ROUGH, Fit, Fitter
from objslam.shapes.handle import seen_yaw, turned
from objslam.shapes.prior import ShapePrior
from objslam.shapes.shape import OTHER, CodedShape, CompletedShape, Likeness, lacks_handle
from objslam.shapes.starts import toppled_starts, upright_starts

GOOD_MISFIT, USELESS_MISFIT = 0.04, 0.35
USUAL_CATEGORIES = ("mug", "bowl", "bottle", "can")  # which any labeller knows, unlike those of a user's prior
HIDDEN = 0.25  # the share of an outline from which an object is seen only through a gap
HANDLE_SCHEDULE = ((2, 1600), (2, 1600), (2, 1600), (1, 1600), (1, 1600))
# Rays err together, so however many there are they count for this many against the priors below.
EFFECTIVE_RAYS = 150
COMPLETION_PENALTY, ORDINARY_SURPRISE = 80.0, 35.0  # the first: for a shape that could have fitted anything
STANCE_PENALTIES = {"resting": 0.0, "raised": 8.0, "free": 22.0}
# The detector's word excuses some misfit. Without it, a shape must be an ordinary one, standing in the ordinary way.
LABEL_BONUS, LABEL_DISCOUNT, UNLABELLED_SURPRISE, UNLABELLED_STANCE = 22.0, 0.8, 2.0, 2.0
# The share of rays, beyond those that contradict the completed shape too, that rules a category's shape out.
REFUTING_MISFIT, LABELLED_REFUTING_MISFIT = 0.025, 0.05
MOST_INVENTED = 1.15  # times the completed shape's size: any patch in a pile fits the side of a large enough bottle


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
    if isinstance(estimate.shape, CompletedShape):
        return cost + COMPLETION_PENALTY
    shape, stance = fit.surprise, STANCE_PENALTIES[estimate.stance]
    shape += max(shape - ORDINARY_SURPRISE, 0)  # the prior's tails are far too heavy
    if estimate.shape.category == label:
        cost = LABEL_DISCOUNT * cost - LABEL_BONUS
    else:
        shape, stance = UNLABELLED_SURPRISE * shape, UNLABELLED_STANCE * stance
    return cost + shape + stance


def recognise(
    prior: ShapePrior, fitter: Fitter, label: str | None, current: Estimate | None = None, thorough: bool = False
) -> Fit:
    """The labelled category is tried first, and unless `thorough` a good fit ends the search.

    An object keeps its label whichever shape wins, unless it is clearly of another category. "other" is none of the
    usual ones.
    """
    cloud, fits = fitter.cloud(), list[Fit]()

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
        return bool(fits) and best(fits).misfit < GOOD_MISFIT and best(fits).surprise < COMPLETION_PENALTY / 2

    categories = [name for name in prior.categories if label != OTHER or name not in USUAL_CATEGORIES]
    categories.sort(key=lambda name: name != label)
    shape, lifted = current and current.shape, fitter.floor and current and current.stance == "resting"
    if current and isinstance(shape, CodedShape) and shape.category in categories and not lifted:
        polish(current)
        if shape.with_handle:
            fits.append(fitter.score(fitter.refine(replace(current, shape=replace(shape, with_handle=False)), FINE)))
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
    fits = [x for x in fits if x.estimate.shape.category == label or x.misfit < 2 * GOOD_MISFIT]
    # One outline fits nearly any category, so without depth only a label speaks for one.
    if (named := [x for x in fits if x.estimate.shape.category == label]) and not cloud.has_depth:
        return best(named)
    if cloud.has_depth and settled() and not thorough:
        return best(fits)
    general = fitter.score(fitter.complete(cloud, label if label and label in prior.categories else OTHER, False))

    def stands(fit: Fit) -> bool:
        if fit.estimate.shape.category == label:
            return cloud.has_depth and fit.misfit < general.misfit + LABELLED_REFUTING_MISFIT
        invented = general.estimate.radius < fit.estimate.radius / MOST_INVENTED
        return cloud.has_depth and fit.misfit < general.misfit + REFUTING_MISFIT and not invented

    winner = best([general, *filter(stands, fits)])
    if winner is general and named and best(named).misfit < USELESS_MISFIT:
        like, category = best(named).estimate, general.estimate.shape.category
        return fitter.score(fitter.complete(cloud, category, False, Likeness(like.field.frozen(), like.T_object_world)))
    return winner
