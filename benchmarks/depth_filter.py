"""The world model's peer: a temporal filter, hole filling and smoothing, which may use the hand's known shape."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.ndimage import distance_transform_edt

from objslam.geometry.arrays import Array


class Filter(NamedTuple):
    on_hand: float = 0.006  # readings this near to the hand fill no hole; negative to take all
    new: float = 0.7  # the weight of a new reading
    jump: float = 0.01  # a change beyond which the old one is dropped
    persistence: int = 2  # steps for which a hole keeps its last reading
    fill: str = "pyramid"
    smoothing: float = 0.006  # of a bilateral filter

    @staticmethod
    def choices() -> dict[str, tuple[Any, ...]]:
        return {
            "on_hand": (-1.0, 0.003, 0.006, 0.012),
            "new": (0.4, 0.7, 1.0),
            "jump": (0.004, 0.01, 0.03),
            "persistence": (0, 1, 2, 4, 10, 100),
            "fill": ("pyramid", "nearest", "telea"),
            "smoothing": (0.0, 0.003, 0.006, 0.012),
        }


def _pyramid(sums: Array) -> Array:
    around = 0 if len(sums) < 4 else cv2.resize(_pyramid(cv2.pyrDown(sums)), sums.shape[1::-1])
    least = 1e-9 if len(sums) < 4 else 0.01
    return (sums[..., 0] + least * around) / (sums[..., 1] + least)


def _filled(depth: Array, known: Array, how: str) -> Array:
    if how == "nearest":
        return depth[tuple(distance_transform_edt(~known, return_distances=False, return_indices=True))]
    if how == "telea":
        return cv2.inpaint(1000 * depth, (~known).view(np.uint8), 3, cv2.INPAINT_TELEA) / 1000
    return np.where(known, depth, _pyramid(np.dstack([depth * known, known]).astype(np.float32)))


def filtered(depths: Array, hands: Array, far: float, settings: Filter) -> Array:
    """It fills every pixel, and so pays nothing for not knowing where the object ends."""
    kept, ages, results = np.zeros_like(depths[0]), np.full(depths[0].shape, np.inf), [np.zeros_like(depths[0])]
    for depth, hand in zip(depths, hands, strict=True):
        own = (depth > 0) & (depth < far) & ((hand == 0) | (depth < hand - settings.on_hand))
        steady = (ages <= settings.persistence) & (np.abs(depth - kept) < settings.jump)
        kept = np.where(own, np.where(steady, kept + settings.new * (depth - kept), depth), kept)
        ages = np.where(own, 0, np.where(depth > 0, np.inf, ages + 1))
        if (known := ages <= settings.persistence).any():
            whole = np.where((depth > 0) & (depth < far) & ~own, depth, _filled(kept, known, settings.fill))
            results.append(cv2.bilateralFilter(whole, 5, settings.smoothing, 1.5) if settings.smoothing else whole)
        else:
            results.append(results[-1])
    return np.array(results[1:])
