"""The room that a tool, and what it holds, has along a path."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from objslam.geometry.arrays import Array, kernel
from objslam.geometry.transforms import apply, interpolate, invert, turn
from objslam.planning.obstacles import NOBODY, NORMAL, OWNER, RADIUS, halved, room
from objslam.planning.passage import World, worst_sighted
from objslam.planning.views import Sighted, all_sighted

STEP, ENOUGH = 0.005, 0.03  # the most that any point moves between two tests; room that is not told apart
PRESSED = 0.003  # how much further what is held may sink into what it touched at the start or will at the end


class PathCheck(NamedTuple):
    """For each leg of a path."""

    rooms: Array  # the least, up to 3 cm; negative where something is hit
    blockers: Array  # the id of what is hit first, 0 for the background, or -1
    unseen: Array  # whether it leads through unknown space

    @property
    def clear(self) -> bool:
        return bool((self.rooms >= 0).all() and not self.unseen.any())


@kernel
def _tool_along(world: World, poses: Array, boxes: Array) -> tuple[float, int, bool]:
    least, unseen, culprit, scratch = ENOUGH, False, np.full(1, -1), np.empty((1, 3))
    for T in poses:
        least = room(world.obstacles, T, boxes, NOBODY, least, culprit) if least >= 0 else least
        unseen = unseen or worst_sighted(world.views, T, boxes, scratch) == Sighted.UNKNOWN
    return least, NOBODY if least >= 0 else int(world.obstacles.discs[culprit[0], OWNER]), unseen


def _between(start: Array, end: Array, radius: float) -> Array:
    steps = int((np.linalg.norm(end[:3, 3] - start[:3, 3]) + radius * turn(invert(start) @ end)) / STEP) + 1
    return np.array([interpolate(start, end, n / steps) for n in range(steps + 1)])


class _Load:
    """What is held. It is picked up from one thing and put down on another, so touching is no collision."""

    def __init__(self, world: World, points: Array, normals: Array, ends: Array) -> None:
        self._world, self._points, self._normals, self._tree = world, points, normals, KDTree(points)
        self._middle, self._radius = points.mean(axis=0), np.linalg.norm(points - points.mean(axis=0), axis=1).max()
        self._ends, self._allowed = ends, np.zeros(len(world.obstacles.discs))
        for T, most in zip(ends, (-1.0, -PRESSED), strict=True):
            rows, gaps = self._gaps(T)
            self._allowed[rows] = np.minimum(self._allowed[rows], gaps.clip(most))

    def _gaps(self, T: Array) -> tuple[Array, Array]:
        local = apply(invert(T), self._world.obstacles.discs[:, :3])
        rows = np.flatnonzero(np.linalg.norm(local - self._middle, axis=1) < self._radius + ENOUGH)
        apart, nearest = self._tree.query(local[rows], distance_upper_bound=ENOUGH)
        rows, nearest, apart = (each[apart < ENOUGH] for each in (rows, nearest, apart))
        facing = self._world.obstacles.discs[rows, NORMAL:RADIUS] @ T[:3, :3]
        offsets = local[rows] - self._points[nearest]
        within = np.einsum("ij,ij->i", offsets, self._normals[nearest]) < 0
        # A thin wall has no inside to be in, so it is also asked whether it has gone behind the disc.
        within |= (np.einsum("ij,ij->i", offsets, facing) > PRESSED) & (apart < 3 * PRESSED)
        return rows, np.where(within, -apart, apart)

    def along(self, poses: Array) -> tuple[float, int, bool]:
        least, blocker, unseen = ENOUGH, NOBODY, False
        for T in poses:
            rows, gaps = self._gaps(T)
            gaps = np.where(gaps < self._allowed[rows] - PRESSED, gaps, gaps.clip(0))
            if least >= 0 > gaps.min(initial=0):
                blocker = int(self._world.obstacles.discs[rows[gaps.argmin()], OWNER])
            least, points = min(least, gaps.min(initial=ENOUGH)), apply(T, self._points[::8])
            if len(points := points[all_sighted(self._world.views, points) == Sighted.UNKNOWN]):
                # Where it lay, or what it will touch, hid that space.
                left = np.min([self._outside(apply(invert(end), points)) for end in self._ends], axis=0)
                unseen |= bool((left > 3 * PRESSED).any())
        return least, blocker, unseen

    def _outside(self, points: Array) -> Array:
        apart, nearest = self._tree.query(points)
        return np.asarray(apart * (np.einsum("ij,ij->i", points - self._points[nearest], self._normals[nearest]) > 0))


def check(world: World, poses: Array, boxes: Array, held: tuple[Array, Array] | None) -> PathCheck:
    """`held` are points and normals in the tool's frame. The world does not have that object."""
    load = None if held is None else _Load(world, *held, poses[[0, -1]])
    radius = np.linalg.norm(np.vstack([boxes.reshape(-1, 3), *(held[:1] if held else ())]), axis=1).max()
    legs = []
    for start, end in pairwise(poses if len(poses) > 1 else [poses[0], poses[0]]):
        steps = _between(start, end, radius)
        found = [_tool_along(world, steps, halved(boxes)), *([load.along(steps)] if load else [])]
        legs.append((*min(found)[:2], any(each[2] for each in found)))
    return PathCheck(*map(np.array, zip(*legs, strict=True)))
