"""Intrinsics files: a plain matrix, Open3D's JSON, or ROS's camera_info."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from objslam.core.text import MAX_CALIBRATION_BYTES, read_json, read_text, read_yaml
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.io.sources.names import child
from objslam.io.sources.tables import read_table

USUAL_NAMES = (
    "cam_K.txt",
    "camera_intrinsic.json",
    "intrinsic.json",
    "intrinsics.json",
    "camera_info.yaml",
    "camera-intrinsics.txt",
)
CURE = "write the three rows 'fx 0 cx', '0 fy cy', '0 0 1' there, or name such a file with --intrinsics"
PINHOLE_MODELS = ("plumb_bob", "rational_polynomial")
MAX_OFF_CENTRE = 0.08  # of a side. Real cameras are within 0.04, and a RealSense's modes differ by 0.12 or more
_MATRIX_KEY = re.compile(r'(?im)^[^#\n]*\b(intrinsic_matrix|camera_matrix|k)"?\s*:')


class Intrinsics(NamedTuple):
    K: Array
    size: tuple[int, int] | None = None  # width and height, if the file says
    distortion: Array | None = None  # OpenCV's coefficients, if any is not zero


def intrinsics_file(folder: Path) -> Path:
    return child(folder, *USUAL_NAMES)


def _from_keys(path: Path) -> Intrinsics:
    cure = "give Open3D's intrinsic_matrix, or ROS's camera_matrix or K"
    document = read_json(path, cure) if path.suffix.lower() == ".json" else read_yaml(path, cure)
    try:
        keys = {name.lower(): x["data"] if isinstance(x, dict) and "data" in x else x for name, x in document.items()}
        numbers = next(keys[name] for name in ("intrinsic_matrix", "camera_matrix", "k") if name in keys)
        K = np.array(numbers, float).reshape(3, 3)
        sides = [keys.get(side, keys.get(f"image_{side}")) for side in ("width", "height")]
        size = (int(sides[0]), int(sides[1])) if sides[0] and sides[1] else None
        bend = np.array(keys.get("distortion_coefficients", keys.get("d", [])), float).ravel()
    except (StopIteration, AttributeError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path}: holds no camera matrix of nine numbers; {cure}") from error
    if bend.any() and (keys.get("distortion_model", "plumb_bob") not in PINHOLE_MODELS or len(bend) not in (4, 5, 8)):
        raise InputError(f"{path}: its distortion is not {' or '.join(PINHOLE_MODELS)}; undistort the images first")
    return Intrinsics(K.T if "intrinsic_matrix" in keys and K[2, 0] else K, size, bend if bend.any() else None)


def read_intrinsics(path: Path) -> Intrinsics:
    if _MATRIX_KEY.search(read_text(path, CURE, MAX_CALIBRATION_BYTES)):
        found = _from_keys(path)
    else:
        numbers = read_table(path, CURE)[1]
        if numbers.size != 9:
            raise InputError(f"{path}: holds {numbers.size} numbers, not 9; {CURE}")
        found = Intrinsics(numbers.reshape(3, 3))
    K = found.K
    if not np.allclose([K[0, 1], K[1, 0], *K[2]], [0, 0, 0, 0, 1], atol=1e-6) or not min(K[0, 0], K[1, 1]) > 0:
        raise InputError(f"{path}: not a pinhole camera matrix; {CURE}")
    return found


def check_camera(path: Path, camera: Camera, stated_size: tuple[int, int] | None) -> None:
    """Only a file that states the images' size can vouch for a centre far from their middle, as a crop has."""
    fx, fy, cx, cy, width, height = camera
    if stated_size not in (None, (width, height)):
        raise InputError(
            f"{path}: is for images of {stated_size}, but these are {width}x{height}; give those of this mode"
        )
    off_centre = max(abs(cx / width - 0.5), abs(cy / height - 0.5))
    if not (off_centre < (0.5 if stated_size else MAX_OFF_CENTRE) and 0.2 < fx / width < 10 and 0.5 < fx / fy < 2):
        raise InputError(
            f"{path}: focal length {fx:g}, {fy:g} and centre {cx:g}, {cy:g} are of images near {2 * cx:.0f}x"
            f"{2 * cy:.0f}, but these are {width}x{height}; give the intrinsics of this mode in pixels, or for cropped"
            " images an intrinsics.json with their width and height"
        )
