"""Which space is known to be empty, from a few keyframes' depth.

Space that no camera saw is presumed empty in two cases, each because hardly anything could be there. One is just inside
the shadow of a mapped object. The other is out of sight straight above space that was seen empty, since things stand.
"""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.depth import NEAREST
from objslam.geometry.meshing import unit
from objslam.geometry.transforms import apply, invert

WIDTH, MOST_VIEWS, LATEST, FAR_VIEW = 320, 6, 3, 1.5
SAME_VIEW, OTHER_SIDE = 0.08, 0.25  # distances between cameras, as shares of their range
BASELINE, RAGGED = 0.1, 3  # the widest stereo shadows allowed for, and pixels lost at any edge
STANDS_OUT, RIM_ANGLE = 0.05, 0.012  # shares of the depth: a step, and how far beside it its shadow counts
OVERHEAD = np.cos(np.radians(30))  # no shelf is over what was seen from this steeply
FRINGE = 0.015  # how far into an object's shadow
PLUMB, PLUMB_STEP = 0.3, 0.02  # how far above space that was seen
FAR_AWAY = np.float32(99)


class Sighted(IntEnum):
    EMPTY = 0
    PRESUMED = 1
    UNKNOWN = 2


EMPTY, _OBJECTS_SHADOW, _SHADOW, _OUT_OF_SIGHT = range(4)


class Keyframes(NamedTuple):
    """By index. Labels are object ids."""

    frames: Mapping[int, Frame]
    labels: Mapping[int, Array]
    poses: Array  # T_world_camera


class Picture(NamedTuple):
    depth: Array
    empty: Array  # how far each ray is known to be empty; negative on an object, and 0 where nothing is in range
    labels: Array
    lens: Array  # fx, fy, cx and cy
    rims: Array  # points of the background's edges in the camera's frame. A thin rim or a cable has no surfels


class Views(NamedTuple):
    empty: Array  # (views, rows, columns)
    T_camera_world: Array
    lenses: Array
    floor: Array  # a plane
    ceiling: float  # the height over it from which something may hang


@kernel
def _fill_shadows(depth: Array, focal: float) -> None:
    """A gap no wider than the shadow of the step across it shows the farther side. Other gaps stay unknown."""
    for row in depth:
        last = -1
        for u in range(len(row)):
            if row[u] > NEAREST:
                if 0 <= last < u - 1 and u - last - 1 <= RAGGED + focal * BASELINE * abs(1 / row[u] - 1 / row[last]):
                    row[last + 1 : u] = max(row[u], row[last])
                last = u
            elif row[u] > 0:  # the gripper
                last = -1


def _rims(depth: Array, empty: Array, labels: Array) -> Array:
    """The pixels where the background stands out from what is behind it."""
    square = np.ones((5, 5), np.uint8)
    behind = cv2.dilate(np.where(depth > 0, depth, np.abs(empty)), square)
    rims = (depth > NEAREST) & (behind > depth * np.float32(1 + STANDS_OUT)) & (cv2.dilate(labels, square) == 0)
    return rims & (cv2.boxFilter(rims.view(np.uint8), -1, (3, 3), normalize=False) > 2)  # a lone one is noise


def picture_of(frame: Frame, labels: Array) -> Picture:
    camera = frame.camera.subsampled(step := max(1, round(frame.camera.width / WIDTH)))
    depth, labels = np.array(frame.depth[::step, ::step], np.float32), np.array(labels[::step, ::step], np.uint16)
    _fill_shadows(filled := depth.copy(), camera.fx)
    # An object's own holes are at grazing angles: what lies before their nearest neighbours was seen through.
    nearest = cv2.erode(np.where(depth > NEAREST, depth, FAR_AWAY), np.ones((9, 9), np.uint8))
    np.copyto(filled, nearest, where=(labels > 0) & (depth == 0) & (nearest < FAR_AWAY))
    # The background's surfels keep a tool off it more exactly than one noisy image can.
    sigma = frame.sensor.sigma(filled)
    empty = np.where(labels > 0, sigma - filled, filled + 2 * sigma) * (filled > NEAREST)
    holes = np.pad((filled == 0) & (labels == 0), 4, constant_values=True).view(np.uint8)
    cv2.floodFill(wide := cv2.morphologyEx(holes, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8)), None, (0, 0), 2)
    # Whatever makes another hole touches what is around it, and is no deeper than the hole is long.
    closed = (filled == 0) & (wide[4:-4, 4:-4] != 2)
    count, pieces, boxes, _ = cv2.connectedComponentsWithStats(closed.view(np.uint8))
    np.minimum.at(rims := np.full(count, FAR_AWAY), pieces := pieces[closed], nearest[closed])
    fronts = (rims < FAR_AWAY) * rims * (1 - (boxes[:, 2:4].max(axis=1) + RAGGED) / camera.fx)
    empty[closed] = np.maximum(fronts, NEAREST)[pieces]
    rims = _rims(depth, empty, labels)
    # A thin wall's shadow is widened, or it would pass between the points that are looked for.
    shadows = cv2.erode(np.where(rims, depth, FAR_AWAY), np.ones((2 * round(camera.fx * RIM_ANGLE) + 1,) * 2, np.uint8))
    np.copyto(empty, shadows, where=shadows < np.abs(empty))
    v, u = np.divmod(np.flatnonzero(rims)[::2], depth.shape[1])
    return Picture(depth, empty, labels, np.array(camera[:4]), camera.unproject(u, v, depth[v, u]).astype(float))


def _shows(keyframes: Keyframes, index: int, place: Array) -> bool:
    """Whether the gripper leaves that way open."""
    frame, (x, y, z) = keyframes.frames[index], apply(invert(keyframes.poses[index]), place)
    fx, fy, cx, cy, width, height = frame.camera
    depth = frame.depth[int(min(max(y / z * fy + cy, 0), height - 1)), int(min(max(x / z * fx + cx, 0), width - 1))]
    return not 0 < depth <= NEAREST


def best_views(keyframes: Keyframes, place: Array) -> list[int]:
    """Of those that look towards a place from near enough: the latest few, then those from the most different sides."""
    indices = np.array(sorted(keyframes.labels.keys() & keyframes.frames.keys(), reverse=True), int)
    poses = keyframes.poses[indices]
    ranges = np.linalg.norm(towards := place - poses[:, :3, 3], axis=1)
    aim = np.einsum("ij,ij->i", unit(towards), poses[:, :3, 2]) / np.maximum(ranges / FAR_VIEW, 1)
    kept = aim > min(0.8, 0.9 * aim.max(initial=0))
    indices, sides, chosen = indices[kept], towards[kept] / ranges[kept].max(initial=0), list[int]()
    apart = np.ones(len(indices))
    while len(chosen) < MOST_VIEWS and apart.max(initial=0) > SAME_VIEW:
        best = int(np.argmax(apart > min(0.6 * apart.max(), OTHER_SIDE if len(chosen) < LATEST else 1)))
        if _shows(keyframes, indices[best], place):
            chosen.append(int(indices[best]))
            apart = np.minimum(apart, np.linalg.norm(sides - sides[best], axis=1))
        apart[best] = 0
    return chosen


def views_of(pictures: list[Picture], poses: Array, floor: Array) -> Views:
    empty = np.zeros((len(pictures), *np.max([(1, 1), *(each.empty.shape for each in pictures)], axis=0)), np.float32)
    for layer, each in zip(empty, pictures, strict=True):
        layer[: len(each.empty), : each.empty.shape[1]] = each.empty
    lenses = np.array([each.lens for each in pictures], float).reshape(-1, 4)
    return Views(empty, np.linalg.inv(poses), lenses, np.array(floor, float), 9.0)


@inner_kernel
def looked_at(views: Views, x: float, y: float, z: float) -> int:
    """Of several shadows, that of the nearest thing counts."""
    (count, rows, columns), found, least = views.empty.shape, _OUT_OF_SIGHT, 9.0
    for n in range(count):
        T, lens = views.T_camera_world[n], views.lenses[n]
        depth = T[2, 0] * x + T[2, 1] * y + T[2, 2] * z + T[2, 3]
        if depth > NEAREST:
            u = (T[0, 0] * x + T[0, 1] * y + T[0, 2] * z + T[0, 3]) / depth * lens[0] + lens[2] + 0.5
            v = (T[1, 0] * x + T[1, 1] * y + T[1, 2] * z + T[1, 3]) / depth * lens[1] + lens[3] + 0.5
            seen = views.empty[n, int(v), int(u)] if 0 <= u < columns and 0 <= v < rows else 0.0
            if depth < abs(seen):
                return EMPTY
            if seen != 0 and depth - abs(seen) < least:
                found, least = _OBJECTS_SHADOW if seen < 0 else _SHADOW, depth - abs(seen)
    return found


@inner_kernel
def sighted(views: Views, x: float, y: float, z: float) -> int:
    found, (a, b, c, d) = looked_at(views, x, y, z), views.floor
    height = a * x + b * y + c * z + d
    if found == EMPTY:
        return Sighted.EMPTY.value
    if found == _OBJECTS_SHADOW:
        T = views.T_camera_world[0]
        for n in range(5):
            step = FRINGE * (1 - 2 * (n & 1))
            dx, dy, dz = (a, b, c) if n == 4 else (T[n >> 1, 0], T[n >> 1, 1], T[n >> 1, 2])
            if looked_at(views, x + step * dx, y + step * dy, z + step * dz) == EMPTY:
                return Sighted.PRESUMED.value
    elif found == _OUT_OF_SIGHT and height < views.ceiling:
        for n in range(1, int(min(PLUMB, height - PLUMB_STEP) / PLUMB_STEP) + 1):
            found = looked_at(views, x - n * PLUMB_STEP * a, y - n * PLUMB_STEP * b, z - n * PLUMB_STEP * c)
            if found != _OUT_OF_SIGHT:
                return Sighted.PRESUMED.value if found == EMPTY else Sighted.UNKNOWN.value
    return Sighted.UNKNOWN.value


@kernel
def _all_sighted(views: Views, points: Array, presuming: bool) -> Array:
    look = np.empty(len(points), np.uint8)
    for i, (x, y, z) in enumerate(points):
        look[i] = sighted(views, x, y, z) if presuming else looked_at(views, x, y, z)
    return look


def all_sighted(views: Views, points: Array) -> Array:
    """A `Sighted` for each point."""
    return _all_sighted(views, np.ascontiguousarray(points, float), True)


def under_cover(views: Views, place: Array, points: Array, normals: Array) -> Views:
    """A wall near a place that rises out of sight may carry a shelf, above where the space over that place was seen."""
    up, d = views.floor[:3], views.floor[3]
    walls = points[(np.abs(normals @ up) < 0.5) & (points @ up + d > 0.05)]
    cut_off = walls[_all_sighted(views, walls + 2 * PLUMB_STEP * up, False) == _OUT_OF_SIGHT]
    from_above = (unit(np.linalg.inv(views.T_camera_world)[:, :3, 3] - place) @ up > OVERHEAD).any()
    if len(cut_off) < 10 or from_above:
        return views
    column = place + np.arange(0, 1, PLUMB_STEP)[:, None] * up
    seen = column[_all_sighted(views, column, False) == EMPTY]
    return views._replace(ceiling=float(max(np.percentile(cut_off @ up, 20), (seen @ up).max(initial=-9)) + d))
