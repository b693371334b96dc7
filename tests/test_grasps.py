import json
import shutil

import numpy as np
import pytest
from helpers import MM, command, mapped, views

from benchmarks.lift import Solid, lifts
from objslam import Config, Gripper, InputError, Run, Slam, add_touches, export_map
from objslam.geometry.transforms import apply, invert, rigid
from objslam.lab.evaluation.shapes import match
from objslam.lab.simulation.stage import Stage, around, block, can
from objslam.planning.clearance import boxes
from objslam.planning.planner import plan_on_map
from objslam.planning.space import are_free, surroundings


def inside(gripper, grasp, points):
    local, parts = (
        apply(invert(grasp.T_world_gripper), points)[:, None],
        boxes(gripper, grasp.opening, gripper.approach),
    )
    return ((local > parts[:, 0]) & (local < parts[:, 1])).all(axis=2).any()


@pytest.mark.parametrize("gripper", ["panda", "robotiq-2f-85"])
def test_no_grasp_meets_a_true_object_even_one_that_has_no_mask(gripper, table):
    run, everything = Run.load(table[0]), np.vstack([each.mesh.vertices for each in table[1].objects])
    planned = run.grasps(gripper)
    assert sum(bool(each.grasps) for each in planned) >= 2
    for _, grasps, _ in planned:
        assert [x.score for x in grasps] == sorted((x.score for x in grasps), reverse=True)
        assert not any(inside(Config(gripper=gripper).gripper, x, everything) for x in grasps)


def test_the_best_grasp_lifts_the_true_mug_and_a_shifted_one_does_not(table):
    run, solids = Run.load(table[0]), [Solid(table[1].objects[0], None)]
    best = run.grasps()[match([x.world_mesh for x in run.map.objects], [solids[0].mesh])[0]].grasps[0]
    assert lifts(solids, 0, best) == "lifted"
    assert (
        lifts(solids, 0, best._replace(T_world_gripper=best.T_world_gripper @ rigid(None, (0, 0, -0.03)))) == "dropped"
    )


def test_one_view_never_reaches_behind_or_takes_a_guessed_handle():
    simulator, frames = views("cup", distance=0.7)
    result = mapped(frames)
    (mug,), eye = result.map.objects, simulator.poses[0, :3, 3]
    middle = mug.world_mesh.vertices.mean(axis=0)
    free = surroundings(result.keyframes, result.map, 2).free
    assert are_free(free, middle + np.outer([0.2, -0.07], eye - middle), 0).tolist() == [True, False]
    ((_, grasps, _),) = plan_on_map(result.map, result.keyframes, Config(), 30)
    guessed = mug.world_mesh.vertices[mug.surface.sigma > 14 * MM]
    assert grasps and (mug.handle == "guessed") == bool(len(guessed))
    for grasp in grasps:
        corners = apply(grasp.T_world_gripper, boxes(Gripper(), grasp.opening).reshape(-1, 3))
        assert are_free(free, corners, 0).all()
        assert (np.linalg.norm(guessed - grasp.T_world_gripper[:3, 3], axis=1) > 8 * MM).all()


def test_an_object_wider_than_the_gripper_says_so(table):
    run = Run.load(table[0])
    fruit = [x.category not in ("mug", "bowl") for x in run.map.objects].index(True)
    _, grasps, reason = run.grasps(Gripper(opening=0.02))[fruit]
    assert not grasps and "fit between the fingers" in reason
    with pytest.raises(InputError, match="panda or robotiq"):
        run.grasps("pnada")


def test_grasps_are_saved_and_reported_and_go_when_the_map_changes(table, tmp_path):
    folder = shutil.copytree(table[0], tmp_path / "run")
    assert "mug: 3 grasps" in command("grasps", folder, "--count", 3)
    document = json.loads((folder / "grasps.json").read_text())
    assert document["gripper"]["opening"] == 0.08 and len(document["objects"]) == 3
    assert "<h2>Grasps" in (folder / "report.html").read_text()
    add_touches(folder, [])
    assert not (folder / "grasps.json").exists()


def test_a_running_map_gives_a_finished_maps_grasps_from_the_top_of_a_stack_down(tmp_path):
    stage, things = Stage(), [can(0.03, 0.09, (0, 0, 0)), block((0.05, 0.04, 0.04), (0, 0, 0.09))]
    with Slam(Config(mapper_process=False)) as slam:
        for degrees in range(0, 360, 90):
            slam.process(stage.shoot(things, around(degrees, distance=0.7)))
        slam.wait()
        lower, upper = sorted(slam.map.objects, key=lambda item: item.T_world_object[2, 3])
        early, blocked = slam.grasps(upper.id), slam.grasps(lower.id)
        with pytest.raises(InputError, match="not in the map"):
            slam.grasps(99)
        result = slam.finish()
    assert not blocked.grasps and f"carries object {upper.id}" in blocked.reason
    assert early.grasps[0].score > 0.9 * result.grasps(only=upper.id)[0].grasps[0].score > 0.3
    result.save(str(tmp_path / "run"))
    assert len(Run.load(tmp_path / "run").map.objects) == 2 and export_map(result, "glb", tmp_path / "glb").is_file()
    with pytest.raises(InputError, match="overwrite"):
        result.save(tmp_path / "run")
