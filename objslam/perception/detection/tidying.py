"""What depth can correct in any detector's masks."""

import cv2
import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.depth import NOISE_FLOOR
from objslam.geometry.planes import heights

MIN_MEASURED = 0.08
MIN_HOLE, SHADOW = 25, 10  # pixels: an area, and a width
THIN = 0.009  # metres of half width
SAME_SURFACE = 0.012
MIN_RING, MIN_THROUGH, MAX_LOOP = 0.15, 0.2, 0.13
MAX_HOLE_HEIGHT, MIN_RIM_HEIGHT = 0.0012, 0.012


def _in_range(frame: Frame, v: Array, u: Array, support: Array | None, reach: float) -> bool:
    """A mask with no depth is taken to stand on the support."""
    measured = frame.depth[v, u][frame.depth[v, u] > 0]
    if len(measured) > MIN_MEASURED * len(v):
        return bool(np.median(measured) < reach)
    if support is None:
        return False
    return bool(support[3] < -(frame.camera.unproject(u, v, np.ones(len(u))) @ support[:3]).min() * reach)


def _holes(mask: Array, depth: Array, height: Array, margin: Array) -> Array:
    """Where the support shows through a handle. A bowl's floor is as low, but walls rise gradually round it."""
    low = mask & (depth > 0) & (height < margin)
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


def _thick(pixels: Array, depth: Array, focal: float) -> Array:
    return np.asarray(cv2.distanceTransform(pixels.view(np.uint8), cv2.DIST_C, 3) * depth > THIN * focal)


def _is_loop(mask: Array, depth: Array, height: Array, raised: Array, focal: float) -> bool:
    """A small, thin ring in the air with the support showing through it: a handle, to a network a little bowl."""
    ring, through = mask & raised, mask & ~raised & (depth > 0)
    if (
        ring.sum() <= MIN_RING * mask.sum()
        or through.sum() < MIN_THROUGH * ring.sum()
        or _thick(ring, depth, focal).any()
    ):
        return False
    return bool(
        max(mask.shape) * np.median(depth[ring]) < MAX_LOOP * focal and np.percentile(height[ring], 25) > MIN_RIM_HEIGHT
    )


def _with_thin_parts(labels: Array, loops: list[int], depth: Array, raised: Array, focal: float) -> Array:
    """Masks are too coarse for handles, shafts and tails. What is thin, unclaimed and joined to one in depth is its."""
    steady = cv2.dilate(depth, None) - cv2.erode(np.where(depth > 0, depth, np.float32(99)), None) < SAME_SURFACE
    bodies = labels * ~np.isin(labels, loops) if loops else labels
    loose = raised & steady & (bodies == 0)
    count, pieces = cv2.connectedComponents(loose.view(np.uint8), connectivity=4)
    beside = cv2.dilate(bodies.astype(np.float32), None)
    joins, owners = loose & (beside > 0), np.zeros(count, labels.dtype)
    owners[pieces[joins]] = beside[joins]
    owners[pieces[_thick(loose, depth, focal)]] = owners[pieces[joins][owners[pieces[joins]] != beside[joins]]] = 0
    parts = owners[pieces]
    for loop in loops:  # one that is joined to nothing is an object after all
        if not parts[labels == loop].any():
            bodies[labels == loop] = loop
    return bodies + parts


def tidied(masks: Masks, frame: Frame, support: Array | None, config: Config) -> Masks:
    """Without the things across the room, and with filled-in handles opened, and with thin parts put back."""
    height = margin = np.zeros_like(frame.depth)
    if support is not None:
        height = heights(support.astype(np.float32), frame.camera.points(frame.depth))
        margin = 0.002 + 2 * (NOISE_FLOOR + config.depth_noise * frame.depth**2)
    labels, sparse, categories = np.zeros(frame.depth.shape, np.int32), masks.labels[::2, ::2], dict[int, str]()
    raised, loops = (height > margin) & (frame.depth > 0), list[int]()
    for label in np.unique(sparse[sparse != 0]).tolist():
        v, u = np.nonzero(sparse == label)
        if not _in_range(frame, 2 * v, 2 * u, support, config.max_object_range):
            continue
        top, left = max(2 * int(v.min()) - 2, 0), max(2 * int(u.min()) - 2, 0)
        window = slice(top, 2 * v.max() + 3), slice(left, 2 * u.max() + 3)
        mask = masks.labels[window] == label
        labels[window][mask & ~_holes(mask, frame.depth[window], height[window], margin[window])] = label
        loops += [label] * _is_loop(mask, frame.depth[window], height[window], raised[window], frame.camera.fx)
        categories |= {label: masks.categories[label]} if label in masks.categories else {}
    return Masks(_with_thin_parts(labels, loops, frame.depth, raised, frame.camera.fx), categories)
