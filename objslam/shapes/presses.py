"""Presses as evidence about a shape."""

from typing import NamedTuple

import numpy as np

from objslam.core.contact import Contact
from objslam.geometry.alignment import point_rows
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field
from objslam.geometry.quadratic import CAUCHY_SCALE2, Quadratic
from objslam.geometry.transforms import apply

POINTS_KEPT = 8
MODEL_SIGMA = 0.0006  # how closely a code can be expected to pass through a point
SLACK = 0.0015  # for each level of the pyramid
WORST_COST = 25.0


class Presses(NamedTuple):
    """The points of all the presses on one object, in the world's frame."""

    points: Array
    normals: Array  # zero where unknown
    sigmas: Array
    shares: Array  # of its press: the points of one press err together, so they count as one

    @classmethod
    def of(cls, contacts: list[Contact]) -> "Presses":
        rows = [np.empty((0, 8))]
        for contact in contacts:
            kept = np.linspace(0, len(contact.points) - 1, min(POINTS_KEPT, len(contact.points))).astype(int)
            normals = np.zeros_like(contact.points) if contact.normals is None else contact.normals
            normals = normals / np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)
            weights = np.tile([contact.sigma, 1 / len(kept)], (len(kept), 1))
            rows.append(np.hstack([contact.points[kept], normals[kept], weights]))
        table = np.vstack(rows)
        return cls(table[:, :3], table[:, 3:6], table[:, 6], table[:, 7])

    def moved(self, T: Array) -> "Presses":
        return self._replace(points=apply(T, self.points), normals=self.normals @ T[:3, :3].T)

    def compare(self, field: Field, T_object_world: Array, level: int) -> tuple[Quadratic, float]:
        """The quadratic in a twist of the object and its shape variables, and a bounded cost."""
        local, sigmas = self.moved(T_object_world), np.hypot(self.sigmas, MODEL_SIGMA + SLACK * level)
        rows, distance = point_rows(field, local.points, local.normals, sigmas, True)
        costs = np.minimum(CAUCHY_SCALE2 * np.log1p((distance / sigmas) ** 2 / CAUCHY_SCALE2), WORST_COST)
        return Quadratic.of_rows(rows * np.sqrt(self.shares)[:, None]), float(costs @ self.shares)


NO_PRESSES = Presses.of([])
