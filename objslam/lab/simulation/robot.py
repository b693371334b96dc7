"""What a robot's controller would log of a camera's path."""

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.transforms import exp, interpolate, invert
from objslam.io.sources.poses import PoseLog

PERIOD = 0.01


def tool_log(times: Array, poses: Array, T_tool_camera: Array, noise: float, clock_offset: float) -> PoseLog:
    """`noise` is on each axis, in metres and in radians. The robot's clock is `clock_offset` ahead."""
    rng, stamps, log = np.random.default_rng(0), np.arange(times[0], times[-1], PERIOD), []
    for stamp, i in zip(stamps, np.searchsorted(times, stamps, "right") - 1, strict=True):
        T = interpolate(poses[i], poses[i + 1], (stamp - times[i]) / (times[i + 1] - times[i]))
        log.append(T @ invert(T_tool_camera) @ exp(rng.normal(0, noise, 6)))
    return PoseLog("the simulated robot", stamps + clock_offset, log)
