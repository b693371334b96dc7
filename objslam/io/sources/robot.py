"""Giving a source its poses."""

from pathlib import Path
from typing import NamedTuple

from objslam.errors import InputError
from objslam.io.sources.hand_eye import HandEye, Mounted, read_hand_eye
from objslam.io.sources.pose_stream import is_stream, listen
from objslam.io.sources.poses import PoseLog, Poses, pose_format, read_poses
from objslam.io.sources.source import Source


class Robot(NamedTuple):
    """Where the poses come from. With `hand_eye` they are the tool's, and otherwise the camera's."""

    poses: Path | str | Poses | None = None  # a log, "-", "udp://HOST:PORT" or a PoseStream; None for the source's own
    format: str = "tum"
    hand_eye: Path | str | HandEye | None = None
    base_frame: str | None = None  # for tf
    tool_frame: str | None = None

    def raw_poses(self, source: Source, tool_frame: str | None = None) -> Poses | None:
        """As they were logged."""
        if not isinstance(self.poses, Path | str):
            return self.poses or source.own_poses(self.format, self.base_frame, self.tool_frame or tool_frame)
        if is_stream(self.poses):
            return listen(str(self.poses), self.format)
        return read_poses(Path(self.poses), self.format, source.clock)

    def camera_poses(self, source: Source) -> Poses | None:
        if self.hand_eye is None:
            if pose_format(self.format).of_tool or self.tool_frame:
                raise InputError("those poses are the tool's; add --hand-eye, from `objslam calibrate hand-eye`")
            return self.raw_poses(source)
        hand_eye = self.hand_eye
        if not isinstance(hand_eye, HandEye):
            hand_eye = read_hand_eye(Path(hand_eye), source.T_colour_depth, source.colour_camera_in)
        poses = self.tool_poses(source, hand_eye.tool_frame)
        matched = isinstance(poses, PoseLog) and poses.by_frame
        return Mounted(poses, hand_eye._replace(clock_offset=0.0) if matched else hand_eye)

    def tool_poses(self, source: Source, tool_frame: str | None = None) -> Poses:
        if self.poses is None and source.poses_are_the_cameras and not (self.tool_frame or tool_frame):
            raise InputError(f"{source.path}: give the tool's poses with --poses, or for a bag's tf, --tool-frame")
        if (poses := self.raw_poses(source, tool_frame)) is None:
            raise InputError(f"{source.path}: has no poses of the tool; give them with --poses")
        return poses
