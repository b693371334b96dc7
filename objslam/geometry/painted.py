"""Meshes with colours, as users' files give them: perhaps open, in many parts, with normals any way."""

from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import apply

PLAIN = 180.0  # the grey of a mesh without colours


class Painted(NamedTuple):
    mesh: Mesh
    colours: Array  # of the vertices, float32 RGB from 0 to 255

    def moved(self, T: Array) -> "Painted":
        return Painted(Mesh(apply(T, self.mesh.vertices), self.mesh.faces), self.colours)


def linear(colours: Array) -> Array:
    """sRGB colours in linear light, as glTF and OpenGL's vertex colours are."""
    return np.rint(255 * (colours / 255) ** 2.2).astype(np.uint8)


def cell_numbers(points: Array, cell: float) -> Array:
    """One number for each cube of that size."""
    cells = ((points - points.min(axis=0)) / cell).astype(np.int64)
    return np.ravel_multi_index(tuple(cells.T), tuple(cells.max(axis=0) + 1))


def means_by(keys: Array, rows: Array) -> tuple[Array, Array]:
    """The mean of the rows with each key, and which mean each row went into."""
    _, group, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(group, column) for column in rows.T]) / counts[:, None], group


def simplified(painted: Painted, cell: float) -> Painted:
    """The vertices in each cube of that size become one."""
    (vertices, faces), colours = painted
    merged, group = means_by(cell_numbers(vertices, cell), np.hstack([vertices, colours]))
    faces = group[faces].astype(np.int32)
    faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
    return Painted(Mesh(merged[:, :3].copy(), faces), merged[:, 3:].astype(np.float32))
