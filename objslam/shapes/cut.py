"""Where a shape has to give way: no two things share space, and none reaches through a wall.

Of two that claim a place, the one keeps it that was measured nearer to there, or whose kind of shape guesses better.
"""

from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from objslam.core.map_object import MapObject
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field, grid_field, lattice, values
from objslam.geometry.planes import heights
from objslam.geometry.transforms import apply, invert

CELLS, MIN_VOXEL = 60_000, 0.0015
TOUCHING, CORRECTED = 0.001, 0.006  # the second is about the most that a correction adds
DOUBT = {"completed": 1.0, "coded": 0.3, "mesh": 0.02}  # how fast a guess goes wrong away from what was measured


class Claim:
    def __init__(self, item: MapObject, measured: Array) -> None:
        self.item, self.measured = item, measured if len(measured) else item.box.mean(axis=0)[None]
        self._doubt = min(
            DOUBT["mesh" if item.model else "completed" if item.code is None else "coded"] + item.misfit, 1
        )

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.measured)

    def doubt(self, points: Array) -> Array:
        return self._doubt * self._tree.query(points, eps=0.1)[0]

    def boxed(self, points: Array) -> Array:
        return np.flatnonzero(((points > self.item.box[0]) & (points < self.item.box[1])).all(axis=1))

    def reaches(self, other: "Claim") -> bool:
        points = self.item.skin[0]
        points = points[other.boxed(points)]
        points = points[other.item.base_distance(points) < CORRECTED]
        return bool(len(points) and other.item.distance(points).min() < TOUCHING)


def cut_for(own: Claim, others: list[Claim], walls: list[Array]) -> Field | None:
    """A field in the object's frame that is positive where it may not be; None if nothing is in its way."""
    item = own.item
    others = [other for other in others if own.reaches(other) or other.reaches(own)]
    walls = [plane for plane in walls if heights(plane, item.skin[0]).min() < -TOUCHING]
    if item.model or not (others or walls):
        return None
    voxel = max(float(np.prod(np.ptp(item.field.bounds, axis=0)) / CELLS) ** (1 / 3), MIN_VOXEL)
    grid = lattice(bounds := item.field.bounds + np.outer([-1, 1], np.full(3, 0.004 + voxel)), voxel)
    depth, cut = values(item.field, grid), np.full(grid.shape[:3], -3 * voxel)
    points = apply(item.T_world_object, grid[near := depth < 0.004 + 2 * voxel])
    lost = np.max([cut[near], *(-heights(plane, points) for plane in walls)], axis=0)
    for other in others:
        rows = other.boxed(points)
        gaps = other.item.distance(points[rows := rows[other.item.base_distance(points[rows]) < CORRECTED + 3 * voxel]])
        rows, gaps = rows[gaps < 3 * voxel], gaps[gaps < 3 * voxel]
        mine, theirs = own.doubt(points[rows]), other.doubt(points[rows])
        # A slot for a thin wall must be wide enough for the grid to hold it.
        lost[rows] = np.maximum(lost[rows], np.minimum(np.minimum(0.7 * voxel, mine / 2) - gaps, (mine - theirs) / 2))
    cut[near] = lost
    if lost.max() <= 0:
        return None
    # Of the pieces that are left, the one that was measured stays.
    pieces, count = ndimage.label((depth < 0.9 * voxel) & (cut < 0))
    places = (apply(invert(item.T_world_object), own.measured) - bounds[0]) / np.ptp(bounds, axis=0)
    cells = np.rint(places.clip(0, 1) * (np.array(cut.shape) - 1)).astype(int)
    kept = np.bincount(pieces[tuple(cells.T)], minlength=count + 2)[1:].argmax() + 1
    cut[(pieces > 0) & (pieces != kept)] = voxel
    return grid_field(cut, bounds) if (depth[pieces == kept] < 0).any() else None
