"""Objects as the planner sees them: even samples of their surfaces, each with how well it is known."""

from typing import NamedTuple

import numpy as np

from objslam.core.map_object import MapObject
from objslam.core.surface import Origin
from objslam.core.uncertainty import GUESSED_HANDLE_SIGMA
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh, face_normals, vertex_normals
from objslam.geometry.painted import cell_numbers

SPACING = 0.003


class Body(NamedTuple):
    id: int
    points: Array  # in random order, so that a collision is met early
    normals: Array
    sigmas: Array
    measured: Array  # seen or touched
    grippable: Array  # false on a handle that was only guessed
    centre: Array  # of mass


def body(number: int, mesh: Mesh, sigmas: Array, measured: Array, grippable: Array) -> Body:
    """From a closed mesh with vertices at most SPACING apart, and a value of each kind for each vertex."""
    normals, order = vertex_normals(mesh), np.random.default_rng(0).permutation(len(mesh.vertices))
    sides = 8 * cell_numbers(mesh.vertices, SPACING) + (normals > 0) @ [1, 2, 4]
    kept = order[np.sort(np.unique(sides[order], return_index=True)[1])]
    origin = mesh.vertices.mean(axis=0)
    middles = mesh.vertices[mesh.faces].mean(axis=1) - origin
    volumes = np.einsum("ij,ij->i", face_normals(mesh), middles)
    centre = origin + 0.75 * volumes @ middles / volumes.sum()
    return Body(number, mesh.vertices[kept], normals[kept], sigmas[kept], measured[kept], grippable[kept], centre)


def body_of(item: MapObject) -> Body:
    origin, sigma = item.surface.origin, item.surface.sigma
    guessed = (item.handle == "guessed") & (sigma > 0.99 * GUESSED_HANDLE_SIGMA)
    return body(item.id, item.world_mesh, sigma, (origin != Origin.INFERRED) | (item.model is not None), ~guessed)
