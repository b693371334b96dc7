"""The neural SDFs: for each object, feature grids at several resolutions and a small network over its base field.

The network has no biases and the features have a zero-mean prior, so the correction fades where nothing was
measured. All objects are fitted in one batch, in millimetres.
"""

import warnings
from typing import Any

import numpy as np
import torch
from scipy.sparse import block_diag, csr_array
from torch import Tensor

from objslam.geometry.arrays import Array
from objslam.geometry.correction import Correction, least_swell
from objslam.shape.evidence import FREE_SPACE, TOUCH, Samples

FINEST_CELL, MAX_CELLS = 0.005, 12  # of the coarsest grid's, along one side
AMPLITUDES = (0.7, 0.55, 0.4, 0.2)  # mm that each grid is expected to add, coarsest first; each halves the cell
SWELL_SHARE = 0.6  # walls bend more readily than they thicken
TAIL = 0.25  # how far a large feature loosens its own prior: real departures are rare, and then big
CHANNELS, HIDDEN = 4, 16
MOMENTUM = 0.85
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T


class _Grids:
    """One object's nested grids."""

    def __init__(self, bounds: Array) -> None:
        self.cell = max(FINEST_CELL * 2 ** (len(AMPLITUDES) - 1), float(np.ptp(bounds, axis=0).max()) / MAX_CELLS)
        cells = np.ceil((np.ptp(bounds, axis=0) + 0.01) / self.cell).astype(int)
        self.bounds = bounds.mean(axis=0) + np.outer([-0.5, 0.5], cells * self.cell)
        self.sizes = [cells * 2**level + 1 for level in range(len(AMPLITUDES))]
        self.starts = np.cumsum([0] + [size.prod() for size in self.sizes])

    def interpolation(self, points: Array, rows: int) -> csr_array:
        """From the nodes to each point's features, a row for each point and grid, padded with empty rows."""
        columns, weights = [], []
        for level, size in enumerate(self.sizes):
            place = ((points - self.bounds[0]) / self.cell * 2**level).clip(0, size - 1.001).astype(np.float32)
            cell, strides = place.astype(np.int32), np.array([size[1] * size[2], size[2], 1], np.int32)
            x, y, z = (np.column_stack([1 - share, share]) for share in (place - cell).T)
            weights.append((x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).reshape(-1, 8))
            columns.append((self.starts[level] + cell @ strides)[:, None] + _CORNERS @ strides)
        levels = len(self.sizes)
        starts = 8 * np.minimum(np.arange(rows * levels + 1), len(points) * levels)
        entries = np.hstack(weights).ravel().astype(np.float32), np.hstack(columns).ravel(), starts
        return csr_array(entries, shape=(rows * levels, self.starts[-1]))

    def dense_features(self, nodes: Tensor) -> Tensor:
        """Every grid's features at the nodes of the finest."""
        grids = []
        for size, start in zip(self.sizes, self.starts, strict=False):
            grid = nodes[start : start + size.prod()].T.reshape(1, CHANNELS, *size.tolist())
            grids.append(torch.nn.functional.interpolate(grid, self.sizes[-1].tolist(), None, "trilinear", True)[0])
        return torch.cat(grids).flatten(1).T


def _sparse(matrix: csr_array, device: torch.device) -> Tensor:
    rows, columns = (torch.from_numpy(each.astype(np.int32)) for each in (matrix.indptr, matrix.indices))
    values = torch.from_numpy(matrix.data)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch calls sparse tensors a beta
        return torch.sparse_csr_tensor(rows, columns, values, matrix.shape, check_invariants=False).to(device)


def _decode(features: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """(objects, points, features) to shift and swell: the grids' sum, and what the network adds to it."""
    total = torch.eye(CHANNELS, device=features.device).repeat(len(AMPLITUDES), 1)
    return features @ total + torch.tanh(features @ first) @ second


def fit_corrections(objects: list[tuple[Samples, Array, float]], steps: int) -> list[Correction]:
    """Each object is its samples, its bounds, and how much looser than a coded shape's its prior is."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    rows, grids = max(max(len(s.feet) for s, _, _ in objects), 1), [_Grids(bounds) for _, bounds, _ in objects]

    def tensor(array: Any) -> Tensor:
        return torch.as_tensor(np.asarray(array, np.float32), device=device)

    def batched(column: Any) -> Tensor:
        values = [column(samples) for samples, _, _ in objects]
        return tensor([np.pad(v, [(0, rows - len(v))] + [(0, 0)] * (v.ndim - 1)) for v in values])

    normals, offsets = batched(lambda s: s.normals), batched(lambda s: 1000 * s.offsets)
    precisions, least = batched(lambda s: 1e-6 * s.precisions), batched(lambda s: 1000 * least_swell(s.walls))
    one_sided = batched(lambda s: s.kinds == FREE_SPACE) > 0
    tolerance = batched(lambda s: np.where(s.kinds == TOUCH, 8.0, 1500 * s.sigmas)) + 1e-3

    # Only the nodes that some sample reaches can leave zero.
    whole = csr_array(block_diag([g.interpolation(s.feet, rows) for g, (s, _, _) in zip(grids, objects, strict=True)]))
    used = np.flatnonzero(np.bincount(whole.indices, minlength=whole.shape[1]))
    reads, writes = _sparse(whole[:, used], device), _sparse(csr_array(whole[:, used].T), device)
    spread = np.concatenate(
        [np.repeat(AMPLITUDES, np.diff(g.starts)) * k for g, (_, _, k) in zip(grids, objects, strict=True)]
    )
    variance = tensor(np.outer(spread[used], [1, 1, 1, SWELL_SHARE]) ** 2)
    stiffness = 2 * len(AMPLITUDES) * writes @ precisions.reshape(-1, 1).repeat_interleave(len(AMPLITUDES), 0)

    generator = torch.Generator().manual_seed(0)
    first = (0.3 * torch.randn(CHANNELS * len(AMPLITUDES), HIDDEN, generator=generator)).to(device)
    first = first.repeat(len(objects), 1, 1).requires_grad_()
    second = torch.zeros(len(objects), HIDDEN, CHANNELS, device=device, requires_grad=True)
    nodes, velocity = torch.zeros(2, len(used), CHANNELS, device=device)
    for step in range(steps):
        ahead = nodes + MOMENTUM * velocity
        features = (reads @ ahead).reshape(len(objects), rows, -1).requires_grad_()
        output = _decode(features, first, second)
        error = (output[..., :3] * normals).sum(-1) + torch.maximum(output[..., 3], least) - offsets
        error = torch.where(one_sided, error.clamp(min=0), error)
        # Outliers are cut ever harder, once large true departures have had time to grow.
        weights = precisions / (1 + (error.detach() / (tolerance * (1 + 3 * 0.85**step))) ** 2)
        pulls = torch.autograd.grad((weights * error**2).sum() / 2, [features, first, second])
        prior = 1 / (variance + TAIL * ahead**2)
        pull = writes @ pulls[0].reshape(-1, CHANNELS) + prior * ahead
        velocity = MOMENTUM * velocity - pull / (stiffness + prior)
        nodes = nodes + velocity
        with torch.no_grad():
            rate = 0.1 / ((precisions * (1 + offsets**2)).sum(1) + 100)[:, None, None]
            first -= rate * pulls[1]
            second -= rate * pulls[2]

    with torch.no_grad():
        everywhere = torch.zeros(whole.shape[1], CHANNELS, device=device)
        everywhere[torch.from_numpy(used).to(device)] = nodes
        parts = everywhere.split([int(g.starts[-1]) for g in grids])
        baked = [_decode(g.dense_features(x), *w) for g, x, *w in zip(grids, parts, first, second, strict=True)]
    return [
        Correction((values.T.reshape(CHANNELS, *g.sizes[-1].tolist()) / 1000).cpu().numpy(), g.bounds)
        for g, values in zip(grids, baked, strict=True)
    ]
