"""Running the mapper beside the tracker.

GTSAM's Python factors hold the GIL, so by default the mapper has a process of its own. It is started as a module
rather than through multiprocessing, so that a user's script needs no `__main__` guard.
"""

import os
import pickle
import subprocess
import sys
import time
import traceback
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any

from objslam.config import Config
from objslam.errors import InputError

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


class _Host:
    """Holds the mapper, and times its calls."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        start = time.perf_counter()
        try:
            if method == "start":
                from objslam.mapping.mapper import Mapper
                from objslam.mapping.warm_up import warm_up

                self.mapper = Mapper(*arguments)
                return warm_up(*arguments)
            return self.seconds if method == "seconds" else getattr(self.mapper, method)(*arguments)
        finally:
            self.seconds[method] = self.seconds.get(method, 0.0) + time.perf_counter() - start


class _RemoteHost:
    def __init__(self) -> None:
        # Its own session keeps Ctrl-C away from it: it must outlive an interrupt, to finish the map.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        )
        self.stop = weakref.finalize(self, _stop, self.process)

    def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        assert self.process.stdin and self.process.stdout
        try:
            _send(self.process.stdin, (method, arguments))
            result = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError) as error:
            raise RuntimeError(f"the mapper's process ended with status {self.process.wait()}") from error
        if isinstance(result, Exception):
            raise result
        return result


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.communicate()


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


class MapperWorker:
    """Calls the mapper's methods in order, without waiting for them."""

    def __init__(self, config: Config) -> None:
        self._host = _RemoteHost() if config.mapper_process else _Host()
        self._caller = ThreadPoolExecutor(1)
        self.started = self.submit("start", config)

    def submit(self, method: str, *arguments: object) -> Future[Any]:
        return self._caller.submit(self._host.call, method, arguments)

    def close(self) -> None:
        self._caller.shutdown(wait=False, cancel_futures=True)
        if isinstance(self._host, _RemoteHost):
            self._host.process.kill()
            self._caller.shutdown()
            self._host.stop()


def _serve() -> None:
    host, answers = _Host(), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's printing must not get into the answers
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            result = host.call(*pickle.load(sys.stdin.buffer))
        except InputError as error:
            result = error
        except Exception:
            result = RuntimeError(f"the mapper failed:\n{traceback.format_exc()}")
        _send(answers, result)


if __name__ == "__main__":
    _serve()
