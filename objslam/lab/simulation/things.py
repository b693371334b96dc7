"""Random meshes of the things on a table, in and outside the prior's categories. All stand on z = 0."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from skimage.measure import marching_cubes

from objslam.geometry.arrays import Array
from objslam.geometry.field import swept_field
from objslam.geometry.meshing import Mesh, largest_piece, mesh_field
from objslam.lab.simulation.crockery import GENERATORS

Solid = Callable[[Array], Array]  # roughly a signed distance
OTHER_KINDS = ("box", "book", "tray", "fruit", "tool", "toy")


class Thing(NamedTuple):
    category: str
    mesh: Mesh


def _log_uniform(rng: Generator, low: float, high: float, count: int = 1) -> Array:
    return np.exp(rng.uniform(np.log(low), np.log(high), count))


def _box(half: Array, rounding: float) -> Solid:
    def distance(points: Array) -> Array:
        beyond = np.abs(points) - half + rounding
        return np.linalg.norm(np.maximum(beyond, 0), axis=-1) + np.minimum(beyond.max(axis=-1), 0) - rounding

    return distance


def _part(rng: Generator, half: Array, centre: Array, turn: Rotation) -> Solid:
    solid, R = _box(half, half.min() * rng.choice([0.2, 0.95])), turn.as_matrix()
    return lambda points: solid((points - centre) @ R)


def _mesh(solid: Solid, half: Array, cells: int) -> Mesh:
    """The grid has as many steps along each axis, so that flat things keep their thickness."""
    steps = int(cells ** (1 / 3))
    reach = half * (1 + 3 / steps)
    grid = np.stack(np.meshgrid(*np.linspace(-reach, reach, steps).T, indexing="ij"), axis=-1)
    vertices, faces, _, _ = marching_cubes(np.pad(solid(grid), 1, constant_values=1), 0)
    return largest_piece(Mesh((vertices - 1) * 2 * reach / (steps - 1) - reach, faces.astype(np.int32)))


def _assembly(rng: Generator, kind: str) -> tuple[Solid, Array]:
    """A tool is a long grip with parts in its plane; a toy is a body with limbs every way."""
    body = np.array([rng.uniform(0.04, 0.11), *_log_uniform(rng, 0.009, 0.025, 2)])
    if kind == "toy":
        body = _log_uniform(rng, 0.018, 0.06, 3)
    parts, reach = [_part(rng, body, np.zeros(3), Rotation.identity())], body
    for _ in range(rng.integers(1, 4 if kind == "tool" else 7)):
        half = np.array([rng.uniform(0.02, 0.055), *_log_uniform(rng, 0.007, min(body[1:].max(), 0.025), 2)])
        turn = Rotation.from_euler("z", rng.uniform(0, 6.3)) if kind == "tool" else Rotation.random(rng=rng)
        centre = body * rng.uniform(-0.9, 0.9, 3) * [1, 1, kind == "toy"] + turn.apply([0.6 * half[0], 0, 0])
        parts.append(_part(rng, half, centre, turn))
        reach = np.maximum(reach, np.abs(centre) + np.abs(turn.as_matrix()) @ half)
    return lambda points: np.min([part(points) for part in parts], axis=0), reach


def _other(rng: Generator, kind: str) -> tuple[Solid, Array]:
    if kind in ("tool", "toy"):
        return _assembly(rng, kind)
    if kind == "fruit":
        half = _log_uniform(rng, 0.022, 0.05) * np.array([rng.choice([1, 1.3, 2.5]), 1, rng.uniform(0.7, 1.2)])
        bend, lumps = rng.uniform(0, 0.6) * (half[0] > 2 * half[1]), rng.normal(0, 2, (3, 3))

        def fruit(points: Array) -> Array:
            unit = points / half
            unit[..., 1] += bend * (2 * unit[..., 0] ** 2 - 0.7)
            return (np.linalg.norm(unit, axis=-1) - 0.9 + 0.03 * np.sin(unit @ lumps).sum(axis=-1)) * half.min()

        return fruit, half * [1, 1 + bend, 1]
    if kind == "box":
        half = np.array(
            [*_log_uniform(rng, 0.025, 0.12), *_log_uniform(rng, 0.02, 0.09), *_log_uniform(rng, 0.012, 0.045)]
        )
    else:
        half = np.array([rng.uniform(0.07, 0.15), rng.uniform(0.05, 0.11), rng.uniform(0.007, 0.028)])
    outside = _box(half, half.min() * _log_uniform(rng, 0.05, 0.5)[0])
    if kind != "tray":
        return outside, half
    inside = _box(half * [0.87, 0.87, 2], 0.004)
    return lambda points: np.maximum(outside(points), -inside(points - [0, 0, 1.4 * half[2]])), half


def make_thing(rng: Generator, kind: str, cells: int, detail: int = 1) -> Thing:
    """`kind` is one of the prior's categories, "cup" (a mug with no handle), or one of OTHER_KINDS."""
    if kind in OTHER_KINDS:
        category, mesh = "other", _mesh(*_other(rng, kind), cells)
    else:
        category = "mug" if kind == "cup" else kind
        field = GENERATORS[category](rng, detail).field
        if kind == "cup":
            field = swept_field(field.profile, field.handle[:, :0], field.solid, field.stretch)
        mesh = mesh_field(field, cells)
    return Thing(category, Mesh(grounded(mesh.vertices), mesh.faces))


def grounded(vertices: Array) -> Array:
    """Centred over the origin, with the lowest point on z = 0."""
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    return vertices - [*(low + high)[:2] / 2, low[2]]
