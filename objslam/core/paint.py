"""The colours that were seen on an object, and how they are spread over its mesh."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh, vertex_normals

NORMAL_WEIGHT = 0.004  # metres that a unit of difference in normals counts for, which keeps a wall's sides apart
BLUR, FADE = 0.001, 0.015  # metres


class Paint(NamedTuple):
    """Measured points in the object's frame."""

    points: Array
    normals: Array
    colours: Array

    def spread(self, mesh: Mesh) -> Array:
        """RGB bytes for each vertex. Away from what was seen they fade to the median."""
        tree = KDTree(np.hstack([self.points, NORMAL_WEIGHT * self.normals]), compact_nodes=False, balanced_tree=False)
        places = np.hstack([mesh.vertices, NORMAL_WEIGHT * vertex_normals(mesh)])
        gaps, near = tree.query(places, [1, 2, 3], eps=1, distance_upper_bound=2 * FADE)
        colours = np.vstack([self.colours, median := np.median(self.colours, axis=0)])
        weights = (gaps.clip(max=1) + BLUR) ** -4
        seen = np.einsum("ik,ikc->ic", weights, colours[near]) / weights.sum(axis=1, keepdims=True)
        return np.rint(median + (seen - median) * np.exp(-((gaps[:, :1] / FADE) ** 4))).astype(np.uint8)
