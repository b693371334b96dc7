"""A RealSense on USB."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.io.sources.realsense import MAX_PAIR_GAP, RealSenseSource, Shot, optics_of, pixels_of, sdk, usb_context
from objslam.io.sources.realsense_clock import HostClock

WANTED_PIXELS, WANTED_RATE, SLOW_USB_RATE = 848 * 480, 30, 15
RETRY_SECONDS, RETRY_EVERY = 15.0, 0.5
STALL_SECONDS, POLL_EVERY = 5.0, 0.002
NONE_CONNECTED = (
    "no RealSense is connected that this SDK knows (an L515 needs 2.54 or older, whose .bag files play here)"
)
BUSY = ("resource busy", "failed to set power state")  # as the SDK's V4L2 and libusb back ends say it
log = logging.getLogger("objslam")


class BusyError(InputError):
    """Waiting does not free the camera."""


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


def connected() -> list[Any]:
    return list(usb_context().query_devices())


def find_device(context: Any, serial: str | None) -> Any:
    devices = {info(device, "serial_number"): device for device in context.query_devices()}
    if not devices:
        raise InputError(f"{NONE_CONNECTED}; plug one in, use --playback FILE, or try `objslam demo`")
    if serial not in devices and (serial or len(devices) > 1):
        raise InputError(
            f"choose a camera with --serial: {', '.join(devices)} {'are' if len(devices) > 1 else 'is'} connected"
        )
    return devices[serial or next(iter(devices))]


def explained(error: RuntimeError) -> InputError:
    cause = " ".join(str(error).split())
    if any(words in cause.lower() for words in BUSY):
        return BusyError(
            f"another program holds the camera ({cause}); close it, such as realsense-viewer or a ROS driver"
        )
    return InputError(f"the camera fails ({cause}); check its cable, and that librealsense's udev rules are installed")


class RealSenseCamera(RealSenseSource):
    """A camera that stalls or is unplugged is tried again for `retry_seconds`."""

    is_live = True
    retry_seconds = RETRY_SECONDS

    def __init__(self, serial: str | None = None) -> None:
        self._serial = serial
        optics = optics_of("the camera", self.open()[2])
        self.T_colour_depth, self._size = optics.T_colour_depth, optics.colour.camera[4:]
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
            raise explained(error) from error

    def check_stream(self) -> None:
        """An InputError unless a frame comes."""
        with closing(self._until_it_fails()) as frames:
            next(frames)

    def frames(self) -> Iterator[Frame]:
        last_seen, latest = time.monotonic(), 0.0
        while True:
            try:
                for frame in self._until_it_fails():
                    if frame.time > latest:
                        last_seen, latest = time.monotonic(), frame.time
                        yield frame
            except InputError as error:
                if isinstance(error, BusyError) and not latest:
                    raise
                problem, _, cure = str(error).rpartition("; ")
                if time.monotonic() - last_seen > self.retry_seconds:
                    cure = "check its cable" if problem == NONE_CONNECTED else cure
                    raise InputError(f"{self.path}: lost, and not back in time ({problem}); {cure}") from error
                log.warning("The camera is lost (%s). Trying again.", problem)
            time.sleep(RETRY_EVERY)

    def _until_it_fails(self) -> Generator[Frame, None, None]:
        """It ends only with an InputError."""
        pipeline, config, profile = self.open()
        try:
            if (size := optics_of(self.path, profile).colour.camera[4:]) != self._size:
                raise InputError(f"it came back at {size[0]}x{size[1]}, another mode; plug it into the port it had")
            optics = optics_of(self.path, pipeline.start(config))  # a D455 corrects them as it warms
            yield from self.framed(optics, _shots(pipeline, optics.rate))
        except RuntimeError as error:
            raise explained(error) from error
        finally:
            with suppress(RuntimeError):
                pipeline.stop()


def _shots(pipeline: Any, rate: int) -> Iterator[Shot]:
    """Until the camera stalls. The SDK pads a set with stale images, which are passed over."""
    clock, stamps, unpaired = HostClock(), (None, None), 0
    deadline = time.monotonic() + STALL_SECONDS
    while time.monotonic() < deadline:
        # The SDK's own waits try to reconnect an unplugged camera, which blocks them far past their time limit.
        if not (images := pipeline.poll_for_frames()):
            time.sleep(POLL_EVERY)
            continue
        colour, depth = images.get_color_frame(), images.get_depth_frame()
        if colour and depth and colour.timestamp != stamps[0] and depth.timestamp != stamps[1]:
            colour_time, depth_time = clock.times((colour, depth), time.time())
            unpaired += 1
            if abs(colour_time - depth_time) < MAX_PAIR_GAP / rate:
                stamps = colour.timestamp, depth.timestamp
                yield Shot(pixels_of(colour), pixels_of(depth), colour_time, depth_time)
                deadline, unpaired = time.monotonic() + STALL_SECONDS, 0
    if unpaired > rate:
        raise InputError("its colour and depth are not taken together; update its firmware, and replug it")
    raise InputError("it stopped sending frames; check its cable")
