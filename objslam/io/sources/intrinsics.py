"""Intrinsics files: a plain matrix, Open3D's JSON, or ROS's camera_info."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from objslam.core.text import read_json, read_text
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.sources.tables import read_table

USUAL_NAMES = ("cam_k.txt", "camera_intrinsic.json", "intrinsic.json", "intrinsics.json", "camera_info.yaml")
CURE = "write the three rows 'fx 0 cx', '0 fy cy', '0 0 1' there, or name such a file with --intrinsics"
PINHOLE_MODELS = ("plumb_bob", "rational_polynomial")


class Intrinsics(NamedTuple):
    K: Array
    size: tuple[int, int] | None = None  # width and height, if the file says
    distortion: Array | None = None  # OpenCV's coefficients, if any is not zero


def intrinsics_file(folder: Path) -> Path:
    present = {path.name.lower(): path for path in folder.iterdir()}
    return next((present[name] for name in USUAL_NAMES if name in present), folder / "cam_K.txt")


def _from_keys(path: Path, text: str) -> Intrinsics:
    cure = "give Open3D's intrinsic_matrix, or ROS's camera_matrix or K"
    try:
        is_json = path.suffix.lower() == ".json"
        document = read_json(path, cure) if is_json else next(filter(None, yaml.safe_load_all(text.expandtabs())))
        keys = {name.lower(): x["data"] if isinstance(x, dict) and "data" in x else x for name, x in document.items()}
        numbers = next(keys[name] for name in ("intrinsic_matrix", "camera_matrix", "k") if name in keys)
        K = np.array(numbers, float).reshape(3, 3)
        sides = [keys.get(side, keys.get(f"image_{side}")) for side in ("width", "height")]
        size = (int(sides[0]), int(sides[1])) if sides[0] and sides[1] else None
        bend = np.array(keys.get("distortion_coefficients", keys.get("d", [])), float).ravel()
    except (yaml.YAMLError, StopIteration, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: holds no camera matrix of nine numbers; {cure}") from error
    if bend.any() and (keys.get("distortion_model", "plumb_bob") not in PINHOLE_MODELS or len(bend) not in (4, 5, 8)):
        raise InputError(f"{path}: its distortion is not {' or '.join(PINHOLE_MODELS)}; undistort the images first")
    return Intrinsics(K.T if "intrinsic_matrix" in keys and K[2, 0] else K, size, bend if bend.any() else None)


def read_intrinsics(path: Path) -> Intrinsics:
    if re.search(r'(?im)^[^#]*\b(intrinsic_matrix|camera_matrix|k)"?\s*:', text := read_text(path, CURE)):
        found = _from_keys(path, text)
    else:
        numbers = read_table(path, CURE)[1]
        if numbers.size != 9:
            raise InputError(f"{path}: holds {numbers.size} numbers, not 9; {CURE}")
        found = Intrinsics(numbers.reshape(3, 3))
    K = found.K
    if not np.allclose([K[0, 1], K[1, 0], *K[2]], [0, 0, 0, 0, 1], atol=1e-6) or not min(K[0, 0], K[1, 1]) > 0:
        raise InputError(f"{path}: not a pinhole camera matrix; {CURE}")
    return found
