"""Lost cameras, grippers, hands, and objects that move."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import MM, mapped, scored

from objslam import Config, InputError, Masks, Run, Slam, run
from objslam.geometry.transforms import about_z, invert, rigid, turn
from objslam.lab.evaluation.shapes import shape_error
from objslam.lab.simulation.scene import SceneSpec
from objslam.lab.simulation.simulator import Simulator

QUICK = Config(mapper_process=False, code_only=True, mapper_delay=3)


@pytest.fixture(scope="module")
def table():
    """A posed video, so that the map is in the truth's frame."""
    simulator = Simulator(
        SceneSpec(
            seed=4, objects=("mug", "box", "can"), frames=36, sweep_degrees=150, pose_noise=0, miss_rate=0, width=480
        )
    )
    return simulator, list(simulator)


def ids_by_truth(simulator, object_map):
    def gap(item, truth):
        return np.abs(item.distance(truth.mesh.vertices[::200])).mean()

    return [min(object_map.objects, key=lambda item: gap(item, truth)).id for truth in simulator.objects]


def outwards(truth, distance, spin=0.0):
    middle = np.append(truth.mesh.vertices[:, :2].mean(axis=0), 0)
    return rigid(None, middle * (1 + distance / np.linalg.norm(middle))) @ about_z(spin) @ rigid(None, -middle)


@pytest.mark.parametrize(("moved", "distance"), [(0, 0.1), (1, 0.1), (0, 0.02)])
def test_a_moved_object_keeps_its_id_and_a_removed_one_goes(moved, distance, table, tmp_path):
    simulator, frames = table
    objects = list(simulator.objects[:2])
    objects[moved] = objects[moved].moved(outwards(objects[moved], distance, 0.7))
    after, ids = simulator.with_objects(objects), []

    def check(slam):
        if slam.status.time == frames[19].time:
            ids.extend(ids_by_truth(simulator, slam.map))

    frames = frames[:20] + [after.frame(i) for i in range(20, 36)]
    result = run(frames, tmp_path, QUICK, on_frame=check)
    score = scored(after, result)
    assert ids_by_truth(after, result.map) == ids[:2] and len(result.map.objects) == 2
    assert max(error.chamfer for error in score.shapes.values()) < 2 * MM and score.trajectory.ate < MM
    item = next(each for each in Run.load(tmp_path).map.objects if each.id == ids[moved])
    assert 0 < len(item.earlier_views) < item.views


def test_a_resting_camera_sees_an_object_go_without_piling_up_keyframes(table):
    simulator, frames = table
    gone, flicker = simulator.with_objects(simulator.objects[:2]).frame(0), frames[0].masks.labels.copy()
    flicker[300:340, 20:80] = 9
    with Slam(QUICK) as slam:
        for i in range(60):
            frame = frames[0] if i < 40 else gone
            masks = Masks(flicker, frame.masks.categories) if i < 40 and i % 2 else frame.masks
            slam.process(replace(frame, time=i / 4, masks=masks))
            assert i != 39 or len(slam.map.objects) == 3
        assert len(slam.map.objects) == 2 and len(slam.history.keyframes) <= 5


def test_a_hand_passing_through_harms_nothing(table):
    simulator, frames = table
    hand, frames, counts = replace(simulator.objects[1], category="other"), list(frames), set()
    middle = hand.mesh.vertices.mean(axis=0)
    for i in range(12, 22):
        way = simulator.poses[i] @ [0.04 * (i - 17), 0, 0.33, 1]
        frames[i] = simulator.with_objects([*simulator.objects, hand.moved(rigid(None, way[:3] - middle))]).frame(i)
    with Slam(QUICK) as slam:
        for frame in frames:
            slam.process(replace(frame, T_world_camera=None))
            counts |= {item.id for item in slam.map.objects}
        result = slam.finish()
    score = scored(Simulator(simulator.spec.model_copy(update={"pose_noise": None})), result)
    assert len(counts) == 3 and len(score.shapes) == 3 and score.trajectory.ate < 1.5 * MM
    assert max(error.chamfer for error in score.shapes.values()) < 2 * MM


def with_fingers(frame, depth):
    """Two striped fingers come up from the bottom edge, and the detector takes them for an object."""
    v, u = np.indices(frame.depth.shape) / np.array(frame.depth.shape)[:, None, None]
    fingers = (v > 0.55) & (np.abs(np.abs(u - 0.5) - 0.15) < 0.07)
    colour = np.where(fingers[..., None], 40 + 180 * (np.sin(90 * u) * np.sin(70 * v) > 0)[..., None], frame.colour)
    masks = Masks(np.where(fingers, 9, frame.masks.labels), frame.masks.categories | {9: "other"})
    changes = {"colour": colour.astype(np.uint8), "depth": np.where(fingers, np.float32(depth), frame.depth)}
    return replace(frame, masks=masks, **changes), fingers


@pytest.mark.parametrize("masked", [False, True])
def test_a_gripper_in_view_is_ignored(masked, scan):
    simulator, frames = scan
    frames, masks = zip(*(with_fingers(frame, 0 if masked else 0.16) for frame in frames), strict=True)
    with Slam(QUICK, gripper_mask=masks[0] if masked else None) as slam:
        for frame in frames:
            slam.process(frame)
        score = scored(simulator, result := slam.finish())
    assert not result.lost and score.trajectory.ate < MM and len(score.shapes) == 4 and not score.spurious
    assert score.median("chamfer") < 1.8 * MM


def test_an_attached_object_rides_with_the_wrist_and_is_put_down(table):
    simulator, frames = table
    mug, grasp = simulator.objects[0], simulator.poses[23]
    lift = [rigid(None, (0, 0, 0.04 * np.sin(np.pi * s))) @ outwards(mug, 0.09 * s) for s in np.linspace(0, 1, 6)]
    with Slam(QUICK) as slam:
        for frame in frames[:24]:
            slam.process(frame)
        slam.wait()
        number, time = ids_by_truth(simulator, slam.map)[0], frames[23].time
        slam.attach(number)
        for motion in lift:
            stage = simulator.with_objects([mug.moved(motion), *simulator.objects[1:]])
            stage.poses, time = [motion @ grasp], time + 0.1
            slam.process(replace(stage.frame(0), time=time))
            (item,) = (each for each in slam.map.objects if each.id == number)
            assert shape_error(item.world_mesh, stage.objects[0].mesh).chamfer < 2 * MM and len(slam.map.objects) == 3
        slam.release(number)
        with pytest.raises(InputError, match="not held"):
            slam.release(number)
        stage.poses = simulator.poses
        for i in range(24, 36):
            slam.process(replace(stage.frame(i), time=time + 1 + i / 30))
        result = slam.finish()
    (item,) = (each for each in result.map.objects if each.id == number)
    assert len(result.map.objects) == 3 and item.stance == "resting" and item.views > len(item.earlier_views) > 0
    assert shape_error(item.world_mesh, stage.objects[0].mesh).chamfer < 1.5 * MM


def covered_then_uncovered(simulator, first, second):
    """The statuses of frames seen after two seconds of darkness, and the true poses in the map's frame."""
    with Slam(QUICK) as slam:
        for frame in first:
            slam.process(frame)
        slam.wait()
        dark = replace(first[-1], colour=0 * first[-1].colour, depth=0 * first[-1].depth)
        assert slam.process(replace(dark, time=dark.time + 1)) is None and slam.status.state == "lost"
        T_map_truth = slam.history.poses(slam.state)[-1] @ invert(simulator.poses[len(first) - 1])
        for index, frame in second.items():
            slam.process(replace(frame, time=frame.time + 2))
            yield slam.status, T_map_truth @ simulator.poses[index]


def test_a_covered_camera_is_found_sixty_degrees_further_round(scan):
    ((status, truth),) = covered_then_uncovered(scan[0], scan[1][:16], {42: scan[1][42]})
    error = invert(truth) @ status.T_world_camera
    assert status.state == "relocalised" and 0 < status.residual_mm < 4
    assert np.linalg.norm(error[:3, 3]) < 4 * MM and turn(error) < 0.01


def test_a_scene_that_looks_alike_all_round_stays_lost():
    simulator = Simulator(SceneSpec(objects=("bowl",), frames=12, sweep_degrees=100, textured_table=False, width=424))
    simulator = simulator.with_objects([replace(simulator.objects[0], colours=0 * simulator.objects[0].colours + 200)])
    seen = covered_then_uncovered(simulator, [simulator.frame(0)], {i: simulator.frame(i) for i in (7, 9, 11)})
    assert [status.state for status, _ in seen] == ["lost"] * 3


def test_a_saved_map_is_continued_from_a_new_place(scan, tmp_path):
    simulator, frames = scan
    first = run(frames[:16], tmp_path / "first", QUICK)
    later = [replace(frame, time=i / 30) for i, frame in enumerate(frames[32:])]
    run(later, tmp_path / "second", QUICK, resume=tmp_path / "first")
    second = Run.load(tmp_path / "second")
    assert not second.lost and len(second.keyframes) > len(first.keyframes)
    for old, new in zip(first.map.objects, second.map.objects, strict=True):
        assert old.id == new.id and new.views > old.views
        assert np.linalg.norm(old.T_world_object[:3, 3] - new.T_world_object[:3, 3]) < 3 * MM
    truth = first.poses[0] @ invert(simulator.poses[0]) @ simulator.poses[32:]
    assert np.abs(second.poses - truth).max() < 4 * MM


def test_frames_of_another_table_are_not_forced_into_a_saved_map(scan, saved, tmp_path):
    with pytest.raises(InputError, match="recognised"):
        run(scan[1][:4], tmp_path / "out", QUICK, resume=saved[0])
    assert not mapped(scan[1][:4], code_only=True).lost
