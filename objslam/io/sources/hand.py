"""A hand or a whole robot, from its URDF and its joints: where its links are, and which pixels show them."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.depth import BLOCKED
from objslam.geometry.kinematics import Joint, drawn_depth, link_poses
from objslam.geometry.painted import Painted, simplified
from objslam.geometry.transforms import invert
from objslam.io.sources.joints import JointLog, Joints, JointStream, open_joints
from objslam.io.sources.poses import read_transform
from objslam.io.urdf import link_mesh, read_urdf

if TYPE_CHECKING:
    from yourdfpy import URDF

DETAIL = 0.003  # metres to which the meshes are simplified
SLACK = 0.004  # by which a link may be nearer than its joints say
OVERSHOOT = 1.0  # radians beyond a joint's limits that no real reading is
PATIENCE = 10  # frames without joints before a warning
log = logging.getLogger("objslam")


def _joints(path: Path, robot: "URDF") -> list[Joint]:
    """From the root outwards."""
    names, joints, placed = robot.actuated_joint_names, [], [robot.base_link]
    for parent in placed:
        for each in (x for x in robot.robot.joints if x.parent == parent and x.child not in placed):
            driver = each.mimic.joint if each.mimic else each.name
            if each.type in ("planar", "floating") or (each.type != "fixed" and driver not in names):
                raise InputError(f"{path}: joint {each.name} has no one position of its own; make it fixed or revolute")
            joint = Joint(parent, each.child, np.eye(4) if each.origin is None else each.origin, np.zeros(6))
            if each.type != "fixed":
                twist = np.roll(np.r_[each.axis, 0, 0, 0], 3 * (each.type == "prismatic")) / np.linalg.norm(each.axis)
                joint = joint._replace(twist=twist, driver=names.index(driver))
            if each.mimic:
                gain = 1.0 if each.mimic.multiplier is None else each.mimic.multiplier
                joint = joint._replace(gain=gain, offset=each.mimic.offset or 0.0)
            joints.append(joint)
            placed.append(each.child)
    return joints


def _check_range(robot: "URDF", log: JointLog) -> None:
    for joint, column in zip(robot.actuated_joints, np.transpose(log.positions), strict=True):
        if joint.type != "continuous" and joint.limit and None not in (joint.limit.lower, joint.limit.upper):
            worst = column[np.abs(column - (joint.limit.lower + joint.limit.upper) / 2).argmax()]
            if not joint.limit.lower - OVERSHOOT < worst < joint.limit.upper + OVERSHOOT:
                raise InputError(
                    f"{log.name}: {joint.name} reaches {worst:g}, far past its limit; give radians and metres"
                )


class Hand:
    """`joints` is a log, a bag, "-", udp://HOST:PORT or a `JointStream`. `base` is T_world_root, or a file with it."""

    def __init__(self, urdf: Path | str, joints: Path | str | Joints, base: Path | str | Array | None = None) -> None:
        self._urdf, robot = Path(urdf), read_urdf(Path(urdf))
        self._root, self._tree, self.joint_names = (
            robot.base_link,
            _joints(self._urdf, robot),
            robot.actuated_joint_names,
        )
        self.joints = open_joints(joints, self.joint_names) if isinstance(joints, Path | str) else joints
        if isinstance(self.joints, JointLog):
            if (count := len(self.joints.positions[0])) != len(self.joint_names):
                raise InputError(
                    f"{urdf}: has {len(self.joint_names)} joints, but {self.joints.name} has {count}; name its robot's"
                )
            _check_range(robot, self.joints)
        self._T_world_root = (
            read_transform(Path(base)) if isinstance(base, Path | str) else np.eye(4) if base is None else base
        )
        self._links = [self._root, *(joint.child for joint in self._tree)]
        meshes = {name: mesh for name in self._links if (mesh := link_mesh(self._urdf, robot, name))}
        self._meshes = {name: simplified(Painted(x, x.vertices), DETAIL).mesh for name, x in meshes.items()}

    def poses_at(self, time: float) -> dict[str, Array] | None:
        """Each T_world_link; None if the joints are not known then."""
        if (positions := self.joints.at(time)) is None:
            return None
        return {name: self._T_world_root @ T for name, T in link_poses(self._root, self._tree, positions).items()}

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
