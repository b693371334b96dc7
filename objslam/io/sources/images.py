"""Colour, depth and mask files."""

import json
import struct
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin

from objslam.core.files import replace_bytes
from objslam.core.frame import MAX_OBJECTS, MAX_SIDE, Masks
from objslam.core.text import read_json
from objslam.errors import CorruptFrameError, InputError
from objslam.geometry.arrays import Array
from objslam.io.sources.soft_masks import hardened

MAX_METRES = 50
SKY = float(np.finfo(np.float16).max)  # renderers write this, or more, where a ray hits nothing


def check_size(name: object, sides: Iterable[int]) -> None:
    if max(sides, default=0) > MAX_SIDE:
        raise InputError(f"{name}: is over {MAX_SIDE} pixels on a side; scale it down")


def _stated_size(file: BinaryIO) -> tuple[int, ...]:
    """From the header alone; empty if that cannot be read."""
    try:
        with suppress(OSError, ValueError), Image.open(file) as header:
            return tuple(header.size)
    except Image.DecompressionBombError:
        return (MAX_SIDE + 1,)
    with suppress(SyntaxError, KeyError, OSError, struct.error):  # a TIFF of doubles, which Pillow does not open
        file.seek(0)
        tags = TiffImagePlugin.ImageFileDirectory_v2(file.read(8))
        file.seek(tags.next)
        tags.load(file)
        return tags[TiffImagePlugin.IMAGEWIDTH], tags[TiffImagePlugin.IMAGELENGTH]
    return ()


def decoded(name: object, file: BinaryIO, flags: int) -> Array | None:
    """None if it is corrupt."""
    check_size(name, _stated_size(file))
    file.seek(0)
    return cv2.imdecode(np.frombuffer(data, np.uint8), flags) if (data := file.read()) else None


def _decode(path: Path, flags: int) -> Array:
    try:
        with path.open("rb") as file:
            image = decoded(path, file, flags)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; restore the file or take its frame out") from error
    if image is None:
        raise CorruptFrameError(f"{path}: not a readable image; record or copy it again")
    return image


def read_colour(path: Path) -> Array:
    return _decode(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def _load_array(path: Path) -> Array:
    try:
        array = np.lib.format.open_memmap(path, "r").squeeze()
    except (OSError, ValueError, EOFError) as error:
        raise CorruptFrameError(f"{path}: not a readable array; record or copy it again") from error
    check_size(path, array.shape)
    return array


def _load_exr(path: Path) -> Array:
    from objslam.io.sources.exr import exr_depth, exr_size

    try:
        check_size(path, exr_size(path))
        return exr_depth(path)
    except (RuntimeError, ValueError) as error:
        raise CorruptFrameError(f"{path}: not a readable image; record or copy it again") from error


def read_depth(path: Path, unit: float) -> Array:
    """Whole numbers are counts of `unit`. Floats are metres, with NaN for no depth."""
    load = {".npy": _load_array, ".exr": _load_exr}.get(path.suffix.lower())
    counts = load(path) if load else _decode(path, cv2.IMREAD_UNCHANGED)
    if counts.ndim == 2 and counts.dtype.kind == "f":
        metres = np.where((counts > 0) & (counts < SKY), counts, 0).astype(np.float32)
        if np.count_nonzero(metres > MAX_METRES) > np.count_nonzero(metres) / 2:
            raise InputError(f"{path}: its floats look like millimetres; save them as metres, or as 16-bit counts")
        return metres
    if counts.dtype != np.uint16 or counts.ndim != 2:
        kind = f"{8 * counts.itemsize}-bit" + (" colour" if counts.ndim == 3 else "")
        raise InputError(f"{path}: a {kind} image cannot hold depth; save it as a 16-bit grey PNG in millimetres")
    return in_metres(counts, unit)


def in_metres(counts: Array, unit: float) -> Array:
    """The greatest count means no measurement, as 0 does."""
    return counts * (counts < np.iinfo(np.uint16).max) * np.float32(unit)


def read_masks(path: Path, as_written: bool = False) -> Masks:
    """Soft edges are made hard, unless the file is one of this program's own."""
    labels = _decode(path, cv2.IMREAD_UNCHANGED)
    names = path.with_suffix(".json")
    if labels.ndim == 3:
        labels = _labels_of_colours(path, labels[..., :3])
    try:
        labels = labels if as_written or labels.dtype.kind != "u" else hardened(labels)
    except ValueError as error:
        raise InputError(f"{path}: {error}; save labels as PNG, with no blur or smooth resizing") from error
    if labels.dtype != np.uint8 and len(np.unique(labels[::2, ::2])) > MAX_OBJECTS + 1:
        raise InputError(f"{path}: has over {MAX_OBJECTS} labels; check that it is a label image")
    if not names.exists():
        return Masks(labels)
    cure = 'write it like {"3": "mug"}'
    try:
        categories = {int(label): name.strip().lower() for label, name in read_json(names, cure).items() if name}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{names}: cannot be read; {cure}") from error
    if not as_written and (beyond := [label for label in categories if not 0 <= label <= np.iinfo(np.uint16).max]):
        raise InputError(f"{names}: no image can hold the label {beyond[0]}; {cure}")
    return Masks(labels, categories)


def read_gripper_mask(path: Path) -> Array:
    """Everything that is neither dark nor transparent."""
    image = np.atleast_3d(_decode(path, cv2.IMREAD_UNCHANGED))
    brightness = image[..., :3].max(axis=2) * (image[..., 3:] > 0).all(axis=2)
    if not 0 < (mask := brightness > brightness.max() / 2).mean() < 0.7:
        raise InputError(f"{path}: marks {mask.mean():.0%} of the picture; paint the gripper white, on black")
    return mask


def _labels_of_colours(path: Path, image: Array) -> Array:
    if (image == image[..., :1]).all():
        return np.ascontiguousarray(image[..., 0])
    with Image.open(path) as file:  # OpenCV hands out a palette's colours, never its indices
        if file.mode != "P":
            raise InputError(f"{path}: a colour image cannot hold labels; save it as a grey or palette PNG")
        return np.array(file)


def write_image(path: Path, image: Array) -> None:
    replace_bytes(path, cv2.imencode(path.suffix, image[..., ::-1] if image.ndim == 3 else image)[1].tobytes())


def write_masks(path: Path, masks: Masks) -> None:
    write_image(path, masks.labels.astype(np.uint8 if masks.labels.max() < 256 else np.uint16))
    write_categories(path, masks)


def write_categories(path: Path, masks: Masks) -> None:
    replace_bytes(path.with_suffix(".json"), json.dumps(masks.categories).encode())
