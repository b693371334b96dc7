"""What a depth image says about points that were measured before."""

from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.depth import NOISE_FLOOR
from objslam.geometry.transforms import apply, invert

POSE_SLACK = 0.004
_TAPS = np.array([[0, 0], [-1, -1], [-1, 1], [1, -1], [1, 1]])


class Verdict(NamedTuple):
    """Counts of points. Those that are hidden or out of view are in neither."""

    seen_through: int
    confirmed: int

    @property
    def doubt(self) -> float:
        return self.seen_through / max(self.seen_through + self.confirmed, 1)


def verdict(points_world: Array, depth: Array, camera: Camera, T_world_camera: Array, noise: float) -> Verdict:
    """A point is only seen through if the pixels around it are too, so that a small error of pose does not count."""
    points = apply(invert(T_world_camera), points_world)
    u, v, in_view = camera.project(points)
    (du, dv), z = _TAPS.T * max(1, round(camera.fx / 200)), points[in_view, 2:]
    around = depth[
        (v[in_view, None] + dv).clip(0, camera.height - 1), (u[in_view, None] + du).clip(0, camera.width - 1)
    ]
    beyond, measured = (around - z) / (POSE_SLACK + 1.5 * (NOISE_FLOOR + noise * z**2)), around > 0
    through = (measured.sum(axis=1) > 2) & ((beyond > 1) | ~measured).all(axis=1)
    return Verdict(int(through.sum()), int((measured & (np.abs(beyond) < 1)).any(axis=1).sum()))
