"""From the mapper's state to snapshots. What has not changed stays the very same object, and is not sent again."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from objslam.core.background import Background
from objslam.core.map_object import MapObject
from objslam.core.motion import Event, Motion
from objslam.core.portraits import KEPT, portrait
from objslam.core.relations import BACKGROUND, with_loads, with_rests
from objslam.core.snapshot import Difference, Snapshot
from objslam.geometry.arrays import Array
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.mapping.modelling import neighbours
from objslam.mapping.roster import Roster
from objslam.shapes.observation import Observation

MOTIONS: tuple[Motion, Motion] = "at rest", "attached"


class Publishing:
    def __init__(self) -> None:
        self.last = Snapshot()
        self._made_of: dict[int, tuple[object, ...]] = {}
        self._moves: dict[int, int] = {}
        self._pictures = WeakKeyDictionary[Observation, Array]()

    def _portraits(self, landmark: Landmark, graph: Graph) -> tuple[Array, ...]:
        seen = [each for each, _ in landmark.views(graph.poses) if each.keyframe in graph.labels]
        seen.sort(key=lambda each: -each.area * (1 - each.occluded) / (4 if each.cut_off else 1))
        for each in seen[:KEPT]:
            if each not in self._pictures and (mask := graph.labels[each.keyframe] == landmark.id).any():
                self._pictures[each] = portrait(graph.frame(each.keyframe).colour, mask)
        for each in seen[KEPT:]:
            self._pictures.pop(each, None)
        return tuple(self._pictures[each] for each in seen if each in self._pictures)

    def objects(self, graph: Graph, held: list[Landmark], background: Background) -> tuple[MapObject, ...]:
        items, supports, everything = (
            {each.id: each for each in self.last.objects},
            graph.supports,
            graph.landmarks + held,
        )
        made_of = {x.id: (x.estimate, x.detail, x.presses, x.past, *x.observations.values()) for x in everything}
        for landmark in everything:
            old, new = self._made_of.get(landmark.id, ()), made_of[landmark.id]
            if len(old) != len(new) or any(a is not b for a, b in zip(old, new, strict=True)):
                items[landmark.id] = replace(
                    landmark.published(graph.poses), portraits=self._portraits(landmark, graph)
                )
        self._made_of, present, flats = (
            made_of,
            {BACKGROUND, *(x.id for x in graph.landmarks)},
            [x.support for x in supports],
        )
        for landmark in graph.landmarks:
            if landmark.rests is None or not present.issuperset(landmark.rests[0]):
                others = [items[each.id] for each in neighbours(landmark, graph)]
                found = with_rests(items[landmark.id], others, flats, background, graph.up)
                landmark.rests = found.rests_on, None if found.support is None else supports[found.support]
        for landmark in everything:
            item, (rests_on, plane) = (
                items[landmark.id],
                landmark.rests if landmark.rests and landmark not in held else ((), None),
            )
            support, motion = supports.index(plane) if plane in supports else None, MOTIONS[landmark in held]
            if (rests_on, support, motion) != (item.rests_on, item.support, item.motion):
                items[landmark.id] = replace(item, rests_on=rests_on, support=support, motion=motion)
        return with_loads([items[number] for number in sorted(made_of)])

    def snapshot(
        self, graph: Graph, roster: Roster, background: Background, dropped: list[int], disagreement: float
    ) -> Difference:
        time = graph.frame(max(graph.keyframes)).time if graph.keyframes else 0.0
        moves = {x.id: self._moves.get(x.id, 0) if x in roster.held else x.moves for x in graph.landmarks + roster.held}
        events = [
            Event("removed", number, time, roster.reasons.get(number, ""))
            for number in self._moves
            if number not in moves
        ]
        events += [
            Event("moved" if n else "added", number, time)
            for number, n in moves.items()
            if n != self._moves.get(number)
        ]
        earlier, self._moves = self.last, moves
        self.last = Snapshot(
            graph.all_poses if graph.poses else np.empty((0, 4, 4)),
            self.objects(graph, roster.held, background),
            tuple(each.support for each in graph.supports),
            background,
            roster.presses.published(),
            disagreement,
            tuple(graph.noise),
            {index: graph.labels[index] for index in roster.relabelled if index in graph.labels},
            tuple(dropped),
            tuple(events),
            tuple(roster.unused),
        )
        roster.relabelled, roster.unused, roster.reasons = set(), [], {}
        return self.last.since(earlier)
