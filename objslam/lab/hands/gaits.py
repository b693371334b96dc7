"""Periodic finger motions that turn an object in an upturned hand, found for any hand by the cross-entropy method."""

import numpy as np
from rich.progress import track
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array
from objslam.geometry.transforms import log, rigid
from objslam.lab.hands.palm import Palm
from objslam.lab.hands.physics import HandPhysics
from objslam.perception.world.rig import RATE

PERIOD, TRIAL, SETTLING = 1.4, 28, 4  # seconds; steps of a trial, and of those in which the hand closes
AXES = np.array([[0, 0, 1.0], [0, 0, -1], [0, 1, 0]])  # of the turns that are wanted, in the palm's frame
POPULATION, ELITE, FASTEST = 32, 7, 2.0  # the last in radians a second


def targets_of(palm: Palm, gait: Array, phase: float) -> Array:
    """A gait has three rows, in shares of each joint's range: the mean, and the sine's and cosine's amplitudes."""
    lower, upper = palm.rig.linkage.limits.T
    return lower + (upper - lower) * (gait[0] + gait[1] * np.sin(phase) + gait[2] * np.cos(phase)).clip(0, 1)


def grasp(physics: HandPhysics, targets: Array, rotation: Array, lift: float) -> None:
    """Lay the object in the open hand, which then closes."""
    palm = physics.palm
    opened = (2 * np.clip(0, *palm.rig.linkage.limits.T) + targets) / 3
    physics.place(opened, rigid(rotation, palm.rig.seat + lift * palm.axes[:, 2]))
    for joints in np.linspace(opened, targets, SETTLING):
        physics.step(joints)


def _worth(physics: HandPhysics, gait: Array, axis: Array, rotation: Array) -> float:
    """The turn about the axis, and a little for fingers that touch, less what the object strays from the seat."""
    palm, worth = physics.palm, 0.0
    grasp(physics, targets_of(palm, gait, 0), rotation, 0.1 * palm.rig.size)
    for step in range(TRIAL):
        before = physics.T_root_object
        physics.step(targets_of(palm, gait, 2 * np.pi * step / RATE / PERIOD))
        if physics.is_dropped:
            return worth - 0.1 * (TRIAL - step) - 0.5
        after = physics.T_root_object
        turned = log(rigid(after[:3, :3] @ before[:3, :3].T))[:3] @ palm.axes @ axis
        worth += min(turned, FASTEST / RATE) - 0.1 * np.sum((after[:3, 3] - palm.rig.seat) ** 2) / palm.rig.size**2
        worth += 0.01 * min(physics.contacts()[1:].sum(), 3)
    return worth


def optimised_gait(palm: Palm, things: list[Array], number: int, rounds: int) -> Array:
    """`things` are objects' points. Each round tries all gaits on two of them."""
    rng = np.random.default_rng(number)
    relaxed = np.full(len(palm.rig.linkage.names), 0.5)
    mean, spread = np.stack([relaxed, 0 * relaxed, 0 * relaxed]), np.full((3, len(relaxed)), 0.15)
    for _ in track(range(rounds), f"Finding gait {number + 1}", transient=True):
        gaits = mean + spread * rng.standard_normal((POPULATION, *mean.shape))
        trials = [(HandPhysics(palm, things[rng.integers(len(things))]), Rotation.random(rng=rng)) for _ in range(2)]
        worths = [sum(_worth(x, gait, AXES[number % len(AXES)], R.as_matrix()) for x, R in trials) for gait in gaits]
        best = gaits[np.argsort(worths)[-ELITE:]]
        mean, spread = 0.25 * mean + 0.75 * best.mean(axis=0), 0.8 * spread + 0.2 * best.std(axis=0)
    return mean
