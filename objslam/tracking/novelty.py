"""Noticing a mask that no keyframe has shown, so that a resting camera still maps an object whose mask it missed."""

import numpy as np

from objslam.detection.support import masked_points
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import apply
from objslam.model.frame import Frame

CHECK_EVERY = 5  # frames
SAME_PLACE = 0.05
MIN_POINTS = 12


def _centres(frame: Frame, T_world_camera: Array) -> Array:
    clouds = masked_points(frame, frame.masks.labels, frame.camera.width // 100 + 1) if frame.masks else {}
    centres = [np.median(cloud, axis=0) for cloud in clouds.values() if len(cloud) >= MIN_POINTS]
    return apply(T_world_camera, np.array(centres).reshape(-1, 3))


class Novelty:
    def __init__(self) -> None:
        self._known, self._since_keyframe = np.empty((0, 3)), 0

    def remember(self, keyframe: Frame, T_world_camera: Array) -> None:
        self._known, self._since_keyframe = np.vstack([self._known, _centres(keyframe, T_world_camera)]), 0

    def shows_something_new(self, frame: Frame, T_world_camera: Array | None) -> bool:
        self._since_keyframe += 1
        if T_world_camera is None or self._since_keyframe % CHECK_EVERY:
            return False
        apart = np.linalg.norm(_centres(frame, T_world_camera)[:, None] - self._known, axis=2)
        return bool((apart.min(axis=1, initial=np.inf) > SAME_PLACE).any())
