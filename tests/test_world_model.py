from dataclasses import replace
from importlib.metadata import files

import mujoco
import numpy as np
import pytest
import torch
from helpers import MM, command
from safetensors.numpy import load_file
from scipy.spatial.transform import Rotation

from objslam import Camera, Hand, InputError, JointStream, WorldModel
from objslam.geometry.kinematics import link_poses
from objslam.geometry.painted import Painted
from objslam.geometry.transforms import exp, rigid
from objslam.io.linkages import read_linkage
from objslam.io.sources.folder import write_folder
from objslam.io.sources.poses import read_poses
from objslam.lab.evaluation.track import track_error
from objslam.lab.hands.learning import WorldLoss
from objslam.lab.hands.palm import palm_of
from objslam.lab.hands.physics import HandPhysics
from objslam.lab.hands.recording import recorded
from objslam.lab.hands.rollouts import filmed
from objslam.lab.hands.things import handy
from objslam.lab.hands.turning import turned
from objslam.lab.hands.wrist_depth import spoilt
from objslam.lab.simulation.things import make_thing
from objslam.perception.world.model import SHIPPED
from objslam.perception.world.senses import senses_of
from objslam.runtime.hand_model import HandModel

ALLEGRO = next(each.locate() for each in files("example-robot-data") if each.name == "allegro_right_hand.urdf")
FINGER = """<body name="{0}" pos="0.04 {1} 0"><joint name="{0} 1" axis="0 -1 0" pos="0.002 0 0" range="0 90"/>
  <geom type="capsule" size="0.009" fromto="0 0 0 0.05 0 0"/>
  <body pos="0.055 0 0"><joint name="{0} 2" axis="0 -1 0" range="0 90"/><joint name="{0} 3" axis="0 0 1" range="-9 9"/>
  <geom type="box" size="0.02 0.008 0.008" pos="0.025 0 0"/></body></body>"""
CLAW = f"""<mujoco><worldbody><body name="palm"><geom type="box" size="0.04 0.05 0.01"/>
  {"".join(map(FINGER.format, "abc", (-0.035, 0, 0.035)))}</body></worldbody></mujoco>"""


@pytest.fixture(scope="module")
def palm():
    return palm_of(read_linkage(ALLEGRO, visual=True), ALLEGRO)


def thing_of(seed):
    mesh = make_thing(np.random.default_rng(seed), ("box", "fruit")[seed % 2], 20_000).mesh
    return handy(Painted(mesh, np.float32(140 + 90 * np.sin(150 * mesh.vertices))), 0.08, 1 / 40)


@pytest.fixture(scope="module")
def episodes(palm):
    """Each is what the physics did, the truth, and the depth as it was measured."""
    torch.manual_seed(0)
    gaits, found = load_file(SHIPPED)["gaits"], []
    for seed in range(10**7, 10**7 + 12):
        truth = filmed(palm.rig, turning := turned(palm, gaits, thing_of(seed).mesh, seed, 50), seed)
        depth = spoilt(torch.tensor(truth.depth)[None].float(), torch.tensor(truth.mask)[None], palm.rig.range)[0]
        found.append((turning, truth, depth.numpy()))
    return found


def stepped(model, truth, depth):
    model.reset()
    return [model.step(*each) for each in zip(depth, truth.joints, truth.contacts, truth.action, strict=True)]


def test_each_joint_of_the_simulated_hand_goes_where_it_is_sent(palm):
    physics, (lower, upper) = HandPhysics(palm, thing_of(0).mesh.vertices), palm.rig.linkage.limits.T
    physics.place(start := np.clip(0, lower, upper), rigid(None, (9, 9, 9)))
    targets = start + np.linspace(0.02, 0.2, len(start))
    for _ in range(5):
        physics.step(targets)
    assert np.abs(physics.joints - targets).max() < 0.01 and not physics.contacts().any()


def test_the_gaits_turn_objects_and_drop_some(episodes):
    turns = [
        np.linalg.norm(
            Rotation.from_matrix(x.T_root_object[:, :3, :3] @ x.T_root_object[0, :3, :3].T).as_rotvec(), axis=1
        )
        for x, *_ in episodes
    ]
    assert sum(each.max() > 1 for each in turns) >= 3 and 0 < sum(x.dropped.any() for x, *_ in episodes) < 8
    assert np.mean([x.contacts[:, 1:].any(axis=1).mean() for x, *_ in episodes]) > 0.6


def test_it_cleans_depth_finds_the_object_and_knows_its_errors(episodes):
    model, rows = WorldModel(), []
    for turning, truth, depth in episodes:
        found, held = stepped(model, truth, depth), ~truth.dropped
        own, cleaned = truth.mask & held[:, None, None], np.array([each.depth for each in found])
        gaps = np.array([each.T_root_object[:3, 3] for each in found]) - turning.T_root_object[:, :3, 3]
        within = np.abs(gaps) < 2 * np.array([each.pose_sigma[3:] for each in found])
        errors = (np.abs(each - truth.depth)[own].clip(0, 0.03).mean() for each in (cleaned, depth))
        rows.append([*errors, np.linalg.norm(gaps[held], axis=1).mean(), within[held].mean()])
    cleaned, raw, position, within = np.mean(rows, axis=0)
    assert cleaned < 0.4 * raw and position < 9 * MM and within > 0.85
    assert found[0].state.shape == (16,) and found[0].shape.shape == model.basis.shape == (64, 3)


def test_it_warns_of_drops_and_follows_the_motion(episodes):
    found = [each for _, truth, depth in episodes for each in stepped(WorldModel(), truth, depth)]
    dropping, dropped, motion = (
        np.concatenate([getattr(x, name) for _, x, _ in episodes]) for name in ("dropping", "dropped", "motion")
    )
    chances, velocities = np.array([each.drop for each in found]), np.array([each.velocity for each in found])
    assert (chances[dropping & ~dropped, None] > chances[~dropping]).mean() > 0.8
    assert min(np.corrcoef(velocities[~dropped, k], motion[~dropped, k].clip(-8, 8))[0, 1] for k in range(6)) > 0.3


def test_it_stays_right_for_minutes_and_forgets_on_reset(episodes):
    model, (turning, truth, depth) = WorldModel(), next(each for each in episodes if not each[0].dropped.any())
    first = stepped(model, truth, depth)
    for k in [*range(49, -1, -1), *range(50)] * 10:
        last = model.step(depth[k], truth.joints[k], truth.contacts[k])
    assert np.linalg.norm(last.T_root_object[:3, 3] - turning.T_root_object[-1, :3, 3]) < 15 * MM
    assert np.array_equal(stepped(model, truth, depth)[-1].state, first[-1].state)
    assert np.allclose(first[0].T_root_object[:3, :3], np.eye(3)) and last.pose_sigma[0] > 3 * first[-1].pose_sigma[0]


def test_training_and_use_are_one_network(episodes):
    model, (_, truth, depth) = WorldModel(), max(episodes, key=lambda each: len(each[2]))
    loss = WorldLoss(model.rig)
    given = [
        torch.tensor(np.float32(x))[:, None]
        for x in (depth, truth.hand, truth.joints, truth.action, 2.0 * truth.contacts - 1)
    ]
    loss.layers.precision, senses = torch.float32, senses_of(loss.layers, model.rig, *given)
    loss.unrolled(senses)
    loss.layers.weights.load_state_dict(
        {k: torch.tensor(x) for k, x in load_file(SHIPPED).items() if k in loss.layers.weights}
    )
    states = loss.unrolled(senses)[0].state.detach().numpy()
    assert np.abs(states - [each.state for each in stepped(model, truth, depth)]).mean() < 0.01


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"joints": np.zeros(22)}, "got 22 numbers, but this model's hand has 16"),
        ({"joints": np.full(16, 45)}, "radians"),
        ({"action": np.full(16, np.nan)}, "action: joint_0.0 is not finite"),
        ({"contacts": [1, 0, 0, 1]}, "has 17; give palm_link"),
        ({"depth": np.ones((480, 640))}, "seen_as"),
        ({"depth": np.full((72, 96), 180.0)}, "in metres"),
    ],
)
def test_wrong_input_is_explained_and_leaves_the_state_alone(given, cause):
    model, right = WorldModel(), {"depth": np.full((72, 96), np.nan), "joints": np.full(16, 0.3)}
    expected = model.peek(**right).state
    with pytest.raises(InputError, match=cause):
        model.step(**right | given)
    assert np.array_equal(model.step(**right).state, expected) and np.isfinite(expected).all()


def test_a_finer_camera_beside_its_own_is_resampled():
    model, camera = WorldModel(), Camera(400.0, 400.0, 330.0, 235.0, 640, 480)
    T_root_camera, joints = model.T_root_camera @ exp(np.array([0.03, 0.05, 0.1, 0.002, 0, 0.003])), np.full(16, 0.4)
    seen = model.seen_as(model.rig.linkage.drawn(joints, np.linalg.inv(T_root_camera), camera), camera, T_root_camera)
    assert np.mean(np.abs(seen - model.rig.drawn(joints)) < MM) > 0.95


def test_an_mjcfs_links_are_where_mujoco_has_them(tmp_path):
    (path := tmp_path / "claw.xml").write_text(CLAW)
    linkage, model = read_linkage(path), mujoco.MjModel.from_xml_string(CLAW)
    data = mujoco.MjData(model)
    data.qpos = joints = np.linspace(0.1, 0.9, 9)
    mujoco.mj_forward(model, data)
    poses = link_poses(linkage.root, linkage.joints, joints)
    assert np.allclose([poses[name][:3, 3] for name in linkage.meshes], data.xpos[1:], atol=1e-6)
    assert np.allclose(palm_of(linkage, path).axes, np.eye(3), atol=0.02) and linkage.limits[0, 1] == pytest.approx(
        np.pi / 2
    )


def test_another_hand_is_trained_from_its_mjcf(tmp_path):
    (path := tmp_path / "claw.xml").write_text(CLAW)
    small = "--episodes", 8, "--rounds", 1, "--steps", 21, "--batch", 1, "--cache", tmp_path
    command("train", "world-model", path, "--out", tmp_path / "claw.safetensors", *small)
    model = WorldModel(tmp_path / "claw.safetensors")
    assert model.joint_names[:2] == ["a 1", "a 2"] and model.step(None, np.zeros(9), np.zeros(7)).contacts.shape == (7,)
    with pytest.raises(InputError, match="for the 9 joints"):
        HandModel(model, Hand(ALLEGRO, JointStream()))


def test_a_left_hand_is_not_taken_for_the_right():
    with pytest.raises(InputError, match="objslam train world-model"):
        HandModel(WorldModel(), Hand(ALLEGRO.with_name("allegro_left_hand.urdf"), JointStream()))


def test_logs_alone_train_a_model_that_learns_where_the_object_is(palm, episodes, tmp_path):
    for k, (turning, truth, depth) in enumerate(episodes[:3]):
        rows = {"joints": truth.joints, "action": truth.action, "contacts": truth.contacts[:, -4:], "depth": depth}
        np.savez(tmp_path / f"{k}.npz", T_root_object=turning.T_root_object, dropped=turning.dropped, **rows)
    np.savetxt(tmp_path / "camera.txt", palm.rig.T_root_camera)
    train = (
        "train",
        "world-model",
        "--rollouts",
        tmp_path,
        "--camera",
        tmp_path / "camera.txt",
        "--overwrite",
        "--out",
        tmp_path / "own.safetensors",
    )
    command(*train, "--steps", 50, "--batch", 2)
    model, errors, spreads = WorldModel(tmp_path / "own.safetensors"), [], []
    for turning, truth, depth in episodes[:3]:
        places = turning.T_root_object[~truth.dropped, :3, 3]
        found = stepped(model, truth._replace(contacts=truth.contacts[:, -4:]), depth)[: len(places)]
        errors.append(np.abs([each.T_root_object[:3, 3] for each in found] - places).mean())
        spreads.append(np.abs(places - model.rig.seat).mean())
    assert sum(errors) < 0.8 * sum(spreads)
    np.savez(tmp_path / "9.npz", **dict(np.load(tmp_path / "0.npz")) | {"joints": episodes[0][1].joints[:, :12]})
    with pytest.raises(InputError, match=r"9.npz: joints has shape \(\d+, 12\); give it \(\d+, 16\)"):
        command(*train)


def test_track_takes_joints_and_contacts(palm, episodes, tmp_path):
    seed, turning = next((k, x) for k, (x, *_) in enumerate(episodes, 10**7) if not x.dropped.any())
    frames, joints, contacts, truth = recorded(palm.rig, turning, thing_of(seed), seed)
    write_folder(tmp_path / "in", frames := frames[:45])
    for log in (joints, contacts):
        np.savetxt(tmp_path / f"{log.name}.csv", np.c_[log.times, log.positions], delimiter=",")
    robot = "--urdf", ALLEGRO, "--joints", tmp_path / "joints.csv", "--contacts", tmp_path / "contacts.csv"
    command("track", tmp_path / "in", "--out", tmp_path / "out", *robot)
    truth = replace(truth, times=truth.times[:45], poses=truth.poses[:45])
    assert track_error(read_poses(tmp_path / "out/track.txt"), truth, turning.mesh, False).add_s.mean() < 4 * MM
    with pytest.raises(InputError, match="5 cm from where"):
        HandModel(WorldModel(), Hand(ALLEGRO, joints)).helped(
            replace(frames[0], T_world_camera=frames[0].T_world_camera @ rigid(None, (0.05, 0, 0)))
        )
