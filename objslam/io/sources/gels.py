"""Every frame of some tactile sensors, read beside the camera's."""

import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress

from objslam.core.gel_reading import GelReading
from objslam.io.sources.frame_clock import SAME_TIME
from objslam.io.sources.tactile import REFRESH, OpenFinger
from objslam.perception.touch.feeling import Feeler

AHEAD, CHECK_EVERY = 8, 0.1  # readings; seconds


def readings_of(name: str, finger: OpenFinger) -> Iterator[GelReading]:
    """A frame without a pose gives none."""
    feeler = Feeler(sensor := finger.sensor)
    for time, image in finger.frames:
        feeling = feeler.feel(image)
        if not feeling.imprint.contact.any():
            sensor.background.refresh(image, REFRESH)
        if (T_world_tool := finger.poses.at(time)) is not None:
            T = T_world_tool @ finger.T_tool_sensor
            yield GelReading(name, time, T, sensor.contact(feeling.imprint, time, T, finger.sigma, feeling.slip))


class _Gel:
    def __init__(self, name: str, finger: OpenFinger) -> None:
        self.finger, self._next = finger, list[GelReading | Exception | None]()
        self._arrived: queue.Queue[GelReading | Exception | None] = queue.Queue(AHEAD)
        self.thread = threading.Thread(target=self._read, args=(name,), daemon=True)

    def _read(self, name: str) -> None:
        try:
            for reading in readings_of(name, self.finger):
                if not self._put(reading):
                    return
        except Exception as error:
            self._put(error)
        self._put(None)

    def _put(self, item: GelReading | Exception | None) -> bool:
        while not self.finger.stop.is_set():
            with suppress(queue.Full, queue.Empty):
                if self.finger.live and self._arrived.full():
                    self._arrived.get_nowait()
                self._arrived.put(item, timeout=CHECK_EVERY)
                return True
        return False

    def until(self, time: float) -> Iterator[GelReading]:
        while self._next or not (self.finger.live and self._arrived.empty()):
            self._next = self._next or [self._arrived.get()]
            if isinstance(reading := self._next[0], Exception):
                raise reading
            if reading is None or reading.time > time + SAME_TIME:
                return
            self._next = []
            yield reading


class Gels:
    """Each sensor has a thread. A recorded one is waited for, and a live one never."""

    def __init__(self, fingers: Sequence[OpenFinger]) -> None:
        self._gels = [_Gel(f"gel {number}", finger) for number, finger in enumerate(fingers, 1)]
        for gel in self._gels:
            gel.thread.start()

    def until(self, time: float) -> list[GelReading]:
        """The readings since the last call, up to that time."""
        return [reading for gel in self._gels for reading in gel.until(time)]

    def close(self) -> None:
        for gel in self._gels:
            gel.finger.stop.set()
        for gel in self._gels:
            gel.thread.join(10 * CHECK_EVERY)
