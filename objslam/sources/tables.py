"""Text files of numbers: tables, intrinsics and timestamps."""

import re
from pathlib import Path

import numpy as np

from objslam.errors import InputError
from objslam.geometry.arrays import Array

_COMMENT = re.compile(r"#(?!N/A|NAME\?|[A-Z/0]+!).*")  # a spreadsheet's error cell is not one


def read_lines(path: Path, cure: str) -> list[tuple[int, str]]:
    """The numbered lines that hold something besides a comment."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; {cure}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    lines = enumerate((_COMMENT.sub("", line).strip() for line in text.splitlines()), 1)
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
