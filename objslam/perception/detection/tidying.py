"""What depth can correct in any detector's masks. Each mask is judged by its own surroundings."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.ndimage import find_objects

from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.depth import grid_surfels
from objslam.geometry.planes import find_planes, heights
from objslam.perception.detection.support import SURFELS

MIN_MEASURED, MIN_MEASURED_AROUND = 0.08, 0.4
MIN_HOLE, SHADOW, AROUND = 25, 10, 24  # pixels: an area, and two widths
THIN = 0.009  # metres of half width
SAME_SURFACE = 0.012
MIN_RING, MIN_THROUGH, MAX_LOOP = 0.15, 0.2, 0.13
MAX_HOLE_HEIGHT, MIN_RIM_HEIGHT = 0.0012, 0.012
MIN_ON_BACKDROP = 0.3
Window = tuple[slice, ...]


def _grown(mask: Array, pixels: int) -> Array:
    return np.asarray(cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)).view(bool))


def _range(mask: Array, depth: Array) -> float:
    """A mask with no depth is as far as the nearer part of what is round it, on which it probably stands."""
    for width, least, share in ((0, MIN_MEASURED, 0.5), (AROUND, MIN_MEASURED_AROUND, 0.25)):
        pixels = _grown(mask, width) & ~mask if width else mask
        seen = depth[::2, ::2][pixels[::2, ::2]]
        if len(measured := seen[seen > 0]) > least * len(seen):
            return float(np.partition(measured, index := int(share * len(measured)))[index])
    return np.inf


def _windows(labels: Array) -> dict[int, Window]:
    """Each mask with its surroundings."""
    boxes = {label: box for label, box in enumerate(find_objects(labels), 1) if box}
    return {label: tuple(slice(max(x.start - AROUND, 0), x.stop + AROUND) for x in box) for label, box in boxes.items()}


def without_distant(masks: Masks, depth: Array, reach: float) -> Masks:
    """Without a detector's masks of things across the room. The user's own have no score, and all stay."""
    labels, scores = masks.labels.astype(np.int32), dict[int, float]()
    for label, window in _windows(labels).items() if masks.scores else ():
        own = labels[window]
        if label in masks.scores and _range(own == label, depth[window]) > reach:
            own[own == label] = 0
        elif label in masks.scores:
            scores[label] = masks.scores[label]
    categories = {
        label: name for label, name in masks.categories.items() if label in scores or label not in masks.scores
    }
    return replace(masks, labels=labels, categories=categories, scores=scores)


def _holes(mask: Array, depth: Array, height: Array, margin: Array) -> Array:
    """Where the backdrop shows through a handle. A bowl's floor is as low, but walls rise gradually round it."""
    low = mask & (depth > 0) & (np.abs(height) < margin)
    count, pieces, boxes, _ = cv2.connectedComponentsWithStats(low.view(np.uint8))
    holes, (left, top, width, tall) = np.zeros_like(mask), cv2.boundingRect(mask.view(np.uint8))
    middle = np.array([left + width / 2, top + tall / 2])
    for label in np.flatnonzero(boxes[1:count, 4] >= MIN_HOLE) + 1:
        piece, corner, size = pieces == label, boxes[label, :2], boxes[label, 2:4]
        around = _grown(piece, SHADOW) & mask
        rim = height[around & ~piece & (depth > 0)]
        central = ((corner < middle) & (middle < corner + size)).all()
        steep = len(rim) and np.percentile(rim, 25) > MIN_RIM_HEIGHT
        enclosed = mask[_grown(piece, 1) & ~piece].mean() > 0.8
        if steep and enclosed and not central and np.median(height[piece]) < MAX_HOLE_HEIGHT:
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
        max(cv2.boundingRect(mask.view(np.uint8))[2:]) * np.median(depth[ring]) < MAX_LOOP * focal
        and np.percentile(height[ring], 25) > MIN_RIM_HEIGHT
    )


def _thin_parts(bodies: Array, wanting: list[int], loose: Array, depth: Array, focal: float) -> Array:
    """Masks are too coarse for handles, shafts and tails. What is thin, short and joined to one in depth is its."""
    loose &= cv2.dilate(depth, None) - cv2.erode(np.where(depth > 0, depth, np.float32(99)), None) < SAME_SURFACE
    count, pieces = cv2.connectedComponents(loose.view(np.uint8), connectivity=4)
    beside = cv2.dilate(bodies.astype(np.float32), None)
    joins, owners = loose & (beside > 0), np.zeros(count, bodies.dtype)
    owners[pieces[joins]] = beside[joins]
    owners[pieces[_thick(loose, depth, focal)]] = owners[pieces[joins][owners[pieces[joins]] != beside[joins]]] = 0
    owners, boxes = owners * np.isin(owners, wanting), find_objects(pieces)
    for piece in np.flatnonzero(owners):
        box = boxes[piece - 1]
        if max(depth[box].shape) * depth[box][pieces[box] == piece][0] > 2 * MAX_LOOP * focal:
            owners[piece] = 0  # a cable, or a bin's rim
    return np.asarray(owners[pieces])


def _backdrops(labels: Array, windows: dict[int, Window], frame: Frame) -> list[tuple[Array, list[int]]]:
    """The frame's planes, each with the masks that it lies close round."""
    seen, found, left = grid_surfels(frame.depth, frame.camera, SURFELS), [], dict(windows)
    u, v, _ = frame.camera.project(seen.points)
    for plane, _ in find_planes(seen):
        on_plane = np.abs(heights(plane, seen.points)) < 0.002 + frame.sensor.sigma(seen.points[:, 2])
        before = []
        for label, (rows, columns) in list(left.items()):
            near = (rows.start <= v) & (v < rows.stop) & (columns.start <= u) & (u < columns.stop) & (labels[v, u] == 0)
            if (near & on_plane).sum() > MIN_ON_BACKDROP * near.sum():
                before.append(label)
                del left[label]
        found += [(plane, before)] if before else []
    return found


def tidied(masks: Masks, frame: Frame) -> Masks:
    """With filled-in handles opened, and thin parts put back. A mask with no plane round it stays as it is."""
    labels, depth, focal = masks.labels.astype(np.int32), frame.depth, frame.camera.fx
    if not (windows := _windows(labels)):
        return replace(masks, labels=labels)
    points, margin = frame.camera.points(depth), 0.002 + 2 * frame.sensor.sigma(depth)
    still = depth > 0 if masks.passing is None else (depth > 0) & ~masks.passing
    for plane, before in _backdrops(labels, windows, frame):
        height, loops = heights(plane.astype(np.float32), points), list[int]()
        raised = (height > margin) & still
        for label in before:
            mask = labels[window := windows[label]] == label
            labels[window][_holes(mask, depth[window], height[window], margin[window])] = 0
            loops += [label] * (
                label in masks.scores and _is_loop(mask, depth[window], height[window], raised[window], focal)
            )
        bodies = labels * ~np.isin(labels, loops) if loops else labels
        parts = _thin_parts(bodies, before, raised & (bodies == 0), depth, focal)
        for loop in loops:  # one that is joined to nothing is an object after all
            if not parts[labels == loop].any():
                bodies[labels == loop] = loop
        labels = bodies + parts
    return replace(masks, labels=labels)
