from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import MM
from recorders import EPOCH, write_as_camera, write_realsense

from objslam import Config, InputError, PoseStream, Run, open_recording, run
from objslam.frontends.cli import doctor
from objslam.geometry.camera import Camera
from objslam.geometry.rig import Lens
from objslam.geometry.transforms import apply, exp
from objslam.io.sources import realsense_camera
from objslam.io.sources.realsense import Optics, RealSenseRecording, sdk, usb_context
from objslam.io.sources.realsense_camera import RealSenseCamera, choose_mode, describe
from objslam.io.sources.realsense_clock import HostClock
from objslam.io.sources.realsense_writer import add_stream, recorded

no_camera = pytest.mark.skipif(len(usb_context().query_devices()) > 0, reason="a RealSense is connected")


def test_replay_gives_every_frame_in_the_devices_unit(scan, tmp_path):
    source = open_recording(write_realsense(tmp_path / "scan.db3", scan[1]))
    for _ in range(2):
        for read, frame in zip(source, scan[1], strict=True):
            assert read.time == pytest.approx(EPOCH + frame.time, abs=1e-5) and np.allclose(read.camera, frame.camera)
            assert np.array_equal(read.colour, frame.colour) and np.abs(read.depth - frame.depth).max() < 0.06 * MM


def test_depth_and_a_distorted_colour_camera_come_out_as_one_pinhole(scan, tmp_path):
    rs, T_colour_depth = sdk(), exp(np.array([0.01, -0.02, 0.015, 0.015, 0.001, 0.004]))
    depth_camera, colour_camera = (
        Camera(390.0, 390.0, 320.0, 240.0, 640, 480),
        Camera(610.0, 608.0, 322.0, 236.0, 640, 480),
    )
    normal, distortion = np.array([0.2, -0.5, 0.84]), (-0.055, 0.065, 0.001, -0.001, -0.02)
    depth = 0.5 / (depth_camera.points(np.ones((480, 640))) @ normal)
    intrinsics, colour = rs.intrinsics(), np.zeros((480, 640, 3), np.uint8)
    intrinsics.fx, intrinsics.fy, intrinsics.ppx, intrinsics.ppy, intrinsics.width, intrinsics.height = colour_camera
    intrinsics.model, intrinsics.coeffs = rs.distortion.inverse_brown_conrady, list(distortion)
    u, v = np.rint(rs.rs2_project_point_to_pixel(intrinsics, [0.45, 0.33, 1])).astype(int)
    colour[v - 2 : v + 3, u - 2 : u + 3] = 255
    optics = Optics(Lens(colour_camera, distortion), Lens(depth_camera), T_colour_depth, 0.0001, 30)
    (frame,) = open_recording(
        write_realsense(tmp_path / "a.db3", [replace(scan[1][0], colour=colour, depth=depth)], optics=optics)
    )
    spot = np.argwhere(frame.colour[..., 0] > 128).mean(axis=0)
    assert spot == pytest.approx([236 + 608 * 0.33, 322 + 610 * 0.45], abs=1) and abs(spot[1] - u) > 2
    errors = apply(np.linalg.inv(T_colour_depth), frame.camera.points(frame.depth)) @ normal - 0.5
    assert frame.depth.all() and abs(errors.mean()) < 0.05 * MM and np.abs(errors).max() < MM


def test_a_recording_replays_exactly_with_its_poses(scan, tmp_path):
    simulator, frames, stream = scan[0], scan[1][:6], PoseStream()
    for time, pose in zip(simulator.times, simulator.poses, strict=True):
        stream.add(EPOCH + time, pose)
    source = open_recording(write_realsense(tmp_path / "a.db3", frames), stream)
    first = list(recorded(source, tmp_path / "b.db3"))
    for one, other in zip(first, open_recording(tmp_path / "b.db3"), strict=True):
        assert np.array_equal(one.depth, other.depth) and np.array_equal(one.colour, other.colour)
        assert one.time == other.time and np.allclose(one.T_world_camera, other.T_world_camera, atol=1e-5)
    for name, cause in (("b.db3", "exists"), ("c.bag", r"\.db3")):
        with pytest.raises(InputError, match=cause):
            recorded(source, tmp_path / name)


@pytest.mark.parametrize(
    ("usb", "listed", "chosen"),
    [
        ("3.2", [(1280, 720, 30), (848, 480, 90), (848, 480, 30), (640, 480, 30), (424, 240, 30)], (848, 480, 30)),
        ("2.1", [(1280, 720, 6), (640, 480, 30), (640, 480, 15), (480, 270, 60)], (640, 480, 15)),
        ("2.1", [(1280, 720, 5), (848, 480, 10), (480, 270, 15)], (848, 480, 10)),
    ],
)
def test_the_mode_is_one_that_the_device_lists(usb, listed, chosen):
    rs = sdk()
    device = rs.software_device()
    device.register_info(rs.camera_info.usb_type_descriptor, usb)
    sensor = device.add_sensor("Stereo Module")
    for uid, (width, height, rate) in enumerate(listed):
        for kind in ("depth", "color"):
            add_stream(sensor, kind, Lens(Camera(400, 400, 1, 1, width, height)), rate, 2 * uid + (kind == "depth"))
    assert choose_mode(device) == chosen
    if usb == "2.1":
        with pytest.raises(InputError, match="USB 3"):
            describe(device)


class LooseCamera(RealSenseCamera):
    """Each opening plays the next file, or for None looks for a camera on USB, where there is none."""

    retry_seconds = 3.0

    def __init__(self, files):
        self.files = iter([files[0], *files])
        super().__init__()

    def open(self):
        if (path := next(self.files, None)) is None:
            return super().open()
        pipeline, config, profile = RealSenseRecording(path)._open()
        profile.get_device().as_playback().set_real_time(False)
        return pipeline, config, profile


@no_camera
def test_an_unplugged_camera_is_retried_and_then_the_map_is_saved(scan, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(realsense_camera, "STALL_SECONDS", 1.0)
    monkeypatch.setattr(realsense_camera, "RETRY_EVERY", 0.1)
    before, after = (write_realsense(tmp_path / f"{i}.db3", scan[1][i : i + 5]) for i in (0, 5))
    with pytest.raises(InputError, match=r"not back in time.*no RealSense.*L515.*cable"):
        run(LooseCamera([before, None, after]), tmp_path / "out", Config(detector="depth", code_only=True))
    saved = Run.load(tmp_path / "out")
    assert saved.interrupted and len(saved.map.objects) == 4 and np.ptp(saved.times) > 0.5
    assert "Trying again" in caplog.text


SMALL = Camera(60.0, 60.0, 32.0, 24.0, 64, 48)
RGB, COUNTS = np.full((48, 64, 3), (200, 90, 30), np.uint8), np.full((48, 64), 500, np.uint16)


def small_video(path, camera=SMALL, count=8, start=0):
    images = (np.ascontiguousarray(image[: camera.height, : camera.width]) for image in (RGB, COUNTS))
    times, images = EPOCH + (start + np.arange(count)) / 30, tuple(images)
    return write_as_camera(path, camera, [(images, (time, time), time) for time in times])


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("bgr8", cv2.COLOR_RGB2BGR),
        ("rgba8", cv2.COLOR_RGB2RGBA),
        ("bgra8", cv2.COLOR_RGB2BGRA),
        ("yuyv", cv2.COLOR_RGB2YUV_YUYV),
        ("uyvy", cv2.COLOR_RGB2YUV_UYVY),
    ],
)
def test_every_colour_format_gives_rgb(name, code, tmp_path):
    pair = (cv2.cvtColor(RGB, code), COUNTS), (EPOCH, EPOCH), EPOCH
    (frame,) = open_recording(write_as_camera(tmp_path / "a.db3", SMALL, [pair], name))
    assert np.abs(frame.colour.astype(int) - RGB).max() <= 2


@pytest.mark.parametrize("colour_domain", ["hardware_clock", "system_time"])
def test_a_recording_on_the_cameras_own_clock_gets_the_hosts_times(colour_domain, tmp_path):
    times, colour_start = np.arange(5) / 30, 700 if colour_domain == "hardware_clock" else EPOCH
    pairs = [((RGB, COUNTS), (colour_start + time, 700 + time), EPOCH + time) for time in times]
    frames = list(
        open_recording(write_as_camera(tmp_path / "a.db3", SMALL, pairs, "rgb8", (colour_domain, "hardware_clock")))
    )
    assert np.allclose([frame.time - EPOCH for frame in frames], times, atol=0.001)


def test_a_live_cameras_own_clock_follows_the_hosts_through_delays_drift_and_wrapping():
    domains, clock, rng = sdk().timestamp_domain, HostClock(), np.random.default_rng(0)
    for index, time in enumerate(np.arange(9000) / 30):
        own = SimpleNamespace(
            timestamp=1000 * ((4100 + 0.99995 * time) % 4294.967), frame_timestamp_domain=domains.hardware_clock
        )
        host = SimpleNamespace(timestamp=1000 * (EPOCH + time), frame_timestamp_domain=domains.global_time)
        delay = 0.3 if index == 0 else rng.exponential(0.01)
        found = np.array(clock.times((own, host), EPOCH + time + delay)) - EPOCH - time
        assert abs(found[1]) < 1e-6 and (abs(found[0]) < 0.003 or index < 30 or 0 < time - 194.9 < 1)


def test_a_camera_may_come_back_with_corrected_intrinsics_but_not_in_another_mode(tmp_path, monkeypatch):
    monkeypatch.setattr(realsense_camera, "STALL_SECONDS", 0.5)
    monkeypatch.setattr(realsense_camera, "RETRY_EVERY", 0.3)
    cameras = SMALL, SMALL._replace(fx=60.5), SMALL._replace(width=32)
    files = [small_video(tmp_path / f"{i}.db3", camera, start=30 * i) for i, camera in enumerate(cameras)]
    source, seen = LooseCamera([*files[:2], *[files[2]] * 100]), set()
    with pytest.raises(InputError, match="came back at 32x48"):
        seen.update(frame.camera for frame in source)
    assert seen == set(cameras[:2])


class HeldCamera(LooseCamera):
    """The SDK resolves a camera that another program holds, and fails only when it starts."""

    def open(self):
        def start(*_):
            raise RuntimeError("xioctl(VIDIOC_S_FMT) failed, errno=16 Last Error: Device or resource busy")

        pipeline, config, profile = super().open()
        return SimpleNamespace(start=start, stop=pipeline.stop), config, profile


def test_a_camera_that_another_program_holds_is_not_waited_for(tmp_path, caplog):
    with pytest.raises(InputError, match=r"^another program holds"):
        list(islice(HeldCamera([small_video(tmp_path / "a.db3")]), 1))
    assert "Trying again" not in caplog.text


def test_the_doctor_tries_to_stream(tmp_path, monkeypatch):
    files = [small_video(tmp_path / "a.db3")]
    device, cameras = RealSenseRecording(files[0])._open()[2].get_device(), [LooseCamera(files), HeldCamera(files)]
    monkeypatch.setattr(realsense_camera, "connected", lambda: [device])
    monkeypatch.setattr(realsense_camera, "RealSenseCamera", lambda _: cameras.pop(0))
    assert doctor.CHECKS["RealSense"]().endswith("64x48 at 30 fps, streams")
    with pytest.raises(InputError, match="another program holds"):
        doctor.CHECKS["RealSense"]()


def test_a_damaged_recording_is_named(tmp_path):
    (tmp_path / "a.db3").write_bytes(b"not a recording")
    with pytest.raises(InputError, match=r"a\.db3"):
        open_recording(tmp_path / "a.db3")
