"""A touch."""

from dataclasses import dataclass

import numpy as np

from objslam.core.measurement import Measurement
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import unit

DEFAULT_SIGMA = 0.0005
POINTS_KEPT = 8
SLIPPING = 0.5  # the probability above which a contact counts as slipping


@dataclass(frozen=True, eq=False)
class Contact:
    """One press: points in the world's frame that share one error of about `sigma` metres."""

    time: float
    points: Array
    normals: Array | None = None  # outward, one for each point
    sigma: float = DEFAULT_SIGMA
    object_id: int | None = None
    slip: float = 0.0  # the probability that the object was sliding over the gel

    def __post_init__(self) -> None:
        if self.points.ndim != 2 or self.points.shape[1] != 3 or not self.points.size:
            raise InputError(f"a contact's points have shape {self.points.shape}; give them as (n, 3)")
        if not np.isfinite(self.points).all() or not 0 < self.sigma < 0.05:
            raise InputError("a contact's points must be finite, and its sigma between 0 and 0.05; give them in metres")
        if not 0 <= self.slip <= 1:
            raise InputError(f"a contact's slip is {self.slip}; give a probability from 0 to 1")
        if self.normals is not None and (
            self.normals.shape != self.points.shape or not np.isfinite(self.normals).all()
        ):
            raise InputError("a contact's normals do not match its points; give a finite one for each, or none")

    @property
    def measurement(self) -> Measurement:
        kept = np.linspace(0, len(self.points) - 1, count := min(POINTS_KEPT, len(self.points))).astype(int)
        normals = np.zeros((count, 3)) if self.normals is None else unit(self.normals[kept].astype(float))
        return Measurement(
            self.points[kept].astype(float), normals, np.full(count, self.sigma), np.full(count, 1 / count)
        )

    def moved(self, T_new_world: Array) -> "Contact":
        R, t = T_new_world[:3, :3], T_new_world[:3, 3]
        normals = None if self.normals is None else self.normals @ R.T
        return Contact(self.time, self.points @ R.T + t, normals, self.sigma, self.object_id, self.slip)
