"""How likely a pose is to be right, and which others may be. `benchmarks.pose_score` fits the constants."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from objslam.geometry.arrays import Array
from objslam.geometry.field import values
from objslam.geometry.transforms import apply, invert
from objslam.perception.pose.model import Model
from objslam.perception.pose.verification import Verified

WEIGHTS = np.array([0.99, -4.68, -1.41, -1.33])  # of `cues_of`
SHARPNESS = 10.0  # how much less likely a pose is, in logarithms, for each unit of relative cost
RIGHT_WITHIN, LEAST_SHARE = 0.1, 0.02  # of the diameter; of a pose that is worth naming


class Alternative(NamedTuple):
    T_camera_mesh: Array
    score: float


def is_same(model: Model, T_one: Array, T_other: Array) -> bool:
    """Whether the two poses put the surface in one place, as a symmetry does."""
    points = apply(invert(T_one) @ T_other, model.points[:600])
    inside = points.clip(*model.bounds)
    gaps = np.abs(values(model.field, inside)) + np.linalg.norm(points - inside, axis=1)
    return bool(gaps.max() < RIGHT_WITHIN * model.diameter)


def cues_of(found: Verified) -> Array:
    return np.array([1, np.log(found.shape_cost + 0.1), np.log(found.colour_cost + 0.2), np.log(found.misfit + 0.005)])


def shares_of(rivals: list[Verified], sharpness: float = SHARPNESS) -> Array:
    """Costs are compared as ratios, since a rough sensor raises them all."""
    return softmax(-sharpness * np.log([each.cost + 0.1 for each in rivals]))


def judged(model: Model, best: Verified, rivals: list[Verified]) -> tuple[float, list[Alternative]]:
    """The probability that one of the poses is right; and those that differ, likeliest first, in the model's frame."""
    fit, groups = float(expit(WEIGHTS @ cues_of(best))), [Alternative(best.T_world_object, 0.0)]
    for rival, share in zip(rivals, shares_of(rivals).tolist(), strict=True):
        if share > LEAST_SHARE / 10:
            like = next(
                (k for k, x in enumerate(groups) if is_same(model, x.T_camera_mesh, rival.T_world_object)), None
            )
            if like is None:
                groups.append(Alternative(rival.T_world_object, fit * share))
            else:
                groups[like] = groups[like]._replace(score=groups[like].score + fit * share)
    first, *others = sorted(groups, key=lambda each: -each.score)
    return fit, [first, *(each for each in others if each.score > LEAST_SHARE * fit)]
