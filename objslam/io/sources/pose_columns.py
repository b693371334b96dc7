"""What the lines above a log of poses say about its columns. Each fault is a ValueError with the cause."""

import re
from itertools import pairwise

TIME_NAMES = {"t", "time", "stamp", "timestamp", "times", "timestamps"}
LENGTH_UNITS = {"m", "cm", "mm"}
_UNITS = {*LENGTH_UNITS, "s", "ms", "ns", "sec", "rad", "deg"}
_AXIS = re.compile(r"(|[tpq]|pos|position|trans|quat|rot|.*[._])([xyzw])(?:_[cm]?m)?")
_QUATERNION = re.compile(r"(?:q|quat)?_?(wxyz|xyzw)")
Axis = tuple[str, str]  # the stem that a vector's names share, and the letter


def _axes(words: list[str]) -> list[Axis]:
    return [(match[1], match[2]) for word in words if (match := _AXIS.fullmatch(word))]


def _time_column(words: list[str]) -> int:
    """How many axes come before it. A time that is named away from them is only prose."""
    words = [word for word in words if word not in _UNITS]
    named = [i for i, word in enumerate(words) if word in TIME_NAMES and _axes(words[max(i - 1, 0) : i + 2])]
    return len(_axes(words[: named[0]])) if named else 0


def _from_header(axes: list[Axis]) -> list[int]:
    letters = "".join(letter for _, letter in axes)
    stem = axes[letters.index("w")][0]
    turn = [i for i, axis in enumerate(axes) if axis[0] == stem]
    if len(turn) != 4:
        if letters != "xyzxyzw":
            raise ValueError("its header does not tell the position's x, y and z from the quaternion's")
        turn = [3, 4, 5, 6]
    place = [i for i in range(7) if i not in turn]
    return [i for part in (place, turn) for i in sorted(part, key=lambda i: "xyzw".index(letters[i]))]


def tum_columns(heading: list[list[str]], timed: bool = True) -> list[int]:
    """Where the time, if there is one, and tx ty tz qx qy qz qw are."""
    for words in reversed(heading):
        if sorted(letter for _, letter in _axes(words)) == sorted("xyzxyzw"):
            columns, time = _from_header(_axes(words)), _time_column(words)
            return [time, *(i + (i >= time) for i in columns)] if timed else columns
    orders = {match[1] for words in heading for word in words if (match := _QUATERNION.fullmatch(word))}
    for words in heading:
        letters = "".join(letter for _, letter in _axes(words))
        orders |= {order for order in ("wxyz", "xyzw") if order in letters}
    if len(orders) > 1:
        raise ValueError("its comments name both the order wxyz and xyzw")
    check_order(heading)
    columns = [0, 1, 2, 4, 5, 6, 3] if "wxyz" in orders else list(range(7))
    return [0, *(i + 1 for i in columns)] if timed else columns


def check_order(heading: list[list[str]]) -> None:
    """The time must lead, and then x, y and z."""
    for words in heading:
        names = [word for word in words if word not in _UNITS]
        place = [word[-1] for word in names if word in ("x", "y", "z", "tx", "ty", "tz")]
        if sorted(place) != list("xyz") or any(letter == "w" for _, letter in _axes(words)):
            continue
        start = next(i for i, word in enumerate(names) if _axes([word]))
        turn_first = {"rx", "ry", "rz", "roll", "pitch", "yaw"} & set(names[:start])
        if place != list("xyz") or turn_first or (names[-1] in TIME_NAMES and not start) or _time_column(words):
            raise ValueError("its header has the columns in another order")


def check_unit(heading: list[list[str]], unit: str) -> None:
    """One may follow an axis's name, or stand in a row of units."""
    stated = set[str]()
    for words in heading:
        if set(words) <= {*_UNITS, "-"}:
            stated |= set(words)
        stated |= {after for word, after in pairwise(words) if _axes([word])}
        stated |= {word.rpartition("_")[2] for word in words if _axes([word])}
    if other := sorted(stated & LENGTH_UNITS - {unit}):
        raise ValueError(f"its header gives positions in {other[0]}")
