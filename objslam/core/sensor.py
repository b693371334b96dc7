"""What tells one depth sensor from another: its noise and its mount."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.visibility import Sight, sight

USUAL_NOISE = 0.005
LEAST_NOISE = 0.004  # a sensor's warps, which no patch shows, are about this large
PATCH, PATCH_STEP, MIN_PATCHES = 6, 1 / 75, 12  # taps on a side, and the angle between two
FLAT_SHARE = 30  # the percentage of patches that are taken to be flat
ON_SURFACE = 1.5  # deviations


@dataclass(frozen=True)
class SensorModel:
    name: str = "camera"  # frames of one name are one camera's
    mount: Literal["wrist", "fixed"] = "wrist"
    noise: float | None = None  # the deviation at 1 m, which grows with the square of range; None to have it measured
    floor: float = 0.0004  # the deviation at no range

    def __post_init__(self) -> None:
        if self.mount not in ("wrist", "fixed"):
            raise InputError(f"camera {self.name!r}: its mount is {self.mount!r}; use 'wrist' or 'fixed'")
        if not (0 < (self.noise or USUAL_NOISE) < 0.5 and 0 < self.floor < 0.05):
            raise InputError(f"camera {self.name!r}: its noise and floor are implausible; give them in metres")

    def sigma[Depth: (float, Array)](self, depth: Depth) -> Depth:
        return self.floor + (self.noise or USUAL_NOISE) * depth * depth

    def sight(
        self, points: Array, T_points_camera: Array, camera: Camera, depth: Array, slack: float, aside: float = 0.0
    ) -> Sight:
        """`slack` is how far the pose may have moved the points along their rays, and `aside` how far across them."""
        near, far = slack + ON_SURFACE * self.floor, ON_SURFACE * (self.noise or USUAL_NOISE)
        return sight(points, T_points_camera, camera, depth, near, far, max(1, round(camera.fx / 200)), aside)

    def measured_noise(self, depth: Array, camera: Camera) -> float | None:
        """From the scatter about planes of the flatter patches of a depth image; None if it has too few."""
        step = max(1, round(camera.fx * PATCH_STEP))
        taps = depth[::step, ::step]
        rows, columns = (side // PATCH for side in taps.shape)
        blocks = taps[: rows * PATCH, : columns * PATCH].reshape(rows, PATCH, columns, PATCH).swapaxes(1, 2)
        patches = blocks.reshape(-1, PATCH**2).astype(float)
        if len(patches := patches[(patches > 0.05).all(axis=1)]) < MIN_PATCHES:
            return None
        planes = np.linalg.qr(np.column_stack([np.ones(PATCH**2), *np.indices((PATCH, PATCH)).reshape(2, -1)]))[0]
        left = 1 / patches - 1 / patches @ planes @ planes.T
        scatter = np.sqrt((left**2).sum(axis=1) / (PATCH**2 - 3)) - self.floor / patches.mean(axis=1) ** 2
        return max(float(np.percentile(scatter, FLAT_SHARE)) / 0.9, LEAST_NOISE)  # that percentile's bias on a plane
