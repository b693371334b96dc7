"""One object's variables, and what is believed about them before anything is seen."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from objslam.core.map_object import Stance
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field
from objslam.geometry.planes import heights, plane_of
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import apply, exp, invert, skew
from objslam.shapes.outline import CODE_SIZE
from objslam.shapes.shape import Shape

STANCE_SIGMAS = {  # two tilts, and the height of the base
    "resting": np.array([0.004, 0.004, 0.0004]),
    "raised": np.array([0.05, 0.05, 0.5]),
    "free": np.array([10.0, 10.0, 10.0]),
}
# How far one Gauss-Newton step is trusted. It also pins the spin of a round object, which nothing observes.
STEP_SIGMAS = np.r_[np.full(3, 0.05), np.full(3, 0.003), np.full(3, 0.05), np.full(CODE_SIZE, 0.5)]
SINK_SIGMA = 0.001
UPRIGHT, RESTING_GAP = 0.995, 0.006  # a cosine and metres, within which a placed thing counts as resting


@dataclass(frozen=True, eq=False)
class Estimate:
    shape: Shape
    T_world_object: Array
    stance: Stance = "resting"

    @property
    def field(self) -> Field:
        return self.shape.field

    @cached_property
    def T_object_world(self) -> Array:
        return invert(self.T_world_object)

    @cached_property
    def middle(self) -> Array:
        return apply(self.T_world_object, self.field.bounds.mean(axis=0))

    @cached_property
    def radius(self) -> float:
        return float(np.linalg.norm(self.field.bounds[1] - self.field.bounds[0])) / 2

    def at(self, T_world_object: Array, variables: Array | None = None) -> "Estimate":
        shape = self.shape if variables is None else self.shape.with_variables(variables)
        return replace(self, shape=shape, T_world_object=T_world_object)

    def stepped(self, step: Array) -> "Estimate":
        return self.at(self.T_world_object @ exp(step[:6]), self.shape.variables + step[6:])

    def damping(self, looseness: float = 1.0) -> Quadratic:
        return Quadratic.damping(looseness * STEP_SIGMAS[: 6 + len(self.shape.variables)])

    def belief_rows(self, T_world_ground: Array) -> Array:
        """Whitened rows by a step, each ending in its residual: how it stands, that it does not sink, and its prior."""
        prior, (residual, jacobian) = (
            self.shape.prior_rows(),
            level_residual(invert(T_world_ground) @ self.T_world_object),
        )
        rows = np.zeros((4 + len(prior), 7 + len(prior)))
        rows[:3, :6], rows[:3, -1], rows[4:, 6:] = jacobian, residual, prior
        rows[:3] /= STANCE_SIGMAS[self.stance][:, None]
        if self.stance == "free":
            plane, points = plane_of(self.T_object_world @ T_world_ground), self.shape.outer_points
            lowest = points[heights(plane, points).argmin()]
            if (depth := heights(plane, lowest) + SINK_SIGMA) < 0:
                by_step = np.r_[np.cross(lowest, plane[:3]), plane[:3], (plane[:3] * lowest)[: len(prior)]]
                rows[3, : len(by_step)], rows[3, -1] = by_step / SINK_SIGMA, depth / SINK_SIGMA
        return rows


def level_residual(T_plane_base: Array) -> tuple[Array, Array]:
    """The two tilts and the height of a frame over a plane, and their Jacobian by its twist."""
    up, jacobian = T_plane_base[2, :3], np.zeros((3, 6))
    jacobian[:2, :3], jacobian[2, 3:] = skew(up)[:2], up
    return T_plane_base[2, [0, 1, 3]], jacobian
