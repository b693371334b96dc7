"""On other people's recordings. They run when OBJSLAM_TEST_DATA names a folder laid out as in datasets/README.md."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import MM, best_iou, command, mapped

from objslam import Config, PoseEstimator, load_model, open_recording
from objslam.geometry.transforms import apply
from objslam.io.sources.ball_presses import read_ball_presses
from objslam.io.sources.images import read_masks
from objslam.io.sources.poses import read_poses
from objslam.lab.evaluation.shapes import is_whole
from objslam.lab.evaluation.trajectory import trajectory_error
from objslam.perception.touch.calibration import calibrate_sensor


@pytest.mark.parametrize(("name", "limit"), [("xyz", 12 * MM), ("rpy", 30 * MM)])
def test_handheld_video_is_tracked(name, limit, real):
    path = real / f"rgbd_dataset_freiburg1_{name}"
    result, truth = mapped(open_recording(path)), read_poses(path / "groundtruth.txt")
    error = trajectory_error(result.times, result.poses, truth.times, np.array(truth.poses), same_frame=False)
    assert not result.lost and error.ate < limit and error.rotation < np.radians(4)
    assert not [each for each in result.events if "hand" in each.reason]  # nothing is followed away


def test_a_real_realsense_recording_opens(real):
    (frame,) = open_recording(real / "realsense/d435_one_frame.bag")
    assert frame.camera.fx == pytest.approx(613.2, abs=0.1) and np.median(frame.depth) == pytest.approx(1.51, abs=0.02)


def test_a_wrist_scan_gives_one_tray_and_shows_its_calibration_to_be_off(real):
    result = mapped(open_recording(real / "wrist_tray"), workspace=(-0.5, -0.7, -0.05, 0.3, -0.15, 0.4))
    (tray,) = result.map.objects
    assert np.ptp(tray.mesh.vertices, axis=0).max() > 0.22 and result.robot_disagreement > 5 * MM


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="no support is found on its shiny floor")
def test_a_real_shelfs_floor_is_its_support(real):
    plane = mapped(open_recording(real / "apc_shelf")).map.support_plane
    assert plane is not None and plane[2] > 0.99


def test_a_real_shelf_is_background_and_gives_no_warning(real):
    result = mapped(open_recording(real / "apc_shelf"))
    assert not result.robot_disagreement and all(each.plane[2] > 0.97 for each in result.map.supports)
    assert len(result.map.background.points) > 2000 and len(result.map.objects) >= 3
    assert max(np.ptp(item.mesh.vertices, axis=0).max() for item in result.map.objects) < 0.35


def test_every_true_mask_in_a_real_tote_becomes_an_object(real):
    (frame,) = open_recording(real / "arc_tote")
    result = mapped([replace(frame, masks=read_masks(real / "arc_tote/truth/000000.png"))])
    assert len(result.map.objects) == 8 and not result.unused_masks


@pytest.mark.parametrize("detector", ["masks", "maskrcnn"])
@pytest.mark.parametrize(
    ("name", "category"),
    [("blue_mug", "mug"), ("red_mug", "mug"), ("green_bowl", "bowl"), ("white_bowl", "bowl"), ("mustard", "bottle")],
)
def test_one_real_frame_gives_a_whole_upright_object(name, category, detector, real):
    (frame,) = open_recording(real / "single_objects" / name)
    result, truth = mapped([frame], detector=detector), frame.masks.labels > 0
    labels = result.keyframes[0].masks.labels
    item = max(result.map.objects, key=lambda item: best_iou(truth, labels == item.id))
    points = apply(result.poses[0], frame.camera.points(frame.depth)[truth & (frame.depth > 0)])
    assert item.category == category and is_whole(item.mesh) and item.T_world_object[2, 2] > 0.99
    assert np.median(np.abs(item.distance(points))) < 2 * MM and (item.handle == "seen") == (category == "mug")


def test_real_poses(real, tmp_path):
    command("pose", real / "ycbv", "--out", tmp_path / "results.csv")
    assert json.loads(command("eval", "bop", real / "ycbv", tmp_path / "results.csv"))["average_recall"] > 0.7


def test_a_right_pose_under_a_rough_real_mask_is_probable(real):
    frame, model = next(iter(open_recording(real / "moved_bottle/input"))), load_model(real / "moved_bottle/model.ply")
    assert PoseEstimator(Config(pose_proposals="grid")).estimate(model, frame, frame.masks.labels > 0).score > 0.7


@pytest.mark.parametrize(
    "name",
    [pytest.param("fots_digit", marks=pytest.mark.xfail(strict=True, reason="it departs by 47 µm")), "fots_gelsight"],
)
def test_real_presses_are_spheres(name, real):
    folder = real / "touch" / name
    found = calibrate_sensor(read_ball_presses(folder / "presses", folder / "background.png", 4.7, 19.58))
    assert len(found.checks) == 42 and found.departure < 0.045 * MM
    assert not found.sensor.imprint(found.sensor.untouched).contact.any()
