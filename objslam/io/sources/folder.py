"""The folder layout: colour, depth and cam_K.txt, with optional masks, poses.txt and timestamps.txt."""

from collections.abc import Container, Iterable
from pathlib import Path

import numpy as np

from objslam.core.frame import Frame
from objslam.core.sensor import SensorModel
from objslam.errors import InputError
from objslam.io.sources.frame_cameras import FILE as CAMERAS
from objslam.io.sources.frame_cameras import read_cameras, write_cameras
from objslam.io.sources.frame_clock import FRAME_RATE as FRAME_RATE
from objslam.io.sources.frame_clock import folder_clock
from objslam.io.sources.images import write_categories, write_image, write_masks
from objslam.io.sources.names import COLOUR, DEPTH, MASK, by_frame, child, frame_name, role_files
from objslam.io.sources.poses import write_poses
from objslam.io.sources.recording import FrameFiles, Listing

DEPTH_UNIT = 0.001
COLOUR_SUFFIXES = (".png", ".jpg", ".jpeg")
DEPTH_KINDS = ((".png",), (".npy",), (".tif", ".tiff"), (".exr",), (".pgm",))  # the first that is there is read
MASK_KINDS = ((".png",), (".jpg", ".jpeg"))


def images_in(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    """By their frames' names, in natural order."""
    return by_frame(role_files(folder), suffixes)


def _files_of(path: Path, role: str, *folders: str) -> list[Path]:
    """Those in the role's own folder, or else those that lie side by side with the role in their names."""
    return role_files(folder) if (folder := child(path, *folders)).is_dir() else role_files(path, role)


def depth_files(path: Path) -> list[Path]:
    return _files_of(path, DEPTH, "depth")


def _first_kind(paths: list[Path], kinds: Iterable[tuple[str, ...]]) -> dict[str, Path]:
    return next(filter(None, (by_frame(paths, suffixes) for suffixes in kinds)), {})


def _no_depth(path: Path, colour: Path, depths: dict[str, Path]) -> InputError:
    if others := [each for each in depth_files(path) if frame_name(each) == frame_name(colour)]:
        kind = f"{next(iter(depths.values())).suffix}, as the others are" if depths else ".png, .npy, .tiff or .exr"
        return InputError(f"{others[0]}: is not read as depth; save it as {kind}")
    return InputError(f"{colour}: missing its depth image; each colour image needs depth of the same name")


def list_folder(path: Path) -> Listing:
    colours = by_frame(_files_of(path, COLOUR, "rgb", "color", "colour", "image"), COLOUR_SUFFIXES)
    depths = _first_kind(depth_files(path), DEPTH_KINDS)
    masks = _first_kind(_files_of(path, MASK, "masks", "mask"), MASK_KINDS)
    if not colours:
        raise InputError(
            f"{path / 'rgb'}: no colour images; put NAME.png or NAME.jpg there, beside depth/NAME.png, or"
            " NAME-color.png beside NAME-depth.png"
        )
    if missing := [colour for name, colour in colours.items() if name not in depths]:
        raise _no_depth(path, missing[0], depths)
    if missing := [depth for name, depth in depths.items() if name not in colours]:
        raise InputError(f"{missing[0]}: missing its colour image; each depth image needs colour of the same name")
    if masks and not masks.keys() & colours.keys():
        folder, name = next(iter(masks.values())).parent, next(iter(colours))
        raise InputError(f"{folder}: no mask is named like a frame; name them like masks/{name}.png")
    clock = folder_clock(path, list(colours.values()))
    frames = [
        FrameFiles(float(time), colours[name], depths[name], masks.get(name))
        for time, name in zip(clock.times, colours, strict=True)
    ]
    if (listed := child(path, CAMERAS)).exists():
        frames = [
            x._replace(camera=camera) for x, camera in zip(frames, read_cameras(listed, len(frames)), strict=True)
        ]
    return Listing(frames, DEPTH_UNIT, clock=clock)


def write_folder(
    path: Path, frames: Iterable[Frame], colour_suffix: str = ".png", written: Container[str] = ()
) -> None:
    """The images named in `written` are there already."""
    times, posed, cameras = [], {}, []
    for index, frame in enumerate(frames):
        if not index:
            for name in ("rgb", "depth"):
                (path / name).mkdir(parents=True, exist_ok=True)
            np.savetxt(path / "cam_K.txt", frame.camera.matrix, "%.10g")
        if (name := f"rgb/{index:06d}{colour_suffix}") not in written:
            write_image(path / name, frame.colour)
        if (name := f"depth/{index:06d}.png") not in written:
            write_image(path / name, np.rint(frame.depth / DEPTH_UNIT).astype(np.uint16))
        if frame.masks is not None:
            (path / "masks").mkdir(exist_ok=True)
            name = f"masks/{index:06d}.png"
            (write_categories if name in written else write_masks)(path / name, frame.masks)
        times.append(frame.time)
        cameras.append((frame.camera, frame.sensor))
        if frame.T_world_camera is not None:
            posed[frame.time] = frame.T_world_camera
    np.savetxt(path / "timestamps.txt", times, "%.6f")
    if any(each != (cameras[0][0], SensorModel()) for each in cameras):
        write_cameras(path / CAMERAS, cameras)
    if posed:
        write_poses(path / "poses.txt", np.array(list(posed)), np.array(list(posed.values())))
