"""Folders as cameras, renderers, data sets and hands leave them."""

import json
import tracemalloc
from dataclasses import replace

import cv2
import numpy as np
import OpenEXR
import pytest
from scipy.spatial.transform import Rotation

from objslam import Config, InputError, Masks, Robot, open_recording
from objslam.geometry.transforms import exp, invert, rigid
from objslam.io.sources import is_recording, open_folder
from objslam.io.sources.folder import DEPTH_UNIT, write_folder
from objslam.io.sources.hand_eye import HandEye
from objslam.io.sources.images import read_depth, read_masks, write_image
from objslam.io.sources.poses import write_poses


def as_jpeg(quality):
    return lambda x: cv2.imdecode(cv2.imencode(".jpg", x, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_UNCHANGED)


def resized(image):
    return cv2.resize(cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), image.shape[::-1])


SOFTENED = {
    "feathered": lambda x: cv2.GaussianBlur(x, (3, 3), 0),
    "blurred": lambda x: cv2.GaussianBlur(x, (0, 0), 3),
    "resized": resized,
    "good JPEG": as_jpeg(95),
    "poor JPEG": as_jpeg(30),
    "16 bits": lambda x: cv2.GaussianBlur(x.astype(np.uint16) * 257, (0, 0), 2),
    "probabilities": lambda x: (0.9 * x + np.random.default_rng(0).integers(1, 25, x.shape)).astype(np.uint8),
}


@pytest.mark.parametrize("how", SOFTENED)
def test_a_soft_mask_is_one_object(how, posed, tmp_path):
    mug = posed[0].true_labels(0) == 1
    write_image(tmp_path / "a.png", SOFTENED[how](mug.astype(np.uint8) * 255))
    labels = read_masks(tmp_path / "a.png").labels
    assert len(np.unique(labels)) == 2 and ((labels > 0) != mug).sum() < 0.03 * mug.sum()


def test_jpeg_masks_are_found_and_keep_their_category(posed, source):
    for path in (source / "masks").glob("*.png"):
        write_image(path.with_suffix(".jpg"), (posed[0].true_labels(int(path.stem)) == 1).astype(np.uint8) * 255)
        path.with_suffix(".json").write_text('{"255": "mug"}')
        path.unlink()
    masks = next(iter(open_recording(source))).masks
    assert np.array_equal(masks.labels == 255, posed[0].true_labels(0) == 1) and masks.categories == {255: "mug"}


def test_labels_that_run_into_each_other_are_refused_but_thin_ones_are_kept(tmp_path):
    labels = np.zeros((120, 160), np.uint8)
    labels[20:60, 20:60], labels[20:60, 60:100], labels[70:100, 20:60] = 5, 1, 9
    labels[40, 10:110], labels[60:62, 20:60], labels[110, 150] = 3, 2, 7
    write_image(tmp_path / "a.png", labels)
    assert np.array_equal(read_masks(tmp_path / "a.png").labels, labels)
    write_image(tmp_path / "a.png", resized(labels))
    with pytest.raises(InputError, match="blended"):
        read_masks(tmp_path / "a.png")
    write_image(tmp_path / "a.png", np.tile(np.arange(256, dtype=np.uint8), (100, 1)))
    with pytest.raises(InputError, match="photograph"):
        read_masks(tmp_path / "a.png")


def test_the_programs_own_folders_are_neither_doubted_nor_tidied(posed, tmp_path):
    frame, labels = posed[1][0], np.zeros((480, 640), np.uint8)
    labels[:50, :50], labels[50, :50], labels[:50, 50] = 3, 1, 2
    odd = replace(frame, camera=frame.camera._replace(cx=60.0), depth=np.full_like(frame.depth, 0.001))
    write_folder(tmp_path, [replace(odd, masks=Masks(labels)), replace(odd, time=1.0, masks=Masks(0 * labels))])
    first, second = open_folder(tmp_path, DEPTH_UNIT)
    assert np.array_equal(first.masks.labels, labels) and not second.masks.labels.any()
    assert first.camera.cx == 60 and np.allclose(first.depth, 0.001)


@pytest.mark.parametrize(("width", "height"), [(848, 480), (640, 360), (1280, 720), (424, 240)])
def test_intrinsics_of_another_mode_are_refused(width, height, source):
    np.savetxt(source / "cam_K.txt", [[615, 0, width / 2], [0, 615, height / 2], [0, 0, 1]])
    with pytest.raises(InputError, match=f"near {width}x{height}, but these are 640x480"):
        open_recording(source)


def test_a_crop_may_have_its_centre_anywhere_if_its_file_gives_the_size(source):
    (source / "cam_K.txt").unlink()
    document = {"width": 640, "height": 480, "intrinsic_matrix": [615, 0, 0, 0, 615, 0, 500, 100, 1]}
    (source / "intrinsics.json").write_text(json.dumps(document))
    assert open_recording(source).camera.cx == 500


@pytest.mark.parametrize("with_masks", [True, False])
@pytest.mark.parametrize("unit", [0.00025, 0.0002])
def test_depth_in_finer_counts_asks_for_its_unit(unit, with_masks, posed, tmp_path):
    frame = posed[1][0]
    near = frame.depth * 0.39 / np.percentile(frame.depth[frame.depth > 0], 3)
    counted = replace(frame, depth=near.clip(max=4) * 0.001 / unit, masks=frame.masks if with_masks else None)
    write_folder(tmp_path, [counted])
    with pytest.raises(InputError, match="--depth-unit"):
        open_recording(tmp_path).with_detector(Config())
    assert open_recording(tmp_path, depth_unit=unit).with_detector(Config()).detector


def test_a_far_scene_is_mapped_by_settings_that_reach_it(posed, tmp_path):
    write_folder(tmp_path, [replace(posed[1][0], depth=np.full((480, 640), 1.8, np.float32))])
    assert open_recording(tmp_path).with_detector(Config(max_object_range=2.5)).detector == "masks"
    with pytest.raises(InputError, match="max_object_range"):
        open_recording(tmp_path).with_detector(Config())


def test_a_short_range_casts_no_doubt_on_the_unit(source):
    assert open_recording(source).with_detector(Config(max_object_range=0.1)).detector == "masks"


def write_exr(path, channels):
    OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}, channels).write(str(path))


@pytest.mark.parametrize(
    "layout",
    [
        lambda z: {"Y": z},
        lambda z: {"R": z, "G": z, "B": z, "A": np.ones_like(z)},
        lambda z: {"R": 0 * z, "G": z / 2, "B": z / 3, "Z": z},
        lambda z: {"ViewLayer.Depth.Z": z, "ViewLayer.Normal.Z": z / 2},
    ],
)
def test_exr_depth_is_read_with_its_sky_empty(layout, posed, source):
    expected = [frame.depth * (np.arange(480) > 300)[:, None] for frame in posed[1]]
    for path, depth in zip(sorted((source / "depth").iterdir()), expected, strict=True):
        write_exr(path.with_suffix(".exr"), layout(np.where(depth > 0, depth, 1e10).astype(np.float32)))
        path.unlink()
    (last := source / "depth/000002.exr").write_bytes(last.read_bytes()[:2000])
    recording = open_recording(source)
    assert np.allclose([frame.depth for frame in recording], expected[:2]) and len(recording.skipped) == 1


def test_depth_that_cannot_be_read_is_named_for_what_it_is(source):
    ramp = np.random.default_rng(0).random((3, 4, 4), np.float32)
    write_exr(source / "colour.exr", dict(zip("RGB", ramp, strict=True)))
    with pytest.raises(InputError, match="channels B, G, R differ"):
        read_depth(source / "colour.exr", DEPTH_UNIT)
    for path in (source / "depth").glob("*.png"):
        path.rename(path.with_suffix(".bin"))
    with pytest.raises(InputError, match=r"000000\.bin: is not read as depth"):
        open_recording(source)


def test_huge_depth_is_refused_before_it_is_loaded(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (5000, 5000)).flush()
    write_exr(tmp_path / "a.exr", {"Z": np.zeros((1000, 5000), np.float32)})
    cv2.imwrite(tmp_path / "a.tiff", np.zeros((500, 5000)))
    for path in tmp_path.iterdir():
        tracemalloc.start()
        with pytest.raises(InputError, match="4096"):
            read_depth(path, DEPTH_UNIT)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 10**7, path


@pytest.mark.parametrize(
    ("pattern", "roles"),
    [
        ("{:06d}-{}", ("color", "depth", "label")),
        ("frame-{:06d}.{}", ("color", "depth", "mask")),
        ("{1}_{0}", ("RGB", "Depth", "Mask")),
        ("image_{}_{}", ("rgb", "depth", "mask")),
    ],
)
def test_a_flat_folder_is_read(pattern, roles, posed, source):
    for folder, role in zip(("rgb", "depth", "masks"), roles, strict=True):
        for path in list((source / folder).iterdir()):
            path.rename(source / (pattern.format(int(path.stem), role) + path.suffix))
        (source / folder).rmdir()
    write_image(source / "overview.png", posed[1][0].colour)
    (source / "cam_K.txt").rename(source / "camera-intrinsics.txt")
    (source / "poses.txt").rename(source / "Poses.txt")
    (source / "timestamps.txt").unlink()
    assert is_recording(source)
    for read, frame in zip(open_recording(source), posed[1], strict=True):
        assert np.array_equal(read.colour, frame.colour) and np.allclose(read.depth, frame.depth, atol=1e-6)
        assert np.array_equal(read.masks.labels, frame.masks.labels) and read.masks.categories == frame.masks.categories
        assert np.allclose(read.T_world_camera, frame.T_world_camera, atol=1e-4)


def test_timestamps_are_found_in_any_case(source):
    (source / "timestamps.txt").unlink()
    (source / "poses.txt").unlink()
    (source / "TimeStamps.TXT").write_text("5\n6\n8\n")
    assert open_recording(source).times.tolist() == [5, 6, 8]


def numbered(path, numbers, times=(), places=()):
    """Tiny frames with those numbers, and poses at those times and places along x."""
    for folder, image in (("rgb", np.zeros((8, 8, 3), np.uint8)), ("depth", np.full((8, 8), 500, np.uint16))):
        (path / folder).mkdir()
        for number in numbers:
            write_image(path / f"{folder}/{number:06d}.png", image)
    np.savetxt(path / "cam_K.txt", [[8, 0, 4], [0, 8, 4], [0, 0, 1]])
    if len(times):
        write_poses(path / "poses.txt", np.array(times), np.array([rigid(None, (x, 0, 0)) for x in places]))
    return path


def places_in(source):
    return [None if frame.T_world_camera is None else round(frame.T_world_camera[0, 3], 3) for frame in source]


SIX = np.arange(6)
CLEAR = {  # the frames' numbers, the poses' times and places, and each frame's place
    "a frame deleted": ([0, 1, 3, 4, 5], SIX / 30, SIX, [0, 1, 3, 4, 5]),
    "and the last": ([0, 1, 3, 4], SIX / 30, SIX, [0, 1, 3, 4]),
    "the first two": ([2, 3, 4, 5], SIX / 30, SIX, [2, 3, 4, 5]),
    "the last two": ([0, 1, 2, 3], SIX / 30, SIX, [0, 1, 2, 3]),
    "with its pose": ([0, 1, 3, 4], [0, 1 / 30, 3 / 30, 4 / 30], [0, 1, 3, 4], [0, 1, 3, 4]),
    "the first with its pose": ([1, 2, 3], SIX[1:4] / 30, [1, 2, 3], [1, 2, 3]),
    "names from 1": ([1, 2, 4, 5, 6], SIX / 30, SIX, [0, 1, 3, 4, 5]),
    "names in tens": ([0, 10, 30, 40, 50], SIX / 30, SIX, [0, 1, 3, 4, 5]),
    "poses by position": ([0, 5, 7], SIX[:3] / 30, [0, 1, 2], [0, 1, 2]),
    "a dense log": ([0, 1, 3], np.arange(41) / 120, np.arange(41) / 4, [0, 1, 3]),
    "a dense log and names from 1": ([1, 2, 3], np.arange(41) / 120, np.arange(41) / 4, [0, 1, 2]),
    "counted": (SIX, SIX, SIX, SIX),
    "counted from 1": (SIX, SIX + 1, SIX, SIX),
    "counted, and deleted": ([0, 2, 3], SIX, SIX, [0, 2, 3]),
    "on the robot's clock": (SIX, 1.7e9 + 2.5 * SIX, SIX, SIX),
    "a log that ends early": ([0, 1, 2, 3], SIX[:2] / 30, [0, 1], [0, 1, None, None]),
}


@pytest.mark.parametrize("case", CLEAR)
def test_without_timestamps_each_frame_keeps_its_own_pose(case, tmp_path):
    *folder, expected = CLEAR[case]
    assert places_in(open_recording(numbered(tmp_path, *folder))) == list(expected)


@pytest.mark.parametrize(
    ("numbers", "times", "cause"),
    [
        ([1, 2, 3, 4, 5], SIX / 30, "first is number 1"),
        ([1, 2, 4], np.arange(41) / 120, "missing after number 2"),
        (range(8), SIX, "count frames, but there are 6 poses for 8"),
    ],
)
def test_poses_that_fit_in_two_ways_are_refused(numbers, times, cause, tmp_path):
    with pytest.raises(InputError, match=f"{cause}.*timestamps.txt"):
        open_recording(numbered(tmp_path, numbers, times, np.zeros(len(times))))


def test_counted_poses_fit_frames_that_have_times(tmp_path):
    np.savetxt(numbered(tmp_path, SIX, SIX, SIX) / "timestamps.txt", SIX / 30)
    assert places_in(open_recording(tmp_path)) == list(SIX)


def test_a_tools_poses_without_times_skip_a_deleted_frame_and_take_no_clock_offset(tmp_path):
    T_tool_camera = exp(np.array([0.1, -0.2, 1.5, 0.03, -0.06, 0.04]))
    tools = [rigid(None, (x, 0, 0)) @ invert(T_tool_camera) for x in range(4)]
    np.savetxt(tmp_path / "tool.txt", [[*T[:3, 3], *Rotation.from_matrix(T[:3, :3]).as_rotvec()] for T in tools])
    robot = Robot(tmp_path / "tool.txt", "ur", HandEye(T_tool_camera, clock_offset=0.02))
    assert places_in(open_recording(numbered(tmp_path, [0, 2, 3]), robot)) == [0, 2, 3]
