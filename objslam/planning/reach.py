"""The poses that a robot can bring its tool to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import unit

HALF_TURN = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class Reach:
    direction: Sequence[float] | None = None  # of the best approach, in the world; by default down
    tilt: float = np.radians(93)  # the largest angle from that
    test: Callable[[Array], bool] | None = None  # whether the arm can take a `T_world_gripper`
    disturbing: bool = False  # whether other objects may be tipped or pushed aside as it leaves

    def __post_init__(self) -> None:
        direction = np.array((0, 0, 1) if self.direction is None else self.direction, float)
        if direction.shape != (3,) or not 0 < np.linalg.norm(direction) < np.inf:
            raise InputError("the approach's direction is no vector; give its x, y and z")
        if not 0 < self.tilt <= np.pi:
            raise InputError(f"the tilt is {self.tilt:g}; give more than 0 and up to π, in radians")

    def best(self, up: Array) -> Array:
        return -up if self.direction is None else unit(np.array(self.direction, float))

    def allows(self, poses: Array, up: Array) -> Array:
        return np.asarray(poses[..., :3, 2] @ self.best(up) >= np.cos(self.tilt) - 1e-9)

    def taken(self, T: Array) -> Array | None:
        """The pose or its half turn, which a tool fills alike, if the arm can take either."""
        return next((each for each in (T, T @ HALF_TURN) if self.test is None or self.test(each)), None)
