"""ROS 1 and ROS 2 bags, and MCAP files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.rig import Lens, Rig
from objslam.io.sources import ros_images
from objslam.io.sources.pairing import Stamped, paired
from objslam.io.sources.ros_camera import TRANSPORT, lens_of, metres_of, usual_unit
from objslam.io.sources.source import Source, assumed_unit, timing_of
from objslam.io.sources.tf import Chain, TransformTree, frame_of, stamp_of

IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
TRANSFORMS = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
PROBES = 5


@contextmanager
def _reading(path: Path) -> Iterator[AnyReader]:
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as reader:
            yield reader
    except InputError:
        raise
    except Exception as error:  # each container and compression has its own
        raise InputError(f"{path}: cannot be read as a bag ({error}); reindex it, or record it again") from error


def is_from_sdk(path: Path) -> bool:
    """The RealSense SDK uses the same containers, but its depth is in the device's units."""
    with _reading(path) as reader:
        return any(topic.startswith("/device_0/") for topic in reader.topics)


def _messages(reader: AnyReader, topics: Iterable[str]) -> Iterator[tuple[str, Any]]:
    if connections := [each for each in reader.connections if each.topic in topics]:
        for connection, _, data in reader.messages(connections):
            yield connection.topic, reader.deserialize(data, connection.msgtype)


def messages_of(path: Path, kind: str) -> Iterator[Any]:
    """Of every topic of that type."""
    with _reading(path) as reader:
        topics = [name for name, topic in reader.topics.items() if topic.msgtype == kind]
        yield from (message for _, message in _messages(reader, topics))


def _firsts(reader: AnyReader, types: tuple[str, ...]) -> dict[str, Any]:
    topics = sorted(name for name, topic in reader.topics.items() if topic.msgtype in types)
    return {topic: message for name in topics for topic, message in islice(_messages(reader, [name]), 1)}


def _kinship(topic: str, other: str) -> int:
    """How many namespaces two topics share."""
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(topic.split("/"), other.split("/"), strict=False))))


class Bag(Source):
    def __init__(self, path: Path, topics: tuple[str | None, str | None], depth_unit: float | None) -> None:
        super().__init__(path)
        self._unit = depth_unit
        with _reading(path) as reader:
            images, infos = _firsts(reader, IMAGES), _firsts(reader, ("sensor_msgs/msg/CameraInfo",))
            self._colour = self._choose("colour", images, topics[0], "")
            self._frame = frame_of(images[self._colour])
            self._depth = self._choose("depth", images, topics[1], self._colour)
            names = [name for name, topic in reader.topics.items() if topic.msgtype in TRANSFORMS]
            self._tree = TransformTree(f"{path}: tf", (message for _, message in _messages(reader, names)))
            self.count = reader.topics[self._colour].msgcount
            self._lenses = [self._lens(topic, frame_of(images[topic]), infos) for topic in (self._colour, self._depth)]
            self._rig = Rig(self._lenses[0], self._lenses[1], self._offset(frame_of(images[self._depth])))
            if depth_unit is None:
                self._check_unit(message for _, message in islice(_messages(reader, [self._depth]), PROBES))

    def own_poses(self, format_name: str, base_frame: str | None, tool_frame: str | None) -> Chain | None:
        """Those of the tool if one is named, or of the camera. Unless a base is named, None if tf does not move it."""
        base, tool = base_frame, tool_frame
        line = self._tree.ancestry(frame := (tool or self._frame).lstrip("/"))
        chain = self._tree.chain((base or line[-1]).lstrip("/"), frame)
        if chain is None or (tool and len(line) == 1):
            known = f"{frame} hangs under {', '.join(line[1:]) or 'nothing'}"
            raise InputError(f"{self.path}: tf does not join {base or 'a base'} to {frame} ({known}); check the names")
        return chain if base or len(chain.times) else None

    def colour_camera_in(self, frame: str) -> Array | None:
        chain = self._tree.chain(frame.lstrip("/"), self._frame)
        return None if chain is None or len(chain.times) else chain.at(0.0)

    def frames(self) -> Iterator[Frame]:
        latest = -np.inf
        with _reading(self.path) as reader:
            messages = _messages(reader, (self._colour, self._depth))
            for (time, _, colour), depth in paired(Stamped(stamp_of(x), t == self._colour, x) for t, x in messages):
                try:
                    if depth is None or time <= latest:
                        raise ValueError("its stamp is out of order" if depth else "no depth image is at its time")
                    images = ros_images.colour_of(colour), self._metres(depth.image)
                except ValueError as error:
                    self.skipped.append(f"{self.path}: the frame at {time:.3f} s: {error}")
                    continue
                for image, (camera, _), topic in zip(images, self._lenses, (self._colour, self._depth), strict=True):
                    if image.shape[:2] != (camera.height, camera.width):
                        raise InputError(f"{self.path}: {topic} differs in size from its camera_info; record both anew")
                latest, rig = time, self._rig
                timing = timing_of(time, depth.time)
                yield Frame(time, rig.colour(images[0]), rig.depth(images[1]), rig.camera, timing=timing)

    def _metres(self, message: Any) -> Array:
        return metres_of(ros_images.depth_of(message), self._unit)

    def _check_unit(self, messages: Iterable[Any]) -> None:
        probes, unit = [], 0.001
        for message in messages:
            try:
                probes.append(self._metres(message))
                unit = usual_unit(ros_images.depth_of(message))
            except ValueError:
                continue
        self.assumed_unit = assumed_unit(f"{self.path}: {self._depth}", probes, unit)

    def _choose(self, kind: str, images: dict[str, Any], named: str | None, beside: str) -> str:
        """Depth that is aligned comes first, then that of the same camera, then the uncompressed."""
        of_kind = [topic for topic, message in images.items() if ros_images.kind_of(message) == kind]
        topics = [topic for topic in of_kind if not ros_images.is_unusable(images[topic])]
        named = named and f"/{named.lstrip('/')}"
        if named in topics:
            return named
        if kind == "depth" and (named in of_kind or (of_kind and not topics)):
            raise InputError(
                f"{self.path}: {named or of_kind[0]} is depth as JPEG, which keeps no distances; use the raw topic, or"
                " compressedDepth"
            )

        def merit(topic: str) -> tuple[bool, int]:
            return bool(beside) and frame_of(images[topic]) == self._frame, _kinship(topic, beside)

        best = [topic for topic in topics if merit(topic) == max(map(merit, topics))]
        if named or not best or len({TRANSPORT.sub("", topic) for topic in best}) > 1:
            listed = ", ".join(topics) or "none"
            raise InputError(f"{self.path}: its {kind} image topics are {listed}; name one with --{kind}-topic")
        return best[0]

    def _lens(self, topic: str, frame: str, infos: dict[str, Any]) -> Lens:
        own = [
            name
            for name, info in infos.items()
            if frame_of(info) == frame or topic.startswith(name.rpartition("/")[0] + "/")
        ]
        if not own:
            raise InputError(f"{self.path}: no camera_info belongs to {topic}; record that topic too")
        return lens_of(self.path, topic, infos[max(own, key=lambda name: _kinship(name, topic))])

    def _offset(self, depth_frame: str) -> Array:
        chain = self._tree.chain(self._frame, depth_frame)
        if chain is None or (T := chain.at(0.0)) is None:
            raise InputError(
                f"{self.path}: {self._depth} is not aligned to colour, and tf does not join {depth_frame} to"
                f" {self._frame}; record /tf_static, or the aligned depth"
            )
        self.T_colour_depth = T if depth_frame != self._frame else None
        return T
