"""Text files of numbers: intrinsics, timestamps and pose logs."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import interpolate, rigid

POSE_COLUMNS = "time tx ty tz qx qy qz qw"
SAME_TIME = 0.005  # a frame this close to a logged pose takes it, even at the end of the log
MAX_POSE_GAP = 0.5
MAX_COORDINATE = 50.0


def read_lines(path: Path, cure: str) -> list[tuple[int, str]]:
    """The numbered lines that hold something besides a comment."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; {cure}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    lines = enumerate((line.partition("#")[0].strip() for line in text.splitlines()), 1)
    return [(number, line) for number, line in lines if line.strip(",;")]


def split_cells(line: str) -> list[str]:
    return [cell for cell in re.split(r"""[\s,;"'\[\]]+""", line) if cell]


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def read_table(path: Path, cure: str) -> tuple[list[str], Array]:
    """The header in lower case (empty without one) and the rows, which must be equally long and all numbers."""
    header: list[str] = []
    rows: list[list[float]] = []
    for number, line in read_lines(path, cure):
        cells = split_cells(line)
        if not rows and not any(map(_is_number, cells)):
            header = [cell.lower() for cell in cells]
            continue
        if bad := [cell for cell in cells if not _is_number(cell) or not np.isfinite(float(cell))]:
            raise InputError(f"{path}: line {number}: {bad[0]!r} is not a number; {cure}")
        if rows and len(cells) != len(rows[0]):
            raise InputError(f"{path}: line {number} has {len(cells)} numbers, the first has {len(rows[0])}; {cure}")
        rows.append([float(cell) for cell in cells])
    if not rows:
        raise InputError(f"{path}: holds no numbers; {cure}")
    return header, np.array(rows)


def read_intrinsics(path: Path) -> Array:
    cure = "write the three rows 'fx 0 cx', '0 fy cy', '0 0 1' there, or name such a file with --intrinsics"
    _, K = read_table(path, cure)
    if K.size != 9:
        raise InputError(f"{path}: holds {K.size} numbers, not 9; {cure}")
    K = K.reshape(3, 3)
    if not np.allclose([K[0, 1], K[1, 0], *K[2]], [0, 0, 0, 0, 1], atol=1e-6) or min(K[0, 0], K[1, 1]) <= 0:
        raise InputError(f"{path}: not a pinhole camera matrix; {cure}")
    return K


def read_timestamps(path: Path, frames: int) -> Array:
    cure = f"write one rising time in seconds for each of the {frames} frames"
    _, times = read_table(path, cure)
    if times.shape != (frames, 1):
        raise InputError(f"{path}: has {len(times)} lines of {times.shape[1]} numbers; {cure}")
    if (np.diff(times[:, 0]) <= 0).any():
        raise InputError(f"{path}: the times do not rise; {cure}")
    return times[:, 0]


@dataclass(frozen=True)
class PoseLog:
    path: Path
    times: Array
    poses: list[Array]

    def at(self, time: float) -> Array | None:
        """The interpolated pose; None outside the log and inside its long gaps."""
        after = int(np.searchsorted(self.times, time))
        if 0 < after < len(self.times) and (gap := self.times[after] - self.times[after - 1]) <= MAX_POSE_GAP:
            return interpolate(self.poses[after - 1], self.poses[after], (time - self.times[after - 1]) / gap)
        nearest = min(max(after - 1, 0), min(after, len(self.times) - 1), key=lambda i: abs(self.times[i] - time))
        return self.poses[nearest] if abs(self.times[nearest] - time) <= SAME_TIME else None


def read_poses(path: Path) -> PoseLog:
    cure = f"write one line '{POSE_COLUMNS}' for each pose, in seconds and metres, with decimal points"
    header, rows = read_table(path, cure)
    if rows.shape[1] != 8:
        raise InputError(f"{path}: lines have {rows.shape[1]} numbers, not 8; {cure}")
    if len(header) == 8 and header[4].endswith("w"):
        raise InputError(f"{path}: its header puts the quaternion's w first; {cure}")
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    if (bent := np.abs(np.linalg.norm(rows[:, 4:], axis=1) - 1) > 0.02).any():
        raise InputError(f"{path}: the quaternion at time {rows[bent][0, 0]} is not of unit length; {cure}")
    if (reach := np.abs(rows[:, 1:4]).max()) > MAX_COORDINATE:
        raise InputError(f"{path}: a position of {reach:.0f} looks like millimetres; {cure}")
    rotations = Rotation.from_quat(rows[:, 4:]).as_matrix()
    return PoseLog(path, rows[:, 0], [rigid(R, t) for R, t in zip(rotations, rows[:, 1:4], strict=True)])


def write_poses(path: Path, times: Array, poses: Array) -> None:
    quaternions = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    np.savetxt(path, np.column_stack([times, poses[:, :3, 3], quaternions]), ["%.6f"] + ["%.8f"] * 7)
