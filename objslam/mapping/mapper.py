"""The mapper: a keyframe or a press in, a snapshot out. Its work is bounded in iterations, so it is repeatable.

It owns the graph. The functions of this package are lent it for one call, and keep nothing.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from objslam.config import Config
from objslam.core.background import VOXEL, Background
from objslam.core.contact import Contact
from objslam.core.frame import Frame, Keyframe, Link
from objslam.core.map_object import MapObject
from objslam.core.object_map import ObjectMap
from objslam.core.snapshot import Difference
from objslam.geometry.arrays import Array
from objslam.geometry.threads import on_both_cores
from objslam.geometry.transforms import apply, invert
from objslam.mapping import existence
from objslam.mapping.agreement import Agreement
from objslam.mapping.association import Association
from objslam.mapping.background import forget_false_planes, measure_planes, with_keyframe, without_objects
from objslam.mapping.changes import realign, recognise_moved
from objslam.mapping.detection import Detection
from objslam.mapping.graph import Graph
from objslam.mapping.intake import take_masks
from objslam.mapping.landmark import Landmark
from objslam.mapping.modelling import FIT_VIEWS, RUNNING_VIEWS, Modeller, add_detail, complete_again, fit_to_presses
from objslam.mapping.planes import Plane, ground_under, plane_in
from objslam.mapping.pruning import superseded
from objslam.mapping.publishing import Publishing
from objslam.mapping.roster import Roster
from objslam.mapping.saved import restore
from objslam.mapping.screening import differ, middle_of, objection
from objslam.mapping.strays import take_strays
from objslam.shapes.observation import View, observe
from objslam.tracking.pose_noise import SCENE_RANGE, PoseNoise, measured_noise

WINDOW_SCHEDULE = ((1, 250), (0, 400))
FINAL_RAYS, FINAL_LEVELS = 120_000, (1, 0, 0, 0, 0)
RUNNING_EFFORT, FINAL_EFFORT = (RUNNING_VIEWS, 1200, 15), (40, 4000, 50)  # of the neural SDFs: views, samples, steps
REFINE_EVERY, LOOP_GAP, LOOP_SHARE = 10, 8, 0.1  # keyframes; keyframes; of all keyframes, between two loop closures
SAME_PLACE, ALARMS = 0.06, 3


class Mapper:
    def __init__(self, config: Config) -> None:
        self.config, self.graph, self.roster, self._modeller = (
            config,
            Graph(config, PoseNoise.stated(config)),
            Roster(),
            Modeller(config),
        )
        self.detection, self._agreement, self._publishing = Detection(config), Agreement(), Publishing()
        self._background, self._taken_in = Background(), dict[int, tuple[Array, Array | None]]()  # pose, passing pixels
        self._T_given_world: Array | None = None
        self._alarms: deque[Array] = deque(maxlen=300)  # where frames between keyframes have shown a change
        self._dropped, self._closed_at = list[int](), 0

    def add(self, *keyframes: Keyframe) -> Difference:
        """Only each camera's last is searched for objects. There are several when a live mapper has fallen behind."""
        graph, last = self.graph, {each.frame.sensor.name: each.index for each in keyframes}
        for keyframe in keyframes:
            graph.add_keyframe(keyframe)
            if keyframe.index in last.values():
                self._take(keyframe, list(graph.poses)[-max(self.config.window, len(keyframes)) :])
        if keyframes[-1].index % REFINE_EVERY == REFINE_EVERY - 1 and not self.config.real_time:
            fresh = [each for each in graph.landmarks if max(each.keyframes) > keyframes[-1].index - REFINE_EVERY]
            add_detail(fresh, graph, *RUNNING_EFFORT)
        return self._snapshot()

    def detect_ahead(self, keyframe: Keyframe) -> None:
        self.detection.start(keyframe)

    def sees_change(self, frame: Frame, link: Link) -> str | None:
        """The name of its camera, if a frame that is not a keyframe shows an object come, go or move."""
        graph, link, masks = self.graph, self.graph.anchored(link), self.detection.now(frame)
        T, places = graph.poses[link.other] @ link.T_other_camera, []
        seen = Association(graph, frame, masks.labels, T)
        places += [
            x.estimate.middle for x, look in seen.looks.items() if look.doubt > existence.DISTURBED or look.changed
        ]
        for label, match in seen.assign(list(seen.looks)).items():
            if not match.owners or existence.fresh_share(match.owners[0], match.points, graph) > existence.DISTURBED:
                ground = plane_in(match.ground, T)
                observation = observe(max(graph.poses) + 1, frame, masks.labels, label, ground)
                if observation and not self._objection(
                    View(observation, T), masks.labels == label, match.ground, frame
                ):
                    places.append(apply(T, middle_of(observation, ground)))
        # A detector repeats its mistakes. Each costs a keyframe, so a place gets few tries until its depth changes.
        untried = [x for x in places if sum(np.linalg.norm(x - alarm) < SAME_PLACE for alarm in self._alarms) < ALARMS]
        if places and not untried and differ(graph.frame(link.other), graph.poses[link.other], frame, T, graph.slack):
            self._alarms.clear()
            untried = places
        self._alarms += untried
        return frame.sensor.name if untried else None

    def polish(self) -> Difference | None:
        """In a spare moment, fit the correction that is most out of date."""
        if not (stale := [each for each in self.graph.landmarks if len(each.keyframes) > 1.3 * each.detail.views]):
            return None
        add_detail([min(stale, key=lambda each: each.detail.views)], self.graph, *RUNNING_EFFORT)
        return self._snapshot()

    def anchor(self, T_given_world: Array) -> None:
        self._T_given_world = T_given_world

    def hold(self, number: int) -> Difference:
        """A keyframe that was still on its way may have found its place empty, or merged it into another."""
        for landmark in [each for each in self.graph.landmarks if each.id == number]:
            self.roster.depart(self.graph, landmark, "")
        for landmark in [each for each in self.roster.absent if each.id == number]:
            del self.roster.absent[landmark]
            self.roster.held.append(landmark)
        return self._snapshot()

    def release(self, number: int, motion: Array, views: Sequence[View] = ()) -> Difference:
        """`views` are those that were had of it on the way, placed around where it was."""
        for landmark in [each for each in self.roster.held if each.id == number]:
            T, landmark.since = motion @ landmark.estimate.T_world_object, max(self.graph.poses)
            self.roster.held.remove(landmark)
            landmark.glimpse(views)
            middle = apply(motion, landmark.estimate.middle)[None]
            self.roster.place(self.graph, landmark, T, ground_under(middle, self.graph.supports))
            add_detail([landmark] * bool(views), self.graph, *RUNNING_EFFORT)
        return self._snapshot()

    def lose(self, number: int, left_behind: bool) -> Difference:
        """It is not in the hand after all. Either it never moved, or it may turn up anywhere."""
        for landmark in [each for each in self.roster.held if each.id == number]:
            self.roster.held.remove(landmark)
            if left_behind:
                landmark.moves -= 1
                self.roster.place(self.graph, landmark, landmark.estimate.T_world_object, landmark.ground)
            else:
                self.roster.absent[landmark] = max(self.graph.poses)
                self.roster.reasons[number] = "it is neither in the hand nor where it lay"
        return self._snapshot()

    def restore(self, saved: ObjectMap, keyframes: list[Frame], presses: list[Contact], fit: bool = True) -> Difference:
        graph, roster = self.graph, self.roster
        restore(saved, keyframes, self._modeller.prior, graph)
        roster.last_id = max([*(int(labels.max()) for labels in graph.labels.values()), *(x.id for x in saved.objects)])
        roster.relabelled, self._background = set(graph.labels), saved.background
        self._taken_in = {index: (T, None) for index, T in graph.poses.items()}
        if not saved.background.tiles:
            self._rebuild_background()
        roster.presses.add([each for each in presses if each.object_id is not None], graph, {})
        roster.presses.assign(graph)
        roster.presses.keep_unowned([each for each in presses if each.object_id is None])
        add_detail(graph.landmarks if fit else [], graph, *RUNNING_EFFORT)
        answer = self._snapshot()
        return replace(answer, rest=replace(answer.rest, events=()))

    def touch(self, contacts: list[Contact], motions: dict[int, Array]) -> Difference:
        """`motions` has how far each attached object had been carried, by id."""
        carried = {each: motions[each.id] for each in self.roster.held if each.id in motions}
        self.roster.presses.add(contacts, self.graph, carried)
        if touched := self._fit_touched():
            self.graph.optimise((), touched, WINDOW_SCHEDULE[-1:])
        add_detail(touched, self.graph, *RUNNING_EFFORT)
        return self._snapshot()

    def finish(self) -> Difference:
        """Weigh every category again with all that was seen and felt, optimise the whole graph, and fit the fields."""
        graph, roster = self.graph, self.roster
        if cameras := list(graph.poses):
            graph.noise = measured_noise(graph.keyframes, cameras, self.config)
            graph.solve(cameras, graph.landmarks)
            roster.presses.assign(graph)
            for landmark in graph.landmarks:
                landmark.unlike.clear()
                if not landmark.past and landmark.existence < 2 * existence.SURE_MASK:
                    landmark.existence += existence.earlier_votes(landmark, graph)
            recognise_moved(list(graph.landmarks), graph, roster)
            for landmark in [each for each in graph.landmarks if each.past and each.observations]:
                realign(landmark, graph, roster)
            forget_false_planes(graph.landmarks, graph, final=True)
            self._modeller.recognise(graph.landmarks, graph, thorough=True)
            count = len(graph.landmarks)
            self._prune(list(graph.landmarks), final=True)
            if len(graph.landmarks) < count:
                self._rebuild_background()
            self._take_strays(without_objects(self._background, graph.landmarks, graph))
            roster.presses.assign(graph)
            self._settle(cameras, graph.landmarks)
            shifts = (
                apply(invert(T) @ graph.poses[i], np.array([0, 0, 1.0])) - [0, 0, 1]
                for i, (T, _) in self._taken_in.items()
            )
            if max(map(np.linalg.norm, shifts), default=0) > VOXEL / 2:
                self._rebuild_background()
            self._background = without_objects(self._background, graph.landmarks, graph)
        return self._snapshot()

    def refit_touched(self, contacts: list[Contact]) -> list[MapObject]:
        """Finish again just the objects that `contacts` are on, under fixed cameras."""
        self.roster.presses.add(contacts, self.graph, {})
        self._modeller.recognise(touched := self._fit_touched(), self.graph, thorough=True)
        self._settle([], touched)
        objects = self._publishing.objects(self.graph, [], self._background)
        return [item for item in objects if item.id in {each.id for each in touched}]

    def _take(self, keyframe: Keyframe, window: list[int]) -> None:
        graph, roster, index, masks = self.graph, self.roster, keyframe.index, self.detection.masks(keyframe)
        graph.slack, graph.aside = self._agreement.slack, self._agreement.aside
        if keyframe.frame.T_world_camera is not None and index and not any(link.measured for link in keyframe.links):
            graph.slack = np.hypot(graph.slack, 3 * np.hypot(graph.noise.position, SCENE_RANGE * graph.noise.rotation))
        if index % REFINE_EVERY == REFINE_EVERY - 1:
            graph.noise = measured_noise(graph.keyframes, list(graph.poses)[-4 * REFINE_EVERY :], self.config)
        measure_planes(index, masks.labels, graph)
        for landmark in take_masks(index, masks, graph, roster, self._modeller.prior, self._objection):
            self._modeller.identify(landmark, graph)
        recognise_moved([each for each in graph.landmarks if index in each.observations], graph, roster)
        in_view = [landmark for landmark in graph.landmarks if index in landmark.observations]
        for landmark in in_view:
            if not landmark.past:
                self._modeller.reconsider(landmark, graph)
            elif len(landmark.observations).bit_count() == 1:  # it keeps the shape that it had, until the end
                realign(landmark, graph, roster)
        graph.optimise(window, in_view, WINDOW_SCHEDULE)
        if self._closes_loop(keyframe, in_view):
            graph.solve(list(graph.poses), graph.landmarks)
        self._agreement.add(keyframe, graph)
        graph.slack = self._agreement.slack
        self._prune(near := graph.before(graph.poses[index]))
        forget_false_planes(near, graph)
        self._taken_in[index] = graph.poses[index], masks.passing
        unmasked = [each for each in near if each in graph.landmarks and index not in each.observations]
        self._background = without_objects(
            with_keyframe(self._background, index, masks.passing, graph), unmasked, graph
        )
        if index % REFINE_EVERY == REFINE_EVERY - 1:
            ahead = apply(graph.poses[index], np.array([[0, 0, SCENE_RANGE]]))
            self._take_strays(self._background.around(ahead, SCENE_RANGE))
        for old in superseded(graph, graph.landmarks + roster.held, index):
            graph.drop_keyframe(old, index)
            self._taken_in.pop(old, None)
            self._dropped.append(old)

    def _take_strays(self, background: Background) -> None:
        """Only behind a detector that keeps robots and people out. What a user leaves unmasked is meant to be."""
        if {x is not None for index, (_, x) in self._taken_in.items() if index >= self.graph.restored} == {True}:
            found = take_strays(background, self.graph, self.roster, self._modeller.prior, self._objection)
            self._modeller.recognise(found, self.graph)
            self._background = without_objects(self._background, found, self.graph)

    def _objection(self, view: View, mask: Array, ground: Plane | None, frame: Frame | None = None) -> str | None:
        frame, plane = frame or self.graph.frame(view.observation.keyframe), plane_in(ground, view.T_world_camera)
        return objection(view, frame, mask, plane, self.graph, self._background, self._T_given_world)

    def _fit_touched(self) -> list[Landmark]:
        """Fit objects to their new presses. One that grows into unseen space may then reach more of them."""
        touched: list[Landmark] = []
        while gained := self.roster.presses.assign(self.graph):
            for landmark in gained:
                fit_to_presses(landmark, self.graph)
            touched += [each for each in gained if each not in touched]
        return touched

    def _settle(self, cameras: list[int], landmarks: list[Landmark]) -> None:
        def rebuild(landmark: Landmark) -> None:
            complete_again(landmark, graph, FINAL_EFFORT[0], finely=True)
            for seen, T in landmark.views(graph.poses, FIT_VIEWS, with_past=False):  # for its misfit
                landmark.linearise(seen.keyframe, T, 0, 300, self.config)

        graph, rays = self.graph, max(FINAL_RAYS // max(sum(len(each.observations) for each in landmarks), 1), 200)
        graph.optimise(cameras, landmarks, tuple((level, rays) for level in FINAL_LEVELS))
        if library := self._modeller.library:
            for landmark in landmarks:
                library.settle(landmark, graph)
        on_both_cores(rebuild, [each for each in landmarks if each.is_completed])
        add_detail(landmarks, graph, *FINAL_EFFORT)

    def _rebuild_background(self) -> None:
        self._background = Background()
        for index, (_, passing) in self._taken_in.items():
            self._background = with_keyframe(self._background, index, passing, self.graph)
            self._taken_in[index] = self.graph.poses[index], passing

    def _closes_loop(self, keyframe: Keyframe, in_view: list[Landmark]) -> bool:
        """The whole graph is solved ever more rarely as it grows, which keeps the cost of a keyframe level."""
        met_again = [sorted(each.observations)[-2] for each in in_view if len(each.observations) > 1]
        earliest = min([*met_again, *(link.other for link in keyframe.links)], default=keyframe.index)
        closes = keyframe.index - earliest > LOOP_GAP and keyframe.index - self._closed_at > LOOP_SHARE * len(
            self.graph.poses
        )
        self._closed_at = keyframe.index if closes else self._closed_at
        return closes

    def _prune(self, among: list[Landmark], final: bool = False) -> None:
        graph, roster = self.graph, self.roster
        while pair := existence.find_duplicate(graph, among := [x for x in among if x in graph.landmarks], final):
            kept, other = sorted(pair, key=lambda landmark: landmark.id)
            kept.estimate, kept.past = pair[0].estimate, pair[0].past
            roster.absorb(graph, kept, other)
            self._modeller.recognise([kept], graph)
        for landmark in [each for each in among if each.existence < 0 and not each.past]:
            roster.disbelieve(graph, landmark, "other views that show its place have no mask there")
        for landmark in [each for each in graph.landmarks if final and existence.is_glimpse(each, graph)]:
            roster.disbelieve(graph, landmark, "too little of it shows from behind other things")

    def _snapshot(self) -> Difference:
        dropped, self._dropped = self._dropped, []
        return self._publishing.snapshot(
            self.graph, self.roster, self._background, dropped, self._agreement.disagreement(self.graph)
        )
