"""The folder layout: rgb/, depth/ and cam_K.txt, with optional masks/, poses.txt and timestamps.txt."""

import re
from collections.abc import Container, Iterable
from pathlib import Path

import numpy as np

from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.io.sources.images import write_categories, write_image, write_masks
from objslam.io.sources.poses import write_poses
from objslam.io.sources.recording import FrameFiles, Listing
from objslam.io.sources.tables import read_timestamps

FRAME_RATE = 30
DEPTH_UNIT = 0.001
COLOUR_SUFFIXES = (".png", ".jpg", ".jpeg")
_ROLE = re.compile(r"[._-]{0}$|^{0}[._-]?(?=\d)".format("(?:rgb|colou?r|image|depth|masks?|labels?)"), re.IGNORECASE)


def _natural_order(name: str) -> list[str | float]:
    return [float(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+(?:\.\d+)?)", name))]


def images_in(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    """By their frames' names, in natural order. A name may carry its role, like frame-000010.color.png."""
    found: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*")):
        name = _ROLE.sub("", path.stem)
        if path.suffix.lower() in suffixes and found.setdefault(name, path) != path:
            raise InputError(f"{path}: {found[name].name} is the same frame; keep one of them")
    return {name: found[name] for name in sorted(found, key=_natural_order)}


def _subfolder(path: Path, *names: str) -> Path:
    """The first of those that is there, in any case."""
    present = {each.name.lower(): each for each in path.iterdir() if each.is_dir()}
    return next((present[name] for name in names if name in present), path / names[0])


def list_folder(path: Path) -> Listing:
    colours = images_in(_subfolder(path, "rgb", "color", "colour", "image"), COLOUR_SUFFIXES)
    depth, masks = _subfolder(path, "depth"), images_in(_subfolder(path, "masks", "mask"), (".png",))
    depths = images_in(depth, (".png",)) or images_in(depth, (".npy",)) or images_in(depth, (".tif", ".tiff"))
    if not colours:
        raise InputError(f"{path / 'rgb'}: no colour images; put NAME.png or NAME.jpg there, beside depth/NAME.png")
    names = list(colours)
    if missing := [name for name in names if name not in depths]:
        raise InputError(f"{path / 'depth' / missing[0]}.png: missing; each colour image needs depth of the same name")
    if missing := sorted(depths.keys() - colours.keys()):
        raise InputError(f"{path / 'rgb' / missing[0]}.png: missing; each depth image needs colour of the same name")
    if masks and not masks.keys() & colours.keys():
        raise InputError(f"{path / 'masks'}: no mask is named like a frame; name them like {names[0]}.png")
    stamps = path / "timestamps.txt"
    times = read_timestamps(stamps, len(names)) if stamps.exists() else np.arange(len(names)) / FRAME_RATE
    frames = [FrameFiles(float(t), colours[n], depths[n], masks.get(n)) for t, n in zip(times, names, strict=True)]
    return Listing(frames, DEPTH_UNIT)


def write_folder(
    path: Path, frames: Iterable[Frame], colour_suffix: str = ".png", written: Container[str] = ()
) -> None:
    """The images named in `written` are there already."""
    times, posed = [], {}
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
        if frame.T_world_camera is not None:
            posed[frame.time] = frame.T_world_camera
    np.savetxt(path / "timestamps.txt", times, "%.6f")
    if posed:
        write_poses(path / "poses.txt", np.array(list(posed)), np.array(list(posed.values())))
