import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import MM, mapped, scored, views
from scipy.stats import spearmanr

from objslam import Config, Contact, InputError, ObjectMap, Origin, Slam, add_touches
from objslam.geometry.meshing import unit
from objslam.io.sources.touches import read_touches, write_touches
from objslam.lab.evaluation.shapes import distance_to_mesh
from objslam.lab.simulation.finger import Finger
from objslam.lab.simulation.sensor import MIN_INCIDENCE

CLEAN = "time,x,y,z,nx,ny,nz\n1,0.1,0.2,0.03,0,0,1\n1,0.101,0.2,0.03,0,0,1\n2.5,-0.1,0.25,0.05,1,0,0\n"


@pytest.fixture(scope="module")
def pressed():
    simulator, frames = views("mug", "toy", seed=2)
    presses = [press for index in range(2) for press in Finger(simulator, index).behind(20)]
    return simulator, presses, mapped(frames), mapped(frames, presses)


def test_touch_corrects_the_hidden_side(pressed):
    simulator, _, before, after = pressed
    before, after = scored(simulator, before).shapes, scored(simulator, after).shapes
    assert after[0].chamfer < before[0].chamfer and after[0].whole
    assert after[1].chamfer < 0.8 * before[1].chamfer


def test_the_surface_passes_through_the_presses(pressed):
    _, presses, _, after = pressed
    assert np.median(np.abs(after.map.distance(np.vstack([press.points for press in presses])))) < 0.7 * MM
    assert [item.presses for item in after.map.objects] == [20, 20]


def test_vertices_know_their_origin(pressed):
    _, _, before, after = pressed
    for untouched, touched in zip(before.map.objects, after.map.objects, strict=True):
        assert set(untouched.surface.origin) == {Origin.SEEN, Origin.INFERRED}
        assert set(touched.surface.origin) == set(Origin)
        sigma, origin = untouched.surface.sigma, untouched.surface.origin
        assert np.median(sigma[origin == Origin.SEEN]) < np.median(sigma[origin == Origin.INFERRED])


def test_deviations_cover_and_rank_the_true_errors(pressed):
    simulator, _, before, after = pressed
    errors, sigmas = [], []
    for result in (before, after):
        for true, found in scored(simulator, result).matches.items():
            item = result.map.objects[found]
            errors += list(distance_to_mesh(item.world_mesh.vertices[::20], simulator.objects[true].mesh))
            sigmas += list(item.surface.sigma[::20])
    assert 0.88 < np.mean(np.array(errors) < 2 * np.array(sigmas)) < 0.998
    assert spearmanr(errors, sigmas).statistic > 0.4


def test_suggestions_go_for_the_hidden_side(pressed):
    simulator, _, before, _ = pressed
    eye, touches = simulator.poses[0, :3, 3], before.map.suggest_touches(6)
    assert len(touches) == 6 and all(unit(eye - each.point) @ each.normal < MIN_INCIDENCE for each in touches)
    assert all(each.point[2] > 0 and abs(before.map.distance(each.point)[0]) < MM for each in touches)
    assert before.map.suggest_view()[:2, 3] @ eye[:2] < 0


def test_presses_on_the_table_or_in_the_air_are_counted_and_change_nothing(pressed):
    simulator, _, before, _ = pressed
    beside = simulator.objects[0].mesh.vertices.min(axis=0) - [0.004, 0.004, 0]
    strays = [Contact(1.0, beside[None]), Contact(2.0, np.array([[0.0, 0.0, 0.4]]))]
    after = mapped(views("mug", "toy", seed=2)[1], strays)
    assert [press.object_id for press in after.presses] == [None, None]
    for one, other in zip(before.map.objects, after.map.objects, strict=True):
        assert np.array_equal(one.mesh.vertices, other.mesh.vertices)


def test_touch_repairs_an_object_without_depth():
    simulator, frames = views("dark mug", "can")
    presses = Finger(simulator, 0).anywhere(30)
    before, after = (scored(simulator, mapped(frames, contacts)).shapes[0] for contacts in ((), presses))
    assert after.whole and after.chamfer < min(1.5 * MM, before.chamfer)


def test_a_press_reaches_the_running_map(posed):
    simulator, frames = posed
    with Slam(Config(mapper_process=False, mapper_delay=0)) as slam:
        slam.process(frames[0])
        slam.add_contact(Finger(simulator, 0).behind(1)[0])
        for later in (0.01, 0.02):
            slam.process(replace(frames[0], time=later))
        assert {item.category: item.presses for item in slam.map.objects} == {"mug": 1, "other": 0}


def test_a_saved_map_takes_more_presses_once(posed, saved, tmp_path):
    (simulator, _), (folder, before) = posed, saved
    write_touches(tmp_path / "more.csv", Finger(simulator, 1).behind(20))
    for _ in range(2):
        after = add_touches(folder, tmp_path / "more.csv")
        assert json.loads((folder / "stats.json").read_text())["presses"] == 20
    assert scored(simulator, after).shapes[1].chamfer < 0.9 * scored(simulator, before).shapes[1].chamfer
    mugs = [
        next(item for item in each.objects if item.category == "mug") for each in (before.map, ObjectMap.load(folder))
    ]
    assert np.allclose(mugs[0].world_mesh.vertices, mugs[1].world_mesh.vertices, atol=1e-7)
    assert np.allclose(after.poses, before.poses, atol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n\r\n"),
        "\ufeff" + CLEAN.upper(),
        "# from the left finger\n" + CLEAN + ",,,,,,\n",
    ],
)
def test_touch_files_as_people_save_them(text, tmp_path):
    (tmp_path / "touches.csv").write_bytes(text.encode())
    first, second = read_touches(tmp_path / "touches.csv")
    assert (first.time, first.points.tolist()) == (1, [[0.1, 0.2, 0.03], [0.101, 0.2, 0.03]])
    assert (second.time, second.normals.tolist()) == (2.5, [[1, 0, 0]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,x,y\n1,0,0\n", "no column 'z'"),
        ("time,x,y,z,nx\n1,0,0,0,1\n", "no column 'ny'"),
        ("time,x,y,z\n1,0.1,abc,0\n", "line 2: y is 'abc'"),
        ("time,x,y,z\n1,0.1,0.2\n", "line 2: z is ''"),
        ("time,x,y,z\n1,120,35,40\n", "millimetres"),
        ("time,x,y,z,sigma\n1,0.1,0.1,0.1,0.5\n", "millimetres"),
        ("time,x,y,z,object_id\n1,0.1,0.1,0.1,mug\n", "object_id is 'mug'"),
        ("", "no column 'time'"),
    ],
)
def test_a_bad_touch_file_names_the_cause(text, cause, tmp_path):
    (tmp_path / "touches.csv").write_text(text)
    with pytest.raises(InputError, match=f"touches.csv: .*{cause}"):
        read_touches(tmp_path / "touches.csv")
