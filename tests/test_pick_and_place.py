import numpy as np
import pytest
from helpers import MM, at, mapped

from objslam import Config, Contact, InputError, Reach, Run, Slam
from objslam.geometry.transforms import apply, invert, rigid
from objslam.lab.simulation.stage import FIXTURE, Stage, around, block, can

TIN, CRATE = can(0.025, 0.08, (0, -0.15, 0)), block((0.12, 0.12, 0.05), (0, 0.02, 0))
SIDES = [((0.01, 0.2, 0.06), (x, 0.25, 0)) for x in (-0.1, 0.1)] + [
    ((0.2, 0.01, 0.06), (0, y, 0)) for y in (0.15, 0.35)
]
TRAY = [block(*side, (90, 160, 90), FIXTURE) for side in SIDES]
DOWN, WRIST = Reach(tilt=0.2), around(0, (0, 0, 0.05), distance=0.4, elevation=40)


def shifted(x, y, z):
    return rigid(None, (x, y, z))


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A saved map, its can, its crate, and the can's best grasp."""
    stage, folder = Stage(), tmp_path_factory.mktemp("scene")
    poses = [around(degrees, (0, 0.07, 0.04), distance=0.85, elevation=60) for degrees in range(0, 360, 90)]
    mapped([stage.shoot([TIN, CRATE, *TRAY], T) for T in poses]).save(folder)
    run = Run.load(folder)
    tin, crate = at(run.map, (0, -0.15, 0.04)).id, at(run.map, (0, 0.02, 0.02)).id
    return run, tin, crate, run.grasps(only=tin, reach=DOWN)[0].grasps[0]


def put_down(placement, grasp):
    return apply(placement.T_world_gripper @ invert(grasp.T_world_gripper), TIN.mesh.vertices)


def test_a_thing_is_placed_on_the_table_on_another_and_in_a_container(scene):
    run, tin, crate, grasp = scene
    tray = np.array([[-0.1, 0.15, -0.01], [0.1, 0.35, 0.1]])
    for on, low, high, bearer in (
        (None, (-0.4, -0.5, 0), (0.4, 0.2, 0.09), 0),
        (crate, (-0.075, -0.055, 0.05), (0.075, 0.095, 0.14), crate),
        (tray, (-0.095, 0.155, 0), (0.095, 0.345, 0.09), 0),
        ((0.2, -0.1, 0), (0.1, -0.2, 0), (0.3, 0, 0.09), 0),
    ):
        places = run.placements(tin, grasp, on, count=3, reach=DOWN)
        assert places and [x.score for x in places] == sorted((x.score for x in places), reverse=True)
        for each in places:
            points = put_down(each, grasp)
            assert (points > low).all() and (points < high).all() and each.on == bearer
            assert points[:, 2].min() < low[2] + 8 * MM and each.tipping > np.radians(8)
            motion = each.T_world_gripper @ invert(grasp.T_world_gripper)
            assert np.allclose(each.T_world_object, motion @ at(run.map, (0, -0.15, 0.04)).T_world_object, atol=1e-5)


def test_nothing_is_placed_on_a_rim_out_of_reach_or_where_no_camera_looked(scene):
    run, tin, crate, grasp = scene
    assert not run.placements(tin, grasp, np.array([[0.09, 0.2, 0.04], [0.11, 0.3, 0.08]]), reach=DOWN)
    assert not run.placements(tin, grasp, crate, reach=Reach(test=lambda T: T[2, 3] < 0.05))
    assert not run.placements(tin, grasp, (3, 3, 0))
    for arguments, cause in (
        ((crate, grasp), "not on object"),
        ((tin, grasp, tin), "another"),
        ((tin, grasp, (1, 2)), "box"),
    ):
        with pytest.raises(InputError, match=cause):
            run.placements(*arguments)


def test_a_path_is_tested_with_what_the_gripper_holds(scene):
    run, tin, crate, grasp = scene
    T, place = grasp.T_world_gripper, run.placements(tin, grasp, crate, reach=DOWN)[0].T_world_gripper
    assert run.check_path([shifted(0, 0, 0.05) @ T, T], grasp.opening).clear
    assert run.check_path([T, shifted(0, 0, 0.08) @ T, shifted(0, 0, 0.03) @ place, place], holding=(tin, grasp)).clear
    # Carried low, the can meets the crate though the gripper passes over it.
    low = [T, shifted(0, 0, 0.02) @ T, shifted(0, 0.17, 0.02) @ T]
    dragged, empty = run.check_path(low, holding=(tin, grasp)), run.check_path(low[1:], grasp.opening)
    assert dragged.blockers.tolist() == [-1, crate] and dragged.rooms[1] < 0 and crate not in empty.blockers
    sunk = run.check_path([shifted(0.2, 0, 0) @ T, shifted(0.2, 0, -0.1) @ T])
    assert sunk.blockers.tolist() == [0] and not sunk.clear
    assert run.check_path([shifted(0.2, 0, 0) @ T, shifted(2, 0, 0) @ T]).unseen.all()
    with pytest.raises(InputError, match="rigid"):
        run.check_path([2 * T])


def test_no_path_is_clear_before_anything_is_mapped():
    with Slam(Config(mapper_process=False)) as slam:
        assert slam.check_path([np.eye(4), shifted(0, 0, 0.1)]).unseen.all()


def picking(fate, heights=(0.03, 0.1, 0.25), wrist=WRIST):
    """`fate` gives the can's true motion for each height of the hand. Returns the verdicts, the run and the can."""
    stage, tin, said = Stage(), can(0.03, 0.1, (0, 0, 0)), []
    with Slam(Config(mapper_process=False)) as slam:
        for T in (around(120), around(240), WRIST, wrist):
            slam.process(stage.shoot([tin], T))
        slam.wait()
        slam.attach(number := slam.map.objects[0].id)
        said.append(slam.held(number))
        for height in heights:
            slam.process(stage.shoot([tin.moved(fate(height))], shifted(0, 0, height) @ wrist))
            said.append(slam.held(number))
        slam.wait()
        carried = slam.map
        slam.release(number)
        slam.process(stage.shoot([tin.moved(fate(heights[-1]))], around(60, (0, 0, 0.15), distance=0.8)))
        return said, carried, slam.finish(), number


def foot(object_map):
    (item,) = object_map.objects
    return item.world_mesh.vertices[:, 2].min()


def test_a_can_that_comes_along_is_held():
    said, carried, _, _ = picking(lambda height: shifted(0, 0, height))
    assert said[0] == "unsure" and said[-2:] == ["held", "held"] and foot(carried) == pytest.approx(0.25, abs=4 * MM)


def test_a_missed_can_is_mapped_once_where_it_stood():
    said, carried, run, number = picking(lambda height: np.eye(4))
    assert said[-1] == "missed" and "held" not in said and abs(foot(carried)) < 3 * MM and abs(foot(run.map)) < 3 * MM
    assert [(each.kind, each.object_id) for each in run.events] == [("added", number), ("missed", number)]
    assert run.map.objects[0].id == number and run.map.objects[0].motion == "at rest"


def test_a_can_that_slides_in_the_hand_is_followed():
    said, carried, _, _ = picking(lambda height: shifted(0, 0, height - 0.025 * (height > 0.2)))
    assert said[-2:] == ["held", "slipped"] and foot(carried) == pytest.approx(0.225, abs=6 * MM)


def test_a_held_can_reports_that_a_gel_on_it_slips():
    stage, tin, said = Stage(), can(0.03, 0.1, (0, 0, 0)), []
    with Slam(Config(mapper_process=False)) as slam:
        for T in (around(120), around(240), WRIST):
            slam.process(stage.shoot([tin], T))
        slam.wait()
        slam.attach(number := slam.map.objects[0].id)
        slam.process(stage.shoot([tin.moved(shifted(0, 0, 0.25))], shifted(0, 0, 0.25) @ WRIST))
        for time, (height, slip) in enumerate([(0.3, 0.1), (0.05, 0.9), (0.3, 0.9), (0.3, 0.9)]):
            slam.add_contact(Contact(time, np.array([[0.03, 0, height]]), slip=slip))
            said.append(slam.held(number))
        assert said == ["held", "held", "slipped", "slipped"]
        assert [(each.kind, each.time) for each in slam.events[1:]] == [("slipped", 2)]


def test_a_dropped_can_keeps_its_id_where_it_lands():
    said, carried, run, number = picking(
        lambda height: shifted(0, 0, height) if height < 0.2 else shifted(-0.1, 0.1, 0)
    )
    assert said[-2:] == ["held", "dropped"] and all(item.motion == "at rest" for item in carried.objects)
    assert [item.id for item in run.map.objects] == [number] and abs(foot(run.map)) < 3 * MM
    with Slam(Config(mapper_process=False)) as slam, pytest.raises(InputError, match="never attached"):
        slam.held(1)
