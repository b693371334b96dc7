"""What stood around a free object at first. It stays where it is, so the object's mask must not grow onto it."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array
from objslam.geometry.depth import cleaned, grid_surfels
from objslam.geometry.planes import find_planes, heights, transform_plane
from objslam.geometry.transforms import apply, invert
from objslam.perception.detection.support import SURFELS, masked_points, merit
from objslam.shapes.observation import FLAT_SHARE
from objslam.tracking.free.glimpse import BESIDE, FAR, MAYBE, Glimpse

ON_SUPPORT, MASK_SLACK = 2.0, 6  # deviations; pixels
RESTING = 0.3  # of its size: how far above its base all that is seen of an object may lie


class Scenery(NamedTuple):
    frame: Frame  # with a pose, and no depth on the object
    support: Array | None  # a plane in the world, which also runs on under the object

    @classmethod
    def of(cls, frame: Frame, mask: Array, max_depth: float) -> "Scenery":
        T_world_camera = frame.T_world_camera
        assert T_world_camera is not None
        own = list(masked_points(frame, mask).values())
        around = cv2.dilate(mask.view(np.uint8), None, iterations=MASK_SLACK) == 0
        frame = replace(
            frame, depth=cleaned(np.ascontiguousarray(frame.depth, np.float32), max_depth) * around, masks=None
        )
        planes = find_planes(grid_surfels(frame.depth, frame.camera, SURFELS))
        # One that the object reaches through is not what it stands on.
        planes = [x for x in planes if all(np.percentile(heights(x[0], points), 30) > 0 for points in own)]
        best = max(planes, key=lambda each: merit(each[0], each[1], own, None), default=None)
        if best and any(
            np.mean(heights(best[0], x) < ON_SUPPORT * frame.sensor.sigma(x[:, 2])) > FLAT_SHARE for x in own
        ):
            best = None  # too flat for depth to outline
        return cls(frame, None if best is None else transform_plane(T_world_camera, best[0]))

    def under(self, points: Array) -> Array | None:
        """The support, if an object with those points may be lying on it."""
        reach = RESTING * np.ptp(points, axis=0).max()
        return self.support if self.support is not None and heights(self.support, points).min() < reach else None

    def is_support(self, seen: Glimpse, T_world_camera: Array) -> Array:
        if self.support is None:
            return np.zeros(seen.steady.shape, bool)
        height = heights(transform_plane(invert(T_world_camera), self.support), seen.points)
        return (height < ON_SUPPORT * seen.sigma) & (seen.points[..., 2] > 0)

    def mark(self, kinds: Array, seen: Glimpse, T_world_camera: Array) -> None:
        """Change the kinds of the cells that are on it."""
        assert self.frame.T_world_camera is not None
        maybe = kinds == MAYBE
        found = self.frame.sight(apply(T_world_camera, seen.points[maybe]), self.frame.T_world_camera, 0.0)
        # A finger may have been there, so its colour is not learnt as a neighbour's.
        kinds[maybe] = np.where((found.beyond != 0) & (np.abs(found.beyond) < 1), FAR, MAYBE)
        kinds[(kinds > BESIDE) & self.is_support(seen, T_world_camera)] = BESIDE
