import socket
import time
from dataclasses import replace

import numpy as np
import pytest
import yaml
from helpers import MM, mapped
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from objslam import InputError, Robot, open_recording
from objslam.__main__ import app
from objslam.geometry.transforms import about_z, exp, invert, rigid, turn
from objslam.io.sources.folder import write_folder
from objslam.io.sources.hand_eye import read_hand_eye
from objslam.io.sources.pose_stream import listen
from objslam.io.sources.poses import read_poses
from objslam.lab.simulation.robot import tool_log
from objslam.lab.simulation.scene import SceneSpec, camera_path
from objslam.lab.simulation.simulator import Simulator
from objslam.runtime.calibration import solve_hand_eye

T_TOOL_CAMERA = exp(np.array([0.1, -0.2, 1.5, 0.03, -0.06, 0.04]))
# A quarter turn about x, then one about the base's z, at (0.4, -0.1, 0.3), as each controller reports it.
POSE = np.array([[0, 0, 1, 0.4], [1, 0, 0, -0.1], [0, 1, 0, 0.3], [0, 0, 0, 1]])
LINES = {
    "tum": "0.4 -0.1 0.3 0.5 0.5 0.5 0.5",
    "matrix": "0 0 1 0.4  1 0 0 -0.1  0 1 0 0.3  0 0 0 1",
    "ur": "0.4, -0.1, 0.3, 1.2091996, 1.2091996, 1.2091996",
    "franka": "0 1 0 0  0 0 1 0  1 0 0 0  0.4 -0.1 0.3 1",
    "xarm": "400 -100 300 90 0 90",
}


@pytest.mark.parametrize("name", LINES)
def test_each_makers_convention_gives_the_same_pose(name, tmp_path):
    (tmp_path / "log").write_text(f"7.5 {LINES[name]}\n")
    assert np.allclose(read_poses(tmp_path / "log", name).at(7.5), POSE, atol=1e-6)


@pytest.mark.parametrize(
    ("written", "named", "cause"),
    [
        ("franka", "matrix", "transposed"),
        ("matrix", "franka", "transposed"),
        ("xarm", "ur", "degrees"),
        ("ur", "xarm", "metres"),
        ("ur", "tum", "7 numbers"),
    ],
)
def test_the_wrong_convention_is_refused(written, named, cause, tmp_path):
    (tmp_path / "log").write_text(f"7.5 {LINES[written]}\n")
    with pytest.raises(InputError, match=cause):
        read_poses(tmp_path / "log", named)


def test_a_tools_poses_need_a_hand_eye_file_and_may_come_one_for_each_frame(posed, source):
    np.savetxt(source / "tool.txt", np.vstack(posed[0].poses @ invert(T_TOOL_CAMERA)))
    np.savetxt(source / "hand_eye.txt", T_TOOL_CAMERA)
    frames = open_recording(source, Robot(source / "tool.txt", "matrix", source / "hand_eye.txt"))
    assert np.allclose([frame.T_world_camera for frame in frames], posed[0].poses)
    with pytest.raises(InputError, match="--hand-eye"):
        open_recording(source, Robot(source / "tool.txt", "ur"))


def test_easy_handeye_files_are_read_with_their_frames(tmp_path):
    def read(document, T_colour_depth=None):
        (tmp_path / "a.yaml").write_text(yaml.safe_dump(document))
        return read_hand_eye(tmp_path / "a.yaml", T_colour_depth).T_tool_camera

    place, turned = {"x": 0.4, "y": -0.1, "z": 0.3}, dict.fromkeys("xyzw", 0.5)
    flat = {"transformation": place | {f"q{axis}": value for axis, value in turned.items()}}
    optical = {"parameters": {"eye_on_hand": True, "tracking_base_frame": "camera_color_optical_frame"}}
    assert np.allclose(read(flat | optical), POSE)
    assert np.allclose(read(optical | {"transform": {"translation": place, "rotation": turned}}), POSE)
    # camera_link looks along its x, and a D435's colour camera is 15 mm along its y.
    link = flat | {"parameters": {"tracking_base_frame": "camera_link"}}
    T = read(link, rigid(None, (0.015, 0, 0)))
    assert np.allclose(T[:, 2], POSE[:, 0]) and np.allclose(T[:, 3], POSE @ [0, 0.015, 0, 1])
    for name in ("camera_infra2_optical_frame", "rgb_camera_link", "bracket"):
        with pytest.raises(InputError, match=f"places {name}"):
            read(flat | {"parameters": {"tracking_base_frame": name}}, rigid(None, (0.015, 0, 0)))
    for document, cause in (
        (link, "colour optical frame"),
        (flat | {"parameters": {"eye_on_hand": False}}, "fixed camera"),
        ({"transformation": flat["transformation"] | {"x": 40}}, "millimetres"),
        (optical, "transformation"),
    ):
        with pytest.raises(InputError, match=cause):
            read(document)


def test_poses_stream_in_over_udp():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as free:
            free.bind(("127.0.0.1", 0))
            address = free.getsockname()
        stream = listen(f"udp://:{address[1]}", "xarm")
        for line in (b"1 2 3", b"10.0 400 -100 300 90 0 90\n10.2 500 -100 300 90 0 90"):
            sender.sendto(line, address)
    while stream.at(10.2) is None:
        time.sleep(0.01)
    assert stream.at(10.05)[0, 3] == pytest.approx(0.425) and stream.at(10.3) is None and "3 numbers" in stream.problem


def logged(times, poses, offset):
    log = tool_log(times, poses, T_TOOL_CAMERA, 0.5 * MM, offset)
    return log.times, np.array(log.poses)


def test_the_command_finds_the_hand_eye_transform_and_the_clock_offset(tmp_path):
    simulator = Simulator(
        SceneSpec(seed=2, objects=("mug", "box", "bowl"), frames=90, sweep_degrees=90, roll_degrees=30, width=424)
    )
    write_folder(tmp_path / "scan", simulator, ".jpg")
    stamps, log = logged(simulator.times, simulator.poses, 0.04)
    np.savetxt(tmp_path / "ur.txt", np.c_[stamps, log[:, :3, 3], Rotation.from_matrix(log[:, :3, :3]).as_rotvec()])
    options = ["--poses", tmp_path / "ur.txt", "--pose-format", "ur", "--out", tmp_path / "hand_eye.yaml"]
    done = CliRunner().invoke(app, ["calibrate", "hand-eye", *map(str, [tmp_path / "scan", *options])])
    assert done.exit_code == 0 and "Standard deviations" in done.stdout, done.exception
    found = read_hand_eye(tmp_path / "hand_eye.yaml")
    error = invert(T_TOOL_CAMERA) @ found.T_tool_camera
    assert np.linalg.norm(error[:3, 3]) < 1.5 * MM and turn(error) < np.radians(0.2)
    assert found.clock_offset == pytest.approx(0.04, abs=0.005)
    first = list(open_recording(tmp_path / "scan", Robot(tmp_path / "ur.txt", "ur", tmp_path / "hand_eye.yaml")))[9]
    assert np.abs(first.T_world_camera - simulator.poses[9]).max() < 4 * MM


def test_the_deviations_cover_a_path_that_drifts_and_has_the_wrong_scale():
    times, ratios = np.arange(120) / 30, []
    for seed in range(8):
        rng, poses = (
            np.random.default_rng(seed),
            camera_path(SceneSpec(seed=seed, frames=120, sweep_degrees=110, roll_degrees=30)),
        )
        seen = np.array(
            [T @ exp(x) for T, x in zip(poses, np.cumsum(rng.normal(0, 4e-5, (120, 6)), axis=0), strict=True)]
        )
        seen[:, :3, 3] *= rng.normal(1, 0.005)
        found = solve_hand_eye(times, seen, *logged(times, poses, 0.04))
        error = invert(T_TOOL_CAMERA) @ found.hand_eye.T_tool_camera
        ratios.append([np.linalg.norm(error[:3, 3]) / found.position_sigma, turn(error) / found.rotation_sigma])
    assert all(0.5 < each < 1.5 for each in np.sqrt(np.mean(np.square(ratios), axis=0)))


@pytest.mark.parametrize("motion", ["slide", "orbit", "other robot"])
def test_motion_that_cannot_determine_it_is_refused(motion):
    times, path = np.arange(150) / 30, camera_path(SceneSpec(roll_degrees=30))
    poses = {
        "slide": [rigid(path[0, :3, :3], T[:3, 3]) for T in path],
        "orbit": [about_z(time + 0.1 * time**2) @ path[0] for time in times],
        "other robot": path,
    }[motion]
    stamps, log = logged(times, poses, 0)
    seen = camera_path(SceneSpec(seed=5)) if motion == "other robot" else np.array(poses)
    with pytest.raises(InputError, match="closer than" if motion == "other robot" else "two axes"):
        solve_hand_eye(times, seen, stamps, log)


@pytest.mark.parametrize(
    ("error", "noticed"),
    [((0, 0, 0, 0, 0, 0), False), ((0, 0, 0, 0.02, 0, 0), True), ((0, 0, np.pi / 2, 0, 0, 0), True)],
)
def test_a_wrong_hand_eye_transform_is_noticed(error, noticed, scan):
    rng, (simulator, frames) = np.random.default_rng(0), scan
    poses = [T @ exp(np.array(error, float)) @ exp(rng.normal(0, MM, 6)) for T in simulator.poses]
    frames = [replace(frame, T_world_camera=T, masks=None) for frame, T in zip(frames, poses, strict=True)]
    assert (mapped(frames, detector="masks", code_only=True).robot_disagreement > 0) == noticed


def test_only_what_is_in_the_workspace_is_an_object(posed):
    middle = posed[0].objects[0].mesh.vertices.mean(axis=0)
    result = mapped(posed[1], workspace=(*(middle - 0.07), *(middle + 0.07)), code_only=True)
    assert [item.category for item in result.map.objects] == ["mug"]
