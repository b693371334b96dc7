"""What goes into the system: frames, their masks, and the keyframes chosen from them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from objslam.core.sensor import SensorModel
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.visibility import Sight

MIN_LINK_INFORMATION = 1e4  # the trace under which a link is only a copy of the given poses
POSE_SLACK = 0.004  # how far a well-known pose may still move a point
MAX_SIDE, MAX_OBJECTS = 4096, 255  # pixels; masks in one frame


@dataclass(frozen=True)
class Masks:
    """A label image, 0 for background, and the category of each label that has one. Labels last for one frame."""

    labels: Array
    categories: dict[int, str] = field(default_factory=dict)
    scores: dict[int, float] = field(default_factory=dict)  # a detector's; a mask without one is the user's word
    passing: Array | None = None  # the pixels of robots and people, which are neither objects nor background

    def named_only(self) -> "Masks":
        kept = np.zeros(max([int(self.labels.max()), *self.categories]) + 1, self.labels.dtype)
        kept[list(self.categories)] = list(self.categories)
        return Masks(kept[self.labels], self.categories)


class Timing(NamedTuple):
    """When a frame's pixels were taken, in seconds. A frame's time is that of its middle row of colour."""

    depth_offset: float = 0.0  # how much later the depth image is
    depth_readout: float = 0.0  # from the top row to the bottom one; with both at 0, they are measured
    colour_readout: float = 0.0


@dataclass(frozen=True)
class Frame:
    time: float
    colour: Array  # uint8 RGB
    depth: Array  # metres along the optical axis, aligned to colour; 0 or NaN where there is none
    camera: Camera
    masks: Masks | None = None
    T_world_camera: Array | None = None  # the robot's pose, taken as a prior
    timing: Timing = field(default_factory=Timing)
    sensor: SensorModel = field(default_factory=SensorModel)

    def __post_init__(self) -> None:
        size = (self.camera.height, self.camera.width)
        if max(size) > MAX_SIDE:
            raise InputError(f"the frame is over {MAX_SIDE} pixels on a side; scale it down")
        if self.colour.shape != (*size, 3) or self.colour.dtype != np.uint8:
            raise InputError(f"colour is {self.colour.dtype} {self.colour.shape}; give uint8 RGB of shape {(*size, 3)}")
        if self.depth.shape != size or self.depth.dtype.kind != "f":
            raise InputError(f"depth is {self.depth.dtype} {self.depth.shape}; give float metres of shape {size}")
        if self.masks is not None and (self.masks.labels.shape != size or self.masks.labels.dtype.kind not in "bui"):
            raise InputError(f"masks have shape {self.masks.labels.shape}; give integer labels of shape {size}")
        T = self.T_world_camera
        if T is not None and (T.shape != (4, 4) or not np.allclose(T[:3, :3] @ T[:3, :3].T, np.eye(3), atol=1e-3)):
            raise InputError("T_world_camera is not a rigid transform; give a 4x4 matrix with a rotation in its corner")

    def sight(self, points: Array, T_points_camera: Array, slack: float = POSE_SLACK, aside: float = 0.0) -> Sight:
        return self.sensor.sight(points, T_points_camera, self.camera, self.depth, slack, aside)


class Link(NamedTuple):
    """A measured pose relative to an earlier keyframe."""

    other: int
    T_other_camera: Array
    information: Array  # 6x6, of a twist on the right

    @property
    def measured(self) -> bool:
        return bool(np.trace(self.information) > MIN_LINK_INFORMATION)


@dataclass(frozen=True)
class Keyframe:
    """All that the mapper gets. The first link places it, or else its given pose."""

    index: int
    frame: Frame
    links: tuple[Link, ...]
