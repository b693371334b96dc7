"""Objects that are replaced, turned over, stacked or carried, and things that move before a camera."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import MM, at

from objslam import Config, Contact, Masks, Run, SensorModel, Slam, run
from objslam.geometry.transforms import about_z, apply, exp, invert, rigid
from objslam.lab.simulation.stage import FIXTURE, Stage, around, block, can, thing

QUICK = Config(mapper_process=False, code_only=True, mapper_delay=0)
BYSTANDER = block((0.05, 0.05, 0.06), (0.05, -0.16, 0), (200, 200, 200))


def changed(before, after):
    """The maps of four views of one scene and of four more of another, and the events of the second four."""
    stage = Stage()
    with Slam(QUICK) as slam:
        for degrees in range(0, 360, 90):
            slam.process(stage.shoot([*before, BYSTANDER], around(degrees)))
        slam.wait()
        first, known = slam.map, len(slam.events)
        for degrees in range(30, 360, 90):
            slam.process(stage.shoot([*after, BYSTANDER], around(degrees)))
        result = slam.finish()
    return first, result.map, [(each.kind, each.object_id) for each in result.events[known:]]


def error(item, truth):
    return np.median(np.abs(item.distance(truth.mesh.vertices)))


def test_a_brick_that_a_can_replaces_leaves_the_map():
    before, after, events = changed([block((0.05, 0.04, 0.051), (0, 0, 0))], [can(0.035, 0.102, (0, 0, 0))])
    brick, tin = at(before, (0, 0, 0.02)), at(after, (0, 0, 0.02))
    assert len(after.objects) == 2 and sorted(events) == [("added", tin.id), ("removed", brick.id)]
    assert abs(after.distance([0, 0, 0.102])[0]) < 2 * MM


def test_a_brick_put_on_a_can_does_not_fuse_with_it():
    tin = can(0.035, 0.1, (0, 0, 0))
    before, after, events = changed([tin], [tin, block((0.06, 0.04, 0.04), (0, 0, 0.1))])
    lower, upper = at(after, (0, 0, 0.05)), at(after, (0, 0, 0.12))
    assert lower.id == at(before, (0, 0, 0.05)).id and events == [("added", upper.id)] and upper.rests_on == (lower.id,)
    assert lower.world_mesh.vertices[:, 2].max() < 0.103


def test_a_can_moved_onto_one_as_wide_stays_itself():
    lower, upper = can(0.04, 0.05, (0, 0, 0), (60, 170, 70)), can(0.04, 0.12, (0.02, 0.14, 0))
    before, after, _ = changed([lower, upper], [lower, upper.moved(rigid(None, (-0.02, -0.14, 0.05)))])
    assert [item.id for item in after.objects] == [item.id for item in before.objects]
    assert at(after, (0, 0, 0.11)).rests_on == (at(before, (0, 0, 0.025)).id,)


@pytest.mark.parametrize("toppled", [False, True])
def test_a_moved_mug_keeps_its_id_however_it_lies(toppled):
    mug = thing("mug", (0, 0, 0))
    moved = mug.moved(about_z(np.radians(120)) @ exp(np.array([np.pi * toppled, 0, 0, 0, 0, 0])))
    moved = moved.moved(rigid(None, (-0.03, 0.085, -moved.mesh.vertices[:, 2].min())))
    before, after, events = changed([mug], [moved])
    number = at(before, (0, 0, 0.04)).id
    assert [item.id for item in after.objects] == [item.id for item in before.objects] and events[-1] == (
        "moved",
        number,
    )
    assert error(next(item for item in after.objects if item.id == number), moved) < 1.5 * MM


def test_colour_tells_two_of_one_shape_apart():
    red, blue = (210, 50, 40), (50, 80, 210)
    before, after, _ = changed(
        [can(0.033, 0.1, (0.1, 0.05, 0), red), can(0.033, 0.1, (-0.1, 0.05, 0), blue)],
        [can(0.033, 0.1, (-0.1, 0.05, 0), red), can(0.033, 0.1, (0.1, 0.05, 0), blue)],
    )
    for x in (-0.1, 0.1):
        assert at(after, (x, 0.05, 0.05)).id == at(before, (-x, 0.05, 0.05)).id


@pytest.mark.parametrize("height", [0.001, 0.006])
def test_a_flat_thing_comes_and_goes(height):
    before, after, events = changed([block((0.08, 0.06, height), (0, 0, 0), (30, 60, 200))], [])
    assert len(before.objects) == 2 and len(after.objects) == 1 and events == [("removed", at(before, (0, 0, 0)).id)]


def test_a_thing_below_the_main_support_goes():
    top, tin = block((0.4, 0.4, 0.1), (0.1, -0.1, 0), (170, 150, 110), FIXTURE), can(0.03, 0.07, (-0.08, 0.17, 0))
    things = [top, can(0.03, 0.08, (0.1, -0.05, 0.1)), can(0.03, 0.08, (0, -0.15, 0.1))]
    before, after, events = changed([*things, tin], things)
    assert before.support_plane[3] == pytest.approx(-0.1, abs=0.01) and len(after.objects) == 2
    assert events == [("removed", at(before, (-0.08, 0.17, 0.03)).id)]


def test_an_object_is_carried_pressed_and_put_down_twice():
    stage, mug, wrist = Stage(), thing("mug", (0, 0, 0)), around(0)
    with Slam(QUICK) as slam:
        for T in (around(240), around(120), wrist):
            slam.process(stage.shoot([mug, BYSTANDER], T))
        slam.wait()
        number = at(slam.map, (0, 0, 0.04)).id
        for shift in ([0, 0.12, 0], [-0.12, 0, 0]):
            slam.attach(number)
            for step in (rigid(None, (0, 0, 0.05)), rigid(None, shift), rigid(None, (0, 0, -0.05))):
                mug, wrist = mug.moved(step), step @ wrist
                slam.process(stage.shoot([mug, BYSTANDER], wrist))
                assert len(slam.map.objects) == 2
                if step[2, 3] > 0:
                    slam.add_contact(Contact(0.0, mug.mesh.vertices[[mug.mesh.vertices[:, 2].argmax()]]))
            assert next(item for item in slam.map.objects if item.id == number).motion == "attached"
            slam.process(
                replace(stage.shoot([mug, BYSTANDER], wrist), T_world_camera=rigid(None, (0, 0, -0.008)) @ wrist)
            )
            slam.release(number)
        result = slam.finish()
    item = next(each for each in result.map.objects if each.id == number)
    assert len(result.map.objects) == 2 and item.motion == "at rest" and item.rests_on == (0,) and item.presses == 2
    assert item.world_mesh.vertices[:, 2].min() > -MM and error(item, mug) < 2.5 * MM
    assert [each.kind for each in result.events if each.object_id == number] == ["added", "moved", "moved"]


def test_the_shadow_of_a_carried_object_is_no_object():
    stage, tin = Stage(), can(0.033, 0.1, (0, 0, 0))
    with Slam(QUICK) as slam:
        slam.process(stage.shoot([tin], around(0)))
        slam.wait()
        slam.attach(slam.map.objects[0].id)
        for step in range(1, 5):
            T = rigid(None, (0, 0.1 * step, 0.05))
            frame = stage.shoot([tin.moved(T)], T @ around(0))
            (top, left), labels = np.argwhere(frame.masks.labels).min(axis=0), 0 * frame.masks.labels
            labels[top : top + 60, left - 35 : left] = 1
            slam.process(replace(frame, depth=frame.depth * (labels == 0), masks=Masks(labels, {1: "can"})))
        result = slam.finish()
    assert len(result.map.objects) == 1 and "shadow" in result.unused_masks[0].reason


def arm_at(x):
    """A chequered beam that reaches in over the table."""
    colours = [(240, 240, 240), (20, 20, 20)]
    links = [block((0.09, 0.04, 0.09), (x, 0.04 * i - 0.1, 0.1), colours[i % 2], FIXTURE) for i in range(10)]
    return links + [
        block((0.05, 0.05, 0.09), (x + 0.07, 0.08 * i - 0.1, 0.1), colours[i % 2], FIXTURE) for i in range(5)
    ]


@pytest.mark.parametrize(("posed", "mount"), [(False, "wrist"), (True, "wrist"), (False, "fixed")])
@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_moving_arm_does_not_pull_a_camera_that_stands_still(posed, mount, from_the_start):
    stage, T = Stage(textured=False, sensor=SensorModel(mount=mount)), around(0, distance=0.75)
    things = [can(0.03, 0.08, (0.1, -0.2, 0)), block((0.06, 0.06, 0.05), (-0.1, -0.2, 0))]
    with Slam(QUICK) as slam:
        arms = [arm_at(0.15 - 0.004 * i) * (from_the_start or i > 2) for i in range(50)]
        poses = [slam.process(stage.shoot(things + arm, T, posed, rate=30)) for arm in arms]
    assert all(each is not None for each in poses) and np.abs(np.array(poses) - poses[0]).max() < 3 * MM


def test_keyframes_do_not_pile_up_as_one_table_changes():
    stage, counts = Stage(width=320), []
    with Slam(QUICK.model_copy(update={"detection_interval": 0.05})) as slam:
        for change in range(30):
            tin = can(0.035, 0.1, (0.1 * np.cos(2 * change), 0.1 * np.sin(2 * change), 0))
            for _ in range(3):
                slam.process(stage.shoot([tin, BYSTANDER], around(0)))
            slam.wait()
            counts.append(len(slam.history.keyframes))
            assert error(at(slam.map, tin.mesh.vertices.mean(axis=0)), tin) < 3 * MM and len(slam.map.objects) == 2
        assert max(counts[15:]) <= max(counts[:15]) <= 5 and len(slam.state.T_map_keyframes) >= 30
        assert np.abs(slam.finish().poses - around(0)).max() < 2 * MM


def test_a_run_of_many_keyframes_stays_whole():
    stage, tin = Stage(width=212), can(0.04, 0.1, (0, 0, 0))
    with Slam(QUICK.model_copy(update={"mapper_delay": 45, "keyframe_motion": 0.04})) as slam:
        poses = [around(2.6 * step) for step in range(130)]
        for T in poses:
            slam.process(stage.shoot([tin], T))
        result = slam.finish()
    assert len(result.keyframes) == 130 and len(result.map.objects) == 1 and np.abs(result.poses - poses).max() < 3 * MM


@pytest.mark.parametrize("posed", [True, False])
def test_a_fixed_camera_and_a_wrist_camera_make_one_map(posed, tmp_path):
    wrist, fixed = Stage(), Stage(width=320, sensor=SensorModel("overhead", "fixed", noise=0.006))
    shared = [thing("mug", (0, 0, 0)), BYSTANDER, can(0.03, 0.08, (0.05, 0.13, 0))]
    T_fixed, frames = around(50, distance=0.7, elevation=55), []
    for degrees in range(0, 40, 8):
        frames += [wrist.shoot(shared, around(degrees)), fixed.shoot(shared, T_fixed, posed)]
    run(frames, tmp_path / "first", QUICK)
    saved = Run.load(tmp_path / "first")
    assert len(saved.map.objects) == 3 and all(len(each.masks.categories) == 3 for each in saved.keyframes)
    assert len(saved.times) == 5 and np.abs(saved.other_paths["overhead"][1] - T_fixed).max() < 4 * MM
    assert {(x.sensor.name, x.sensor.mount, x.camera.width) for x in saved.keyframes} == {
        ("camera", "wrist", 424),
        ("overhead", "fixed", 320),
    }
    assert any(each.grasps for each in saved.grasps())


@pytest.mark.parametrize("posed", [True, False])
def test_a_resumed_map_takes_another_camera(posed, tmp_path):
    things, first, second = (
        [thing("mug", (0, 0, 0)), BYSTANDER, can(0.03, 0.08, (0.05, 0.13, 0))],
        Stage(),
        Stage(width=560),
    )
    before = run([first.shoot(things, around(a), posed) for a in (0, 8, 16)], tmp_path / "first", QUICK)
    frames = [second.shoot(things, around(a), posed) for a in (20, 28, 36)]
    after = run(frames, tmp_path / "second", QUICK, resume=tmp_path / "first")
    assert (
        [x.id for x in after.map.objects] == [x.id for x in before.map.objects] and not after.events and not after.lost
    )
    assert (
        np.abs(apply(after.poses[-1] @ invert(around(36)) @ around(0) @ invert(before.poses[0]), np.zeros(3))).max()
        < 3 * MM
    )
    assert {each.camera.width for each in Run.load(tmp_path / "second").keyframes} == {424, 560}
