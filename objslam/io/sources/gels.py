"""Every frame of some tactile sensors, read beside the camera's."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter, ValidationError

from objslam.config import explained
from objslam.core.gel_reading import GelReading
from objslam.core.text import read_json
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.sources.ball_presses import read_tactile
from objslam.io.sources.frame_clock import SAME_TIME
from objslam.io.sources.names import child
from objslam.io.sources.pose_stream import is_stream, listen
from objslam.io.sources.poses import Poses, read_poses, read_transform
from objslam.io.sources.tactile import REFRESH, SERIAL, Finger, Stamped, _open_digit, _recorded, live_frames
from objslam.perception.touch.sensor import TactileSensor
from objslam.perception.touch.shading import Background

AHEAD, CHECK_EVERY = 8, 0.1  # readings; seconds


class LinkedFinger(Finger):
    link: str | None = None


class OpenFinger(NamedTuple):
    sensor: TactileSensor
    frames: Iterator[Stamped]
    poses: Poses
    T_tool_sensor: Array
    sigma: float
    live: bool
    stop: threading.Event  # set it to end live frames


def open_fingers(path: Path, links: Callable[[str], Poses] | None = None) -> list[OpenFinger]:
    """The sensors of a tactile file. `links` gives the poses of a hand's link."""
    try:
        document = read_json(path, 'write [{"sensor": ..., "source": ...}]')
        entries = TypeAdapter(list[LinkedFinger]).validate_python(
            [document] if isinstance(document, dict) else document
        )
    except ValidationError as error:
        raise InputError(f"{path}: {explained(error, LinkedFinger)}") from error
    root, stop, streams, fingers = path.parent, threading.Event(), cache(listen), []
    for entry in entries:
        sensor, source, live = (
            TactileSensor.load(root / entry.sensor),
            root / entry.source,
            entry.source.startswith(SERIAL),
        )
        if entry.link and (links is None or entry.poses):
            raise InputError(f"{entry.source}: is on the link {entry.link}; give --urdf and --joints, and no poses")
        poses = links(entry.link) if links and entry.link else None
        if entry.background:
            sensor.background = Background(sensor.check(read_tactile(root / entry.background), entry.background))
        if live:
            if not (poses or is_stream(entry.poses)):
                raise InputError(f"{entry.source}: a live sensor needs live poses, such as udp://127.0.0.1:9001")
            capture = _open_digit(entry.source.removeprefix(SERIAL), sensor.untouched.shape)
            poses, frames = (
                poses or streams(entry.poses, entry.pose_format),
                live_frames(capture, sensor, entry.source, stop),
            )
        else:
            clock, images = _recorded(entry, source, sensor)
            log, frames = (
                root / entry.poses if entry.poses else child(source, "poses.txt"),
                zip(clock.times.tolist(), images, strict=False),
            )
            poses = poses or read_poses(log, entry.pose_format, clock)
            if all(poses.at(each) is None for each in clock.times):
                raise InputError(f"{poses.name}: no pose is at the time of a frame of {source.name}; use one clock")
        mount = read_transform(root / entry.mount) if entry.mount else np.eye(4)
        fingers.append(OpenFinger(sensor, frames, poses, mount, entry.sigma, live, stop))
    return fingers


def readings_of(name: str, finger: OpenFinger) -> Iterator[GelReading]:
    """A frame without a pose gives none."""
    sensor = finger.sensor
    for time, image in finger.frames:
        if not (imprint := sensor.imprint(image)).contact.any():
            sensor.background.refresh(image, REFRESH)
        if (T_world_tool := finger.poses.at(time)) is not None:
            T = T_world_tool @ finger.T_tool_sensor
            yield GelReading(name, time, T, sensor.contact(imprint, time, T, finger.sigma))


class _Gel:
    def __init__(self, name: str, finger: OpenFinger) -> None:
        self.finger, self._next = finger, list[GelReading | Exception | None]()
        self._arrived: queue.Queue[GelReading | Exception | None] = queue.Queue(AHEAD)
        self.thread = threading.Thread(target=self._read, args=(name,), daemon=True)

    def _read(self, name: str) -> None:
        try:
            for reading in readings_of(name, self.finger):
                if not self._put(reading):
                    return
        except Exception as error:
            self._put(error)
        self._put(None)

    def _put(self, item: GelReading | Exception | None) -> bool:
        while not self.finger.stop.is_set():
            with suppress(queue.Full, queue.Empty):
                if self.finger.live and self._arrived.full():
                    self._arrived.get_nowait()
                self._arrived.put(item, timeout=CHECK_EVERY)
                return True
        return False

    def until(self, time: float) -> Iterator[GelReading]:
        while self._next or not (self.finger.live and self._arrived.empty()):
            self._next = self._next or [self._arrived.get()]
            if isinstance(reading := self._next[0], Exception):
                raise reading
            if reading is None or reading.time > time + SAME_TIME:
                return
            self._next = []
            yield reading


class Gels:
    """Each sensor has a thread. A recorded one is waited for, and a live one never."""

    def __init__(self, fingers: Sequence[OpenFinger]) -> None:
        self._gels = [_Gel(f"gel {number}", finger) for number, finger in enumerate(fingers, 1)]
        for gel in self._gels:
            gel.thread.start()

    def until(self, time: float) -> list[GelReading]:
        """The readings since the last call, up to that time."""
        return [reading for gel in self._gels for reading in gel.until(time)]

    def close(self) -> None:
        for gel in self._gels:
            gel.finger.stop.set()
        for gel in self._gels:
            gel.thread.join(10 * CHECK_EVERY)
