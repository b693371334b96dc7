"""One object's variables, and what is believed about them before anything is seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from objslam.core.map_object import Stance
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field
from objslam.geometry.planes import heights, plane_of, transform_plane
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.swept import body_points
from objslam.geometry.transforms import exp, invert, rigid, skew
from objslam.shapes.observation import Observation
from objslam.shapes.outline import CODE_SIZE
from objslam.shapes.prior import ShapePrior

SUPPORT_SIGMAS = {  # two tilts, and the height of the base
    "resting": np.array([0.004, 0.004, 0.0004]),
    "raised": np.array([0.05, 0.05, 0.5]),
    "free": np.array([10.0, 10.0, 10.0]),
}
# How far one Gauss-Newton step is trusted. It also pins the spin of a round object, which nothing observes.
STEP_SIGMAS = np.r_[np.full(3, 0.05), np.full(3, 0.003), np.full(3, 0.05), np.full(CODE_SIZE, 0.5)]
SINK_SIGMA = 0.001
MAX_CODE = 4.0
OTHER = "other"


class View(NamedTuple):
    observation: Observation
    T_world_camera: Array


class Known(NamedTuple):
    """The user's mesh that an object is. The estimate's frame is centred on it, which keeps the steps well scaled."""

    name: str
    origin: Array  # the mesh's own, in the estimate's frame
    symmetries: Array  # in the mesh's frame


@dataclass(frozen=True, eq=False)
class Estimate:
    """The object's origin is the centre of its base, z is its axis and a handle points along x."""

    prior: ShapePrior
    category: str
    T_world_object: Array
    shape: Array  # log scales and code; empty for a hull
    stance: Stance = "resting"
    with_handle: bool = False
    hull: Field | None = None  # or the field of a known mesh
    known: Known | None = None

    @cached_property
    def field(self) -> Field:
        return self.hull or self.prior.field(self.category, self.shape, self.with_handle)

    @cached_property
    def T_object_world(self) -> Array:
        return invert(self.T_world_object)

    @property
    def lacks_handle(self) -> bool:
        """It could have a handle, but none has been found."""
        return not self.hull and not self.with_handle and self.prior.can_have_handle(self.category)

    @property
    def is_hull(self) -> bool:
        """Its shape is made of the measurements themselves."""
        return self.hull is not None and self.known is None

    def with_origin(self, origin: Array) -> "Estimate":
        """The same known object, with its frame moved to that point."""
        assert self.hull and self.known
        hull, known = (
            self.hull._replace(bounds=self.hull.bounds - origin),
            self.known._replace(origin=self.known.origin - origin),
        )
        return replace(self, T_world_object=self.T_world_object @ rigid(None, origin), hull=hull, known=known)

    def height_range(self, plane_world: Array) -> tuple[float, float]:
        """Of its box."""
        plane = transform_plane(self.T_object_world, plane_world)
        ends = self.field.bounds * plane[:3]
        return float(ends.min(axis=0).sum() + plane[3]), float(ends.max(axis=0).sum() + plane[3])

    def at(self, T_world_object: Array, shape: Array) -> "Estimate":
        """The same object with new variables, kept to the codes that the decoder knows."""
        shape = np.concatenate([shape[:3], shape[3:].clip(-MAX_CODE, MAX_CODE)])
        return replace(self, T_world_object=T_world_object, shape=shape)

    def stepped(self, step: Array) -> "Estimate":
        return self.at(self.T_world_object @ exp(step[:6]), self.shape + step[6:])

    def beliefs(self, T_world_support: Array) -> tuple[Quadratic, float]:
        """For a coded shape: the prior and the support, as a quadratic in a step, and their present cost."""
        (mean, whitener), sigmas = self.prior.gaussian(self.category), SUPPORT_SIGMAS[self.stance]
        residual, jacobian = support_residual(invert(T_world_support) @ self.T_world_object)
        rows = np.zeros((4 + len(mean), 7 + len(mean)))
        rows[:3, :6], rows[:3, -1] = jacobian / sigmas[:, None], residual / sigmas
        rows[4:, 6:-1], rows[4:, -1] = whitener, whitener @ (self.shape - mean)
        rows[3] = self.sinking(T_world_support)
        return Quadratic.of_rows(rows), float(rows[:, -1] @ rows[:, -1])

    def sinking(self, T_world_support: Array) -> Array:
        """The row that keeps a toppled shape out of the support: the depth of its lowest point, as a step moves it."""
        row = np.zeros(7 + len(self.shape))
        if self.stance == "free":
            plane, points = plane_of(self.T_object_world @ T_world_support), body_points(self.field)
            lowest = points[heights(plane, points).argmin()]
            if (height := heights(plane, lowest)) < -SINK_SIGMA:
                row[:9], row[-1] = (
                    np.r_[np.cross(lowest, plane[:3]), plane[:3], plane[:3] * lowest],
                    height + SINK_SIGMA,
                )
        return row / SINK_SIGMA


def support_residual(T_support_base: Array) -> tuple[Array, Array]:
    """The two tilts and the height of a frame over the support, and their Jacobian by its twist."""
    up, jacobian = T_support_base[2, :3], np.zeros((3, 6))
    jacobian[:2, :3], jacobian[2, 3:] = skew(up)[:2], up
    return T_support_base[2, [0, 1, 3]], jacobian
