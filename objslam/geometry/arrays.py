"""The array type and the compiler settings that all kernels share."""

import hashlib
import logging
import math
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy.typing as npt
from numba.core import event

from objslam.geometry.cache import cache_root

Array = npt.NDArray[Any]
NOTICE_EVERY = 4.0  # seconds


@cache
def _cache_folder() -> str:
    """numba would keep a kernel after one that it calls in another file has changed, so any change moves them all."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    digest = hashlib.sha256(b"".join(text for text in sources if b"kernel\ndef " in text)).hexdigest()[:12]
    return str((Path(numba.config.CACHE_DIR, "objslam") if numba.config.CACHE_DIR else cache_root()) / digest)


class _Notice(event.Listener):
    """Says why this run is slow, and every few seconds how far it has come."""

    said_at, count = -math.inf, 0

    def on_start(self, started: event.Event) -> None:
        function, log = started.data["dispatcher"].py_func, logging.getLogger("objslam")
        if function.__module__.startswith("objslam."):
            if time.monotonic() > self.said_at + NOTICE_EVERY:
                self.said_at, part = time.monotonic(), function.__module__.removeprefix("objslam.")
                going_on = f"Compiling {part}, after {self.count} other kernels."
                log.info(
                    going_on if self.count else "Compiling kernels, which can take a minute. Later runs reuse them."
                )
            self.count += 1

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())


def _compiled[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _cache_folder()
    try:
        return cast(
            Function, numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy", **options)(function)
        )
    finally:
        numba.config.CACHE_DIR = usual


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function. Its input must be finite: fast maths ignores NaN and infinity."""
    return _compiled(function)


def inner_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that kernels call per sample. It cannot allocate, which spares it reference counting."""
    return _compiled(function, _nrt=False)
