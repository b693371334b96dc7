"""What the names of a recording's files say."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from objslam.errors import InputError
from objslam.geometry.arrays import Array

COLOUR, DEPTH, MASK = "rgb|colou?r|image", "depth", "masks?|labels?"


def _marking(role: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^|[._-]|(?<=\d))(?:{role})$|^(?:{role})[._-]?(?=\d)", re.IGNORECASE)


_ANY_ROLE = _marking(f"{COLOUR}|{DEPTH}|{MASK}")


def child(folder: Path, *names: str) -> Path:
    """The first of those that is there, in any letter case; or else the first as it is spelt."""
    present = {each.name.lower(): each for each in sorted(folder.glob("*"))}
    return next((present[name.lower()] for name in names if name.lower() in present), folder / names[0])


def frame_name(path: Path) -> str:
    """Without the role that it may carry, as frame-000010.color.png does."""
    return _ANY_ROLE.sub("", path.stem)


def role_files(folder: Path, role: str = "") -> list[Path]:
    """Those whose names carry that role; without one, all."""
    paths = sorted(folder.glob("[!.]*"))
    if not role:
        return paths
    # In image_01_depth.png the end counts.
    marked, marking = ((path, [*_ANY_ROLE.finditer(path.stem)]) for path in paths), _marking(role)
    return [path for path, marks in marked if marks and marking.match(path.stem, marks[-1].start())]


def _natural_order(name: str) -> list[str | float]:
    return [float(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+(?:\.\d+)?)", name))]


def by_frame(paths: Iterable[Path], suffixes: tuple[str, ...]) -> dict[str, Path]:
    """Those with such a suffix, by their frames' names in natural order."""
    found: dict[str, Path] = {}
    for path in paths:
        if path.suffix.lower() in suffixes and (other := found.setdefault(frame_name(path), path)) != path:
            raise InputError(f"{path}: {other.name} is the same frame; keep one of them")
    return {name: found[name] for name in sorted(found, key=_natural_order)}


def frame_numbers(paths: Iterable[Path]) -> Array | None:
    """None unless the names differ in one rising whole number alone."""
    parts = [re.fullmatch(r"(.*?)(\d{1,9})(\D*)", frame_name(path)) for path in paths]
    if len({part and (part[1], part[3]) for part in parts}) != 1 or not parts[0]:
        return None
    numbers = np.array([int(part[2]) for part in parts if part])
    return numbers if (np.diff(numbers) > 0).all() else None
