"""What is no object: the surfaces that were measured, and the space that was seen to be empty.

Space is cut into tiles, which exist only where a camera has looked. A tile holds a surfel for each side of each voxel
that has a surface in it, so that a wall thinner than the noise keeps both faces, and a bit for each free voxel. Tiles
never change: taking in a frame gives a new background, which shares those that the frame left alone.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from objslam.core.frame import POSE_SLACK, Frame
from objslam.core.measurement import Measurement
from objslam.geometry.arrays import Array
from objslam.geometry.carving import BLOCK, carve
from objslam.geometry.depth import NEAREST
from objslam.geometry.meshing import unit
from objslam.geometry.transforms import apply, invert, rigid

VOXEL, SIDE = 0.01, 64  # metres, and voxels along a tile
CARVING_WIDTH, NEWCOMER_WIDTH = 160, 80
SHADOW = 0.2  # how far behind a new surface space stops counting as free
MAX_WEIGHT = 20  # views, so that a surface can still follow a correction
Key = tuple[int, int, int]


class Space(IntEnum):
    UNKNOWN = 0
    FREE = 1
    OCCUPIED = 2


class Tile(NamedTuple):
    surfels: Array  # float32 rows: point, normal, weight
    free: Array  # uint8 (SIDE, SIDE, SIDE / 8): a bit for each voxel along z, the lowest first


_UNSEEN = Tile(np.empty((0, 7), np.float32), np.zeros((SIDE, SIDE, SIDE // BLOCK), np.uint8))


def by_tile(points: Array) -> Iterator[tuple[Key, Array]]:
    """Each tile that has some of the points, and which."""
    keys = np.floor(points / (SIDE * VOXEL)).astype(np.int64)
    codes = keys @ np.array([1 << 40, 1 << 20, 1])
    order = np.argsort(codes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if len(points) else ():
        yield tuple(keys[rows[0]].tolist()), rows


def _pooled(surfels: Array) -> Array:
    """One surfel for each voxel of a tile and each side that is faced."""
    cells = np.floor(surfels[:, :3] / np.float32(VOXEL)).astype(np.int32) % SIDE
    axis = np.abs(surfels[:, 3:6]).argmax(axis=1)
    side = 2 * axis + (surfels[np.arange(len(axis)), 3 + axis] > 0)
    group = np.unique(6 * (cells @ np.array([SIDE * SIDE, SIDE, 1], np.int32)) + side, return_inverse=True)[1]
    weights = np.bincount(group, surfels[:, 6])
    means = np.column_stack([np.bincount(group, surfels[:, 6] * x) for x in surfels[:, :6].T]) / weights[:, None]
    return np.column_stack([means[:, :3], unit(means[:, 3:]), np.minimum(weights, MAX_WEIGHT)]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Background:
    tiles: Mapping[Key, Tile] = field(default_factory=dict)
    T_world_grid: Array = field(default_factory=lambda: np.eye(4))

    def moved(self, T_new_world: Array) -> "Background":
        return Background(self.tiles, T_new_world @ self.T_world_grid)

    @cached_property
    def _surfels(self) -> Array:
        return np.vstack([tile.surfels for tile in (_UNSEEN, *self.tiles.values())]).astype(float)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._surfels[:, :3], compact_nodes=False, balanced_tree=False)

    @property
    def points(self) -> Array:
        """Of its surfaces, about a centimetre apart."""
        return apply(self.T_world_grid, self._surfels[:, :3])

    @property
    def normals(self) -> Array:
        return self._surfels[:, 3:6] @ self.T_world_grid[:3, :3].T

    def around(self, points: Array, margin: float) -> "Background":
        """Only the surfaces within the points' box and a margin, which is quicker to ask."""
        local = apply(invert(self.T_world_grid), points)
        low, high = local.min(axis=0) - margin, local.max(axis=0) + margin
        tiles = {key: self.tiles[key] for key in _keys_between(low, high) if key in self.tiles}
        for key, (surfels, free) in tiles.items():
            tiles[key] = Tile(surfels[((surfels[:, :3] > low) & (surfels[:, :3] < high)).all(axis=1)], free)
        return Background(tiles, self.T_world_grid)

    def distance(self, points: Array) -> Array:
        """The signed distance of (n, 3) points to the nearest measured surface, negative behind it."""
        local = apply(invert(self.T_world_grid), np.asarray(points, float).reshape(-1, 3))
        if not len(self._surfels):
            return np.full(len(local), np.inf)
        apart, nearest = self._tree.query(local)
        height = np.einsum("ij,ij->i", local - self._surfels[nearest, :3], self._surfels[nearest, 3:6])
        aside = np.maximum(np.sqrt(np.maximum(apart**2 - height**2, 0)) - 0.75 * VOXEL, 0)
        behind = (aside < -height) & ~(self._free(local) & (height < -VOXEL))
        return np.hypot(height, aside) * np.where(behind, -1, 1)

    def space(self, points: Array) -> Array:
        """A `Space` for each point. It says nothing of the objects."""
        points = np.asarray(points, float).reshape(-1, 3)
        distance, free = self.distance(points), self.seen_empty(points)
        return np.where(
            (distance > -VOXEL) & (distance <= 0), Space.OCCUPIED, np.where(free, Space.FREE, Space.UNKNOWN)
        )

    def seen_empty(self, points: Array) -> Array:
        """Whether the latest news of each point's voxel is that a camera saw through its middle."""
        return self._free(apply(invert(self.T_world_grid), points))

    def _free(self, local: Array) -> Array:
        cells, free = np.floor(local / VOXEL).astype(np.int64) % SIDE, np.zeros(len(local), bool)
        for key, rows in by_tile(local):
            i, j, k = cells[rows].T
            free[rows] = self.tiles.get(key, _UNSEEN).free[i, j, k // BLOCK] >> k % BLOCK & 1
        return free

    def voxels(self, first: Array, side: int) -> tuple[Array, Array]:
        """Of a cube, from that voxel on: which are free, and which hold a surface."""
        free, surfaces = np.zeros((2, side, side, side), bool)
        for key in self.tiles.keys() & _keys_between(VOXEL * (first + 0.5), VOXEL * (first + side - 0.5)):
            (surfels, bits), start = self.tiles[key], SIDE * np.array(key) - first
            ours, theirs = (tuple(map(slice, x.clip(0), x + size)) for x, size in ((start, SIDE), (-start, side)))
            free[ours] = np.unpackbits(bits, axis=2, bitorder="little")[theirs]
            cells = np.floor(surfels[:, :3] / VOXEL).astype(int) - first
            surfaces[tuple(cells[((cells >= 0) & (cells < side)).all(axis=1)].T)] = True
        return free, surfaces

    def newcomers(self, frame: Frame, T_world_camera: Array, slack: float = POSE_SLACK) -> Array:
        """The pixels of surfaces with free space well behind them. They are new, and may hide anything."""
        depth = frame.depth[:: (step := max(1, frame.camera.width // NEWCOMER_WIDTH)), ::step]
        behind = frame.camera.subsampled(step).points(depth + (slack + 2 * VOXEL + 3 * frame.sensor.sigma(depth)))
        new = self.seen_empty(apply(T_world_camera, behind.reshape(-1, 3))).reshape(depth.shape) & (depth > NEAREST)
        new = cv2.dilate(cv2.erode(new.view(np.uint8), None), None, iterations=2)
        return cv2.resize(new, frame.camera[4:], interpolation=cv2.INTER_NEAREST).view(bool)

    def with_surface(self, measured: Measurement) -> "Background":
        local, tiles = measured.moved(invert(self.T_world_grid)), dict(self.tiles)
        rows = np.column_stack([local.points, local.normals, local.shares]).astype(np.float32)
        for key, chosen in by_tile(local.points):
            surfels, free = tiles.get(key, _UNSEEN)
            tiles[key] = Tile(_pooled(np.vstack([surfels, rows[chosen]])), free)
        return replace(self, tiles=tiles)

    def without(self, points: Array, margin: float, chosen: Callable[[Array], Array]) -> "Background":
        """Less the surfaces around the points that `chosen` picks, given their places in the world."""
        local, tiles = apply(invert(self.T_world_grid), points), dict(self.tiles)
        low, high = local.min(axis=0) - margin, local.max(axis=0) + margin
        for key in tiles.keys() & _keys_between(low, high):
            surfels, free = tiles[key]
            near = np.flatnonzero(((surfels[:, :3] > low) & (surfels[:, :3] < high)).all(axis=1))
            if len(near) and len(gone := near[chosen(apply(self.T_world_grid, surfels[near, :3]))]):
                tiles[key] = Tile(np.delete(surfels, gone, axis=0), free)
        return replace(self, tiles=tiles)

    def carved(self, frame: Frame, T_world_camera: Array, taken: Array, reach: float, slack: float) -> "Background":
        """After a frame has looked, out to `reach`. Surfaces go that it saw through, or in the pixels `taken`."""
        T_grid_camera, step = invert(self.T_world_grid) @ T_world_camera, max(1, frame.camera.width // CARVING_WIDTH)
        camera, depth = frame.camera.subsampled(step), np.minimum(frame.depth[::step, ::step], reach + SHADOW)
        nearest = cv2.erode(np.where(depth > 0, depth, np.float32(np.inf)), None)
        empty = np.where(depth > NEAREST, np.minimum(nearest - frame.sensor.sigma(depth), reach), 0)
        new = self.newcomers(frame, T_world_camera, slack)[::step, ::step]
        images = np.array([empty, (depth + SHADOW) * new * (depth > NEAREST) * (depth < reach)], np.float32)
        ends, tiles = (
            np.vstack(
                [
                    apply(T_grid_camera, camera.subsampled(4).points(depth[::4, ::4] + SHADOW)).reshape(-1, 3),
                    T_grid_camera[:3, 3],
                ]
            ),
            dict(self.tiles),
        )
        for key in _keys_between(ends.min(axis=0), ends.max(axis=0)):
            (surfels, was_free), corner = tiles.get(key, _UNSEEN), (SIDE * np.array(key) + 0.5) * VOXEL
            changed = carve(
                free := was_free.copy(), invert(T_grid_camera) @ rigid(VOXEL * np.eye(3), corner), camera, images
            )
            seen = frame.sight(surfels[:, :3], T_grid_camera, slack + VOXEL / 2)
            if (gone := seen.through | (seen.on & taken[seen.v, seen.u])).any() or changed:
                tiles[key] = Tile(surfels[~gone], free if changed else was_free)
        return replace(self, tiles=tiles)

    def tensors(self) -> dict[str, Array]:
        tiles = [_UNSEEN, *self.tiles.values()]
        return {
            "T_world_grid": self.T_world_grid,
            "keys": np.array(list(self.tiles), np.int64).reshape(-1, 3),
            "counts": np.array([len(tile.surfels) for tile in tiles[1:]], np.int64),
            "surfels": np.vstack([tile.surfels for tile in tiles]),
            "free": np.array([tile.free for tile in tiles])[1:],
        }

    @classmethod
    def of_tensors(cls, tensors: dict[str, Array]) -> "Background":
        parts = np.split(tensors["surfels"].reshape(-1, 7), np.cumsum(tensors["counts"]))[:-1]
        rows = zip(tensors["keys"].tolist(), parts, tensors["free"].reshape(-1, *_UNSEEN.free.shape), strict=True)
        return cls({tuple(key): Tile(*tile) for key, *tile in rows}, tensors["T_world_grid"].reshape(4, 4))


def _keys_between(low: Array, high: Array) -> Iterator[Key]:
    x, y, z = (range(a, b + 1) for a, b in np.floor(np.array([low, high]).T / (SIDE * VOXEL)).astype(int).tolist())
    return product(x, y, z)
