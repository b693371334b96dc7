"""Whether a tool can come in to a pose, and leave with its object."""

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from objslam.core.tools import Gripper, Tool
from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.planning.candidates import CLEARANCE
from objslam.planning.obstacles import NOBODY, OWNER, Obstacles, along, halved, holds_any, in_the_way, lowest, room
from objslam.planning.views import Sighted, Views, sighted

FLOOR_GAP, ENOUGH_ROOM = 0.002, 0.005
GAP_STEP, SPARES = 0.002, (11, 6, 18)  # openings are tabulated; the steps by which one exceeds the object's width
SAME_WAY = np.cos(np.radians(5))
FINE, COARSE = 0.006, 0.018  # between the points of a small box that are looked for, and of a large one


class Verdict(IntEnum):
    """A later one has passed the tests before it."""

    UNTRIED = 0
    OUT_OF_REACH = 1
    MEETS_THE_FLOOR = 2
    COLLIDES = 3
    TRAPPED = 4
    UNSEEN = 5
    PRESUMED = 6
    CLEAR = 7


class World(NamedTuple):
    obstacles: Obstacles
    views: Views
    loose: bool = False  # objects give way to one that is drawn out


class Trials(NamedTuple):
    """Poses to try, and what became of each."""

    poses: Array
    steps: Array  # (poses, choices): the openings to try, as rows of the table of boxes
    shut: Array  # the half gap on the object, and how far its tips then reach
    verdicts: Array
    chosen: Array  # the opening that leaves most room
    rooms: Array
    blockers: Array  # the id of what is in the way


@lru_cache(8)
def swept_boxes(tool: Tool) -> Array:
    """For each opening, the halved boxes drawn out along the approach. The first is what may touch the object."""
    gaps = np.append(np.arange(0, tool.opening, GAP_STEP), tool.opening) if isinstance(tool, Gripper) else [0.0]
    table = np.array([tool.boxes(gap) for gap in gaps])
    table[:, :, 0, 2] -= tool.approach
    table = np.array([halved(boxes) for boxes in table])
    return np.concatenate([table[:, :1], table], axis=1) if isinstance(tool, Gripper) else table


def trials_of(tool: Tool, poses: Array, widths: Array, spares: tuple[int, ...] = SPARES) -> Trials:
    steps, shut, count = np.zeros((len(poses), 1), np.int64), np.zeros((len(poses), 2)), len(poses)
    if isinstance(tool, Gripper):
        steps = np.minimum(np.rint(widths / GAP_STEP).astype(int)[:, None] + spares, len(swept_boxes(tool)) - 1)
        shut = np.column_stack([widths / 2 + CLEARANCE, tool.pad_length / 2 - tool.setback(widths)])
    verdicts, chosen, blockers = np.zeros((3, count), np.int64)
    return Trials(np.ascontiguousarray(poses), steps, shut, verdicts, chosen, np.zeros(count), blockers)


def opening_at(tool: Tool, step: int) -> float:
    return min(GAP_STEP * float(step), tool.opening) if isinstance(tool, Gripper) else 0.0


@inner_kernel
def worst_sighted(views: Views, T: Array, boxes: Array, unknown: Array) -> int:
    """Of the faces of halved boxes at a pose. It ends when it has filled `unknown` with such points."""
    worst, count = 0, 0
    for box in boxes:
        step = FINE if box[3] < COARSE else COARSE
        nx, ny, nz = int(2 * box[3] / step) + 1, int(2 * box[4] / step) + 1, int(2 * box[5] / step) + 1
        for k in range(nz + 1):
            for i in range(nx + 1):
                for j in range(0, ny + 1, 1 if k == 0 or i in (0, nx) else ny):
                    y, z = box[4] * (2 * j / ny - 1), box[2] + box[5] * (1 - 2 * k / nz)
                    for side in range(2 if box[0] > 0 else 1):
                        x = (box[0] + box[3] * (2 * i / nx - 1)) * (1 - 2 * side)
                        for n in range(3):
                            unknown[count, n] = T[n, 0] * x + T[n, 1] * y + T[n, 2] * z + T[n, 3]
                        found = sighted(views, unknown[count, 0], unknown[count, 1], unknown[count, 2])
                        worst, count = max(worst, found), count + (found == Sighted.UNKNOWN.value)
                        if count == len(unknown):
                            return worst
    return worst


@inner_kernel
def _open(boxes: Array, table: Array, step: int, shut: Array) -> None:
    """Fill in the boxes of that opening. Of jaws, the first is what the tips sweep as they close."""
    for n, k in np.ndindex(boxes.shape):
        boxes[n, k] = table[step, n, k]
    if len(table) > 1:
        inner, tip, outer, back = shut[0], shut[1], boxes[0, 0] + boxes[0, 3], boxes[1, 2] + boxes[1, 5] - 0.01
        boxes[0, 0], boxes[0, 3] = (outer + inner) / 2, (outer - inner) / 2
        boxes[0, 2], boxes[0, 5] = (tip + back) / 2, (tip - back) / 2


@kernel
def first_clear(world: World, table: Array, trials: Trials, points: Array, number: int, start: int) -> int:
    """Try the untried poses from `start` on, until one passes. `points` are the object's. Returns -1 if none does.

    Poses that are alike fail alike, so the discs, directions and unknown points that stopped some are tried first.
    """
    boxes, culprits, unknown, met = np.empty_like(table[0]), np.full(8, -1), np.empty((200, 3)), 0
    ways, blockers, tried = np.empty((len(trials.poses), 3)), np.empty(len(trials.poses), np.int64), 0
    for n in start + np.flatnonzero(trials.verdicts[start:] == Verdict.UNTRIED.value):
        T, way = trials.poses[n], 0
        while way < tried and along(T, 2, ways[way, 0], ways[way, 1], ways[way, 2]) < SAME_WAY:
            way += 1
        if way < tried and blockers[way] != NOBODY:
            continue
        for m, step in enumerate(trials.steps[n]):
            if (m and step == trials.steps[n, m - 1]) or trials.rooms[n] >= ENOUGH_ROOM:
                break
            _open(boxes, table, step, trials.shut[n])
            if holds_any(T, boxes[1:], unknown[:met]):
                continue
            verdict, gap, blocker = Verdict.MEETS_THE_FLOOR.value, -1.0, NOBODY
            if lowest(world.views.floor, T, boxes) > FLOOR_GAP:
                verdict, gap = Verdict.COLLIDES.value, room(world.obstacles, T, boxes, number, ENOUGH_ROOM, culprits)
                blocker = int(world.obstacles.discs[culprits[0], OWNER]) if gap < 0 else NOBODY
            if trials.verdicts[n] >= Verdict.PRESUMED and gap < trials.rooms[n]:
                continue
            if gap >= 0:
                if way == tried:
                    ways[way], tried = T[:3, 2], tried + 1
                    blockers[way] = in_the_way(world.obstacles, world.views, points, number, world.loose, T)
                verdict, blocker = Verdict.TRAPPED.value, blockers[way]
                if blocker == NOBODY:
                    verdict = Verdict.CLEAR.value - worst_sighted(world.views, T, boxes[1:], unknown[met : met + 1])
                    met = min(met + (verdict == Verdict.UNSEEN), len(unknown) - 1)
            if verdict > trials.verdicts[n] or (verdict == trials.verdicts[n] and gap > trials.rooms[n]):
                trials.verdicts[n], trials.chosen[n], trials.blockers[n] = verdict, step, blocker
                trials.rooms[n] = gap if verdict >= Verdict.PRESUMED else 0.0
        if trials.verdicts[n] >= Verdict.PRESUMED:
            return int(n)
    return -1


@kernel
def unknown_points(views: Views, T: Array, boxes: Array) -> Array:
    """Some points of halved boxes at a pose that are in unknown space."""
    found = np.full((400, 3), 1e9)
    worst_sighted(views, T, boxes, found)
    return found[found[:, 0] < 1e9]
