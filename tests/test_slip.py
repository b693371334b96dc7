import csv

import numpy as np
import pytest
import trimesh
from helpers import MM, command

from objslam import InputError, TactileSensor
from objslam.geometry.meshing import Mesh
from objslam.io.sources.ball_presses import read_loads
from objslam.io.sources.clips import clips_in, slipped_in
from objslam.io.sources.images import write_image
from objslam.io.sources.poses import PoseLog
from objslam.io.sources.tactile import contacts_of
from objslam.lab.simulation.gel import Gel
from objslam.lab.training.tactile import calibrate_simulated
from objslam.perception.touch.feeling import Feeler, Load, with_loads

GRIP, STEP, STILL = 0.5 * MM, 0.12 * MM, 4
WAY = np.array([0.8, -0.6])


def ball(radius):
    sphere = trimesh.creation.icosphere(4, radius)
    return Mesh(np.array(sphere.vertices), np.array(sphere.faces, np.int32))


def onto(gel, radius, depth):
    return gel.aim(ball(radius), np.array([0, 0, radius]), np.array([0.0, 0, 1]), depth)


@pytest.fixture(scope="module", params=[True, False], ids=["markers", "plain"])
def pull(request):
    """A gel, its sensor, and the images, shears and slides of a ball that rests and is then pulled over it."""
    gel = Gel(3, markers=request.param)
    shifts = np.arange(-STILL, 12).clip(0)[:, None] * STEP * WAY
    return (
        gel,
        calibrate_simulated(gel),
        *zip(*gel.drag(ball(0.008), onto(gel, 0.008, 0.8 * MM), shifts, GRIP), strict=True),
    )


def test_slip_is_noticed_within_three_frames_and_not_while_the_gel_follows(pull):
    _, sensor, images, _, slid = pull
    noticed, onset = [each.slip > 0.5 for each in map(Feeler(sensor).feel, images)], slid.index(True)
    assert not any(noticed[:onset]) and all(noticed[onset + 2 :])


def test_the_shear_follows_the_pull_and_all_reads_zero_once_nothing_touches(pull):
    gel, sensor, images, shears, _ = pull
    feeler = Feeler(sensor)
    feelings = [feeler.feel(image) for image in images]
    assert np.linalg.norm(feelings[STILL].drag) < 0.15 * GRIP and feelings[STILL].normal.max() > 0.6 * MM
    assert np.linalg.norm(feelings[-1].drag - shears[-1]) < 0.5 * GRIP and feelings[-1].force is None
    free = feeler.feel(gel.photograph(brightness=1.03))
    assert not free.normal.any() and not free.shear.any() and not free.drag.any() and free.slip == 0


def test_a_stream_gives_a_contact_as_soon_as_it_slips(pull):
    _, sensor, images, _, slid = pull
    log = PoseLog("", np.arange(len(images)) / 30, [np.eye(4)] * len(images))
    contacts = list(contacts_of(sensor, zip(log.times, images, strict=True), log, np.eye(4)))
    assert len(slipping := [each for each in contacts if each.slip > 0.5]) == 1
    assert 0 <= round(30 * slipping[0].time) - slid.index(True) <= 4
    stuck = contacts_of(sensor, zip(log.times, images[: slid.index(True)], strict=False), log, np.eye(4))
    assert [each.slip < 0.5 for each in stuck] == [True]


def test_the_command_tells_the_clips_that_slip(pull, tmp_path):
    gel, _, images, _, slid = pull
    held = images[: slid.index(True)]
    dropped = [*images[:STILL], *(gel.photograph() for _ in range(4))]
    for name, clip in {"held, firmly": held + held[::-1], "=slid": images, "dropped": dropped}.items():
        (tmp_path / "clips" / name).mkdir(parents=True)
        for index, image in enumerate(clip):
            write_image(tmp_path / "clips" / name / f"frame_{index}.png", image)
    write_image(tmp_path / "blank.png", gel.photograph())
    command("touch", "slip", tmp_path / "clips", "--out", tmp_path / "slip.csv", "--background", tmp_path / "blank.png")
    rows = list(csv.reader((tmp_path / "slip.csv").read_text().splitlines()))
    assert rows == [["clip", "slipped"], ["'=slid", "1"], ["dropped", "1"], ["held, firmly", "0"]]
    assert [slipped_in(clip) for clip in clips_in(tmp_path / "clips")] == [True, True, False]
    with pytest.raises(InputError, match="holds no clips"):
        clips_in(tmp_path / "clips/dropped")
    with pytest.raises(InputError, match="no image named dropped"):
        slipped_in(tmp_path / "clips/dropped", tmp_path)


def test_a_few_known_loads_give_newtons(tmp_path):
    gel, rows = Gel(3, markers=True), ["Image;Normal (g);shear [N]"]
    calibrate_simulated(gel).save(tmp_path / "sensor")

    def loaded(radius, depth, drag):
        """By Hertz and Mindlin, for a gel of 0.3 MPa."""
        ((image, _, _),) = gel.drag(ball(radius), onto(gel, radius, depth), [drag * WAY], GRIP)
        across = np.sqrt(depth / (1 / radius + 1 / gel.radius))
        return image, 4 / 3 * 3e5 * across * depth, 4 / 3 * 3e5 * across * drag

    for index, (depth, drag) in enumerate([(0.4, 0), (0.7, 0.3), (1.0, 0.45)]):
        image, normal, shear = loaded(0.005, depth * MM, drag * MM)
        write_image(tmp_path / f"{index}.png", image)
        rows.append(f"{index}.png;{normal / 9.81e-3:.1f};{shear:.3f}".replace(".", ",").replace(",png", ".png"))
    (tmp_path / "loads.csv").write_text("\n".join(rows))
    command("touch", "weigh", tmp_path / "loads.csv", "--sensor", tmp_path / "sensor", "--out", tmp_path / "weighed")
    sensor, (image, normal, shear) = TactileSensor.load(tmp_path / "weighed"), loaded(0.007, 0.8 * MM, 0.35 * MM)
    force = Feeler(sensor).feel(image).force
    assert -force[2] == pytest.approx(normal, rel=0.2) and np.linalg.norm(force[:2] - shear * WAY) < 0.6 * shear
    assert not Feeler(sensor).feel(gel.photograph()).force.any()
    loads = read_loads(tmp_path / "loads.csv")
    for wrong, cause in ((loads[:2], "3 different loads"), ([*loads, Load("x", gel.photograph(), 1)], "no contact")):
        with pytest.raises(InputError, match=cause):
            with_loads(sensor, wrong)


def test_real_lifts_that_fail_are_told_from_those_that_hold(real):
    folder = real / "touch/slip_lift"
    labels = dict(csv.reader((folder / "labels.csv").read_text().splitlines()))
    found, true = np.array(
        [(slipped_in(clip, folder / "background.jpg"), labels[clip.name] == "1") for clip in clips_in(folder / "clips")]
    ).T
    assert 2 * (found & true).sum() / (found.sum() + true.sum()) >= 0.9
