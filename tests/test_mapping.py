from dataclasses import replace

import numpy as np
import pytest
from helpers import MM, categories, mapped, renamed, scored, views

from objslam import Config, Masks, Slam
from objslam.geometry.meshing import Mesh
from objslam.lab.simulation import simulator as simulation
from objslam.lab.simulation.scene import SceneSpec

FOUR = ("mug", "bowl", "bottle", "can")


def assert_each_found_once(simulator, result, chamfer):
    score = scored(simulator, result)
    assert len(score.shapes) == len(simulator.objects) and not score.spurious
    assert max(error.chamfer for error in score.shapes.values()) < chamfer
    return score


@pytest.fixture(scope="module")
def result(scan):
    return mapped(scan[1])


def test_a_scan_gives_whole_objects_and_a_true_path(scan, result):
    score = assert_each_found_once(scan[0], result, 1.2 * MM)
    assert score.trajectory.ate < 0.6 * MM
    assert all(error.whole and error.completion > 0.99 for error in score.shapes.values())
    assert categories(scan[0], result) == list(FOUR)


def test_without_poses_z_points_up_from_the_support(result):
    assert result.map.support_plane == pytest.approx([0, 0, 1, 0], abs=1e-6)
    for item in result.map.objects:
        assert item.T_world_object[2, 2] > 0.999 and abs(item.world_mesh.vertices[:, 2].min()) < 1.5 * MM


def test_round_objects_record_their_symmetry(result):
    symmetry = {item.category: item.symmetry for item in result.map.objects}
    assert symmetry["can"] == "axial" and symmetry["mug"] == "none"


def test_the_mappers_own_process_gives_the_same_result(scan, result):
    with Slam() as slam:
        for frame in scan[1]:
            slam.process(frame)
        again = slam.finish()
    assert np.allclose(again.poses, result.poses, atol=0.05 * MM)
    for one, other in zip(again.map.objects, result.map.objects, strict=True):
        assert (
            np.median(np.abs(one.distance(other.world_mesh.vertices) - other.distance(other.world_mesh.vertices)))
            < 0.05 * MM
        )


def test_stop_and_look_corrects_a_sloppy_robot():
    simulator, frames = views(*FOUR, count=6, pose_noise=2 * MM)
    score = assert_each_found_once(simulator, mapped(frames), 2 * MM)
    given = np.array([frame.T_world_camera[:3, 3] for frame in frames]) - simulator.poses[:, :3, 3]
    assert score.trajectory.ate < np.sqrt((given**2).sum(axis=1).mean())


def test_one_frame_gives_complete_hollow_mugs():
    simulator, frames = views("mug", "mug")
    result = mapped(frames)
    score = assert_each_found_once(simulator, result, 3 * MM)
    assert all(error.whole and error.completion > 0.9 for error in score.shapes.values())
    for item in result.map.objects:
        assert item.distance(item.T_world_object[:3, 3] + [0, 0, 0.6 * item.scale[2]])[0] > 15 * MM


@pytest.mark.parametrize("names", [dict.fromkeys(FOUR), dict(zip(FOUR, FOUR[1:] + FOUR[:1], strict=True))])
def test_the_best_shape_overrules_a_missing_or_wrong_category(names):
    simulator, frames = views(*FOUR, count=6, pose_noise=2 * MM)
    assert categories(simulator, mapped(renamed(frames, names), code_only=True)) == list(FOUR)


def test_identical_neighbours_with_missed_masks_stay_apart(monkeypatch):
    spec = SceneSpec(objects=("can",), frames=8, sweep_degrees=250, miss_rate=0.3, pose_noise=0.0)
    (can,) = simulation.place_objects(spec)
    step = np.ptp(can.mesh.vertices[:, 0]) + 4 * MM
    row = [replace(can, mesh=Mesh(can.mesh.vertices + np.array([i * step, 0, 0]), can.mesh.faces)) for i in (-1, 0, 1)]
    monkeypatch.setattr(simulation, "place_objects", lambda _: row)
    simulator = simulation.Simulator(spec)
    assert_each_found_once(simulator, mapped(simulator, code_only=True), 2 * MM)


def test_an_object_that_the_detector_missed_at_first_is_mapped():
    simulator, frames = views(*FOUR, count=6, pose_noise=2 * MM)
    frames = list(frames)
    for i, frame in enumerate(frames[:4]):
        can = next(label for label, name in frame.masks.categories.items() if name == "can")
        frames[i] = replace(frame, masks=replace(frame.masks, labels=frame.masks.labels * (frame.masks.labels != can)))
    assert_each_found_once(simulator, mapped(frames, code_only=True), 2.5 * MM)


@pytest.mark.parametrize("index", [0, 3])
@pytest.mark.parametrize("fault", ["merged", "split", "phantom"])
def test_one_bad_set_of_masks_does_no_harm(fault, index):
    simulator, frames = views(*FOUR, count=6, pose_noise=2 * MM)
    frames, masks = list(frames), frames[index].masks
    labels, label_of = masks.labels.copy(), {name: label for label, name in masks.categories.items()}
    if fault == "merged":
        labels[labels == label_of["can"]] = label_of["mug"]
    elif fault == "split":
        v, u = np.nonzero(labels == label_of["bowl"])
        labels[v[u > u.mean()], u[u > u.mean()]] = 9
    else:
        labels[420:470, 20:90] = 9
    frames[index] = replace(frames[index], masks=Masks(labels, masks.categories | {9: "bowl"}))
    assert_each_found_once(simulator, mapped(frames, code_only=True), 2.5 * MM)


def test_toppled_and_stacked_objects_keep_their_priors():
    simulator, frames = views("lying mug", "inverted bowl", "book", "stacked can", count=6)
    result = mapped(frames)
    score = assert_each_found_once(simulator, result, 3.5 * MM)  # nothing shows how thick the bowl is
    assert categories(simulator, result) == ["mug", "bowl", "other", "can"]
    mug, bowl, _, can = (result.map.objects[score.matches[i]] for i in range(4))
    assert all(item.code is not None for item in (mug, bowl, can))
    assert abs(mug.T_world_object[2, 2]) < 0.1 and bowl.T_world_object[2, 2] < -0.99 and can.stance == "raised"
    assert abs(can.T_world_object[2, 3] - simulator.objects[2].mesh.vertices[:, 2].max()) < 3 * MM


def test_unknown_objects_get_closed_shapes_on_the_support():
    simulator, frames = views("box", "fruit", "tray", "tool", count=6, distance=0.7)
    result = mapped(frames)
    score = assert_each_found_once(simulator, result, 2.5 * MM)
    assert all(error.whole for error in score.shapes.values())
    for item in result.map.objects:
        assert item.category == "other" and -0.6 * MM < item.world_mesh.vertices[:, 2].min() < 3 * MM


def test_one_view_of_an_unknown_object_has_a_far_side():
    simulator, frames = views("fruit", "box")
    score = assert_each_found_once(simulator, mapped(frames), 3 * MM)
    assert min(error.completion for error in score.shapes.values()) > 0.95


def test_the_depth_segmenter_needs_no_masks():
    simulator, frames = views(*FOUR, count=6, pose_noise=2 * MM)
    result = mapped(frames, detector="depth", code_only=True)
    assert_each_found_once(simulator, result, 2.5 * MM)
    assert categories(simulator, result) == list(FOUR)


@pytest.mark.parametrize("with_masks", [True, False])
def test_a_resting_camera_maps_an_object_that_was_not_there_at_first(with_masks):
    before, after = views("mug", count=2)[1][0], views("mug", "can", count=2)[1][0]
    frames = [replace(before if i < 3 else after, time=i / 10) for i in range(40)]
    frames = frames if with_masks else [replace(frame, masks=None) for frame in frames]
    with Slam(Config(mapper_process=False, code_only=True, mapper_delay=5)) as slam:
        for frame in frames:
            slam.process(frame)
        assert [item.category == "mug" for item in slam.map.objects] == [True, False]
