"""Cameras' topics, as a source of frames."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo

from objslam.core.frame import Frame
from objslam.core.sensor import SensorModel
from objslam.errors import InputError
from objslam.frontends.ros.body import Body
from objslam.frontends.ros.live_tf import LiveTree
from objslam.frontends.ros.messages import as_in_a_bag, image_type
from objslam.frontends.ros.parameters import CameraParameters
from objslam.geometry.arrays import Array
from objslam.geometry.rig import Lens, Rig
from objslam.io.sources import ros_images
from objslam.io.sources.pairing import MAX_PAIR_GAP
from objslam.io.sources.ros_camera import TRANSPORT, lens_of, metres_of, usual_unit
from objslam.io.sources.source import SIMULTANEOUS, Source, assumed_unit, timing_of
from objslam.io.sources.tf import frame_of, stamp_of

WAITING, STAMPS_KEPT = 8, 64  # images by which one stream may run ahead of the other; frames on their way to a pose
STRAY_STAMPS = 3  # in a row, which do not yet mean that the clock has started again
SILENCE, CLOCK_RESTART = 2.0, 1.0  # seconds


def _info_beside(topic: str) -> str:
    return "/".join([*TRANSPORT.sub("", topic).split("/")[:-1], "camera_info"])


class CameraTopics:
    """One camera. Its callbacks only pair messages; `frame` does the work, in another thread."""

    def __init__(self, node: Node, name: str, given: CameraParameters, on_pair: Callable[..., None]) -> None:
        root = given.namespace.rstrip("/") or f"/camera/{name}"
        self._node, self._given, self._on_pair, self.sensor = node, given, on_pair, SensorModel(name, given.mount)
        self._colour = given.colour or f"{root}/color/image_raw"
        # The driver aligns depth only if it is asked to. Its plain depth serves until aligned depth comes.
        usual = [f"{root}/aligned_depth_to_color/image_raw", f"{root}/depth/image_rect_raw"]
        depths = [given.depth] if given.depth else usual
        self._info_of = {self._colour: given.colour_info or _info_beside(self._colour)}
        self._info_of |= {topic: given.depth_info or _info_beside(topic) for topic in depths}
        self._colours, self._depths = deque[Any](maxlen=WAITING), deque[tuple[str, Any]](maxlen=WAITING)
        self._infos: dict[str, CameraInfo] = {}
        self._heard: dict[str, float] = {}  # when "colour", "depth" and a "pair" last came
        self.frame_id, self.problem = "", ""
        self.stamps: dict[float, Any] = {}  # the exact ones of the latest frames
        self.start_again()
        self._subscribe(self._colour, self._on_colour)
        self._depth_topics = {topic: self._subscribe(topic, partial(self._on_depth, topic)) for topic in depths}
        for topic in set(self._info_of.values()):
            node.create_subscription(CameraInfo, topic, partial(self._on_info, topic), qos_profile_sensor_data)

    def start_again(self) -> None:
        self._rig: tuple[object, Rig] | None = None  # and what it was made from
        self._size: tuple[int, ...] | None = None
        self.latest, self.from_before = -np.inf, 0  # its last frame's time, and the images since from well before it

    @property
    def trouble(self) -> str:
        """Why it gives no frames, if it gives none."""
        now, wanted = time.monotonic(), {"colour": [self._colour], "depth": list(self._depth_topics)}
        silent = [kind for kind in (*wanted, "pair") if now - self._heard.get(kind, -np.inf) > SILENCE]
        if not silent:
            return self.problem
        if silent[0] == "pair":
            return f"colour and depth come, but never within {1000 * MAX_PAIR_GAP:.0f} ms of each other; use one clock"
        topics = " or ".join(map(self._node.resolve_topic_name, wanted[silent[0]]))
        return f"nothing comes on {topics}; start the camera, or set the parameter {self.sensor.name}.{silent[0]}"

    def frame(self, colour: Any, depth_topic: str, depth: Any, tree: LiveTree) -> Frame | None:
        """None, with a `problem`, if the messages cannot be used."""
        try:
            pixels, counts = self._decoded("colour", self._colour, colour), self._decoded("depth", depth_topic, depth)
            metres, moment = metres_of(counts, self._given.depth_unit), stamp_of(colour)
            if self._size is None and not self._given.depth_unit:
                self._check_unit(depth_topic, counts, metres)
            lens = self._lens(self._colour, pixels)
            is_aligned = frame_of(depth) == frame_of(colour)
            depth_lens = lens if is_aligned and counts.shape == pixels.shape[:2] else self._lens(depth_topic, counts)
            if (T := tree.at(frame_of(colour), frame_of(depth), moment)) is None:
                frames = f"{frame_of(depth)} to {frame_of(colour)}"
                raise InputError(f"{depth_topic} is not aligned to colour, and tf does not join {frames}; publish that")
            if self._size not in (None, pixels.shape):
                raise InputError(f"{self._colour} has changed its size; change it back, or call reset")
        except InputError as error:
            self.problem = str(error)
            return None
        if self._rig is None or self._rig[0] != (lens, depth_lens, T.round(5).tolist()):
            self._rig = (lens, depth_lens, T.round(5).tolist()), Rig(lens, depth_lens, T)
        self._size, self.problem, self.latest, rig = pixels.shape, "", moment, self._rig[1]
        self.stamps = dict([*list(self.stamps.items())[-STAMPS_KEPT:], (moment, colour.header.stamp)])
        timing = timing_of(moment, stamp_of(depth))
        return Frame(moment, rig.colour(pixels), rig.depth(metres), rig.camera, timing=timing, sensor=self.sensor)

    def _check_unit(self, topic: str, counts: Array, metres: Array) -> None:
        try:
            assumed_unit(topic, [metres], usual_unit(counts))
        except InputError as error:
            raise InputError(str(error).replace("--depth-unit", f"{self.sensor.name}.depth_unit")) from error

    def _decoded(self, kind: str, topic: str, message: Any) -> Array:
        image = as_in_a_bag(message)
        if ros_images.kind_of(image) != kind or ros_images.is_unusable(image):
            encoding = getattr(image, "encoding", None) or getattr(image, "format", "")
            raise InputError(f"{topic} is encoded as {encoding!r}, which cannot be used as {kind}; name another topic")
        try:
            return ros_images.colour_of(image) if kind == "colour" else ros_images.depth_of(image)
        except ValueError as error:
            raise InputError(f"{topic}: an image cannot be read ({error}); check its publisher") from error

    def _lens(self, topic: str, image: Array) -> Lens:
        if (info := self._infos.get(name := self._info_of[topic])) is None:
            key = f"{self.sensor.name}.{'colour' if topic == self._colour else 'depth'}_info"
            raise InputError(f"nothing comes on {name}; publish it, or set the parameter {key}")
        if (info.height, info.width) != image.shape[:2]:
            raise InputError(f"{topic} differs in size from {name}; name its own camera_info")
        return lens_of(self.sensor.name, topic, info)

    def _subscribe(self, topic: str, callback: Callable[[Any], None]) -> Any:
        return self._node.create_subscription(image_type(topic), topic, callback, qos_profile_sensor_data)

    def _on_info(self, topic: str, info: CameraInfo) -> None:
        self._infos[topic] = info

    def _on_colour(self, message: Any) -> None:
        self._heard["colour"], self.frame_id = time.monotonic(), frame_of(message)
        self._colours.append(message)
        self._pair()

    def _on_depth(self, topic: str, message: Any) -> None:
        if topic not in self._depth_topics:
            return
        while (last := next(reversed(self._depth_topics))) != topic:
            self._node.destroy_subscription(self._depth_topics.pop(last))
        self._heard["depth"] = time.monotonic()
        if self._depths and stamp_of(message) < stamp_of(self._depths[-1][1]) - CLOCK_RESTART:
            self._depths.clear()
        self._depths.append((topic, message))
        self._pair()

    def _pair(self) -> None:
        """A colour image goes as soon as no depth that is still to come could be nearer to it."""
        while self._colours and self._depths:
            moment = stamp_of(self._colours[0])
            is_from_before = moment > stamp_of(self._colours[-1])  # the clock started again
            if stamp_of(self._depths[-1][1]) < moment - SIMULTANEOUS and not is_from_before:
                return
            colour, (topic, depth) = (
                self._colours.popleft(),
                min(self._depths, key=lambda x: abs(stamp_of(x[1]) - moment)),
            )
            if abs(stamp_of(depth) - moment) <= MAX_PAIR_GAP:
                self._heard["pair"] = time.monotonic()
                self._on_pair(self.sensor.name, (colour, topic, depth))


class Cameras(Source):
    """It can be gone through again, for another map. Each pass ends when `stop` is set."""

    is_live = True

    def __init__(
        self, node: Node, given: dict[str, CameraParameters], tree: LiveTree, base: str, stop: threading.Event
    ) -> None:
        super().__init__(Path("ros"))
        self._tree, self._stop, self._arrived = tree, stop, threading.Condition()
        self._pairs: dict[str, tuple[Any, str, Any]] = {}  # each camera's newest
        self.base, self.name = base.lstrip("/"), "tf"
        self.reading = threading.Event()
        self.on_clock_restart: Callable[[], None] = lambda: None
        self.body: Body | None = None
        self.pose_problems: dict[str, str] = {}
        self.each = {name: CameraTopics(node, name, each, self._on_pair) for name, each in given.items()}

    def at(self, time: float) -> Array | None:
        """The first camera's pose."""
        return self._tree.at(self.base, next(iter(self.each.values())).frame_id, time)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.posed, self.frames())

    def frames(self) -> Iterator[Frame]:
        self._pairs.clear()
        for camera in self.each.values():
            camera.start_again()
        self.reading.set()
        while not self._stop.is_set():
            with self._arrived:
                if not self._arrived.wait_for(lambda: self._pairs, 0.1):
                    continue
                camera, pair = self.each[name := next(iter(self._pairs))], self._pairs.pop(name)
            moment = stamp_of(pair[0])
            camera.from_before = camera.from_before + 1 if moment < camera.latest - CLOCK_RESTART else 0
            if camera.from_before > STRAY_STAMPS:
                self.on_clock_restart()
            elif moment <= camera.latest:
                camera.problem = "its stamps do not advance; stamp each image with its time"
            elif (frame := camera.frame(*pair, self._tree)) and (
                frame := self.body.masked(frame, camera.frame_id) if self.body else frame
            ):
                yield frame

    def posed(self, frame: Frame) -> Frame:
        """Unless a base was named, it is the root of the first camera that tf moves."""
        for camera in self.each.values():
            if not self.base and self._tree.link_of(camera.frame_id):
                self.base = self._tree.ancestry(camera.frame_id)[-1]
        if not self.base:
            return frame
        name = frame.sensor.name
        T, line = (
            self._tree.at(self.base, self.each[name].frame_id, frame.time),
            self._tree.ancestry(self.each[name].frame_id),
        )
        if T is not None:
            self.pose_problems[name] = ""
        elif line[-1] == self._tree.ancestry(self.base)[-1]:
            self.pose_problems[name] = (
                "tf has no pose at its images' times, so it is tracked by sight; use one clock, or raise tf_patience"
            )
        else:
            known = f"{line[0]} hangs under {', '.join(line[1:]) or 'nothing'}"
            self.pose_problems[name] = f"tf does not join it to {self.base} ({known}), so it is tracked by sight"
        return replace(frame, T_world_camera=T)

    def _on_pair(self, name: str, pair: tuple[Any, str, Any]) -> None:
        with self._arrived:
            self._pairs[name] = pair
            self._arrived.notify()
