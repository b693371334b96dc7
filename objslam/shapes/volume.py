"""Counting views and presses into the completion network's grid."""

from typing import NamedTuple

import numpy as np

from objslam.core.measurement import Measurement
from objslam.geometry.arrays import Array, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import unit
from objslam.geometry.transforms import apply, invert, rigid
from objslam.shapes.observation import View
from objslam.shapes.renderer import FAR
from objslam.shapes.volume_layout import (
    BEHIND_OTHER,
    BEHIND_OWN,
    CHANNELS,
    FREE,
    GROUND,
    GROUND_CELLS,
    IN_OUTLINE,
    MEASURED,
    OFF_OUTLINE,
    ON_OTHER,
    PRESS_CELLS,
    PRESS_SIDE,
    PRESSED,
)

NO_GROUND = 0.7  # metres; one that is further below says nothing


class Grid(NamedTuple):
    T_ground_grid: Array  # level, with its origin on the first node
    voxel: float
    size: tuple[int, ...]

    @property
    def T_ground_cells(self) -> Array:
        return self.T_ground_grid @ rigid(self.voxel * np.eye(3), np.zeros(3))


@kernel
def _count(
    camera: Camera, depth: Array, own: Array, free_depth: Array, mask: Array, T: Array, slack: float, cells: Array
) -> None:
    """`T` takes a node's indices to the camera's frame."""
    per_metre = 1 / np.sqrt(T[0, 0] ** 2 + T[1, 0] ** 2 + T[2, 0] ** 2)
    for i in range(cells.shape[0]):
        for j in range(cells.shape[1]):
            for k in range(cells.shape[2]):
                z = max(T[2, 0] * i + T[2, 1] * j + T[2, 2] * k + T[2, 3], 1e-3)
                column = (T[0, 0] * i + T[0, 1] * j + T[0, 2] * k + T[0, 3]) / z * camera.fx + camera.cx + 0.5
                row = (T[1, 0] * i + T[1, 1] * j + T[1, 2] * k + T[1, 3]) / z * camera.fy + camera.cy + 0.5
                if not (0 <= column < camera.width and 0 <= row < camera.height):
                    continue
                u, v = np.uint32(column), np.uint32(row)
                if depth[v, u] == 0:
                    cells[i, j, k, IN_OUTLINE] += mask[v, u]
                    cells[i, j, k, OFF_OUTLINE] += free_depth[v, u] >= FAR
                    continue
                ahead, is_own = (depth[v, u] - z) * per_metre, own[v, u] > 0
                if ahead > slack:
                    cells[i, j, k, FREE] += min(ahead - slack, 1)
                elif ahead < 0:
                    cells[i, j, k, BEHIND_OWN if is_own else BEHIND_OTHER] += min(-ahead, 1)
                if is_own and abs(ahead) < 5:
                    for knot in range(MEASURED):
                        cells[i, j, k, knot] += max(1 - abs(ahead + 3 - 2 * knot) / 2, 0)
                elif abs(ahead) < 1.5:
                    cells[i, j, k, ON_OTHER] += 1 - abs(ahead) / 1.5


@kernel
def _level_out(cells: Array) -> None:
    """Of rows of channels: the knots become shares, and the counts logarithms."""
    for row in range(len(cells)):
        cells[row, MEASURED] = cells[row, 0] + cells[row, 1] + cells[row, 2] + cells[row, 3]
        for knot in range(MEASURED):
            cells[row, knot] /= max(cells[row, MEASURED], 1)
        for channel in range(MEASURED, GROUND):
            if cells[row, channel] > 0:
                cells[row, channel] = np.log(np.float32(1) + cells[row, channel]) / 2


def _press_into(cells: Array, places: Array, normals: Array) -> None:
    """One point stands for all that are within a press's reach of it."""
    size, reach, left = np.array(cells.shape[:3]), int(3 * PRESS_CELLS), normals.any(axis=1)
    while left.any():
        first = left.argmax()
        patch = left & (np.linalg.norm(places - places[first], axis=1) < 2 * PRESS_CELLS)
        patch &= (normals @ normals[first] > 0.8) | (np.arange(len(left)) == first)
        left, place, normal = left & ~patch, places[patch].mean(axis=0), unit(normals[patch].mean(axis=0))
        low, high = (place.astype(int) - reach).clip(0, size), (place.astype(int) + reach + 2).clip(0, size)
        near, offsets = cells[tuple(map(slice, low, high))], np.moveaxis(np.indices(high - low), 0, -1) + low - place
        nearness = np.exp(-(offsets**2).sum(axis=-1) / (2 * PRESS_CELLS**2))
        nearer = nearness > near[..., PRESSED]
        near[nearer, PRESSED], near[nearer, PRESS_SIDE] = nearness[nearer], (nearness * (offsets @ normal))[nearer]


def mean_sight(views: list[View], target: Array) -> Array:
    """The mean direction in which the views look at a point. The more they surround it, the shorter it is."""
    return unit(target - np.array([T[:3, 3] for _, T in views])).mean(axis=0)


def counted(grid: Grid, views: list[View], presses: Measurement) -> tuple[Array, Array]:
    """The network's cells and conditions. Views and presses are in the ground's frame."""
    cells, T_ground_cells = np.zeros((*grid.size, CHANNELS), np.float32), grid.T_ground_cells
    noise = float(np.median([seen.noise for seen, _ in views])) / grid.voxel
    for seen, T in views:
        images = seen.scene_depth, seen.depth, seen.free_depth, seen.mask
        _count(seen.camera, *images, invert(T) @ T_ground_cells, 0.5 + 2 * noise, cells)
    _level_out(cells.reshape(-1, CHANNELS))
    lowest = grid.T_ground_grid[2, 3]
    cells[..., GROUND] = np.tanh((lowest / grid.voxel + np.arange(grid.size[2])) / GROUND_CELLS)
    local = presses.moved(invert(grid.T_ground_grid))
    _press_into(cells, local.points / grid.voxel, local.normals)
    sight = mean_sight(views, apply(T_ground_cells, np.array(grid.size) / 2)) @ grid.T_ground_grid[:3, :3]
    return cells, np.r_[sight, np.log(noise).clip(-2.5, 1.0), lowest < NO_GROUND]
