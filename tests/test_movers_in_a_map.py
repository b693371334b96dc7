"""Objects of a running map that are pushed or carried before a camera."""

from dataclasses import replace

import numpy as np
import trimesh
from helpers import MM, at

from objslam import Config, Run, SensorModel, Slam, run
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import about_z, apply, exp, rigid
from objslam.io.sources.poses import read_poses
from objslam.lab.simulation.scene import TrueObject
from objslam.lab.simulation.stage import FIXTURE, Stage, around, block, thing

QUICK = Config(mapper_process=False, code_only=True)
BYSTANDER, VIEW = block((0.05, 0.05, 0.06), (0.05, -0.16, 0), (200, 200, 200)), around(0)
FIXED = SensorModel("side", "fixed")


def error(item, truth):
    return np.median(np.abs(item.distance(truth.mesh.vertices)))


def the(object_map, number):
    return next(item for item in object_map.objects if item.id == number)


def test_a_pushed_object_keeps_its_id_and_is_followed_on_the_way():
    stage, mug, rod = (
        Stage(320),
        thing("mug", (0, 0, 0)),
        block((0.02, 0.2, 0.02), (0, -0.15, 0.065), (40, 40, 40), FIXTURE),
    )
    steps, motions = np.r_[np.zeros(12), np.arange(20), np.full(10, 19)], []
    with Slam(QUICK) as slam:
        for step in steps:
            T = rigid(None, (0, 0.006 * step, 0)) @ about_z(0.02 * step)
            slam.process(stage.shoot([mug.moved(T), BYSTANDER, *[rod.moved(T)] * bool(0 < step < 19)], VIEW, rate=15))
            if slam.map.objects:
                item = at(slam.map, apply(T, np.array([0, 0, 0.04])))
                motions.append(item.motion)
                assert len(slam.map.objects) == 2 and (item.motion == "at rest" or error(item, mug.moved(T)) < 2.5 * MM)
        result = slam.finish()
    assert motions.count("free") > 20 and len(result.map.objects) == 2 and np.abs(result.poses - VIEW).max() < 2 * MM
    item = the(result.map, item.id)
    assert item.motion == "at rest" and item.rests_on == (0,) and error(item, mug.moved(T)) < 1.5 * MM
    assert [each.kind for each in result.events if each.object_id == item.id] == ["added", "moved"]
    assert result.map.clearance(np.array([[0, 0.03, 0.06]]), [item.id], unknown=False)[0] > 0.03


def test_an_object_that_is_carried_out_of_sight_leaves_the_map():
    stage, box = Stage(320), block((0.06, 0.08, 0.07), (0, 0, 0))
    with Slam(QUICK) as slam:
        for step in np.r_[np.zeros(12), 0.3, 1:34]:
            slam.process(
                stage.shoot([box.moved(rigid(None, (0, 0.022 * step, 0.003 * step))), BYSTANDER], VIEW, rate=10)
            )
        result = slam.finish()
    assert len(result.map.objects) == 1 and [each.kind for each in result.events] == ["added", "added", "removed"]


def cap():
    """A block with a hollow under it, which nothing shows while it stands on the table."""
    outline = np.array([[0, 0.025], [0.024, 0.025], [0.028, 0], [0.045, 0], [0.045, 0.05], [0, 0.05]])
    solid = trimesh.creation.revolve(outline, sections=6)
    corners = solid.triangles.reshape(-1, 3)
    return TrueObject(
        "other",
        Mesh(corners, np.arange(len(corners), dtype=np.int32).reshape(-1, 3)),
        0 * corners + [200, 90, 60],
        False,
    )


def test_what_another_camera_sees_of_an_object_in_the_gripper_completes_its_underside(tmp_path):
    wrist, side, item, hollow = Stage(), Stage(sensor=FIXED), cap(), np.array([[0, 0, 0.01]])
    T_side = around(180, (0, 0, 0.12), 0.4, 10)
    with Slam(Config(mapper_process=False, mapper_delay=0)) as slam:
        for degrees in (240, 120, 0):
            slam.process(wrist.shoot([item], around(degrees, distance=0.45)))
        slam.wait()
        (before,) = slam.map.objects
        slam.attach(before.id)
        for share in np.r_[0:1:12j, 1:0:12j]:
            T = rigid(None, (0, 0, 0.13 * min(3 * share, 1))) @ exp(np.array([0, 1.3 * share, 0, 0, 0, 0]))
            slam.process(held := wrist.shoot([item.moved(T)], T @ around(0, distance=0.45)))
            slam.process(replace(side.shoot([item.moved(T)], T_side), time=held.time))
        slam.release(before.id)
        slam.finish().save(tmp_path)
    (after,) = Run.load(tmp_path).map.objects
    assert before.distance(hollow)[0] < 0 and after.id == before.id and after.distance(hollow)[0] > 4 * MM


def test_a_real_bottle_stays_in_the_map_as_it_is_lifted(real, tmp_path):
    scene, places = real / "moved_bottle", []

    def note(slam):
        places.append(slam.map.objects)

    result = run(scene / "input", tmp_path, Config(mapper_process=False), on_frame=note)
    truth, mesh = read_poses(scene / "truth/track.txt").poses, trimesh.load_mesh(scene / "model.ply")
    (bottle,) = result.map.objects
    for index, (item,) in ((40, places[40]), (-1, [bottle])):
        assert item.id == 1 and np.median(np.abs(item.distance(apply(truth[index], mesh.vertices)))) < 10 * MM
