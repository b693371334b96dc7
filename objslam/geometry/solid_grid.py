"""From a grid that is only right near its surface to the distance field of one solid piece. Units are cells."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from objslam.geometry.arrays import Array, kernel

ROD = 0.95  # the radius of the thinnest rod that no grid breaks
LEAST_SHARE = 0.04  # of the main piece's support; flying pixels make pieces with less
TRUSTED = 1.5  # how far from the surface the given values are kept


@kernel
def _sweep(far: Array, free: Array) -> None:
    """Solve the eikonal equation for the free nodes, in the eight diagonal orders. The border is only read."""
    nx, ny, nz = far.shape
    for order in range(8):
        for p in range(1, nx - 1):
            i = nx - 1 - p if order & 1 else p
            for q in range(1, ny - 1):
                j = ny - 1 - q if order & 2 else q
                for r in range(1, nz - 1):
                    k = nz - 1 - r if order & 4 else r
                    if not free[i, j, k]:
                        continue
                    x, y = min(far[i - 1, j, k], far[i + 1, j, k]), min(far[i, j - 1, k], far[i, j + 1, k])
                    z = min(far[i, j, k - 1], far[i, j, k + 1])
                    a, c = min(x, y, z), max(x, y, z)
                    if far[i, j, k] > a + 0.58:
                        b, found = x + y + z - a - c, a + 1.0
                        if found > b:
                            found = (a + b + np.sqrt(2 - (a - b) ** 2)) / 2
                        if found > c:
                            found = (a + b + c + np.sqrt(max(3 - (a - b) ** 2 - (a - c) ** 2 - (b - c) ** 2, 0))) / 3
                        far[i, j, k] = min(far[i, j, k], found)


def as_distance(values: Array) -> Array:
    """The same surface, with true distances away from it."""
    inside = values < 0
    shell = ndimage.maximum_filter(inside, 3) & ~ndimage.minimum_filter(inside, 3)
    beside = ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)
    kept = beside | (shell & (np.abs(values) < TRUSTED))
    far = np.pad(np.where(kept, np.abs(values).clip(0, TRUSTED), 1e3).astype(np.float32), 1, constant_values=1e3)
    _sweep(far, np.pad(~kept, 1))
    return np.where(inside, -far[1:-1, 1:-1, 1:-1], far[1:-1, 1:-1, 1:-1])


def resampled(values: Array, start: Array, step: float, size: tuple[int, ...]) -> Array:
    """Trilinearly, at `start + step * index`. Beyond the grid its outermost values go on."""
    for old, first, new in zip(values.shape, start, size, strict=True):
        tents = 1 - np.abs((first + step * np.arange(new)).clip(0, old - 1)[:, None] - np.arange(old))
        values = np.tensordot(values, tents.clip(0).astype(values.dtype), (0, 1))  # it moves that axis to the end
    return values


def _join(values: Array, start: Array, end: Array) -> None:
    low, high = (np.minimum(start, end) - 2).clip(1), np.minimum(np.maximum(start, end) + 3, np.array(values.shape) - 1)
    offsets, rod = np.moveaxis(np.indices(high - low), 0, -1) + low - start, end - start
    along = (offsets @ rod / max(rod @ rod, 1)).clip(0, 1)
    near = values[tuple(map(slice, low, high))]
    np.minimum(near, np.linalg.norm(offsets - along[..., None] * rod, axis=-1) - ROD, out=near)


def one_piece(values: Array, support: Array, least: float, empty: Array) -> Array:
    """The piece with the most support, without cavities. The border must be outside.

    Other pieces with the `least` support are joined to it by rods, unless these would lie mostly in `empty` nodes.
    """
    values, (pieces, count) = values.copy(), ndimage.label(values < 0)
    if count > 1:
        totals = np.bincount(pieces.ravel(), support.ravel() + 1e-3)[1:]
        cells, owners = np.argwhere(pieces), pieces[pieces > 0] - 1
        kept, waiting = np.arange(count) == totals.argmax(), totals >= max(least, LEAST_SHARE * totals.max())
        while (waiting := waiting & ~kept).any():
            joined, loose = cells[kept[owners]], np.flatnonzero(waiting[owners])
            gaps, nearest = KDTree(joined, compact_nodes=False, balanced_tree=False).query(cells[loose], eps=0.2)
            start, end, piece = (
                joined[nearest[gaps.argmin()]],
                cells[loose[gaps.argmin()]],
                owners[loose[gaps.argmin()]],
            )
            path = np.rint(np.linspace(start, end, int(gaps.min()) + 2)).astype(int)
            waiting[piece], kept[piece] = False, empty[tuple(path.T)].sum() <= max(len(path) / 2, 3)
            if kept[piece]:
                _join(values, start, end)
        values[(pieces > 0) & ~kept[pieces - 1]] = TRUSTED
    outside = ndimage.label(values >= 0)[0]
    values[(outside > 0) & (outside != outside[0, 0, 0])] = -TRUSTED
    return values
