"""What every sensor gives, whether a camera or a gel: rays that ended on a surface."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from objslam.geometry.alignment import point_rows
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import apply


class Measurement(NamedTuple):
    """A row for each ray. The time and the sensor's pose are those of the `Frame` or `Contact` that it is made of."""

    points: Array
    normals: Array  # the direction in which each point is exposed; zero where that is unknown
    sigmas: Array
    shares: Array  # how much of one independent measurement each is: the points of one press err together

    @classmethod
    def joined(cls, parts: Sequence["Measurement"]) -> "Measurement":
        return cls(*(np.concatenate(column) for column in zip(NOTHING, *parts, strict=True)))

    def subset(self, chosen: Array | slice) -> "Measurement":
        return Measurement(*(column[chosen] for column in self))

    def moved(self, T: Array) -> "Measurement":
        return self._replace(points=apply(T, self.points), normals=self.normals @ T[:3, :3].T)

    def against(self, field: Field, T_field_points: Array, with_shape: bool) -> tuple[Quadratic, Array]:
        """The cost of a twist of the field's frame and of a step in its variables; and each point's distance."""
        local = self.moved(T_field_points)
        rows, distance = point_rows(field, local.points, local.normals, self.sigmas, with_shape)
        return Quadratic.of_rows(rows * np.sqrt(self.shares)[:, None]), distance


NOTHING = Measurement(np.empty((0, 3)), np.empty((0, 3)), np.empty(0), np.empty(0))
