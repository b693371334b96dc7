"""What a ROS camera's messages mean, in a bag or live."""

import re
from typing import Any

import numpy as np

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.depth import cleaned
from objslam.geometry.rig import Lens
from objslam.io.sources.images import check_size, in_metres
from objslam.io.sources.intrinsics import PINHOLE_MODELS

TRANSPORT = re.compile(r"/compressed(Depth)?$")


def _is_rectified(topic: str, K: Array, P: Array) -> bool:
    """The ROS 2 RealSense driver calls a D405's colour image_rect_raw, though it is as distorted as K and D say."""
    if "rect_raw" in topic and np.array_equal(K, P):
        return False
    return bool(re.search(r"[/_]rect(ified)?([/_]|$)", topic) and P[0, 0] > 0)


def lens_of(name: object, topic: str, info: Any) -> Lens:
    """Of the images on that topic, from their camera_info."""
    K, D, P = (getattr(info, key if hasattr(info, key) else key.upper()) for key in "kdp")
    K, P = K.reshape(3, 3), P.reshape(3, 4)[:, :3]
    if _is_rectified(topic, K, P):  # K and D describe the raw image
        K, D = P, ()
    check_size(f"{name}: {topic}", (info.width, info.height))
    if not K.flat[0] > 0 or (any(D) and info.distortion_model not in PINHOLE_MODELS):
        raise InputError(f"{name}: the camera of {topic} is uncalibrated or a fisheye; use rectified images")
    camera = Camera.from_matrix(K, info.width, info.height)
    return Lens(camera, tuple(map(float, D))) if any(D) else Lens(camera)


def usual_unit(depth: Array) -> float:
    return 0.001 if depth.dtype == np.uint16 else 1.0


def metres_of(depth: Array, unit: float | None) -> Array:
    unit = unit or usual_unit(depth)
    return in_metres(depth, unit) if depth.dtype == np.uint16 else cleaned(depth * np.float32(unit), 1e9)
