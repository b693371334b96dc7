"""A robot's poses as they come in."""

import os
import socket
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import urlsplit

import numpy as np

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.sources.pose_columns import tum_columns
from objslam.io.sources.poses import MAX_POSE_GAP, PoseLog, pose_format
from objslam.io.sources.tables import split_cells, words_of

KEPT, MAX_HEADING = 2000, 10
PATIENCE = 0.012  # how long a frame waits for the pose that follows it


class Stream(ABC):
    """The latest of some arrays that arrive in time order. Any thread may add to it."""

    def __init__(self, name: str) -> None:
        self.name, self.problem = name, ""  # what was wrong with the last bad line
        self._times: deque[float] = deque(maxlen=KEPT)
        self._values: deque[Array] = deque(maxlen=KEPT)
        self._changed = threading.Condition()

    def _append(self, time: float, value: Array | Sequence[float]) -> None:
        with self._changed:
            if not self._times or time > self._times[-1]:
                self._times.append(time)
                self._values.append(np.array(value, float))
                self._changed.notify_all()

    @abstractmethod
    def _interpolated(self, time: float) -> Array | None: ...

    def at(self, time: float) -> Array | None:
        with self._changed:
            if not self._times:
                return None
            self._changed.wait_for(lambda: not 0 < time - self._times[-1] < MAX_POSE_GAP, PATIENCE)
            return self._interpolated(time)


class PoseStream(Stream):
    """Call `add` from any thread, with Unix times."""

    def __init__(self, name: str = "the pose stream") -> None:
        super().__init__(name)

    def add(self, time: float, T_base_tool: Array) -> None:
        """A pose that is older than the last is dropped."""
        self._append(time, T_base_tool)

    def _interpolated(self, time: float) -> Array | None:
        return PoseLog(self.name, np.array(self._times), self._values).at(time)

    def add_lines(self, lines: Iterable[bytes], format_name: str) -> None:
        """Each is a line of a log. One without a time is stamped as it arrives."""
        size, convert, columns, _ = pose_format(format_name)
        heading: list[list[str]] = []
        for line in lines:
            try:
                numbers, _, comment = line.decode().partition("#")
                if row := [float(cell) for cell in split_cells(numbers)]:
                    if len(row) not in (size, size + 1) or not np.isfinite(row).all():
                        raise ValueError(f"a line has {len(row)} numbers")
                    if heading and format_name == "tum":
                        row = [row[index] for index in tum_columns(heading, timed=len(row) > size)]
                    self.add(row[0] if len(row) > size else time.time(), convert(np.array([row[-size:]]))[0])
                elif not self._times:
                    heading = [*heading[-MAX_HEADING:], words_of(comment)]
            except ValueError as error:
                self.problem = f"{error}; send the time, then {columns}"


def is_stream(address: object) -> bool:
    return str(address) == "-" or str(address).startswith("udp:")


def _datagram_lines(receiver: socket.socket) -> Iterator[bytes]:
    while True:
        yield from receiver.recv(65536).splitlines()


def incoming_lines(address: str) -> Iterable[bytes]:
    """Of standard input ("-"), or of datagrams to udp://HOST:PORT. Without a host, only this machine can send."""
    if address == "-":
        return os.fdopen(os.dup(sys.stdin.fileno()), "rb")  # a thread left reading sys.stdin would abort the exit
    receiver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    try:
        if not (parts := urlsplit(address)).port:
            raise ValueError("no port")
        receiver.bind((parts.hostname or "127.0.0.1", parts.port))
    except (OSError, ValueError) as error:
        receiver.close()
        raise InputError(f"{address}: cannot listen there ({error}); write it like udp://127.0.0.1:5005") from error
    return _datagram_lines(receiver)


def listen(address: str, format_name: str) -> PoseStream:
    stream = PoseStream(address)
    threading.Thread(target=stream.add_lines, args=(incoming_lines(address), format_name), daemon=True).start()
    return stream
