"""Whether the robot's poses agree with what the camera sees. A wrong hand-eye transform is the usual cause if not."""

from collections import deque

import numpy as np

from objslam.core.frame import Keyframe
from objslam.geometry.arrays import Array
from objslam.geometry.planes import frame_on, heights, plane_of
from objslam.geometry.transforms import adjoint, apply, invert, log
from objslam.perception.detection.support import support_of

KEPT, SPAN = 40, 5  # keyframes
MIN_PLANES, MIN_PAIRS, MIN_EXPLAINED = 3, 6, 0.6
MAX_PLANE_GAP, MAX_MOTION_GAP = 0.006, 0.005
MIN_LINK_INFORMATION = 1e4  # a link with less is only a copy of the given poses
PATCH = 0.15 * np.array([[1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]])


class RobotCheck:
    def __init__(self) -> None:
        self._seen: list[tuple[int, Array]] = []  # by the camera alone: each keyframe's chain of links, and pose in it
        self._posed: deque[tuple[int, Array, Array]] = deque(maxlen=SPAN + 1)
        self._supports: deque[Array] = deque(maxlen=KEPT)  # T_world_support, as each given pose would have it
        self._rows: deque[Array] = deque(maxlen=KEPT)

    def add(self, keyframe: Keyframe) -> None:
        link, frame = next(iter(keyframe.links), None), keyframe.frame
        if link is None or link.other >= len(self._seen) or np.trace(link.information) < MIN_LINK_INFORMATION:
            chain, T_seen = keyframe.index, np.eye(4)
        else:
            chain, T_seen = self._seen[link.other][0], self._seen[link.other][1] @ link.T_other_camera
        self._seen += [(-i, np.eye(4)) for i in range(len(self._seen) + 1, keyframe.index + 1)] + [(chain, T_seen)]
        if (given := frame.T_world_camera) is None:
            return
        ahead = np.array([0, 0, np.median(frame.depth[::8, ::8][frame.depth[::8, ::8] > 0])])
        if (plane := support_of(frame)) is not None:
            self._supports.append(given @ frame_on(plane, ahead))
        self._posed.append((chain, T_seen, given))
        other_chain, T_other_seen, other_given = self._posed[0]
        if len(self._posed) > SPAN and other_chain == chain:
            # To first order, an error x in the hand-eye transform makes the two motions differ by `jacobian @ x`.
            motion, at_scene = invert(other_given) @ given, np.eye(4)
            at_scene[:3, 3] = -ahead
            jacobian, residual = np.eye(6) - adjoint(invert(motion)), log(invert(T_seen) @ T_other_seen @ motion)
            scale = np.repeat([PATCH[0, 0], 1], 3)[:, None]
            self._rows.append(scale * adjoint(at_scene) @ np.column_stack([jacobian, residual]))

    @property
    def disagreement(self) -> float:
        """In metres, at the scene; 0 while noise could account for it."""
        planes, motions = self._of_supports(), self._of_motions()
        return max(planes * (planes > MAX_PLANE_GAP), motions * (motions > MAX_MOTION_GAP))

    def _of_supports(self) -> float:
        if len(self._supports) < MIN_PLANES:
            return 0.0
        patches = np.array([apply(T, PATCH) for T in self._supports])
        gaps = np.array([np.abs(heights(plane_of(T), patches)).mean(axis=1) for T in self._supports])
        return float(np.sort(gaps, axis=1)[:, (len(gaps) + 1) // 2].min())

    def _of_motions(self) -> float:
        if len(self._rows) < MIN_PAIRS:
            return 0.0
        rows = np.vstack(self._rows)
        explained = rows[:, :6] @ np.linalg.lstsq(rows[:, :6], rows[:, 6], rcond=1e-3)[0]
        systematic = explained @ explained > MIN_EXPLAINED * rows[:, 6] @ rows[:, 6]
        return float(np.sqrt(explained @ explained / len(self._rows))) * bool(systematic)
