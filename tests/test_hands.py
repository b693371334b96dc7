"""Hands from their URDF and their joints, and FeelSight's layout.

No copy of FeelSight is used: its files are made here, after its README and the loaders of NeuralFeels.
"""

import json
import pickle
import socket
import time
from dataclasses import replace
from importlib.metadata import files

import dill
import numpy as np
import pytest
import trimesh
from helpers import MM, command
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore

from objslam import Config, InputError, open_recording, run
from objslam.geometry.depth import BLOCKED
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import about_z, apply, look_at, rigid
from objslam.io.sources.hand import Hand
from objslam.io.sources.images import write_image
from objslam.io.sources.joints import JointLog, open_joints
from objslam.io.urdf import link_mesh, read_urdf
from objslam.lab.simulation.in_hand import InHand, in_hand_size
from objslam.lab.simulation.scene import TrueObject
from objslam.lab.simulation.stage import FIXTURE, Stage, block, thing

NAMES = ["Wrist", "finger.0"]
BASE = rigid(None, (0, 0, 0.2)) @ about_z(0.4)


def described(name):
    return next(each.locate() for each in files("example-robot-data") if each.name == name)


@pytest.fixture(scope="module")
def allegro():
    return described("allegro_left_hand.urdf")


def still(positions):
    return JointLog("joints", np.array([0.0, 0.4]), np.array([positions, positions]))


def test_links_are_where_another_library_puts_them(allegro, tmp_path):
    (pincers := tmp_path / "pincers.urdf").write_text(
        """<robot name="pincers"><link name="palm"/><link name="left"/><link name="right"/>
        <joint name="mirror" type="prismatic"><parent link="palm"/><child link="right"/><axis xyz="0 1 0"/>
        <mimic joint="slide" multiplier="-1" offset="0.01"/><limit lower="-1" upper="1"/></joint>
        <joint name="slide" type="prismatic"><parent link="palm"/><child link="left"/><axis xyz="0 1 0"/>
        <origin xyz="0 0 0.1" rpy="0.3 0 1"/><limit lower="-1" upper="1"/></joint></robot>"""
    )
    for urdf in (allegro, pincers):
        robot = read_urdf(urdf)
        positions = np.random.default_rng(0).uniform(0, 0.4, len(robot.actuated_joints))
        robot.update_cfg(positions)
        poses = Hand(urdf, still(positions), BASE).poses_at(0.1)
        assert set(poses) == set(robot.link_map)
        for name, T in poses.items():
            assert np.allclose(T, BASE @ robot.get_transform(name), atol=1e-6)


def links_of(urdf, hand):
    robot, poses = read_urdf(urdf), hand.poses_at(0.1)
    meshes = {name: mesh for name in robot.link_map if (mesh := link_mesh(urdf, robot, name))}
    return [
        TrueObject("hand", Mesh(apply(poses[name], x.vertices), x.faces), 0 * x.vertices + 90, False)
        for name, x in meshes.items()
    ]


def test_a_run_leaves_the_hand_out_of_its_map(allegro, tmp_path):
    hand, stage = Hand(allegro, still(np.full(16, 0.4)), BASE), Stage()
    things = [*links_of(allegro, hand), block((0.05, 0.05, 0.05), (0.05, 0.12, 0))]
    frame = stage.shoot(things, look_at(np.array([0.5, 0.1, 0.4]), np.array([0, 0.05, 0.12])))
    frames, config = [frame, replace(frame, time=5.0)], Config(mapper_process=False, code_only=True)
    result = run(frames, tmp_path / "run", config, hand=hand)
    assert [item.name for item in result.map.objects] == ["other"] and len(result.times) == 1
    assert result.map.clearance(BASE[None, :3, 3], unknown=False)[0] > 0.05
    with pytest.raises(InputError, match="no joints were at the time"):
        run(frames[1:], tmp_path / "late", config, hand=hand)


def test_the_links_are_masked_out_of_every_camera_but_not_what_is_before_them(allegro):
    links = links_of(allegro, hand := Hand(allegro, still(np.full(16, 0.4)), BASE))
    brick = block((0.03, 0.04, 0.04), (0.04, 0, -0.06)).moved(BASE)
    for width, eye in ((424, (0.45, 0.1, 0.3)), (640, (0.35, 0.3, 0.35))):
        stage, T = Stage(width), look_at(np.array(eye), BASE[:3, 3])
        frame = stage.shoot([*links, brick], T)
        kinds = np.array([frame.masks.categories.get(x, "") for x in range(256)])[frame.masks.labels]
        blocked = hand.masked(frame).depth == np.float32(BLOCKED)
        assert blocked[kinds == "hand"].mean() > 0.98 and blocked[kinds == FIXTURE].mean() < 0.04
        assert blocked[(kinds == "other") & (frame.depth > 0)].mean() < 0.1 and (frame.depth != BLOCKED).all()
    assert hand.masked(late := replace(frame, time=9.0)) is late


@pytest.mark.parametrize(
    "text",
    [
        "1 0.1 0.2\n1.2 0.3 0.4\n",
        "time,finger.0,extra,wrist\r\n1,0.2,9,0.1\r\n1.2,0.4,9,0.3\r\n",
        "\ufeffA grasp\nt;FINGER.0;Wrist\n1,2;0,4;0,3\n1;0,2;0,1\n",
        "row,wrist,finger.0,Time\n0,0.1,0.2,1\n1,0.3,0.4,1.2\n",
        "# finger.0 Wrist\n1 0.2 0.1\n1.2 0.4 0.3\n",
    ],
)
def test_a_joint_log_is_read_by_its_names(text, tmp_path):
    (path := tmp_path / "joints.csv").write_text(text)
    joints = open_joints(path, NAMES)
    assert np.allclose(joints.at(1.1), [0.2, 0.3]) and joints.at(1.3) is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1 0.1\n", "none of its"),
        ("t wrist thumb\n1 0.1 0.2\n", "no column is headed finger.0"),
        ("t a b\n1 0 0\n", "none of its"),
    ],
)
def test_a_joint_log_that_does_not_fit_is_refused(text, words, tmp_path):
    (path := tmp_path / "joints.csv").write_text(text)
    with pytest.raises(InputError, match=words):
        open_joints(path, NAMES)


def test_degrees_another_clock_and_a_wrong_link_are_explained(allegro):
    with pytest.raises(InputError, match="give radians"):
        Hand(allegro, still(np.full(16, 30.0)))
    hand = Hand(allegro, still(np.zeros(16)))
    with pytest.raises(InputError, match="use one clock"):
        hand.check(np.array([50.0, 51.0]))
    with pytest.raises(InputError, match=r"link_3\.0_tip"):
        hand.link("index")


def test_joints_come_from_a_bag_in_which_two_nodes_publish(tmp_path):
    store = get_typestore(Stores.ROS2_HUMBLE)
    types, kind = store.types, "sensor_msgs/msg/JointState"
    with Writer(tmp_path / "bag", version=9) as bag:
        for name, start in zip(NAMES, (0, 50), strict=True):
            topic = bag.add_connection(f"/{name[:5]}/joint_states", kind, typestore=store)
            for milliseconds in range(start, 500, 100):
                header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](7, milliseconds * 10**6), "")
                message = types[kind](header, [name], np.array([milliseconds / 1000 + start]), np.empty(0), np.empty(0))
                bag.write(topic, milliseconds, store.serialize_cdr(message, kind))
    assert np.allclose(open_joints(tmp_path / "bag", NAMES).at(7.22), [0.22, 50.22])
    with pytest.raises(InputError, match="no JointState has joint thumb"):
        open_joints(tmp_path / "bag", ["thumb"])


def test_joints_come_from_a_stream():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        address = probe.getsockname()
    joints, deadline = open_joints(f"udp://127.0.0.1:{address[1]}", NAMES), time.time() + 10
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as robot:
        robot.sendto(b"# time finger.0 Wrist\n5 0.2 0.1\n5.1 1 2 3 4\n5.2 0.4 0.3\n", address)
    while (positions := joints.at(5.1)) is None and time.time() < deadline:
        time.sleep(0.01)
    assert np.allclose(positions, [0.2, 0.3]) and "finger.0" in joints.problem


FLIP = np.diag([1.0, -1, -1, 1])


def write_feelsight(folder, scene, dump=dill.dumps):
    frames = [scene.frame(i) for i in range(len(scene.times))]
    camera, own = frames[0].camera, folder / "realsense/front-left"
    for kind in ("image", "seg"):
        (own / kind).mkdir(parents=True)
    for index, frame in enumerate(frames):
        write_image(own / f"image/{index}.jpg", frame.colour)
        write_image(own / f"seg/{index}.jpg", np.where(frames[0].masks.labels > 0, 255, 127).astype(np.uint8))
    np.savez_compressed(
        own / "depth.npz", depth=np.array([-1000 * x.depth for x in frames]).round().astype(np.int16), depth_scale=0.001
    )
    intrinsics = {
        "w": camera.width,
        "h": camera.height,
        "fx": np.float32(camera.fx),
        "fy": camera.fy,
        "cx": camera.cx,
        "cy": camera.cy,
    }
    joints = np.tile(np.repeat([0.1, 0.2, 0.3, 0.4], 4), (len(frames), 1))
    data = {
        "time": list(scene.times),
        "object": {"name": "toy", "pose": scene.poses},
        "allegro": {"joint_state": np.asfortranarray(joints), "base_pose": rigid(None, (0, 0.5, 0))},
        "realsense": {"front-left": {"intrinsics": intrinsics, "pose": scene.T_world_camera @ FLIP}},
    }
    (folder / "data.pkl").write_bytes(dump(data))
    return frames


def little_scene(frames):
    return InHand(in_hand_size(thing("toy", (0, 0, 0), seed=2)), frames, width=320)


@pytest.mark.parametrize("dump", [dill.dumps, lambda x: pickle.dumps(x, 2), lambda x: pickle.dumps(x, 5)])
def test_feelsight_is_read_in_our_conventions(dump, tmp_path):
    frames = write_feelsight(tmp_path, little_scene(2), dump)
    for read, written in zip(open_recording(tmp_path / "realsense/front-left"), frames, strict=True):
        assert read.time == written.time and np.allclose(read.camera, written.camera) and read.sensor.mount == "fixed"
        assert np.allclose(read.depth, written.depth, atol=1e-5) and np.allclose(
            read.T_world_camera, written.T_world_camera
        )
        assert np.mean((read.masks.labels > 0) != (frames[0].masks.labels > 0)) < 0.001


def test_feelsights_hand_and_gels(allegro, tactile_sensor, tmp_path):
    (gel, sensor), _ = tactile_sensor, write_feelsight(tmp_path, little_scene(3))
    sensor.save(tmp_path / "gel.sensor")
    for finger in ("index", "middle", "ring", "thumb"):
        (tmp_path / f"allegro/{finger}/image").mkdir(parents=True)
        for index in range(3):
            write_image(tmp_path / f"allegro/{finger}/image/{index}.jpg", gel.photograph())
    log = open_recording(tmp_path)
    hand = log.hand(allegro)
    positions = dict(zip(hand.joint_names, hand.joints.at(0.0), strict=True))
    assert [positions[hand.joint_names[n]] for n in (0, 4, 8, 12)] == [0.3, 0.2, 0.1, 0.4]
    fingers = log.fingers(hand, tmp_path / "gel.sensor")
    assert len(fingers) == 4 and len(list(fingers[0].frames)) == 3
    # The gel faces along the fingertip's x, which is the way that the finger bends.
    assert (
        np.allclose(fingers[0].T_tool_sensor[:3, 2], [1, 0, 0]) and 15 * MM < fingers[0].T_tool_sensor[0, 3] < 22 * MM
    )


def test_a_feelsight_log_is_tracked_and_scored(tmp_path):
    write_feelsight(log := tmp_path / "00", scene := little_scene(12))
    trimesh.Trimesh(*scene.item.mesh).export(tmp_path / "toy.obj")
    command("track", log, "--out", tmp_path / "out")
    scores = json.loads(command("eval", "track", tmp_path / "out", log, "--model", tmp_path / "toy.obj"))
    assert scores["tracked"] == 1 and scores["add_s_mm"] < 1 and scores["f_score_5mm"] > 0.5


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_that_a_pickle_names_is_run(tmp_path):
    write_feelsight(
        tmp_path, little_scene(2), lambda x: dill.dumps(x | {"extra": [Marker(tmp_path / "ran"), lambda: 1]})
    )
    assert len(list(open_recording(tmp_path))) == 2 and not (tmp_path / "ran").exists()
    for content, words in (
        (dill.dumps({"time": Marker(tmp_path / "ran")}), "no usable time"),
        (b"\x80\x04cut", "readable"),
    ):
        (tmp_path / "data.pkl").write_bytes(content)
        with pytest.raises(InputError, match=words):
            open_recording(tmp_path)
    assert not (tmp_path / "ran").exists()
