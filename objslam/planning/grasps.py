"""Ranked grasps for one object, or the reason why it has none."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from objslam.core.relations import BACKGROUND
from objslam.core.tools import Gripper, Tool
from objslam.geometry.arrays import Array
from objslam.geometry.planes import frame_on
from objslam.planning import suction
from objslam.planning.bodies import Body
from objslam.planning.candidates import CLEARANCE, Candidates, candidates
from objslam.planning.lookout import view_of
from objslam.planning.passage import Trials, Verdict, World, first_clear, opening_at, swept_boxes, trials_of
from objslam.planning.passage import unknown_points as unknown_of
from objslam.planning.reach import Reach
from objslam.planning.views import Sighted, all_sighted

ATTEMPTS, LEAST_SCORE, RANKED = 3, 0.15, 8  # the last: this many are compared, however few are wanted
SAME_PLACE, SAME_TURN = 0.012, np.cos(np.radians(25))
TIGHT, PRESUMING = 0.002, 0.8  # room at which a grasp loses a good part of its score; what presumed space leaves of it


class Grasp(NamedTuple):
    T_world_gripper: Array
    width: float  # of the object between the pads
    opening: float  # to approach with
    score: float  # from 0 to 1; for ranking, not a probability
    measured: float  # the share of the contacts that was seen or touched
    presumed: bool = False  # some of the way in was not seen, but can hardly hold anything

    def entry(self) -> dict[str, Any]:
        return {name: x if name == "presumed" else np.round(x, 6).tolist() for name, x in self._asdict().items()}


@dataclass(frozen=True, eq=False)
class Grasps:
    """Of one object, best first. It unpacks as its id, its grasps and its reason."""

    object_id: int
    grasps: list[Grasp]
    reason: str | None = None  # why there is none
    view: Array | None = None  # if there is none for want of one, `T_world_camera` of the view that would settle it
    warnings: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Any]:
        return iter((self.object_id, self.grasps, self.reason))

    def __getitem__(self, index: int) -> Any:
        return tuple(self)[index]


def _clear(body: Body, world: World, tool: Tool, reach: Reach, found: Candidates, trials: Trials) -> Iterator[Grasp]:
    """Those that pass, and are unlike the ones before them."""
    poses, i = trials.poses, -1
    trials.verdicts[~reach.allows(poses, world.views.floor[:3])] = Verdict.OUT_OF_REACH
    while (i := first_clear(world, swept_boxes(tool), trials, body.points, body.id, i + 1)) >= 0:
        near = i + 1 + np.flatnonzero(((poses[i + 1 :, :3, 3] - poses[i, :3, 3]) ** 2).sum(axis=1) < SAME_PLACE**2)
        if (T := reach.taken(poses[i])) is not None:
            presumed = bool(trials.verdicts[i] == Verdict.PRESUMED)
            score = found.scores[i] * (1 - 0.4 * np.exp(-trials.rooms[i] / TIGHT)) * (PRESUMING if presumed else 1)
            opening = opening_at(tool, trials.chosen[i])
            yield Grasp(T.copy(), float(found.widths[i]), opening, float(score), float(found.measured[i]), presumed)
        turns = np.abs(np.einsum("nij,ij->nj", poses[near, :3, :3], poses[i, :3, :3]))
        trials.verdicts[[i, *near[turns[:, 0 if isinstance(tool, Gripper) else 2 :].min(axis=1) > SAME_TURN]]] = (
            Verdict.OUT_OF_REACH
        )


def _too_wide(body: Body, tool: Tool, floor: Array) -> str | None:
    angles, level = np.linspace(0, np.pi, 36), body.points @ frame_on(floor, body.centre)[:3, :2]
    narrowest = np.ptp(level @ [np.cos(angles), np.sin(angles)], axis=0).min()
    if not isinstance(tool, Gripper) or narrowest < (widest := tool.opening - 2 * CLEARANCE):
        return None
    return f"it is {1000 * narrowest:.0f} mm across as it lies, and the jaws take {1000 * widest:.0f}"


def _misfit(tool: Tool, too_wide: str | None, any_sides: bool) -> str:
    if too_wide:
        return f"no two free sides fit between the fingers: {too_wide}"
    if any_sides:
        return "the gripper would meet what it lies on before it had hold of it"
    if isinstance(tool, Gripper):
        return "no two opposite sides that fit between the fingers would hold it firmly"
    return f"no side that was seen is flat and wide enough for the {1000 * tool.cup_diameter:.0f} mm cup"


def _refusal(body: Body, world: World, tool: Tool, reach: Reach, tried: list[Trials], unreached: bool) -> Grasps:
    """By the test that the most promising grasps failed."""
    for trials in tried if isinstance(tool, Gripper) else ():  # a finger under it meets whatever it lies on
        under = np.abs(trials.poses[:, :3, 0] @ world.views.floor[:3]) > 0.7
        trials.verdicts[under & (trials.verdicts == Verdict.COLLIDES)] = Verdict.MEETS_THE_FLOOR
    trials = max(tried, key=lambda each: each.verdicts.max(initial=0))
    verdict, too_wide = trials.verdicts.max(initial=0), _too_wide(body, tool, world.views.floor)
    blockers = trials.blockers[trials.verdicts == verdict]
    if unreached or (verdict == Verdict.OUT_OF_REACH and (reach.direction is not None or reach != Reach())):
        return Grasps(body.id, [], "none of its grasps is within the limits on the approach")
    if verdict == Verdict.UNSEEN:
        best = int(trials.verdicts.argmax())
        unknown = unknown_of(world.views, trials.poses[best], swept_boxes(tool)[trials.chosen[best], 1:])
        view = view_of(unknown, world, trials.poses[best, :3, 2])
        return Grasps(body.id, [], "the way in leads through space that no camera saw; look from its view", view)
    # Where the tool meets the object itself, it does not fit.
    if verdict < Verdict.COLLIDES or not len(blockers := blockers[blockers != body.id]):
        return Grasps(body.id, [], _misfit(tool, too_wide, verdict == Verdict.MEETS_THE_FLOOR))
    blocker = int(np.bincount(blockers).argmax())
    name = "the background" if blocker == BACKGROUND else f"object {blocker}"
    if verdict == Verdict.TRAPPED:
        return Grasps(body.id, [], f"it cannot leave the way that the gripper comes, for {name}")
    crowded = f"the gripper has no room, mostly for {name}"
    return Grasps(body.id, [], f"{too_wide}; at its narrower parts {crowded}" if too_wide else crowded)


def grasps_of(body: Body, world: World, tool: Tool, reach: Reach, count: int) -> Grasps:
    up, tried, asked = world.views.floor[:3], list[Trials](), list[bool]()
    # A finger needs known space beside its contact, so few seeds go where there is none.
    chances = np.where(all_sighted(world.views, body.points + 0.012 * body.normals) == Sighted.UNKNOWN, 0.1, 1)
    for attempt in range(ATTEMPTS):
        if isinstance(tool, Gripper):
            found = candidates(body, tool, up, reach.best(up), chances, attempt)
        else:
            found = suction.candidates(body, tool, up, reach.best(up), chances, attempt)
        found = Candidates(*(column[found.scores > LEAST_SCORE] for column in found))
        tried.append(trials := trials_of(tool, found.poses, found.widths))
        clear = _clear(body, world, tool, reach, found, trials)
        grasps = [x for _, x in zip(range(max(count, RANKED)), clear, strict=False) if x.score > LEAST_SCORE]
        if grasps:
            return Grasps(body.id, sorted(grasps, key=lambda each: -each.score)[:count])
        asked.append(reach.test is not None and bool((trials.rooms[trials.verdicts == Verdict.OUT_OF_REACH] > 0).any()))
    return _refusal(body, world, tool, reach, tried, any(asked))
