"""Tactile sensors at work: recorded or live, each with its poses, giving contacts."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from objslam.config import explained
from objslam.core.contact import DEFAULT_SIGMA, SLIPPING, Contact
from objslam.core.text import read_json
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.sources.ball_presses import frames_in, read_tactile
from objslam.io.sources.frame_clock import FRAME_RATE, FrameClock, folder_clock
from objslam.io.sources.names import child
from objslam.io.sources.pose_stream import is_stream, listen
from objslam.io.sources.poses import Poses, read_poses, read_transform
from objslam.io.sources.tables import read_timestamps
from objslam.perception.touch.feeling import LASTING, Feeler
from objslam.perception.touch.sensor import NO_SCALE, Imprint, TactileSensor
from objslam.perception.touch.shading import Background

DEVICES, SERIAL = Path("/dev/v4l/by-id"), "serial:"
FULL_LIGHT = 0xFFF  # a DIGIT takes four bits for each of its lamps through the zoom control
REFRESH = 0.01  # of the background, for each untouched frame
SLIDE, DWELL = 0.003, 1.0  # metres and seconds after which a touch counts as another press
SETTLING, PRESSED = 15, 3e-4  # frames that a live sensor gets for its lamps; a depth that drift does not reach
PAUSE = 0.5  # seconds between frames beyond which they are no film
Stamped = tuple[float, Array]
Links = Callable[[str], Poses]  # the poses of a hand's link, by its name


class Finger(BaseModel):
    """One entry of a tactile file. Paths are relative to that file."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    sensor: Path
    source: str
    poses: str | None = None
    link: str | None = None
    pose_format: str = "tum"
    mount: Path | None = None
    background: Path | None = None
    start_time: float = 0.0
    sigma: float = Field(default=DEFAULT_SIGMA, gt=0, lt=0.02)


def contacts_of(
    sensor: TactileSensor, frames: Iterable[Stamped], poses: Poses, T_tool_sensor: Array, sigma: float = DEFAULT_SIGMA
) -> Iterator[Contact]:
    """One for each press, from its deepest frame; one for each few millimetres of a slide; and one as slip begins."""
    start: tuple[float, Array] | None = None
    deepest: tuple[Imprint, float, Array] | None = None
    reported, feeler, slips, last = False, Feeler(sensor), deque([0.0] * LASTING, LASTING), -np.inf

    def flushed() -> Iterator[Contact]:
        if deepest and not reported and (contact := sensor.contact(*deepest, sigma, min(slips))):
            yield contact

    for now, image in frames:
        if now - last > PAUSE:  # single pictures of presses say nothing of slip
            feeler, slips = Feeler(sensor), deque([0.0] * LASTING, LASTING)
        feeling, last, held = feeler.feel(image), now, min(slips) <= SLIPPING
        imprint = feeling.imprint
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
        slips.append(feeling.slip)
        if T is not None:
            if held and min(slips) > SLIPPING:
                start, deepest, reported = (now - 2 * DWELL, T), None, False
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


def _newest(capture: cv2.VideoCapture, stop: threading.Event) -> Iterator[Stamped]:
    """A driver queues frames for a slow reader, and they go stale there. So a thread takes each as it comes."""
    arrived, newest = queue.SimpleQueue[bool](), deque[Stamped](maxlen=1)

    def take(frames: Iterator[Array]) -> None:
        try:
            for frame in takewhile(lambda _: not stop.is_set(), frames):
                # Video4Linux stamps a frame by the monotonic clock as it is taken; a file's stamps are its own.
                age = time.monotonic() - capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                newest.append((time.time() - (age if 0 <= age < 1 else 0), frame))
                arrived.put(True)
        finally:
            arrived.put(False)

    frames = _captured(capture)
    yield from ((time.time(), frame) for frame in islice(frames, SETTLING + 1))
    threading.Thread(target=take, args=(frames,), daemon=True).start()
    while arrived.get():
        if newest:
            yield newest.pop()


def live_frames(
    capture: cv2.VideoCapture, sensor: TactileSensor, name: str, stop: threading.Event
) -> Iterator[Stamped]:
    """Upright, as the maker's driver gives them, and always the newest. An early one is the background."""
    portrait = sensor.untouched.shape[0] > sensor.untouched.shape[1]
    for count, (now, frame) in enumerate(_newest(capture, stop)):
        turn = portrait and frame.shape[0] < frame.shape[1]
        image = sensor.check(np.ascontiguousarray(np.rot90(frame)) if turn else frame, name)
        if count == SETTLING:
            if sensor.imprint(image).depth.max() > PRESSED:
                raise InputError(f"{name}: is pressed, or is not the sensor that was calibrated; start with it free")
            sensor.background = Background(image)
        elif count > SETTLING:
            yield now, image
    if not stop.is_set():
        raise InputError(f"{name}: stopped giving frames; check its cable")


def _recorded(finger: Finger, source: Path, sensor: TactileSensor) -> tuple[FrameClock, Iterator[Array]]:
    if source.is_dir():
        paths = frames_in(source)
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


class OpenFinger(NamedTuple):
    sensor: TactileSensor
    frames: Iterator[Stamped]
    poses: Poses
    T_tool_sensor: Array
    sigma: float
    live: bool
    stop: threading.Event  # set it to end live frames

    def contacts(self) -> Iterator[Contact]:
        return contacts_of(self.sensor, self.frames, self.poses, self.T_tool_sensor, self.sigma)


def _opened(
    finger: Finger, root: Path, links: Links | None, streams: dict[tuple[str, str], Poses], stop: threading.Event
) -> OpenFinger:
    if finger.link and finger.poses:
        raise InputError(f"{finger.source}: has both a link and poses; keep one")
    if finger.link and links is None:
        raise InputError(f"{finger.source}: is on the link {finger.link}; give --urdf and --joints")
    poses = links(finger.link) if links and finger.link else None
    sensor, source = TactileSensor.load(root / finger.sensor), root / finger.source
    if not sensor.has_scale:
        raise InputError(f"{root / finger.sensor}: {NO_SCALE}")
    mount = read_transform(root / finger.mount) if finger.mount else np.eye(4)
    if finger.background:
        sensor.background = Background(sensor.check(read_tactile(path := root / finger.background), path))
    if finger.source.startswith(SERIAL):
        if poses is None and not (finger.poses and is_stream(finger.poses)):
            raise InputError(f"{finger.source}: a live sensor needs live poses, such as udp://127.0.0.1:9001")
        capture = _open_digit(finger.source.removeprefix(SERIAL), sensor.untouched.shape)
        if poses is None:
            if (key := (str(finger.poses), finger.pose_format)) not in streams:  # fingers may share a tool
                streams[key] = listen(*key)
            poses = streams[key]
        return OpenFinger(
            sensor, live_frames(capture, sensor, finger.source, stop), poses, mount, finger.sigma, True, stop
        )
    clock, images = _recorded(finger, source, sensor)
    if poses is None:
        poses = read_poses(
            root / finger.poses if finger.poses else child(source, "poses.txt"), finger.pose_format, clock
        )
    if all(poses.at(each) is None for each in clock.times):
        raise InputError(f"{poses.name}: no pose is at the time of a frame of {source.name}; use one clock")
    return OpenFinger(sensor, zip(clock.times.tolist(), images, strict=False), poses, mount, finger.sigma, False, stop)


def open_fingers(path: Path, links: Links | None = None) -> list[OpenFinger]:
    """The sensors of a tactile file. They share one `stop`."""
    try:
        document = read_json(path, 'write [{"sensor": ..., "source": ...}]')
        fingers = TypeAdapter(list[Finger]).validate_python([document] if isinstance(document, dict) else document)
    except ValidationError as error:
        raise InputError(f"{path}: {explained(error, Finger)}") from error
    streams, stop = dict[tuple[str, str], Poses](), threading.Event()
    return [_opened(finger, path.parent, links, streams, stop) for finger in fingers]


class Tactile:
    """The sensors of a tactile file. `recorded` has the contacts from files; `fresh` gives the live ones."""

    def __init__(self, path: Path, links: Links | None = None) -> None:
        self._fingers = open_fingers(path, links)
        self.recorded = [contact for each in self._fingers if not each.live for contact in each.contacts()]
        self.pictures: dict[str, Array] = {}  # each live gel's latest, under its place in the file
        self._live = [
            each._replace(frames=self._shown(f"gel {number}", each.frames)).contacts()
            for number, each in enumerate(self._fingers, 1)
            if each.live
        ]
        self._arrived: queue.SimpleQueue[Contact] = queue.SimpleQueue()
        self.error: Exception | None = None  # of a live sensor

    @property
    def is_live(self) -> bool:
        return bool(self._live)

    def start(self) -> None:
        for contacts in self._live:
            threading.Thread(target=self._follow, args=(contacts,), daemon=True).start()

    def _shown(self, name: str, frames: Iterator[Stamped]) -> Iterator[Stamped]:
        for stamped in frames:
            self.pictures[name] = stamped[1]
            yield stamped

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
        for finger in self._fingers:
            finger.stop.set()
