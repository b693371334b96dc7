"""The mapper: a keyframe or a press in, a snapshot out. Its work is bounded in iterations, so it is repeatable."""

from dataclasses import replace

import numpy as np

from objslam.config import Config
from objslam.core.contact import Contact
from objslam.core.frame import Frame, Keyframe, Link, Masks
from objslam.core.map_object import MapObject
from objslam.core.object_map import ObjectMap
from objslam.core.snapshot import Snapshot
from objslam.geometry.arrays import Array
from objslam.geometry.threads import on_both_cores
from objslam.mapping.changes import Changes, differ
from objslam.mapping.detection import Detection
from objslam.mapping.graph import Graph
from objslam.mapping.intake import Intake
from objslam.mapping.landmark import Landmark
from objslam.mapping.library import Library
from objslam.mapping.life_cycle import find_duplicate, is_ghost
from objslam.mapping.refinement import refine
from objslam.mapping.robot_check import RobotCheck
from objslam.mapping.saved import restore
from objslam.mapping.support import floor_under, measure_support, stand_in_support
from objslam.mapping.touch import Touches
from objslam.shapes.estimate import View
from objslam.shapes.fitting import FINE, Fit, Fitter
from objslam.shapes.presses import NO_PRESSES, Presses
from objslam.shapes.prior import load_prior
from objslam.shapes.recognition import FINE_CELLS, GOOD_MISFIT, ROUGH_CELLS, hull_estimate, recognise, with_seen_handle

WINDOW_SCHEDULE = ((1, 250), (0, 400))
FINAL_RAYS, FINAL_LEVELS = 120_000, (1, 0, 0, 0, 0)
FIT_VIEWS, RUNNING_VIEWS, FINAL_VIEWS = 5, 8, 40
RUNNING_EFFORT, FINAL_EFFORT = (1200, 15), (4000, 50)  # of the neural SDFs: samples an object, and steps
REFINE_EVERY = 10  # keyframes
LOOP_GAP = 8  # keyframes
SAME_VIEW, KEYFRAMES_OF_ONE_VIEW = 0.08, 3


class Mapper:
    def __init__(self, config: Config) -> None:
        self.config, self.prior, self.graph = config, load_prior(config.shape_prior), Graph(config)
        self.intake, self.touches, self._robot = Intake(self.graph), Touches(self.graph), RobotCheck()
        self.changes, self.detection = Changes(self.graph, self.touches, self._fitter), Detection(self.graph)
        self.library = Library(self.graph, self.intake) if config.models else None

    def add(self, *keyframes: Keyframe) -> Snapshot:
        """Only the last is searched for objects. There are several when the mapper has fallen behind a live camera."""
        graph, index = self.graph, keyframes[-1].index
        for keyframe in keyframes:
            graph.add_keyframe(keyframe)
            self._robot.add(keyframe)
            self.intake.supports.append(measure_support(graph, keyframe.index, keyframe.frame))
            if keyframe.index < index:
                self.intake.skip(keyframe.index)
        self._take_masks(index, self.detection.masks(keyframe))
        in_view = [landmark for landmark in graph.landmarks if index in landmark.observations]
        for landmark in in_view:
            self._reconsider(landmark)
        window = range(max(0, min(index + 1 - self.config.window, keyframes[0].index)), index + 1)
        graph.optimise(window, in_view, WINDOW_SCHEDULE)
        if self._closes_loop(keyframe, in_view):
            graph.solve(range(index + 1), graph.landmarks)
        self._prune()
        if (index + 1) % REFINE_EVERY == 0 and not self.config.real_time:
            fresh = [each for each in graph.landmarks if max(each.sightings) > index - REFINE_EVERY]
            self._refine(fresh, RUNNING_VIEWS, *RUNNING_EFFORT)
        return self._snapshot()

    def detect_ahead(self, keyframe: Keyframe) -> None:
        self.detection.start(keyframe)

    def sees_change(self, frame: Frame, link: Link) -> bool:
        """Whether a frame that is not a keyframe shows an object come or gone."""
        graph = self.graph
        T_world_camera = graph.poses[link.other] @ link.T_other_camera
        if self.changes.in_doubt(frame, T_world_camera):
            # A doubt that keyframes from here have not settled must not fill the memory with more.
            here = [i for i, T in enumerate(graph.poses) if np.abs(T - T_world_camera).max() < SAME_VIEW]
            if len(here) < KEYFRAMES_OF_ONE_VIEW or differ(graph, here[-1], frame, T_world_camera):
                return True
        support = graph.support_in(T_world_camera)
        return self.intake.has_new_object(frame, self.detection.now(frame), T_world_camera, support)

    def polish(self) -> Snapshot | None:
        """In a spare moment, fit the correction that is most out of date."""
        stale = [x for x in self.graph.landmarks if x.measurements is None or len(x.sightings) > 1.3 * x.refined_with]
        if not stale:
            return None
        self._refine([min(stale, key=lambda each: each.refined_with)], RUNNING_VIEWS, *RUNNING_EFFORT)
        return self._snapshot()

    def anchor(self, T_given_world: Array) -> None:
        self.intake.T_given_world = T_given_world

    def hold(self, number: int) -> Snapshot:
        self.changes.hold(number)
        return self._snapshot()

    def release(self, number: int, motion: Array) -> Snapshot:
        self.changes.release(number, motion)
        return self._snapshot()

    def restore(self, saved: ObjectMap, keyframes: list[Frame], presses: list[Contact], fit: bool = True) -> Snapshot:
        restore(self.intake, self.prior, saved, keyframes)
        self.touches.add(presses)
        self.touches.assign()
        self._refine(self.graph.landmarks if fit else [], RUNNING_VIEWS, *RUNNING_EFFORT)
        return self._snapshot()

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
            self.touches.assign()
            for landmark in graph.landmarks:
                if landmark.past and landmark.observations:
                    self.changes.realign(landmark)
            self._recognise(graph.landmarks, thorough=True)
            self._prune(final=True)
            self.touches.assign()
            self._settle(cameras, graph.landmarks)
        return self._snapshot()

    def refit_touched(self, contacts: list[Contact]) -> list[MapObject]:
        """Finish again just the objects that `contacts` are on, under fixed cameras."""
        touched = self._take(contacts)
        self._recognise(touched, thorough=True)
        self._settle(range(0), touched)
        return [each.published(self.graph.poses, self.graph.T_world_support) for each in touched]

    def _take_masks(self, index: int, masks: Masks) -> None:
        graph = self.graph
        self.changes.take_out_gone(index)
        sightings = self.intake.take(index, masks)
        fits = on_both_cores(
            lambda new: recognise(self.prior, self._fitter([View(new.observation, graph.poses[index])]), new.category),
            sightings,
        )
        for (number, category, observation), fit in zip(sightings, fits, strict=True):
            graph.landmarks.append(Landmark(number, fit.estimate, {index: observation}, past_misfit=fit.misfit))
            graph.landmarks[-1].labels.update([category] if category else [])
            graph.landmarks[-1].replace_estimate(fit.estimate, graph.poses)
            self._identify(graph.landmarks[-1])
        self.changes.follow_nudged(index)
        for landmark, newcomer in self.changes.recognise_moved():
            for shown in landmark.observations:
                self.intake.relabel(shown, newcomer.id, landmark.id)

    def _take(self, contacts: list[Contact]) -> list[Landmark]:
        """Fit objects to their new presses. One that grows into unseen space may then reach more of them."""
        self.touches.add(contacts)
        touched: list[Landmark] = []
        while gained := self.touches.assign():
            for landmark in gained:
                if landmark.estimate.is_hull:
                    self._rebuild_hull(landmark, RUNNING_VIEWS, ROUGH_CELLS)
                elif not landmark.estimate.known:
                    fitter = self._fitter(landmark.views(self.graph.poses, FIT_VIEWS), landmark.presses)
                    refined = fitter.refine(with_seen_handle(landmark.estimate, fitter), ((2, 1200), *FINE))
                    landmark.replace_estimate(refined, self.graph.poses)
            touched += [each for each in gained if each not in touched]
        return touched

    def _settle(self, cameras: range, landmarks: list[Landmark]) -> None:
        rays = max(FINAL_RAYS // max(sum(len(each.observations) for each in landmarks), 1), 200)
        self.graph.optimise(cameras, landmarks, tuple((level, rays) for level in FINAL_LEVELS))
        for landmark in landmarks:
            if self.library:
                self.library.settle(landmark)
            if landmark.estimate.is_hull:
                self._rebuild_hull(landmark, FINAL_VIEWS, FINE_CELLS)
                present = replace(landmark, past=[]).views(self.graph.poses, FIT_VIEWS)
                for observation, T_world_camera in present:  # for its misfit
                    landmark.linearise(observation.keyframe, T_world_camera, 0, 300, self.config)
        self._refine(landmarks, FINAL_VIEWS, *FINAL_EFFORT)

    def _fitter(self, views: list[View], presses: Presses = NO_PRESSES) -> Fitter:
        T_world_support = self.graph.T_world_support
        if T_world_support is None:
            T_world_support = stand_in_support(self.graph.keyframes[0].frame, self.graph.poses[0])
        return Fitter(views, T_world_support, self.config, presses)

    def _recognise(self, landmarks: list[Landmark], thorough: bool = False) -> None:
        def search(landmark: Landmark) -> Fit:
            return recognise(
                self.prior, self._fitter_of(landmark, FIT_VIEWS), landmark.label, landmark.estimate, thorough
            )

        unknown = [each for each in landmarks if not (each.estimate.known and self._identify(each, thorough))]
        for landmark, fit in zip(unknown, on_both_cores(search, unknown), strict=True):
            was_known = landmark.estimate.known
            landmark.replace_estimate(fit.estimate, self.graph.poses)
            if not was_known:
                self._identify(landmark, thorough)
        for landmark in landmarks:
            landmark.recognised_with = len(landmark.observations)

    def _identify(self, landmark: Landmark, thorough: bool = False) -> bool:
        """Whether it is one of the user's meshes. One from a saved map stays so, even if its file is not given."""
        known = landmark.estimate.known
        if self.library is None or (known and known.name not in self.library.models):
            return known is not None
        if found := self.library.identify(landmark, thorough):
            landmark.replace_estimate(found, self.graph.poses)
        return found is not None

    def _fitter_of(self, landmark: Landmark, views: int) -> Fitter:
        fitter = self._fitter(landmark.views(self.graph.poses, views), landmark.presses)
        return fitter._replace(floor=floor_under(landmark, self.graph))

    def _rebuild_hull(self, landmark: Landmark, views: int, cells: int) -> None:
        hull = hull_estimate(self.prior, self._fitter_of(landmark, views), landmark.estimate.category, cells)
        landmark.replace_estimate(hull, self.graph.poses)

    def _refine(self, landmarks: list[Landmark], views: int, samples: int, steps: int) -> None:
        refine(self.graph, landmarks, views, samples, 0 if self.config.code_only else steps)

    def _reconsider(self, landmark: Landmark) -> None:
        """Search afresh each time the views of an ill-fitting object triple; else grow a hull or look for a handle."""
        estimate, seen = landmark.estimate, len(landmark.observations)
        if landmark.past:  # it keeps the shape that it had, until the end
            if seen.bit_count() == 1:
                self.changes.realign(landmark)
        elif (estimate.hull or self.library or landmark.misfit > GOOD_MISFIT) and seen >= 3 * landmark.recognised_with:
            self._recognise([landmark])
        elif landmark.tie is not None:
            since = sum(index > landmark.tie[0] for index in landmark.observations)
            if since >= min(4, seen / 2):
                self._rebuild_hull(landmark, RUNNING_VIEWS, ROUGH_CELLS)
        elif estimate.lacks_handle:
            found = with_seen_handle(estimate, self._fitter(landmark.views(self.graph.poses)[-2:], landmark.presses))
            if found is not estimate:
                landmark.replace_estimate(found, self.graph.poses)

    def _closes_loop(self, keyframe: Keyframe, in_view: list[Landmark]) -> bool:
        met_again = [sorted(each.observations)[-2] for each in in_view if len(each.observations) > 1]
        earliest = min([*met_again, *(link.other for link in keyframe.links)], default=keyframe.index)
        return keyframe.index - earliest > LOOP_GAP

    def _prune(self, final: bool = False) -> None:
        graph, intake = self.graph, self.intake
        graph.landmarks = [each for each in graph.landmarks if not is_ghost(each, graph, intake.with_masks, final)]
        while pair := find_duplicate(graph, intake.joined):
            kept, merged = sorted(pair, key=lambda landmark: landmark.id)
            graph.landmarks.remove(merged)
            kept.labels += merged.labels
            kept.estimate, kept.past = pair[0].estimate, pair[0].past
            for index, observation in merged.observations.items():
                intake.relabel(index, merged.id, kept.id)
                kept.observations[index] = intake.observation(index, kept.id) or observation
            self._recognise([kept])

    def _snapshot(self) -> Snapshot:
        graph, intake, groups = self.graph, self.intake, (self.graph.landmarks, self.changes.held)
        objects, held = (tuple(each.published(graph.poses, graph.T_world_support) for each in x) for x in groups)
        labels, intake.relabelled = {index: intake.labels[index] for index in intake.relabelled}, set()
        return Snapshot(
            np.array(graph.poses).reshape(-1, 4, 4),
            objects,
            graph.T_world_support,
            held,
            {each.id: each.sightings for group in groups for each in group},
            labels,
            self.touches.published(),
            self._robot.disagreement,
        )
