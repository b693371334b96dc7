"""How far points are from anything that can be hit. It is baked for each tile of the background that is asked about."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np
from scipy.ndimage import maximum_filter, minimum_filter

from objslam.core.background import SIDE, VOXEL, Background, by_tile
from objslam.core.map_object import MapObject
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field, grid_field, nearest, values
from objslam.geometry.planes import heights
from objslam.geometry.transforms import apply, invert

REACH = 16  # voxels, beyond which distances are not told apart
PAD = REACH + 1
INNER = (slice(REACH, -REACH),) * 3  # a tile's nodes, and one more all round
SHELL = 1.2 * VOXEL  # carving stops this far short of a surface, though the space before it was seen
COVER = 0.71 * VOXEL  # however thin an object is, a node lies this near to it


def _distance_to(nodes: Array) -> Array:
    """In metres, for the INNER nodes: to the faces of those voxels."""
    flat = np.array([cv2.distanceTransform(x.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) for x in ~nodes])
    flat = np.minimum(flat[:, *INNER[1:]], REACH) ** 2
    squared = flat[INNER[0]].copy()
    for shift in range(-REACH, REACH + 1):
        np.minimum(squared, flat[REACH + shift : len(flat) - REACH + shift] + shift**2, out=squared)
    return VOXEL * (np.sqrt(squared) - 0.5)


class Clearance:
    def __init__(
        self,
        background: Background,
        objects: Sequence[MapObject],
        left_out: Sequence[tuple[MapObject, Array | None]],
        unknown: bool,
    ) -> None:
        """Each object that is left out comes with the plane under it. Its place counts as free, down to that."""
        self._background, self._objects, self._left_out, self._unknown = background, objects, left_out, unknown
        self._T_grid_world, self._tiles = invert(background.T_world_grid), dict[tuple[int, ...], Field]()

    def __call__(self, points: Array, gradients: bool) -> tuple[Array, Array]:
        local = apply(self._T_grid_world, points)
        distances, ways = np.empty(len(points)), np.zeros_like(points)
        for key, rows in by_tile(local):
            if key not in self._tiles:
                self._tiles[key] = self._baked(SIDE * np.array(key) - PAD)
            distances[rows] = values(self._tiles[key], local[rows])
            if gradients:
                ways[rows] = nearest(self._tiles[key], local[rows]).normal @ self._T_grid_world[:3, :3]
        return distances, ways

    def _placed(self, first: Array, nodes: Array) -> Array:
        return apply(self._background.T_world_grid, VOXEL * (nodes + first + 0.5))

    def _around(self, item: MapObject, first: Array) -> tuple[tuple[Array, ...], Array]:
        """The nodes in its box, and their places."""
        corners = apply(self._T_grid_world, np.array(list(product(*item.box.T)))) / VOXEL - first
        low, high = (x.astype(int).clip(0, SIDE + 2 * PAD) for x in (corners.min(axis=0), corners.max(axis=0) + 1))
        nodes = np.indices(high - low).reshape(3, -1).T + low
        return tuple(nodes.T), self._placed(first, nodes)

    def _baked(self, first: Array) -> Field:
        """`first` is the lowest voxel of a tile with its padding."""
        free, surfaces = self._background.voxels(first, SIDE + 2 * PAD)
        blocked, known = np.zeros_like(free), free.copy()
        measured = np.full(free.shape, np.inf, np.float32)
        if len(band := np.argwhere(maximum_filter(surfaces, 5))):
            measured[tuple(band.T)] = self._background.distance(self._placed(first, band))
            known |= (np.abs(measured) < SHELL) & maximum_filter(free, 5)
            thin = surfaces & (minimum_filter(measured, 3) > -VOXEL / 4)  # between nodes, interpolation would miss it
            measured[thin] = -COVER
        for item, plane in self._left_out:
            nodes, places = self._around(item, first)
            known[nodes] |= (item.distance(places) < 2 * SHELL) & (plane is None or heights(plane, places) > 0)
        for item in self._objects:
            nodes, places = self._around(item, first)
            blocked[nodes] |= item.distance(places) < COVER
        blocked |= ~known & self._unknown
        grid = np.where(blocked[INNER], -_distance_to(~blocked), _distance_to(blocked))
        grid = np.minimum(grid, np.where(np.isinf(measured[INNER]), _distance_to(surfaces), measured[INNER]))
        return grid_field(grid, VOXEL * (first + np.array([[REACH + 0.5], [PAD + SIDE + 0.5]])))
