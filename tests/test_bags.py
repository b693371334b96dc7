import numpy as np
import pytest
from helpers import MM
from recorders import COLOUR_FRAME, EPOCH, BagWriter

from objslam import InputError, Robot, open_recording
from objslam.geometry.transforms import exp, invert, rigid
from objslam.io.sources.hand_eye import HandEye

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
