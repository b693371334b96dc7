"""The pinhole camera, with OpenCV's axes and pixel centres at whole numbers."""

from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array


class Camera(NamedTuple):
    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int

    @classmethod
    def from_matrix(cls, K: Array, width: int, height: int) -> "Camera":
        return cls(float(K[0, 0]), float(K[1, 1]), float(K[0, 2]), float(K[1, 2]), int(width), int(height))

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    def subsampled(self, step: int) -> "Camera":
        """The camera of `image[::step, ::step]`."""
        size = -(-self.width // step), -(-self.height // step)
        return Camera(self.fx / step, self.fy / step, self.cx / step, self.cy / step, *size)

    def enlarged(self, times: int) -> "Camera":
        """The camera of an image that is resized by that factor."""
        cx, cy = ((each + 0.5) * times - 0.5 for each in (self.cx, self.cy))
        return Camera(self.fx * times, self.fy * times, cx, cy, self.width * times, self.height * times)

    def cropped(self, left: int, top: int, width: int, height: int) -> "Camera":
        return self._replace(cx=self.cx - left, cy=self.cy - top, width=width, height=height)

    def unproject(self, u: Array, v: Array, z: Array) -> Array:
        return np.stack([(u - self.cx) / self.fx * z, (v - self.cy) / self.fy * z, z], axis=-1)

    def points(self, depth: Array) -> Array:
        """The point of each pixel of a depth image."""
        u, v = np.arange(self.width, dtype=depth.dtype), np.arange(self.height, dtype=depth.dtype)
        return self.unproject(u, v[:, None], depth)

    def project(self, points: Array) -> tuple[Array, Array, Array]:
        """The nearest pixel (u, v) of each point, clipped to the image, and whether the point is in view."""
        z = np.maximum(points[..., 2], 1e-6)
        u, v = np.rint(points[..., 0] / z * self.fx + self.cx), np.rint(points[..., 1] / z * self.fy + self.cy)
        in_view = (points[..., 2] > 1e-3) & (u >= 0) & (u < self.width) & (v >= 0) & (v < self.height)
        return u.clip(0, self.width - 1).astype(int), v.clip(0, self.height - 1).astype(int), in_view

    def warped(self, depth: Array, T_own_other: Array, other: "Camera", distance: float) -> Array:
        """Its depth image as another camera close by would have it, exactly so for what is at that `distance`."""
        rays = other.points(np.full((other.height, other.width), distance, np.float32)) @ T_own_other[:3, :3].T
        u, v, in_view = self.project(rays + T_own_other[:3, 3])
        seen = depth[v, u] * in_view
        return (((self.unproject(u, v, seen) - T_own_other[:3, 3]) @ T_own_other[:3, 2]) * (seen > 0)).astype(
            np.float32
        )
