"""Rendering an object against one observation, and reducing the differences to normal equations."""

from typing import NamedTuple

import numpy as np

from objslam.config import Config
from objslam.geometry.arrays import Array, kernel
from objslam.geometry.field import Field
from objslam.geometry.quadratic import Quadratic, robust_cost, robust_weight
from objslam.shapes.observation import Observation, Rays
from objslam.shapes.renderer import Rendering, render

LEVELS = 4
FINEST_SOFTNESS = 1 / 600  # an angle; each level of the pyramid doubles it
NOISE_PATCH = 30 / 600**2  # the solid angle over which a depth sensor's errors are shared
EDGE_PATCH = 12 / 600**2
MASK_VARIANCE_FLOOR = 0.08
MISS_COST = 8.0
WORST_COST = 12.0


class Comparison(NamedTuple):
    quadratic: Quadratic  # by a twist of T_camera_object, then the shape variables
    cost: float  # bounded for each ray, so that it can rank different shapes
    evidence: float  # the number of independent rays on the object
    contradicted: float  # the number of independent rays that the shape is far from explaining


@kernel
def _rows(
    seen: Rendering, rays: Rays, smoothed: int, softness: float, by_variance: bool
) -> tuple[Array, float, float, float]:
    count, size = seen.mask_jacobian.shape
    rows, used, share = np.empty((2 * count, size + 1), np.float32), 0, len(rays.areas) / count
    cost = evidence = contradicted = 0.0
    for i in range(count):
        mask, measured = seen.mask[i], rays.depths[i, smoothed]
        trust = min(1.0, share * rays.areas[i] / NOISE_PATCH)
        excess = 0.0
        if rays.clearances[i] >= 0:
            # A ray this close to the true outline is expected to stop now and then.
            excess = max(mask - np.exp(-((rays.clearances[i] / softness) ** 2)), 0.0)
        else:
            evidence += trust
            excess = mask - 1 if rays.must_stop[i] else 0.0
        cost += trust * MISS_COST * excess**2
        contradicted += trust * (abs(excess) > 0.9)
        if excess != 0 and 1e-3 < mask < 1:
            variance = mask * (1 - mask) + MASK_VARIANCE_FLOOR if by_variance else 0.25
            weight = np.sqrt(min(1.0, share * rays.areas[i] / EDGE_PATCH) / variance)
            for k in range(size):
                rows[used, k] = weight * seen.mask_jacobian[i, k]
            rows[used, size] = weight * excess
            used += 1
        if measured > 0 and mask > 0.05:
            variance, error = rays.sigmas[i] ** 2 + (seen.variance[i] if by_variance else 0), seen.depth[i] - measured
            weight = np.sqrt(trust * mask * robust_weight(error**2 / variance) / variance)
            for k in range(size):
                rows[used, k] = weight * seen.depth_jacobian[i, k]
            rows[used, size] = weight * error
            used += 1
            # A doubtful depth earns no discount, or vague shapes would win.
            squared = error**2 / min(variance, 4 * (rays.sigmas[i] ** 2 + (softness * measured) ** 2))
            cost += trust * mask * min(robust_cost(squared), WORST_COST)
            contradicted += trust * mask * (squared > 9)
    return rows[:used], cost, evidence, contradicted


def compare(
    field: Field, T_object_camera: Array, observation: Observation, level: int, ray_count: int, config: Config
) -> Comparison:
    """Level 0 is the sharpest. Coarser levels render softer outlines, against smoothed depth."""
    level = level if config.pyramid else 0
    rays, softness = observation.rays, FINEST_SOFTNESS * 2**level
    offset = T_object_camera[:3, 3] - (field.bounds[0] + field.bounds[1]) / 2
    distance = float(np.sqrt(offset @ offset))
    seen = render(field, T_object_camera, rays.directions[:ray_count], rays.limits, softness * distance)
    rows, cost, evidence, contradicted = _rows(seen, rays, min(level, 1), softness, config.variance_weighting)
    return Comparison(Quadratic.of_rows(rows), cost, evidence, contradicted)
