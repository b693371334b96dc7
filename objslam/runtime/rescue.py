"""Keeping what a run has gathered when its source, its caller or its mapper fails."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from objslam.io.saved_run import Run
from objslam.runtime.slam import Slam
from objslam.runtime.worker import WorkerDiedError, WorkerError


class Rescue:
    def __init__(self) -> None:
        self.error: Exception | None = None  # the first, to be raised once the map is saved
        self.mapper_failed = self._mapper_died = False

    def note(self, error: Exception | None) -> None:
        self.error = self.error or error
        self.mapper_failed |= isinstance(error, WorkerError)
        self._mapper_died |= isinstance(error, WorkerDiedError)

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.note(error)

    def result(self, slam: Slam) -> Run:
        """The finished map if the mapper can finish it, and else the last that it gave."""
        if not self.mapper_failed:
            with self.catching():
                return slam.finish()
            self.mapper_failed = True
        while self._mapper_died:  # some of its answers may not have counted yet
            with suppress(WorkerDiedError):  # each try uses up a question that it left unanswered
                slam.wait()
                break
        return slam.result()
