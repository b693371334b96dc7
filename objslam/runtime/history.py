"""What a run has gathered so far, in the mapper's frame, and the result that it amounts to."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from objslam.core.frame import Frame, Masks
from objslam.core.motion import Event, UnusedMask
from objslam.core.object_map import ObjectMap
from objslam.core.result import Result
from objslam.core.snapshot import Snapshot
from objslam.geometry.arrays import Array
from objslam.tracking.tracker import Track

MAX_UNUSED = 1000


class Status(NamedTuple):
    state: Literal["tracking", "lost", "relocalised"] = "lost"
    time: float = 0.0  # of the latest frame
    T_world_camera: Array | None = None  # None while lost
    residual_mm: float | None = None  # the median gap between the frame's depth and the map's
    camera: str = "camera"  # that took the frame

    def __str__(self) -> str:
        return self.state if self.residual_mm is None else f"{self.state}, residual {self.residual_mm:.1f} mm"


class State(NamedTuple):
    """The present. It is replaced whole, so any thread may read it."""

    snapshot: Snapshot
    T_map_keyframes: Array  # those that the mapper has yet to see as well
    T_world_map: Array
    anchored: bool  # the world's frame is a robot's
    motions: dict[int, Array]  # by id: how far an object has come since the snapshot
    status: Status
    frames: int
    seconds: dict[str, float]
    free: frozenset[int] = frozenset()  # the ids of the objects that move by themselves

    @property
    def map(self) -> ObjectMap:
        objects = tuple(
            replace(item, T_world_object=self.motions[item.id] @ item.T_world_object)
            if item.id in self.motions
            else item
            for item in self.snapshot.objects
        )
        objects = tuple(replace(item, motion="free") if item.id in self.free else item for item in objects)
        return ObjectMap(objects, self.snapshot.supports, self.snapshot.background).moved(self.T_world_map)


@dataclass
class History:
    """A copy in another process can be kept up with `since` and `extend`."""

    tracks: list[Track] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    unused_masks: list[UnusedMask] = field(default_factory=list)
    keyframes: dict[int, Frame] = field(default_factory=dict)
    labels: dict[int, Array] = field(default_factory=dict)
    dropped: tuple[int, ...] = ()  # keyframes; only in the answer of `since`

    def take(self, snapshot: Snapshot) -> None:
        unused = list(snapshot.unused_masks[: MAX_UNUSED - len(self.unused_masks)])
        self.extend(History([], list(snapshot.events), unused, {}, snapshot.labels, snapshot.dropped))

    def since(self, earlier: "History") -> "History":
        return History(
            self.tracks[len(earlier.tracks) :],
            self.events[len(earlier.events) :],
            self.unused_masks[len(earlier.unused_masks) :],
            {index: frame for index, frame in self.keyframes.items() if index not in earlier.keyframes},
            {index: labels for index, labels in self.labels.items() if earlier.labels.get(index) is not labels},
            tuple(earlier.keyframes.keys() - self.keyframes.keys()),
        )

    def extend(self, later: "History") -> None:
        self.tracks += later.tracks
        self.events += later.events
        self.unused_masks += later.unused_masks
        self.keyframes |= later.keyframes
        self.labels |= later.labels
        for index in later.dropped:
            self.keyframes.pop(index, None)
            self.labels.pop(index, None)

    def paths(self, state: State) -> dict[str, tuple[Array, Array]]:
        """Each camera's times and poses, the first to be tracked first."""
        paths, T_world_keyframes = {}, state.T_world_map @ state.T_map_keyframes
        for name in dict.fromkeys(track.camera for track in self.tracks):
            own = [track for track in self.tracks if track.camera == name]
            poses = T_world_keyframes[[x.keyframe for x in own]] @ np.array([x.T_keyframe_camera for x in own])
            paths[name] = np.array([track.time for track in own]), poses
        return paths

    def poses(self, state: State) -> Array:
        """Of the first camera."""
        return next(iter(self.paths(state).values()))[1] if self.tracks else np.empty((0, 4, 4))

    def masks(self, state: State, index: int) -> Masks:
        """Labels of objects that have left the map stay in the image, without a category."""
        if index not in self.labels:
            return Masks(np.zeros(self.keyframes[index].depth.shape, np.uint16))
        return Masks(self.labels[index], {x.id: x.category for x in state.snapshot.objects if index in x.keyframes})

    def result(self, state: State) -> Result:
        """Its keyframes are numbered afresh, without those that were dropped."""
        paths, object_map, places = self.paths(state), state.map, {index: n for n, index in enumerate(self.keyframes)}
        times, poses = paths.pop(next(iter(paths))) if paths else (np.empty(0), np.empty((0, 4, 4)))
        objects = tuple(
            replace(x, earlier_views={places[i]: T for i, T in (x.earlier_views or {}).items() if i in places})
            for x in object_map.objects
        )
        keyframes = [
            replace(frame, masks=self.masks(state, i), T_world_camera=state.T_world_map @ state.T_map_keyframes[i])
            for i, frame in self.keyframes.items()
        ]
        return Result(
            replace(object_map, objects=objects),
            times,
            poses,
            keyframes,
            state.frames - len(self.tracks),
            [press.moved(state.T_world_map) for press in state.snapshot.presses],
            state.seconds,
            state.anchored,
            state.snapshot.robot_disagreement,
            other_paths=paths,
            events=list(self.events),
            unused_masks=list(self.unused_masks),
        )
