"""Gels' images, as contacts."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data

from objslam.core.contact import Contact
from objslam.errors import InputError
from objslam.frontends.ros.cameras import SILENCE
from objslam.frontends.ros.messages import as_in_a_bag, image_type
from objslam.frontends.ros.parameters import GelParameters
from objslam.geometry.arrays import Array
from objslam.io.sources import ros_images
from objslam.io.sources.tactile import contacts_of
from objslam.io.sources.tf import frame_of, stamp_of
from objslam.perception.touch.sensor import TactileSensor

WAITING = 30  # images


class GelTopic:
    """It has a thread of its own. `pose_of` gives a frame's pose in the world at a time."""

    def __init__(
        self,
        node: Node,
        name: str,
        given: GelParameters,
        pose_of: Callable[[str, float], Array | None],
        on_contact: Callable[[Contact], None],
    ) -> None:
        self.name, self._topic, self._frame, self._pose_of = name, given.image, given.frame.lstrip("/"), pose_of
        self._sensor, self._images = TactileSensor.load(given.sensor), queue.Queue[Any](WAITING)
        self._heard, self._image_problem, self._pose_problem = -np.inf, "", ""
        node.create_subscription(image_type(given.image), given.image, self._on_image, qos_profile_sensor_data)
        threading.Thread(target=self._follow, args=(on_contact,), daemon=True).start()

    @property
    def trouble(self) -> str:
        if time.monotonic() - self._heard > SILENCE:
            return f"nothing comes on {self._topic}; start the sensor, or set the parameter {self.name}.image"
        return self._image_problem or self._pose_problem

    def at(self, time: float) -> Array | None:
        T = self._pose_of(self._frame, time)
        self._pose_problem = f"it is pressed, but {self._frame} has no pose in the robot's base" * (T is None)
        return T

    def _on_image(self, message: Any) -> None:
        self._heard, self._frame = time.monotonic(), self._frame or frame_of(message)
        with suppress(queue.Full):
            self._images.put_nowait(message)

    def _decoded(self) -> Iterator[tuple[float, Array]]:
        while True:
            image = as_in_a_bag(self._images.get())
            try:
                if ros_images.kind_of(image) != "colour":
                    raise ValueError("it is no colour image")
                pixels, self._image_problem = self._sensor.check(ros_images.colour_of(image), self._topic), ""
            except (InputError, ValueError) as error:
                self._image_problem = str(error)
            else:
                yield stamp_of(image), pixels

    def _follow(self, on_contact: Callable[[Contact], None]) -> None:
        try:
            for contact in contacts_of(self._sensor, self._decoded(), self, np.eye(4)):
                on_contact(contact)
        except Exception as error:
            self._image_problem = f"it is no longer read: {error}"
