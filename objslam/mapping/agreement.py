"""How well views agree with each other: under the graph's poses, and under the robot's.

A wrong hand-eye transform is the usual cause when the robot's do not.
"""

from collections import deque

import numpy as np

from objslam.core.frame import POSE_SLACK, Frame, Keyframe
from objslam.geometry.arrays import Array
from objslam.geometry.depth import Surfels, grid_surfels, surfels
from objslam.geometry.transforms import adjoint, apply, invert, log, rigid
from objslam.mapping.graph import Graph
from objslam.tracking.pose_noise import SCENE_RANGE

KEPT, SPAN, SURFELS = 40, 5, 1200  # keyframes; keyframes; points
MIN_SHARED, MIN_PAIRS, MIN_MOTIONS, MIN_EXPLAINED = 40, 2, 6, 0.6
WAYS = 1.2  # sets how finely normals are grouped
SAME_SURFACE = 0.1  # metres within which surfaces that face one way are taken to be one
SLACKS, MAX_SLACK = 2.0, 0.015  # gaps in a slack
ASIDE, MAX_ASIDE = 6.0, 0.03  # gaps are medians across surfaces: the worst slides along them are this much larger
MAX_GAP, MAX_MOTION_GAP, SCENE_RADIUS = 0.008, 0.005, 0.15


def view_gap(seen: Surfels, other: Frame, T_other_camera: Array) -> float | None:
    """How far one view's surfels are from the surfaces of another; None if they share too few.

    It is the median for those that face one way, where that is worst: a large plane would hide a slide along itself.
    """
    points, normals = apply(T_other_camera, seen.points), seen.normals @ T_other_camera[:3, :3].T
    sight = other.sight(points, np.eye(4))
    there = surfels(other.depth, other.camera, sight.u, sight.v)
    gaps, parallel = (
        np.abs(((there.points - points) * there.normals).sum(axis=1)),
        (there.normals * normals).sum(axis=1),
    )
    shared = sight.in_view & (there.support > 0.6) & (sight.through | ((parallel > 0.9) & (gaps < SAME_SURFACE)))
    ways = (np.rint(seen.normals[shared] * WAYS) @ [1, 10, 100]).astype(int)
    large = [way for way, count in zip(*np.unique(ways, return_counts=True), strict=True) if count >= MIN_SHARED]
    return max((float(np.median(gaps[shared][ways == way])) for way in large), default=None)


def _offset(graph: Graph) -> float:
    """By how much the graph moves the scene in every wrist view alike, if that stands out of the scatter."""
    frames = [
        (graph.frame(index), graph.poses[index]) for index in list(graph.poses)[-KEPT:] if index >= graph.restored
    ]
    errors = [
        invert(x.T_world_camera) @ T for x, T in frames if x.T_world_camera is not None and x.sensor.mount == "wrist"
    ]
    if len(errors) < MIN_MOTIONS:
        return 0.0
    shifts = np.array(errors)[:, :3] @ [0, 0, SCENE_RANGE, 1] - [0, 0, SCENE_RANGE]
    shared = float(np.linalg.norm(shifts.mean(axis=0)))
    return shared * bool(shared > 3 * np.linalg.norm(shifts.std(axis=0)) / np.sqrt(len(shifts)))


class Agreement:
    def __init__(self) -> None:
        self._gaps, self._given_gaps = deque[float](maxlen=KEPT), deque[float](maxlen=KEPT)
        self._seen: dict[
            int, tuple[int, Array]
        ] = {}  # by the camera alone: each keyframe's chain of links, and its pose
        self._posed: deque[tuple[int, Array, Array]] = deque(maxlen=SPAN + 1)
        self._rows: deque[Array] = deque(maxlen=KEPT)

    @property
    def slack(self) -> float:
        return float(np.clip(SLACKS * np.median(self._gaps or [0]), POSE_SLACK, MAX_SLACK))

    @property
    def aside(self) -> float:
        return min(ASIDE * float(np.median(self._gaps or [0])), MAX_ASIDE)

    def disagreement(self, graph: Graph) -> float:
        """Of the given poses, in metres at the scene; 0 while noise could account for it."""
        gap = float(np.median(self._given_gaps)) if len(self._given_gaps) >= MIN_PAIRS else 0.0
        drift = max(self._drift(), _offset(graph))
        return max(gap * (gap > MAX_GAP), drift * (drift > MAX_MOTION_GAP))

    def add(self, keyframe: Keyframe, graph: Graph) -> None:
        frame, index, given = keyframe.frame, keyframe.index, keyframe.frame.T_world_camera
        if not len((seen := grid_surfels(frame.depth, frame.camera, SURFELS)).points):
            return
        seen = Surfels(
            *(
                column[seen.points[:, 2] <= max(graph.config.max_object_range, seen.points[:, 2].min())]
                for column in seen
            )
        )
        ahead = np.array([0, 0, np.median(seen.points[:, 2])])
        # The view that is furthest round shows an error best.
        others = [i for i in graph.facing(apply(graph.poses[index], ahead)) if i < index][-3 * SPAN :]
        for other in sorted(others, key=lambda i: np.trace(graph.poses[i][:3, :3].T @ graph.poses[index][:3, :3])):
            if (gap := view_gap(seen, graph.frame(other), invert(graph.poses[other]) @ graph.poses[index])) is not None:
                self._gaps.append(gap)
                if given is not None and (T_other := graph.frame(other).T_world_camera) is not None:
                    self._given_gaps.append(view_gap(seen, graph.frame(other), invert(T_other) @ given) or gap)
                break
        self._follow(keyframe, ahead)
        self._seen = {i: each for i, each in self._seen.items() if i > index - KEPT}

    def _follow(self, keyframe: Keyframe, ahead: Array) -> None:
        """A table's surface hides a slide along it, but the camera's own path does not."""
        link, chain, T_seen = next(iter(keyframe.links), None), keyframe.index, np.eye(4)
        if link and link.other in self._seen and link.measured:
            chain, T_seen = self._seen[link.other][0], self._seen[link.other][1] @ link.T_other_camera
        self._seen[keyframe.index] = chain, T_seen
        if (given := keyframe.frame.T_world_camera) is None or keyframe.frame.sensor.mount == "fixed":
            return
        self._posed.append((chain, T_seen, given))
        other_chain, T_other_seen, other_given = self._posed[0]
        if len(self._posed) > SPAN and other_chain == chain:
            # To first order, an error x in the hand-eye transform makes the two motions differ by `jacobian @ x`.
            motion = invert(other_given) @ given
            jacobian, residual = np.eye(6) - adjoint(invert(motion)), log(invert(T_seen) @ T_other_seen @ motion)
            scale = np.repeat([SCENE_RADIUS, 1], 3)[:, None]
            self._rows.append(scale * adjoint(rigid(None, -ahead)) @ np.column_stack([jacobian, residual]))

    def _drift(self) -> float:
        if len(self._rows) < MIN_MOTIONS:
            return 0.0
        rows = np.vstack(self._rows)
        explained = rows[:, :6] @ np.linalg.lstsq(rows[:, :6], rows[:, 6], rcond=1e-3)[0]
        systematic = explained @ explained > MIN_EXPLAINED * rows[:, 6] @ rows[:, 6]
        return float(np.sqrt(explained @ explained / len(self._rows))) * bool(systematic)
