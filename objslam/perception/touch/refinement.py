"""What one sensor's presses add to the network's slopes: a ridge regression on each pixel's own colour and place.

Real colours level off at steep slopes, each sensor's in its own way. A pixel is judged by itself, so this cannot learn
the ball's shape, and it multiplies the change, so that no change is no slope.
"""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from objslam.geometry.arrays import Array, kernel
from objslam.perception.layers import places

HIDDEN, PARTS = 64, 7  # for each hidden feature: a gain on the slope, and a matrix on the three tilts
RIDGES = 1e-5, 1e-4  # on those two
ELSEWHERE, SAMPLES = 0.3, 700  # the weight of keeping the network's answer around a press; pixels of each region
WORTHWHILE = 0.1, 0.15  # slopes explained: from what circles that are a little off give, to what is surely the sensor
GENTLE = 0.12
SPREADS = 1.0, 1.0, 1.5, 1.5, 0.6, 0.6  # of the features along the tilts, their length and the place


class Sums(NamedTuple):
    products: Array
    targets: Array


@cache
def _directions() -> Array:
    """The features are random and the same for all sensors. The first is constant."""
    # The legacy generator's stream is frozen, as sensor files need it to be.
    directions = np.random.RandomState(0).normal(size=(len(SPREADS) + 1, HIDDEN)) * np.array([*SPREADS, 0.7])[:, None]
    directions[:, 0] = np.eye(len(directions))[-1] * 4
    return (directions / np.sqrt(HIDDEN)).astype(np.float32)


def _hidden(tilts: Array) -> Array:
    """At half the size."""
    half = cv2.resize(tilts, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).clip(-0.8, 0.8) * 3
    length = cv2.magnitude(half[..., 0].copy(), half[..., 1].copy())
    inputs = cv2.merge([half, length - 1, places(*length.shape), np.ones_like(length)])
    # Gentle slopes are left to the network: on a ball they hang on exactly where its centre is taken to be.
    inputs *= (length / (3 * GENTLE) - 0.5).clip(0, 1)[..., None]
    hidden = inputs.reshape(length.size, -1) @ _directions()
    return np.maximum(hidden, 0, out=hidden)


@kernel
def _add(parts: Array, tilts: Array, along_x: Array, along_y: Array) -> None:
    for v in range(len(tilts)):
        for u in range(tilts.shape[1]):
            x, y = along_x[v, u] * (1 + parts[v // 2, u // 2, 0]), along_y[v, u] * (1 + parts[v // 2, u // 2, 0])
            for k in range(3):
                x += parts[v // 2, u // 2, 1 + k] * tilts[v, u, k]
                y += parts[v // 2, u // 2, 4 + k] * tilts[v, u, k]
            along_x[v, u], along_y[v, u] = x, y


def refine(weights: Array, tilts: Array, along_x: Array, along_y: Array) -> None:
    """In place."""
    _add((_hidden(tilts) @ weights).reshape(len(tilts) // 2, -1, PARTS), tilts, along_x, along_y)


def sums_of(tilts: Array, found: Array, true: Array, inside: Array, around: Array) -> Sums:
    """Of one press. `true` slopes, and the weights `inside` and `around` its circle, are at half the size."""
    rng, hidden = np.random.default_rng(0), _hidden(tilts)
    tilts, found = (
        cv2.resize(x, true.shape[1::-1], interpolation=cv2.INTER_AREA).reshape(len(hidden), -1) for x in (tilts, found)
    )
    rows, gaps = [], []
    for weights, worth, wanted in ((inside, 1.0, true.reshape(-1, 2) - found), (around, ELSEWHERE, 0 * found)):
        if weights.any():
            at, counts = np.unique(
                rng.choice(len(hidden), SAMPLES, p=weights.ravel() / weights.sum()), return_counts=True
            )
            roots, nothing = np.sqrt(worth * counts / SAMPLES, dtype=np.float32)[:, None], 0 * tilts[at]
            for axis, matrix in enumerate([(tilts[at], nothing), (nothing, tilts[at])]):
                factors = roots * np.column_stack([found[at, axis], *matrix])
                rows.append((hidden[at, :, None] * factors[:, None]).reshape(len(at), -1))
                gaps.append(roots[:, 0] * wanted[at, axis])
    design = np.vstack([*rows, np.zeros((0, HIDDEN * PARTS), np.float32)])
    return Sums(design.T @ design, np.concatenate([*gaps, []]) @ design)


def solved(sums: Sums, presses: int) -> Array | None:
    """None if the network is as right as the presses can tell."""
    weights = np.linalg.solve(
        sums.products + np.diag(np.tile([RIDGES[0], *[RIDGES[1]] * (PARTS - 1)], HIDDEN)), sums.targets
    )
    share = np.interp(np.sqrt(max(float(weights @ sums.targets), 0) / presses), WORTHWHILE, [0, 1])
    return (share * weights).reshape(HIDDEN, PARTS).astype(np.float32) if share else None
