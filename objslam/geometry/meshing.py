"""From a distance field to one watertight mesh."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.measure import marching_cubes

from objslam.geometry.arrays import Array, kernel
from objslam.geometry.field import Field, nearest, value_at

CELLS = 250_000


class Mesh(NamedTuple):
    vertices: Array
    faces: Array


@kernel
def _sample(field: Field, origin: Array, voxel: float, volume: Array) -> None:
    for i in range(volume.shape[0]):
        for j in range(volume.shape[1]):
            k = 0
            while k < volume.shape[2]:
                value = value_at(field, origin[0] + i * voxel, origin[1] + j * voxel, origin[2] + k * voxel)
                # Far from the surface only the sign matters, and it holds for several cells.
                run = max(1, int(0.4 * abs(value) / voxel) - 1)
                volume[i, j, k : k + run] = value
                k += run


def _edges(mesh: Mesh) -> coo_array:
    starts, ends = mesh.faces.ravel(), np.roll(mesh.faces, 1, axis=1).ravel()
    return coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(len(mesh.vertices),) * 2)


def largest_piece(mesh: Mesh) -> Mesh:
    _, piece = connected_components(_edges(mesh), directed=False)
    kept = piece == np.bincount(piece).argmax()
    return Mesh(mesh.vertices[kept], (np.cumsum(kept) - 1)[mesh.faces[kept[mesh.faces[:, 0]]]])


def mesh_field(field: Field, cells: int = CELLS) -> Mesh:
    """Mesh a slightly swollen surface, which no grid can tear, then draw its vertices onto the true one."""
    voxel = float(np.prod(field.bounds[1] - field.bounds[0]) / cells) ** (1 / 3)
    origin = field.bounds[0] - 2.37 * voxel
    volume = np.empty(np.ceil((field.bounds[1] - origin) / voxel).astype(int) + 4, np.float32)
    _sample(field, origin, voxel, volume)
    vertices, faces, _, _ = marching_cubes(volume, (0.1 if field.grid.size else 0.6) * voxel)
    vertices, faces = largest_piece(Mesh(origin + voxel * vertices.astype(float), faces))
    # Stopping just short keeps apart the vertices that would meet on a sharp edge.
    for share in (0.8, 0.9):
        distance, normal, _ = nearest(field, vertices)
        vertices = vertices - share * distance.clip(-voxel, voxel)[:, None] * normal
    return Mesh(vertices, faces.astype(np.int32))


def unit(vectors: Array) -> Array:
    """Each vector over its length; zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)


def face_normals(mesh: Mesh) -> Array:
    """Each face's normal, as long as twice its area."""
    a, b, c = mesh.vertices[mesh.faces.T]
    return np.cross(b - a, c - a)


def vertex_normals(mesh: Mesh) -> Array:
    weights = np.repeat(face_normals(mesh), 3, axis=0)
    return unit(np.column_stack([np.bincount(mesh.faces.ravel(), w, len(mesh.vertices)) for w in weights.T]))


def smoothed(mesh: Mesh, values: Array, rounds: int) -> Array:
    """Per-vertex rows averaged with their neighbours'."""
    edges = _edges(mesh).tocsr()
    for _ in range(rounds):
        values = (values + edges @ values) / (1 + np.diff(edges.indptr))[:, None]
    return values
