import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pybullet_data
import pytest
import trimesh
from helpers import MM, at, command, mapped, views

from benchmarks.lift import lifts
from objslam import Config, Gripper, InputError, Reach, Run, Slam, Suction, add_touches, export_map, load_gripper
from objslam.geometry.transforms import apply, invert, rigid
from objslam.lab.evaluation.shapes import match
from objslam.lab.simulation.stage import FIXTURE, Stage, around, block, can

PANDA = Path(pybullet_data.getDataPath(), "franka_panda/panda.urdf")


def inside(gripper, grasp, points):
    local, parts = apply(invert(grasp.T_world_gripper), points)[:, None], gripper.boxes(grasp.opening)
    parts[:, 0, 2] -= gripper.approach
    return ((local > parts[:, 0]) & (local < parts[:, 1])).all(axis=2).any()


def filled(low, high):
    return np.mgrid[tuple(slice(a, b, 0.003) for a, b in zip(low, high, strict=True))].reshape(3, -1).T


def seen(things, *poses):
    stage = Stage()
    return mapped([stage.shoot(things, T) for T in poses])


@pytest.fixture(scope="module")
def crate():
    """A box that is wider than the jaws, and a can."""
    things = [block((0.12, 0.14, 0.05), (0, 0.12, 0)), can(0.025, 0.1, (0, -0.1, 0))]
    run = seen(things, *(around(degrees, distance=0.7) for degrees in (0, 120, 240)))
    return run, at(run.map, (0, 0.12, 0.02)).id, at(run.map, (0, -0.1, 0.05)).id


@pytest.mark.parametrize("gripper", ["panda", "robotiq-2f-85"])
def test_no_grasp_meets_a_true_object_even_one_that_has_no_mask(gripper, table):
    run, everything = Run.load(table[0]), np.vstack([each.mesh.vertices for each in table[1].objects])
    planned = run.grasps(gripper)
    assert sum(bool(each.grasps) for each in planned) >= 2
    for _, grasps, _ in planned:
        assert [x.score for x in grasps] == sorted((x.score for x in grasps), reverse=True)
        assert not any(inside(Config(gripper=gripper).gripper, x, everything) for x in grasps)


def test_the_best_grasp_lifts_the_true_mug_and_a_shifted_one_does_not(table):
    run, mug = Run.load(table[0]), table[1].objects[:1]
    best = run.grasps()[match([x.world_mesh for x in run.map.objects], [mug[0].mesh])[0]].grasps[0]
    assert lifts(mug, 0, best) == "lifted"
    assert lifts(mug, 0, best._replace(T_world_gripper=best.T_world_gripper @ rigid(None, (0, 0, -0.03)))) == "dropped"


def test_one_view_never_reaches_behind_or_takes_a_guessed_handle():
    _, frames = views("cup", distance=0.7)
    result = mapped(frames)
    (mug,), ((_, grasps, _),), (frame,) = result.map.objects, result.grasps(count=30), result.keyframes
    guessed = mug.world_mesh.vertices[mug.surface.sigma > 14 * MM]
    assert grasps and (mug.handle == "guessed") == bool(len(guessed))
    for grasp in grasps:
        corners = apply(grasp.T_world_gripper, Gripper().boxes(grasp.opening).reshape(-1, 3))
        hidden = frame.sight(corners, frame.T_world_camera, aside=0).hidden
        raised = frame.sight(corners + np.array([0, 0, 0.025]), frame.T_world_camera).hidden
        assert not (hidden & raised if grasp.presumed else hidden).any()
        assert (np.linalg.norm(guessed - grasp.T_world_gripper[:3, 3], axis=1) > 8 * MM).all()


def test_a_near_view_gives_a_grasp_whose_palm_leaves_the_picture_but_not_under_a_shelf():
    tin, T = can(0.025, 0.08, (0, 0, 0)), around(0, (0, 0, 0), distance=0.4, elevation=35)
    ((_, grasps, _),) = seen([tin], T).grasps(reach=Reach(tilt=0.3))
    assert grasps and all(each.presumed for each in grasps)
    shelf = [
        block((0.02, 0.6, 0.2), (-0.15, 0, 0), category=FIXTURE),
        block((0.3, 0.6, 0.02), (0, 0, 0.2), category=FIXTURE),
    ]
    (found,) = seen([tin, *shelf], around(0, (0, 0, 0), distance=0.36, elevation=30)).grasps(reach=Reach(tilt=0.3))
    assert not found.grasps and "no camera saw" in found.reason


def test_a_doubtful_grasp_comes_with_the_view_that_settles_it():
    # Only its front and its back fit the jaws, and a peg may hide behind it.
    stage, book = Stage(), block((0.04, 0.16, 0.12), (0, 0, 0))
    thick, reach = Gripper(finger_thickness=0.03, pad_length=0.05, finger_length=0.08), Reach(tilt=0.5)
    with Slam(Config(mapper_process=False)) as slam:
        for degrees in (-25, 25):
            slam.process(stage.shoot([book], around(degrees, distance=0.7, elevation=12)))
        slam.wait()
        doubtful = slam.grasps(number := slam.map.objects[0].id, thick, reach=reach)
        assert not doubtful.grasps and "no camera saw" in doubtful.reason
        slam.process(stage.shoot([book], doubtful.view))
        assert slam.grasps(number, thick, reach=reach).grasps


def test_a_box_wider_than_the_jaws_says_so_and_takes_a_cup_over_its_middle(crate):
    run, box, _ = crate
    (jaws,), (cup,) = run.grasps(only=box), run.grasps("suction", only=box)
    assert not jaws.grasps and jaws.view is None and "mm across as it lies" in jaws.reason
    T = cup.grasps[0].T_world_gripper
    assert np.linalg.norm(T[:3, 3] - (0, 0.12, 0.05)) < 20 * MM and T[2, 2] < -0.99
    assert "flat and wide enough" in run.grasps(Suction(cup_diameter=0.15), only=box)[0].reason


def test_grasps_keep_to_the_limits_on_the_approach(crate):
    run, _, tin = crate
    level = run.grasps(only=tin, reach=Reach((1, 0, -0.3), 0.3))[0].grasps
    assert level and all(each.T_world_gripper[0, 2] > 0.8 and each.score > 0.15 for each in level)
    turned = run.grasps(only=tin, reach=Reach(test=lambda T: T[0, 0] > 0.7))[0].grasps
    assert turned and all(each.T_world_gripper[0, 0] > 0.7 for each in turned)
    assert "limits on the approach" in run.grasps(only=tin, reach=Reach(test=lambda T: False))[0].reason
    from_below = Reach(np.array([0.0, 0.0, 1.0]), 0.05)
    assert "limits on the approach" in run.grasps("suction", only=tin, reach=from_below)[0].reason
    with pytest.raises(InputError, match="radians"):
        Reach(tilt=45)


def test_nothing_is_offered_that_cannot_leave_the_way_it_came():
    bar, beam = block((0.2, 0.03, 0.04), (0, 0, 0)), block((0.04, 0.3, 0.02), (-0.07, 0, 0.07), category=FIXTURE)
    poses = [around(degrees, distance=0.7, elevation=40) for degrees in (0, 90, 180, 270)]
    ((_, free, _),), (caught,) = (seen(x, *poses).grasps(reach=Reach(tilt=0.2)) for x in ([bar], [bar, beam]))
    assert free and not caught.grasps and "cannot leave" in caught.reason


def test_a_thin_wall_that_is_seen_edge_on_is_kept_clear_of():
    wall = block((0.4, 0.004, 0.14), (0, 0.07, 0), category=FIXTURE)
    run = seen([can(0.02, 0.06, (0, 0, 0)), wall], around(0, (0, 0.07, 0.04), distance=0.7, elevation=65))
    ((_, grasps, _),) = run.grasps(count=30)
    assert grasps and not any(inside(Gripper(), x, filled((-0.2, 0.068, 0), (0.2, 0.072, 0.14))) for x in grasps)


def test_a_warning_about_the_poses_comes_with_the_grasps(crate):
    assert not crate[0].grasps()[0].warnings
    assert "26 mm" in replace(crate[0], robot_disagreement=0.026).grasps()[0].warnings[0]


def test_a_gripper_is_measured_on_a_whole_robots_urdf(table, tmp_path):
    hand = load_gripper(PANDA)
    assert hand.link == "panda_hand" and hand.opening == pytest.approx(0.08, abs=MM) and hand.advance == 0
    assert hand.finger_thickness < 0.018 and hand.finger_steps[-1][1] == pytest.approx(0.026, abs=MM)
    assert np.allclose(hand.palm, Gripper().palm, atol=MM)
    assert hand.link_pose[2] + hand.pad_length / 2 == pytest.approx(0.1122, abs=MM)
    command("grasps", table[0], "--gripper", PANDA, "--tilt", 30, "--out", tmp_path / "grasps.json")
    document = json.loads((tmp_path / "grasps.json").read_text())
    downs = [-x["T_world_gripper"][2][2] for each in document["objects"] for x in each["grasps"]]
    assert document["gripper"]["link"] == "panda_hand" and min(downs) > 0.86


def swinging_jaws(mimic=True):
    """Each pad hangs on an arm of 6 cm that swings from 30 degrees to upright."""
    box = '<link name="{}"><collision><origin xyz="0 0 {}"/><geometry><box size="{}"/></geometry></collision></link>'
    text = box.format("palm", -0.03, "0.05 0.06 0.06")
    for side, sign in (("left", 1), ("right", -1)):
        text += box.format(f"{side}_arm", 0.03, "0.02 0.006 0.06") + box.format(side, 0.015, "0.02 0.01 0.03")
        for parent, child, origin, rate in (
            ("palm", f"{side}_arm", f"0 {0.005 * sign} 0", 1),
            (f"{side}_arm", side, "0 0 0.06", -1),
        ):
            follows = f'<mimic joint="left_arm" multiplier="{rate}"/>' * (mimic and child != "left_arm")
            text += f'<joint name="{child}" type="revolute"><parent link="{parent}"/><child link="{child}"/>{follows}'
            text += f'<origin xyz="{origin}"/><axis xyz="{-sign} 0 0"/><limit lower="0" upper="0.5236"/></joint>'
    return f'<robot name="jaws">{text}</robot>'


def test_a_urdfs_collada_meshes_are_found_in_their_package_and_keep_their_unit(tmp_path):
    for folder in ("urdf", "meshes"):
        (tmp_path / "jaws" / folder).mkdir(parents=True)
    text = trimesh.creation.box((2, 1, 3)).export(file_type="dae").decode()
    (tmp_path / "jaws/meshes/pad.dae").write_text(text.replace("<asset>", '<asset><unit name="cm" meter="0.01"/>'))
    (plain := tmp_path / "plain.urdf").write_text(swinging_jaws())
    pad = '<mesh filename="package://jaws/meshes/pad.dae"/>'
    (path := tmp_path / "jaws/urdf/jaws.urdf").write_text(swinging_jaws().replace('<box size="0.02 0.01 0.03"/>', pad))
    assert np.allclose(load_gripper(path).boxes(), load_gripper(plain).boxes(), atol=0.5 * MM)


def test_tips_that_advance_as_they_close_stay_off_the_table(tmp_path):
    (path := tmp_path / "jaws.urdf").write_text(swinging_jaws())
    jaws = load_gripper(path)
    assert (jaws.opening, jaws.advance) == pytest.approx((0.06, 0.06 * (1 - np.cos(0.5236))), abs=0.2 * MM)
    run = seen([block((0.1, 0.02, 0.02), (0, 0, 0))], around(30, distance=0.6), around(210, distance=0.6))
    for tool in (jaws, Config(gripper="robotiq-2f-85").gripper):
        ((_, grasps, _),) = run.grasps(tool)
        assert grasps and not any(
            inside(tool, x._replace(opening=x.width), filled((-0.2, -0.2, -0.004), (0.2, 0.2, 0))) for x in grasps
        )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (swinging_jaws(mimic=False), "mimic"),
        ('<robot name="x"><link name="a"/></robot>', "parallel jaws"),
        ('<robot name="x"><xacro:include filename="a"/></robot>', "xacro"),
        (swinging_jaws().replace('<box size="0.02 0.01 0.03"/>', '<mesh filename="package://p/pad.stl"/>'), "pad.stl"),
        ("", "URDF"),
    ],
)
def test_a_urdf_without_usable_jaws_says_why(text, cause, tmp_path):
    (path := tmp_path / "hand.urdf").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_gripper(path)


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
        assert slam.grasps(lower.id, reach=Reach(disturbing=True)).grasps
        with pytest.raises(InputError, match="not in the map"):
            slam.grasps(99)
        result = slam.finish()
    assert not blocked.grasps and f"carries object {upper.id}" in blocked.reason
    assert early.grasps[0].score > 0.9 * result.grasps(only=upper.id)[0].grasps[0].score > 0.3
    result.save(str(tmp_path / "run"))
    assert len(Run.load(tmp_path / "run").map.objects) == 2 and export_map(result, "glb", tmp_path / "glb").is_file()
    with pytest.raises(InputError, match="overwrite"):
        result.save(tmp_path / "run")
