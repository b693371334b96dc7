"""Writing RealSense recordings, through the SDK's software device. One file therefore outlasts a loose cable."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.geometry.rig import Lens
from objslam.io.sources.poses import write_poses
from objslam.io.sources.realsense import Optics, RealSenseSource, Shot, poses_beside, sdk


def add_stream(sensor: Any, kind: str, lens: Lens, rate: int, uid: int) -> Any:
    rs = sdk()
    stream, intrinsics = rs.video_stream(), rs.intrinsics()
    intrinsics.fx, intrinsics.fy, intrinsics.ppx, intrinsics.ppy, intrinsics.width, intrinsics.height = lens.camera
    intrinsics.model, intrinsics.coeffs = rs.distortion.brown_conrady, list(lens.distortion)
    stream.type, stream.uid, stream.fps, stream.intrinsics = getattr(rs.stream, kind), uid, rate, intrinsics
    stream.index, stream.width, stream.height = 0, lens.camera.width, lens.camera.height
    stream.fmt, stream.bpp = (rs.format.z16, 2) if kind == "depth" else (rs.format.rgb8, 3)
    return sensor.add_video_stream(stream)


class RealSenseWriter:
    """The images are stored raw, since compressing them would take a third of a core."""

    def __init__(self, path: Path, optics: Optics) -> None:
        rs = sdk()
        self._device, self._unit, self._count = rs.software_device(), optics.depth_unit, 0
        self._sensors = [self._device.add_sensor(name) for name in ("Stereo Module", "RGB Camera")]
        kinds = zip(self._sensors, ("depth", "color"), (optics.depth, optics.colour), strict=True)
        self._profiles = [add_stream(*each, optics.rate, uid) for uid, each in enumerate(kinds, 1)]
        self._sensors[0].add_read_only_option(rs.option.depth_units, optics.depth_unit)
        offset, T = rs.extrinsics(), optics.T_colour_depth
        offset.rotation, offset.translation = T[:3, :3].ravel(order="F").tolist(), T[:3, 3].tolist()
        self._profiles[0].register_extrinsics_to(self._profiles[1], offset)
        try:
            self._recorder = rs.recorder(str(path), self._device, False)
        except RuntimeError as error:
            raise InputError(f"{path}: cannot be written ({error}); name another .db3 file") from error
        for sensor, profile in zip(self._sensors, self._profiles, strict=True):
            sensor.open(profile)
            sensor.start(lambda _: None)

    def write(self, shot: Shot) -> None:
        rs, images = sdk(), ((shot.counts, shot.depth_time), (shot.colour, shot.colour_time))
        self._count += 1
        for sensor, profile, (image, time) in zip(self._sensors, self._profiles, images, strict=True):
            frame, image = rs.software_video_frame(), np.ascontiguousarray(image)
            frame.pixels, (frame.stride, frame.bpp) = image, image.strides[:2]
            frame.timestamp, frame.domain, frame.frame_number = (
                1000 * time,
                rs.timestamp_domain.global_time,
                self._count,
            )
            frame.profile, frame.depth_units = profile.as_video_stream_profile(), self._unit
            sensor.on_video_frame(frame)

    def close(self) -> None:
        for sensor in self._sensors:
            sensor.stop()
            sensor.close()
        del self._recorder  # which finishes the file


def recorded(source: Iterable[Frame], path: Path) -> Iterator[Frame]:
    """Pass the frames on, while saving what each was made from, and its pose."""
    if not isinstance(source, RealSenseSource):
        raise InputError("only a RealSense's frames can be recorded, and this source is not one; leave out --record")
    if path.suffix != ".db3":
        raise InputError(f"{path}: the SDK records only .db3 files; end the name of --record with .db3")
    if taken := [each for each in (path, poses_beside(path)) if each.exists()]:
        raise InputError(f"{taken[0]}: exists already; name another file for --record")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such folder; make it, or name another file for --record")
    return _recording(source, path)


def _recording(source: RealSenseSource, path: Path) -> Iterator[Frame]:
    with ExitStack() as files:
        writer, log = None, None
        for frame in source:
            optics, shot = source.last_raw
            if writer is None:
                files.callback((writer := RealSenseWriter(path, optics)).close)
            writer.write(shot)
            if frame.T_world_camera is not None:
                log = log or files.enter_context(poses_beside(path).open("w", buffering=1))
                write_poses(log, np.array([frame.time]), frame.T_world_camera[None])
            yield frame
