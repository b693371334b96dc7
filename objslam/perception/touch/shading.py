"""How an image differs from the untouched gel's, and the surface that has given slopes."""

from functools import cache

import cv2
import numpy as np
from scipy.fft import dctn, idctn

from objslam.geometry.arrays import Array, kernel

DARK = 40.0  # added to the background before dividing by it
COARSE, PLATEAU = 8, 0.6
SATURATED = 251  # there the background is brighter than it can say
BLUR, MAX_DRIFT = 1.0, 1.25


class Background:
    def __init__(self, image: Array) -> None:
        self.image = np.array(image, np.float32)
        self.refresh(image, 0)

    def refresh(self, image: Array, share: float) -> None:
        cv2.accumulateWeighted(image, self.image, share)
        self._smooth = cv2.GaussianBlur(self.image, (5, 5), BLUR)
        self._scale = (self._smooth < SATURATED) / (self._smooth + DARK)

    def change(self, image: Array) -> Array:
        """The relative difference, once each channel's drift in brightness is taken out."""
        smooth = cv2.GaussianBlur(image.astype(np.float32), (5, 5), BLUR)
        now, before = (each[4::9, 4::9].reshape(-1, 3) + 1 for each in (smooth, self._smooth))
        ratios = now / before
        gain = np.median(ratios, axis=0)
        for share in (0.6, 0.3):  # the pixels that agree best are the untouched ones
            gaps = np.abs((ratios - gain) * before).sum(axis=1)
            kept = np.argpartition(gaps, int(share * len(gaps)))[: int(share * len(gaps))]
            gain = now[kept].sum(axis=0) / before[kept].sum(axis=0)
        gain = gain.clip(1 / MAX_DRIFT, MAX_DRIFT)
        expected = cv2.min(cv2.transform(self._smooth, np.diag(gain)), (255.0,) * 3)  # a brighter lamp saturates more
        return cv2.transform(smooth - expected, np.diag(1 / gain)) * self._scale


def strength(change: Array, blur: float) -> Array:
    """The size of the change at each pixel, smoothed."""
    small = cv2.resize(change, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    size = np.sqrt(cv2.transform(np.square(cv2.GaussianBlur(small, (0, 0), blur / 2)), np.ones((1, 3))))
    return cv2.resize(size, change.shape[1::-1])


@cache
def _inverse_laplacian(rows: int, columns: int) -> Array:
    down, across = (2 * np.cos(np.pi * np.arange(count) / count) - 2 for count in (rows, columns))
    eigenvalues = down[:, None] + across
    eigenvalues[0, 0] = np.inf
    return (1 / eigenvalues).astype(np.float32)


def integrate(along_x: Array, along_y: Array) -> Array:
    """The heights, in pixels and with mean zero, whose slopes are nearest to those: Poisson's equation.

    The border is left free, by cosines where sines would pin it, because a contact often runs out of the picture.
    """
    flow_x, flow_y = (along_x[:, 1:] + along_x[:, :-1]) / 2, (along_y[1:] + along_y[:-1]) / 2
    divergence = np.zeros_like(along_x)
    divergence[:, :-1] += flow_x
    divergence[:, 1:] -= flow_x
    divergence[:-1] += flow_y
    divergence[1:] -= flow_y
    return idctn(dctn(divergence) * _inverse_laplacian(*divergence.shape))


@kernel
def _relax(values: Array, fixed: Array) -> None:
    rows, columns = values.shape
    for _ in range(60):
        for v in range(rows):
            for u in range(columns):
                if not fixed[v, u]:
                    around = values[max(v - 1, 0), u] + values[min(v + 1, rows - 1), u]
                    around += values[v, max(u - 1, 0)] + values[v, min(u + 1, columns - 1)]
                    values[v, u] += 1.85 * (around / 4 - values[v, u])


def levelled(heights: Array, active: Array) -> Array:
    """The heights with the resting gel at zero. It rests where it looks unchanged and reaches the picture's edge.

    A flat contact looks unchanged too, but lies deep.
    """
    size = -(-heights.shape[1] // COARSE), -(-heights.shape[0] // COARSE)
    coarse, calm = (cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (heights, 255 * active))
    labels = cv2.connectedComponents((calm == 0).view(np.uint8), connectivity=4)[1]
    edge, areas = np.unique(np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]]), np.bincount(labels.ravel())
    if not len(edge := edge[edge > 0]):
        return heights - np.percentile(coarse, 3)
    means = np.bincount(labels.ravel(), coarse.ravel())[edge] / areas[edge]
    low = means[areas[edge] >= 0.2 * areas[edge].max()].min()
    resting = np.isin(labels, edge[means <= low + PLATEAU * (coarse.max() - low)])
    rest = np.where(resting, coarse, coarse[resting].mean())
    _relax(rest, resting)
    return heights - cv2.resize(rest, heights.shape[::-1])
