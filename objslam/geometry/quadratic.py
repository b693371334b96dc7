"""Many weighted residuals reduced to their normal equations."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array, inner_kernel, kernel

CAUCHY_SCALE2 = 4.0


@inner_kernel
def robust_weight(squared: float) -> float:
    """Cauchy's weight for a squared, whitened residual."""
    return 1 / (1 + squared / CAUCHY_SCALE2)


@inner_kernel
def robust_cost(squared: float) -> float:
    return CAUCHY_SCALE2 * np.log1p(squared / CAUCHY_SCALE2)


class Quadratic(NamedTuple):
    """The cost `x H x / 2 + g x` of a step x, whose first six entries are a twist."""

    H: Array
    g: Array

    @classmethod
    def of_rows(cls, rows: Array) -> "Quadratic":
        """Each row is a weighted residual's Jacobian followed by its value."""
        rows = rows.astype(float, copy=False)
        products = rows.T @ rows
        return cls(products[:-1, :-1], products[:-1, -1])

    @classmethod
    def damping(cls, sigmas: Array) -> "Quadratic":
        """It trusts a step about that far."""
        return cls(np.diag(sigmas**-2.0), np.zeros(len(sigmas)))

    def with_noise_floor(self, sigma: float) -> "Quadratic":
        """Allow for an unknown shift that all the residuals share, so that their number cannot average it away."""
        return Quadratic(*_marginalise_shift(np.ascontiguousarray(self.H), np.ascontiguousarray(self.g), sigma))

    def without(self, direction: Array) -> "Quadratic":
        """Allow for an unknown step in that direction."""
        column = self.H @ direction
        share = column / (direction @ column + 1e-12)
        return Quadratic(self.H - np.outer(share, column), self.g - share * (direction @ self.g))

    def through(self, J: Array) -> "Quadratic":
        """The same cost in terms of y, where x = J y."""
        return Quadratic(J.T @ self.H @ J, J.T @ self.g)

    def plus(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(self.H + other.H, self.g + other.g)

    def minimum(self) -> Array:
        return -np.linalg.solve(self.H, self.g)

    def square_root(self) -> tuple[Array, Array]:
        """A and b such that the cost is `|A x + b|² / 2` plus a constant."""
        return _square_root(np.ascontiguousarray(self.H), np.ascontiguousarray(self.g))


def descend[State, Stage](
    state: State,
    stages: Iterable[Stage],
    costs: Callable[[State, Stage], Iterable[Quadratic]],
    stepped: Callable[[State, Array], State],
) -> State:
    """Gauss-Newton: for each stage, one step to the minimum of the sum of its costs."""
    for stage in stages:
        state = stepped(state, reduce(Quadratic.plus, costs(state, stage)).minimum())
    return state


@kernel
def _marginalise_shift(H: Array, g: Array, sigma: float) -> tuple[Array, Array]:
    H, g = H.copy(), g.copy()
    for axis in range(3, 6):
        column, pull = H[:, axis].copy(), g[axis]
        pivot = column[axis] + 1 / sigma**2
        for i in range(len(g)):
            g[i] -= column[i] * pull / pivot
            for j in range(len(g)):
                H[i, j] -= column[i] * column[j] / pivot
    return H, g


@kernel
def _square_root(H: Array, g: Array) -> tuple[Array, Array]:
    """Cholesky's factorisation, leaving an empty row for each direction that nothing constrains."""
    A, b = np.zeros_like(H), np.zeros_like(g)
    for i in range(len(g)):
        pull = g[i]
        for j in range(i, len(g)):
            A[i, j] = H[i, j]
        for k in range(i):
            pull -= A[k, i] * b[k]
            for j in range(i, len(g)):
                A[i, j] -= A[k, i] * A[k, j]
        scale = 1 / np.sqrt(A[i, i]) if A[i, i] > 1e-9 * H[i, i] + 1e-9 else 0.0
        A[i] *= scale
        b[i] = pull * scale
    return A, b
