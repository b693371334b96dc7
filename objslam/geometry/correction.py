"""A correction to a base field, baked onto a grid.

It holds a shift and a swell, and moves each point of the base surface along its normal by `shift . normal + swell`.
A shift carries both sides of a wall together, and the swell is bounded by the wall's thickness, so nothing tears.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates

from objslam.geometry.arrays import Array

THINNEST_HALF_WALL = 0.0004


def least_swell(walls: Array) -> Array:
    """A solid, whose wall is 0, has no bound."""
    return np.where(walls > 0, np.minimum(THINNEST_HALF_WALL - walls, 0), -1.0)


class Correction(NamedTuple):
    grid: Array  # float32 (4, nx, ny, nz): shift x, y, z and swell, in metres
    bounds: Array  # (2, 3): the grid's corners

    def offsets(self, feet: Array, normals: Array, walls: Array) -> Array:
        places = (feet - self.bounds[0]) / (self.bounds[1] - self.bounds[0]) * (np.array(self.grid.shape[1:]) - 1)
        *shift, swell = (map_coordinates(channel, places.T, order=1, mode="nearest") for channel in self.grid)
        return np.einsum("ki,ik->i", shift, normals) + np.maximum(swell, least_swell(walls))
