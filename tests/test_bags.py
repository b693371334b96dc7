import cv2
import numpy as np
import pytest
import yaml
from helpers import MM
from recorders import COLOUR_FRAME, EPOCH, BagWriter

from objslam import InputError, Robot, open_recording
from objslam.geometry.transforms import exp, invert, rigid
from objslam.io.sources.hand_eye import T_BODY_OPTICAL, HandEye

T_TOOL_CAMERA = exp(np.array([0.1, 0.2, 1.5, 0.03, -0.05, 0.02]))


@pytest.mark.parametrize(
    ("kind", "depth", "colour"),
    [
        ("ros1", "16UC1", "bgr8"),
        ("ros1", "16UC1; compressedDepth", "png"),
        ("sqlite", "32FC1", "rgb8"),
        ("sqlite", "16UC1; compressedDepth rvl", "png"),
        ("mcap", "32FC1; compressedDepth png", "rgb8"),
    ],
)
def test_images_and_tf_come_back(kind, depth, colour, scan, tmp_path):
    simulator, frames, path = scan[0], scan[1][:4], tmp_path / ("scan.bag" if kind == "ros1" else "scan")
    with BagWriter(path, kind) as bag:
        bag.frames(frames, depth, colour)
        bag.transform("/tf_static", 0.09, "/tool0", COLOUR_FRAME, T_TOOL_CAMERA)
        for time, pose in zip(simulator.times[:3], simulator.poses, strict=False):
            bag.transform("/tf", time, "base_link", "tool0", pose @ invert(T_TOOL_CAMERA))
    for name in [path, *path.glob("*.db3"), *path.glob("*.mcap")]:
        read = list(open_recording(name))
        for one, frame in zip(read, frames, strict=True):
            assert one.time == pytest.approx(EPOCH + frame.time, abs=1e-5) and one.camera == frame.camera
            assert np.array_equal(one.colour, frame.colour) and np.abs(one.depth - frame.depth).max() < 0.3 * MM
        assert np.allclose([one.T_world_camera for one in read[:3]], simulator.poses[:3], atol=1e-5)
        assert read[3].T_world_camera is None
    shifted = T_TOOL_CAMERA @ rigid(None, (0.01, 0, 0))
    first = next(iter(open_recording(path, Robot(hand_eye=HandEye(shifted, 0, "tool0")))))
    assert np.allclose(first.T_world_camera, simulator.poses[0] @ rigid(None, (0.01, 0, 0)), atol=1e-5)
    with pytest.raises(InputError, match="hangs under tool0, base_link"):
        open_recording(path, Robot(base_frame="world"))


@pytest.mark.parametrize("with_tf", [True, False])
def test_depth_that_is_not_aligned_is_moved_by_tf(with_tf, scan, tmp_path):
    frame = scan[1][0]
    with BagWriter(tmp_path / "a", "sqlite") as bag:
        bag.camera_info("/camera/color/camera_info", frame.camera)
        bag.camera_info("/camera/depth/camera_info", frame.camera, "depth_optical")
        bag.image("/camera/color/image_raw", 0, frame.colour, "rgb8")
        bag.image("/camera/infra1/image_rect_raw", 0, frame.colour[..., 0], "mono8")
        bag.image("/camera/depth/image_rect_raw", 0, np.full((480, 640), 500, np.uint16), "16UC1", "depth_optical")
        if with_tf:
            bag.transform("/tf_static", 0, "depth_optical", COLOUR_FRAME, rigid(None, (0.05, 0, 0.01)))
    if not with_tf:
        with pytest.raises(InputError, match="tf_static"):
            open_recording(tmp_path / "a")
        return
    (read,) = open_recording(tmp_path / "a")
    assert np.allclose(read.depth[:, :570], 0.49) and not read.depth[:, 590:].any() and read.T_world_camera is None


@pytest.mark.parametrize(("name", "distorted"), [("image_rect_raw", True), ("image_raw", True), ("image_rect", False)])
def test_only_images_that_were_rectified_lose_their_distortion(name, distorted, scan, tmp_path):
    camera, bend, colour = scan[1][0].camera, (-0.055, 0.065, 0.001, -0.001, -0.02), np.zeros((480, 640, 3), np.uint8)
    ray = np.array([[0.4, 0.3, 1]])
    straight = (ray @ camera.matrix.T)[0, :2]
    bent = cv2.projectPoints(ray, np.zeros(3), np.zeros(3), camera.matrix, np.array(bend))[0].ravel()
    u, v = np.rint(bent if distorted else straight).astype(int)
    colour[v - 2 : v + 3, u - 2 : u + 3] = 255
    with BagWriter(tmp_path / "a", "sqlite") as bag:
        for stream in ("color", "aligned_depth_to_color"):
            bag.camera_info(f"/direct/{stream}/camera_info", camera, distortion=bend)
        bag.image(f"/direct/color/{name}", 0, colour, "rgb8")
        bag.image("/direct/aligned_depth_to_color/image_raw", 0, np.full((480, 640), 300, np.uint16), "16UC1")
    (frame,) = open_recording(tmp_path / "a")
    assert np.argwhere(frame.colour[..., 0] > 128).mean(axis=0)[::-1] == pytest.approx(straight, abs=1)
    assert np.linalg.norm(bent - straight) > 2


@pytest.mark.parametrize("with_sound_depth", [True, False])
def test_depth_as_jpeg_is_passed_over(with_sound_depth, scan, tmp_path):
    frame, topic = scan[1][0], "/camera/aligned_depth_to_color/image_raw/compressed"
    with BagWriter(tmp_path / "a", "sqlite") as bag:
        if with_sound_depth:
            bag.frames([frame], "16UC1; compressedDepth png", "png")
            bag.compressed("/camera/color/image_raw/compressedDepth", 0, "rgb8; compressedDepth png", b"")
        else:
            bag.image("/camera/color/image_raw", 0, frame.colour, "rgb8")
        bag.compressed(topic, 0, "16UC1; jpeg compressed ", cv2.imencode(".jpg", frame.colour[..., 0])[1])
    if with_sound_depth:
        assert np.allclose(next(iter(open_recording(tmp_path / "a"))).depth, frame.depth, atol=1e-5)
    with pytest.raises(InputError, match="depth as JPEG"):
        open_recording(tmp_path / "a", topics=(None, topic if with_sound_depth else None))


@pytest.mark.parametrize(
    ("name", "T_frame_colour"),
    [
        ("camera_link", rigid(None, (0, 0.015, 0)) @ T_BODY_OPTICAL),
        ("rgb_camera_link", np.eye(4)),  # an Azure Kinect's has optical axes, whatever its name suggests
        ("camera_infra2_optical_frame", rigid(None, (-0.065, 0, 0))),
        ("bracket", exp(np.array([0.3, 0.2, 0.1, 0.01, 0.02, 0.03]))),
    ],
)
def test_a_hand_eye_files_frame_is_found_in_tf(name, T_frame_colour, scan, tmp_path):
    with BagWriter(tmp_path / "a", "sqlite") as bag:
        bag.frames(scan[1][:1])
        bag.transform("/tf_static", 0, name, COLOUR_FRAME, T_frame_colour)
        for time in (0, 0.1):
            bag.transform("/tf", time, "base_link", "tool0", rigid(None, (0.5 + time, 0, 0)))
    place = {"x": 0, "y": 0.1, "z": 0, "qx": 0, "qy": 0, "qz": 0, "qw": 1}
    names = {"robot_effector_frame": "tool0", "tracking_base_frame": name}
    (tmp_path / "a.yaml").write_text(yaml.safe_dump({"parameters": names, "transformation": place}))
    (frame,) = open_recording(tmp_path / "a", Robot(hand_eye=tmp_path / "a.yaml"))
    assert np.allclose(frame.T_world_camera, rigid(None, (0.5, 0.1, 0)) @ T_frame_colour, atol=1e-6)


def test_with_two_cameras_the_user_chooses_and_depth_follows(scan, tmp_path):
    with BagWriter(tmp_path / "a", "mcap") as bag:
        bag.frames(scan[1][:1], name="/head")
        bag.frames(scan[1][20:21], name="/wrist")
    with pytest.raises(InputError, match=r"/head/color/image_raw, /wrist/color/image_raw.*--colour-topic"):
        open_recording(tmp_path / "a")
    (read,) = open_recording(tmp_path / "a", topics=("wrist/color/image_raw", None))
    assert np.allclose(read.depth, scan[1][20].depth, atol=1e-5)


def test_a_corrupt_image_is_skipped_and_a_wrong_unit_refused(scan, tmp_path):
    frame = scan[1][0]
    with BagWriter(tmp_path / "a", "sqlite") as bag:
        bag.frames(scan[1][:2], colour="png")
        bag.compressed("/camera/color/image_raw/compressed", 0.05, "rgb8; png compressed bgr8", b"torn")
    source = open_recording(tmp_path / "a")
    assert len(list(source)) == 2 and len(source.skipped) == 1
    with BagWriter(tmp_path / "b", "sqlite") as bag:
        bag.frames([type(frame)(0.0, frame.colour, 10 * frame.depth, frame.camera)])
    with pytest.raises(InputError, match="--depth-unit"):
        open_recording(tmp_path / "b")
    assert np.allclose(next(iter(open_recording(tmp_path / "b", depth_unit=0.0001))).depth, frame.depth, atol=1e-5)
