"""Flat parts of the background."""

from typing import NamedTuple

import cv2
import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.planes import frame_on, transform_plane
from objslam.geometry.transforms import apply, invert

LEVEL = 0.97  # the cosine with up from which things can rest on a plane


class Support(NamedTuple):
    plane: Array  # (a, b, c, d): a x + b y + c z + d is the height above it
    outline: Array  # (n, 3): a convex polygon around what was seen of it

    @classmethod
    def around(cls, plane: Array, points: Array) -> "Support":
        T = frame_on(plane, points[0])
        corners = cv2.convexHull(apply(invert(T), points)[:, :2].astype(np.float32))[:, 0]
        return cls(plane, apply(T, np.column_stack([corners, np.zeros(len(corners))])))

    def moved(self, T: Array) -> "Support":
        return Support(transform_plane(T, self.plane), apply(T, self.outline))

    def outside(self, points: Array) -> Array:
        """About how far beyond the outline each point is, seen along the normal; negative within it."""
        outward = np.cross(np.roll(self.outline, -1, axis=0) - self.outline, self.plane[:3])
        outward /= np.maximum(np.linalg.norm(outward, axis=1, keepdims=True), 1e-12)
        return np.asarray((points @ outward.T - (outward * self.outline).sum(axis=1)).max(axis=-1))
