"""The robot itself, from its URDF and joint_states: it is kept out of the map, and places the gels."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array
from objslam.io.sources.hand import Hand
from objslam.io.sources.joints import JointStream
from objslam.io.sources.poses import MAX_POSE_GAP
from objslam.io.sources.tf import stamp_of
from objslam.io.urdf import read_urdf

Lookup = Callable[[str, str, float], Array | None]  # T_a_b at a time


class Body:
    """An arm and its hand may publish apart, so each set of names has a stream of its own."""

    name = "joint_states"

    def __init__(self, node: Node, urdf: Path, lookup: Lookup) -> None:
        robot, self._lookup = read_urdf(urdf), lookup
        self._root, self.links, self._hand = robot.base_link, set(robot.link_map), Hand(urdf, self)
        self._streams: dict[tuple[str, ...], tuple[JointStream, float]] = {}  # each with its latest time
        self._joints_problem = self._camera_problem = ""
        self._placed_in: set[str] = set()  # cameras' frames
        node.create_subscription(JointState, self.name, self._on_joints, qos_profile_sensor_data)

    @property
    def trouble(self) -> str:
        problem = self._joints_problem or self._camera_problem
        return problem and f"{problem}, so the robot cannot be masked"

    def at(self, time: float) -> Array | None:
        known: dict[str, float] = {}
        for names, (stream, _) in list(self._streams.items()):
            if (positions := stream.at(time)) is not None:
                known |= zip(names, positions, strict=True)
        missing = [name for name in self._hand.joint_names if not np.isfinite(known.get(name, np.nan))]
        self._joints_problem = f"no position of {missing[0]} is at the images' times" if missing else ""
        return None if missing else np.array([known[name] for name in self._hand.joint_names])

    def pose_in(self, base: str, link: str, time: float) -> Array | None:
        T_base_root, T_root_link = self._lookup(base, self._root, time), self._hand.link(link).at(time)
        return None if T_base_root is None or T_root_link is None else T_base_root @ T_root_link

    def masked(self, frame: Frame, optical: str) -> Frame | None:
        """None until the robot has been placed in that camera once, since images may come before joints and tf do."""
        T_root_camera = self._lookup(self._root, optical, frame.time)
        self._camera_problem = f"tf gives {optical} no pose in {self._root}" * (T_root_camera is None)
        if T_root_camera is not None:
            frame = replace(frame, depth=self._hand.masked(replace(frame, T_world_camera=T_root_camera)).depth)
        if not self.trouble:
            self._placed_in.add(optical)
        return frame if optical in self._placed_in else None

    def _on_joints(self, message: JointState) -> None:
        names, moment = tuple(message.name), stamp_of(message)
        if len(message.position) == len(names) and set(names) & set(self._hand.joint_names):
            stream, latest = self._streams.get(names, (None, moment))
            if stream is None or moment < latest - MAX_POSE_GAP:  # or its clock has started again
                stream = JointStream(self.name)
            stream.add(moment, message.position)
            self._streams[names] = stream, moment
