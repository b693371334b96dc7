"""A RealSense on USB."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.io.sources.realsense import RealSenseSource, Shot, image_sets, optics_of, sdk, shot_of, usb_context

WANTED_PIXELS, WANTED_RATE, SLOW_USB_RATE = 848 * 480, 30, 15
RETRY_SECONDS, RETRY_EVERY = 15.0, 0.5
MAX_CLOCK_GAP = 5.0  # between a stamp and the host's clock, if it is on that clock
log = logging.getLogger("objslam")


class Mode(NamedTuple):
    width: int
    height: int
    rate: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height} at {self.rate} fps"


def info(device: Any, name: str) -> str:
    key = getattr(sdk().camera_info, name)
    return str(device.get_info(key)) if device.supports(key) else ""


def on_slow_usb(device: Any) -> bool:
    return info(device, "usb_type_descriptor").startswith(("1", "2"))


def choose_mode(device: Any) -> Mode:
    """The best that the device lists for both colour and depth."""
    rs, listed = sdk(), list[set[Mode]]()
    profiles = [profile for sensor in device.sensors for profile in sensor.profiles]
    for kind in ((rs.stream.color, rs.format.rgb8), (rs.stream.depth, rs.format.z16)):
        videos = [p.as_video_stream_profile() for p in profiles if (p.stream_type(), p.format()) == kind]
        listed.append({Mode(video.width(), video.height(), video.fps()) for video in videos})
    # USB 2 lists modes that it can carry for one stream, but not for two.
    most = SLOW_USB_RATE if on_slow_usb(device) else WANTED_RATE
    if not (modes := [mode for mode in listed[0] & listed[1] if mode.rate <= most]):
        raise InputError(f"{info(device, 'name')}: lists no mode for both colour and depth; plug it into USB 3")
    return max(modes, key=lambda m: (m.width >= 640 and m.rate >= 10, m.rate, -abs(m.width * m.height - WANTED_PIXELS)))


def describe(device: Any) -> str:
    name, usb = f"{info(device, 'name')} {info(device, 'serial_number')}", info(device, "usb_type_descriptor")
    if on_slow_usb(device):
        raise InputError(f"{name} is on USB {usb}, which gives {choose_mode(device)}; use a short cable into USB 3")
    return f"{name} on USB {usb or '(unknown)'}, {choose_mode(device)}"


def find_device(context: Any, serial: str | None) -> Any:
    devices = {info(device, "serial_number"): device for device in context.query_devices()}
    if not devices:
        raise InputError("no RealSense is connected; plug one in, use --playback FILE, or try `objslam demo`")
    if serial not in devices and (serial or len(devices) > 1):
        raise InputError(
            f"choose a camera with --serial: {', '.join(devices)} {'are' if len(devices) > 1 else 'is'} connected"
        )
    return devices[serial or next(iter(devices))]


class RealSenseCamera(RealSenseSource):
    """A camera that stalls or is unplugged is tried again for `retry_seconds`."""

    is_live = True
    retry_seconds = RETRY_SECONDS

    def __init__(self, serial: str | None = None) -> None:
        self._serial = serial
        self.T_colour_depth = optics_of("the camera", self.open()[2]).T_colour_depth
        super().__init__(Path(f"RealSense {self._serial}"))

    def open(self) -> tuple[Any, Any, Any]:
        """The pipeline, its configuration and its profile."""
        rs, context = sdk(), usb_context()
        try:
            device = find_device(context, self._serial)
            self._serial, mode = info(device, "serial_number"), choose_mode(device)
            if on_slow_usb(device):
                log.warning("The camera is on USB 2, so it falls back to %s. Try another port or cable.", mode)
            pipeline, config = rs.pipeline(context), rs.config()
            config.enable_device(self._serial)
            config.enable_stream(rs.stream.color, mode.width, mode.height, rs.format.rgb8, mode.rate)
            config.enable_stream(rs.stream.depth, mode.width, mode.height, rs.format.z16, mode.rate)
            return pipeline, config, config.resolve(rs.pipeline_wrapper(pipeline))
        except RuntimeError as error:
            raise InputError(f"the camera cannot be opened ({error}); close other programs that use it") from error

    def frames(self) -> Iterator[Frame]:
        last_seen, latest = time.monotonic(), 0.0
        while True:
            try:
                for frame in self._until_it_fails():
                    if frame.time > latest:
                        last_seen, latest = time.monotonic(), frame.time
                        yield frame
                problem = "it stopped sending frames"
            except (RuntimeError, InputError) as error:
                problem = str(error).partition(";")[0]
            if time.monotonic() - last_seen > self.retry_seconds:
                raise InputError(f"{self.path}: lost, and not back in time ({problem}); check its cable")
            log.warning("The camera is lost (%s). Trying again.", problem)
            time.sleep(RETRY_EVERY)

    def _until_it_fails(self) -> Iterator[Frame]:
        pipeline, config, _ = self.open()
        optics = optics_of(self.path, pipeline.start(config))  # a restart may change them
        try:
            yield from self.framed(optics, _on_host_clock(_shots(pipeline, optics.rate)))
        finally:
            with suppress(RuntimeError):
                pipeline.stop()


def _shots(pipeline: Any, rate: int) -> Iterator[Shot]:
    """The SDK pads a set with stale images, which are passed over."""
    colour_stamp = depth_stamp = None
    for images in image_sets(pipeline):
        colour, depth = images.get_color_frame(), images.get_depth_frame()
        fresh = colour and depth and colour.timestamp != colour_stamp and depth.timestamp != depth_stamp
        if fresh and (shot := shot_of(colour, depth, rate)):
            colour_stamp, depth_stamp = colour.timestamp, depth.timestamp
            yield shot


def _on_host_clock(raw: Iterator[Shot]) -> Iterator[Shot]:
    """Without global time the stamps count from when the camera was switched on."""
    shift = 0.0
    for shot in raw:
        if abs(time.time() - shot.colour_time - shift) > MAX_CLOCK_GAP:
            shift = time.time() - shot.colour_time
        yield shot._replace(colour_time=shot.colour_time + shift, depth_time=shot.depth_time + shift)
