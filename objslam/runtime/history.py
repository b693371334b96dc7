"""What a run has gathered so far, in the mapper's frame, and the result that it amounts to."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from objslam.core.frame import Frame, Masks
from objslam.core.object_map import ObjectMap
from objslam.core.result import Result
from objslam.core.snapshot import Snapshot
from objslam.geometry.arrays import Array
from objslam.geometry.planes import plane_of
from objslam.tracking.tracker import Track


class Status(NamedTuple):
    state: Literal["tracking", "lost", "relocalised"] = "lost"
    time: float = 0.0  # of the latest frame
    T_world_camera: Array | None = None  # None while lost
    residual_mm: float | None = None  # the median gap between the frame's depth and the map's

    def __str__(self) -> str:
        return self.state if self.residual_mm is None else f"{self.state}, residual {self.residual_mm:.1f} mm"


class State(NamedTuple):
    """The present. It is replaced whole, so any thread may read it."""

    snapshot: Snapshot
    T_map_keyframes: Array  # those that the mapper has yet to see as well
    T_world_map: Array
    anchored: bool  # the world's frame is a robot's
    motions: dict[int, Array]  # by id: how far the wrist has carried an object since the snapshot
    status: Status
    frames: int
    seconds: dict[str, float]

    @property
    def map(self) -> ObjectMap:
        objects = [*self.snapshot.objects, *self.snapshot.held]
        for i, item in enumerate(objects):
            if item.id in self.motions:
                objects[i] = replace(item, T_world_object=self.motions[item.id] @ item.T_world_object)
        plane = None if self.snapshot.T_world_support is None else plane_of(self.snapshot.T_world_support)
        return ObjectMap(tuple(sorted(objects, key=lambda item: item.id)), plane).moved(self.T_world_map)


@dataclass
class History:
    """Its lists only grow, so a copy in another process can be kept up with `since` and `extend`."""

    tracks: list[Track] = field(default_factory=list)
    keyframes: list[Frame] = field(default_factory=list)
    labels: list[tuple[int, Array]] = field(default_factory=list)  # by keyframe; a later entry replaces an earlier

    @property
    def lengths(self) -> list[int]:
        return [len(each) for each in vars(self).values()]

    def since(self, lengths: list[int]) -> "History":
        return History(*(each[start:] for each, start in zip(vars(self).values(), lengths, strict=True)))

    def extend(self, later: "History") -> None:
        for mine, theirs in zip(vars(self).values(), vars(later).values(), strict=True):
            mine.extend(theirs)

    def poses(self, state: State) -> Array:
        relative = np.array([track.T_keyframe_camera for track in self.tracks]).reshape(-1, 4, 4)
        return (state.T_world_map @ state.T_map_keyframes)[[track.keyframe for track in self.tracks]] @ relative

    def masks(self, state: State) -> list[Masks]:
        """Labels of objects that have left the map stay in the images, without a category."""
        labels, snapshot = dict(self.labels), state.snapshot
        names = {item.id: item.category for item in (*snapshot.objects, *snapshot.held)}
        return [
            Masks(labels[i], {number: name for number, name in names.items() if i in snapshot.sightings[number]})
            if i in labels
            else Masks(np.zeros(frame.depth.shape, np.uint16))
            for i, frame in enumerate(self.keyframes)
        ]

    def result(self, state: State) -> Result:
        placed = zip(self.keyframes, self.masks(state), state.T_world_map @ state.T_map_keyframes, strict=True)
        return Result(
            state.map,
            np.array([track.time for track in self.tracks]),
            self.poses(state),
            [replace(frame, masks=masks, T_world_camera=T) for frame, masks, T in placed],
            state.frames - len(self.tracks),
            [press.moved(state.T_world_map) for press in state.snapshot.presses],
            state.seconds,
            state.anchored,
            state.snapshot.robot_disagreement,
        )
