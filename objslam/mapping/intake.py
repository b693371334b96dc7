"""From a keyframe's masks to observations of old and new landmarks."""

from collections import Counter
from itertools import combinations
from typing import NamedTuple

import numpy as np

from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.planes import heights
from objslam.geometry.threads import on_both_cores
from objslam.geometry.transforms import apply, invert
from objslam.geometry.visibility import Verdict, verdict
from objslam.mapping.association import GATE, associate, divide, gaps
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.shapes.observation import Observation, observe
from objslam.shapes.recognition import GOOD_MISFIT

MIN_HEIGHT = 0.0025
MAX_SIZE = 0.7
MAX_RESTING_GAP, STILL = 0.025, 0.02
SAME_PLACE, ALARMS = 0.06, 3
PART_SHARE = 0.5
LARGE_PART = 0.15  # of the masks on one object


class Sighting(NamedTuple):
    """A mask that is on no known object."""

    id: int
    category: str | None
    observation: Observation


def _middle(observation: Observation, support: Array | None) -> Array:
    """In the camera's frame. Without depth it is taken to stand on the support."""
    if observation.has_depth or support is None:
        return np.asarray(np.median(observation.points, axis=0))
    ray = np.append(np.median(observation.rays.directions[observation.rays.must_stop], axis=0), 1)
    return ray * (support[3] - 0.02) / -(ray @ support[:3])


class Intake:
    """It remembers every keyframe's masks by object id, and how often masks disagreed with the map's division."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.last_id = graph, 0
        self.T_given_world: Array | None = None  # to the frame of the workspace
        self.relabelled: set[int] = set()  # keyframes, since the last snapshot
        self.labels: list[Array] = []
        self.supports: list[Array | None] = []  # the plane in each keyframe's camera
        self._alarms: list[Array] = []  # where frames between keyframes have shown something new
        self.with_masks: set[int] = set()
        self.joined: Counter[tuple[int, int]] = Counter()  # keyframes in which one mask covered both objects

    def take(self, index: int, masks: Masks) -> list[Sighting]:
        """Add the keyframe's observations to the known landmarks, and return the rest."""
        graph, frame = self.graph, self.graph.keyframes[index].frame
        matches = associate(frame, masks.labels, graph.landmarks, graph.poses[index], self.supports[index])
        self._dissolve_merged(masks, matches)
        ids, new = np.zeros(masks.labels.shape, np.uint16), {}
        for label, owners in matches.items():
            mask, category = masks.labels == label, masks.categories.get(label)
            if not owners:
                ids[mask] = self.last_id = self.last_id + 1
                new[self.last_id] = category
            elif len(owners) > 1:
                ids[mask] = divide(frame, mask, owners, graph.poses[index])
                self.joined.update(combinations(sorted(owner.id for owner in owners), 2))
            else:
                ids[mask] = owners[0].id
                owners[0].labels.update([category] if category else [])
        self.labels.append(ids)
        self.relabelled.add(index)
        self.with_masks.update([index] if matches else [])
        matched = list(dict.fromkeys(owner for owners in matches.values() for owner in owners))
        observations = on_both_cores(lambda each: self.observation(index, each.id), matched)
        for landmark, observation in zip(matched, observations, strict=True):
            if observation is not None:
                landmark.observations[index], landmark.misses = observation, 0
        seen = [(number, category, self.observation(index, number)) for number, category in new.items()]
        place = graph.poses[index], self.supports[index]
        sightings = [Sighting(i, name, each) for i, name, each in seen if each and self._is_object(each, *place)]
        for sighting in [each for each in sightings if each.observation.cut_off]:
            self._count_earlier_owners(sighting, index)
        return sightings

    def _count_earlier_owners(self, sighting: Sighting, index: int) -> None:
        """A shaft or a tail may be all that the picture shows of a known object. Earlier masks had it as a part."""
        points = apply(self.graph.poses[index], sighting.observation.points[:200])
        for earlier in range(index) if len(points) else ():
            frame, local = self.graph.keyframes[earlier].frame, apply(invert(self.graph.poses[earlier]), points)
            u, v, in_view = frame.camera.project(local)
            owners = self.labels[earlier][v, u][in_view & (np.abs(frame.depth[v, u] - local[:, 2]) < GATE)]
            if len(owners := owners[owners > 0]) > PART_SHARE * len(points):
                self.joined[int(np.bincount(owners).argmax()), sighting.id] += 1

    def skip(self, index: int) -> None:
        """For a keyframe that there was no time to look at."""
        self.labels.append(np.zeros(self.graph.keyframes[index].frame.depth.shape, np.uint16))

    def relabel(self, index: int, old: int, new: int) -> None:
        self.labels[index] = np.where(self.labels[index] == old, np.uint16(new), self.labels[index])
        self.relabelled.add(index)

    def observation(self, index: int, number: int) -> Observation | None:
        frame, noise = self.graph.keyframes[index].frame, self.graph.config.depth_noise
        return observe(index, frame, self.labels[index], number, self.supports[index], noise)

    def has_new_object(self, frame: Frame, masks: Masks, T_world_camera: Array, support: Array | None) -> bool:
        matches = associate(frame, masks.labels, self.graph.landmarks, T_world_camera, support)
        noise = self.graph.config.depth_noise
        seen = (
            observe(0, frame, masks.labels, label, support, noise) for label, owners in matches.items() if not owners
        )
        new = [each for each in seen if each and self._is_object(each, T_world_camera, support)]
        return any(self._is_news(each, T_world_camera, support) for each in new)

    def _is_news(self, observation: Observation, T_world_camera: Array, support: Array | None) -> bool:
        """A detector repeats its mistakes. Each costs a keyframe, so a place gets few tries until its depth changes."""
        middle = apply(T_world_camera, _middle(observation, support))
        if sum(np.linalg.norm(middle - each) < SAME_PLACE for each in self._alarms) < ALARMS:
            self._alarms.append(middle)
            return True
        return any(each.doubt > 0.5 for each in self._verdicts(apply(T_world_camera, observation.points[:200]))[-1:])

    def _verdicts(self, points_world: Array) -> list[Verdict]:
        """Of the keyframes that show the place of those points, oldest first."""
        graph, noise = self.graph, 2 * self.graph.config.depth_noise
        views = zip((each.frame for each in graph.keyframes), graph.poses, strict=True)
        found = [verdict(points_world, frame.depth, frame.camera, T, noise) for frame, T in views]
        return [each for each in found if sum(each) > len(points_world) / 2]

    def _dissolve_merged(self, masks: Masks, matches: dict[int, list[Landmark]]) -> None:
        """A landmark that most keyframes see as several objects was born of a merged mask: start its parts afresh."""
        for landmark in [each for each in self.graph.landmarks if each.estimate.is_hull or each.misfit > GOOD_MISFIT]:
            parts = [label for label, owners in matches.items() if owners == [landmark]]
            areas = np.array([np.count_nonzero(masks.labels == label) for label in parts] if len(parts) > 1 else [])
            if (areas > LARGE_PART * areas.sum()).sum() > 1:
                landmark.splits += 1
                if landmark.splits > max(1, len(landmark.observations) / 2):
                    self.graph.landmarks.remove(landmark)
                    matches.update({label: [] for label in parts})

    def _is_object(self, observation: Observation, T_world_camera: Array, support: Array | None) -> bool:
        """Not a patch of the support, a piece of the room, or a hand."""
        points = observation.points
        if not observation.has_depth:
            if support is None or observation.cut_off:  # the robot's own arm, too near for depth, looks like that
                return False
        else:
            huge = np.ptp(np.percentile(points, [2, 98], axis=0), axis=0).max() > MAX_SIZE
            flat = support is not None and np.percentile(np.abs(heights(support, points)), 60) < MIN_HEIGHT
            if huge or flat or self._is_passing(observation, T_world_camera, support):
                return False
        return self._in_workspace(apply(T_world_camera, _middle(observation, support)))

    def _in_workspace(self, point_world: Array) -> bool:
        if (box := self.graph.config.workspace) is None or self.T_given_world is None:
            return box is None
        point = apply(self.T_given_world, point_world)
        return bool((point >= box[:3]).all() and (point <= box[3:]).all())

    def _is_passing(self, observation: Observation, T_world_camera: Array, support: Array | None) -> bool:
        """It is where a keyframe saw nothing, and it reaches in from outside the picture or rests on nothing."""
        graph, points = self.graph, observation.points[:200]
        world, floats = apply(T_world_camera, points), False
        if support is not None and (height := heights(support, points)).min() > MAX_RESTING_GAP:
            lowest = world[height < height.min() + 0.01]
            floats = all(gaps(each, lowest).min() > MAX_RESTING_GAP for each in graph.landmarks)
        if not (floats or observation.cut_off):
            return False
        shown = self._verdicts(world)
        # The picture's edge may hide the foot of something that has been put down. That keeps still.
        still = observation.cut_off and len(shown) > 1 and all(each.doubt < STILL for each in shown[-2:])
        return not still and any(each.doubt > 0.5 for each in shown)
