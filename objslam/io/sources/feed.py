"""Frames as they happen: whoever is too slow for them gets only the newest of each camera."""

import threading
import time
from collections.abc import Iterable, Iterator

from objslam.core.frame import Frame

CHECK_EVERY = 0.1
LONGEST_PAUSE = 2.0  # of a recording that is played out
CLOSING_SECONDS = 8.0


class Feed:
    """It ends with its source or when `stop` is set. A failure of the source ends it too, and is kept in `error`."""

    def __init__(self, frames: Iterable[Frame], paced: bool, stop: threading.Event) -> None:
        self._frames, self._paced, self._stop = frames, paced, stop
        self._newest: dict[str, tuple[Frame, float]] = {}  # the camera that has waited longest first
        self._changed, self._closed, self._ended = threading.Condition(), threading.Event(), False
        self.error: Exception | None = None
        self.dropped = 0
        self.arrival = 0.0  # of the frame last handed out, by `time.perf_counter`

    def __iter__(self) -> Iterator[Frame]:
        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        try:
            while not self._stop.is_set():
                with self._changed:
                    self._changed.wait_for(lambda: self._newest or self._ended, CHECK_EVERY)
                    newest, ended = self._newest.pop(next(iter(self._newest), ""), None), self._ended
                if newest:
                    frame, self.arrival = newest
                    yield frame
                elif ended:
                    return
        finally:
            self._closed.set()
            reader.join(CLOSING_SECONDS)  # so that a recording is finished

    def _read(self) -> None:
        due, before = 0.0, None
        try:
            for frame in self._frames:
                now = time.perf_counter()
                due = due + min(frame.time - before, LONGEST_PAUSE) if self._paced and before is not None else now
                before = frame.time
                if self._closed.wait(max(due - now, 0)):
                    break
                with self._changed:
                    self.dropped += frame.sensor.name in self._newest
                    self._newest[frame.sensor.name] = frame, due
                    self._changed.notify()
        except Exception as error:
            self.error = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify()
