"""Instance masks from depth alone: take away the support, then split what stands on it, seen from above."""

import cv2
import numpy as np

from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.planes import frame_on
from objslam.geometry.transforms import apply, invert

CELL = 0.004
MIN_HEIGHT, MAX_HEIGHT, MAX_WIDTH = 0.015, 0.45, 0.45
MAX_HOVER = 0.08  # a neighbour may hide this much of an object's foot
MIN_AREA = 0.0004
SCORE = 0.66  # a segment has no confidence of its own; this is the share that are right on the OSD frames


def _footprint(cells: Array, size: tuple[int, int]) -> Array:
    """The convex outline of the plan's cells, filled."""
    return cv2.fillConvexPoly(np.zeros(size, np.uint8), cv2.convexHull(cells), 1).view(bool)


def _cluster(cells: Array, areas: Array, size: tuple[int, int]) -> Array:
    """Label a plan of the raised points. A piece inside another's outline is the far wall of the same vessel."""
    area = np.bincount(cells[:, 1] * size[1] + cells[:, 0], areas, size[0] * size[1]).reshape(size)
    count, plan = cv2.connectedComponents((area > 0.35 * CELL**2).view(np.uint8))
    owner = plan[cells[:, 1], cells[:, 0]]
    sizes = np.bincount(owner, areas, count)
    for label in np.argsort(-sizes[1:]) + 1:
        if sizes[label] < MIN_AREA / 4:
            break
        if not (members := plan == label).any():
            continue
        outline = _footprint(cv2.findNonZero(members.view(np.uint8)), size)
        inside = np.bincount(plan[outline], minlength=count) > 0.5 * np.bincount(plan.ravel(), minlength=count)
        inside[0] = False
        plan[inside[plan]] = label
    return np.where(plan > 0, plan, cv2.dilate(plan.astype(np.float32), None).astype(plan.dtype))


def segment(frame: Frame, support: Array | None, max_range: float) -> Masks:
    """`support` is the plane in the camera's frame. Objects that touch come out as one."""
    if support is None:
        return Masks(np.zeros(frame.depth.shape, np.uint8))
    step = max(1, round(frame.camera.fx / 300))
    camera, depth = frame.camera.subsampled(step), np.ascontiguousarray(frame.depth[::step, ::step])
    points = apply(invert(frame_on(support, np.zeros(3))).astype(np.float32), camera.points(depth))
    height, sigma = points[..., 2], frame.sensor.sigma(depth)
    steady = cv2.dilate(depth, None) - cv2.erode(np.where(depth > 0, depth, np.float32(99)), None) < 0.02 + 4 * sigma
    usable = (depth > 0) & (depth < max_range)
    table = usable & (np.abs(height) < 0.002 + sigma)
    raised = usable & (height > 0.003 + 1.7 * sigma) & (height < 1.1 * MAX_HEIGHT)
    labels = np.zeros(depth.shape, np.uint16)
    if (raised & steady).any() and table.sum() > 50:
        low = points[raised, :2].min(axis=0)
        cells = ((points[..., :2] - low) / CELL).astype(np.int32)
        size = (int(cells[raised, 1].max()) + 1, int(cells[raised, 0].max()) + 1)
        areas = (depth / camera.fx) ** 2
        plan = _cluster(cells[raised & steady], areas[raised & steady], size)
        owner, over_table = plan[cells[raised, 1], cells[raised, 0]], _footprint(cells[table][::7].copy(), size)
        objects, names = points[raised], np.zeros(plan.max() + 1, np.uint16)
        for label in np.flatnonzero(np.bincount(owner, areas[raised])[1:] > MIN_AREA) + 1:
            least, most = np.percentile(objects[owner == label], [1, 99], axis=0)
            fits = MIN_HEIGHT < most[2] < MAX_HEIGHT and least[2] < MAX_HOVER and (most - least)[:2].max() < MAX_WIDTH
            if fits and over_table[plan == label].mean() > 0.3:
                names[label] = names.max() + 1
        labels[raised] = names[owner]
    full = np.repeat(np.repeat(labels, step, axis=0), step, axis=1)
    scores = dict.fromkeys(range(1, int(labels.max()) + 1), SCORE)
    return Masks(np.ascontiguousarray(full[: frame.camera.height, : frame.camera.width]), scores=scores)
