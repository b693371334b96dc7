"""The mapper: a keyframe or a press in, a snapshot out. Its work is bounded in iterations, so it is repeatable."""

from dataclasses import replace
from itertools import count

import numpy as np

from objslam.config import Config
from objslam.detection.detectors import make_detector
from objslam.geometry.planes import plane_of
from objslam.geometry.transforms import invert
from objslam.mapping.graph import Graph
from objslam.mapping.intake import Intake
from objslam.mapping.landmark import Landmark
from objslam.mapping.life_cycle import find_duplicate, is_ghost
from objslam.mapping.refinement import refine
from objslam.mapping.support import measure_support, stand_in_support
from objslam.mapping.touch import owner_of, patches
from objslam.model.contact import Contact
from objslam.model.frame import Frame, Keyframe, Link, Masks
from objslam.model.map_object import MapObject
from objslam.model.snapshot import Snapshot
from objslam.shape.estimate import View
from objslam.shape.fitting import FINE, Fitter
from objslam.shape.presses import NO_PRESSES, Presses
from objslam.shape.prior import load_prior
from objslam.shape.recognition import FINE_CELLS, GOOD_MISFIT, ROUGH_CELLS, hull_estimate, recognise, with_seen_handle

WINDOW_SCHEDULE = ((1, 250), (0, 400))
FINAL_RAYS, FINAL_LEVELS = 120_000, (1, 0, 0, 0, 0)
FIT_VIEWS, RUNNING_VIEWS, FINAL_VIEWS = 5, 8, 40
RUNNING_EFFORT, FINAL_EFFORT = (1200, 15), (4000, 50)  # of the neural SDFs: samples an object, and steps
REFINE_EVERY = 10  # keyframes
LOOP_GAP = 8  # keyframes


class Mapper:
    def __init__(self, config: Config) -> None:
        self.config, self.prior, self.graph = config, load_prior(config.shape_prior), Graph(config)
        self.intake = Intake(self.graph, count(1).__next__)
        self._detect = make_detector(config)
        self._presses: list[tuple[Contact, Landmark | None]] = []

    def add(self, keyframe: Keyframe) -> Snapshot:
        graph, index = self.graph, keyframe.index
        graph.add_keyframe(keyframe)
        self.intake.supports.append(measure_support(graph, index, keyframe.frame))
        masks = self._detect(keyframe.frame, self.intake.supports[index])
        for number, category, observation in self.intake.take(index, masks):
            fit = recognise(self.prior, self._fitter([View(observation, graph.poses[index])]), category)
            graph.landmarks.append(Landmark(number, fit.estimate, {index: observation}))
            graph.landmarks[-1].labels.update([category] if category else [])
            graph.landmarks[-1].replace_estimate(fit.estimate, graph.poses)
        in_view = [landmark for landmark in graph.landmarks if index in landmark.observations]
        for landmark in in_view:
            self._reconsider(landmark)
        graph.optimise(range(max(0, index + 1 - self.config.window), index + 1), in_view, WINDOW_SCHEDULE)
        if self._closes_loop(keyframe, in_view):
            graph.solve(range(index + 1), graph.landmarks)
        self._prune()
        if (index + 1) % REFINE_EVERY == 0:
            fresh = [each for each in graph.landmarks if max(each.observations) > index - REFINE_EVERY]
            self._refine(fresh, RUNNING_VIEWS, *RUNNING_EFFORT)
        return self._snapshot()

    def sees_new_object(self, frame: Frame, link: Link) -> bool:
        """Detect on a frame that is not a keyframe."""
        T_world_camera, T_world_support = self.graph.poses[link.other] @ link.T_other_camera, self.graph.T_world_support
        support = None if T_world_support is None else plane_of(invert(T_world_camera) @ T_world_support)
        return self.intake.has_new_object(frame, self._detect(frame, support), T_world_camera, support)

    def touch(self, contacts: list[Contact]) -> Snapshot:
        touched = self._take(contacts)
        if touched:
            self.graph.optimise((), touched, WINDOW_SCHEDULE[-1:])
        self._refine(touched, RUNNING_VIEWS, *RUNNING_EFFORT)
        return self._snapshot()

    def finish(self) -> Snapshot:
        """Weigh every category again with all that was seen and felt, optimise the whole graph, and fit the fields."""
        graph, cameras = self.graph, range(len(self.graph.poses))
        if cameras:
            graph.solve(cameras, graph.landmarks)
            self._assign_presses()
            for landmark in graph.landmarks:
                self._recognise(landmark, thorough=True)
            self._prune()
            self._assign_presses()
            self._settle(cameras, graph.landmarks)
        return self._snapshot()

    def refit_touched(self, earlier: list[Contact], contacts: list[Contact]) -> list[MapObject]:
        """Finish again just the objects that `contacts` are on, under fixed cameras."""
        self._presses += [(contact, None) for contact in earlier]
        self._assign_presses()
        touched = self._take(contacts)
        for landmark in touched:
            self._recognise(landmark, thorough=True)
        self._settle(range(0), touched)
        return [each.published(self.graph.poses, self.graph.T_world_support) for each in touched]

    def keyframe_masks(self) -> list[Masks]:
        """Each keyframe's masks, labelled with the ids of the map's objects."""
        found = []
        for index, labels in enumerate(self.intake.labels):
            names = {each.id: each.estimate.category for each in self.graph.landmarks if index in each.observations}
            kept = np.zeros(np.iinfo(labels.dtype).max + 1, labels.dtype)
            kept[list(names)] = list(names)
            found.append(Masks(kept[labels], names))
        return found

    def presses(self) -> list[Contact]:
        """Every press, with the id of its object or none."""
        return [replace(contact, object_id=owner.id if owner else None) for contact, owner in self._presses]

    def _take(self, contacts: list[Contact]) -> list[Landmark]:
        """Fit objects to their new presses. One that grows into unseen space may then reach more of them."""
        self._presses += [(patch, None) for contact in contacts for patch in patches(contact)]
        touched: list[Landmark] = []
        while gained := self._assign_presses():
            for landmark in gained:
                if landmark.estimate.hull:
                    self._rebuild_hull(landmark, RUNNING_VIEWS, ROUGH_CELLS)
                else:
                    fitter = self._fitter(landmark.views(self.graph.poses, FIT_VIEWS), landmark.presses)
                    refined = fitter.refine(with_seen_handle(landmark.estimate, fitter), ((2, 1200), *FINE))
                    landmark.replace_estimate(refined, self.graph.poses)
            touched += [each for each in gained if each not in touched]
        return touched

    def _settle(self, cameras: range, landmarks: list[Landmark]) -> None:
        rays = max(FINAL_RAYS // max(sum(len(each.observations) for each in landmarks), 1), 200)
        self.graph.optimise(cameras, landmarks, tuple((level, rays) for level in FINAL_LEVELS))
        for landmark in landmarks:
            if landmark.estimate.hull:
                self._rebuild_hull(landmark, FINAL_VIEWS, FINE_CELLS)
                for observation, T_world_camera in landmark.views(self.graph.poses, FIT_VIEWS):  # for its misfit
                    landmark.linearise(observation.keyframe, T_world_camera, 0, 300, self.config)
        self._refine(landmarks, FINAL_VIEWS, *FINAL_EFFORT)

    def _fitter(self, views: list[View], presses: Presses = NO_PRESSES) -> Fitter:
        T_world_support = self.graph.T_world_support
        if T_world_support is None:
            T_world_support = stand_in_support(self.graph.keyframes[0].frame, self.graph.poses[0])
        return Fitter(views, T_world_support, self.config, presses)

    def _recognise(self, landmark: Landmark, thorough: bool = False) -> None:
        fitter = self._fitter(landmark.views(self.graph.poses, FIT_VIEWS), landmark.presses)
        fit = recognise(self.prior, fitter, landmark.label, landmark.estimate, thorough)
        landmark.replace_estimate(fit.estimate, self.graph.poses)
        landmark.recognised_with = len(landmark.observations)

    def _rebuild_hull(self, landmark: Landmark, views: int, cells: int) -> None:
        fitter = self._fitter(landmark.views(self.graph.poses, views), landmark.presses)
        landmark.replace_estimate(
            hull_estimate(self.prior, fitter, landmark.estimate.category, cells), self.graph.poses
        )

    def _refine(self, landmarks: list[Landmark], views: int, samples: int, steps: int) -> None:
        refine(self.graph, landmarks, views, samples, 0 if self.config.code_only else steps)

    def _reconsider(self, landmark: Landmark) -> None:
        """Search afresh each time the views of an ill-fitting object triple; else grow a hull or look for a handle."""
        estimate, seen = landmark.estimate, len(landmark.observations)
        if (estimate.hull or landmark.misfit > GOOD_MISFIT) and seen >= 3 * landmark.recognised_with:
            self._recognise(landmark)
        elif landmark.tie is not None:
            since = sum(index > landmark.tie[0] for index in landmark.observations)
            if since >= min(4, seen / 2):
                self._rebuild_hull(landmark, RUNNING_VIEWS, ROUGH_CELLS)
        elif estimate.lacks_handle:
            found = with_seen_handle(estimate, self._fitter(landmark.views(self.graph.poses)[-2:], landmark.presses))
            if found is not estimate:
                landmark.replace_estimate(found, self.graph.poses)

    def _assign_presses(self) -> list[Landmark]:
        """Find owners for the presses that have none, and return those that gained some."""
        gained = []
        for i, (contact, owner) in enumerate(self._presses):
            if owner not in self.graph.landmarks:
                self._presses[i] = contact, (owner := owner_of(contact, self.graph))
                gained += [owner] if owner and owner not in gained else []
        for landmark in gained:
            landmark.presses = Presses.of([contact for contact, owner in self._presses if owner is landmark])
        return gained

    def _closes_loop(self, keyframe: Keyframe, in_view: list[Landmark]) -> bool:
        met_again = [sorted(each.observations)[-2] for each in in_view if len(each.observations) > 1]
        earliest = min([*met_again, *(link.other for link in keyframe.links)], default=keyframe.index)
        return keyframe.index - earliest > LOOP_GAP

    def _prune(self) -> None:
        graph, intake = self.graph, self.intake
        graph.landmarks = [each for each in graph.landmarks if not is_ghost(each, graph, intake.with_masks)]
        while pair := find_duplicate(graph, intake.joined):
            kept, merged = sorted(pair, key=lambda landmark: landmark.id)
            graph.landmarks.remove(merged)
            kept.labels += merged.labels
            kept.estimate = pair[0].estimate
            for index, observation in merged.observations.items():
                intake.labels[index][intake.labels[index] == merged.id] = kept.id
                kept.observations[index] = intake.observation(index, kept.id) or observation
            self._recognise(kept)

    def _snapshot(self) -> Snapshot:
        graph = self.graph
        objects = tuple(landmark.published(graph.poses, graph.T_world_support) for landmark in graph.landmarks)
        return Snapshot(np.array(graph.poses).reshape(-1, 4, 4), objects, graph.T_world_support)
