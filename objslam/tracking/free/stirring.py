"""Noticing, at frame rate, that an object of the map has begun to move."""

from collections.abc import Iterable

import numpy as np

from objslam.core.frame import Frame
from objslam.core.map_object import MapObject
from objslam.geometry.arrays import Array

POINTS, ASIDE = 250, 0.003
RESHAPED = 0.008  # metres by which an object's box may change before its points are taken again
LEAST_POINTS, STIRRED = 6, 0.1  # the second is a share of those that were seen


class Watch:
    """One camera's. An object stirs when the camera sees through points of it where it has just seen a surface."""

    def __init__(self) -> None:
        self._items: list[MapObject] = []
        self._samples: dict[int, tuple[Array, Array]] = {}  # each id's box and points
        self._points, self._owners, self._seen = np.empty((0, 3)), np.empty(0, int), np.empty(0, bool)

    def stirred(self, objects: Iterable[MapObject], frame: Frame, before: Frame) -> list[MapObject]:
        """Both frames have poses. The earlier says what was seen, if the objects have changed since."""
        assert frame.T_world_camera is not None and before.T_world_camera is not None
        if (items := list(objects)) != self._items:
            self._items, self._samples = items, {item.id: self._sample(item) for item in items}
            parts = [points for _, points in self._samples.values()]
            self._points = np.vstack([np.empty((0, 3)), *parts])
            self._owners = np.repeat(np.arange(len(parts)), [len(each) for each in parts]).astype(int)
            self._seen = _met(before.sight(self._points, before.T_world_camera).beyond)
        found = frame.sight(self._points, frame.T_world_camera, aside=ASIDE)
        gone, seen = (np.bincount(self._owners, x, len(items)) for x in (self._seen & found.through, self._seen))
        stirred = gone >= np.maximum(STIRRED * seen, LEAST_POINTS)
        self._seen = (_met(found.beyond) | (self._seen & found.in_view & ~found.hidden)) & ~stirred[self._owners]
        return [items[i] for i in np.flatnonzero(stirred)]

    def _sample(self, item: MapObject) -> tuple[Array, Array]:
        """Points that are a little out of date do no harm, since only those count that depth has confirmed."""
        if (had := self._samples.get(item.id)) and np.abs(had[0] - item.box).max() < RESHAPED:
            return had
        return item.box, item.skin[0][:: len(item.skin[0]) // POINTS + 1]


def _met(beyond: Array) -> Array:
    return (beyond != 0) & (np.abs(beyond) < 0.5)
