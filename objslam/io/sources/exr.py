"""Depth in OpenEXR files, which OpenCV's wheels do not read."""

from pathlib import Path

import numpy as np
import OpenEXR

from objslam.errors import InputError
from objslam.geometry.arrays import Array


def exr_size(path: Path) -> tuple[int, ...]:
    first, last = OpenEXR.File(str(path), header_only=True).header()["dataWindow"]
    return tuple(last.astype(int) - first + 1)


def exr_depth(path: Path) -> Array:
    """The channel that is named for depth, or else the one value that all but alpha hold."""
    channels = {name: x.pixels for name, x in OpenEXR.File(str(path), separate_channels=True).channels().items()}
    named = [name for name in channels if name == "Z" or "depth" in name.lower()]
    first, *others = (channels[name] for name in named or channels if name.rpartition(".")[2] != "A")
    if not all(np.array_equal(first, other, equal_nan=True) for other in others):
        raise InputError(f"{path}: its channels {', '.join(channels)} differ; save depth alone, or in one named Z")
    return np.asarray(first)
