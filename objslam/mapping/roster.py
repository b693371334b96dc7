"""Which objects are in the map, in the gripper or gone, and what has happened to them since the last snapshot."""

from dataclasses import dataclass, field

import numpy as np

from objslam.core.motion import UnusedMask
from objslam.geometry.arrays import Array
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.mapping.planes import Plane
from objslam.mapping.presses import Presses
from objslam.mapping.reidentification import placed

MAX_ABSENT, MAX_ID = 20, 65535  # a label image has 16 bits


@dataclass
class Roster:
    presses: Presses = field(default_factory=Presses)
    absent: dict[Landmark, int] = field(default_factory=dict)  # each with the last keyframe that showed it
    held: list[Landmark] = field(default_factory=list)
    last_id: int = 0
    reasons: dict[int, str] = field(default_factory=dict)  # why each id left
    unused: list[UnusedMask] = field(default_factory=list)
    relabelled: set[int] = field(default_factory=set)  # keyframes

    def new_id(self, graph: Graph) -> int:
        taken, self.last_id = {x.id for x in (*graph.landmarks, *self.absent, *self.held)}, self.last_id % MAX_ID + 1
        return self.new_id(graph) if self.last_id in taken else self.last_id

    def relabel(self, graph: Graph, index: int, pixels: Array, number: int) -> None:
        graph.labels[index] = np.where(pixels, np.uint16(number), graph.labels[index])
        self.relabelled.add(index)

    def depart(self, graph: Graph, landmark: Landmark, reason: str) -> None:
        """It has left its place, and may turn up again."""
        self.absent[landmark], self.reasons[landmark.id] = max(landmark.observations, default=landmark.since), reason
        graph.landmarks.remove(landmark)
        landmark.detach(graph.poses)
        if len(self.absent) > MAX_ABSENT:
            del self.absent[oldest := next(iter(self.absent))]
            self.presses.forget(oldest)

    def disbelieve(self, graph: Graph, landmark: Landmark, reason: str) -> None:
        """It was never an object."""
        graph.landmarks.remove(landmark)
        self.presses.pass_on(landmark, None)
        self.reasons[landmark.id] = reason
        self.unused += [each._replace(reason=reason) for each in landmark.given]
        for index in landmark.observations:
            self.relabel(graph, index, graph.labels[index] == landmark.id, 0)

    def absorb(self, graph: Graph, kept: Landmark, other: Landmark) -> None:
        """The other's views, votes and presses are the kept one's."""
        graph.landmarks.remove(other)
        self.presses.pass_on(other, kept)
        self.reasons[other.id] = f"it is object {kept.id}"
        kept.names, kept.label = kept.names + other.names, kept.label or other.label
        kept.existence, kept.given = max(kept.existence, other.existence), kept.given or other.given
        for index, observation in other.observations.items():
            self.relabel(graph, index, graph.labels[index] == other.id, kept.id)
            both = index in kept.observations and graph.observation(index, kept.id, kept.ground)
            kept.observations[index] = both or observation

    def place(self, graph: Graph, landmark: Landmark, T_world_object: Array, ground: Plane | None) -> None:
        """Move it, shape and all, and have it in the map."""
        estimate = placed(landmark.estimate, T_world_object, graph.ground_frame(ground, T_world_object[:3, 3]))
        self.presses.move(landmark, estimate.T_world_object @ landmark.estimate.T_object_world)
        landmark.ground, landmark.rests = ground, None
        landmark.jump(estimate, graph.poses)
        self.absent.pop(landmark, None)
        if landmark not in graph.landmarks:
            graph.landmarks.append(landmark)
