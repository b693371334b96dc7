"""Shelves, stacks and flat things; what the map says of the background, and of masks that it did not use."""

import json
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from helpers import MM, at, command, mapped

from objslam import Config, Contact, InputError, Masks, ObjectMap, SensorModel, Slam, Space, run
from objslam.geometry.depth import cleaned
from objslam.geometry.transforms import apply, exp
from objslam.io.sources.folder import write_folder
from objslam.lab.simulation.stage import FIXTURE, Stage, around, block, can, thing

BOARD = (170, 150, 110)
SHELF = [
    *(block((0.6, 0.3, 0.016), (0, 0, z - 0.016), BOARD, FIXTURE) for z in (0.12, 0.36)),
    *(block((0.016, 0.3, 0.6), (x, 0, 0), BOARD, FIXTURE) for x in (-0.308, 0.308)),
    block((0.632, 0.01, 0.6), (0, 0.155, 0), BOARD, FIXTURE),
]
LOWER, UPPER, BOX = (-0.12, 0, 0.12), (-0.12, 0, 0.36), (0.1, 0.11, 0.12)


@pytest.fixture(scope="module")
def shelf():
    """A can on each of two levels and a box against the back, seen by a robot that is good to half a millimetre."""
    things, stage = (
        [can(0.033, 0.1, LOWER), can(0.03, 0.12, UPPER, (60, 170, 70)), block((0.1, 0.08, 0.1), BOX)],
        Stage(),
    )
    poses = [around(a, (0, 0, z), 0.65, 20) for z in (0.18, 0.42) for a in (-115, -100, -85, -70)]
    errors = np.random.default_rng(0).normal(0, 0.3 * MM, (8, 6)) * np.repeat([2.5, 1], 3)
    frames = [
        replace(stage.shoot(things + SHELF, T), T_world_camera=T @ exp(x)) for T, x in zip(poses, errors, strict=True)
    ]
    return np.array(poses), frames, mapped(frames)


def test_each_level_of_a_shelf_is_a_support(shelf):
    object_map = shelf[2].map
    assert len(object_map.objects) == 3
    for place in (LOWER, UPPER, BOX):
        item = at(object_map, place)
        assert item.rests_on == (0,) and item.carries == ()
        assert object_map.supports[item.support].plane == pytest.approx([0, 0, 1, -place[2]], abs=0.01)
        assert item.world_mesh.vertices[:, 2].min() == pytest.approx(place[2], abs=1.5 * MM)
    assert at(object_map, BOX).world_mesh.vertices[:, 1].max() < 0.15 + 2 * MM


def test_a_shelf_does_not_bend_good_poses(shelf):
    poses, _, result = shelf
    assert not result.robot_disagreement
    assert np.sqrt(((result.poses - poses)[:, :3, 3] ** 2).sum(axis=1).mean()) < 0.7 * MM


def test_poses_that_are_wrong_in_still_views_are_noticed(shelf):
    frames = [replace(x, T_world_camera=x.T_world_camera @ exp(np.array([0, 0, 0.15, 0, 0, 0.08]))) for x in shelf[1]]
    assert mapped(frames, code_only=True).robot_disagreement > 8 * MM


def test_the_background_has_surfaces_free_space_and_unknown_space(shelf, tmp_path):
    shelf[2].map.save(tmp_path)
    T = exp(np.array([0.3, -0.2, 1, 0.5, 0, -1]))
    for background, place in ((ObjectMap.load(tmp_path).background, np.eye(4)), (shelf[2].map.moved(T).background, T)):
        points = [[0.2, -0.05, 0.14], [0.2, -0.05, 0.116], [0.2, 0.3, 0.25], [-0.12, 0.12, 0.5]] @ place[
            :3, :3
        ].T + place[:3, 3]
        assert background.distance(points)[[0, 1, 3]] == pytest.approx([0.02, -0.004, 0.03], abs=3 * MM)
        assert list(background.space(points[:3])) == [Space.FREE, Space.OCCUPIED, Space.UNKNOWN]
    background = shelf[2].map.background
    assert at(shelf[2].map, UPPER).distance(background.points[background.points[:, 2] > 0.37]).min() > 5 * MM


def test_a_stack_says_what_rests_on_what_and_nothing_overlaps():
    book, tin = block((0.2, 0.14, 0.03), (0, 0, 0), (220, 200, 60)), can(0.035, 0.08, (0.03, 0, 0.03))
    brick, stage = block((0.09, 0.05, 0.03), (0.03, 0, 0.11)), Stage()
    object_map = mapped([stage.shoot([book, tin, brick], around(a, elevation=35)) for a in range(0, 360, 60)]).map
    book, tin, brick = (at(object_map, (x, 0, z)) for x, z in ((-0.06, 0), (0.03, 0.06), (0.03, 0.12)))
    assert (book.rests_on, tin.rests_on, brick.rests_on) == ((0,), (book.id,), (tin.id,))
    assert (book.carries, tin.carries, brick.carries) == ((tin.id,), (brick.id,), ())
    assert all(
        one.distance(other.world_mesh.vertices).min() > -2 * MM for one, other in permutations(object_map.objects, 2)
    )


def test_a_guess_gives_way_to_a_neighbour_that_was_measured():
    """From one side, the slab's hidden part would fill the place of the can that stands in its notch."""
    slab = [block((0.06, 0.2, 0.06), (0.06, 0, 0)), block((0.12, 0.05, 0.06), (-0.03, 0.075, 0))]
    slab += [block((0.12, 0.05, 0.06), (-0.03, -0.075, 0))]
    frame = Stage().shoot([*slab, can(0.04, 0.1, (-0.02, 0, 0))], around(0, elevation=25))
    number = next(label for label, name in frame.masks.categories.items() if name == "can")
    labels = np.where(frame.masks.labels == number, 1, 2 * (frame.masks.labels > 0)).astype(np.uint8)
    tin, rest = sorted(
        mapped([replace(frame, masks=Masks(labels, {1: "can", 2: "other"}))]).map.objects, key=lambda x: x.category
    )
    assert replace(rest, cut=None).distance(tin.world_mesh.vertices).min() < -5 * MM
    assert (
        rest.distance(tin.world_mesh.vertices).min() > -2 * MM
        and tin.distance(rest.world_mesh.vertices).min() > -2 * MM
    )


@pytest.mark.parametrize("late", [False, True])
def test_a_thin_thing_on_a_tray_is_an_object_of_its_own(late):
    tray, pen = (
        block((0.2, 0.15, 0.015), (0, 0, 0), (60, 60, 60)),
        block((0.12, 0.015, 0.005), (0, 0, 0.015), (230, 220, 40)),
    )
    stage = Stage()
    object_map = mapped([stage.shoot([tray, *[pen] * (a > 60 or not late)], around(a)) for a in range(0, 300, 50)]).map
    assert len(object_map.objects) == 2
    small = min(object_map.objects, key=lambda item: np.ptp(item.mesh.vertices, axis=0).prod())
    assert np.ptp(small.world_mesh.vertices, axis=0)[:2] == pytest.approx([0.12, 0.015], abs=12 * MM)


def test_with_no_plane_in_sight_an_object_is_still_mapped():
    stage, mug = Stage(), thing("mug", (0, 0, 0))
    frames = [stage.shoot([mug], around(a)) for a in (0, 40, 80)]
    object_map = mapped([replace(x, depth=x.depth * (x.masks.labels > 0)) for x in frames]).map
    (item,) = object_map.objects
    assert not object_map.supports and item.category == "mug" and item.support is None
    assert np.median(np.abs(item.distance(mug.mesh.vertices))) < 2 * MM


@pytest.mark.parametrize("by", ["detector", "user", "detector that sees a robot"])
def test_what_a_detector_misses_in_every_view_is_still_an_object(by):
    stage, missed, frames = Stage(), block((0.06, 0.04, 0.05), (0.02, 0.1, 0)), []
    things = [can(0.03, 0.08, (0, -0.05, 0)), missed, block((0.01, 0.5, 0.1), (-0.15, 0, 0), BOARD, FIXTURE)]
    for degrees in (-60, -20, 20, 60):
        frame = stage.shoot(things, around(degrees))
        (tin,) = (frame.masks.labels == label for label, name in frame.masks.categories.items() if name == "can")
        found = Masks(tin.astype(int), {1: "can"})
        if by != "user":
            found = replace(found, scores={1: 0.9}, passing=(frame.masks.labels > 0) & ~tin & ("robot" in by))
        frames.append(replace(frame, masks=found))
    object_map = mapped(frames).map
    assert len(object_map.objects) == 1 + (by == "detector")
    if by == "detector":
        assert np.median(np.abs(at(object_map, (0.02, 0.1, 0.02)).distance(missed.mesh.vertices))) < 4 * MM
        assert object_map.background.distance([0.02, 0.1, 0.05])[0] > 0.03


def test_the_users_label_stays_on_the_object(tmp_path):
    frame = Stage().shoot([replace(can(0.033, 0.1, (0, 0, 0)), category="tomato soup")], around(0))
    run([frame], tmp_path / "first", Config(mapper_process=False))
    again = run([replace(frame, masks=None)], tmp_path / "again", Config(detector="masks"), resume=tmp_path / "first")
    for object_map in (ObjectMap.load(tmp_path / "first"), again.map):
        assert [(item.label, item.category) for item in object_map.objects] == [("tomato soup", "can")]


def test_each_mask_that_is_not_used_is_reported_with_its_reason(tmp_path):
    frame = Stage().shoot([can(0.033, 0.1, (0.15, 0.1, 0))], around(0))
    labels = 1 * (frame.masks.labels > 0).astype(np.uint8)
    labels[100:104, 50:54], labels[150:190, 60:120] = 2, 3
    write_folder(tmp_path / "in", [replace(frame, masks=Masks(labels, {1: "can", 3: "coaster"}))])
    printed = command("run", tmp_path / "in", "--out", tmp_path / "out", "--workspace", -1, -1, -1, 0.1, 1, 1)
    unused = json.loads((tmp_path / "out/stats.json").read_text())["unused_masks"]
    assert [(each["label"], each["category"]) for each in unused] == [(1, "can"), (2, None), (3, "coaster")]
    for each, words in zip(unused, ("workspace", "too small", "surface around it"), strict=True):
        assert words in each["reason"] and each["reason"] in printed


def test_a_mask_on_one_frame_between_keyframes_is_used():
    stage, tin = Stage(), can(0.033, 0.1, (0, 0, 0))
    frames = [stage.shoot([tin], around(0), rate=30) for _ in range(6)]
    frames = [x if i == 3 else replace(x, masks=Masks(0 * x.masks.labels)) for i, x in enumerate(frames)]
    assert len(mapped(frames, code_only=True).map.objects) == 1


def test_without_poses_the_world_does_not_jump(scan):
    with Slam(Config(mapper_process=False, code_only=True, mapper_delay=3)) as slam:
        running = np.array([slam.process(frame) for frame in scan[1][:16]])
        assert np.abs(slam.finish().poses - running).max() < 3 * MM


def test_a_press_that_met_nothing_is_not_adopted_by_a_later_object():
    stage = Stage()
    with Slam(Config(mapper_process=False, mapper_delay=0)) as slam:
        slam.process(stage.shoot([], around(0)))
        slam.add_contact(Contact(0.1, np.array([[0.033, 0, 0.05]])))
        for degrees in (0, 30, 60):
            slam.process(stage.shoot([can(0.033, 0.1, (0, 0, 0))] * bool(degrees), around(degrees)))
        slam.add_contact(Contact(0.5, np.array([[-0.033, 0, 0.05]])))
        result = slam.finish()
    assert [press.object_id for press in result.presses] == [None, result.map.objects[0].id]


@pytest.mark.parametrize("noise", [0.005, 0.012])
def test_a_sensors_noise_is_measured(noise):
    camera, rng = Stage()._simulator.camera, np.random.default_rng(0)
    depth = np.linspace(0.9, 0.5, camera.height)[:, None] ** -1 * 0.45 * np.ones(camera.width)
    depth = depth + SensorModel(noise=noise).sigma(depth) * rng.standard_normal(depth.shape)
    assert SensorModel().measured_noise(depth, camera) == pytest.approx(noise, rel=0.1)


def test_cracks_in_registered_depth_are_mended_and_holes_are_not():
    depth = np.full((64, 64), 0.5, np.float32)
    depth[5::6], depth[:, 5::6], depth[20:30, 20:30] = 0, 0, 0
    mended = cleaned(depth, 4.0)
    assert not mended[21:29, 21:29].any() and (mended[32:-1, 1:-1] == 0.5).all()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: "[" * 100_000, "not a whole map"),
        (lambda text: text.replace('"id": 1', '"id": "1"'), "id is wrong"),
        (lambda text: text.replace('"id": 2', '"id": 1'), "one id"),
        (lambda text: text.replace('"support": 0', '"support": 7'), "support"),
        (lambda text: text.replace('"background.safetensors"', '"../other"'), "outside"),
    ],
)
def test_a_damaged_map_names_the_cause(change, cause, saved):
    path = saved[0] / "map.json"
    path.write_text(change(path.read_text()))
    with pytest.raises(InputError, match=cause):
        ObjectMap.load(saved[0])


def test_clearance_counts_objects_the_background_and_unknown_space(shelf):
    object_map = shelf[2].map.moved(T := exp(np.array([0.3, -0.2, 1, 0.1, 0.2, 0.3])))
    tin, top = at(shelf[2].map, LOWER), np.add(LOWER, (0, 0, 0.1))

    def clearance(*points, **options):
        return object_map.clearance(apply(T, np.array(points, float)), **options)

    solids = np.vstack([each.mesh.vertices for each in (can(0.033, 0.1, LOWER), block((0.1, 0.08, 0.1), BOX), *SHELF)])
    assert clearance(*solids).max() < 3 * MM and clearance((0, 0, -0.05), (0, 0.3, 0.2), (5, 5, 5)).max() < 0
    over_board, away = clearance((0.05, -0.08, 0.128), (0.05, -0.08, 0.14), gradients=True)
    assert over_board == pytest.approx([0.008, 0.02], abs=2 * MM) and (away @ T[:3, 2]).min() > 0.9
    assert (
        0.015 < clearance(np.add(top, (0, -0.02, 0.03)))[0] < 0.031 and clearance((0, 0.3, 0.2), unknown=False) > 0.05
    )
    inside = top - (0, 0.01, 0.03)
    assert clearance(inside) < 0 < clearance(inside, without=[tin.id])
    assert clearance(np.subtract(LOWER, (0, 0, 0.006)), without=[tin.id]) < 3 * MM
    for points, without in (([[0, 0]], ()), ([[0, np.nan, 0]], ()), ([[0, 0, 0]], [99])):
        with pytest.raises(InputError):
            object_map.clearance(points, without)
