"""RealSense streams through the SDK: the code that a camera and its recordings share."""

import heapq
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.rig import Lens, Rig
from objslam.geometry.transforms import rigid
from objslam.io.sources.images import in_metres
from objslam.io.sources.names import child
from objslam.io.sources.pairing import Stamped, paired
from objslam.io.sources.poses import Poses, read_poses
from objslam.io.sources.realsense_clock import is_on_own_clock
from objslam.io.sources.source import Source, timing_of

TO_RGB = {
    "bgr8": cv2.COLOR_BGR2RGB,
    "rgba8": cv2.COLOR_RGBA2RGB,
    "bgra8": cv2.COLOR_BGRA2RGB,
    "yuyv": cv2.COLOR_YUV2RGB_YUYV,
    "uyvy": cv2.COLOR_YUV2RGB_UYVY,
}
MAX_PAIR_GAP = 0.75  # frame periods
WAIT_MS = 250


def sdk() -> Any:
    try:
        import pyrealsense2
    except ImportError as error:
        cure = "apt-get install libusb-1.0-0" if "libusb" in str(error) else "pip install pyrealsense2"
        raise InputError(f"the RealSense SDK cannot be loaded ({error}); run `{cure}`") from error
    return pyrealsense2


def usb_context() -> Any:
    """It never searches the network for cameras."""
    return sdk().context({"dds": {"enabled": False}})


def poses_beside(path: Path) -> Path:
    return child(path.parent, f"{path.stem}.poses.txt")


class Optics(NamedTuple):
    colour: Lens
    depth: Lens
    T_colour_depth: Array
    depth_unit: float
    rate: int


class Shot(NamedTuple):
    """A pair of images as the sensor gave them."""

    colour: Array  # RGB
    counts: Array
    colour_time: float
    depth_time: float


def _lens(name: object, profile: Any) -> Lens:
    found = profile.as_video_stream_profile().get_intrinsics()
    # Despite their names, all the Brown-Conrady models project as OpenCV does.
    if any(found.coeffs) and "brown_conrady" not in found.model.name:
        raise InputError(f"{name}: the {found.model.name} lens model is not supported; use a D400 camera")
    return Lens(Camera(found.fx, found.fy, found.ppx, found.ppy, found.width, found.height), tuple(found.coeffs))


def optics_of(name: object, profile: Any) -> Optics:
    rs, streams = sdk(), {each.stream_type(): each for each in profile.get_streams()}
    if missing := [kind.name for kind in (rs.stream.color, rs.stream.depth) if kind not in streams]:
        raise InputError(f"{name}: has no {missing[0]} stream; record colour and depth together")
    colour, depth = streams[rs.stream.color], streams[rs.stream.depth]
    if colour.format().name not in ("rgb8", *TO_RGB):
        raise InputError(f"{name}: its colour is {colour.format().name}; record it as rgb8")
    offset = depth.get_extrinsics_to(colour)
    T_colour_depth = rigid(np.reshape(offset.rotation, (3, 3), order="F"), offset.translation)
    sensor = next(each for each in profile.get_device().sensors if each.supports(rs.option.depth_units))
    unit, rate = sensor.get_option(rs.option.depth_units), min(colour.fps(), depth.fps())
    return Optics(_lens(name, colour), _lens(name, depth), T_colour_depth, unit, rate)


def pixels_of(image: Any) -> Array:
    """RGB, or counts of depth. They are a copy, since a view would hold one of the SDK's few buffers."""
    video = image.as_video_frame()
    pixels, name = np.array(video.get_data()), video.profile.format().name
    if name not in TO_RGB:
        return pixels
    return cv2.cvtColor(pixels.view(np.uint8).reshape(video.height, video.width, -1), TO_RGB[name])


class RealSenseSource(Source):
    last_raw: tuple[Optics, Shot]  # what the latest frame was made from

    def framed(self, optics: Optics, raw: Iterable[Shot]) -> Iterator[Frame]:
        rig = Rig(optics.colour, optics.depth, optics.T_colour_depth)
        for shot in raw:
            depth = rig.depth(in_metres(shot.counts, optics.depth_unit))
            timing = timing_of(shot.colour_time, shot.depth_time)
            self.last_raw = optics, shot
            yield Frame(shot.colour_time, rig.colour(shot.colour), depth, rig.camera, timing=timing)


class RealSenseRecording(RealSenseSource):
    def __init__(self, path: Path, depth_unit: float | None = None) -> None:
        super().__init__(path)
        optics = optics_of(path, self._open()[2])
        self._optics = optics._replace(depth_unit=depth_unit or optics.depth_unit)
        self.T_colour_depth = optics.T_colour_depth

    def own_poses(self, format_name: str, base_frame: str | None, tool_frame: str | None) -> Poses | None:
        return read_poses(path) if (path := poses_beside(self.path)).exists() and not tool_frame else None

    def _open(self, stream: str | None = None) -> tuple[Any, Any, Any]:
        rs = sdk()
        pipeline, config = rs.pipeline(usb_context()), rs.config()
        try:
            config.enable_device_from_file(str(self.path), repeat_playback=False)
            if stream:
                config.enable_stream(getattr(rs.stream, stream))
            return pipeline, config, config.resolve(rs.pipeline_wrapper(pipeline))
        except RuntimeError as error:
            raise InputError(f"{self.path}: the RealSense SDK cannot play it ({error}); record it again") from error

    def frames(self) -> Iterator[Frame]:
        return self.framed(self._optics, self._shots())

    def _shots(self) -> Iterator[Shot]:
        """The streams are played apart and paired here, since the SDK's pairing loses the first frames now and then."""
        shifts: dict[bool, float] = {}
        with closing(self._images("color", shifts)) as colours, closing(self._images("depth", shifts)) as depths:
            images = heapq.merge(depths, colours, key=lambda image: image.time)
            for colour, depth in paired(images, MAX_PAIR_GAP / self._optics.rate):
                if depth:
                    yield Shot(colour.image, depth.image, colour.time, depth.time)
                else:
                    self.skipped.append(f"{self.path}: no depth image is at {colour.time:.3f} s")

    def _images(self, stream: str, shifts: dict[bool, float]) -> Generator[Stamped[Array], None, None]:
        """`shifts` onto the host's clock are shared by the streams, which keeps the gaps between them exact."""
        pipeline, config, profile = self._open(stream)
        playback, latest = profile.get_device().as_playback(), -np.inf
        playback.set_real_time(False)  # after the start it would be too late for the first frames
        pipeline.start(config)
        try:
            for image in _played(pipeline, playback):
                time = image.timestamp / 1000 + shifts.setdefault(is_on_own_clock(image), _shift_to_host(image))
                if time > latest:
                    latest = time
                    yield Stamped(time, stream == "color", pixels_of(image))
        finally:
            pipeline.stop()


def _played(pipeline: Any, playback: Any) -> Iterator[Any]:
    while True:
        arrived, images = pipeline.try_wait_for_frames(WAIT_MS)
        if arrived:
            yield images[0]
        elif playback.current_status() == sdk().playback_status.stopped:
            return


def _shift_to_host(image: Any) -> float:
    arrival = sdk().frame_metadata_value.time_of_arrival
    if not (is_on_own_clock(image) and image.supports_frame_metadata(arrival)):
        return 0.0
    return float(image.get_frame_metadata(arrival) - image.timestamp) / 1000
