"""The transform tree of a ROS bag."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array
from objslam.geometry.transforms import invert, rigid
from objslam.io.sources.poses import PoseLog


def stamp_of(message: Any) -> float:
    return float(message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec)


def frame_of(message: Any) -> str:
    return str(message.header.frame_id).lstrip("/")


class Chain(NamedTuple):
    """The edges between two frames, each fixed or a log, and whether it is walked from child to parent."""

    name: str
    edges: list[tuple[Array | PoseLog, bool]]

    @property
    def times(self) -> Array:
        """When its busiest edge was published; empty if nothing on it moves."""
        return max((edge.times for edge, _ in self.edges if isinstance(edge, PoseLog)), key=len, default=np.empty(0))

    def at(self, time: float) -> Array | None:
        T = np.eye(4)
        for edge, upwards in self.edges:
            if (step := edge.at(time) if isinstance(edge, PoseLog) else edge) is None:
                return None
            T = T @ (invert(step) if upwards else step)
        return T


class TransformTree:
    def __init__(self, name: str, messages: Iterable[Any]) -> None:
        self._name, self._parents = name, dict[str, str]()
        self._rows: dict[str, list[list[float]]] = defaultdict(list)
        for each in (transform for message in messages for transform in message.transforms):
            child, t, q = each.child_frame_id.lstrip("/"), each.transform.translation, each.transform.rotation
            if self._parents.setdefault(child, frame_of(each)) == frame_of(each):
                self._rows[child].append([stamp_of(each), t.x, t.y, t.z, q.x, q.y, q.z, q.w])

    def ancestry(self, frame: str) -> list[str]:
        """From the frame to its root."""
        line = [frame]
        while line[-1] in self._parents and self._parents[line[-1]] not in line:
            line.append(self._parents[line[-1]])
        return line

    def chain(self, a: str, b: str) -> Chain | None:
        """What gives `T_a_b`; None if the two are not connected."""
        up, down = self.ancestry(a), self.ancestry(b)
        if up[-1] != down[-1]:
            return None
        edges = [(self._edge(frame), True) for frame in up if frame not in down]
        return Chain(self._name, edges + [(self._edge(frame), False) for frame in down[::-1] if frame not in up])

    def _edge(self, child: str) -> Array | PoseLog:
        """One that never changes is fixed, on whichever topic it came."""
        rows = np.array(self._rows[child])
        fixed = np.ptp(rows[:, 1:], axis=0).max() == 0
        rows = rows[:1] if fixed else rows[np.unique(rows[:, 0], return_index=True)[1]]
        poses = [rigid(R, t) for R, t in zip(Rotation.from_quat(rows[:, 4:]).as_matrix(), rows[:, 1:4], strict=True)]
        return poses[0] if fixed else PoseLog(self._name, rows[:, 0], poses)
