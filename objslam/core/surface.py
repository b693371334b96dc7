"""An object's mesh, with how each vertex is known and how well."""

from enum import IntEnum
from typing import NamedTuple

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh


class Origin(IntEnum):
    INFERRED = 0
    SEEN = 1
    TOUCHED = 2


class Coverage(NamedTuple):
    """Patches of the base surface that were measured, in the object's frame."""

    feet: Array
    normals: Array
    precisions: Array
    residuals: Array  # what the final surface leaves unexplained
    touched: Array


class Surface(NamedTuple):
    mesh: Mesh
    origin: Array  # an Origin for each vertex
    sigma: Array  # the standard deviation of its distance from the true surface, in metres
    colours: Array | None = None  # RGB bytes for each vertex, if any were seen
