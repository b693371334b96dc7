"""Hand-eye files: where the camera is on the robot's tool."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from scipy.spatial.transform import Rotation

from objslam.core.files import replace_bytes
from objslam.core.text import MAX_CALIBRATION_BYTES, read_text, read_yaml
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import invert, rigid
from objslam.io.sources.poses import POSE_FORMATS, Poses
from objslam.io.sources.tables import read_table, uncommented

CURE = "give a file from easy_handeye or `objslam calibrate hand-eye`, or T_tool_camera as a 4x4 matrix in metres"
MAX_OFFSET = 1.0
T_BODY_OPTICAL = rigid(Rotation.from_quat([-0.5, 0.5, -0.5, 0.5]).as_matrix())
Locator = Callable[[str], Array | None]  # `T_frame_colour` by a frame's name, where tf gives it
# The RealSense driver's names. Its camera_link and first infrared camera are where its depth camera is.
_COLOUR_BODY = re.compile(r"(color|rgb)_frame$")
_AT_DEPTH = re.compile(r"(?<!rgb_camera_)link$|(depth|infra1)_(optical_)?frame$")
_OTHER_SENSOR = re.compile(r"(^|[/_])(depth|infra\d?|ir|fisheye\d?|imu|accel|gyro)_(?!to_color)")


class HandEye(NamedTuple):
    T_tool_camera: Array  # of the colour camera's optical frame
    clock_offset: float = 0.0  # the robot's clock less the camera's
    tool_frame: str | None = None


class Mounted(NamedTuple):
    """The camera's poses, from the tool's."""

    tool: Poses
    hand_eye: HandEye

    @property
    def name(self) -> str:
        return self.tool.name

    def at(self, time: float) -> Array | None:
        T_base_tool = self.tool.at(time + self.hand_eye.clock_offset)
        return None if T_base_tool is None else T_base_tool @ self.hand_eye.T_tool_camera


def _by_name(path: Path, frame: str, T_colour_depth: Array | None) -> Array:
    """`T_frame_colour` where there is no tf. Only names that leave no doubt are taken."""
    is_optical = "optical" in frame or not frame
    T = np.eye(4) if is_optical else T_BODY_OPTICAL
    if _COLOUR_BODY.search(frame) or (is_optical and not _OTHER_SENSOR.search(frame)):
        return T
    if _AT_DEPTH.search(frame) and T_colour_depth is not None:
        return T @ invert(T_colour_depth)
    raise InputError(
        f"{path}: it places {frame}, and this source does not say where the colour camera is from there; record"
        " /tf_static, or calibrate the colour optical frame (if it is that, add _optical to its name)"
    )


def _from_yaml(path: Path, document: dict[str, Any], T_colour_depth: Array | None, locate: Locator) -> HandEye:
    settings = document.get("parameters", document)
    if settings.get("eye_on_hand") is False or settings.get("calibration_type") == "eye_on_base":
        raise InputError(f"{path}: it is for a fixed camera; calibrate with the camera on the hand")
    if "transform" in document:
        translation, rotation = document["transform"]["translation"], document["transform"]["rotation"]
        row = [*(translation[axis] for axis in "xyz"), *(rotation[axis] for axis in "xyzw")]
    else:
        row = [document["transformation"][name] for name in ("x", "y", "z", "qx", "qy", "qz", "qw")]
    if None in row:
        raise ValueError("a number of its transform is empty")
    T, frame = POSE_FORMATS["tum"].convert(np.array([row], float))[0], settings.get("tracking_base_frame", "")
    T = T @ (_by_name(path, frame, T_colour_depth) if (located := locate(frame)) is None else located)
    return HandEye(T, float(document.get("clock_offset", 0)), settings.get("robot_effector_frame"))


def read_hand_eye(path: Path, T_colour_depth: Array | None = None, locate: Locator = lambda _: None) -> HandEye:
    try:
        if any(":" in uncommented(line) for line in read_text(path, CURE, MAX_CALIBRATION_BYTES).splitlines()):
            found = _from_yaml(path, read_yaml(path, CURE), T_colour_depth, locate)
        elif (rows := read_table(path, CURE)[1]).size == 16:
            found = HandEye(POSE_FORMATS["matrix"].convert(rows)[0])
        else:
            raise ValueError(f"holds {rows.size} numbers, not 16")
    except KeyError as error:
        raise InputError(f"{path}: has no {error}; {CURE}") from error
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}; {CURE}") from error
    if not (offset := np.linalg.norm(found.T_tool_camera[:3, 3])) < MAX_OFFSET:
        raise InputError(f"{path}: a camera {offset:.3g} from the tool looks like millimetres; {CURE}")
    return found


def write_hand_eye(path: Path, hand_eye: HandEye, notes: dict[str, Any]) -> None:
    """In easy_handeye's layout."""
    T = hand_eye.T_tool_camera
    values = np.r_[T[:3, 3], Rotation.from_matrix(T[:3, :3]).as_quat()].round(7).tolist()
    tool = {"robot_effector_frame": hand_eye.tool_frame} if hand_eye.tool_frame else {}
    document = {
        "parameters": {"eye_on_hand": True, "tracking_base_frame": "camera_color_optical_frame"} | tool,
        "transformation": dict(zip(("x", "y", "z", "qx", "qy", "qz", "qw"), values, strict=True)),
        "clock_offset": round(hand_eye.clock_offset, 5),
    }
    replace_bytes(path, yaml.safe_dump(document | notes, sort_keys=False).encode())
