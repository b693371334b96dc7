"""How a free object is expected to move: on as before, as steadily as it has of late."""

from collections import deque
from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.transforms import adjoint, exp, invert, log, rigid
from objslam.tracking.free.window import Factor, Window, deviations

LENGTH = 4  # poses in the window
CALM, WILD = deviations(3.0, 0.12), deviations(30.0, 2.0)  # accelerations: the least, and at the start
COASTING, SETTLING = 0.5, 0.15  # seconds in which a velocity fades, and the memory of accelerations does
INSTANT, SURPRISE = 0.001, 3.0  # the least time between poses; deviations


class Velocity(NamedTuple):
    """What something else, such as a world model, expects of the object just now. Its axes are the world's."""

    twist: Array  # radians and metres a second
    sigmas: Array
    point: Array  # the one that moves at that speed


class Path:
    """The window's poses, oldest first."""

    def __init__(self, window: Window, time: float, T_world_object: Array, sigmas: Array) -> None:
        self._window, self._squares = window, WILD**2
        self._told: tuple[Array, Array] | None = None  # the latest step's twist each second, and its whitener
        self.keys, self._times = deque([window.variable(T_world_object, sigmas)], LENGTH), deque([time], LENGTH)

    @property
    def time(self) -> float:
        return self._times[-1]

    def velocity(self, back: int = 0) -> Array:
        """A twist each second, over the step that ends at the latest pose, or that many before."""
        if len(self.keys) < back + 2:
            return np.zeros(6)
        before, after = (self._window[self.keys[-back - n]] for n in (2, 1))
        return log(invert(before) @ after) / self._interval(back)

    def advance(self, time: float, told: Velocity | None = None) -> int:
        """The key of a new pose, where it is expected."""
        interval, self._told = max(time - self.time, 0.0), None
        step = self.velocity() * interval * np.exp(-interval / COASTING / 4)
        if told:
            A = adjoint(rigid(None, -told.point) @ self._window[self.keys[-1]])
            self._told = np.linalg.solve(A, told.twist), A / told.sigmas[:, None]
            step = self._told[0] * interval
        self.keys.append(self._window.variable(self._window[self.keys[-1]] @ exp(step)))
        self._times.append(time)
        return self.keys[-1]

    def factor(self, looseness: float = 1.0, coasting: bool = False) -> Factor:
        """On the latest three poses. Unmeasured, it is `coasting`: it may do anything, and on average it stops."""
        interval, earlier = self._interval(0), self._interval(1) if len(self.keys) > 2 else 1.0
        if self._told and coasting:
            twist, whitener = self._told
            change = whitener @ (self.velocity() - twist) / looseness
            scale = 1 / np.sqrt(1 + (change**2).reshape(2, 3).sum(axis=1) / SURPRISE**2).repeat(3)
            whitener = scale[:, None] * whitener / looseness / interval
            return Factor({self.keys[-1]: whitener, self.keys[-2]: -whitener}, scale * change)
        kept = np.exp(-interval / COASTING * (4 if coasting else 0.25))
        change = self.velocity() - kept * self.velocity(1)
        sigmas = looseness * np.sqrt(self._squares + (WILD if coasting else CALM) ** 2) * (interval + earlier) / 2
        # A jolt is rare, and then large.
        jolts = np.sqrt(1 + ((change / sigmas) ** 2).reshape(2, 3).sum(axis=1) / SURPRISE**2)
        whitener = np.diag(1 / (sigmas * jolts.repeat(3)))
        blocks = {self.keys[-1]: whitener / interval, self.keys[-2]: -whitener / interval}
        if len(self.keys) > 2:
            blocks[self.keys[-2]] -= kept * whitener / earlier
            blocks[self.keys[-3]] = kept * whitener / earlier
        return Factor(blocks, whitener @ change)

    def learn(self) -> None:
        if len(self.keys) > 2:
            interval = (self._interval(0) + self._interval(1)) / 2
            squares = (((self.velocity() - self.velocity(1)) / interval) ** 2).reshape(2, 3).mean(axis=1).repeat(3)
            self._squares += (1 - np.exp(-interval / SETTLING)) * (np.minimum(squares, 100 * WILD**2) - self._squares)

    def _interval(self, back: int) -> float:
        return max(self._times[-back - 1] - self._times[-back - 2], INSTANT)
