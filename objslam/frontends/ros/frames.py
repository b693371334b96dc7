"""What goes out at frame rate: the cameras' poses, and tf for the objects."""

import time
from collections import defaultdict

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage

from objslam.core.map_object import MapObject
from objslam.frontends.ros import layout, messages
from objslam.frontends.ros.cameras import Cameras
from objslam.frontends.ros.live_tf import LiveTree
from objslam.frontends.ros.parameters import NodeParameters
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import invert
from objslam.runtime.history import Status
from objslam.runtime.slam import Slam

DISCOVERY = 1.0  # seconds that a camera's static transforms may take to follow its images
RESTING_EVERY = 0.1  # seconds between the transforms of objects at rest
SAME_GRIP = 0.002  # in any entry of its matrix


class Frames:
    def __init__(self, node: Node, given: NodeParameters, cameras: Cameras, tree: LiveTree) -> None:
        self._given, self._cameras, self._tree, self._map_frame = given, cameras, tree, f"{given.prefix}map"
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        self._poses = {name: node.create_publisher(PoseStamped, f"~/{name}/pose", 10) for name in cameras.each}
        self._layouts = node.create_publisher(String, f"~/{layout.TOPIC}", layout.LATCHED)
        self._layout, self._first_seen = layout.Layout(), defaultdict[str, float](time.monotonic)
        self.start_again()

    def start_again(self) -> None:
        self._slam: Slam | None = None
        self._stamp, self._sent_at, self._resting_sent_at = Time(), -np.inf, -np.inf

    @property
    def head(self) -> Header:
        """The world's frame, at the latest pose."""
        is_robots = self._slam and self._slam.state.anchored and self._cameras.base
        return messages.header(self._cameras.base if is_robots else self._map_frame, self._stamp)

    def on_status(self, status: Status) -> None:
        camera = self._cameras.each[status.camera]
        self._stamp = camera.stamps.get(status.time, self._stamp)
        if status.T_world_camera is None:
            return
        head = self.head
        if self._cameras.base and not self._cameras.pose_problems.get(status.camera, "unposed"):
            head.frame_id = self._cameras.base  # this very frame may be the one that ties the map to the robot
        self._poses[status.camera].publish(PoseStamped(header=head, pose=messages.pose(status.T_world_camera)))
        root = self._free_root(status.camera)
        if root and (T_camera_root := self._tree.at(camera.frame_id, root, status.time)) is not None:
            self._tf.publish(
                TFMessage(transforms=[messages.transform(head, root, status.T_world_camera @ T_camera_root)])
            )

    def on_frame(self, slam: Slam) -> None:
        self._slam, status = slam, slam.status
        is_due = status.time - self._resting_sent_at >= RESTING_EVERY
        is_moving = slam.state.motions or any(item.motion != "at rest" for item in slam.state.snapshot.objects)
        if status.time <= self._sent_at or not (is_due or is_moving):  # tf takes nothing twice for one time
            return
        head, objects, self._sent_at = self.head, slam.map.objects, status.time
        self._resting_sent_at = status.time if is_due else self._resting_sent_at
        placed = {str(item.id): item.T_world_object for item in objects if is_due or item.motion != "at rest"}
        placed |= {"map": np.eye(4)} if is_due and head.frame_id != self._map_frame else {}
        if transforms := [messages.transform(head, self._given.prefix + name, T) for name, T in placed.items()]:
            self._tf.publish(TFMessage(transforms=transforms))
        held = {x.id: grip for x in objects if x.motion == "attached" and (grip := self._grip(x, status))}
        if (now := layout.Layout(base=self._cameras.base, held=held)) != self._layout:
            self._layout = now
            self._layouts.publish(String(data=now.model_dump_json()))

    def _free_root(self, name: str) -> str | None:
        """A frame has one parent, so a camera that no robot carries is placed by the root of its own tree."""
        roots = {other: self._tree.ancestry(each.frame_id)[-1] for other, each in self._cameras.each.items()}
        root, base, waited = roots[name], self._cameras.base, time.monotonic() - self._first_seen[name]
        if (base and root == self._tree.ancestry(base)[-1]) or name != next(x for x in roots if roots[x] == root):
            return None
        return root if root != self._cameras.each[name].frame_id or waited > DISCOVERY else None

    def _grip(self, item: MapObject, status: Status) -> layout.Held | None:
        """From the wrist camera's frames; those of others leave it as it was."""
        before = self._layout.held.get(item.id)
        wrist = next((each for each in self._cameras.each.values() if each.sensor.mount == "wrist"), None)
        if wrist is None or wrist.sensor.name != status.camera or status.T_world_camera is None:
            return before
        link = self._given.attach_link.lstrip("/") or self._tree.link_of(wrist.frame_id)
        if not link or (T_link_camera := self._tree.at(link, wrist.frame_id, status.time)) is None:
            return before
        T: Array = T_link_camera @ invert(status.T_world_camera) @ item.T_world_object
        if before and np.abs(T - before.T_link_object).max() < SAME_GRIP:
            return before
        touching = self._given.touch_links or self._tree.below(link)
        return layout.Held(link=link, touch_links=touching, T_link_object=T.tolist())
