"""Measuring a rolling shutter from the video: how long colour and depth each take from the top row to the bottom.

A row that is read late is seen from a pose that the camera's velocity has moved. What is left of that in an
alignment's residuals is linear in the readout.
"""

from typing import NamedTuple

import numpy as np

from objslam.core.frame import Frame, Timing
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import adjoint, apply, invert
from objslam.tracking.dense import UNSEEN, residuals
from objslam.tracking.reference import Level, Reference

LONGEST = 0.04  # seconds: a readout fits in a frame
LEAST_SKEW = 2.0  # pixels at the longest readout, under which a frame says nothing
FEWEST, MOST, SIGNIFICANT = 6, 300, 2.0  # frames; deviations of their mean
FROM_COARSEST = 2  # the level that is read. At finer ones a skew of several pixels is no longer linear


class Sweep(NamedTuple):
    """How the camera moved while a frame was read."""

    velocity: Array
    undone: Array  # (2, 6): the twist from top to bottom that colour and depth were corrected for

    @classmethod
    def of(cls, timing: Timing, velocity: Array, assumed: Array) -> "Sweep":
        return cls(velocity, np.outer([timing.colour_readout, timing.depth_readout], assumed))


def _measured(level: Level, left: Array, frame: Frame, T: Array, then: Sweep, now: Sweep) -> Array:
    """For colour and depth: the readout and its information."""
    found, camera = [], frame.camera
    for kind, (samples, gaps) in enumerate(zip(level, np.split(left, [len(level.texture.points)]), strict=True)):
        seen = gaps < UNSEEN
        points, gaps, J = samples.points[seen], gaps[seen], samples.jacobians[seen] / samples.sigmas[seen, None]
        before, after = (camera.project(x)[1] / camera.height - 0.5 for x in (points, apply(invert(T), points)))
        by_now, by_then = after[:, None] * (J[:, :6] @ adjoint(T)), before[:, None] * J[:, :6]
        design = np.column_stack([by_now @ now.velocity - by_then @ then.velocity, J])
        ridge = np.diag([LONGEST**-2, *[1e-3] * J.shape[1]])
        wanted, errors = gaps + by_now @ now.undone[kind] - by_then @ then.undone[kind], gaps
        for _ in range(2):
            weights = 1 / (errors**2 + 4 * np.median(errors**2 if len(errors) else 0) + 0.1)
            covariance = np.linalg.inv(design.T @ (weights[:, None] * design) + ridge)
            errors = wanted - design @ (fit := covariance @ (design.T @ (weights * wanted)))
        found.append((fit[0], 1 / covariance[0, 0]))
    return np.array(found)


class Readouts:
    """One camera's. They count as zero, as for a global shutter, until the frames agree that they are not."""

    def __init__(self) -> None:
        self.seconds, self._frames = np.zeros(2), list[Array]()

    def learn(
        self,
        reference: Reference,
        frame: Frame,
        pyramid: list[Array],
        T_keyframe_camera: Array,
        then: Sweep,
        now: Sweep,
    ) -> None:
        change = np.abs(now.velocity - then.velocity) / np.repeat([1, reference.range], 3)
        if len(self._frames) >= MOST or change.max() * LONGEST * frame.camera.fx < LEAST_SKEW:
            return
        index = max(min(len(pyramid), len(reference.levels)) - FROM_COARSEST, 0)
        left = residuals(reference, frame, pyramid, T_keyframe_camera, index)
        self._frames.append(_measured(reference.levels[index], left, frame, T_keyframe_camera, then, now))
        if len(self._frames) >= FEWEST:
            values, weights = np.transpose(self._frames, (2, 0, 1))
            weights = np.sqrt(weights) / np.sqrt(weights).sum(axis=0)  # a frame's samples err together
            means = (weights * values).sum(axis=0)
            deviations = np.sqrt((weights**2 * (values - means) ** 2).sum(axis=0))
            self.seconds = np.minimum(means, LONGEST) * (means > SIGNIFICANT * deviations + 0.1 * LONGEST)
