"""How a run is going: its rates, and what its user should hear of at once."""

import logging
import time
from array import array
from collections import deque
from collections.abc import Callable

import numpy as np

from objslam.core.frame import Frame
from objslam.core.result import robot_warning
from objslam.io.sources.feed import Feed
from objslam.io.sources.poses import Poses
from objslam.runtime.history import State, Status

RECENT = 30  # frames
POSELESS_FRAMES = 60
log = logging.getLogger("objslam")


class Monitor:
    def __init__(
        self, feed: Feed | None, poses: Poses | None, on_status: Callable[[Status], object] = lambda status: None
    ) -> None:
        self._on_status = on_status
        self._feed, self._poses, self._status = feed, poses, Status("tracking")
        self._moments: deque[float] = deque(maxlen=RECENT)
        self._latencies = array("f")  # ms from a frame's arrival to its pose
        self.frames = self._poseless = 0
        self._warned = False
        self.problem = ""  # with the robot's poses, while it lasts

    def on_status(self, status: Status) -> None:
        self._on_status(status)
        self._moments.append(time.perf_counter())
        if self._feed:
            if status.T_world_camera is not None:
                self._latencies.append(1000 * (self._moments[-1] - self._feed.arrival))
            if status.state != self._status.state and status.state != "tracking":
                log.info("Frame %d: %s.", self.frames + self._feed.dropped, status)
        self._status = status

    def after(self, frame: Frame, state: State) -> None:
        self.frames += 1
        self._poseless = self._poseless + 1 if frame.T_world_camera is None else 0
        if self._feed and self._poses and self._poseless == POSELESS_FRAMES:
            cause = getattr(getattr(self._poses, "tool", self._poses), "problem", "") or "check its clock"
            self.problem = f"{self._poses.name}: no pose for the last {POSELESS_FRAMES} frames; {cause}."
            log.warning("%s", self.problem)
        elif not self._poseless:
            self.problem = ""
        if self._feed and state.snapshot.robot_disagreement and not self._warned:
            self._warned = True
            log.warning("%s", robot_warning(state.snapshot.robot_disagreement))

    @property
    def rates(self) -> str:
        rate = (len(self._moments) - 1) / max(self._moments[-1] - self._moments[0], 1e-6)
        if not self._feed or not self._latencies:
            return f"{rate:.0f} fps"
        return f"{rate:.0f} fps, latency {max(self._latencies[-RECENT:]):.0f} ms, {self._feed.dropped} dropped"

    @property
    def summary(self) -> str:
        return f"{str(self._status).capitalize()}; {self.rates}"

    @property
    def latency_p99_ms(self) -> float | None:
        return float(np.percentile(self._latencies, 99)) if self._latencies else None
