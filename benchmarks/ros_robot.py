"""A robot's side of ROS, for the node's benchmark and tests: it starts the node, and publishes what drivers would."""

import os
import subprocess
import sys
import threading
import time
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from rclpy.node import Node
from rclpy.qos import QoSProfile, qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from objslam import Camera, Frame
from objslam.frontends.ros import messages
from objslam.frontends.ros.layout import LATCHED
from objslam.frontends.ros.spinning import Spinning
from objslam.geometry.arrays import Array

PATIENCE = 300.0
OPTICAL, DRIVER = "camera_color_optical_frame", "/camera/camera"


def head(frame: str, moment: float) -> Header:
    return messages.header(frame, Time(nanoseconds=round(1e9 * moment)).to_msg())


def image(header: Header, pixels: Array, encoding: str) -> Image:
    size = {"height": len(pixels), "width": pixels.shape[1], "step": pixels[0].nbytes}
    return Image(header=header, encoding=encoding, data=array("B", pixels.tobytes()), **size)


def info(header: Header, camera: Camera) -> CameraInfo:
    matrices = {"k": camera.matrix.ravel(), "p": np.c_[camera.matrix, np.zeros(3)].ravel(), "d": [0.0] * 5}
    return CameraInfo(header=header, height=camera.height, width=camera.width, distortion_model="plumb_bob", **matrices)


def millimetres(depth: Array) -> Array:
    return np.rint(1000 * np.nan_to_num(depth)).astype(np.uint16)


def realsense(frame: Frame, moment: float) -> dict[str, Any]:
    """By topic, as realsense-ros gives it with aligned depth."""
    header = head(OPTICAL, moment)
    return {
        f"{DRIVER}/color/camera_info": info(header, frame.camera),
        f"{DRIVER}/color/image_raw": image(header, frame.colour, "rgb8"),
        f"{DRIVER}/aligned_depth_to_color/image_raw": image(header, millimetres(frame.depth), "16UC1"),
    }


def transforms(moment: float, edges: dict[tuple[str, str], Array]) -> TFMessage:
    """From `T_parent_child` by parent and child."""
    return TFMessage(transforms=[messages.transform(head(a, moment), b, T) for (a, b), T in edges.items()])


class Robot:
    def __init__(self, node: Node, objslam: "subprocess.Popen[str]") -> None:
        self.node, self.objslam = node, objslam
        self.heard: dict[str, list[Any]] = defaultdict(list)
        self.printed: list[str] = []
        self._publishers: dict[str, Any] = {}
        threading.Thread(target=self.printed.extend, args=(objslam.stdout,), daemon=True).start()

    def send(self, by_topic: dict[str, Any]) -> None:
        for topic, message in by_topic.items():
            if topic not in self._publishers:
                quality = {"/tf": 100, "/tf_static": LATCHED}.get(topic, qos_profile_sensor_data)
                self._publishers[topic] = self.node.create_publisher(type(message), topic, quality)
            self._publishers[topic].publish(message)

    def listen(self, kind: type, topic: str, read: Callable[[bytes], Any], quality: QoSProfile | int = 100) -> None:
        """What `read` makes of each message's bytes goes into `heard`."""
        self.node.create_subscription(kind, topic, lambda data: self.heard[topic].append(read(data)), quality, raw=True)

    def until[Found](self, found: Callable[[], Found], meanwhile: Callable[[], object] = lambda: None) -> Found:
        deadline = time.monotonic() + PATIENCE
        while not (result := found()):
            if self.objslam.poll() is not None or time.monotonic() > deadline:
                raise TimeoutError("".join(self.printed))
            meanwhile()
            time.sleep(0.1)
        return result

    def call(self, kind: Any, service: str, meanwhile: Callable[[], object] = lambda: None, **fields: object) -> Any:
        client = self.node.create_client(kind, service)
        self.until(client.service_is_ready)
        self.until((answer := client.call_async(kind.Request(**fields))).done, meanwhile)
        return answer.result()


def stay_on_loopback() -> None:
    """For this process and those that it starts, in a domain of their own."""
    os.environ |= {
        "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
        "FASTDDS_DEFAULT_PROFILES_FILE": str(Path(__file__).parents[1] / "ros/loopback.xml"),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "ROS_STATIC_PEERS": "",
        "ROS_LOG_DIR": str(Path(__file__).parents[1] / "runs/ros-logs"),
        "ROS_DOMAIN_ID": str(20 + os.getpid() % 80),
    }


@contextmanager
def robot_with_node(*arguments: object) -> Iterator[Robot]:
    stay_on_loopback()
    command = [sys.executable, "-m", "objslam", "ros", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        rclpy.init(args=[])
        try:
            with closing(Spinning(node := Node("robot"))):
                yield Robot(node, process)
        finally:
            process.kill()
            rclpy.shutdown()
