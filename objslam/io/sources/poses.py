"""Logs of poses, in each maker's convention."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, TextIO

import numpy as np
from scipy.spatial.transform import Rotation

from objslam.core.text import MAX_CALIBRATION_BYTES
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import interpolate, rigid
from objslam.io.sources.frame_clock import SAME_TIME, FrameClock
from objslam.io.sources.pose_columns import check_order, check_unit, tum_columns
from objslam.io.sources.tables import read_table

MAX_POSE_GAP = 0.5
MAX_COORDINATE = 50.0
MIN_ARM_REACH = 0.02


class Poses(Protocol):
    @property
    def name(self) -> str: ...

    def at(self, time: float) -> Array | None: ...


@dataclass(frozen=True)
class PoseLog:
    name: str
    times: Array
    poses: Sequence[Array]
    by_frame: bool = False  # each was matched to its frame, so no offset between clocks applies

    def at(self, time: float) -> Array | None:
        """The interpolated pose; None outside the log and inside its long gaps."""
        after = int(np.searchsorted(self.times, time))
        if 0 < after < len(self.times) and (gap := self.times[after] - self.times[after - 1]) <= MAX_POSE_GAP:
            return interpolate(self.poses[after - 1], self.poses[after], (time - self.times[after - 1]) / gap)
        nearest = min(max(after - 1, 0), min(after, len(self.times) - 1), key=lambda i: abs(self.times[i] - time))
        return self.poses[nearest] if abs(self.times[nearest] - time) <= SAME_TIME else None


def _transforms(rotations: Rotation, positions: Array) -> list[Array]:
    if (reach := np.abs(positions).max()) > MAX_COORDINATE:
        raise ValueError(f"a position of {reach:.0f} looks like millimetres")
    return [rigid(R, t) for R, t in zip(rotations.as_matrix(), positions, strict=True)]


def _tum(rows: Array) -> list[Array]:
    if (np.abs(np.linalg.norm(rows[:, 3:], axis=1) - 1) > 0.02).any():
        raise ValueError("a quaternion is not of unit length")
    return _transforms(Rotation.from_quat(rows[:, 3:]), rows[:, :3])


def _matrix(rows: Array) -> list[Array]:
    T = rows.reshape(-1, 4, 4)
    if not np.allclose(T[:, 3], [0, 0, 0, 1], atol=1e-4):
        raise ValueError("a matrix's last row is not 0 0 0 1, so it may be transposed")
    R = T[:, :3, :3]
    if not np.allclose(R @ R.mT, np.eye(3), atol=0.02) or (np.linalg.det(R) < 0).any():
        raise ValueError("a matrix is not a rigid transform")
    return _transforms(Rotation.from_matrix(R), T[:, :3, 3])


def _ur(rows: Array) -> list[Array]:
    if np.linalg.norm(rows[:, 3:], axis=1).max() > 2.01 * np.pi:
        raise ValueError("a rotation looks like degrees")
    return _transforms(Rotation.from_rotvec(rows[:, 3:]), rows[:, :3])


def _xarm(rows: Array) -> list[Array]:
    if np.abs(rows[:, :3]).max() < 1000 * MIN_ARM_REACH:
        raise ValueError("the positions look like metres")
    if np.abs(rows[:, 3:]).max() < 3.15 and np.abs(rows[:, 3:]).max() > 1:
        raise ValueError("the angles look like radians")
    return _transforms(Rotation.from_euler("xyz", rows[:, 3:], degrees=True), rows[:, :3] / 1000)


class PoseFormat(NamedTuple):
    size: int
    convert: Callable[[Array], list[Array]]  # it raises ValueError with the cause
    columns: str
    of_tool: bool = False  # a controller knows only its tool's pose


POSE_FORMATS = {
    "tum": PoseFormat(7, _tum, "tx ty tz qx qy qz qw, in metres"),
    "matrix": PoseFormat(16, _matrix, "a 4x4 matrix row by row, in metres"),
    "ur": PoseFormat(6, _ur, "x y z in metres and a rotation vector in radians", True),
    "franka": PoseFormat(16, lambda rows: _matrix(rows.reshape(-1, 4, 4).mT), "O_T_EE column by column", True),
    "xarm": PoseFormat(6, _xarm, "x y z in millimetres and roll pitch yaw in degrees", True),
}


def pose_format(name: str) -> PoseFormat:
    if name not in POSE_FORMATS:
        raise InputError(f"--pose-format {name}: use one of {', '.join(POSE_FORMATS)}")
    return POSE_FORMATS[name]


def _for_frames(log: PoseLog, clock: FrameClock) -> PoseLog:
    try:
        moments = clock.moments_in(log.times)
    except ValueError as error:
        raise InputError(
            f"{log.name}: {error}; keep one pose for each frame, or give the frames' times in timestamps.txt"
        ) from error
    if moments is None:
        return log
    found = {time: T for time, moment in zip(clock.times, moments, strict=True) if (T := log.at(moment)) is not None}
    return PoseLog(log.name, np.array(list(found)), list(found.values()), by_frame=True) if found else log


def read_poses(path: Path, format_name: str = "tum", frames: FrameClock | None = None) -> PoseLog:
    """With `frames`, the poses are put on their clock; a log without times has one pose for each of them."""
    size, convert, columns, _ = pose_format(format_name)
    cure = f"write for each pose the time in seconds, then {columns}, with decimal points, or change --pose-format"
    heading, rows = read_table(path, cure)
    if size == 16 and rows.shape[1] == 4 and len(rows) % 4 == 0:
        rows = rows.reshape(-1, 16)
    # Seven numbers could as well be a robot's time and pose, so TUM lines always need their time.
    if untimed := format_name != "tum" and rows.shape[1] == size:
        if frames is None or (lines := frames.lines_in(len(rows))) is None:
            raise InputError(f"{path}: its {len(rows)} poses have no times and are not one for each frame; {cure}")
        rows = np.column_stack([frames.times, rows[lines]])
    if rows.shape[1] != size + 1:
        raise InputError(f"{path}: lines have {rows.shape[1]} numbers, not {size + 1}; {cure}")
    try:
        check_unit(heading, "mm" if format_name == "xarm" else "m")
        if format_name == "tum":
            rows = rows[:, tum_columns(heading)]
        elif size != 16:
            check_order(heading)
        rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
        log = PoseLog(str(path), rows[:, 0], convert(rows[:, 1:]), by_frame=untimed)
    except ValueError as error:
        raise InputError(f"{path}: {error}; {cure}") from error
    return log if untimed or frames is None else _for_frames(log, frames)


def write_poses(path: Path | TextIO, times: Array, poses: Array) -> None:
    quaternions = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    np.savetxt(path, np.column_stack([times, poses[:, :3, 3], quaternions]), ["%.6f"] + ["%.8f"] * 7)


def read_transform(path: Path) -> Array:
    cure = "write a 4x4 matrix in metres, or the line 'x y z qx qy qz qw'"
    heading, rows = read_table(path, cure, MAX_CALIBRATION_BYTES)
    if rows.size not in (7, 16):
        raise InputError(f"{path}: holds {rows.size} numbers; {cure}")
    try:
        check_unit(heading, "m")
        return (_matrix(rows) if rows.size == 16 else _tum(rows.reshape(1, 7)[:, tum_columns(heading, timed=False)]))[0]
    except ValueError as error:
        raise InputError(f"{path}: {error}; {cure}") from error
