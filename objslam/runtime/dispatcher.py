"""When the mapper is asked, and when its answers count.

In a replay an answer counts a fixed number of frames after its question, and is waited for. A keyframe is held back a
little, so that the next one is being detected while it is mapped. In real time nothing waits: the mapper gets its next
task when it is free, and keyframes that have piled up go to it together.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from objslam.config import Config
from objslam.core.frame import Keyframe
from objslam.runtime.worker import Worker

NICENESS = 5  # in real time the tracker comes first
POLISH_EVERY = 0.7  # seconds


class Dispatcher:
    def __init__(self, config: Config) -> None:
        self._real_time, maker = config.real_time, "objslam.runtime.warm_up:warm_mapper"
        self.worker = Worker(maker, config, own_process=config.mapper_process, niceness=NICENESS * config.real_time)
        self._pending: deque[tuple[int, str, Future[Any]]] = deque()  # each due at a count of frames
        self._waiting: list[Keyframe] = []
        self._detects, self._polished = config.detector != "masks", 0.0
        self.frames = self._due = self._held_until = 0

    @property
    def free(self) -> bool:
        return not self._real_time or not (self._pending or self._waiting)

    def ask(self, method: str, delay: int, *arguments: object) -> Future[Any]:
        self._flush()
        self._pending.append((self.frames + delay, method, answer := self.worker.submit(method, *arguments)))
        return answer

    def add(self, keyframe: Keyframe, delay: int) -> None:
        if not self._real_time:
            if self._detects and keyframe.frame.masks is None:
                self.worker.submit("detect_ahead", keyframe)
            self._flush()
            self._due, self._held_until = self.frames + delay, self.frames + self._detects * delay // 3
        self._waiting.append(keyframe)

    def keep_busy(self, now: float) -> None:
        """Once a frame."""
        if not self._real_time:
            if self.frames >= self._held_until:
                self._flush()
        elif not self._pending:
            if not self._waiting and now - self._polished > POLISH_EVERY:
                self._polished = now
                self.ask("polish", 0)
            self._flush()

    def answers(self, everything: bool = False) -> Iterator[tuple[str, Any]]:
        """Those that count now, each with its method."""
        if everything:
            self._flush()
        while self._pending:
            due, method, future = self._pending[0]
            if not (everything or (future.done() if self._real_time else due <= self.frames)):
                return
            self._pending.popleft()
            yield method, future.result()

    def _flush(self) -> None:
        if keyframes := self._waiting:
            self._waiting = []
            self.ask("add", self._due - self.frames, *keyframes)
