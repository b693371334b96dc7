"""Which of a frame's planes things stand on."""

import numpy as np

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array
from objslam.geometry.depth import grid_surfels
from objslam.geometry.planes import find_planes, heights

SURFELS = 2500


def masked_points(frame: Frame, labels: Array, step: int = 3) -> dict[int, Array]:
    """A grid of each label's measured points, in the camera's frame."""
    labels, depth = labels[::step, ::step], frame.depth[::step, ::step]
    v, u = np.nonzero((labels != 0) & (depth > 0))
    points, owners = frame.camera.unproject(u * step, v * step, depth[v, u]), labels[v, u]
    return {int(label): points[owners == label] for label in np.unique(owners)}


def support_of(frame: Frame) -> Array | None:
    """The support in the camera's frame, going by this frame alone."""
    objects = list(masked_points(frame, frame.masks.labels).values()) if frame.masks else []
    up = None if frame.T_world_camera is None else frame.T_world_camera[2, :3]
    candidates = find_planes(grid_surfels(frame.depth, frame.camera, SURFELS))
    return max(candidates, key=lambda each: merit(each[0], each[1], objects, up))[0] if candidates else None


def merit(plane: Array, points: Array, objects: list[Array], up: Array | None) -> float:
    """Of a plane with those points on it, as a support: large, near, facing `up`, and with objects rising from it."""
    spans = [np.percentile(heights(plane, cloud), [3, 97]) for cloud in objects]
    standing = sum(-0.015 < low < 0.03 and high > 0.015 for low, high in spans)
    # Without a robot's word, a camera is more often upright, or looking down, than not.
    level = 1 + 9 * (plane[:3] @ up > 0.95) if up is not None else 1.5 - plane[1]
    return float(len(points) / np.median(points[:, 2]) * level * (1 + 20 * standing))
