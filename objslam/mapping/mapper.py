"""The mapper: a keyframe in, a snapshot out. Its work is bounded in iterations, so it is repeatable."""

from itertools import count

import numpy as np

from objslam.config import Config
from objslam.detection.depth_segmenter import segment
from objslam.geometry.arrays import Array
from objslam.geometry.planes import heights
from objslam.mapping.association import associate, divide
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.mapping.life_cycle import find_duplicate, is_ghost
from objslam.mapping.support import measure_support, stand_in_support
from objslam.model.frame import Keyframe, Masks
from objslam.model.snapshot import Snapshot
from objslam.shape.estimate import Estimate, View
from objslam.shape.fitting import Fitter
from objslam.shape.observation import Observation, observe
from objslam.shape.prior import load_prior
from objslam.shape.recognition import GOOD_MISFIT, recognise, with_seen_handle

WINDOW_SCHEDULE = ((1, 250), (0, 400))
FINAL_RAYS, FINAL_LEVELS = 150_000, (1, 0, 0, 0, 0, 0)
FIT_VIEWS = 5
MIN_POINTS, MIN_HEIGHT = 40, 0.008
LOOP_GAP = 8  # keyframes


class Mapper:
    def __init__(self, config: Config) -> None:
        self.config, self.prior, self.graph = config, load_prior(config.shape_prior), Graph(config)
        self._ids = count(1)
        self._labels: list[Array] = []  # each keyframe's masks, by object id
        self._supports: list[Array | None] = []
        self._with_masks: set[int] = set()

    def add(self, keyframe: Keyframe) -> Snapshot:
        graph, index = self.graph, keyframe.index
        graph.add_keyframe(keyframe)
        self._supports.append(measure_support(graph, index, keyframe.frame))
        self._observe(keyframe, self._masks(keyframe))
        in_view = [landmark for landmark in graph.landmarks if index in landmark.observations]
        for landmark in in_view:
            self._reconsider(landmark)
        window = range(max(0, index + 1 - self.config.window), index + 1)
        graph.optimise(window, in_view, WINDOW_SCHEDULE)
        if self._closes_loop(keyframe, in_view):
            graph.solve(range(index + 1), graph.landmarks)
        self._prune()
        return self._snapshot()

    def finish(self) -> Snapshot:
        """Weigh every category again with all that was seen, and optimise the whole graph."""
        graph, cameras = self.graph, range(len(self.graph.poses))
        if cameras:
            graph.solve(cameras, graph.landmarks)
            for landmark in graph.landmarks:
                self._recognise(landmark, thorough=True)
            self._prune()
            rays = max(FINAL_RAYS // max(sum(len(each.observations) for each in graph.landmarks), 1), 200)
            graph.optimise(cameras, graph.landmarks, tuple((level, rays) for level in FINAL_LEVELS))
        return self._snapshot()

    def keyframe_masks(self) -> list[Masks]:
        """Each keyframe's masks, labelled with the ids of the map's objects."""
        names = {landmark.id: landmark.estimate.category for landmark in self.graph.landmarks}
        kept = [np.where(np.isin(labels, list(names)), labels, 0) for labels in self._labels]
        return [Masks(labels, {int(i): names[i] for i in np.unique(labels[labels > 0])}) for labels in kept]

    def _masks(self, keyframe: Keyframe) -> Masks:
        frame, support, config = keyframe.frame, self._supports[keyframe.index], self.config
        if frame.masks is not None:
            return frame.masks
        if support is None or config.detector == "masks":
            return Masks(np.zeros(frame.depth.shape, np.uint8))
        return segment(frame, support, config.depth_noise, config.max_object_range)

    def _observe(self, keyframe: Keyframe, masks: Masks) -> None:
        frame, index, T_world_camera = keyframe.frame, keyframe.index, self.graph.poses[keyframe.index]
        matches = associate(frame, masks.labels, self.graph.landmarks, T_world_camera)
        ids, new = np.zeros(masks.labels.shape, np.uint16), {}
        for label, owners in matches.items():
            mask, category = masks.labels == label, masks.categories.get(label)
            if not owners:
                ids[mask] = number = next(self._ids)
                new[number] = category
            elif len(owners) > 1:
                ids[mask] = divide(frame, mask, owners, T_world_camera)
            else:
                ids[mask] = owners[0].id
                owners[0].labels.update([category] if category else [])
        self._labels.append(ids)
        self._with_masks.update([index] if matches else [])
        for landmark in dict.fromkeys(owner for owners in matches.values() for owner in owners):
            if (observation := self._observation(index, landmark.id)) is not None:
                landmark.observations[index] = observation
        for number, category in new.items():
            if (observation := self._observation(index, number)) is not None and self._is_object(observation):
                fit = recognise(self.prior, self._fitter([View(observation, T_world_camera)]), category)
                self.graph.landmarks.append(Landmark(number, fit.estimate, {index: observation}))
                self.graph.landmarks[-1].labels.update([category] if category else [])

    def _observation(self, index: int, number: int) -> Observation | None:
        frame = self.graph.keyframes[index].frame
        return observe(index, frame, self._labels[index], number, self._supports[index], self.config.depth_noise)

    def _is_object(self, observation: Observation) -> bool:
        points, support = observation.points, self._supports[observation.keyframe]
        if len(points) < MIN_POINTS or np.median(points[:, 2]) > self.config.max_object_range:
            return False
        return support is None or np.percentile(np.abs(heights(support, points)), 90) > MIN_HEIGHT

    def _fitter(self, views: list[View]) -> Fitter:
        T_world_support = self.graph.T_world_support
        if T_world_support is None:
            T_world_support = stand_in_support(self.graph.keyframes[0].frame, self.graph.poses[0])
        return Fitter(views, T_world_support, self.config)

    def _recognise(self, landmark: Landmark, thorough: bool = False) -> None:
        fitter = self._fitter(landmark.views(self.graph.poses, FIT_VIEWS))
        landmark.replace_estimate(recognise(self.prior, fitter, landmark.label, landmark.estimate, thorough).estimate)
        landmark.recognised_with = len(landmark.observations)

    def _reconsider(self, landmark: Landmark) -> None:
        """Search afresh each time the views of an ill-fitting object triple, and look out for a handle."""
        estimate: Estimate = landmark.estimate
        if landmark.misfit > GOOD_MISFIT and len(landmark.observations) >= 3 * landmark.recognised_with:
            self._recognise(landmark)
        elif not estimate.with_handle and self.prior.can_have_handle(estimate.category):
            found = with_seen_handle(estimate, self._fitter(landmark.views(self.graph.poses)[-2:]))
            if found is not estimate:
                landmark.replace_estimate(found)

    def _closes_loop(self, keyframe: Keyframe, in_view: list[Landmark]) -> bool:
        met_again = [sorted(each.observations)[-2] for each in in_view if len(each.observations) > 1]
        earliest = min([*met_again, *(link.other for link in keyframe.links)], default=keyframe.index)
        return keyframe.index - earliest > LOOP_GAP

    def _prune(self) -> None:
        graph = self.graph
        graph.landmarks = [each for each in graph.landmarks if not is_ghost(each, graph, self._with_masks)]
        while pair := find_duplicate(graph):
            kept, merged = sorted(pair, key=lambda landmark: landmark.id)
            graph.landmarks.remove(merged)
            kept.labels += merged.labels
            kept.estimate = pair[0].estimate
            for index in merged.observations:
                self._labels[index][self._labels[index] == merged.id] = kept.id
                kept.observations[index] = self._observation(index, kept.id) or merged.observations[index]
            self._recognise(kept)

    def _snapshot(self) -> Snapshot:
        graph = self.graph
        objects = tuple(landmark.published(graph.poses) for landmark in graph.landmarks)
        return Snapshot(np.array(graph.poses).reshape(-1, 4, 4), objects, graph.T_world_support)
