"""Marching cubes. A library's would add 57 MB to the install, and a tenth of a second to each process's start."""

from functools import cache
from itertools import product

import numpy as np

from objslam.geometry.arrays import Array

Corner = tuple[int, ...]
Edge = frozenset[Corner]
CORNERS: list[Corner] = list(product((0, 1), repeat=3))
SQUARE = (0, 0), (1, 0), (1, 1), (0, 1)
# Each side's corners, anticlockwise from outside the cube.
SIDES = [
    [tuple(np.roll([end, *each], axis).tolist()) for each in SQUARE[:: 1 if end else -1]]
    for axis in range(3)
    for end in (0, 1)
]


def _loops(inside: set[Corner]) -> list[list[Edge]]:
    """On each side the surface cuts off every run of outer corners, so two cubes agree, and a thin wall holds."""
    following, loops = dict[Edge, Edge](), list[list[Edge]]()
    for side in SIDES:
        crossings = [(a, b) for a, b in zip(side, [*side[1:], side[0]], strict=True) if (a in inside) != (b in inside)]
        for k, (a, b) in enumerate(crossings):
            if b in inside:
                following[Edge((a, b))] = Edge(crossings[k - 1])
    while following:
        loops.append(loop := [next(iter(following))])
        while (edge := following.pop(loop[-1])) != loop[0]:
            loop.append(edge)
    return loops


def _fan(loop: list[Edge]) -> list[list[Edge]]:
    """From a vertex whose diagonals lie in no side of the cube, where the next cube could use them too."""
    turns = (loop[k:] + loop[:k] for k in range(len(loop)))
    hub, *rim = next(x for x in turns if not any(x[0] | edge <= set(side) for edge in x[2:-1] for side in SIDES))
    return [[hub, a, b] for a, b in zip(rim, rim[1:], strict=False)]  # noqa: RUF007


@cache
def _table() -> tuple[Array, Array]:
    """For each case, five triangles' edges, each as its first corner and its axis; and which of the five there are."""
    edges, used = np.zeros((256, 5, 3, 4), np.int64), np.zeros((256, 5), bool)
    for case in range(256):
        loops = _loops({corner for bit, corner in enumerate(CORNERS) if case >> bit & 1})
        for k, triangle in enumerate(each for loop in loops for each in _fan(loop)):
            ends = [(min(edge), max(edge)) for edge in triangle]
            edges[case, k], used[case, k] = [(*a, (a[1] != b[1]) + 2 * (a[2] != b[2])) for a, b in ends], True
    return edges, used


def marching_cubes(volume: Array, level: float) -> tuple[Array, Array]:
    """Vertices, in cells, and faces that look towards greater values. It is closed unless it meets the border."""
    inside, steps = volume < level, np.array([volume[0].size, volume.shape[2], 1])
    cases, crossed = np.zeros(volume.shape, np.uint8), np.zeros((3, *volume.shape), bool)
    for bit, corner in enumerate(CORNERS):
        shifted = tuple(slice(start, side - 1 + start) for start, side in zip(corner, volume.shape, strict=True))
        cases[:-1, :-1, :-1] += inside[shifted] * np.uint8(1 << bit)
    for axis in range(3):
        crossed[axis].swapaxes(0, axis)[:-1] = np.diff(inside, axis=axis).swapaxes(0, axis)
    axes, nodes = np.divmod(crossings := np.flatnonzero(crossed), volume.size)
    near, far = (volume.ravel()[each].astype(float) for each in (nodes, nodes + steps[axes]))
    vertices = np.column_stack(np.unravel_index(nodes, volume.shape)).astype(float)
    vertices[np.arange(len(nodes)), axes] += (level - near) / (far - near)
    numbers = np.empty(crossed.size, np.int32)
    numbers[crossings] = np.arange(len(crossings))
    (edges, used), cells = _table(), np.flatnonzero((cases > 0) & (cases < 255))
    owners, slots = np.nonzero(used[kinds := cases.ravel()[cells]])
    return vertices, numbers[cells[owners, None] + (edges @ np.append(steps, volume.size))[kinds[owners], slots]]
