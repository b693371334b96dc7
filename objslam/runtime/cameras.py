"""What a run keeps for each of its cameras, and what it does to their frames first."""

from collections import deque
from dataclasses import replace

import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.depth import cleaned
from objslam.tracking.gripper import Gripper
from objslam.tracking.shutter import frozen

NOISE_EVERY, NOISE_SAMPLES = 10, 9  # frames; measurements, of which the median counts


class CameraState:
    def __init__(self, config: Config, gripper_mask: Array | None) -> None:
        self._config, self._frames, self._noises = config, 0, deque[float](maxlen=NOISE_SAMPLES)
        self.gripper = Gripper(gripper_mask, config.gripper_reach)
        self.T_map_camera: Array | None = None  # the last pose, tracked or given
        self.unblocked: Frame  # the latest frame, with what the gripper holds
        self.time = self.looked = self.relocalised = self.masked = -np.inf
        self.still_frames = 0  # since its keyframe, if it has not moved
        self.lost, self.wants_keyframe, self.bare_frames = True, False, 0

    def prepared(self, frame: Frame, T_map_camera: Array | None, velocity: Array) -> Frame:
        """The frame as the kernels want it, with that given pose and its sensor's noise."""
        if frame.time <= self.time:
            raise InputError(f"frame at {frame.time} s is not later than the one before; give frames in time order")
        depth = cleaned(np.ascontiguousarray(frame.depth, np.float32), self._config.max_depth)
        masks = frame.masks if self._config.detector in (None, "masks") else None
        frame = replace(
            frame, colour=np.ascontiguousarray(frame.colour), depth=depth, masks=masks, T_world_camera=T_map_camera
        )
        due = len(self._noises) < NOISE_SAMPLES // 2 or self._frames % NOISE_EVERY == 0
        if due and (noise := self._config.sensor_of(frame).noise):
            self._noises.append(noise)
        self._frames, self.time = self._frames + 1, frame.time
        noise = frame.sensor.noise or (float(np.median(self._noises)) if self._noises else None)
        frame = frozen(replace(frame, sensor=replace(frame.sensor, noise=noise)), velocity)
        self.unblocked = replace(frame, depth=frame.depth.copy()) if self.gripper.holds else frame
        if frame.sensor.mount == "wrist":
            self.gripper.block(frame, self.T_map_camera)
        return frame
