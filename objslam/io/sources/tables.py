"""Text files of numbers: tables and timestamps."""

import re
from pathlib import Path

import numpy as np

from objslam.core.text import MAX_BYTES, read_text
from objslam.errors import InputError
from objslam.geometry.arrays import Array

MAX_ROWS = 1_000_000
MINUS_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")
_DECIMAL_COMMAS = re.compile(r"(?:[-+]?\d+(?:,\d+)?(?:[eE][-+]?\d+)? *[;\t] *)+(?:[-+]?\d+(?:,\d+)?(?:[eE][-+]?\d+)?)?")
_COMMENT = re.compile(r"#(?!N/A|NAME\?|[A-Z/0]+!).*")  # a spreadsheet's error cell is not one


def uncommented(line: str) -> str:
    """Empty if it holds only separators."""
    line = _COMMENT.sub("", line).strip(" ")
    return line if line.strip(",; \t\N{NO-BREAK SPACE}") else ""


def read_lines(path: Path, cure: str) -> list[tuple[int, str]]:
    """The numbered lines that hold something besides a comment."""
    lines = enumerate(map(uncommented, read_text(path, cure).splitlines()), 1)
    return [(number, line.strip()) for number, line in lines if line]


def split_cells(line: str) -> list[str]:
    return [cell for cell in re.split(r"""[\s,;|"'\[\]]+""", line) if cell]


def words_of(line: str) -> list[str]:
    return [word.strip(".") for word in re.findall(r"[\w.]+", line.lower())]


def is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _is_prose(cells: list[str]) -> bool:
    """A title may have a number in it, but a damaged row has mostly numbers."""
    return not is_number(cells[0]) and sum(map(is_number, cells)) <= len(cells) / 2


def read_table(path: Path, cure: str, max_bytes: int = MAX_BYTES) -> tuple[list[list[str]], Array]:
    """The lower-case words of each line above the numbers, comments too; and the rows, which must be equally long."""
    heading: list[list[str]] = []
    rows: list[list[float]] = []
    for number, whole in enumerate(read_text(path, cure, max_bytes).translate(MINUS_SIGNS).splitlines(), 1):
        line = uncommented(whole).strip()
        cells = split_cells(line.replace(",", ".") if _DECIMAL_COMMAS.fullmatch(line) else line)
        if not rows and (not cells or _is_prose(cells)):
            heading.append(words_of(whole))
        elif bad := [cell for cell in cells if not is_number(cell) or not np.isfinite(float(cell))]:
            raise InputError(f"{path}: line {number}: {bad[0][:40]!r} is not a number; {cure}")
        elif cells and rows and len(cells) != len(rows[0]):
            raise InputError(f"{path}: line {number} has {len(cells)} numbers, the first has {len(rows[0])}; {cure}")
        elif cells:
            rows.append([float(cell) for cell in cells])
    if not rows:
        raise InputError(f"{path}: holds no numbers; {cure}")
    return heading, np.array(rows)


def read_timestamps(path: Path, frames: int) -> Array:
    cure = f"write one rising time in seconds for each of the {frames} frames"
    _, times = read_table(path, cure)
    if times.shape != (frames, 1):
        raise InputError(f"{path}: has {len(times)} lines of {times.shape[1]} numbers; {cure}")
    if (np.diff(times[:, 0]) <= 0).any():
        raise InputError(f"{path}: the times do not rise; {cure}")
    return times[:, 0]
