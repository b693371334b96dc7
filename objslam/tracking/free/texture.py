"""Colour: the object's pattern in an earlier frame, found again in this one. It shows the spin that shape does not."""

from typing import NamedTuple

import cv2
import numpy as np

from objslam.geometry.alignment import set_twist_jacobian
from objslam.geometry.arrays import Array, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import unit
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import apply, moved
from objslam.shapes.appearance import DARK
from objslam.tracking.free.glimpse import Glimpse
from objslam.tracking.free.volume import Volume, probe, tukey

BLURS = (0.9, 2.2, 5.0)  # pixels; a band lies between two of them
MOST_POINTS, LEAST_POINTS, INSET = 400, 25, 5  # the last is pixels from the mask's edge
LEAST_SLOPE, FACING = 0.008, 0.4  # of a band, for each pixel: above a camera's noise
LEAST_NOISE, SHARE, LEAST_LIKENESS = 0.004, 0.1, 0.6
_LOGARITHM = np.log(np.arange(256) + DARK).astype(np.float32)


def bands(colour: Array) -> Array:
    """Fine and coarse detail of the logarithm of brightness, which leaves out exposure and smooth shading."""
    image = cv2.LUT(cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY), _LOGARITHM)
    fine, middle, coarse = (cv2.GaussianBlur(image, (2 * round(2 * blur) + 1,) * 2, blur) for blur in BLURS)
    return np.array([fine - middle, middle - coarse])


@kernel
def _rows(
    image: Array, depth: Array, camera: Camera, T: Array, points: Array, values: Array, gap: float
) -> tuple[Array, float]:
    """Robust rows by a twist of the camera, and the correlation between the values and what is there now."""
    rows, count, shared, energy, earlier = np.empty((len(points), 7)), 0, 0.0, 0.0, 0.0
    for i in range(len(points)):
        x, y, z = moved(T, points[i, 0], points[i, 1], points[i, 2])
        a, b = x / max(z, 1e-3) * camera.fx + camera.cx, y / max(z, 1e-3) * camera.fy + camera.cy
        if not (1 <= a < camera.width - 2 and 1 <= b < camera.height - 2):
            continue
        if depth[round(b), round(a)] > 0 and abs(depth[round(b), round(a)] - z) > gap:
            continue
        value = by_u = by_v = 0.0
        for corner in range(4):
            u, v = int(a) + (corner & 1), int(b) + (corner >> 1)
            weight = (1 - abs(a - u)) * (1 - abs(b - v))
            value += weight * image[v, u]
            by_u += weight * (image[v, u + 1] - image[v, u - 1]) / 2 * camera.fx / z
            by_v += weight * (image[v + 1, u] - image[v - 1, u]) / 2 * camera.fy / z
        set_twist_jacobian(rows[count], x, y, z, by_u, by_v, -(by_u * x + by_v * y) / z)
        rows[count, 6], count = value - values[i], count + 1
        shared, energy, earlier = shared + value * values[i], energy + value * value, earlier + values[i] ** 2
    if count < LEAST_POINTS:
        return rows[:0], 0.0
    sigma = max(1.5 * np.median(np.abs(rows[:count, 6])), LEAST_NOISE)
    for row in rows[:count]:
        row *= np.sqrt(SHARE) * tukey((row[6] / sigma) ** 2) / sigma
    return rows[:count], shared / np.sqrt(energy * earlier + 1e-12)


class Texture(NamedTuple):
    """Points with a strong pattern, in the frame of the camera that saw them."""

    points: Array
    values: Array  # of each band

    @classmethod
    def of(
        cls, seen: Glimpse, detail: Array, own: Array, volume: Volume, T_volume_camera: Array, sure: float
    ) -> "Texture":
        inner = cv2.erode(seen.pixels(own), np.ones((2 * INSET + 1,) * 2, np.uint8), borderValue=0).view(bool)
        slopes = cv2.magnitude(*(cv2.Sobel(detail[0], -1, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1))))
        v, u = np.nonzero(inner & (slopes > LEAST_SLOPE) & (seen.frame.depth > 0))
        v, u = (each[:: len(each) // (2 * MOST_POINTS) + 1] for each in (v, u))
        points = seen.frame.camera.unproject(u, v, seen.frame.depth[v, u].astype(float))
        # The field knows their depth better than one frame does.
        towards = -unit(points) @ T_volume_camera[:3, :3].T
        found = probe(volume, apply(T_volume_camera, points), towards)
        facing = np.einsum("ij,ij->i", found.normals, towards)
        points += unit(points) * (found.distances / facing.clip(FACING))[:, None]
        usable = np.flatnonzero((facing > FACING) & (found.doubts < sure))
        usable = usable[np.argsort(-slopes[v, u][usable], kind="stable")[:MOST_POINTS]]
        return cls(points[usable], np.ascontiguousarray(detail[:, v[usable], u[usable]]))

    def misfit(self, seen: Glimpse, detail: Array, band: int, T_now_then: Array, gap: float) -> tuple[Quadratic, float]:
        """The cost of a twist of the camera now; and how alike the two look, from 0 to 1."""
        frame = seen.frame
        rows, likeness = _rows(detail[band], frame.depth, frame.camera, T_now_then, self.points, self.values[band], gap)
        return Quadratic.of_rows(rows), likeness
