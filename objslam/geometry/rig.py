"""From a sensor's two raw images to one undistorted pinhole camera with depth on its pixels."""

from typing import NamedTuple

import cv2
import numpy as np

from objslam.geometry.arrays import Array, kernel
from objslam.geometry.camera import Camera

SAME_SURFACE = 0.98  # a ratio of depths


class Lens(NamedTuple):
    camera: Camera
    distortion: tuple[float, ...] = (0.0,) * 5  # OpenCV's k1, k2, p1, p2, k3 and perhaps more


@kernel
def _reproject(depth: Array, rays: Array, T: Array, camera: Camera, reach: float) -> Array:
    """Each point covers the pixels within `reach`. Letting merely nearer points win would bias noisy depth."""
    out = np.zeros((camera.height, camera.width), np.float32)
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            d = depth[v, u]
            x, y = rays[v, u, 0] * d, rays[v, u, 1] * d
            z = T[2, 0] * x + T[2, 1] * y + T[2, 2] * d + T[2, 3]
            if d <= 0 or z <= 0:
                continue
            column = (T[0, 0] * x + T[0, 1] * y + T[0, 2] * d + T[0, 3]) / z * camera.fx + camera.cx + 1
            row = (T[1, 0] * x + T[1, 1] * y + T[1, 2] * d + T[1, 3]) / z * camera.fy + camera.cy + 1
            for i in range(max(int(row - reach), 0), min(int(row + reach), camera.height)):
                for j in range(max(int(column - reach), 0), min(int(column + reach), camera.width)):
                    if out[i, j] == 0 or z < SAME_SURFACE * out[i, j]:
                        out[i, j] = z
    return out


class Rig:
    """The SDK's own alignment keeps z in the depth camera's frame and takes the nearest of four pixels."""

    def __init__(self, colour: Lens, depth: Lens, T_colour_depth: Array) -> None:
        self.camera, self._T = colour.camera, np.ascontiguousarray(T_colour_depth, float)
        self._map = self._rays = None
        if any(colour.distortion):
            K, size = self.camera.matrix, self.camera[4:]
            self._map = cv2.initUndistortRectifyMap(K, np.array(colour.distortion), None, K, size, cv2.CV_32FC2)[0]
        if depth != colour or not np.allclose(T_colour_depth, np.eye(4), atol=1e-6):
            pixels = np.indices(depth.camera[4:], np.float32).T
            rays = cv2.undistortPoints(pixels.reshape(-1, 1, 2), depth.camera.matrix, np.array(depth.distortion))
            self._rays, self._reach = rays.reshape(pixels.shape), 0.55 * max(colour.camera.fx / depth.camera.fx, 1)

    def colour(self, image: Array) -> Array:
        if self._map is None:
            return image
        return cv2.remap(image, self._map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def depth(self, metres: Array) -> Array:
        if self._rays is not None:
            return _reproject(metres, self._rays, self._T, self.camera, self._reach)
        return metres if self._map is None else cv2.remap(metres, self._map, None, cv2.INTER_NEAREST)
