"""What rests on what."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from objslam.core.background import Background
from objslam.core.map_object import MapObject
from objslam.core.support import Support
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import unit
from objslam.geometry.planes import heights

BACKGROUND = 0  # in `rests_on`, as in a label image
CONTACT = 0.007  # the hidden sides of two things are known to about this
HIDDEN_CONTACT = 0.03  # nothing floats, so failing a contact the nearest thing below counts, this far off
BEARING = 0.3  # the upward part of a normal that can carry weight
OVERHANG = 0.1  # how far a support may reach beyond what was seen of it


def support_under(points: Array, supports: Sequence[Support], tolerance: float) -> int | None:
    """The index of the highest support that the points are above, preferring one that was seen to reach them."""
    found = []
    for index, support in enumerate(supports):
        low = np.partition(heights(support.plane, points), strays := len(points) // 33)[strays]
        if low > -tolerance and (outside := support.outside(points.mean(axis=0))) < 4 * OVERHANG:
            found.append((outside > OVERHANG, low, index))
    return min(found)[2] if found else None


def _lean(upper: MapObject, lower: MapObject, up: Array) -> tuple[float, float]:
    """The least gap at which one's underside meets a side of the other that faces up, and how well it faces up."""
    points, normals = upper.skin
    points = points[(normals @ up < 0) & ((points > lower.box[0]) & (points < lower.box[1])).all(axis=1)]
    if not len(points):
        return np.inf, 0.0
    if (rough := lower.base_distance(points)).min() > HIDDEN_CONTACT + CONTACT:
        return np.inf, 0.0
    gaps = lower.distance(points := points[rough < max(rough.min(), 0) + 2 * CONTACT])
    close = points[gaps < max(gaps.min(), 0) + CONTACT / 2]
    # Where it only gave way to the other, its side says nothing of which is on top.
    shifted = lower.base_distance(
        (close[:: len(close) // 30 + 1, None] + 0.002 * np.vstack([np.eye(3), -np.eye(3)])).reshape(-1, 3)
    )
    facing = unit(np.subtract(*shifted.reshape(-1, 2, 3).swapaxes(0, 1))) @ up
    return float(gaps.min()), float(facing.mean())


def with_rests(
    item: MapObject, others: Sequence[MapObject], supports: Sequence[Support], background: Background, up: Array
) -> MapObject:
    """The object with `rests_on` and `support` filled in."""
    points, normals = item.skin
    support, gaps = support_under(points, supports, HIDDEN_CONTACT / 2), dict[int, float]()
    if support is not None and (gap := heights(supports[support].plane, points).min()) < HIDDEN_CONTACT:
        gaps[BACKGROUND] = gap
    else:
        support, under = None, points[normals @ up < -BEARING]
        gaps[BACKGROUND] = (
            np.abs(background.around(under, HIDDEN_CONTACT).distance(under)).min() if len(under) else np.inf
        )
    for other in others:
        if other.id != item.id and (item.box[0] < other.box[1]).all() and (other.box[0] < item.box[1]).all():
            gap, facing = _lean(item, other, up)
            if facing > BEARING and facing > _lean(other, item, up)[1]:
                gaps[other.id] = gap
    limit = min(max(min(gaps.values(), default=0), 0) + CONTACT, HIDDEN_CONTACT)
    rests_on = tuple(sorted(number for number, gap in gaps.items() if gap < limit))
    return replace(item, rests_on=rests_on, support=support if BACKGROUND in rests_on else None)


def with_loads(objects: Sequence[MapObject]) -> tuple[MapObject, ...]:
    """The objects with `carries` filled in from the others' `rests_on`. Those that have it right are not copied."""
    loads: dict[int, tuple[int, ...]] = {item.id: () for item in objects}
    for item in objects:
        loads |= {number: (*loads[number], item.id) for number in item.rests_on if number in loads}
    return tuple(item if item.carries == loads[item.id] else replace(item, carries=loads[item.id]) for item in objects)
