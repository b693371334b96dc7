"""What the tactile networks and the world model are built of. Each network is written once, over `Layers`.

Pictures are (rows, columns, channels). These layers run without torch; `lab.training.layers` has the same
ones for training, where a batch's axis comes first.
"""

from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from safetensors.numpy import load_file

from objslam.geometry.arrays import Array, kernel
from objslam.shapes.convolution import CELLS, LANES, convolve_into

WEIGHTS = Path(__file__).parents[1] / "weights"
type Values = Any  # numpy's arrays, or torch's tensors


@cache
def _places(shape: tuple[int, ...], size: int, stride: int) -> tuple[Array, Array, tuple[int, ...]]:
    """In a padded picture: where each window starts, where its rows do, and the size of what comes out."""
    places = np.arange(0, np.prod(shape), shape[2]).reshape(shape[:2])
    starts = places[: shape[0] - size + 1 : stride, : shape[1] - size + 1 : stride]
    return np.append(starts, np.zeros(-starts.size % CELLS, int)), places[:size, 0].copy(), starts.shape


@kernel
def _transformed(matrices: Array, x: Array) -> Array:
    out = np.empty_like(x)
    for v in range(x.shape[0]):
        for u in range(x.shape[1]):
            for k in range(3):
                out[v, u, k] = (
                    matrices[v, u, 3 * k] * x[v, u, 0]
                    + matrices[v, u, 3 * k + 1] * x[v, u, 1]
                    + matrices[v, u, 3 * k + 2] * x[v, u, 2]
                )
    return out


@kernel
def _spread(x: Array) -> Array:
    out = np.empty((x.shape[2] // 4, 2 * x.shape[0], 2 * x.shape[1]), np.float32)
    for v in range(2 * x.shape[0]):
        for k in range(len(out)):
            for u in range(x.shape[1]):
                out[k, v, 2 * u] = x[v // 2, u, 4 * k + 2 * (v % 2)]
                out[k, v, 2 * u + 1] = x[v // 2, u, 4 * k + 2 * (v % 2) + 1]
    return out


@kernel
def _moments(picture: Array, change: Array, block: int) -> Array:
    rows, columns = picture.shape
    sums, half = np.zeros((rows // block, 6, columns), np.float32), np.float32(0.5)
    for v in range(1, rows - 1):
        to = sums[v // block]
        for u in range(1, columns - 1):
            x, y = half * (picture[v, u + 1] - picture[v, u - 1]), half * (picture[v + 1, u] - picture[v - 1, u])
            t = change[v, u]
            to[0, u] += x * x
            to[1, u] += x * y
            to[2, u] += y * y
            to[3, u] += x * t
            to[4, u] += y * t
            to[5, u] += t * t
    out = np.zeros((rows // block, columns // block, 6), np.float32)
    for v in range(len(out)):
        for k in range(6):
            for u in range(columns):
                out[v, u // block, k] += sums[v, k, u] / block**2
    return out


class Layers:
    """A layer's width is only read where its weights are made."""

    xp: Any = np

    def __init__(self, weights: dict[str, Array]) -> None:
        self._weights = {name: each.astype(np.float32) for name, each in weights.items()}
        self._packed: dict[str, Array] = {}

    def constant(self, values: Array) -> Values:
        return values

    def conv(self, name: str, x: Values, width: int, size: int = 3, stride: int = 1) -> Values:
        """With a border of zeros one pixel wide unless `size` is 1, and with what comes out negative set to zero."""
        width = len(self._weights[name])
        if name not in self._packed:
            weights = self._weights[name].reshape(width // LANES, LANES, size, -1)
            self._packed[name] = np.ascontiguousarray(weights.transpose(0, 2, 3, 1))
        padded = cv2.copyMakeBorder(x, 1, 1, 1, 1, cv2.BORDER_CONSTANT) if size > 1 else x
        starts, taps, (rows, columns) = _places(padded.shape, size, stride)
        out, bias = np.empty((rows * columns, width // LANES, LANES), np.float32), self._weights[f"{name}_bias"]
        convolve_into(padded.ravel(), starts, taps, self._packed[name], bias.reshape(-1, LANES), out)
        return out.reshape(rows, columns, width)

    def linear(self, name: str, x: Values, width: int, start: float = 1.0) -> Values:
        """`start` scales its first weights."""
        out = x.reshape(-1, x.shape[-1]) @ self._weights[name].T
        out += self._weights[f"{name}_bias"]
        return out.reshape(*x.shape[:-1], -1)

    def resized(self, x: Values, size: tuple[int, ...]) -> Values:
        return cv2.resize(x, size[::-1]).reshape(*size, -1)

    def pooled(self, x: Values, block: int) -> Values:
        size = x.shape[0] // block, x.shape[1] // block
        return cv2.resize(x, size[::-1], interpolation=cv2.INTER_AREA).reshape(*size, -1)

    def joined(self, *pictures: Values) -> Values:
        return cv2.merge(pictures)

    def transformed(self, matrices: Values, x: Values) -> Values:
        """Each pixel's three channels, by its own matrix of nine."""
        return _transformed(matrices, x)

    def spread(self, x: Values) -> Values:
        """Planes of twice the size, along a new first axis: each four channels become a block of four pixels."""
        return _spread(x)

    def moments(self, picture: Values, change: Values, block: int) -> Values:
        """In each block, the means of xx, xy, yy, xt, yt and tt: of one channel's gradient (x, y) and its change t."""
        return _moments(np.ascontiguousarray(picture), np.ascontiguousarray(change), block)

    def smoothed(self, x: Values) -> Values:
        """Means of three by three, with zeros outside."""
        return cv2.blur(x, (3, 3), borderType=cv2.BORDER_CONSTANT)


@cache
def shipped(name: str) -> Layers:
    return Layers(load_file(WEIGHTS / f"{name}.safetensors"))


@cache
def places(rows: int, columns: int) -> Array:
    """Each pixel's x and y, from -1 to 1 along the longer side."""
    y, x = np.indices((rows, columns))
    return (np.dstack([2 * x + 1 - columns, 2 * y + 1 - rows]) / max(rows, columns)).astype(np.float32)


def size_of(x: Values) -> tuple[int, int]:
    return x.shape[-3], x.shape[-2]


def mean_of(x: Values) -> Values:
    """Over the picture, as a picture of one pixel."""
    return x.mean(axis=(-3, -2), keepdims=True)
