"""The network from a pixel's change of colour, and its place, to the gel's slopes there.

It gives a matrix to multiply the change by, so that no change is no slope anywhere.
"""

import numpy as np

from objslam.geometry.arrays import Array, kernel

INPUT_GAIN = 5.0


@kernel
def row_inputs(change: Array, row: int) -> Array:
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
def slopes_of(change: Array, active: Array, weights: tuple[Array, ...], biases: tuple[Array, ...]) -> Array:
    """Along x and along y; zero outside the active pixels."""
    slopes = np.zeros((2, *active.shape), np.float32)
    for v in range(len(active)):
        if active[v].any():
            hidden = inputs = row_inputs(change, v)
            for n in range(3):
                hidden = _layer(weights[n], biases[n], hidden, np.float32(0 if n < 2 else -1e9))
            for k in range(6):
                for u in range(active.shape[1]):
                    slopes[k // 3, v, u] += hidden[k, u] * inputs[k % 3, u] * active[v, u]
    return slopes
