"""Surfaces that are light enough to send."""

import numpy as np
from scipy.spatial import KDTree

from objslam.core.surface import Surface
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh, vertex_normals
from objslam.io.export.scene import decimated

OTHER_SIDE = 0.004  # metres for each unit between two normals, so that a thin wall's sides keep their own values


def _places(mesh: Mesh) -> Array:
    return np.hstack([mesh.vertices, OTHER_SIDE * vertex_normals(mesh)])


def lightened(surface: Surface, faces: int) -> Surface:
    """With about that many faces, and still closed."""
    if (mesh := decimated(surface.mesh, faces)) is surface.mesh:
        return surface
    nearest = KDTree(_places(surface.mesh), balanced_tree=False).query(_places(mesh), eps=0.5)[1]
    colours = None if surface.colours is None else surface.colours[nearest]
    return Surface(mesh, surface.origin[nearest], surface.sigma[nearest], colours)
