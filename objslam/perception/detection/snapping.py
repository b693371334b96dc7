"""From a network's soft, coarse masks to one label image whose outlines follow the depth edges."""

from typing import NamedTuple

import cv2
import numpy as np

from objslam.core.frame import Masks
from objslam.geometry.arrays import Array, kernel

MIN_PIXELS = 100
MIN_KEPT = 0.55  # the share of a mask that must be left after surer ones have taken theirs
REACH = 3  # taps on each side


class Instance(NamedTuple):
    probability: Array  # float32, over the window
    window: tuple[slice, slice]
    category: str | None
    score: float


@kernel
def _guided(probability: Array, depth: Array, step: int) -> Array:
    """Each doubtful pixel takes the opinion of the nearby pixels at its own depth."""
    result = probability.copy()
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            z = depth[v, u]
            if z > 0 and 0.03 < probability[v, u] < 0.97:
                total = weight = 0.0
                for y in range(max(v - REACH * step, v % step), min(v + REACH * step + 1, depth.shape[0]), step):
                    for x in range(max(u - REACH * step, u % step), min(u + REACH * step + 1, depth.shape[1]), step):
                        alike = max(1 - ((depth[y, x] - z) / (0.006 + 0.012 * z)) ** 2, 0.0)
                        total, weight = total + alike * probability[y, x], weight + alike
                result[v, u] = 0.75 * total / weight + 0.25 * probability[v, u]
    return result


def pasted(mask: Array, box: Array, size: tuple[int, ...], category: str | None, score: float) -> Instance:
    """A small mask stretched over its box (left, top, right, bottom), with a margin for the outline to move into."""
    left, top = np.maximum(np.floor(box[:2]) - 6, 0).astype(int)
    right, bottom = np.minimum(np.ceil(box[2:]) + 6, size[1::-1]).astype(int)
    scale = (box[2:] - box[:2]) / mask.shape[::-1]
    warp = np.column_stack([np.diag(scale), box[:2] - (left, top) + scale / 2 - 0.5])
    probability = cv2.warpAffine(mask, warp, (max(right - left, 1), max(bottom - top, 1)), borderValue=0.04)
    window = slice(top, top + len(probability)), slice(left, left + probability.shape[1])
    return Instance(probability, window, category, score)


def snap(instances: list[Instance], depth: Array) -> Masks:
    """The instances come surest first. One that mostly repeats surer ones is dropped."""
    labels, best = np.zeros(depth.shape, np.uint8), np.full(depth.shape, 0.5, np.float32)
    categories, scores = dict[int, str](), dict[int, float]()
    for label, (probability, window, category, score) in enumerate(instances[:255], 1):
        near = np.ascontiguousarray(depth[window])
        probability = _guided(np.ascontiguousarray(probability), near, max(1, round(depth.shape[1] / 400)))
        claimed = probability > 0.5
        if (claimed & (labels[window] == 0)).sum() < max(MIN_KEPT * claimed.sum(), MIN_PIXELS * depth.size / 640 / 480):
            continue
        won = probability > best[window]
        labels[window][won], best[window][won] = label, probability[won]
        categories |= {label: category} if category else {}
        scores[label] = score
    return Masks(labels, categories, scores)
