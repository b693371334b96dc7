"""From a keyframe's masks to observations of old and new landmarks."""

from collections import Counter
from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.planes import heights
from objslam.mapping.association import associate, divide
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.model.frame import Frame, Masks
from objslam.shape.observation import Observation, observe

MIN_HEIGHT = 0.0025
MAX_SIZE = 0.7
LARGE_PART = 0.15  # of the masks on one object


class Sighting(NamedTuple):
    """A mask that is on no known object."""

    id: int
    category: str | None
    observation: Observation


class Intake:
    """It remembers every keyframe's masks by object id, and how often masks disagreed with the map's division."""

    def __init__(self, graph: Graph, next_id: Callable[[], int]) -> None:
        self.graph, self._next_id = graph, next_id
        self.labels: list[Array] = []
        self.supports: list[Array | None] = []  # the plane in each keyframe's camera
        self.with_masks: set[int] = set()
        self.joined: Counter[tuple[int, int]] = Counter()  # keyframes in which one mask covered both objects

    def take(self, index: int, masks: Masks) -> list[Sighting]:
        """Add the keyframe's observations to the known landmarks, and return the rest."""
        graph, frame = self.graph, self.graph.keyframes[index].frame
        matches = associate(frame, masks.labels, graph.landmarks, graph.poses[index])
        self._dissolve_merged(masks, matches)
        ids, new = np.zeros(masks.labels.shape, np.uint16), {}
        for label, owners in matches.items():
            mask, category = masks.labels == label, masks.categories.get(label)
            if not owners:
                ids[mask] = number = self._next_id()
                new[number] = category
            elif len(owners) > 1:
                ids[mask] = divide(frame, mask, owners, graph.poses[index])
                self.joined.update(combinations(sorted(owner.id for owner in owners), 2))
            else:
                ids[mask] = owners[0].id
                owners[0].labels.update([category] if category else [])
        self.labels.append(ids)
        self.with_masks.update([index] if matches else [])
        for landmark in dict.fromkeys(owner for owners in matches.values() for owner in owners):
            if (observation := self.observation(index, landmark.id)) is not None:
                landmark.observations[index] = observation
        seen = [(number, category, self.observation(index, number)) for number, category in new.items()]
        return [
            Sighting(i, name, each) for i, name, each in seen if each and self._is_object(each, self.supports[index])
        ]

    def observation(self, index: int, number: int) -> Observation | None:
        frame, noise = self.graph.keyframes[index].frame, self.graph.config.depth_noise
        return observe(index, frame, self.labels[index], number, self.supports[index], noise)

    def has_new_object(self, frame: Frame, masks: Masks, T_world_camera: Array, support: Array | None) -> bool:
        matches, noise = (
            associate(frame, masks.labels, self.graph.landmarks, T_world_camera),
            self.graph.config.depth_noise,
        )
        seen = (
            observe(0, frame, masks.labels, label, support, noise) for label, owners in matches.items() if not owners
        )
        return any(each and self._is_object(each, support) for each in seen)

    def _dissolve_merged(self, masks: Masks, matches: dict[int, list[Landmark]]) -> None:
        """A landmark that most keyframes see as several objects was born of a merged mask: start its parts afresh."""
        for landmark in list(self.graph.landmarks):
            parts = [label for label, owners in matches.items() if owners == [landmark]]
            areas = np.array([np.count_nonzero(masks.labels == label) for label in parts] if len(parts) > 1 else [])
            if (areas > LARGE_PART * areas.sum()).sum() > 1:
                landmark.splits += 1
                if landmark.splits > max(1, len(landmark.observations) / 2):
                    self.graph.landmarks.remove(landmark)
                    matches.update({label: [] for label in parts})

    @staticmethod
    def _is_object(observation: Observation, support: Array | None) -> bool:
        """Not a patch of the support, nor a piece of the room."""
        points = observation.points
        if not observation.has_depth:
            return support is not None
        if np.ptp(np.percentile(points, [2, 98], axis=0), axis=0).max() > MAX_SIZE:
            return False
        return support is None or bool(np.percentile(np.abs(heights(support, points)), 60) > MIN_HEIGHT)
