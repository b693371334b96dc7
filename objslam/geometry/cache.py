"""Results that are slow to compute, kept in the user's cache folder. Deleting it only costs time."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

Arrays = dict[str, npt.NDArray[Any]]


def cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "objslam")


def cached(kind: str, key: str, compute: Callable[[], Arrays]) -> Arrays:
    path = cache_root() / kind / f"{key[:24]}.safetensors"
    with suppress(OSError, SafetensorError):
        return load_file(path)
    arrays = {name: np.ascontiguousarray(each) for name, each in compute().items()}
    with suppress(OSError, SafetensorError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            save_file(arrays, Path(scratch, "partial"))
            Path(scratch, "partial").replace(path)
    return arrays
