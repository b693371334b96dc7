"""Sensor files of format 1. Each holds its own network, from a pixel's change of colour and its place to its slopes."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.fft import dctn, idctn

from objslam.geometry.arrays import Array, kernel
from objslam.perception.touch.shading import drift, inverse_laplacian, undrifted

INPUT_GAIN, DARK = 5.0, 40.0
COARSE, PLATEAU = 8, 0.6
SATURATED = 251  # there the background is brighter than it can say
CONTACT_SHARE = 0.5  # of its greatest depth: an elastic gel leaves a ball at about half


def _change(image: Array, background: Array) -> Array:
    now, before = (cv2.GaussianBlur(each.astype(np.float32), (5, 5), 1.0) for each in (image, background))
    gain = drift(*(each[4::9, 4::9].reshape(-1, 3) for each in (now, before)))
    return undrifted(now, before, gain) * ((before < SATURATED) / (before + DARK))


def _strength(change: Array) -> Array:
    small = cv2.resize(change, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    size = np.sqrt(cv2.transform(np.square(cv2.GaussianBlur(small, (0, 0), 1.5)), np.ones((1, 3))))
    return cv2.resize(size, change.shape[1::-1])


@kernel
def _row_inputs(change: Array, row: int) -> Array:
    """(5, columns): the change, and the place from -1 to 1."""
    inputs = np.empty((5, change.shape[1]), np.float32)
    for u in range(change.shape[1]):
        for k in range(3):
            inputs[k, u] = INPUT_GAIN * change[row, u, k]
        inputs[3, u], inputs[4, u] = 2 * u / change.shape[1] - 1, 2 * row / change.shape[0] - 1
    return inputs


@kernel
def _layer(weight: Array, bias: Array, inputs: Array, least: np.float32) -> Array:
    outputs = weight @ inputs
    for k in range(len(outputs)):
        for u in range(outputs.shape[1]):
            outputs[k, u] = max(outputs[k, u] + bias[k], least)
    return outputs


@kernel
def _slopes_of(change: Array, active: Array, weights: tuple[Array, ...], biases: tuple[Array, ...]) -> Array:
    """Along x and along y; zero outside the active pixels."""
    slopes = np.zeros((2, *active.shape), np.float32)
    for v in range(len(active)):
        if active[v].any():
            hidden = inputs = _row_inputs(change, v)
            for n in range(3):
                hidden = _layer(weights[n], biases[n], hidden, np.float32(0 if n < 2 else -1e9))
            for k in range(6):
                for u in range(active.shape[1]):
                    slopes[k // 3, v, u] += hidden[k, u] * inputs[k % 3, u] * active[v, u]
    return slopes


def _integrated(along_x: Array, along_y: Array) -> Array:
    """As `shading.integrate`, whose matrices are slow at a whole picture's size."""
    flow_x, flow_y = (along_x[:, 1:] + along_x[:, :-1]) / 2, (along_y[1:] + along_y[:-1]) / 2
    divergence = np.diff(np.pad(flow_x, ((0, 0), (1, 1)))) + np.diff(np.pad(flow_y, ((1, 1), (0, 0))), axis=0)
    return idctn(dctn(divergence) * inverse_laplacian(*divergence.shape))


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


def _levelled(heights: Array, active: Array) -> Array:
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


class OwnNetwork(NamedTuple):
    weights: dict[str, Array]
    quiet: float  # the strength of change that noise stays under

    def read(self, image: Array, background: Array, least_depth: float, least_area: float) -> tuple[Array, Array]:
        """The depth and the contact. All is in pixels."""
        change, contact = _change(image, background), np.zeros(image.shape[:2], bool)
        if np.count_nonzero((size := _strength(change)) > 2 * self.quiet) < least_area:
            return contact.astype(np.float32), contact
        active = cv2.dilate((size > self.quiet).view(np.uint8), np.ones((15, 15), np.uint8))
        weights, biases = (tuple(self.weights[f"{n}.{kind}"] for n in (0, 2, 4)) for kind in ("weight", "bias"))
        depth = np.maximum(_levelled(_integrated(*_slopes_of(change, active, weights, biases)), active), 0)
        count, labels = cv2.connectedComponents((depth > max(least_depth, 0.2 * depth.max())).view(np.uint8))
        for label in range(1, count):
            if np.count_nonzero(own := labels == label) > least_area:
                contact |= own & (depth > CONTACT_SHARE * cv2.minMaxLoc(depth, own.view(np.uint8))[1])
        return depth.astype(np.float32), contact
