"""The transform tree, as it comes in."""

import threading
from bisect import bisect_left
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from geometry_msgs.msg import Transform

from objslam.frontends.ros.messages import matrix
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import invert
from objslam.io.sources.poses import MAX_POSE_GAP, PoseLog
from objslam.io.sources.tf import frame_of, stamp_of

KEPT = 2000
SAME_STAMP = 1e-6


@dataclass
class _Edge:
    """Messages are kept as they came, since few of a robot's hundreds a second are ever asked for."""

    parent: str
    is_static: bool
    times: deque[float]
    transforms: deque[Transform]
    fixed: Array | None = None

    def at(self, moment: float) -> Array | None:
        if self.is_static:
            self.fixed = matrix(self.transforms[-1]) if self.fixed is None else self.fixed
            return self.fixed
        after = bisect_left(self.times, moment)
        near = range(max(after - 1, 0), min(after + 1, len(self.times)))
        return PoseLog("tf", np.array([self.times[i] for i in near]), [matrix(self.transforms[i]) for i in near]).at(
            moment
        )

    def may_catch_up(self, moment: float) -> bool:
        return not self.is_static and SAME_STAMP < moment - self.times[-1] < MAX_POSE_GAP


class LiveTree:
    """Any thread may use it. Frames whose names start with `own` are this node's, and are left out."""

    def __init__(self, own: str, patience: float) -> None:
        self._own, self._patience = own, patience
        self._edges: dict[str, _Edge] = {}  # by child
        self._changed = threading.Condition()

    def add(self, message: Any, is_static: bool) -> None:
        with self._changed:
            for each in message.transforms:
                child, parent, moment = each.child_frame_id.lstrip("/"), frame_of(each), stamp_of(each)
                t, q = each.transform.translation, each.transform.rotation
                is_rigid = abs(q.x * q.x + q.y * q.y + q.z * q.z + q.w * q.w - 1 + 0 * (t.x + t.y + t.z)) < 0.04
                if not is_rigid or child.startswith(self._own) or parent.startswith(self._own):
                    continue
                edge = self._edges.get(child)
                goes_on = edge and not (is_static or edge.is_static) and edge.parent == parent
                if not (edge and goes_on) or moment < edge.times[-1] - MAX_POSE_GAP:  # or its clock has started again
                    edge = self._edges[child] = _Edge(parent, is_static, deque(maxlen=KEPT), deque(maxlen=KEPT))
                if not edge.times or moment > edge.times[-1]:
                    edge.times.append(moment)
                    edge.transforms.append(each.transform)
            self._changed.notify_all()

    def ancestry(self, frame: str) -> list[str]:
        """From the frame to its root."""
        line = [frame]
        while (edge := self._edges.get(line[-1])) and edge.parent not in line:
            line.append(edge.parent)
        return line

    def link_of(self, frame: str) -> str | None:
        """The nearest frame from there up that a joint moves; None if nothing moves it."""
        return next((each for each in self.ancestry(frame)[:-1] if not self._edges[each].is_static), None)

    def below(self, frame: str) -> list[str]:
        return sorted(each for each in list(self._edges) if frame in self.ancestry(each))

    def at(self, a: str, b: str, moment: float) -> Array | None:
        """`T_a_b`. It waits a little for transforms that are about to come."""
        with self._changed:
            up, down = self.ancestry(a), self.ancestry(b)
            if up[-1] != down[-1]:
                return None
            edges = [(self._edges[frame], True) for frame in up if frame not in down]
            edges += [(self._edges[frame], False) for frame in down[::-1] if frame not in up]
            self._changed.wait_for(lambda: not any(x.may_catch_up(moment) for x, _ in edges), self._patience)
            T = np.eye(4)
            for edge, upwards in edges:
                if (step := edge.at(moment)) is None:
                    return None
                T = T @ (invert(step) if upwards else step)
            return T
