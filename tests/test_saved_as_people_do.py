"""Rough files give the clean result or name the cause; and seeded properties of the readers and writers."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from objslam import Config, Contact, InputError, open_recording
from objslam.geometry.transforms import rigid
from objslam.io.sources import bop
from objslam.io.sources.images import read_colour, read_masks
from objslam.io.sources.intrinsics import read_intrinsics
from objslam.io.sources.poses import read_poses, write_poses
from objslam.io.sources.tables import MAX_ROWS
from objslam.io.sources.touches import read_touches, write_touches

K = [[600.5, 0, 320], [0, 610, 240], [0, 0, 1]]
ROS = "image_width: 640\nimage_height: 480\ncamera_matrix:\n  rows: 3\n  data: [600.5, 0, 320, 0, 610, 240, 0, 0, 1]\n"


def same(source, frames):
    for found, frame in zip(open_recording(source), frames, strict=True):
        assert (found.colour == frame.colour).all() and np.allclose(found.depth, frame.depth, atol=1e-4)
        assert (found.masks.labels == frame.masks.labels).all() and found.masks.categories == frame.masks.categories


def test_other_names_and_strays(posed, source):
    for folder, role in (("rgb", "color"), ("depth", "depth"), ("masks", "mask")):
        for path in list((source / folder).iterdir()):
            suffix = path.suffix.upper() if path.suffix == ".png" else path.suffix
            path.rename(path.with_name(f"frame-{[1, 2, 10][int(path.stem)]}.{role}{suffix}"))
        (source / folder / ".DS_Store").write_bytes(b"\0")
        (source / folder / "._frame-1.png").write_bytes(b"\0")
    (source / "rgb").rename(source / "Color")
    same(source.rename(source.with_name("мой стол 1")), posed[1])


@pytest.mark.parametrize("suffix", [".npy", ".tiff"])
def test_float_depth_with_nan(suffix, posed, source):
    def save(scale):
        for index, frame in enumerate(posed[1]):
            path, depth = source / f"depth/{index:06d}{suffix}", np.where(frame.depth > 0, scale * frame.depth, np.nan)
            np.save(path, depth) if suffix == ".npy" else cv2.imwrite(path, depth)
            path.with_suffix(".png").unlink(missing_ok=True)

    save(1)
    same(source, posed[1])
    save(1000)
    with pytest.raises(InputError, match="millimetres"):
        open_recording(source)


@pytest.mark.parametrize("mode", ["RGBA", "L", "P", "1"])
def test_image_modes(mode, tmp_path):
    mask = np.kron(np.eye(2, dtype=np.uint8), np.full((4, 4), 255, np.uint8))
    Image.fromarray(mask).convert(mode).save(tmp_path / "a.png")
    assert (read_colour(tmp_path / "a.png") == mask[..., None]).all()
    assert ((read_masks(tmp_path / "a.png").labels > 0) == (mask > 0)).all()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps({"width": 640, "height": 480, "intrinsic_matrix": np.ravel(K, "F").tolist()})),
        ("a.yaml", ROS),
        ("echo.txt", "height: 480\nwidth: 640\nD: [0.0, 0.0]\nK: [600.5, 0, 320, 0, 610, 240, 0, 0, 1]\n---\n"),
        ("a.csv", "\ufeff# K: the camera\r\n600,5;0;320\r\n\r\n0;610;240\r\n0;0;1\r\n"),
    ],
)
def test_intrinsics_files(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    assert read_intrinsics(tmp_path / name).K.tolist() == K


def test_a_calibrations_distortion_is_undone_and_its_size_is_checked(posed, source):
    (source / "cam_K.txt").unlink()
    (source / "camera_info.yaml").write_text(ROS + "distortion_coefficients:\n  data: [-0.1, 0, 0, 0, 0]\n")
    recording, raw = open_recording(source), posed[1][0]
    frame = next(iter(recording))
    assert frame.depth[240, 620] == pytest.approx(raw.depth[240, round(320 + 300 * (1 - 0.1 * (300 / 600.5) ** 2))])
    assert (recording.as_saved(frame.masks.labels) == raw.masks.labels).mean() > 0.998
    (source / "camera_info.yaml").write_text(ROS.replace("640", "848"))
    with pytest.raises(InputError, match="848"):
        open_recording(source)


def test_settings_may_have_comments_and_a_misspelt_key_gets_a_suggestion(tmp_path):
    (path := tmp_path / "c.json").write_bytes(
        '\ufeff// mine\r\n{\r\n\t"models": "a//b#c,]", # why\r\n"window": 4,\r\n}'.encode()
    )
    assert (Config.load(path).window, str(Config.load(path).models)) == (4, "a/b#c,]")
    path.write_text('{"depht_noise": 1}')
    with pytest.raises(InputError, match="did you mean depth_noise"):
        Config.load(path)


def test_a_settings_value_may_be_in_any_case(tmp_path):
    typed = {"detector": "MaskRCNN", "mesh_unit": "MM ", "pose_proposals": "Grid", "gripper": "Robotiq-2F-85"}
    (path := tmp_path / "c.json").write_text(json.dumps(typed | {"models": "My/Meshes"}))
    assert Config.load(path) == Config(
        detector="maskrcnn", mesh_unit="mm", pose_proposals="grid", gripper="robotiq-2f-85", models="My/Meshes"
    )


def test_limits_are_refused(tmp_path):
    Image.new("1", (5000, 10)).save(tmp_path / "wide.png")
    cv2.imwrite(tmp_path / "many.png", np.arange(400, dtype=np.uint16).reshape(20, 20).repeat(8, 0).repeat(8, 1))
    (tmp_path / "long.csv").write_text("time,x,y,z\n" + "0,0,0,0\n" * (MAX_ROWS + 1))
    for reader, name, cause in [
        (read_colour, "wide.png", "4096"),
        (read_masks, "many.png", "255"),
        (read_touches, "long.csv", "rows"),
    ]:
        with pytest.raises(InputError, match=cause):
            reader(tmp_path / name)


@pytest.mark.parametrize("seed", range(12))
def test_what_is_written_is_read_back_however_it_is_then_saved(seed, tmp_path):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.uniform(0.01, 1, 5))
    poses = np.array([rigid(R, rng.uniform(-2, 2, 3)) for R in Rotation.random(5, rng=rng).as_matrix()])
    contacts = [Contact(time, T[:3, 3] + rng.normal(0, 0.003, (4, 3))) for time, T in zip(times, poses, strict=True)]
    write_poses(tmp_path / "poses", times, poses)
    write_touches(tmp_path / "touches", contacts)
    bop.write_results(tmp_path / "results", [bop.Row(1, 2, 3, 0.5, T) for T in poses])
    for name, separator in {"poses": " ", "touches": ",", "results": ","}.items():
        lines = (tmp_path / name).read_text().replace(separator, rng.choice([",", ";", "\t"])).splitlines()
        lines.insert(rng.integers(len(lines)), rng.choice(["", "# a note"]))
        (tmp_path / name).write_bytes((rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join(lines)).encode())
    assert np.allclose(read_poses(tmp_path / "poses").poses, poses, atol=1e-5)
    assert np.allclose([x.points for x in read_touches(tmp_path / "touches")], [x.points for x in contacts], atol=1e-6)
    assert np.allclose([x.T_camera_mesh for x in bop.read_results(tmp_path / "results")], poses, atol=1e-6)
