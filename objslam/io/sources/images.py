"""Colour, depth and mask files."""

import io
import json
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from objslam.core.frame import MAX_OBJECTS, MAX_SIDE, Masks
from objslam.core.text import read_json
from objslam.errors import CorruptFrameError, InputError
from objslam.geometry.arrays import Array

MAX_METRES = 50


def _decode(path: Path, flags: int) -> Array:
    try:
        data = np.fromfile(path, np.uint8)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; restore the file or take its frame out") from error
    try:
        with suppress(OSError), Image.open(io.BytesIO(data.data)) as header:
            if max(header.size) > MAX_SIDE:
                raise Image.DecompressionBombError
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: is over {MAX_SIDE} pixels on a side; scale it down") from error
    image = cv2.imdecode(data, flags) if len(data) else None
    if image is None:
        raise CorruptFrameError(f"{path}: not a readable image; record or copy it again")
    return image


def read_colour(path: Path) -> Array:
    return _decode(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def _load_array(path: Path) -> Array:
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False).squeeze()
    except (OSError, ValueError, EOFError) as error:
        raise CorruptFrameError(f"{path}: not a readable array; record or copy it again") from error


def read_depth(path: Path, unit: float) -> Array:
    """Whole numbers are counts of `unit`. Floats are metres, with NaN for no depth."""
    counts = _load_array(path) if path.suffix.lower() == ".npy" else _decode(path, cv2.IMREAD_UNCHANGED)
    if counts.ndim == 2 and counts.dtype.kind == "f":
        metres = np.nan_to_num(np.array(counts, np.float32), posinf=0).clip(0)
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


def read_masks(path: Path) -> Masks:
    labels = _decode(path, cv2.IMREAD_UNCHANGED)
    names = path.with_suffix(".json")
    if labels.ndim == 3:
        labels = _labels_of_colours(path, labels[..., :3])
    if labels.dtype != np.uint8 and len(np.unique(labels[::2, ::2])) > MAX_OBJECTS + 1:
        raise InputError(f"{path}: has over {MAX_OBJECTS} labels; check that it is a label image")
    if not names.exists():
        return Masks(labels)
    cure = 'write it like {"3": "mug"}'
    try:
        categories = read_json(names, cure)
        return Masks(labels, {int(label): name.strip().lower() for label, name in categories.items() if name})
    except (ValueError, AttributeError) as error:
        raise InputError(f"{names}: cannot be read; {cure}") from error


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
    cv2.imencode(path.suffix, image[..., ::-1] if image.ndim == 3 else image)[1].tofile(path)


def write_masks(path: Path, masks: Masks) -> None:
    write_image(path, masks.labels.astype(np.uint8 if masks.labels.max() < 256 else np.uint16))
    write_categories(path, masks)


def write_categories(path: Path, masks: Masks) -> None:
    path.with_suffix(".json").write_text(json.dumps(masks.categories))
