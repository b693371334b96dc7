"""Second thoughts on a free object, from all its keyframes. They are had beside the tracking, in a thread."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from objslam.config import Config
from objslam.core.map_object import MapObject
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import turn
from objslam.perception.pose.model import Model
from objslam.perception.pose.search import SAME_ANGLE, Search
from objslam.shapes.observation import View

DELAY = 20  # frames after which a replay takes the answer, so that it repeats
CLEARLY = 0.93  # times the cost of the pose so far
Answer = MapObject | Array | None


def better_pose(model: Model, views: list[View], config: Config) -> Array | None:
    """A mesh's first pose came from one side. This is T_object_better, if more sides show that it was a lookalike."""
    search = Search(model, views, config)
    search.keep(np.eye(4)[None])
    before = search.polish()
    search.try_lookalikes()
    if not before.verifies:
        search.attempt(search.grid(), 6)
    best = search.polish()
    return best.T_world_object if best.cost < CLEARLY * before.cost and turn(best.T_world_object) > SAME_ANGLE else None


class Reviewer:
    def __init__(self, real_time: bool) -> None:
        self._real_time, self._thread, self._frames = real_time, ThreadPoolExecutor(1), 0
        self._pending: Future[Answer] | None = None

    @property
    def free(self) -> bool:
        return self._pending is None

    def ask(self, work: Callable[[], Answer]) -> None:
        self._pending, self._frames = self._thread.submit(work), 0

    def forget(self) -> None:
        self._pending = None

    def answer(self) -> Answer:
        """Ask once for each frame."""
        self._frames += 1
        if self._pending is None or not (self._pending.done() if self._real_time else self._frames >= DELAY):
            return None
        done, self._pending = self._pending, None
        return done.result()
