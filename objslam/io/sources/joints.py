"""A robot's joint positions over time: from a log, a bag, or as they come in."""

import threading
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from objslam.core.text import read_text
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.sources.frame_clock import SAME_TIME
from objslam.io.sources.pose_stream import Stream, incoming_lines, is_stream
from objslam.io.sources.poses import MAX_POSE_GAP
from objslam.io.sources.tables import is_number, read_table, split_cells
from objslam.io.sources.tf import stamp_of

JOINT_STATE = "sensor_msgs/msg/JointState"
TIMES = ("time", "timestamp", "stamp", "t")  # headings


class Joints(Protocol):
    """Positions are in radians or metres, in the order of the robot's own list of joints."""

    @property
    def name(self) -> str: ...

    def at(self, time: float) -> Array | None: ...


class JointLog(NamedTuple):
    name: str
    times: Array
    positions: Sequence[Array] | Array

    def at(self, time: float) -> Array | None:
        """Interpolated; None outside the log and inside its long gaps."""
        after = int(np.searchsorted(self.times, time))
        if 0 < after < len(self.times) and (gap := self.times[after] - self.times[after - 1]) <= MAX_POSE_GAP:
            before = self.positions[after - 1]
            return before + (time - self.times[after - 1]) / gap * (self.positions[after] - before)
        near = [i for i in (after - 1, after) if 0 <= i < len(self.times) and abs(self.times[i] - time) <= SAME_TIME]
        return self.positions[near[0]] if near else None


def _columns(heading: Sequence[str], count: int, names: Sequence[str]) -> list[int]:
    """Which of `count` columns the time is in, and then each joint. Names may be written in any case."""
    cells, wanted = [cell.lower() for cell in heading][-count:], [name.lower() for name in names]
    if not set(cells) & set(wanted):
        if len(cells) == count or count != len(names) + 1:
            raise ValueError(f"none of its {count} columns is headed with a joint's name")
        return list(range(count))
    if missing := [name for name in names if name.lower() not in cells]:
        raise ValueError(f"no column is headed {missing[0]}")
    cells = ["time"] * (len(cells) < count) + cells
    columns = [next((cells.index(x) for x in TIMES if x in cells), 0), *map(cells.index, wanted)]
    if len(cells) < count or len(set(columns)) < len(columns):
        raise ValueError("its heading does not match its columns, or none of them is the time")
    return columns


def _cure(names: Sequence[str]) -> str:
    return f"give on each line the time in seconds, then in radians or metres: {' '.join(names)}"


def _from_text(path: Path, names: Sequence[str]) -> JointLog:
    above, rows = read_table(path, _cure(names))
    lines = [split_cells(line.replace("#", " ")) for line in read_text(path, _cure(names)).splitlines()[: len(above)]]
    known = {name.lower() for name in names}
    heading = max(
        lines[::-1], key=lambda line: (len(known & {x.lower() for x in line}), len(line) == len(rows[0])), default=[]
    )
    try:
        columns = _columns(heading, rows.shape[1], names)
    except ValueError as error:
        raise InputError(f"{path}: {error}; {_cure(names)}") from error
    rows = rows[np.unique(rows[:, columns[0]], return_index=True)[1]][:, columns]
    return JointLog(str(path), rows[:, 0], rows[:, 1:])


def _from_bag(path: Path, names: Sequence[str]) -> JointLog:
    """An arm and its hand may publish apart, so each joint is interpolated to the times of all."""
    from objslam.io.sources.bags import messages_of

    series = {name: dict[float, float]() for name in names}
    for message in messages_of(path, JOINT_STATE):
        for name, position in zip(message.name, message.position, strict=False):
            if name in series and np.isfinite(position):
                series[name][stamp_of(message)] = position
    if missing := [name for name in names if not series[name]]:
        raise InputError(f"{path}: no JointState has joint {missing[0]}; record /joint_states, or name another URDF")
    times = np.unique(np.concatenate([list(each) for each in series.values()]))
    columns = [np.interp(times, *np.array(sorted(each.items())).T) for each in series.values()]
    return JointLog(str(path), times, np.column_stack(columns))


class JointStream(Stream):
    """Call `add` from any thread, with Unix times."""

    def __init__(self, name: str = "the joint stream") -> None:
        super().__init__(name)

    def add(self, time: float, positions: Array | Sequence[float]) -> None:
        """Positions that are older than the last are dropped."""
        self._append(time, positions)

    def _interpolated(self, time: float) -> Array | None:
        return JointLog(self.name, np.array(self._times), self._values).at(time)

    def add_lines(self, lines: Iterable[bytes], names: Sequence[str]) -> None:
        """Each is a line of a log. One without a time is stamped as it arrives."""
        heading: list[str] = []
        for line in lines:
            try:
                if not all(map(is_number, cells := split_cells(line.decode().replace("#", " # ")))):
                    heading = [cell for cell in cells if cell != "#"] if set(cells) & set(names) else heading
                elif cells:
                    row = np.array([time.time()] * (len(cells) == len(names)) + [float(cell) for cell in cells])
                    if not np.isfinite(row).all():
                        raise ValueError("a number is not finite")
                    row = row[_columns(heading, len(row), names)]
                    self.add(row[0], row[1:])
            except ValueError as error:
                self.problem = f"{error}; {_cure(names)}"


def open_joints(where: Path | str, names: Sequence[str]) -> Joints:
    """A log, a bag, "-" or udp://HOST:PORT."""
    from objslam.io.sources import is_bag

    if is_stream(where):
        stream = JointStream(str(where))
        threading.Thread(target=stream.add_lines, args=(incoming_lines(str(where)), names), daemon=True).start()
        return stream
    return (_from_bag if is_bag(Path(where)) else _from_text)(Path(where), names)
