"""An object that works beside the tracker.

GTSAM's Python factors hold the GIL, so the mapper has a process of its own, and so has the publisher. Each is started
as a module rather than through multiprocessing, so that a user's script needs no `__main__` guard.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import time
import traceback
import weakref
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from pkgutil import resolve_name
from typing import IO, Any

from objslam.errors import InputError

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)


class WorkerError(RuntimeError):
    """A worker could not answer."""


class WorkerDiedError(WorkerError):
    """Its process has ended. The message is one line."""


class _Host:
    def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if method != "start":
            return getattr(self.held, method)(*arguments)
        self.held: Any = resolve_name(arguments[0])(*arguments[1:])
        return None


class _RemoteHost:
    def __init__(self, module: str) -> None:
        # Its own process group keeps Ctrl-C away from it: it must outlive an interrupt, to finish the map.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, module, str(logging.getLogger("objslam").getEffectiveLevel())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)},
            process_group=0,
        )
        self.stop = weakref.finalize(self, _stop, self.process)

    def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        assert self.process.stdin and self.process.stdout
        try:
            _send(self.process.stdin, (method, arguments))
            result = pickle.load(self.process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError) as error:  # it may die in mid-answer
            status = self.process.wait()
            end = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise WorkerDiedError(f"a worker's process {end}; check that the machine has memory to spare") from error
        if isinstance(result, Exception):
            raise result if isinstance(result, InputError) else WorkerError(f"a worker failed:\n{result}")
        return result


_early: dict[str, _RemoteHost] = {}


def start_early(module: str) -> None:
    """Have the next worker of that module do its imports while this process does its own."""
    _early[module] = _RemoteHost(module)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.communicate()


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


class Worker:
    """Makes an object with the "module:function" named, then calls its methods in order, without waiting for them."""

    def __init__(self, maker: str, *arguments: object, own_process: bool = True, niceness: int = 0) -> None:
        module = maker.partition(":")[0]
        self._host: _Host | _RemoteHost = _Host()
        if own_process:
            self._host = _early.pop(module) if module in _early else _RemoteHost(module)
        if isinstance(self._host, _RemoteHost) and niceness:
            os.setpriority(os.PRIO_PROCESS, self._host.process.pid, os.getpriority(os.PRIO_PROCESS, 0) + niceness)
        self._caller = ThreadPoolExecutor(1)
        self.seconds: dict[str, float] = defaultdict(float)  # by method
        self.started = self.submit("start", maker, *arguments)

    def submit(self, method: str, *arguments: object) -> Future[Any]:
        return self._caller.submit(self._timed, method, arguments)

    def _timed(self, method: str, arguments: tuple[Any, ...]) -> Any:
        start = time.perf_counter()
        result = self._host.call(method, arguments)
        self.seconds[method] += time.perf_counter() - start
        return result

    def close(self) -> None:
        self._caller.shutdown(wait=False, cancel_futures=True)
        if isinstance(self._host, _RemoteHost):
            self._host.process.kill()
            self._caller.shutdown()
            self._host.stop()


def _serve() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # service managers signal every process; it ends with its pipe
    host, answers = _Host(), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library's printing must not get into the answers
    logging.basicConfig(format="%(message)s")
    logging.getLogger("objslam").setLevel(int(sys.argv[2]))  # so that it too tells how far compiling has come
    with suppress(Exception):  # `start` meets the error again, and reports it
        import_module(sys.argv[1])
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        try:
            result = host.call(*pickle.load(sys.stdin.buffer))
        except InputError as error:
            result = error
        except Exception:
            result = RuntimeError(traceback.format_exc())
        _send(answers, result)


if __name__ == "__main__":
    try:
        _serve()
    except BrokenPipeError:  # its owner was killed
        os._exit(1)
    os._exit(0)
