"""Depth where the lamps show the gel's tilt along one direction only, as at the dim end of a DIGIT.

Poisson's equation trusts both slopes alike, so there it gives half the depth. Trusting the slope that shows is enough
to find the surface. The difference that this makes is smooth, so it is solved for on a coarse grid.
"""

import cv2
import numpy as np
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded

from objslam.geometry.arrays import Array
from objslam.perception.touch.lighting import Response

CELL = 4  # pixels
EVEN, LEAST_TRUST = 0.7, 0.002  # the weaker response's power over the stronger's at which both count fully
REACH = 1.5  # blocks: how far the places that were pressed speak for those that were not


def _distrust(response: Response, blocks: tuple[int, int]) -> Array:
    """For each block, the xx, xy and yy of what is taken from a weight of one."""
    powers, known = response.linear @ response.linear.swapaxes(1, 2), (response.doubt.astype(float) + 0.02) ** -4
    powers = powers.reshape(-1, 4) / (np.trace(powers, axis1=1, axis2=2)[:, None] + 1e-12)
    sums = cv2.GaussianBlur(np.hstack([powers * known, known]).reshape(*blocks, 5), (0, 0), REACH)
    strengths, axes = np.linalg.eigh((sums[..., :4] / sums[..., 4:]).reshape(*blocks, 2, 2))
    trust = ((strengths[..., 0] / (EVEN * strengths[..., 1] + 1e-12)) ** 4).clip(LEAST_TRUST, 1)
    x, y = axes[..., 0, 0], axes[..., 1, 0]
    return (1 - trust)[..., None] * np.dstack([x * x, x * y, y * y])


class OneSided:
    """For one sensor, whose pictures have that size."""

    def __init__(self, response: Response, blocks: tuple[int, int], size: tuple[int, ...]) -> None:
        rows, columns = self._cells = size[0] // CELL, size[1] // CELL
        xx, xy, yy = map(sparse.diags_array, cv2.resize(_distrust(response, blocks), (columns, rows)).reshape(-1, 3).T)
        down, across = (sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(n, n + 1)) for n in self._cells)
        # Heights are at the cells' corners. Their slopes do not see a chequerboard, so that is held down.
        slopes = sparse.vstack([sparse.kron(abs(down) / 2, across), sparse.kron(down, abs(across) / 2)]) / CELL
        twist, weights = sparse.kron(down, across) / CELL, sparse.eye_array(2 * rows * columns)
        self._pull = (slopes.T @ (weights - sparse.block_array([[xx, xy], [xy, yy]]))).tocsr()
        normal = self._pull @ slopes + 0.2 * twist.T @ twist + 1e-7 * sparse.eye_array(slopes.shape[1])
        # Not SuperLU, which raises at exit if a thread made its factors.
        self._factor = cholesky_banded([np.pad(normal.diagonal(k), (k, 0)) for k in range(columns + 2, -1, -1)])

    def __call__(self, heights: Array, along_x: Array, along_y: Array) -> Array:
        """Poisson's heights, mended."""
        size, (by_y, by_x) = self._cells[::-1], np.gradient(heights)
        left = [cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (along_x - by_x, along_y - by_y)]
        corners = cho_solve_banded((self._factor, False), self._pull @ np.ravel(left), check_finite=False)
        corners = corners.reshape(size[1] + 1, -1).astype(np.float32)
        return heights + cv2.resize(
            cv2.blur(corners, (2, 2))[1:, 1:], heights.shape[::-1], interpolation=cv2.INTER_CUBIC
        )
