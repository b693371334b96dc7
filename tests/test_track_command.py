"""`objslam track`, its files, and their scoring."""

import json
import threading
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from helpers import MM, command
from scipy.spatial.transform import Rotation

from objslam import Config, InputError, Run, open_recording
from objslam.geometry.transforms import about_z, invert, rigid
from objslam.io.sources.folder import write_folder
from objslam.io.sources.images import write_image
from objslam.io.sources.poses import PoseLog, read_poses, write_poses
from objslam.lab.evaluation.track import track_error
from objslam.lab.simulation.in_hand import InHand, in_hand_size
from objslam.lab.simulation.stage import block, thing
from objslam.runtime.following import track

FRAMES, HIDDEN = 16, range(8, 14)
AXES = {"x": "1 0 0", "y": "0 1 0", "z": "0 0 1"}


def floating_fingers(count):
    """A URDF whose fingertips each slide along three axes, and then turn about three."""
    text = '<robot name="fingers"><link name="root"/>'
    for finger in range(count):
        parent = "root"
        for kind, axis in ((kind, axis) for kind in ("prismatic", "continuous") for axis in AXES):
            text += f'<link name="{(name := f"{finger}_{kind}_{axis}")}"/><joint name="{name}" type="{kind}">'
            text += f'<parent link="{parent}"/><child link="{name}"/><axis xyz="{AXES[axis]}"/></joint>'
            parent = name
    return text + "</robot>"


@pytest.fixture(scope="module")
def recorded(tactile_sensor, tmp_path_factory):
    """A scene with its gels' images, whose poses are in logs and also follow from a URDF's joints."""
    folder, (gel, sensor) = tmp_path_factory.mktemp("in_hand"), tactile_sensor
    scene = InHand(in_hand_size(thing("toy", (0, 0, 0), seed=2)), FRAMES, spin=0.05, hidden=HIDDEN, width=320)
    write_folder(folder / "input", [scene.frame(i) for i in range(FRAMES)])
    sensor.save(folder / "gel.sensor")
    for finger, (tips, reported) in enumerate(zip(scene.tips, scene.reported, strict=True)):
        (folder / f"{finger}").mkdir()
        write_poses(folder / f"{finger}/poses.txt", scene.times, np.array(reported.poses))
        for index, (T, tip) in enumerate(zip(scene.poses, tips, strict=True)):
            write_image(folder / f"{finger}/{index:03d}.png", gel.press(scene.item.mesh, invert(T) @ tip))
    entries = [{"sensor": "gel.sensor", "source": f"{n}"} for n in range(4)]
    (folder / "logged.json").write_text(json.dumps(entries))
    (folder / "linked.json").write_text(json.dumps([x | {"link": f"{x['source']}_continuous_z"} for x in entries]))
    (folder / "hand.urdf").write_text(floating_fingers(4))
    poses = [np.array(each.poses) for each in scene.reported]
    joints = [np.hstack([T[:, :3, 3], Rotation.from_matrix(T[:, :3, :3]).as_euler("XYZ")]) for T in poses]
    np.savetxt(folder / "joints.txt", np.column_stack([scene.times, *joints]))
    (folder / "truth").mkdir()
    write_poses(folder / "truth/track.txt", scene.times, np.array(scene.poses))
    trimesh.Trimesh(*scene.item.mesh, vertex_colors=scene.item.colours.astype(np.uint8)).export(folder / "model.ply")
    return folder


def states(out):
    return [json.loads(line)["state"] for line in (out / "track.jsonl").read_text().splitlines()]


def test_gels_on_a_hand_carry_a_mesh_through_a_blind_spell(recorded, tmp_path):
    hand = "--tactile", recorded / "linked.json", "--urdf", recorded / "hand.urdf", "--joints", recorded / "joints.txt"
    said = command("track", recorded / "input", "--out", tmp_path, "--model", recorded / "model.ply", *hand)
    assert "10 seen, 6 by touch alone, 0 lost" in said and states(tmp_path).count("felt") == len(HIDDEN)
    scores, stats = (
        json.loads(command("eval", "track", tmp_path, recorded)),
        json.loads((tmp_path / "stats.json").read_text()),
    )
    assert scores["tracked"] == 1 and scores["add_mm"] < 1.2 and "f_score_5mm" not in scores
    assert stats["frames"] == FRAMES and stats["loop_seconds"] > 0


def test_a_built_shape_is_a_map_that_can_be_followed_again(recorded, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    command("track", recorded / "input", "--out", first, "--tactile", recorded / "logged.json")
    scores, (item,) = json.loads(command("eval", "track", first, recorded)), Run.load(first).map.objects
    assert scores["add_s_mm"] < 1 and scores["f_score_5mm"] > 0.7 and item.motion == "free"
    assert np.allclose(item.T_world_object, read_poses(first / "track.txt").poses[-1], atol=1e-6)
    command("track", recorded / "input", "--out", second, "--model", first)
    before, after = (read_poses(each / "track.txt").poses[5] for each in (first, second))
    assert np.abs(before - after)[:3, 3].max() < 2 * MM and np.abs(before - after).max() < 0.08


def test_a_pose_never_depends_on_later_frames_and_a_failure_loses_nothing(recorded, tmp_path):
    frames = list(open_recording(recorded / "input"))[:7]
    whole = track(frames, tmp_path).poses
    saved = (tmp_path / "track.txt").read_text()
    with pytest.raises(InputError, match="is not empty"):
        track(frames, tmp_path)
    with pytest.raises(InputError, match="time order"):
        track([*frames[:4], frames[0]], tmp_path, overwrite=True)
    assert (tmp_path / "track.txt").read_text() == saved and len(whole) == 7
    assert (tmp_path / "unfinished/track.txt").read_text().splitlines() == saved.splitlines()[:4]


def test_gels_on_another_clock_are_reported(recorded, tmp_path, caplog):
    frames = [replace(each, time=each.time + 100) for each in open_recording(recorded / "input")][:2]
    track(frames, tmp_path, tactile=recorded / "logged.json")
    assert "No gel touched the object" in caplog.text


def test_live_it_takes_the_newest_frame_until_it_is_stopped(recorded, tmp_path):
    first, stop, poses = next(iter(open_recording(recorded / "input"))), threading.Event(), []

    def on_pose(pose):
        poses.append(pose)
        if len(poses) == 5:
            stop.set()

    endless = (replace(first, time=n / 500) for n in range(10**6))
    _, run = track(endless, tmp_path, config=Config(real_time=True), on_pose=on_pose, stop=stop)
    assert states(tmp_path) == ["seen"] * 5 and run.dropped > 0 and run.folder == tmp_path


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--label", 99), "has no mask 99"),
        (("--click", "900,5"), "outside"),
        (("--click", "9,5", "--label", 1), "one of --mask"),
        (("--joints", "joints.txt"), "--urdf"),
        (("--tactile", "linked.json"), "--urdf"),
        (("--urdf", "hand.urdf"), "--joints"),
    ],
)
def test_wrong_options_are_explained(options, words, recorded, tmp_path, monkeypatch):
    monkeypatch.chdir(recorded)
    with pytest.raises(InputError, match=words):
        command("track", "input", "--out", tmp_path, *options)
    assert not list(tmp_path.iterdir())


def test_the_scores_of_known_errors():
    cube, times = block((0.1, 0.1, 0.1), (0, 0, -0.05)).mesh, np.arange(4.0)
    truth = PoseLog("truth", times, [rigid(None, (0.003 * n, 0, 0)) for n in range(4)])
    stopped = track_error(PoseLog("run", times[:2], truth.poses[:2]), truth, cube, True)
    assert np.allclose(stopped.add, [0, 0, 0.003, 0.006]) and stopped.tracked == 0.5
    quartered = PoseLog("run", times, [T @ about_z(np.pi / 2) for T in truth.poses])
    turned, tied = (track_error(quartered, truth, cube, same_frame) for same_frame in (True, False))
    assert turned.add.min() > 0.05 and turned.add_s.max() < 0.6 * MM and tied.add.max() < 1e-9


@pytest.mark.parametrize(("with_mesh", "limit"), [(True, 4), (False, 7)])
def test_a_real_bottle_is_followed(real, with_mesh, limit, tmp_path):
    scene = real / "moved_bottle"
    command("track", scene / "input", "--out", tmp_path, *["--model", scene / "model.ply"] * with_mesh)
    assert json.loads(command("eval", "track", tmp_path, scene))["add_s_mm"] < limit and "lost" not in states(tmp_path)
