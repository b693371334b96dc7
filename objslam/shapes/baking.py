"""The neural SDF over a grid base, evaluated onto a finer grid that every kernel can read.

It is `base(x - shift(x)) - swell(x)` at every point of space, so it may gain a part or a hole.
"""

import numpy as np
from scipy import ndimage

from objslam.geometry.correction import Correction
from objslam.geometry.field import Field, grid_field, values
from objslam.geometry.solid_grid import one_piece, resampled
from objslam.shapes.volume_layout import HALF_WALL

MIN_VOXEL, ROOM = 0.001, 0.002
OPENING = 0.002  # how much more than its thickness must be taken off a wall before it gives way
LEAST_PART = 30  # cells


def baked(base: Field, correction: Correction, cells: int) -> Field:
    low, extent = base.bounds[0] - ROOM, np.ptp(base.bounds, axis=0) + 2 * ROOM
    voxel = max(float(extent.prod() / cells) ** (1 / 3), MIN_VOXEL)
    size = tuple(np.ceil(extent / voxel).astype(int) + 1)
    cell = np.ptp(correction.bounds[:, 0]) / (correction.grid.shape[1] - 1)
    *shift, swell = (resampled(x, (low - correction.bounds[0]) / cell, voxel / cell, size) for x in correction.grid)
    nodes = np.ogrid[tuple(map(slice, size))]
    found = values(base, np.stack([a + voxel * n - s for a, n, s in zip(low, nodes, shift, strict=True)], axis=-1))
    least = np.minimum(ndimage.minimum_filter(found, 2 * int(0.003 / voxel) + 3) + HALF_WALL * voxel, 0)
    found -= np.maximum(swell, least) + np.minimum(swell - least + OPENING, 0)
    found = np.pad(found[1:-1, 1:-1, 1:-1] / voxel, 1, "edge").astype(np.float32)
    for axis in range(3):
        border = found.swapaxes(0, axis)[:: size[axis] - 1]
        np.maximum(border, 1, out=border)
    if found.min() >= 0:
        return base
    found = one_piece(found, np.ones(size), LEAST_PART, found > 3)
    return grid_field(found * voxel, np.array([low, low + voxel * np.subtract(size, 1)]))
