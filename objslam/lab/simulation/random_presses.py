"""Batches of made-up things pressed into gels and dragged over them, in torch, on any device.

Pictures are (batch, channels, rows, columns), and lengths are in pixels: about nine to a millimetre.
"""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from objslam.perception.device import best_device

MARGIN = 16  # of gel around the picture


def uniform(low: float, high: float, count: int, channels: int = 1) -> Tensor:
    return torch.empty(count, channels, 1, 1, device=best_device()).uniform_(low, high)


def log_uniform(low: float, high: float, count: int, channels: int = 1) -> Tensor:
    return uniform(math.log(low), math.log(high), count, channels).exp_()


def normal(count: int, channels: int = 1) -> Tensor:
    return torch.randn(count, channels, 1, 1, device=best_device())


def chance(share: float, count: int, channels: int = 1) -> Tensor:
    return uniform(0, 1, count, channels) < share


def blotches(count: int, channels: int, size: tuple[int, ...], across: float) -> Tensor:
    """Smooth noise of about unit size."""
    noise = torch.randn(count, channels, *(int(side / across) + 2 for side in size), device=best_device())
    return functional.interpolate(noise, size, mode="bicubic", align_corners=True)


@cache
def pixels(size: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """x and y from the middle."""
    y, x = (torch.arange(side, device=best_device()) - (side - 1) / 2 for side in size)
    return x.view(1, 1, 1, -1), y.view(1, 1, -1, 1)


def blurred(pictures: Tensor, sigma: Tensor) -> Tensor:
    """Each by its own amount."""
    x, y = pixels(tuple(pictures.shape[2:]))
    down, across = ((-0.5 * ((each - each.mT) / sigma) ** 2).softmax(-1) for each in (y, x))
    return down @ pictures @ across.mT


def sampled(pictures: Tensor, x: Tensor, y: Tensor, mode: str = "bicubic") -> Tensor:
    places = torch.stack(torch.broadcast_tensors(2 * x / pictures.shape[3], 2 * y / pictures.shape[2]), -1)[:, 0]
    return functional.grid_sample(pictures, places, mode, padding_mode="border", align_corners=False)


def slopes_of(pictures: Tensor) -> Tensor:
    return torch.cat(torch.gradient(pictures, dim=(3, 2)), 1)


def inner(pictures: Tensor) -> Tensor:
    return pictures[..., MARGIN:-MARGIN, MARGIN:-MARGIN]


def with_margin(size: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(side + 2 * MARGIN for side in size)


def top(pictures: Tensor) -> Tensor:
    return pictures.amax((2, 3), keepdim=True)


def total(pictures: Tensor) -> Tensor:
    return pictures.sum((2, 3), keepdim=True)


def turned(x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    return x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()


def _solids(count: int, size: tuple[int, ...], spread: Tensor) -> Tensor:
    """Domes, cylinders and saddles, whole or cut to faces, edges and corners. Their tops are near zero."""
    (x, y), (rows, columns) = pixels(size), size
    x, y = (each - uniform(-0.36, 0.36, count) * spread * side for each, side in ((x, columns), (y, rows)))
    x, y = turned(x, y, uniform(0, 7, count))
    bend = torch.where(chance(0.45, count), log_uniform(1e-4, 6e-3, count), log_uniform(3e-3, 0.1, count))
    other, beads = uniform(-0.1, 1, count) * chance(0.75, count), chance(0.13, count)
    bend = torch.where(beads, log_uniform(0.015, 0.07, count), bend)
    other = torch.where(beads, uniform(0.6, 1.4, count).clamp(max=1), other)
    radial = bend * (x * x + other * y * y)
    round_ = ((1 - (bend * radial).clamp(max=0.9)).sqrt() - 1) / bend - 2 * (radial - 0.9 / bend).relu()
    # Planes, each of which starts some way out and falls from there.
    angles, reach = uniform(0, 7, count, 5), log_uniform(3, 70, count) * uniform(0, 1.3, count, 5)
    steepness = (log_uniform(0.03, 3, count) * log_uniform(0.4, 2.5, count, 5)) * chance(0.7, count, 5)
    falls = (x * angles.cos() + y * angles.sin() - reach) * steepness
    height = round_ - falls.amax(1, keepdim=True).relu() * (chance(0.65, count) & ~beads)
    ring = ((x * x + y * y).sqrt() - uniform(0, 45, count)).abs() - log_uniform(2, 25, count)
    return height - ring.relu() * log_uniform(0.1, 2, count) * chance(0.1, count)


def things(count: int, size: tuple[int, ...], rough: float, spread: float = 1.0) -> Tensor:
    """Heights towards the gel. `rough` is the share that has a texture."""
    wide = uniform(0.3, 1.25, count) * spread
    first, second = _solids(2 * count, size, wide.repeat(2, 1, 1, 1)).chunk(2)
    height = torch.where(chance(0.25, count), first.maximum(second - uniform(0, 4, count)), first)
    x, y = turned(*pixels(size), uniform(0, 7, count))
    period, warp = log_uniform(4, 40, count), blotches(count, 1, size, 50)
    ridges = ((x + 4 * warp) * 6.3 / period).sin() * torch.where(chance(0.5, count), 1, (y * 6.3 / period).sin())
    texture = (2 * ridges).tanh() * period * log_uniform(0.004, 0.07, count) * chance(0.35, count)
    for across in (3, 8, 22):
        bumps = blotches(count, 1, size, across)
        bumps = torch.where(chance(0.3, count), 2 * (5 * (bumps - 1)).sigmoid() * normal(count).sign(), bumps)
        texture = texture + bumps * across * log_uniform(0.004, 0.06, count) * chance(0.5, count)
    return height + texture * chance(rough, count) + warp * log_uniform(0.03, 1.5, count)


class Elastics(NamedTuple):
    """For each gel."""

    dome: Tensor  # its curvature
    parting: Tensor  # the share of a press's depth at which it leaves a round thing
    reach: Tensor  # of the wide skirt that it is drawn down in
    drape: Tensor  # of the narrow one

    @classmethod
    def random(cls, count: int) -> "Elastics":
        dome, parting = uniform(1 / 500, 1 / 180, count) * chance(0.7, count), uniform(0.1, 0.6, count)
        return cls(dome, parting * chance(0.55, count), log_uniform(5, 28, count), log_uniform(1.5, 10, count))

    def pushed(self, heights: Tensor, depth: Tensor) -> Tensor:
        """How far things reach past the resting gel, when they are pressed in that deep."""
        x, y = pixels(tuple(heights.shape[2:]))
        heights = heights - self.dome * (x * x + y * y) / 2
        return heights + depth - top(heights)

    def indented(self, pushed: Tensor) -> tuple[Tensor, Tensor]:
        """The gel's depth, and where it lies on the thing."""
        pushed, rim = pushed.relu(), self.parting * top(pushed).relu()
        core = (2 * (pushed - rim)).clamp(0, 1)
        skirt = blurred(core, 0.3 * self.reach) + 1.5 * blurred(core, self.reach) + 2 * blurred(core, 3 * self.reach)
        edge = core * (1 - core)
        depth = pushed.maximum(rim * (skirt * total(edge) / (total(edge * skirt) + 1e-6)).clamp(max=1))
        for share in (1.0, 0.55, 0.3):
            depth = blurred(depth, share * self.drape).maximum(pushed)
        contact = (depth - pushed < 0.05) & (pushed > (0.9 * rim).clamp(min=0.1))
        return blurred(depth, uniform(0.4, 0.9, len(depth))), contact.float()


def each_repeated[Parts: tuple](parts: Parts, times: int) -> Parts:
    return type(parts)(*(each.repeat_interleave(times, 0) for each in parts))


def spread_over(contact: Tensor, moved: Tensor, reach: Tensor) -> Tensor:
    """The whole gel's displacement, given that of the contact."""
    near, far = (blurred(torch.cat([contact * moved, contact], 1), each) for each in (0.15 * reach, reach))
    around = (near[:, :2] + far[:, :2]) / (near[:, 2:] + far[:, 2:] + 1e-4)
    return around * ((near[:, 2:] + 2 * far[:, 2:]) * 1.5).tanh()


def held(wanted: Tensor, grip: Tensor) -> Tensor:
    """Each place of the gel follows the thing as far as friction holds it."""
    return wanted * (grip / (wanted.norm(dim=1, keepdim=True) + 1e-6)).clamp(max=1)
