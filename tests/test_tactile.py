import json
import threading

import cv2
import numpy as np
import pytest
import trimesh
from helpers import MM, command, mapped, scored, views
from scipy.ndimage import label
from scipy.spatial.transform import Rotation

from objslam import InputError, TactileSensor, add_touches, run
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import rigid
from objslam.io.sources.ball_presses import BallPresses, read_ball_presses
from objslam.io.sources.images import write_image
from objslam.io.sources.poses import PoseLog, write_poses
from objslam.io.sources.tactile import SETTLING, Tactile, contacts_of, live_frames
from objslam.lab.simulation.finger import Finger, felt
from objslam.lab.training.tactile import calibrate_sensor
from objslam.perception.touch.circles import Circle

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
    assert len(imaged.presses) == 16 and alone - with_images > 0.75 * (alone - with_points) > 0
    assert len(add_touches(tmp_path / "run", tmp_path / "tactile.json").presses) == 16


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
