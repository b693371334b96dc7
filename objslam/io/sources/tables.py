"""Text files of numbers: tables and timestamps."""

import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from objslam.core.text import read_text
from objslam.errors import InputError
from objslam.geometry.arrays import Array

MAX_ROWS = 1_000_000
_DECIMAL_COMMAS = re.compile(r"(?:[-+]?\d+(?:,\d+)?(?:[eE][-+]?\d+)? *[;\t] *)+(?:[-+]?\d+(?:,\d+)?(?:[eE][-+]?\d+)?)?")
_COMMENT = re.compile(r"#(?!N/A|NAME\?|[A-Z/0]+!).*")  # a spreadsheet's error cell is not one


def read_lines(path: Path, cure: str) -> list[tuple[int, str]]:
    """The numbered lines that hold something besides a comment."""
    lines = enumerate((_COMMENT.sub("", line).strip() for line in read_text(path, cure).splitlines()), 1)
    return [(number, line) for number, line in lines if line.strip(",;")]


class Record(NamedTuple):
    """One row of a table with a header."""

    path: Path
    line: int
    cells: dict[str, str]  # by the columns' names, in lower case
    cure: str

    def numbers(self, column: str, count: int = 1) -> list[float]:
        cell = self.cells.get(column, "")
        values = cell.replace(",", ".").split()  # a comma that survived splitting is a decimal one
        if len(values) != count or not all(_is_number(each) and math.isfinite(float(each)) for each in values):
            wanted = "a number" if count == 1 else f"{count} numbers"
            raise InputError(f"{self.path}: line {self.line}: {column} is {cell!r}, not {wanted}; {self.cure}")
        return list(map(float, values))


def read_records(path: Path, required: Sequence[str], cure: str) -> tuple[list[str], list[Record]]:
    """The header and the rows, split at whichever of semicolon, tab, comma and space the header has."""
    if read_text(path, cure).count("\n") > MAX_ROWS + 1:
        raise InputError(f"{path}: has over {MAX_ROWS:,} rows; thin it out")
    lines, records = read_lines(path, cure), []
    delimiter = next((mark for mark in ";\t," if lines and mark in lines[0][1]), " ")
    try:
        rows = list(csv.reader((line for _, line in lines), delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise InputError(f"{path}: {error}; {cure}") from error
    header = [name.strip().lower() for name in rows[0]] if rows else []
    if missing := [name for name in required if name not in header]:
        raise InputError(f"{path}: the header has no column {missing[0]!r}; {cure}")
    if repeated := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path}: the header has two columns {repeated[0]!r}; keep one")
    for (line, _), cells in zip(lines[1:], rows[1:], strict=False):
        if any(cells[len(header) :]):
            raise InputError(f"{path}: line {line} has {len(cells)} cells, but the header has {len(header)}; {cure}")
        records.append(Record(path, line, dict(zip(header, map(str.strip, cells), strict=False)), cure))
    return header, records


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
