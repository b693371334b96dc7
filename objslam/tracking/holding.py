"""Whether an object that was said to be grasped is in the hand, from what frames show there and where it lay."""

from typing import Literal

import numpy as np

from objslam.core.frame import POSE_SLACK, Frame
from objslam.core.map_object import MapObject
from objslam.core.motion import Hold
from objslam.geometry.alignment import align_many
from objslam.geometry.arrays import Array
from objslam.geometry.depth import grid_surfels
from objslam.geometry.transforms import apply, invert, rigid

POINTS, ENOUGH = 400, 12
APART = 0.015  # two surfaces this far apart are not taken for each other
SLIP, FARTHEST_SLIP = 0.008, 0.05  # closing jaws centre an object by less than the first
SURE, BETTER = 0.7, 0.2  # shares of its points
SEARCH = np.repeat([0.02, 0.01, 0.005, 0.003], 3)
Place = Literal["there", "gone", "unknown"]


class Grip:
    def __init__(self, item: MapObject, points: Array, normals: Array, camera: str, T_map_camera: Array) -> None:
        """The object where it was grasped, points that were measured on it, and the camera that it now rides with."""
        step = len(points) // POINTS + 1
        self.item, self._points, self._normals, self.camera = item, points[::step], normals[::step], camera
        self._T_grasped, self.T_camera_map = T_map_camera, invert(T_map_camera)
        self.hold: Hold = "unsure"
        self.left_behind = False  # it is, or may well be, where it lay

    @property
    def slip(self) -> Array:
        """How the hand has moved on it, as if it had stayed where it was grasped."""
        return invert(self._T_grasped @ self.T_camera_map)

    def _shares(self, frame: Frame, T_map_camera: Array, chosen: Array | bool = True) -> tuple[int, int]:
        """How many of the chosen points, of those that face a camera, it saw and saw through."""
        facing = np.einsum("ij,ij->i", T_map_camera[:3, 3] - self._points, self._normals) > 0
        found = frame.sight(self._points[facing & chosen], T_map_camera, POSE_SLACK)
        return int(found.on.sum()), int(found.through.sum())

    def _place(self, frame: Frame, T_map_camera: Array, chosen: Array | bool = True) -> Place:
        on, through = self._shares(frame, T_map_camera, chosen)
        if on + through < ENOUGH or max(on, through) < SURE * (on + through):
            return "unknown"
        return "there" if on > through else "gone"

    def _refitted(self, frame: Frame, T_map_camera: Array) -> Array | None:
        """`T_camera_map` that fits the frame clearly better, leaving out what is still where the object lay."""
        item, T = self.item, invert(self.item.T_world_object) @ invert(self.T_camera_map)
        points, normals, *_ = grid_surfels(frame.depth, frame.camera, 4000)
        near = item.base_distance(apply(invert(self.T_camera_map), points)) < FARTHEST_SLIP
        near &= item.base_distance(apply(T_map_camera, points)) > APART
        if len(rows := np.flatnonzero(near)) < ENOUGH:
            return None
        rows, shifts = (
            rows[:: len(rows) // 200 + 1],
            np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * FARTHEST_SLIP / 2,
        )
        starts = np.array([T @ rigid(None, shift) for shift in shifts])
        poses, costs = align_many(item.field, starts, points[rows], normals[rows], SEARCH)
        T_map_fitted = item.T_world_object @ poses[costs.argmin()]
        (on, through), (was_on, was_through) = (
            self._shares(frame, x) for x in (T_map_fitted, invert(self.T_camera_map))
        )
        moved = apply(invert(T_map_fitted), self._points) - apply(self.T_camera_map, self._points)
        better = on >= max(ENOUGH, was_on) and on / (on + through) > max(
            SURE, was_on / max(was_on + was_through, 1) + BETTER
        )
        return invert(T_map_fitted) if better and SLIP < np.linalg.norm(moved, axis=1).mean() < FARTHEST_SLIP else None

    def watch(self, frame: Frame, T_map_camera: Array, motion: Array) -> None:
        """Take in a frame of any camera, whose depth still has the gripper. `motion` is how far the hand has come."""
        item, points = self.item, self._points
        # What bore it would confirm its foot, and the object in the hand whatever of its place it still fills.
        raised = points @ item.T_world_object[:3, 2] - (item.skin[0] @ item.T_world_object[:3, 2]).min() > APART
        was = self._place(frame, T_map_camera, raised & (item.base_distance(apply(invert(motion), points)) > APART))
        in_hand: Place = "unknown"
        if frame.sensor.name == self.camera and (reached := item.base_distance(apply(motion, points)) > APART).any():
            on, through = self._shares(frame, invert(self.T_camera_map))
            if through > BETTER * (on + through) and (T := self._refitted(frame, T_map_camera)) is not None:
                self.T_camera_map, self.hold = T, "slipped"
                return
            in_hand = self._place(frame, invert(self.T_camera_map), reached)
        if in_hand == "gone" or (in_hand == "unknown" and was == "there" and self.hold == "unsure"):
            self.left_behind = was == "there" or (was == "unknown" and self.hold == "unsure")
            self.hold = "missed" if self.hold == "unsure" else "dropped"
        elif self.hold == "unsure" and (in_hand == "there" or was == "gone"):
            self.hold = "held"
