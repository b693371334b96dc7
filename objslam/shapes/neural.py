"""The neural SDFs: for each object, feature grids at several resolutions and a small network over its base field.

The network has no biases and the features have a zero-mean prior, so the correction fades where nothing was
measured. It is fitted in millimetres. Its gradients are written out, which spares
a run the seconds that importing torch takes.
"""

import numpy as np
from scipy.sparse import csr_array

from objslam.geometry.arrays import Array
from objslam.geometry.correction import Correction, least_swell
from objslam.shapes.evidence import FREE_SPACE, TOUCH, Samples

FINEST_CELL, MAX_CELLS = 0.005, 12  # of the coarsest grid's, along one side
AMPLITUDES = (0.7, 0.55, 0.4, 0.2)  # mm that each grid is expected to add, coarsest first; each halves the cell
SWELL_SHARE = 0.6  # walls bend more readily than they thicken
TAIL = 0.25  # how far a large feature loosens its own prior: real departures are rare, and then big
CHANNELS, HIDDEN = 4, 16
MOMENTUM = 0.85
_SUM = np.tile(np.eye(CHANNELS, dtype=np.float32), (len(AMPLITUDES), 1))
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T


class _Grids:
    """One object's nested grids."""

    def __init__(self, bounds: Array) -> None:
        self.cell = max(FINEST_CELL * 2 ** (len(AMPLITUDES) - 1), float(np.ptp(bounds, axis=0).max()) / MAX_CELLS)
        cells = np.ceil((np.ptp(bounds, axis=0) + 0.01) / self.cell).astype(int)
        self.bounds = bounds.mean(axis=0) + np.outer([-0.5, 0.5], cells * self.cell)
        self.sizes = [cells * 2**level + 1 for level in range(len(AMPLITUDES))]
        self.starts = np.cumsum([0] + [size.prod() for size in self.sizes])

    def interpolation(self, points: Array) -> csr_array:
        """From the nodes to each point's features, a row for each point and grid."""
        columns, weights = [], []
        for level, size in enumerate(self.sizes):
            place = ((points - self.bounds[0]) / self.cell * 2**level).clip(0, size - 1.001).astype(np.float32)
            cell, strides = place.astype(np.int32), np.array([size[1] * size[2], size[2], 1], np.int32)
            x, y, z = (np.column_stack([1 - share, share]) for share in (place - cell).T)
            weights.append((x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).reshape(-1, 8))
            columns.append((self.starts[level] + cell @ strides)[:, None] + _CORNERS @ strides)
        rows = len(points) * len(self.sizes)
        entries = np.hstack(weights).ravel().astype(np.float32), np.hstack(columns).ravel(), 8 * np.arange(rows + 1)
        return csr_array(entries, shape=(rows, self.starts[-1]))

    def dense_features(self, nodes: Array) -> Array:
        """Every grid's features at the nodes of the finest."""
        grids = list[Array]()
        for size, start in zip(self.sizes, self.starts, strict=False):
            grid = nodes[start : start + size.prod()].reshape(*size, CHANNELS)
            for coarse, fine in zip(size, self.sizes[-1], strict=True):
                tents = 1 - np.abs(np.linspace(0, coarse - 1, fine)[:, None] - np.arange(coarse))
                grid = np.tensordot(grid, tents.clip(0).astype(grid.dtype), (0, 1))  # it moves that axis to the end
            grids.append(grid.reshape(CHANNELS, -1))
        return np.vstack(grids).T


def _decode(features: Array, first: Array, second: Array) -> tuple[Array, Array]:
    """Shift and swell: the grids' sum, and what the network adds to it. Also the network's hidden layer."""
    hidden = np.tanh(features @ first)
    return features @ _SUM + hidden @ second, hidden


def fit_correction(samples: Samples, bounds: Array, steps: int) -> Correction:
    grids, one_sided = _Grids(bounds), samples.kinds == FREE_SPACE
    limits = np.where(samples.kinds == TOUCH, 8.0, 1500 * samples.sigmas) + 1e-3
    columns = samples.normals, 1000 * samples.offsets, 1e-6 * samples.precisions, 1000 * least_swell(samples.walls)
    normals, offsets, precisions, least, tolerance = (each.astype(np.float32) for each in (*columns, limits))

    # Only the nodes that some sample reaches can leave zero.
    whole = grids.interpolation(samples.feet)
    used = np.flatnonzero(np.bincount(whole.indices, minlength=whole.shape[1]))
    reads = whole[:, used]
    writes, spread = reads.T, np.repeat(AMPLITUDES, np.diff(grids.starts))[used]
    variance = (np.outer(spread, [1, 1, 1, SWELL_SHARE]) ** 2).astype(np.float32)
    stiffness = 2 * len(AMPLITUDES) * (writes @ precisions.repeat(len(AMPLITUDES)))[:, None]

    first = 0.3 * np.random.default_rng(0).standard_normal((len(_SUM), HIDDEN), np.float32)
    second, rate = np.zeros((HIDDEN, CHANNELS), np.float32), 0.1 / (precisions @ (1 + offsets**2) + 100)
    nodes, velocity = np.zeros((2, len(used), CHANNELS), np.float32)
    for step in range(steps):
        ahead = nodes + MOMENTUM * velocity
        features = (reads @ ahead).reshape(len(offsets), len(_SUM))
        output, hidden = _decode(features, first, second)
        error = np.einsum("pk,pk->p", output[:, :3], normals) + np.maximum(output[:, 3], least) - offsets
        error = np.where(one_sided, error.clip(0), error)
        # Outliers are cut ever harder, once large true departures have had time to grow.
        force = precisions * error / (1 + (error / (tolerance * (1 + 3 * 0.85**step))) ** 2)
        by_output = force[:, None] * np.column_stack([normals, output[:, 3] > least])
        by_hidden = by_output @ second.T * (1 - hidden * hidden)
        prior = 1 / (variance + TAIL * ahead**2)
        pull = writes @ (by_output @ _SUM.T + by_hidden @ first.T).reshape(-1, CHANNELS) + prior * ahead
        velocity = MOMENTUM * velocity - pull / (stiffness + prior)
        nodes += velocity
        first -= rate * (features.T @ by_hidden)
        second -= rate * (hidden.T @ by_output)

    everywhere = np.zeros((whole.shape[1], CHANNELS), np.float32)
    everywhere[used] = nodes
    baked = _decode(grids.dense_features(everywhere), first, second)[0]
    return Correction(np.ascontiguousarray(baked.T).reshape(CHANNELS, *grids.sizes[-1]) / 1000, grids.bounds)
