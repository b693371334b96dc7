"""The box that a completed shape nearly is. A network rounds off what it cannot see, and boxes are common."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array
from objslam.geometry.field import BOX_EDGE, Field, box_field, grid_field, lattice, skin, values
from objslam.geometry.transforms import about_z, apply, invert, rigid
from objslam.shapes.cloud import Cloud
from objslam.shapes.estimate import RESTING_GAP, UPRIGHT, Estimate
from objslam.shapes.shape import OTHER, CompletedShape

STARTS = Rotation.from_euler("xyz", [[0, 0, 0], [45, 0, 0], [0, 45, 0], [0, 0, 45], [35, 35, 35]], degrees=True)
FACING, MIN_SQUARE = 0.85, 0.62  # a cosine, and the share of its normals that are so near an axis; a ball's is 0.45
SIZE_SIGMA = 0.15
CELLS, BORDER, DOUBT = 100_000, 0.006, 0.5  # the last is the share that is left of the network's


def _axes(normals: Array) -> Array:
    """As columns: the three at right angles that most normals lie along."""
    turns = STARTS.as_matrix()
    for _ in range(8):
        left, _, right = np.linalg.svd(normals.T @ (normals @ turns) ** 5)
        turns = left @ right
    return np.asarray(turns[((normals @ turns) ** 6).sum(axis=(1, 2)).argmax()])


@dataclass(frozen=True, eq=False)
class BoxShape:
    """It is only fitted as such. What goes into the map is `as_completed`."""

    variables: Array
    guessed: Array  # the variables, as the network had them
    category = OTHER

    @cached_property
    def field(self) -> Field:
        return box_field(np.exp(self.variables))

    @property
    def outer_points(self) -> Array:
        return np.array(list(product(*self.field.bounds.T)))

    def with_variables(self, variables: Array) -> Self:
        return replace(self, variables=variables)

    def prior_rows(self) -> Array:
        return np.column_stack([np.eye(3), self.variables - self.guessed]) / SIZE_SIGMA

    def described(self) -> dict[str, Any]:
        return {}


def box_start(estimate: Estimate, cloud: Cloud, T_world_ground: Array) -> Estimate | None:
    """None unless it is much like a box. Its z is along the side that is nearest to upright."""
    T_ground_object, (points, normals) = invert(T_world_ground) @ estimate.T_world_object, skin(estimate.field)
    points, normals = apply(T_ground_object, points), normals @ T_ground_object[:3, :3].T
    turn = _axes(np.vstack([cloud.normals[:: len(cloud.normals) // len(points) + 1], normals]))
    x, _, z = turn.T[np.argsort(np.abs(turn[2]))]
    turn = np.column_stack([x, np.cross(z := z * np.sign(z[2]), x), z])
    points, normals = points @ turn, normals @ turn
    faces = [side * points[side * normals[:, axis] > FACING, axis] for side in (-1, 1) for axis in range(3)]
    if sum(map(len, faces)) < MIN_SQUARE * len(points) or not all(map(len, faces)):
        return None
    low, high = np.reshape([np.percentile(face, 75) for face in faces], (2, 3)) * [[-1], [1]]
    if (high - low).min() < 2 * BOX_EDGE:
        return None
    T, sizes = rigid(turn, turn @ [*(low + high)[:2] / 2, low[2]]), np.log(high - low)
    resting = z[2] > UPRIGHT and abs(T[2, 3]) < RESTING_GAP and not cloud.piled
    return Estimate(BoxShape(sizes, sizes), T_world_ground @ T, "resting" if resting else "free")


def as_completed(box: Estimate, general: Estimate, T_world_ground: Array) -> Estimate:
    """On a grid that lies along it, so that the edges stay sharp."""
    shape, bounds = general.shape, box.field.bounds + np.array([[-BORDER], [BORDER]])
    assert isinstance(shape, CompletedShape) and shape.doubt is not None
    if box.stance == "resting":
        T = invert(T_world_ground) @ box.T_world_object
        box = box.at(T_world_ground @ rigid(None, (*T[:2, 3], 0)) @ about_z(np.arctan2(T[1, 0], T[0, 0])))
    distances = values(box.field, lattice(bounds, float(np.prod(bounds[1] - bounds[0]) / CELLS) ** (1 / 3)))
    places = apply(general.T_object_world @ box.T_world_object, lattice(bounds, box.radius / 12))
    doubt = grid_field(DOUBT * values(shape.doubt, places.clip(*shape.doubt.bounds)), bounds)
    return replace(box, shape=CompletedShape(shape.category, grid_field(distances, bounds), doubt, is_box=True))
