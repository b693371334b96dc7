"""Tables whose columns are found by name, as spreadsheets save them."""

import csv
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

from objslam.core.text import read_text
from objslam.errors import InputError
from objslam.io.sources.tables import MAX_ROWS, MINUS_SIGNS, is_number, uncommented

MAX_TITLE_LINES = 100
SEPARATORS = ";\t,| "
MISSPELT = 0.8  # how like a missing column's name a stray one must be
_UNIT_WORDS = {
    "m": "metre meter",
    "cm": "centimetre centimeter",
    "mm": "millimetre millimeter",
    "in": "inch inche",
    "s": "sec second",
    "ms": "millisecond",
    "px": "pixel",
}
_UNITS = {
    name: unit for unit, words in _UNIT_WORDS.items() for x in words.split() for name in (unit, x, x + "s")
}  # fmt: skip
_WITH_UNIT = re.compile(rf"(.+?) ?(?:[(\[]([^()\[\]]*)[)\]]|(?:[_/ ]| in )({'|'.join(_UNITS)}))")


class Column(NamedTuple):
    name: str
    required: bool = True
    scales: Mapping[str, float] | None = None  # for each unit that a file may state; None if it has no unit
    aliases: tuple[str, ...] = ()


class Record(NamedTuple):
    """One row of a table with a header."""

    path: Path
    line: int
    cells: dict[str, str]  # by the columns' names, in lower case
    scales: dict[str, float]
    cure: str

    def numbers(self, column: str, count: int = 1) -> list[float]:
        cell = self.cells.get(column, "")
        values = cell.translate(MINUS_SIGNS).replace(",", ".").split()  # a comma that survived splitting is a decimal
        if len(values) != count or not all(is_number(each) and math.isfinite(float(each)) for each in values):
            raise self._fault(column, "a number" if count == 1 else f"{count} numbers")
        return [float(value) * self.scales.get(column, 1) for value in values]

    def whole_number(self, column: str) -> int:
        if not (value := self.numbers(column)[0]).is_integer():
            raise self._fault(column, "a whole number")
        return int(value)

    def _fault(self, column: str, wanted: str) -> InputError:
        cell = self.cells.get(column, "")[:80]
        return InputError(f"{self.path}: line {self.line}: {column} is {cell!r}, not {wanted}; {self.cure}")


class _Header(NamedTuple):
    line: int  # from 0
    separator: str
    names: list[str]
    units: list[str]


def _split(lines: Iterable[str], separator: str) -> list[list[str]]:
    rows = csv.reader((x.strip() if separator == " " else x for x in lines), delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name)


def _named(cell: str, known: Mapping[str, str]) -> tuple[str, str]:
    """The column that a header's cell names, and the unit that it gives."""
    if _letters(cell) in known:
        return known[_letters(cell)], ""
    if len(cell) < 100 and (match := _WITH_UNIT.fullmatch(cell)) and _letters(match[1]) in known:
        return known[_letters(match[1])], (match[2] or match[3] or "").strip()
    return cell, ""


def _find_header(lines: list[str], columns: Sequence[Column]) -> _Header:
    """The line that names the most columns. It may be a comment, as NumPy writes it, but then loses a tie."""
    known = {_letters(name): column.name for column in columns for name in (column.name, *column.aliases)}
    required, found = {column.name for column in columns if column.required}, [_Header(0, ",", [], [])]
    for number, line in enumerate(lines[:MAX_TITLE_LINES]):
        for separator in SEPARATORS:
            cells = _split([(uncommented(line) or line.lstrip("# ")).lower()], separator)[0]
            named = [_named(cell, known) for cell in cells]
            # A column's own name outranks an alias in another cell.
            named = [(x, "") if y[0] != x and y[0] in cells else y for x, y in zip(cells, named, strict=True)]
            found.append(_Header(number, separator, [name for name, _ in named], [unit for _, unit in named]))
    return max(found, key=lambda x: (len(required & {*x.names}), bool(x.names and uncommented(lines[x.line]))))


def _units_row(cells: list[str]) -> list[str] | None:
    units = [cell.lower().strip("()[] ") for cell in cells]
    is_one = set(units) & {*_UNITS, "-"} and not any(is_number(unit) and unit != "1" for unit in units)
    return units if is_one else None


def _check_names(path: Path, names: list[str], columns: Sequence[Column], cure: str) -> None:
    strays = [name for name in names if name not in (column.name for column in columns)]
    for column in (column for column in columns if column.name not in names):
        if close := get_close_matches(column.name, strays, 1, MISSPELT):
            raise InputError(f"{path}: the header has {close[0]!r} but no {column.name!r}; rename that column")
        if column.required:
            raise InputError(f"{path}: the header has no column {column.name!r}; {cure}")
    if repeated := [column.name for column in columns if names.count(column.name) > 1]:
        raise InputError(f"{path}: the header has two columns {repeated[0]!r}; keep one")


def _scales(path: Path, stated: Iterable[tuple[str, str]], columns: Sequence[Column]) -> dict[str, float]:
    allowed, scales = {column.name: column.scales for column in columns}, dict[str, float]()
    for name, unit in stated:
        if unit.strip("-") and (own := allowed.get(name)):
            if (scale := own.get(_UNITS.get(unit, unit))) is None:
                raise InputError(f"{path}: {name} is in {unit!r}; give it in {' or '.join(own)}")
            if scales.setdefault(name, scale) != scale:
                raise InputError(f"{path}: gives two units for {name}; keep the right one")
    return scales


def read_records(path: Path, columns: Sequence[Column], cure: str) -> tuple[list[str], list[Record]]:
    """The header and the rows. Titles may stand above the header, and a row of units above or below it."""
    if (text := read_text(path, cure)).count("\n") > MAX_ROWS + 1:
        raise InputError(f"{path}: has over {MAX_ROWS:,} rows; thin it out")
    try:
        start, separator, names, units = _find_header(lines := text.splitlines(), columns)
        _check_names(path, names, columns, cure)
        body = {
            number: kept for number, line in enumerate(lines[start + 1 :], start + 2) if (kept := uncommented(line))
        }
        rows = list(zip(body, _split(body.values(), separator), strict=False))
        above = _split(lines[max(start - 1, 0) : start], separator)
    except csv.Error as error:
        raise InputError(f"{path}: {error}; {cure}") from error
    stated = [units, *(_units_row(cells) or [] for cells in above if len(cells) == len(names))]
    if rows and (below := _units_row(rows[0][1])):
        stated, rows = [*stated, below], rows[1:]
    scales, records = _scales(path, (pair for row in stated for pair in zip(names, row, strict=False)), columns), []
    for line, cells in rows:
        if any(cells[len(names) :]):
            raise InputError(f"{path}: line {line} has {len(cells)} cells, but the header has {len(names)}; {cure}")
        records.append(Record(path, line, dict(zip(names, cells, strict=False)), scales, cure))
    return names, records
