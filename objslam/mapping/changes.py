"""A scene that changes: objects that are taken away, moved, nudged or carried."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array
from objslam.geometry.depth import grid_surfels
from objslam.geometry.planes import heights, plane_of
from objslam.geometry.transforms import apply
from objslam.geometry.visibility import Verdict, verdict
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.mapping.relocation import best_placement, middle_of, spun
from objslam.mapping.touch import Touches
from objslam.shapes.estimate import View
from objslam.shapes.fitting import Fitter
from objslam.shapes.placement import Placement

POINTS, MIN_POINTS, MIN_HEIGHT = 300, 20, 0.008
GONE, GONE_SHARE, DISTURBED, DISTURBED_SHARE = 0.7, 0.3, 0.15, 0.05
DARK_CHANCES = 3  # depth sees through glass, so its mask must stay away for this many keyframes
MISFIT_SLACK, MIN_NUDGE, SAME_SIZE = 0.08, 0.006, 0.015
MAX_ABSENT, VIEWS, ENOUGH_SEEN = 30, 4, 0.6
CHANGED_SURFELS, SURFELS = 12, 8000


def differ(graph: Graph, index: int, frame: Frame, T_world_camera: Array) -> bool:
    """Whether something has come or gone between a keyframe and a frame."""
    views = [(graph.keyframes[index].frame, graph.poses[index]), (frame, T_world_camera)]
    for (one, T_one), (other, T_other) in (views, views[::-1]):
        points = apply(T_one, grid_surfels(one.depth, one.camera, SURFELS).points)
        if verdict(points, other.depth, other.camera, T_other, 2 * graph.config.depth_noise)[0] > CHANGED_SURFELS:
            return True
    return False


def _span(landmark: Landmark, poses: list[Array]) -> float:
    points = landmark.world_points(poses)
    return float(np.linalg.norm(points.std(axis=0))) if len(points) else 0.0


class Changes:
    def __init__(self, graph: Graph, touches: Touches, fitter: Callable[[list[View]], Fitter]) -> None:
        self.graph, self._touches, self._fitter = graph, touches, fitter
        self.absent: list[tuple[Landmark, int]] = []  # each with the last keyframe that showed it
        self.held: list[Landmark] = []
        self._disturbed: list[Landmark] = []

    def in_doubt(self, frame: Frame, T_world_camera: Array) -> bool:
        return any(self._doubt(each, frame, T_world_camera) > DISTURBED for each in self.graph.landmarks)

    def take_out_gone(self, index: int) -> None:
        """Before a keyframe's masks are matched."""
        graph, frame, self._disturbed = self.graph, self.graph.keyframes[index].frame, []
        for landmark in list(graph.landmarks):
            doubt = self._doubt(landmark, frame, graph.poses[index])
            landmark.misses = landmark.misses + 1 if doubt > GONE else landmark.misses
            if doubt > GONE and (landmark.has_depth or landmark.misses >= DARK_CHANCES):
                graph.landmarks.remove(landmark)
                last = max(landmark.observations, default=index - 1)
                landmark.detach(graph.poses)
                self.absent = [*self.absent[1 - MAX_ABSENT :], (landmark, last)]
                self._touches.away.add(landmark)
            elif doubt > DISTURBED and landmark.has_depth:
                self._disturbed.append(landmark)

    def follow_nudged(self, index: int) -> None:
        """After they are matched: an object that has shifted by less than its size keeps its mask."""
        poses = self.graph.poses
        for landmark in [each for each in self._disturbed if each in self.graph.landmarks]:
            if (observation := landmark.observations.get(index)) is None:
                continue
            fitter, estimate = self._fitter([View(observation, poses[index])]), landmark.estimate
            seen = apply(poses[index], observation.points)
            shift = seen.mean(axis=0) - landmark.world_points(poses).mean(axis=0) if len(seen) else np.zeros(3)
            up = fitter.T_world_support[:3, 2]
            starts = spun(estimate, middle_of(estimate) + shift - up * (shift @ up), fitter.T_world_support)
            found = best_placement(estimate, fitter, [estimate.T_world_object, *starts])
            corners = apply(estimate.T_object_world @ found.T_world_object, estimate.field.bounds)
            moved = np.linalg.norm(corners - estimate.field.bounds, axis=1).max() > MIN_NUDGE
            if moved and found.misfit < min(landmark.misfit + MISFIT_SLACK, fitter.score(estimate).misfit / 3):
                del landmark.observations[index]
                landmark.detach(poses)
                landmark.observations[index] = observation
                self._place(landmark, found.T_world_object)

    def recognise_moved(self) -> list[tuple[Landmark, Landmark]]:
        """Give an absent object the place of a newcomer that its shape fits. Returns such pairs."""
        graph, pairs = self.graph, []
        for newcomer in [each for each in graph.landmarks if each.observations and not each.past]:
            stage, fits = len(newcomer.observations).bit_length(), []
            for landmark, last in self.absent:
                if last < min(newcomer.observations) and (landmark.id, stage) not in newcomer.unlike:
                    newcomer.unlike.add((landmark.id, stage))
                    if found := self._in_place_of(landmark, newcomer):
                        fits.append((found, landmark))
            if fits:
                found, landmark = min(fits, key=lambda pair: pair[0].cost)
                self.absent = [each for each in self.absent if each[0] is not landmark]
                graph.landmarks[graph.landmarks.index(newcomer)] = landmark
                landmark.observations, landmark.misses = newcomer.observations, 0
                self._place(landmark, found.T_world_object)
                pairs.append((landmark, newcomer))
        return pairs

    def realign(self, landmark: Landmark) -> None:
        """Place a moved object by all its views since. They may show a handle, or the far side, for the first time."""
        poses, seen = self.graph.poses, replace(landmark, past=[])
        fitter = self._fitter(seen.views(poses, VIEWS))
        estimate = landmark.completed(poses, self.graph.T_world_support)
        found = best_placement(estimate, fitter, spun(estimate, middle_of(estimate), fitter.T_world_support))
        self._place(landmark, found.T_world_object @ estimate.T_object_world @ landmark.estimate.T_world_object)

    def hold(self, number: int) -> None:
        for landmark in [each for each in self.graph.landmarks if each.id == number]:
            self.graph.landmarks.remove(landmark)
            landmark.detach(self.graph.poses)
            self.held.append(landmark)
            self._touches.away.add(landmark)

    def release(self, number: int, motion: Array) -> None:
        for landmark in [each for each in self.held if each.id == number]:
            self.held.remove(landmark)
            self.graph.landmarks.append(landmark)
            self._place(landmark, motion @ landmark.estimate.T_world_object)

    def _place(self, landmark: Landmark, T_world_object: Array) -> None:
        self._touches.move(landmark, T_world_object @ landmark.estimate.T_object_world)
        landmark.place(T_world_object, self.graph.poses, self.graph.T_world_support)

    def _in_place_of(self, landmark: Landmark, newcomer: Landmark) -> Placement | None:
        fitter = self._fitter(newcomer.views(poses := self.graph.poses, VIEWS))
        if all(seen.cut_off for seen, _ in fitter.views) and _span(newcomer, poses) < ENOUGH_SEEN * _span(
            landmark, poses
        ):
            return None  # many shapes would fit a sliver
        estimate, plane = landmark.completed(poses, self.graph.T_world_support), plane_of(fitter.T_world_support)
        (old_low, old_top), (new_low, new_top) = (each.height_range(plane) for each in (estimate, newcomer.estimate))
        if abs(old_top - old_low - new_top + new_low) > SAME_SIZE:
            return None
        middle, rise = middle_of(newcomer.estimate), (new_low - old_low) * (abs(new_low - old_low) > SAME_SIZE)
        middle = middle + plane[:3] * (heights(plane, middle_of(estimate)) + rise - heights(plane, middle))
        found = best_placement(estimate, fitter, spun(estimate, middle, fitter.T_world_support))
        if found.misfit > max(landmark.misfit, newcomer.misfit) + MISFIT_SLACK:
            return None
        return found._replace(
            T_world_object=found.T_world_object @ estimate.T_object_world @ landmark.estimate.T_world_object
        )

    def _doubt(self, landmark: Landmark, frame: Frame, T_world_camera: Array) -> float:
        """The share of its surface that the frame sees through; 0 if the frame shows too little to tell."""
        graph = self.graph
        if landmark.has_depth:
            points = landmark.world_points(graph.poses, POINTS)
        else:
            points = middle_of(landmark.estimate) + np.random.default_rng(0).normal(0, 0.01, (MIN_POINTS, 3))
        if graph.T_world_support is not None:
            points = points[heights(plane_of(graph.T_world_support), points) > MIN_HEIGHT]
        found: Verdict = verdict(points, frame.depth, frame.camera, T_world_camera, graph.config.depth_noise)
        if found.seen_through < max(DISTURBED_SHARE * len(points), MIN_POINTS / 2):
            return 0.0
        return found.doubt if found.seen_through > GONE_SHARE * len(points) else min(found.doubt, GONE)
