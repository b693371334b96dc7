"""The completion network, run without torch. `lab.training.completion_network` is the same one, for training."""

from functools import cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.shapes.convolution import convolved, packed
from objslam.shapes.volume_layout import CHANNELS, SATURATION

SHIPPED = Path(__file__).parents[1] / "weights" / "completion.safetensors"
HEAD_WIDTH = 32


def _gathered(x: Array) -> Array:
    """Each block of eight cells becomes one."""
    a, b, c, channels = x.shape
    x = x.reshape(a // 2, 2, b // 2, 2, c // 2, 2 * channels).transpose(0, 2, 4, 1, 3, 5)
    return x.reshape(a // 2, b // 2, c // 2, 8 * channels)


def _spread(x: Array) -> Array:
    a, b, c, channels = x.shape
    x = x.reshape(a, b, c, 2, 2, channels // 4).transpose(0, 3, 1, 4, 2, 5)
    return x.reshape(2 * a, 2 * b, 2 * c, channels // 8)


def _normed(x: Array) -> Array:
    x = x - x.mean(axis=-1, keepdims=True)
    return x / np.sqrt(np.einsum("...k,...k", x, x)[..., None] / x.shape[-1] + 1e-5)


class Network:
    def __init__(self, path: Path) -> None:
        try:
            self._weights = {
                name: packed(each) if name.endswith("taps.weight") else each.astype(np.float32)
                for name, each in load_file(path).items()
            }
            self._weights["stem.weight"].reshape(-1, 8 * CHANNELS)
        except (OSError, KeyError, ValueError, SafetensorError) as error:
            raise InputError(f"{path}: not a completion network; make one with `objslam train completion`") from error

    def _linear(self, name: str, x: Array) -> Array:
        found = x.reshape(-1, x.shape[-1]) @ self._weights[f"{name}.weight"].T
        found += self._weights[f"{name}.bias"]
        return found.reshape(*x.shape[:-1], -1)

    def _attention(self, name: str, x: Array) -> Array:
        asked = self._linear(f"{name}.ask", _normed(x)).reshape(-1, 3, x.shape[-1] // HEAD_WIDTH, HEAD_WIDTH)
        query, key, value = asked.transpose(1, 2, 0, 3)
        scores = query * query.shape[-1] ** -0.5 @ key.mT
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        heard = shares @ value / shares.sum(axis=-1, keepdims=True)
        x = x + self._linear(f"{name}.answer", heard.transpose(1, 0, 2).reshape(x.shape))
        return x + self._linear(f"{name}.narrow", np.maximum(self._linear(f"{name}.widen", _normed(x)), 0))

    def _blocks(self, stage: str, x: Array) -> Array:
        for number in sorted({int(name.split(".")[1]) for name in self._weights if name.startswith(f"{stage}.")}):
            if (taps := self._weights.get(f"{stage}.{number}.taps.weight")) is None:
                x = self._attention(f"{stage}.{number}", x)
            else:
                read = x if stage.startswith("fine") else _normed(x)
                found = convolved(read, taps, self._weights[f"{stage}.{number}.taps.bias"])
                x = x + self._linear(f"{stage}.{number}.mix", found)
        return x

    def __call__(self, cells: Array, conditions: Array) -> tuple[Array, Array]:
        """Each cell's saturated distance and its expected error, in cells."""
        first = self._linear("stem", _gathered(cells))
        first += self._linear("condition", conditions.astype(np.float32))
        fine = self._blocks("fine_down", self._linear("to_fine", np.maximum(first, 0)))
        middle = self._blocks("middle_down", self._linear("to_middle", _gathered(fine)))
        coarse = self._linear("to_coarse", _gathered(middle))
        places = (np.moveaxis(np.indices(size := coarse.shape[:3]), 0, -1) - np.subtract(size, 1) / 2) / 3
        coarse = self._blocks("coarse", coarse + self._linear("place", places.astype(np.float32)))
        middle = self._blocks("middle_up", middle + _spread(self._linear("from_coarse", _normed(coarse))))
        first += self._linear("from_fine", self._blocks("fine_up", fine + _spread(self._linear("from_middle", middle))))
        found = _spread(self._linear("head", np.maximum(first, 0)))
        return found[..., 0] + SATURATION / 2, np.exp(found[..., 1].clip(-5, 5))


@cache
def load_network(path: Path | None = None) -> Network:
    return Network(path or SHIPPED)
