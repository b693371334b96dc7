"""A sliding window of poses in GTSAM.

Factors arrive linearised, as in the mapper. Each variable keeps the value at which its first factor was stored, and
the graph solves for its twist from there, so what is marginalised stays consistent.
"""

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

import gtsam
import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import adjoint, exp, invert, log, orthonormalised

_WHITE = gtsam.noiseModel.Unit.Create(6)


class Factor(NamedTuple):
    """Six whitened rows: the Jacobian by each variable's twist from its present value, and the residual."""

    blocks: dict[int, Array]
    residual: Array

    def scaled(self, weight: float) -> "Factor":
        return Factor({key: weight * block for key, block in self.blocks.items()}, weight * self.residual)


class Chain(NamedTuple):
    """A product of variables and constants, `T_a_b`; and the twist of frame a that each variable's twist amounts to."""

    T: Array
    jacobians: dict[int, Array]

    def factor(self, cost: Quadratic) -> Factor:
        A, b = cost.square_root()
        return Factor({key: A @ J for key, J in self.jacobians.items()}, b)

    def closed(self, sigmas: Array) -> Factor:
        """That the product is the identity."""
        return Factor({key: J / -sigmas[:, None] for key, J in self.jacobians.items()}, log(self.T) / sigmas)


def deviations(rotation: float, position: float) -> Array:
    return np.array([rotation, rotation, rotation, position, position, position])


class Linear(NamedTuple):
    """Factors as GTSAM has them, in the twists from the variables' bases."""

    graph: gtsam.GaussianFactorGraph
    keys: set[int]


class Window:
    def __init__(self) -> None:
        self._graph, self._keys = gtsam.GaussianFactorGraph(), count(1)
        self._bases: dict[int, Array] = {}
        self._twists: dict[int, Array] = {}
        self._values: dict[int, Array] = {}  # as they are asked for
        self._free: set[int] = set()  # no stored factor holds their bases yet

    def __getitem__(self, key: int) -> Array:
        if key not in self._values:
            self._values[key] = self._bases[key] @ exp(self._twists[key])
        return self._values[key]

    def __len__(self) -> int:
        return len(self._bases)

    def variable(self, T: Array, sigmas: Array | None = None) -> int:
        """A new key. With `sigmas` it has a prior; without, it needs a factor before the next solve."""
        self._free.add(key := next(self._keys))
        self.guess(key, orthonormalised(T))
        if sigmas is not None:
            self.add(self.chain(~key, self[key]).closed(sigmas))
        return key

    def guess(self, key: int, T: Array) -> None:
        """Another starting value, unless the variable has a stored factor."""
        if key in self._free:
            self._bases[key], self._values[key], self._twists[key] = T, T, np.zeros(6)

    def wandered(self, key: int, sigmas: Array) -> int:
        """A variable that is about as far from an older one."""
        self.add(self.chain(~(later := self.variable(self[key])), key).closed(sigmas))
        return later

    def chain(self, *links: int | Array) -> Chain:
        """Each link is a transform, a key, or `~key` for that variable's inverse."""
        T, jacobians = np.eye(4), {}
        for link in links:
            if not isinstance(link, int):
                T = T @ link
            elif link < 0:
                jacobians[~link] = adjoint(T)
                T = T @ invert(self[~link])
            else:
                T = T @ self[link]
                jacobians[link] = -adjoint(T)
        return Chain(T, jacobians)

    def linearised(self, factors: list[Factor]) -> Linear:
        for key in self._free:
            self.guess(key, self[key])
        graph = gtsam.GaussianFactorGraph()
        for blocks, residual in factors:
            target = sum((block @ self._twists[key] for key, block in blocks.items()), -residual)
            graph.push_back(gtsam.JacobianFactor(*(x for term in blocks.items() for x in term), target, _WHITE))
        return Linear(graph, {key for factor in factors for key in factor.blocks})

    def keep(self, latest: Linear) -> None:
        self._graph.push_back(latest.graph)
        self._free -= latest.keys

    def add(self, *factors: Factor) -> None:
        self.keep(self.linearised(list(factors)))

    def solve(self, last: int, trial: Linear) -> Array:
        """Move every variable to the best fit of the stored factors and the trial ones. Returns `last`'s covariance."""
        graph = gtsam.GaussianFactorGraph()
        graph.push_back(self._graph)
        graph.push_back(trial.graph)
        net = graph.eliminateSequential(gtsam.Ordering([*(key for key in self._bases if key != last), last]))
        twists = net.optimize().vector().reshape(-1, 6)  # in the order of the keys, which is that of `_bases`
        self._twists, self._values = dict(zip(self._bases, twists, strict=True)), {}
        root = np.linalg.inv(net.back().R())
        return root @ root.T

    def keep_only(self, keys: Iterable[int]) -> None:
        """Marginalise the others."""
        if old := sorted(self._bases.keys() - set(keys)):
            self._graph = self._graph.eliminatePartialSequential(gtsam.Ordering(old))[1]
            for key in old:
                del self._bases[key], self._twists[key]
