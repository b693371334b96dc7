"""A recurrent state-space model, after WM-Craftnet. Lengths are in the rig's object size, and from its seat.

Memory is kept at three levels: the latest readings of each pixel, a coarse picture of features, and the state. The
state's latent part is first predicted from the action, and then corrected by what was sensed.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array
from objslam.perception.layers import Layers, Values, places, size_of

DETERMINISTIC, LATENT, STATE, BASIS = 192, 64, 16, 64
FAR, ON_HAND = 1.5, 0.1  # beyond the seat, where the background starts; a reading this near to the hand is of it
PIXEL = 0.06  # about how wide one of half the size is at the seat
KEPT = 0.55  # of a pixel's readings, from step to step
MOTION = np.array([0.05] * 3 + [0.025] * 3, np.float32)  # a usual step's turn and shift


class Senses(NamedTuple):
    """Pictures have one channel."""

    depth: Values  # along the optical axis
    measured: Values
    hand: Values  # its depth, as drawn from the joints
    drawn: Values
    body: Values  # joints, the action, and the contacts as -1 or 1; 0 where they are unknown


class Memory(NamedTuple):
    pixels: Values  # at half the size: summed depth, its weight, that of seeing the background, and the filled depth
    features: Values
    deterministic: Values
    latent: Values
    body: Values


class Seen(NamedTuple):
    fine: Values
    middle: Values
    coarse: Values
    embedding: Values
    slide: Values


class Picture(NamedTuple):
    of_object: Values  # its depth, wherever it may be
    of_rest: Values
    is_object: Values  # logits
    is_rest: Values
    doubt: Values  # the logarithm of the error that is expected of the object's depth


class Belief(NamedTuple):
    position: Values
    motion: Values  # over the last step, in `MOTION`s
    drop: Values  # a logit
    doubts: Values  # logarithms, for the position and the motion
    contacts: Values  # logits
    shape: Values  # (BASIS * 3,)
    shape_doubts: Values
    state: Values
    from_state: Values  # the first three, as the state alone gives them


@cache
def basis() -> Array:
    """Points spread evenly over a sphere about the object's middle."""
    z, angle = (2 * np.arange(BASIS) + 1) / BASIS - 1, np.arange(BASIS) * np.pi * (3 - np.sqrt(5))
    return 0.75 * np.column_stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z])


def _gate(layers: Layers, name: str, x: Values, width: int) -> Values:
    return 0.5 + 0.5 * layers.xp.tanh(layers.linear(name, x, width, 0.5))


def _dense(layers: Layers, name: str, x: Values, width: int) -> Values:
    """It is normalised, or else the sums grow until the gates behind them stick."""
    sums = layers.linear(name, x, width)
    return (sums / layers.xp.sqrt((sums * sums).mean(axis=-1, keepdims=True) + 1e-3)).clip(0, None)


def readings_of(layers: Layers, senses: Senses) -> Values:
    """At half the size. The first three add to `Memory.pixels`."""
    depth, measured, hand, drawn, _ = senses
    near, gap = measured * (depth < FAR), drawn * (hand - depth)
    own = near * (1 - drawn * (gap < ON_HAND))
    parts = own * depth, own, measured - near, near - own, (near * gap).clip(-0.3, 0.3), drawn * hand, drawn
    return layers.pooled(layers.joined(*parts), 2)


def remembered(layers: Layers, before: Values, readings: Values) -> Values:
    """Where the background or the hand shows, the object has left. Holes are filled from ever further away."""
    kept = KEPT * (1 - readings[..., 2:3] - readings[..., 3:4])
    sums = layers.joined(kept * before[..., :2], KEPT * before[..., 2:3]) + readings[..., :3]
    filled = None
    for block in (12, 4, 2, 1):
        level = layers.pooled(sums, block)
        around = 0 if filled is None else layers.resized(filled, size_of(level))
        filled = (level[..., :1] + 0.04 * around) / (level[..., 1:2] + 0.04)
    return layers.joined(sums, filled)


@cache
def _ridge() -> Array:
    return np.diag([0.3] * 3 + [1.5] * 3).astype(np.float32)


def slide_of(layers: Layers, readings: Values, pixels: Values, before: Values) -> Values:
    """The rigid motion that best explains how the object's depth has changed, how sure that is, and where it is seen.

    A small network does not learn this least-squares fit by itself.
    """
    xp, inner, surface = layers.xp, np.s_[..., 1:-1, 1:-1, :], (pixels[..., 3:] + before[..., 3:]) / 2
    own, z = readings[..., 1:2][inner], surface[inner]
    change = readings[..., :1][inner] / (own + 1e-3) - before[..., 3:][inner]
    nx = (surface[..., 1:-1, :-2, :] - surface[..., 1:-1, 2:, :]) / (2 * PIXEL)
    ny = (surface[..., :-2, 1:-1, :] - surface[..., 2:, 1:-1, :]) / (2 * PIXEL)
    across = layers.constant(places(*size_of(surface)))[inner] * (PIXEL * size_of(surface)[1] / 2)
    x, y = across[..., :1], across[..., 1:]
    weights = own * before[..., 1:2][inner].clip(0, 1) / (1 + nx * nx + ny * ny) / (1 + (change / 0.1) ** 2)
    rows = xp.concatenate([y - z * ny, z * nx - x, x * ny - y * nx, nx, ny, 1 + 0 * z, change], axis=-1)
    rows, weighted = (each.reshape(*rows.shape[:-3], -1, 7) for each in (rows, weights * rows))
    sums = weighted.swapaxes(-1, -2) @ rows
    inverse = xp.linalg.inv(sums[..., :6, :6] + layers.constant(_ridge()))
    motion = (inverse @ sums[..., :6, 6:])[..., 0] / layers.constant(MOTION)
    doubts = (inverse * layers.constant(_ridge())).sum(axis=-1) ** 0.25
    area = own.sum(axis=(-3, -2)) + 3
    middle = [4 * (own * each).sum(axis=(-3, -2)) / area for each in (x, y, z)]
    return xp.concatenate([2 * xp.arcsinh(motion / 2), doubts, *middle, xp.log(area / 60)], axis=-1)


def seen_in(layers: Layers, readings: Values, pixels: Values, before: Values) -> Seen:
    xp, own, filled, weight = layers.xp, readings[..., 1:2], pixels[..., 3:], pixels[..., 1:2]
    news = (readings[..., :1] - own * before[..., 3:]) * before[..., 1:2].clip(0, 1)
    parts = 2 * filled, xp.sqrt(weight + 1e-6), pixels[..., 2:3] / 2, (12 * news).clip(-2, 2)
    shapes = 8 * (filled - layers.smoothed(filled).reshape(filled.shape)).clip(-0.2, 0.2), 4 * readings[..., 4:5]
    fine = layers.joined(
        *parts, *shapes, readings[..., 1:4], readings[..., 5:], 0 * own + layers.constant(places(*size_of(own)))
    )
    middle = layers.conv("middle_0", fine, 32, stride=2)
    coarse = layers.conv("coarse_1", layers.conv("coarse_0", middle, 48, stride=2), 48)
    wide = layers.conv("wide", coarse, 32, stride=2)
    embedding = _dense(layers, "embedding", wide.reshape(*wide.shape[:-3], -1), 128)
    return Seen(fine, middle, coarse, embedding, slide_of(layers, readings, pixels, before))


def advanced(layers: Layers, before: Memory, pixels: Values, seen: Seen, body: Values) -> tuple[Memory, Values]:
    """And the latent state as it was predicted."""
    xp, h = layers.xp, before.deterministic
    felt = _dense(layers, "felt", xp.concatenate([body, 3 * (body - before.body)], axis=-1), 96)
    x = xp.concatenate([_dense(layers, "cause", xp.concatenate([before.latent, felt], axis=-1), 128), h], axis=-1)
    h = h + _gate(layers, "renewed", x, DETERMINISTIC) * (xp.tanh(layers.linear("candidate", x, DETERMINISTIC)) - h)
    prior = layers.linear("prior", h, LATENT, 0.5)
    x = _dense(layers, "evidence", xp.concatenate([h, prior, felt, seen.embedding, seen.slide], axis=-1), 192)
    latent = prior + _gate(layers, "gain", x, LATENT) * (layers.linear("posterior", x, LATENT) - prior)
    renewal = _gate(layers, "renewal", layers.joined(seen.coarse, before.features), 48)
    return Memory(pixels, before.features + renewal * (seen.coarse - before.features), h, latent, body), prior


def blank(layers: Layers, readings: Values, body: Values) -> Memory:
    """Before the first step."""
    xp, (rows, columns), zero = layers.xp, size_of(readings), 0 * body[..., :1]
    features = xp.broadcast_to(zero[..., None, None], (*body.shape[:-1], rows // 4, columns // 4, 48))
    vectors = (xp.broadcast_to(zero, (*body.shape[:-1], size)) for size in (DETERMINISTIC, LATENT))
    return Memory(0 * readings[..., :4], 0 + features, *vectors, body)  # type: ignore[call-arg]


def belief_of(layers: Layers, memory: Memory, seen: Seen, contacts: int) -> tuple[Belief, Values]:
    """And what the picture's decoder is told of it."""
    x = _dense(
        layers,
        "summary",
        layers.xp.concatenate([memory.deterministic, memory.latent, seen.embedding, seen.slide], axis=-1),
        256,
    )
    main, shape = layers.linear("main", x, 19 + contacts, 0.2), layers.linear("shape", x, 4 * BASIS, 0.05)
    state = layers.xp.tanh(layers.linear("state", x, STATE, 0.3))
    vectors = 0.3 * shape[..., : 3 * BASIS] - 0.45 * layers.constant(_flat_basis())
    parts = 0.3 * main[..., :3], main[..., 3:9], 2 * main[..., 9] - 2, main[..., 10:19] - 1, 2 * main[..., 19:]
    return Belief(*parts, vectors, shape[..., 3 * BASIS :] - 3, state, layers.linear("from_state", state, 10)), x


@cache
def _flat_basis() -> Array:
    return basis().ravel().astype(np.float32)


def picture_of(layers: Layers, senses: Senses, seen: Seen, memory: Memory, summary: Values) -> Picture:
    told = layers.linear("told", summary, 5 * 6 * 16, 0.3).reshape(*summary.shape[:-1], 5, 6, 16)
    coarse = layers.joined(memory.features, layers.resized(told, size_of(seen.coarse)))
    coarse = layers.conv("coarse_3", layers.conv("coarse_2", coarse, 48, 1), 32)
    middle = layers.conv("middle_1", seen.middle + layers.resized(coarse, size_of(seen.middle)), 16)
    fine = layers.conv("fine", layers.joined(seen.fine, layers.resized(middle, size_of(seen.fine))), 32, 1)
    near, rest, is_object, is_rest, doubt = layers.spread(layers.linear("out", fine, 20, 0.1))
    filled, drawn = layers.resized(memory.pixels[..., 3:], size_of(senses.depth))[..., 0], senses.drawn[..., 0]
    rest = drawn * senses.hand[..., 0] + (1 - drawn) * filled + 0.1 * rest
    return Picture(filled + 0.2 * near, rest, 4 * is_object, 4 * is_rest + 6 * drawn - 3, doubt - 3)
