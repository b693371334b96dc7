"""What depth can correct in any detector's masks."""

import cv2
import numpy as np

from objslam.config import Config
from objslam.geometry.arrays import Array
from objslam.geometry.depth import NOISE_FLOOR
from objslam.geometry.planes import heights
from objslam.model.frame import Frame, Masks

MIN_MEASURED = 0.08
MIN_HOLE, SHADOW = 25, 10  # pixels: an area, and a width
MAX_HOLE_HEIGHT, MIN_RIM_HEIGHT = 0.0012, 0.012


def _in_range(frame: Frame, v: Array, u: Array, support: Array | None, reach: float) -> bool:
    """A mask with no depth is taken to stand on the support."""
    measured = frame.depth[v, u][frame.depth[v, u] > 0]
    if len(measured) > MIN_MEASURED * len(v):
        return bool(np.median(measured) < reach)
    if support is None:
        return False
    return bool(support[3] < -(frame.camera.unproject(u, v, np.ones(len(u))) @ support[:3]).min() * reach)


def _holes(mask: Array, depth: Array, height: Array, noise: float) -> Array:
    """Where the support shows through a handle. A bowl's floor is as low, but its walls rise gradually, all round it."""
    low = mask & (depth > 0) & (height < 0.002 + 2 * (NOISE_FLOOR + noise * depth**2))
    count, pieces, boxes, _ = cv2.connectedComponentsWithStats(low.view(np.uint8))
    holes, middle = np.zeros_like(mask), np.array(mask.shape[::-1]) / 2
    for label in np.flatnonzero(boxes[1:count, 4] >= MIN_HOLE) + 1:
        piece, corner, size = pieces == label, boxes[label, :2], boxes[label, 2:4]
        around = cv2.dilate(piece.view(np.uint8), None, iterations=SHADOW).view(bool) & mask
        rim = height[around & ~piece & (depth > 0)]
        central = ((corner < middle) & (middle < corner + size)).all()
        steep = len(rim) and np.percentile(rim, 25) > MIN_RIM_HEIGHT
        if steep and not central and np.median(height[piece]) < MAX_HOLE_HEIGHT:
            holes |= piece | (around & (depth == 0))
    return holes


def tidied(masks: Masks, frame: Frame, support: Array | None, config: Config) -> Masks:
    """Without the things across the room, and with filled-in handles opened again."""
    labels, sparse, categories = np.zeros_like(masks.labels), masks.labels[::2, ::2], {}
    for label in np.unique(sparse[sparse != 0]).tolist():
        v, u = np.nonzero(sparse == label)
        if not _in_range(frame, 2 * v, 2 * u, support, config.max_object_range):
            continue
        top, left = max(2 * int(v.min()) - 2, 0), max(2 * int(u.min()) - 2, 0)
        window = slice(top, 2 * v.max() + 3), slice(left, 2 * u.max() + 3)
        mask, depth = masks.labels[window] == label, frame.depth[window]
        if support is not None:
            camera = frame.camera.cropped(left, top, *depth.shape[::-1])
            mask &= ~_holes(mask, depth, heights(support.astype(np.float32), camera.points(depth)), config.depth_noise)
        labels[window][mask] = label
        categories |= {label: masks.categories[label]} if label in masks.categories else {}
    return Masks(labels, categories)
