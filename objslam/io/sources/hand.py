"""A hand or a whole robot, from its URDF and its joints: where its links are, and which pixels show them."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.depth import BLOCKED
from objslam.geometry.kinematics import Linkage, drawn_depth, link_poses
from objslam.geometry.transforms import invert
from objslam.io.linkages import read_linkage
from objslam.io.sources.joints import JointLog, Joints, JointStream, open_joints
from objslam.io.sources.poses import read_transform

SLACK = 0.004  # by which a link may be nearer than its joints say
OVERSHOOT = 1.0  # radians beyond a joint's limits that no real reading is
PATIENCE = 10  # frames without joints before a warning
log = logging.getLogger("objslam")


def _check_range(linkage: Linkage, log: JointLog) -> None:
    for name, (lower, upper), column in zip(linkage.names, linkage.limits, np.transpose(log.positions), strict=True):
        if (excess := np.maximum(lower - column, column - upper)).max() >= OVERSHOOT:
            worst = column[excess.argmax()]
            raise InputError(f"{log.name}: {name} reaches {worst:g}, far past its limit; give radians and metres")


class Hand:
    """`joints` is a log, a bag, "-", udp://HOST:PORT or a `JointStream`. `base` is T_world_root, or a file with it."""

    def __init__(self, urdf: Path | str, joints: Path | str | Joints, base: Path | str | Array | None = None) -> None:
        self._urdf, linkage = Path(urdf), read_linkage(Path(urdf))
        self._root, self._tree, self.joint_names, _, self._meshes = self.linkage = linkage
        self.joints = open_joints(joints, self.joint_names) if isinstance(joints, Path | str) else joints
        if isinstance(self.joints, JointLog):
            if (count := len(self.joints.positions[0])) != len(self.joint_names):
                raise InputError(
                    f"{urdf}: has {len(self.joint_names)} joints, but {self.joints.name} has {count}; name its robot's"
                )
            _check_range(linkage, self.joints)
        self.T_world_root = (
            read_transform(Path(base)) if isinstance(base, Path | str) else np.eye(4) if base is None else base
        )
        self._links = [self._root, *(joint.child for joint in self._tree)]

    def poses_at(self, time: float) -> dict[str, Array] | None:
        """Each T_world_link; None if the joints are not known then."""
        if (positions := self.joints.at(time)) is None:
            return None
        return {name: self.T_world_root @ T for name, T in link_poses(self._root, self._tree, positions).items()}

    def link(self, name: str) -> "LinkPoses":
        if name not in self._links:
            raise InputError(f"{self._urdf}: has no link {name}; name one of {', '.join(self._links)}")
        return LinkPoses(self, name)

    def check(self, times: Array | None) -> None:
        """That a log goes with frames at those times."""
        if (
            isinstance(logged := self.joints, JointLog)
            and times is not None
            and all(logged.at(x) is None for x in times)
        ):
            raise InputError(
                f"{logged.name}: no joints are at the time of a frame (joints {logged.times[0]:.3f} to"
                f" {logged.times[-1]:.3f} s, frames {times[0]:.3f} to {times[-1]:.3f} s); use one clock"
            )

    def masked(self, frame: Frame) -> Frame:
        """With the robot's pixels blocked, but for those that show something before it.

        Where a frame has no pose, the world is taken to be its camera's.
        """
        if not self._meshes or (poses := self.poses_at(frame.time)) is None:
            return frame
        T_camera_world = np.eye(4) if frame.T_world_camera is None else invert(frame.T_world_camera)
        robot = drawn_depth(self._meshes, {name: T_camera_world @ poses[name] for name in self._meshes}, frame.camera)
        depth, drawn = frame.depth.copy(), np.isfinite(robot)
        seen = depth[drawn]
        before = (seen > 0) & (seen < robot[drawn] - SLACK - 2 * frame.sensor.sigma(seen))
        depth[drawn] = np.where(before, seen, BLOCKED)
        masks = frame.masks and replace(frame.masks, labels=frame.masks.labels * (depth != depth.dtype.type(BLOCKED)))
        return replace(frame, depth=depth, masks=masks)

    def out_of(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """The frames, masked. Those without joints are left out, since the robot would be mapped from them."""
        given = left_out = 0
        for frame in frames:
            if self.joints.at(frame.time) is not None:
                given += 1
                yield self.masked(frame)
            elif (left_out := left_out + 1) == PATIENCE:
                log.warning("%s: frames without joints are left out; %s", self.joints.name, self._cure())
        if left_out and not given:
            raise InputError(f"{self.joints.name}: no joints were at the time of a frame; {self._cure()}")

    def _cure(self) -> str:
        return (isinstance(self.joints, JointStream) and self.joints.problem) or "give them on the camera's clock"


class LinkPoses(NamedTuple):
    hand: Hand
    link: str

    @property
    def name(self) -> str:
        return self.hand.joints.name

    def at(self, time: float) -> Array | None:
        return poses[self.link] if (poses := self.hand.poses_at(time)) else None
