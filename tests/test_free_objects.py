"""Following one object that moves, by sight and touch."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import trimesh
from helpers import MM, mapped, views

from objslam.core.contact import Contact
from objslam.core.gel_reading import GelReading
from objslam.core.sensor import SensorModel
from objslam.errors import InputError
from objslam.geometry.meshing import Mesh
from objslam.geometry.painted import Painted
from objslam.geometry.transforms import about_z, apply, exp, invert, log, rigid, turn
from objslam.io.sources.poses import PoseLog
from objslam.lab.evaluation.track import summary, track_error
from objslam.lab.simulation.in_hand import InHand, in_hand_size
from objslam.lab.simulation.scene import TrueObject
from objslam.lab.simulation.stage import Stage, around, thing
from objslam.perception.pose.model import onboard
from objslam.tracking.free.tracker import ObjectTracker
from objslam.tracking.free.window import Window, deviations

FRAMES, HIDDEN = 60, range(18, 42)


@cache
def toy():
    item = in_hand_size(thing("toy", (0, 0, 0), seed=2))
    return item, onboard(Painted(item.mesh, item.colours.astype(np.float32)), "toy")


@cache
def turned():
    scene, blind = (InHand(toy()[0], FRAMES, spin=0.06, hidden=hidden, width=320) for hidden in (range(0), HIDDEN))
    frames = [scene.frame(i) for i in range(FRAMES)]
    hidden = [blind.frame(i) if i in HIDDEN else frame for i, frame in enumerate(frames)]
    return scene, frames, hidden, [scene.readings(i) for i in range(FRAMES)]


def followed(known, frames, readings=None):
    tracker = ObjectTracker(known)
    return tracker, [tracker.process(x, readings[i] if readings else ()) for i, x in enumerate(frames)]


def error_of(poses, truth, mesh, same_frame):
    times = np.array([each.time for each in poses])
    return track_error(
        PoseLog("", times, [each.T_world_object for each in poses]), PoseLog("", times, truth), mesh, same_frame
    )


def test_the_window_forgets_old_poses_but_not_what_they_said():
    rng, window, step, sigmas = np.random.default_rng(0), Window(), about_z(0.1), deviations(0.001, 0.001)
    pose, measured = window.variable(np.eye(4), sigmas), []
    for index in range(1, 300):
        earlier, pose = pose, window.variable(window[pose] @ step)
        measured.append(rng.normal(0, 0.001))
        seen = rigid(None, (0, 0, measured[-1])) @ about_z(0.1 * index)
        window.add(window.chain(~pose, earlier, step).closed(sigmas / 1e3), window.chain(~pose, seen).closed(sigmas))
        covariance = window.solve(pose, window.linearised([]))
        window.keep_only([pose])
    assert len(window) == 1 and window[pose][2, 3] == pytest.approx(np.sum(measured) / 300, abs=2e-6)
    assert np.sqrt(covariance[5, 5]) == pytest.approx(0.001 / np.sqrt(300), rel=0.03)


def test_a_mesh_is_followed_within_its_covariance():
    scene, frames, _, readings = turned()
    tracker, poses = followed(toy()[1], frames, readings)
    assert {each.state for each in poses} == {"seen"} and tracker.object.model == "toy"
    assert error_of(poses, scene.poses, scene.item.mesh, True).add.mean() < 0.8 * MM
    twists = [
        log(invert(x.T_world_object) @ T) / np.sqrt(np.diag(x.covariance))
        for x, T in zip(poses, scene.poses, strict=True)
    ]
    assert 0.4 < np.sqrt(np.mean(np.square(twists))) < 2.5


def test_an_unknown_object_gets_its_shape_without_the_fingers():
    scene, frames, _, readings = turned()
    tracker, poses = followed(None, frames, readings)
    error, item = error_of(poses, scene.poses, scene.item.mesh, False), tracker.finish()
    scores = summary(error, item.mesh, scene.item.mesh)
    assert scores["add_s_mm"] < 1.1 and scores["f_score_5mm"] > 0.9 and item.motion == "free" and item.presses > 5
    tips = np.array([apply(each[-1], np.array([0, 0, -0.015])) for each in scene.tips])
    assert item.distance(tips).min() > 8 * MM
    truth = Stage(320).shoot([scene.item.moved(scene.poses[-1])], scene.T_world_camera).masks.labels > 0
    assert (tracker.mask & truth).sum() > max(0.9 * tracker.mask.sum(), 0.5 * truth.sum())


@pytest.mark.parametrize("known", [True, False])
def test_touch_carries_the_pose_while_the_camera_is_blind(known):
    scene, _, frames, readings = turned()
    _, poses = followed(toy()[1] if known else None, frames, readings)
    assert [each.state for each in poses] == ["felt" if i in HIDDEN else "seen" for i in range(FRAMES)]
    assert error_of(poses, scene.poses, scene.item.mesh, known).add.max() < (2 if known else 3.5) * MM


def test_without_touch_it_says_that_it_is_lost_and_finds_the_object_again():
    scene, _, frames, _ = turned()
    _, poses = followed(toy()[1], frames)
    assert {poses[i].state for i in HIDDEN} == {"lost"} and poses[-1].state == "seen"
    assert np.trace(poses[HIDDEN[-1]].covariance) > 100 * np.trace(poses[HIDDEN[0] - 1].covariance)
    assert error_of(poses, scene.poses, scene.item.mesh, True).add[-1] < 2 * MM


def test_an_object_that_has_gone_stays_lost_however_long():
    scene, frames, _, _ = turned()
    tracker, _ = followed(None, frames[:5])
    empty = Stage(320).shoot([], scene.T_world_camera)
    poses = [tracker.process(replace(empty, time=1 + i / 30)) for i in range(40)]
    poses += [tracker.feel(3.0 + i, ()) for i in range(600)]
    assert {each.state for each in poses} == {"lost"} and np.isfinite(poses[-1].covariance).all()
    found = [tracker.process(replace(frames[4], time=700 + i / 30)) for i in range(8)][-1]
    assert found.state == "seen" and len(tracker._window) < 10


def drum(patterned):
    solid = trimesh.creation.cylinder(0.035, 0.08, sections=64)
    vertices, faces = trimesh.remesh.subdivide_to_size(solid.vertices, solid.faces, 0.005)
    pattern = np.sin(vertices @ np.random.default_rng(1).normal(0, 250, (3, 6))).mean(axis=1, keepdims=True)
    return TrueObject(
        "can", Mesh(vertices, faces.astype(np.int32)), [170, 90, 70] * (1 + 0.8 * pattern * patterned), False
    )


def spun(item, readings=lambda time, T: (), frames=20):
    """By how much the tracker thinks that a drum has turned on its axis, when it has by 0.57 radians."""
    stage, tracker, poses = Stage(320), ObjectTracker(), []
    for index in range(frames):
        T = rigid(None, (0, 0, 0.15)) @ about_z(0.03 * index)
        frame = stage.shoot([item.moved(T)], around(0, (0, 0, 0.15), 0.3, 25), rate=30)
        poses.append(tracker.process(frame, readings(frame.time, T)).T_world_object)
    return turn(poses[-1] @ invert(poses[0]))


def test_colour_shows_the_spin_of_a_round_thing():
    assert spun(drum(True)) == pytest.approx(0.57, abs=0.03)


@pytest.mark.parametrize(("slip", "expected"), [(0.0, 0.57), (0.9, 0.0)])
def test_a_gel_that_sticks_shows_the_spin_of_a_plain_round_thing_and_one_that_slips_does_not(slip, expected):
    patch = np.random.default_rng(0).uniform(-0.003, 0.003, (20, 3)) * [1, 1, 0]

    def on_its_axis(time, T_world_object):
        T = T_world_object @ rigid(None, (0, 0, 0.04)) @ exp(np.array([np.pi, 0, 0, 0, 0, 0]))
        return [GelReading("top", time, T, Contact(time, patch, np.tile([0, 0, -1.0], (20, 1)), slip=slip).moved(T))]

    assert spun(drum(False), on_its_axis) == pytest.approx(expected, abs=0.15)


def test_an_object_of_a_map_starts_where_the_map_has_it_or_at_a_mask():
    simulator, frames = views("mug", "box", count=3)
    item = next(each for each in mapped(frames, code_only=True).map.objects if each.category == "mug")
    stage, mug = Stage(), simulator.objects[0]
    T_world_camera = around(20, tuple(item.T_world_object[:3, 3]), 0.45)
    motions = [rigid(None, (0, 0.006 * i, 0.004 * i)) for i in range(10)]
    frames = [stage.shoot([mug.moved(T)], T_world_camera, rate=30) for T in motions]
    for start in (replace(frames[0], masks=None), frames[8]):
        tracker, _ = followed(item, [start, *(x for x in frames if x.time > start.time)])
        assert tracker.object.id == item.id
        assert np.median(np.abs(tracker.object.distance(mug.moved(motions[-1]).mesh.vertices))) < 1.5 * MM


def test_two_cameras_feed_one_track():
    scene, _, hidden, _ = turned()
    side, tracker, poses = Stage(320, sensor=SensorModel("side", "fixed")), ObjectTracker(toy()[1]), []
    for frame, T in list(zip(hidden, scene.poses, strict=True))[:30]:
        tracker.process(frame)
        other = side.shoot([scene.item.moved(T)], around(100, (0, 0, 0.18), 0.36, 30))
        poses.append(tracker.process(replace(other, time=frame.time)))
    assert {x.state for x in poses} == {"seen"} and error_of(
        poses, scene.poses[:30], scene.item.mesh, True
    ).add.max() < 2.5 * MM


def test_a_bad_start_is_explained():
    frame = turned()[1][0]
    two = replace(frame.masks, labels=frame.masks.labels * (1 + (np.arange(320) > 160)))
    for wrong, mask, words in [
        (replace(frame, masks=None), None, "nothing says which object"),
        (replace(frame, masks=two), None, "which one is the object"),
        (frame, np.ones((3, 3)), "the mask has shape"),
        (replace(frame, depth=0 * frame.depth), None, "too little depth"),
    ]:
        with pytest.raises(InputError, match=words):
            ObjectTracker().process(wrong, mask=mask)
    tracker, _ = followed(None, [replace(frame, time=1.0)])
    with pytest.raises(InputError, match="time order"):
        tracker.process(frame)
