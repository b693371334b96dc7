"""What a depth image says about points."""

from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.transforms import invert

SPIRAL, GOLDEN_ANGLE = 24, 2.4


class _Margins(NamedTuple):
    near: float
    far: float
    tap: int
    aside: float


class Sight(NamedTuple):
    """For each point. One that is out of view, or whose pixel has no depth, is neither through, on nor hidden."""

    u: Array  # its pixel, clipped to the image
    v: Array
    in_view: Array
    through: Array  # the camera saw past it
    on: Array  # the camera saw a surface there
    hidden: Array  # the camera saw something before it
    beyond: Array  # how far past it its own pixel's depth lies, in tolerances; 0 without depth

    @property
    def doubt(self) -> float:
        """Of the points that the image can speak for, the share that it saw through."""
        return float(self.through.sum() / max(self.through.sum() + self.on.sum(), 1))


@inner_kernel
def _none_nearer(depth: Array, u: int, v: int, radius: float, limit: float) -> bool:
    """On a spiral out to that many pixels."""
    for n in range(SPIRAL):
        reach, angle = radius * np.sqrt((n + 1) / SPIRAL), GOLDEN_ANGLE * n
        row, column = v + round(reach * np.sin(angle)), u + round(reach * np.cos(angle))
        if 0 <= row < depth.shape[0] and 0 <= column < depth.shape[1] and 0 < depth[row, column] <= limit:
            return False
    return True


@kernel
def _look(points: Array, T: Array, camera: Camera, depth: Array, margins: _Margins, out: Sight) -> None:
    near, far, tap, aside = margins
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        ahead = max(T[2, 0] * x + T[2, 1] * y + T[2, 2] * z + T[2, 3], 1e-6)
        column = (T[0, 0] * x + T[0, 1] * y + T[0, 2] * z + T[0, 3]) / ahead * camera.fx + camera.cx + 0.5
        row = (T[1, 0] * x + T[1, 1] * y + T[1, 2] * z + T[1, 3]) / ahead * camera.fy + camera.cy + 0.5
        u, v = int(min(max(column, 0), camera.width - 1)), int(min(max(row, 0), camera.height - 1))
        out.u[i], out.v[i] = u, v
        if ahead < 1e-3 or not (0 <= column < camera.width and 0 <= row < camera.height):
            continue
        tolerance, taps, measured, past, on = near + far * ahead * ahead, 5 if tap else 1, 0, 0, False
        for n in range(taps):
            du, dv = (tap * (n & 2) - tap, 2 * tap * (n & 1) - tap) if n else (0, 0)
            seen = depth[min(max(v + dv, 0), camera.height - 1), min(max(u + du, 0), camera.width - 1)]
            if seen > 0:
                measured, past = measured + 1, past + (seen - ahead > tolerance)
                on |= abs(seen - ahead) <= tolerance
        through, radius = past == measured > taps // 2, aside * camera.fx / ahead
        if through and radius > tap:
            through = _none_nearer(depth, u, v, radius, ahead + tolerance)
        out.in_view[i], out.on[i], out.through[i] = True, on, through
        out.hidden[i] = measured > past and not on
        out.beyond[i] = (depth[v, u] - ahead) / tolerance if depth[v, u] > 0 else 0.0


def sight(
    points: Array,
    T_points_camera: Array,
    camera: Camera,
    depth: Array,
    near: float,
    far: float = 0.0,
    tap: int = 0,
    aside: float = 0.0,
) -> Sight:
    """The tolerance at a depth z is `near + far * z²`.

    With `tap`, pixels that far around each point's are asked too, so that a small error of pose does not count.
    With `aside`, a point is seen through only if all is that lies within that many metres beside it.
    """
    size = points.shape[:-1]
    out = Sight(*(np.zeros(size, kind) for kind in (np.int64, np.int64, bool, bool, bool, bool, float)))
    flat, listed = Sight(*(each.reshape(-1) for each in out)), np.ascontiguousarray(points, float).reshape(-1, 3)
    margins = _Margins(float(near), float(far), tap, float(aside))
    _look(listed, invert(T_points_camera), camera, np.ascontiguousarray(depth, np.float32), margins, flat)
    return out
