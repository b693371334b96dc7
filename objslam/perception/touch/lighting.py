"""How a sensor's colours answer to the gel's tilt at each place: a regression on presses whose slopes are known."""

from functools import cache
from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array
from objslam.perception.layers import Layers, Values, places, size_of

POWERS = [(i - j, j) for i in range(4) for j in range(i + 1)]  # of x and y
SPREADS = np.array([0.5 ** sum(each) for each in POWERS])  # how large each term is expected to be
TERMS, LINEAR = 35, 2 * len(POWERS)
RIDGE = 1e-3
NOMINAL = 2.5  # the response that is assumed without presses


class Lighting(NamedTuple):
    """The regression's sums, which add up over presses. Its targets are the change, and that over the background."""

    products: Values  # (TERMS, TERMS)
    targets: Values  # (TERMS, 6)
    squares: Values  # (6,)


@cache
def _polynomials(rows: int, columns: int) -> Array:
    x, y = places(rows, columns).reshape(-1, 2).T
    return (np.column_stack([x**i * y**j for i, j in POWERS]) * SPREADS).astype(np.float32)


@cache
def _identity(size: int) -> Array:
    return np.eye(size, dtype=np.float32)


def _flat(x: Values) -> Values:
    return x.reshape(*x.shape[:-3], -1, x.shape[-1])


def lighting_of(layers: Layers, change: Values, level: Values, slopes: Values, weights: Values) -> Lighting:
    """Of one press. `level` is the background's brightness, and `weights` says where the slopes hold."""
    xp, terms = layers.xp, layers.constant(_polynomials(*size_of(change)))
    tilts = _flat(slopes / xp.sqrt(1 + (slopes**2).sum(axis=-1, keepdims=True)))
    x, y = tilts[..., :1], tilts[..., 1:]
    steep = x * x + y * y
    curved = [0.5 * each * terms[:, :3] for each in (steep, x * x - y * y, 2 * x * y, 4 * steep * x, 4 * steep * y)]
    features = xp.concatenate([x * terms, y * terms, *curved], axis=-1)
    colours, weights = _flat(xp.concatenate([change, change / level], axis=-1)), _flat(weights)
    weights = weights / (weights.sum(axis=-2, keepdims=True) + 1e-6)
    weighted = (weights * features).swapaxes(-1, -2)
    return Lighting(weighted @ features, weighted @ colours, (weights * colours**2).sum(axis=-2))


@cache
def _attraction(rows: int, columns: int) -> Array:
    """The slopes, at each block, of a wide mound at each other."""
    offsets = places(rows, columns).reshape(-1, 2).T[:, None] - places(rows, columns).reshape(-1, 2).T[..., None]
    return (offsets / ((offsets**2).sum(axis=0) + 0.2**2) ** 1.25).astype(np.float32)


def guessed_lighting(layers: Layers, change: Values) -> Lighting:
    """From one picture of anything: the gel rises towards where it has changed. The response's size is unknown."""
    xp, colours = layers.xp, _flat(coarse := layers.pooled(change, 8))
    sizes = xp.sqrt((colours**2).sum(axis=-1, keepdims=True))
    sizes = (sizes - 0.2 * xp.amax(sizes, axis=-2, keepdims=True)).clip(0, None)
    slopes = xp.concatenate([each @ sizes for each in layers.constant(_attraction(*size_of(coarse)))], axis=-1)
    products, identity = slopes.swapaxes(-1, -2) @ slopes, layers.constant(_identity(TERMS))
    ridge = (0.1 * (slopes**2).sum(axis=(-2, -1), keepdims=True) + 1e-12) * identity[:2, :2]
    response = xp.linalg.solve(products + ridge, slopes.swapaxes(-1, -2) @ colours)
    response = NOMINAL * response / xp.sqrt((response**2).sum(axis=(-2, -1), keepdims=True) / 2 + 1e-20)
    targets = RIDGE * identity[:, : LINEAR : len(POWERS)] @ xp.concatenate([response, 0 * response], axis=-1)
    return Lighting(0 * targets[..., :1] * identity, targets, 0 * targets[..., 0, :])


class Response(NamedTuple):
    """At each of a picture's blocks. The last axis is the colour's."""

    linear: Values  # (blocks, 2, 3): to a tilt along x and along y
    relative: Values  # the same, if it goes with the background's brightness
    curved: Values  # (blocks, 5, 3): to the tilt's squares and cubes
    doubt: Values  # (blocks, 1): from 0, to 1 where the presses say nothing
    misfit: Values  # (1, 2): the share of the presses' colours that `linear` and `relative` leave unexplained


def response_of(layers: Layers, lighting: Lighting, level: Values) -> Response:
    xp, terms, count = layers.xp, layers.constant(_polynomials(*size_of(level))), len(POWERS)
    inverse = xp.linalg.inv(lighting.products + RIDGE * layers.constant(_identity(TERMS)))
    fit = inverse @ lighting.targets
    linear = xp.stack([terms @ fit[..., k : k + count, :] for k in (0, count)], axis=-2)
    curved = xp.stack([0.5 * terms[:, :3] @ fit[..., k : k + 3, :3] for k in range(LINEAR, TERMS, 3)], axis=-2)
    doubt = ((terms @ inverse[..., :count, :count]) * terms).sum(axis=-1, keepdims=True)
    doubt = xp.sqrt((RIDGE * doubt / (terms**2).sum(axis=-1, keepdims=True)).clip(0, None))
    left, squares = (
        each.reshape(*each.shape[:-1], 1, 2, 3).sum(axis=-1)
        for each in (lighting.squares - (fit * lighting.targets).sum(axis=-2), lighting.squares)
    )
    misfit = xp.sqrt((left / (squares + 1e-9)).clip(0, 1))
    return Response(linear[..., :3], linear[..., 3:] * _flat(level)[..., None, :], curved, doubt, misfit)
