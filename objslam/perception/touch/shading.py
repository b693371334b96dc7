"""How an image differs from the untouched gel's, and the surface that has given slopes."""

from collections.abc import Callable
from functools import cache
from typing import Any

import cv2
import numpy as np
from scipy.fft import dct

from objslam.geometry.arrays import Array, kernel

SIDE, BLOCK = 160, 8  # the networks' pictures are this long, and their sides are whole blocks
MAX_DRIFT = 1.25


def shrunk(image: Array) -> Array:
    """To the size that the networks read."""
    size = [max(round(side * SIDE / max(image.shape[:2]) / BLOCK), 2) * BLOCK for side in image.shape[1::-1]]
    return cv2.resize(image.astype(np.float32, copy=False), size, interpolation=cv2.INTER_AREA)


@kernel
def drift(now: Array, before: Array) -> Array:
    """Each channel's gain in brightness, from samples (n, 3) of both pictures."""
    gain, gaps = np.array([np.median((now[:, k] + 1) / (before[:, k] + 1)) for k in range(3)]), np.empty(len(now))
    for share in (0.6, 0.3):  # the pixels that agree best are the untouched ones
        for i in range(len(now)):
            gaps[i] = 0
            for k in range(3):
                gaps[i] += abs(now[i, k] + 1 - gain[k] * (before[i, k] + 1))
        most, sums = np.partition(gaps, int(share * len(gaps)))[int(share * len(gaps))], np.zeros((2, 3))
        for i in range(len(now)):
            for k in range(3 * (gaps[i] <= most)):
                sums[0, k] += now[i, k] + 1
                sums[1, k] += before[i, k] + 1
        gain = sums[0] / sums[1]
    return gain.clip(1 / MAX_DRIFT, MAX_DRIFT)


def undrifted(now: Array, before: Array, gain: Array) -> Array:
    """Their difference. A brighter lamp saturates more."""
    expected = np.minimum(cv2.transform(before, np.diag(gain)), 255)
    return cv2.transform(now - expected, np.diag(1 / gain))


class Background:
    def __init__(self, image: Array) -> None:
        self.image = np.array(image, np.float32)
        self.small = shrunk(self.image)

    def refresh(self, image: Array, share: float) -> None:
        cv2.accumulateWeighted(image, self.image, share)
        self.small = shrunk(self.image)

    def change(self, image: Array) -> Array:
        """In grey levels and at the networks' size, once each channel's drift in brightness is taken out."""
        small = shrunk(image)
        gain = drift(*(cv2.resize(x, None, fx=0.2, fy=0.2).reshape(-1, 3) for x in (small, self.small)))
        return undrifted(small, self.small, gain)


@cache
def _cosines(count: int) -> tuple[Array, Array, Array]:
    """The cosine transform's matrix, that of a slope's divergence, and the Laplacian's eigenvalues."""
    identity = np.eye(count)
    basis, divergence = (
        dct(identity, norm="ortho", axis=0),
        -np.diff(identity, axis=0).T @ (identity[1:] + identity[:-1]) / 2,
    )
    return (
        basis.astype(np.float32),
        (basis @ divergence).astype(np.float32),
        2 * np.cos(np.pi * np.arange(count) / count) - 2,
    )


@cache
def inverse_laplacian(rows: int, columns: int) -> Array:
    eigenvalues = _cosines(rows)[2][:, None] + _cosines(columns)[2]
    eigenvalues[0, 0] = np.inf
    return (1 / eigenvalues).astype(np.float32)


def integrate(along_x: Any, along_y: Any, constant: Callable[[Array], Any] = np.asarray) -> Any:
    """The heights, in pixels and with mean zero, whose slopes are nearest to those: Poisson's equation.

    The border is left free, by cosines where sines would pin it, because a contact often runs out of the picture.
    `constant` turns an array into the slopes' kind.
    """
    (down, by_y), (across, by_x) = (map(constant, _cosines(count)[:2]) for count in along_x.shape[-2:])
    spectrum = down @ along_x @ by_x.T + by_y @ along_y @ across.T
    return down.T @ (spectrum * constant(inverse_laplacian(*along_x.shape[-2:]))) @ across
