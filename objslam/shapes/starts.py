"""First guesses of a coded shape's pose and size, in each way that it might stand."""

import numpy as np

from objslam.core.map_object import Stance
from objslam.geometry.arrays import Array
from objslam.geometry.planes import frame_on
from objslam.geometry.transforms import about_z, rigid
from objslam.shapes.cloud import Cloud
from objslam.shapes.estimate import Estimate
from objslam.shapes.prior import ShapePrior
from objslam.shapes.shape import CodedShape

MIN_SIZE, MAX_SIZE = 0.012, 0.6
LEANING = (0.15, 0.99)  # the upward part of an axis that is neither lying nor upright
MAX_SURPRISE = 60.0  # squared standard deviations of size and proportions


def _start(prior: ShapePrior, category: str, T_world_object: Array, size: Array, stance: Stance) -> list[Estimate]:
    """With the likeliest code for that size; nothing if no object of the category is anything like it."""
    mean, whitener = prior.gaussian(category)
    precision, log_scale = whitener.T @ whitener, np.log(np.clip(size, MIN_SIZE, MAX_SIZE))
    code = mean[3:] - np.linalg.solve(precision[3:, 3:], precision[3:, :3] @ (log_scale - mean[:3]))
    if np.sum((whitener @ (np.r_[log_scale, code] - mean)) ** 2) > MAX_SURPRISE:
        return []
    return [Estimate(CodedShape(prior, category, np.r_[log_scale, code.clip(-2, 2)]), T_world_object, stance)]


def upright_starts(prior: ShapePrior, category: str, cloud: Cloud, T_world_ground: Array) -> list[Estimate]:
    centre, radius = cloud.round_footprint()
    footprints = [(centre, 0.0, np.full(2, 2 * radius))]
    if prior.can_be_flat(category):
        centre, yaw, sides = cloud.flat_footprint()
        footprints += [(centre, yaw, sides), (centre, yaw + np.pi, sides)]
    starts = []
    for floor in sorted({cloud.floor(), *([cloud.known_floor] if cloud.low > 0 else [])}):
        for centre, yaw, sides in footprints:
            T = T_world_ground @ rigid(None, (*centre, floor)) @ about_z(yaw)
            starts += _start(prior, category, T, np.r_[sides, cloud.top - floor], "raised" if floor else "resting")
    return starts


def toppled_starts(prior: ShapePrior, category: str, cloud: Cloud, T_world_ground: Array) -> list[Estimate]:
    """Upside down, on its side either way round, and leaning on something."""
    floor, (centre, radius) = cloud.floor(), cloud.round_footprint()
    height = cloud.top - floor
    poses = [(rigid(np.diag([1.0, -1, -1]), (*centre, cloud.top)), np.array([2 * radius, 2 * radius, height]))]
    if height > MIN_SIZE:
        middle, direction, length = cloud.lying_axis(floor)
        for x, y in (direction, -direction):
            base = (*(middle - length / 2 * np.array([x, y])), floor + height / 2)
            poses.append(
                (rigid(np.array([[-y, 0, x], [x, 0, y], [0, 1, 0]]), base), np.array([height, height, length]))
            )
    middle = cloud.points.mean(axis=0)
    lines = [cloud.leaning_axis(), (middle, np.linalg.eigh(np.cov(cloud.points.T))[1][:, 0])]  # the second for a bowl
    for point, z in [
        (point, sign * z) for point, z in lines for sign in (1, -1) if LEANING[0] < abs(z[2]) < LEANING[1]
    ]:
        along = (cloud.points - point) @ z
        width = 2 * np.percentile(np.linalg.norm(cloud.points - point - along[:, None] * z, axis=1), 95)
        low, high = np.percentile(along, [0.5, 99.5])
        poses.append((frame_on(np.append(z, -z @ point - low), point), np.array([width, width, high - low])))
    return [start for T, size in poses for start in _start(prior, category, T_world_ground @ T, size, "free")]
