"""Batches of small scenes, each around one object, posed and ray-marched.

A scene's origin is the middle of its object, z is up, and the object is about 1.8 units long.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.lab.simulation.solids import CELL

PIXELS = 80
NEIGHBOURS, AROUND_SIDE, AROUND_REACH = 5, 36, 2.5
FAR, MOST_STEPS = 100.0, 80


class Dice:
    """Seeded random tensors."""

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)

    def uniform(self, low: float, high: float, *size: int) -> Tensor:
        return low + (high - low) * torch.rand(size, generator=self._generator)

    def log_uniform(self, low: float, high: float, *size: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *size).exp()

    def normal(self, *size: int) -> Tensor:
        return torch.randn(size, generator=self._generator)

    def chance(self, share: float, *size: int) -> Tensor:
        return self.uniform(0, 1, *size) < share

    def pick(self, weights: Tensor, count: int) -> Tensor:
        return torch.multinomial(weights, count, replacement=True, generator=self._generator)


class Stock(NamedTuple):
    """`Solid`s, stacked."""

    grids: Tensor
    extremes: Tensor


class Things(NamedTuple):
    grids: Tensor  # (n, 1, z, y, x)
    to_grid: Tensor  # (n, 3, 3)
    scale: Tensor  # of distances
    extremes: Tensor  # (n, k, 3), turned and stretched

    def distance(self, points: Tensor) -> Tensor:
        """Of (n, m, 3) points, given from each thing's middle."""
        local = turned(self.to_grid, points)
        inside, beyond = sample(self.grids, local), (local.abs() - 1).clamp(min=0).norm(dim=-1)
        return torch.where(beyond > 0, torch.hypot(inside, beyond), inside) * self.scale[:, None]

    def reach(self, directions: Tensor) -> Tensor:
        return (self.extremes * directions[:, None]).sum(-1).amax(1)


class Scenes(NamedTuple):
    things: Things
    around: Tensor  # the distance grids of what else there is, for the first few scenes
    ground: Tensor  # its height; -FAR for none


class Cameras(NamedTuple):
    axes: Tensor  # (n, views, 3, 3): rows right, down and forward
    eyes: Tensor
    focal: Tensor  # (n, views)

    def rays(self) -> Tensor:
        """(n, views, v, u, 3), each of unit depth."""
        offsets = (torch.arange(PIXELS) - (PIXELS - 1) / 2) / self.focal[..., None]
        right, down, forward = self.axes[:, :, None, None].unbind(-2)
        return forward + offsets[:, :, None, :, None] * right + offsets[:, :, :, None, None] * down


def turned(matrices: Tensor, points: Tensor) -> Tensor:
    """(n, 3, 3) on (n, m, 3)."""
    return points @ matrices.mT


def sample(grids: Tensor, points: Tensor) -> Tensor:
    return F.grid_sample(grids, points[:, None, None], padding_mode="border", align_corners=True)[:, 0, 0, 0]


def _with_up(up: Tensor, dice: Dice) -> Tensor:
    """Rotations that take `up` to z, with any heading."""
    x = F.normalize(torch.linalg.cross(dice.normal(len(up), 3), up), dim=-1)
    return torch.stack([x, torch.linalg.cross(up, x), up], 1)


def _settled(extremes: Tensor, up: Tensor, dice: Dice) -> Tensor:
    """Roll each thing until its middle comes no lower."""
    rows = torch.arange(len(up))
    for spread in (0.5, 0.3, 0.12, 0.05, 0.02):
        tries = F.normalize(up[:, None] + spread * dice.normal(len(up), 32, 3), dim=-1)
        up = tries[rows, (tries @ extremes.mT).amin(-1).argmax(1)]
    return up


def draw_things(stock: Stock, count: int, dice: Dice, size: Tensor | float = 1.0) -> Things:
    """Stretched and mirrored; upright, on a side, settled or tumbled."""
    chosen, stretch = dice.pick(torch.ones(len(stock.grids)), count), dice.uniform(-0.25, 0.25, count, 3)
    stretch[:, 1] = torch.where(dice.chance(0.65, count), stretch[:, 0], stretch[:, 1])
    stretch = (stretch * dice.chance(0.7, count, 1)).exp() * size
    scale = stretch.prod(1) ** (1 / 3)
    stretch[:, 0] *= 1 - 2 * dice.chance(0.5, count).float()
    extremes, up = stock.extremes[chosen] * stretch[:, None], F.normalize(dice.normal(count, 3), dim=-1)
    kind, side = dice.uniform(0, 1, count, 1), (up.abs() == up.abs().amax(1, keepdim=True)) * up.sign()
    up = torch.where(kind < 0.27, _settled(extremes, up, dice), torch.where(kind < 0.39, side, up))
    up = F.normalize(torch.where(kind > 0.74, torch.eye(3)[2], up), dim=-1)
    turn = _with_up(up, dice)
    return Things(stock.grids[chosen, None].float(), turn.mT / stretch[..., None], scale, turned(turn, extremes))


def _clutter(stock: Stock, things: Things, ground: Tensor, piled: Tensor, dice: Dice) -> Tensor:
    """Neighbours that about touch each thing, and sometimes a wall."""
    count, line = len(ground), torch.linspace(-AROUND_REACH, AROUND_REACH, AROUND_SIDE)
    nodes = torch.cartesian_prod(line, line, line).flip(1).expand(count, -1, -1)
    z = torch.eye(3)[2]
    facing = F.normalize(dice.normal(count, 3) * (1 - z), dim=-1)
    across = (nodes * facing[:, None]).sum(-1) - (things.reach(facing) + dice.log_uniform(0.1, 0.8, count))[:, None]
    wall = torch.maximum(across.abs() - 0.08, nodes[..., 2] - (ground + dice.uniform(0.5, 3, count))[:, None])
    around, crowding = torch.where(dice.chance(0.35, count, 1), wall, 2.0), dice.uniform(0.3, 1.2, count)
    for n in range(NEIGHBOURS):
        others = draw_things(stock, count, dice, dice.log_uniform(0.5, 1.7, count, 1))
        way = dice.normal(count, 3) * (1 - z * torch.where(piled, 0.3, 1.0)[:, None])
        way = F.normalize(way - 2 * z * piled[:, None] * (n < 2), dim=-1)  # a pile has something underneath
        tucked = torch.where(dice.chance(0.08, count), 0.4, dice.uniform(0.75, 1.15, count))
        place = way * ((things.reach(way) + others.reach(-way)) * tucked)[:, None]
        standing = ground - others.extremes[..., 2].amin(1)
        place[:, 2] = torch.where(piled, place[:, 2], standing)
        absent = dice.uniform(0, 1, count) > crowding
        around = torch.minimum(around, others.distance(nodes - place[:, None]) - 0.02 + 2.0 * absent[:, None])
    return torch.maximum(around, 0.02 - things.distance(nodes)).reshape(count, 1, *(AROUND_SIDE,) * 3)


def draw_scenes(stock: Stock, count: int, dice: Dice) -> Scenes:
    things, crowded = draw_things(stock, count, dice), max(count // 2, 1)
    ground, piled = things.extremes[..., 2].amin(1), dice.chance(0.5, crowded)
    ground[:crowded] -= piled * dice.uniform(-0.4, 1.2, crowded).clamp(min=0)
    around = _clutter(stock, Things(*(each[:crowded] for each in things)), ground[:crowded], piled, dice)
    ground[crowded:] = torch.where(dice.chance(0.08, count - crowded), -FAR, ground[crowded:])
    return Scenes(things, around, ground)


def draw_cameras(scenes: Scenes, views: int, dice: Dice) -> Cameras:
    """Along an arc or all round, from low down to overhead."""
    count = len(scenes.ground)
    sweep = torch.where(dice.chance(0.6, count, 1), 2 * math.pi, dice.uniform(0.3, 5, count, 1))
    steps = (torch.arange(views) + 0.2 * dice.normal(count, views)) / max(views, 3)
    azimuth = dice.uniform(0, 2 * math.pi, count, 1) + sweep * steps
    elevation = (0.75 + 0.3 * dice.normal(count, 1) + 0.15 * dice.normal(count, views)).clamp(0.05, 1.5)
    elevation = torch.where(scenes.ground[:, None] > -FAR, elevation, dice.uniform(-1.3, 1.3, count, views))
    back = torch.stack([azimuth.cos() * elevation.cos(), azimuth.sin() * elevation.cos(), elevation.sin()], -1)
    right = torch.stack([-azimuth.sin(), azimuth.cos(), 0 * azimuth], -1)
    down, roll = torch.linalg.cross(right, back), 0.25 * dice.normal(count, views, 1)
    axes = torch.stack([right * roll.cos() + down * roll.sin(), down * roll.cos() - right * roll.sin(), -back], -2)
    distance = dice.log_uniform(4, 18, count, 1) * dice.uniform(0.85, 1.15, count, views)
    radius = scenes.things.extremes.norm(dim=-1).amax(1, keepdim=True)
    return Cameras(axes, back * distance[..., None], PIXELS / 2 * distance / (1.35 * radius))


@inner_kernel
def _trilinear(grid: Array, start: Array, ray: Array, t: float) -> float:
    last, value = len(grid) - 1, 0.0
    x = min(max((start[0] + t * ray[0] + 1) / 2, 0), 0.99999) * last
    y = min(max((start[1] + t * ray[1] + 1) / 2, 0), 0.99999) * last
    z = min(max((start[2] + t * ray[2] + 1) / 2, 0), 0.99999) * last
    i, j, k = int(x), int(y), int(z)
    for corner in range(4):
        dk, dj = corner >> 1, corner & 1
        share = (z - k if dk else 1 - z + k) * (y - j if dj else 1 - y + j)
        value += share * ((1 - x + i) * grid[k + dk, j + dj, i] + (x - i) * grid[k + dk, j + dj, i + 1])
    return value


@kernel
def _step_through(grids: Array, starts: Array, rays: Array, cell: float, depth: Array, end: Array) -> None:
    for n in range(len(grids)):
        for r in range(rays.shape[1]):
            start, ray, least = starts[n, r], rays[n, r], 0.4 * cell
            rate = 1 / np.sqrt(ray[0] ** 2 + ray[1] ** 2 + ray[2] ** 2)
            for _ in range(MOST_STEPS):
                if depth[n, r] >= end[n, r]:
                    break
                value = _trilinear(grids[n, 0], start, ray, depth[n, r])
                least = -1.0 if value < 0 else least  # once inside, it closes in from both sides
                depth[n, r] += max(value, least) * rate
                if least < 0 and abs(value) < 0.08 * cell:
                    break


def _march(grids: Tensor, starts: Tensor, rays: Tensor, cell: float) -> Tensor:
    """In the grids' frames. The depth of each hit, or FAR."""
    rays = torch.where(rays.abs() < 1e-6, 1e-6, rays)
    entries, exits = (-rays.sign() - starts) / rays, (rays.sign() - starts) / rays
    depth, end = entries.amax(-1).clamp(min=0.5), exits.amin(-1)
    given = grids.numpy(), starts.contiguous().numpy(), rays.contiguous().numpy()
    _step_through(*given, cell, depth.numpy(), end.numpy())
    return torch.where(depth < end, depth, FAR)


def render(scenes: Scenes, cameras: Cameras) -> tuple[Tensor, Tensor]:
    """Images (n, views, v, u): the depth, and which pixels show the object."""
    rays, crowded = cameras.rays(), len(scenes.around)
    size, eyes = rays.shape[:-1], cameras.eyes[:, :, None, None].expand_as(rays).flatten(1, 3)
    rays, to_grid = rays.flatten(1, 3), scenes.things.to_grid
    own = _march(scenes.things.grids, turned(to_grid, eyes), turned(to_grid, rays), CELL)
    other = ((scenes.ground[:, None] - eyes[..., 2]) / rays[..., 2].clamp(max=-1e-4)).clamp(0.5, FAR)
    grids, starts, rays = (each / AROUND_REACH for each in (scenes.around, eyes[:crowded], rays[:crowded]))
    other[:crowded] = torch.minimum(other[:crowded], _march(grids, starts, rays, 2 / AROUND_SIDE))
    return torch.minimum(own, other).reshape(size), (own < other).reshape(size)
