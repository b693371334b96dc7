import shutil

import cv2
import numpy as np
import pytest
from helpers import MM
from PIL import Image

from objslam import Config, InputError, open_recording
from objslam.io.sources.images import write_image
from objslam.io.sources.intrinsics import read_intrinsics
from objslam.io.sources.poses import read_poses


def test_a_folder_gives_back_the_frames_written_to_it(posed, source):
    for written, read in zip(posed[1], open_recording(source), strict=True):
        assert read.time == pytest.approx(written.time, abs=1e-6) and read.camera == pytest.approx(written.camera)
        assert np.array_equal(read.colour, written.colour) and np.allclose(read.depth, written.depth, atol=1e-6)
        assert np.array_equal(read.masks.labels, written.masks.labels)
        assert read.masks.categories == written.masks.categories
        assert np.allclose(read.T_world_camera, written.T_world_camera, atol=1e-6)


def test_frames_are_in_the_order_of_their_numbers(posed, source):
    for folder in ("rgb", "depth", "masks"):
        for path in list((source / folder).iterdir()):
            path.rename(path.with_stem(("2", "10", "11")[int(path.stem)]))
    assert [files.colour.stem for files in open_recording(source).files] == ["2", "10", "11"]


def test_palette_masks_keep_their_labels(posed, source):
    image = Image.fromarray(posed[1][0].masks.labels).convert("P")
    image.putpalette([0, 0, 0, 200, 0, 0, 0, 200, 0])
    image.save(source / "masks/000000.png")
    assert np.array_equal(next(iter(open_recording(source))).masks.labels, posed[1][0].masks.labels)


def as_tum(frames, path):
    for kind, lag in (("rgb", 0.0), ("depth", -0.008)):
        (path / kind).mkdir(parents=True)
        names = [f"{1305031102 + frame.time + lag:.6f}" for frame in frames]
        (path / f"{kind}.txt").write_text("# timestamp filename\n" + "".join(f"{n} {kind}/{n}.png\n" for n in names))
        for name, frame in zip(names, frames, strict=True):
            write_image(
                path / f"{kind}/{name}.png",
                frame.colour if kind == "rgb" else np.rint(frame.depth * 5000).astype(np.uint16),
            )
    return path


def test_a_tum_sequence_takes_its_camera_from_its_name(posed, tmp_path):
    frames = list(open_recording(as_tum(posed[1], tmp_path / "rgbd_dataset_freiburg2_desk")))
    assert frames[0].camera.fx == 520.9 and frames[0].time == 1305031102 and frames[0].T_world_camera is None
    assert np.allclose(frames[1].depth, posed[1][1].depth, atol=0.2 * MM)
    assert frames[1].timing.depth_offset == pytest.approx(-0.008, abs=1e-5)


def test_a_renamed_tum_sequence_needs_intrinsics(posed, source, tmp_path):
    path = as_tum(posed[1], tmp_path / "desk")
    with pytest.raises(InputError, match="--intrinsics"):
        open_recording(path)
    assert open_recording(path, intrinsics=source / "cam_K.txt").camera == pytest.approx(posed[0].camera)


def test_poses_are_interpolated_but_not_invented(tmp_path):
    (tmp_path / "poses.txt").write_text("0 0 0 0 0 0 0 1\n0.2 1 0 0 0 0 0.7071068 0.7071068\n5 1 0 0 0 0 0 1\n")
    log = read_poses(tmp_path / "poses.txt")
    assert log.at(0.1)[0] == pytest.approx([0.7071068, -0.7071068, 0, 0.5])
    assert log.at(2.0) is None and log.at(-1.0) is None and log.at(5.002) is not None


@pytest.mark.parametrize(
    "text",
    [
        "600,0,320\r\n0,610,240\r\n0,0,1",
        "\ufeff# K\n[[600. 0 320]\n [0 610 240]\n\n [0 0 1]]",
        "6e2;0;320;0;610;240;0;0;1",
    ],
)
def test_intrinsics_as_people_type_them(text, tmp_path):
    (tmp_path / "K.txt").write_bytes(text.encode())
    assert read_intrinsics(tmp_path / "K.txt").K.tolist() == [[600, 0, 320], [0, 610, 240], [0, 0, 1]]


def rewrite(path, change):
    for each in sorted(path.parent.glob(path.name)):
        cv2.imwrite(str(each), change(cv2.imread(str(each), cv2.IMREAD_UNCHANGED)))


FAULTS = {
    r"cam_K\.txt: No such file": lambda s: (s / "cam_K.txt").unlink(),
    r"cam_K\.txt: holds 4 numbers": lambda s: (s / "cam_K.txt").write_text("600 600 320 240"),
    r"cam_K\.txt: not a pinhole": lambda s: (s / "cam_K.txt").write_text("600 0 0\n0 600 0\n320 240 1"),
    r"cam_K\.txt: focal length": lambda s: (s / "cam_K.txt").write_text("1200 0 640\n0 1200 480\n0 0 1"),
    r"rgb: no colour images": lambda s: shutil.rmtree(s / "rgb"),
    r"000001\.png: missing its depth": lambda s: (s / "depth/000001.png").unlink(),
    r"000001\.png: is 320x240": lambda s: rewrite(s / "rgb/000001.png", lambda image: image[::2, ::2]),
    r"000000\.png: a 8-bit": lambda s: rewrite(s / "depth/*", lambda image: (image // 8).astype(np.uint8)),
    r"000000\.png: .*--depth-unit": lambda s: rewrite(s / "depth/*", lambda image: image * 10),
    r"000001\.json: cannot be read": lambda s: (s / "masks/000001.json").write_text("[1, 2]"),
    r"poses\.txt: lines have 7": lambda s: (s / "poses.txt").write_text("0 0 0 0 0 0 1"),
    r"poses\.txt: line 1: 'x'": lambda s: (s / "poses.txt").write_text("0 x 0 0 0 0 0 1"),
    r"poses\.txt: .*millimetres": lambda s: (s / "poses.txt").write_text("0 400 0 300 0 0 0 1"),
    r"poses\.txt: .*unit length": lambda s: (s / "poses.txt").write_text("0 0 0 0 1 2 3 4"),
    r"poses\.txt: .*does not tell": lambda s: (s / "poses.txt").write_text("t x y z w x y z\n0 0 0 0 1 0 0 0"),
    r"poses\.txt: line 2: '#N/A'": lambda s: (s / "poses.txt").write_text("0 0 0 0 0 0 0 1\n#N/A 0 0 0 0 0 0 1"),
    r"poses\.txt: .*one clock": lambda s: (s / "poses.txt").write_text("1700000000 0 0 0 0 0 0 1"),
    r"timestamps\.txt: has 2 lines": lambda s: (s / "timestamps.txt").write_text("0\n1\n"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_source_gets_one_line_with_the_file_and_the_cure(message, source):
    FAULTS[message](source)
    with pytest.raises(InputError, match=message) as caught:
        list(open_recording(source))
    assert "\n" not in str(caught.value) and "; " in str(caught.value)


def test_a_stated_depth_unit_is_used(posed, source):
    rewrite(source / "depth/*", lambda image: image * 10)
    assert np.allclose(next(iter(open_recording(source, depth_unit=1e-4))).depth, posed[1][0].depth, atol=1e-6)


@pytest.mark.parametrize(("text", "cause"), [('{"windw": 2}', "windw"), ('{"window": 0}', "window"), ("a: 1", "JSON")])
def test_a_bad_config_names_the_cause(text, cause, tmp_path):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        Config.load(tmp_path / "config.json")
