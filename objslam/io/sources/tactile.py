"""Tactile sensors at work: recorded or live, each with its poses, giving contacts."""

import queue
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from objslam.config import explained
from objslam.core.contact import DEFAULT_SIGMA, Contact
from objslam.core.text import read_json
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.sources.ball_presses import image_paths, read_tactile
from objslam.io.sources.frame_clock import FRAME_RATE, FrameClock, folder_clock
from objslam.io.sources.names import child
from objslam.io.sources.pose_stream import is_stream, listen
from objslam.io.sources.poses import Poses, read_poses, read_transform
from objslam.io.sources.tables import read_timestamps
from objslam.perception.touch.sensor import Imprint, TactileSensor
from objslam.perception.touch.shading import Background

DEVICES, SERIAL = Path("/dev/v4l/by-id"), "serial:"
FULL_LIGHT = 0xFFF  # a DIGIT takes four bits for each of its lamps through the zoom control
REFRESH = 0.01  # of the background, for each untouched frame
SLIDE, DWELL = 0.003, 1.0  # metres and seconds after which a touch counts as another press
SETTLING, PRESSED = 15, 3e-4  # frames that a live sensor gets for its lamps; a depth that drift does not reach
Stamped = tuple[float, Array]


class Finger(BaseModel):
    """One entry of a tactile file. Paths are relative to that file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    sensor: Path
    source: str
    poses: str | None = None
    pose_format: str = "tum"
    mount: Path | None = None
    background: Path | None = None
    start_time: float = 0.0
    sigma: float = Field(default=DEFAULT_SIGMA, gt=0, lt=0.02)


def contacts_of(
    sensor: TactileSensor, frames: Iterable[Stamped], poses: Poses, T_tool_sensor: Array, sigma: float = DEFAULT_SIGMA
) -> Iterator[Contact]:
    """One for each press, from its deepest frame, and one for each few millimetres of a slide."""
    start: tuple[float, Array] | None = None
    deepest: tuple[Imprint, float, Array] | None = None
    reported = False

    def flushed() -> Iterator[Contact]:
        if deepest and not reported and (contact := sensor.contact(*deepest, sigma)):
            yield contact

    for now, image in frames:
        imprint = sensor.imprint(image)
        T = (
            pose @ T_tool_sensor
            if (touching := imprint.contact.any()) and (pose := poses.at(now)) is not None
            else None
        )
        if not touching:
            sensor.background.refresh(image, REFRESH)
        elif T is None:
            continue
        if start and (
            T is None or np.abs((T - start[1]) @ [[0, 0.01, 0], [0, 0, 0.01], [0, 0, 0], [1, 1, 1]]).max() > SLIDE
        ):
            yield from flushed()
            start, deepest, reported = None, None, False
        if T is not None:
            start = start or (now, T)
            deepest = (imprint, now, T) if not deepest or imprint.depth.max() > deepest[0].depth.max() else deepest
            if now - start[0] > DWELL:
                yield from flushed()
                reported = True
    yield from flushed()


def _captured(capture: cv2.VideoCapture) -> Iterator[Array]:
    try:
        while (frame := capture.read()[1]) is not None:
            yield np.ascontiguousarray(frame[..., ::-1])
    finally:
        capture.release()


def _open_digit(serial: str, size: tuple[int, ...]) -> cv2.VideoCapture:
    present = {path.name.split("_")[-1].partition("-video")[0]: path for path in DEVICES.glob("*DIGIT*-index0")}
    if serial not in present or not (capture := cv2.VideoCapture(str(present[serial]), cv2.CAP_V4L2)).isOpened():
        raise InputError(
            f"DIGIT {serial}: cannot be opened; check its cable. Connected: {', '.join(present) or 'none'}"
        )
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, max(size[:2]))
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, min(size[:2]))
    capture.set(cv2.CAP_PROP_FPS, FRAME_RATE)
    capture.set(cv2.CAP_PROP_ZOOM, FULL_LIGHT)
    return capture


def live_frames(
    capture: cv2.VideoCapture, sensor: TactileSensor, name: str, stop: threading.Event
) -> Iterator[Stamped]:
    """Upright, as the maker's driver gives them. An early frame becomes the background."""
    portrait = sensor.untouched.shape[0] > sensor.untouched.shape[1]
    for count, frame in enumerate(_captured(capture)):
        now, turn = time.time(), portrait and frame.shape[0] < frame.shape[1]
        image = sensor.check(np.ascontiguousarray(np.rot90(frame)) if turn else frame, name)
        if stop.is_set():
            return
        if count == SETTLING:
            if sensor.imprint(image).depth.max() > PRESSED:
                raise InputError(f"{name}: is pressed, or is not the sensor that was calibrated; start with it free")
            sensor.background = Background(image)
        elif count > SETTLING:
            yield now, image
    raise InputError(f"{name}: stopped giving frames; check its cable")


def _recorded(finger: Finger, source: Path, sensor: TactileSensor) -> tuple[FrameClock, Iterator[Array]]:
    if source.is_dir():
        paths = [path for path in image_paths(source) if path.stem.lower() != "background"]
        clock = folder_clock(source, paths, finger.start_time)
        # A start time puts the frames on the poses' clock.
        clock = clock._replace(measured=True) if finger.start_time else clock
        return clock, (sensor.check(read_tactile(path), path) for path in paths)
    if not (source.is_file() and (capture := cv2.VideoCapture(str(source.absolute()))).isOpened()):
        raise InputError(f"{source}: no such folder or video; name one, or {SERIAL}D20001 for a live sensor")
    count, rate = int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), capture.get(cv2.CAP_PROP_FPS)
    stamps = child(source.parent, f"{source.stem}.txt")
    times = read_timestamps(stamps, count) if stamps.exists() else finger.start_time + np.arange(count) / rate
    return FrameClock(times), (sensor.check(image, source) for image in _captured(capture))


class Tactile:
    """The sensors of a tactile file. `recorded` has the contacts from files; `fresh` gives the live ones."""

    def __init__(self, path: Path) -> None:
        self._root, self.recorded = path.parent, list[Contact]()
        self._live: list[Iterator[Contact]] = []
        self._arrived: queue.SimpleQueue[Contact] = queue.SimpleQueue()
        self.error: Exception | None = None  # of a live sensor
        self._stop, self._streams = threading.Event(), dict[tuple[str, str], Poses]()
        try:
            document = read_json(path, 'write [{"sensor": ..., "source": ...}]')
            fingers = TypeAdapter(list[Finger]).validate_python([document] if isinstance(document, dict) else document)
        except ValidationError as error:
            raise InputError(f"{path}: {explained(error, Finger)}") from error
        for finger in fingers:
            self._add(finger)

    @property
    def is_live(self) -> bool:
        return bool(self._live)

    def _add(self, finger: Finger) -> None:
        sensor, source = TactileSensor.load(self._root / finger.sensor), self._root / finger.source
        mount = read_transform(self._root / finger.mount) if finger.mount else np.eye(4)
        if finger.background:
            sensor.background = Background(sensor.check(read_tactile(path := self._root / finger.background), path))
        if finger.source.startswith(SERIAL):
            if not (finger.poses and is_stream(finger.poses)):
                raise InputError(f"{finger.source}: a live sensor needs live poses, such as udp://127.0.0.1:9001")
            capture = _open_digit(finger.source.removeprefix(SERIAL), sensor.untouched.shape)
            if (key := (finger.poses, finger.pose_format)) not in self._streams:  # fingers may share a tool
                self._streams[key] = listen(*key)
            frames = live_frames(capture, sensor, finger.source, self._stop)
            self._live.append(contacts_of(sensor, frames, self._streams[key], mount, finger.sigma))
            return
        clock, images = _recorded(finger, source, sensor)
        log = self._root / finger.poses if finger.poses else child(source, "poses.txt")
        times, poses = clock.times, read_poses(log, finger.pose_format, clock)
        if all(poses.at(each) is None for each in times):
            raise InputError(f"{poses.name}: no pose is at the time of a frame of {source.name}; use one clock")
        self.recorded += contacts_of(sensor, zip(times.tolist(), images, strict=False), poses, mount, finger.sigma)

    def start(self) -> None:
        for contacts in self._live:
            threading.Thread(target=self._follow, args=(contacts,), daemon=True).start()

    def _follow(self, contacts: Iterator[Contact]) -> None:
        try:
            for contact in contacts:
                self._arrived.put(contact)
        except Exception as error:  # the run saves its map, and then raises it
            self.error = error

    def fresh(self) -> Iterator[Contact]:
        while not self._arrived.empty():
            yield self._arrived.get()

    def close(self) -> None:
        self._stop.set()
