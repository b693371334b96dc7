"""Colour, depth and mask files."""

import json
from pathlib import Path

import cv2
import numpy as np

from objslam.errors import CorruptFrameError, InputError
from objslam.geometry.arrays import Array
from objslam.model.frame import Masks


def _decode(path: Path, flags: int) -> Array:
    try:
        data = np.fromfile(path, np.uint8)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; restore the file or take its frame out") from error
    image = cv2.imdecode(data, flags) if len(data) else None
    if image is None:
        raise CorruptFrameError(f"{path}: not a readable image; record or copy it again")
    return image


def read_colour(path: Path) -> Array:
    return _decode(path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)


def read_depth(path: Path, unit: float) -> Array:
    counts = _decode(path, cv2.IMREAD_UNCHANGED)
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
    if not names.exists():
        return Masks(labels)
    try:
        categories = json.loads(names.read_bytes())
        return Masks(labels, {int(label): name.strip().lower() for label, name in categories.items() if name})
    except (OSError, ValueError, AttributeError) as error:
        raise InputError(f'{names}: cannot be read; write it like {{"3": "mug"}}') from error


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
    from PIL import Image  # OpenCV hands out a palette's colours, never its indices

    with Image.open(path) as file:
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
