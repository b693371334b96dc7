import json
import shutil
import tarfile
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import trimesh
from helpers import MM, ROOT, command, mapped, scored, views
from scipy.ndimage import label
from scipy.spatial.transform import Rotation

from objslam import InputError, TactileSensor, add_touches, run
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import rigid
from objslam.io.sources.ball_presses import BallPresses, read_ball_presses, read_tactile
from objslam.io.sources.images import read_colour, write_image
from objslam.io.sources.poses import PoseLog, write_poses
from objslam.io.sources.tactile import SETTLING, Tactile, contacts_of, live_frames
from objslam.lab.simulation.finger import Finger, felt
from objslam.lab.simulation.gel import Gel
from objslam.lab.training.tactile import calibrate_simulated
from objslam.perception.touch.calibration import Calibration, calibrate_sensor
from objslam.perception.touch.circles import Circle
from objslam.perception.touch.feeling import Feeler
from objslam.perception.touch.lighting import Response
from objslam.perception.touch.one_sided import OneSided
from objslam.perception.touch.shading import integrate

MICRON = 1e-6
DOWN = np.array([0.0, 0.0, -1.0])


def as_mesh(shape):
    return Mesh(np.array(shape.vertices), np.array(shape.faces, np.int32))


def cube(*degrees):
    return as_mesh(
        trimesh.creation.box([0.03] * 3, rigid(Rotation.from_euler("xy", degrees, degrees=True).as_matrix()))
    )


def pressed(gel, mesh):
    lowest = mesh.vertices[mesh.vertices[:, 2] < mesh.vertices[:, 2].min() + 1e-6].mean(axis=0)
    return gel.aim(mesh, lowest, DOWN, 0.6 * MM)


PAIR = as_mesh(sum(trimesh.creation.icosphere(4, 0.002).apply_translation([x, 0, 0]) for x in (-0.003, 0.003)))


@pytest.mark.parametrize(
    ("mesh", "contacts"),
    [(cube(0, 0), 1), (cube(45, 0), 1), (cube(45, 35), 1), (PAIR, 2)],
    ids=["face", "edge", "corner", "two"],
)
def test_shapes_that_are_not_one_ball_come_out_right(mesh, contacts, tactile_sensor):
    gel, sensor = tactile_sensor
    truth = gel.imprint(mesh, pressed(gel, mesh))
    found = sensor.imprint(gel.photograph(truth.depth, 1.04))
    assert np.abs(found.depth - truth.depth)[truth.contact].mean() < 78 * MICRON
    assert label(found.contact)[1] == contacts


def test_noise_and_drift_are_no_contact(tactile_sensor):
    gel, sensor = tactile_sensor
    assert not any(sensor.imprint(gel.photograph(0.0, x)).depth.any() for x in np.linspace(0.95, 1.05, 11))


def test_the_background_follows_a_stain_and_a_slide_gives_a_trail(tactile_sensor, tmp_path):
    gel, calibrated = tactile_sensor
    calibrated.save(tmp_path / "sensor")
    sensor, blank, face = TactileSensor.load(tmp_path / "sensor"), gel.photograph(), cube(0, 0)
    stain = np.linspace(-1, 1, 240)[:, None] * [14, -10, 0]
    fading = [(i / 30, (blank + stain * min(i / 800, 1)).astype(np.uint8)) for i in range(1000)]
    assert calibrated.imprint(fading[-1][1]).contact.any()
    assert not list(contacts_of(sensor, fading, PoseLog("", np.arange(1000) / 30, [np.eye(4)] * 1000), np.eye(4)))

    poses, images = zip(*gel.slide(face, pressed(gel, face), 0.008, 8), strict=True)
    log = PoseLog("", np.arange(8) / 30, poses)
    trail = list(contacts_of(calibrated, zip(log.times, images, strict=True), log, np.eye(4)))
    assert 2 <= len(trail) <= 3
    for contact in trail:
        assert np.abs(contact.points[:, 2] + 0.015).mean() < 0.1 * MM and contact.normals.mean(axis=0) @ DOWN > 0.99


def video(path, images):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 30, images[0].shape[1::-1])
    for image in images:
        writer.write(np.ascontiguousarray(image[..., ::-1]))
    writer.release()
    return path


def test_images_and_video_correct_the_map_as_points_do(tactile_sensor, tmp_path):
    (gel, sensor), (simulator, frames) = tactile_sensor, views("toy", seed=4)
    presses = Finger(simulator, 0).behind(16)
    log, images = felt(gel, simulator.objects[0].mesh, presses)
    sensor.save(tmp_path / "left.sensor")
    (tmp_path / "left").mkdir()
    for index, (_, image) in enumerate(images[:8]):
        write_image(tmp_path / f"left/{index + 5}.png", image)
    video(tmp_path / "right.mkv", [image for _, image in images[8:]])
    np.savetxt(tmp_path / "left/timestamps.txt", log.times[:8])
    np.savetxt(tmp_path / "right.txt", log.times[8:])
    write_poses(tmp_path / "left/poses.txt", log.times, np.array(log.poses))
    fingers = [{"source": "left"}, {"source": "right.mkv", "poses": "left/poses.txt"}]
    (tmp_path / "tactile.json").write_text(json.dumps([each | {"sensor": "left.sensor"} for each in fingers]))
    imaged = run(frames, tmp_path / "run", tactile=tmp_path / "tactile.json")
    alone, with_points, with_images = (
        scored(simulator, x).median("chamfer") for x in (mapped(frames), mapped(frames, presses), imaged)
    )
    # A limb can meet the gel outside the picture, and keep the rest from touching.
    shown = sum(np.abs(sensor.background.change(image)).max() > 12 for _, image in images)
    assert len(imaged.presses) == shown >= 15 and alone - with_images > 0.75 * (alone - with_points) > 0
    assert len(add_touches(tmp_path / "run", tmp_path / "tactile.json").presses) == shown


def test_a_live_sensor_is_turned_upright_and_its_loss_is_an_error(tactile_sensor, tmp_path):
    gel, calibrated = tactile_sensor
    calibrated.save(tmp_path / "sensor")
    press, sensor = gel.ball_presses(0.006, 1)[0], TactileSensor.load(tmp_path / "sensor")
    sideways = [np.rot90(x, -1) for x in [gel.photograph()] * (SETTLING + 1) + [press]]
    frames = live_frames(cv2.VideoCapture(str(video(tmp_path / "a.mkv", sideways))), sensor, "D1", threading.Event())
    assert (next(frames)[1] == press).all()
    with pytest.raises(InputError, match="cable"):
        next(frames)
    (tmp_path / "t.json").write_text('{"sensor": "sensor", "source": "serial:D1", "poses": "udp://127.0.0.1:9"}')
    with pytest.raises(InputError, match="D1: cannot be opened"):
        Tactile(tmp_path / "t.json")


def test_a_py3dcal_data_set_is_unmirrored_and_the_commands_apply_it(tactile_sensor, tmp_path):
    gel, root, rows = tactile_sensor[0], tmp_path / "set", ["img_name,x_mm,y_mm,penetration_depth_mm,x_px,y_px"]
    for name in ("blank_images", "probe_images", "annotations"):
        (root / name).mkdir(parents=True)
    ball, depths = trimesh.creation.icosphere(4, 0.0025), []
    for index, (x, y) in enumerate(np.random.default_rng(0).uniform(-0.004, 0.004, (12, 2))):
        z = 0.0025 - 0.0007 - (x * x + y * y) / (2 * gel.radius)
        depths.append(gel.imprint(as_mesh(ball.copy().apply_translation([x, y, z])), np.eye(4)).depth)
        write_image(root / f"probe_images/{index}.png", gel.photograph(depths[-1])[:, ::-1, ::-1])
        v, u = np.unravel_index(cv2.GaussianBlur(depths[-1][:, ::-1].copy(), (0, 0), 5).argmax(), depths[-1].shape)
        rows.append(f"{index}.png,0,0,0.7,{u},{v}")
    write_image(root / "blank_images/blank.png", gel.photograph()[:, ::-1, ::-1])
    (root / "annotations/annotations.csv").write_text("\n".join(rows))
    (root / "annotations/metadata.json").write_text(json.dumps({"px_per_mm": gel.px_per_mm, "probe_radius_mm": 2.5}))
    assert "µm" in command("touch", "calibrate", root, "--out", tmp_path / "s", "--gel-radius-mm", 1000 * gel.radius)
    command("touch", "depth", root, "--sensor", tmp_path / "s", "--out", tmp_path / "out")
    upright = TactileSensor.load(tmp_path / "s").imprint(gel.photograph(depths[2])).depth
    for found in (np.load(tmp_path / "out/2.npy")[:, ::-1], upright):
        assert np.abs(found - depths[2])[depths[2] > 0.3 * MM].mean() < 78 * MICRON
    assert (tmp_path / "s.jpg").exists() and (tmp_path / "out/contact/2.png").exists()


def test_bad_presses_name_the_cause(tactile_sensor, tmp_path):
    gel = tactile_sensor[0]
    paths, blank = [tmp_path / f"{index}.png" for index in range(8)], gel.photograph()
    balls = dict(zip(paths, gel.ball_presses(0.005, 8), strict=True))
    cases = [
        (BallPresses({path: gel.photograph() for path in paths}, {}, blank, 5, 18), "show no contact"),
        (BallPresses(balls, {}, blank, 1.5, 18), "larger than the 1.5 mm ball"),
        (BallPresses(balls, dict.fromkeys(paths, Circle(99, 99, 50)), blank, 5, 18), "larger than the 5 mm ball"),
    ]
    for presses, cause in cases:
        with pytest.raises(InputError, match=cause):
            calibrate_sensor(presses)
    write_image(paths[0], blank)
    write_image(tmp_path / "background.png", blank[:100])
    with pytest.raises(InputError, match=r"background\.png: is 240x100"):
        read_ball_presses(tmp_path, tmp_path / "background.png", 5, 18)
    with pytest.raises(InputError, match="not a sensor file"):
        TactileSensor.load(paths[0])


@pytest.mark.parametrize(("seed", "markers"), [(21, False), (22, False), (23, True)])
def test_four_presses_are_enough_for_a_new_sensor(seed, markers):
    sensor, errors = calibrate_simulated(gel := Gel(seed, markers), count=4), []
    for mesh in (cube(0, 0), cube(45, 0), cube(45, 35), PAIR):
        truth = gel.imprint(mesh, pressed(gel, mesh))
        errors.append(np.abs(sensor.imprint(gel.photograph(truth.depth)).depth - truth.depth)[truth.contact].mean())
    assert np.mean(errors) < 50 * MICRON


def test_the_background_alone_gives_normals_and_contact_but_no_scale(tactile_sensor, tmp_path):
    (gel, calibrated), mesh = tactile_sensor, as_mesh(trimesh.creation.icosphere(4, 0.007))
    truth = gel.imprint(mesh, pressed(gel, mesh))
    write_image(blank := tmp_path / "blank.png", gel.photograph())
    write_image(press := tmp_path / "press.png", gel.photograph(truth.depth))
    assert "no scale" in command("touch", "calibrate", "--background", blank, "--out", tmp_path / "sensor")
    for out, option in ((tmp_path / "a", ("--sensor", tmp_path / "sensor")), (tmp_path / "b", ("--background", blank))):
        assert "no scale" in command("touch", "depth", press, *option, "--out", out)
        contact, normals = read_colour(out / "contact/press.png")[..., 0] > 0, read_colour(out / "normals/press.png")
        assert (contact & truth.contact).sum() > 0.6 * (contact | truth.contact).sum() and not [*out.glob("*.npy")]
        tilts = [each[truth.contact, :2].ravel() for each in (normals / 127.5 - 1, calibrated.normals(truth))]
        assert np.corrcoef(tilts)[0, 1] > 0.9
    (tmp_path / "t.json").write_text('{"sensor": "sensor", "source": "."}')
    with pytest.raises(InputError, match="no scale"):
        Tactile(tmp_path / "t.json")
    with pytest.raises(InputError, match="no scale"):
        TactileSensor(gel.photograph()).contact(truth, 0.0, np.eye(4))


def test_the_self_check_names_a_dim_third_and_a_wrong_one():
    gel, sphere, images = Gel(5), trimesh.creation.icosphere(4, 0.0025), {}
    for x, y in np.mgrid[-3:4:3, -6:7:6].reshape(2, -1).T * MM:
        at = [x, y, 0.0018 - (x * x + y * y) / (2 * gel.radius)]
        images[Path(f"{x} {y}")] = gel.press(as_mesh(sphere.copy().apply_translation(at)), np.eye(4))

    def calibrated(light, keep=slice(None)):
        dimmed = {path: (image * light).astype(np.uint8) for path, image in list(images.items())[keep]}
        return calibrate_sensor(
            BallPresses(dimmed, {}, (gel.photograph() * light).astype(np.uint8), 5, gel.px_per_mm), gel.radius
        )

    good = calibrated(1)
    assert not good.weaknesses()
    dim = calibrated(np.interp(np.arange(320), [150, 260], [1, 0.3])[:, None, None])
    assert dim.weaknesses()[-1].startswith("The lower third shows") and "upper" not in str(dim.weaknesses())
    assert all(0.7 < each.share < 1.4 for each in dim.checks.values())
    assert calibrated(1, slice(6)).weaknesses() == ["The right third has no press"]
    shallow = {path: x._replace(share=0.5) if x.circle.y > 214 else x for path, x in good.checks.items()}
    assert "In the lower third the ball comes out 50% as deep" in Calibration(good.sensor, shallow).weaknesses()[0]


def test_a_sensor_file_of_version_1_gives_the_depth_that_it_gave(tmp_path):
    """Release 0.2.0 wrote the file, and the depth and contact of the press."""
    with tarfile.open(ROOT / "tests/data/sensor_version_1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    TactileSensor.load(tmp_path / "gel.sensor").save(tmp_path / "again.sensor")
    for name in ("gel.sensor", "again.sensor"):
        sensor = TactileSensor.load(tmp_path / name)
        depth, contact = Feeler(sensor).feel(read_colour(tmp_path / "press.png")).imprint
        assert np.abs(depth / MICRON - cv2.imread(tmp_path / "microns.png", cv2.IMREAD_UNCHANGED)).max() < 1.5
        assert (contact != (read_colour(tmp_path / "contact.png")[..., 0] > 0)).sum() < 5 < contact.sum()
        assert sensor.gel_radius == Gel(7).radius and sensor.px_per_mm == Gel(7).px_per_mm


@pytest.mark.parametrize("size", [(240, 320, 3), (320, 240, 3)], ids=["GelSight Mini", "DIGIT"])
def test_py3dcal_sets_are_read_as_their_sensor_saw_them_even_without_annotations(size, tmp_path):
    seen = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    saved = seen[:, ::-1] if size[0] < size[1] else seen[:, ::-1, ::-1]
    for name in ("blank_images/blank.png", "probe_images/0_X0Y0Z1.png"):
        (tmp_path / name).parent.mkdir()
        write_image(tmp_path / name, saved)
    presses = read_ball_presses(tmp_path, None, 4, 18)
    assert (presses.background == seen).all() and (next(iter(presses.images.values())) == seen).all()
    assert (read_tactile(shutil.copy(tmp_path / name, tmp_path) and tmp_path / Path(name).name) == saved).all()


def test_a_slow_reader_of_a_live_sensor_gets_fresh_frames(tactile_sensor, tmp_path):
    """Each frame carries its number, and all have come by the time that the reader asks for its second."""
    blank, sensor = tactile_sensor[0].photograph(), TactileSensor(tactile_sensor[1].untouched)
    images = [np.vstack([np.full_like(blank[:1], max(k - SETTLING, 0)), blank[1:]]) for k in range(SETTLING + 61)]
    images[: SETTLING + 1] = [blank] * (SETTLING + 1)
    frames = live_frames(cv2.VideoCapture(str(video(tmp_path / "a.mkv", images))), sensor, "D1", threading.Event())
    threads, first = threading.active_count(), next(frames)[1][0, 0, 0]
    while threading.active_count() > threads:
        time.sleep(0.01)
    assert first == 60 or next(frames)[1][0, 0, 0] == 60


def test_a_ball_keeps_its_depth_where_the_lamps_show_only_one_slope():
    y, x = np.indices((160, 120)) - np.array([80, 60])[:, None, None]
    ball = np.float32(10 * np.exp(-(x * x + y * y) / 400))
    along_x, along_y = 0 * ball, np.gradient(ball, axis=0)
    linear = np.tile(np.float32([[0, 0.02, 0], [1, 0, -1]]), (300, 1, 1))
    mend = OneSided(Response(linear, linear, None, np.full((300, 1), 0.1), None), (20, 15), ball.shape)
    plain = integrate(along_x, along_y)
    halved, mended = (each[80, 60] - each[80, [10, 110]].mean() for each in (plain, mend(plain, along_x, along_y)))
    assert halved < 5 and 7.5 < mended < 10
