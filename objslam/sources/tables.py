"""Text files of numbers: tables and timestamps."""

import csv
import re
from pathlib import Path

import numpy as np

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.text import read_text

MAX_ROWS = 1_000_000
_DECIMAL_COMMAS = re.compile(r"(?:[-+]?\d+(?:,\d+)?(?:[eE][-+]?\d+)? *[;\t] *)+(?:[-+]?\d+(?:,\d+)?(?:[eE][-+]?\d+)?)?")
_COMMENT = re.compile(r"#(?!N/A|NAME\?|[A-Z/0]+!).*")  # a spreadsheet's error cell is not one


def read_lines(path: Path, cure: str) -> list[tuple[int, str]]:
    """The numbered lines that hold something besides a comment."""
    lines = enumerate((_COMMENT.sub("", line).strip() for line in read_text(path, cure).splitlines()), 1)
    return [(number, line) for number, line in lines if line.strip(",;")]


def read_csv(path: Path, cure: str) -> list[tuple[int, list[str]]]:
    """The numbered rows, split at whichever of semicolon, tab, comma and space the first one has."""
    if read_text(path, cure).count("\n") > MAX_ROWS + 1:
        raise InputError(f"{path}: has over {MAX_ROWS:,} rows; thin it out")
    lines = read_lines(path, cure)
    delimiter = next((mark for mark in ";\t," if lines and mark in lines[0][1]), " ")
    try:
        return [
            (number, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))) for number, line in lines
        ]
    except csv.Error as error:
        raise InputError(f"{path}: {error}; {cure}") from error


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
        cells = split_cells(line.replace(",", ".") if _DECIMAL_COMMAS.fullmatch(line) else line)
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


def read_timestamps(path: Path, frames: int) -> Array:
    cure = f"write one rising time in seconds for each of the {frames} frames"
    _, times = read_table(path, cure)
    if times.shape != (frames, 1):
        raise InputError(f"{path}: has {len(times)} lines of {times.shape[1]} numbers; {cure}")
    if (np.diff(times[:, 0]) <= 0).any():
        raise InputError(f"{path}: the times do not rise; {cure}")
    return times[:, 0]
