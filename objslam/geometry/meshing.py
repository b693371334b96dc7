"""From a distance field to one watertight mesh."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.measure import marching_cubes

from objslam.geometry.arrays import Array, kernel
from objslam.geometry.field import Field, nearest, value_at, values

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


def overshoot(cut: Field, points: Array) -> Array:
    """For each point, the way that it has come into the space where `cut` is positive."""
    points = points.clip(*cut.bounds)
    return values(cut, points).clip(0)[:, None] * nearest(cut, points).normal


def mesh_field(field: Field, cells: int = CELLS, cut: Field | None = None) -> Mesh:
    """Mesh a slightly swollen surface, which no grid can tear, then draw its vertices onto the true one.

    Where `cut` is positive there is no matter.
    """
    voxel = float(np.prod(field.bounds[1] - field.bounds[0]) / cells) ** (1 / 3)
    origin = field.bounds[0] - 2.37 * voxel
    volume = np.empty(np.ceil((field.bounds[1] - origin) / voxel).astype(int) + 4, np.float32)
    _sample(field, origin, voxel, volume)
    level = (0.1 if field.grid.size else 0.6) * voxel
    if cut is not None:
        near = np.nonzero(volume < level + 2 * voxel)
        excess = values(cut, (origin + voxel * np.column_stack(near)).clip(*cut.bounds))
        volume[near] = np.maximum(volume[near], excess + level)
    vertices, faces, _, _ = marching_cubes(volume, level)
    vertices, faces = largest_piece(Mesh(origin + voxel * vertices.astype(float), faces))
    # Stopping just short keeps apart the vertices that would meet on a sharp edge.
    for share in (0.8, 0.9):
        distance, normal, _ = nearest(field, vertices)
        if cut is not None:  # a face that the cut made is not the field's
            distance = np.where(values(cut, vertices.clip(*cut.bounds)) > -voxel / 2, distance.clip(0), distance)
        vertices = vertices - share * distance.clip(-voxel, voxel)[:, None] * normal
    return Mesh(vertices, faces.astype(np.int32))


def unit(vectors: Array) -> Array:
    """Each vector over its length; zero stays zero."""
    return vectors / np.maximum(np.sqrt(np.einsum("...i,...i->...", vectors, vectors))[..., None], 1e-20)


@kernel
def _normals(vertices: Array, faces: Array) -> tuple[Array, Array]:
    of_faces, sums = np.empty((len(faces), 3)), np.zeros((len(vertices), 3))
    for f in range(len(faces)):
        a, b, c = vertices[faces[f, 0]], vertices[faces[f, 1]], vertices[faces[f, 2]]
        for k in range(3):
            i, j = (k + 1) % 3, (k + 2) % 3
            of_faces[f, k] = (b[i] - a[i]) * (c[j] - a[j]) - (b[j] - a[j]) * (c[i] - a[i])
            for corner in range(3):
                sums[faces[f, corner], k] += of_faces[f, k]
    return of_faces, sums


def _both_normals(mesh: Mesh) -> tuple[Array, Array]:
    return _normals(np.array(mesh.vertices, float, order="C"), np.array(mesh.faces, np.int32, order="C"))


def face_normals(mesh: Mesh) -> Array:
    """Each face's normal, as long as twice its area."""
    return _both_normals(mesh)[0]


def vertex_normals(mesh: Mesh) -> Array:
    return unit(_both_normals(mesh)[1])


def smoothed(mesh: Mesh, values: Array, rounds: int) -> Array:
    """Per-vertex rows averaged with their neighbours'."""
    edges = _edges(mesh).tocsr()
    for _ in range(rounds):
        values = (values + edges @ values) / (1 + np.diff(edges.indptr))[:, None]
    return values
