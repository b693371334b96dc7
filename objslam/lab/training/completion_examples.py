"""Simulated views counted into grids as `shapes.volume` does it, in batches, with the true distances beside them."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from objslam.lab.simulation import marched_sensor as pixel
from objslam.lab.simulation.marched_scenes import (
    FAR,
    PIXELS,
    Cameras,
    Dice,
    Stock,
    Things,
    draw_cameras,
    draw_scenes,
    turned,
)
from objslam.lab.simulation.marched_sensor import Sensed, sense
from objslam.shapes import volume_layout as layout

GRIDS = ((32, 32, 32), (40, 32, 24), (48, 24, 24), (24, 24, 40))  # an object takes the one with the finest cells
PRESSES, TOUCHED_SHARE = 20, 0.15


class Examples(NamedTuple):
    cells: Tensor  # (n, x, y, z, channels)
    conditions: Tensor
    distances: Tensor  # (n, x, y, z), in cells


def counted_views(nodes: Tensor, voxel: Tensor, sensed: Sensed) -> list[Tensor]:
    """The channels up to the ground's, for (n, m, 3) nodes."""
    (axes, eyes, focal), views = sensed.cameras, sensed.depth.shape[1]
    local = turned(axes.flatten(0, 1), (nodes[:, None] - eyes[:, :, None]).flatten(0, 1)).unflatten(0, (-1, views))
    z = local[..., 2].clamp(min=1e-3)
    u, v = ((local[..., axis] / z * focal[..., None] + PIXELS / 2).floor() for axis in (0, 1))
    in_view = (torch.minimum(u, v) >= 0) & (torch.maximum(u, v) < PIXELS)
    index = (v * PIXELS + u).clamp(0, PIXELS**2 - 1).long()
    kinds = sensed.kinds.to(torch.uint8).flatten(2).gather(2, index) * in_view
    ahead = (sensed.depth.flatten(2).gather(2, index) - z) / voxel[:, None, None]
    own, other = kinds == pixel.OWN, kinds == pixel.OTHER
    knots = [((1 - (ahead - knot).abs() / 2).clamp(min=0) * own).sum(1) for knot in layout.KNOTS]
    measured, slack = torch.stack(knots).sum(0), (0.5 + 2 * sensed.noise / voxel)[:, None, None]
    behind = (-ahead).clamp(0, 1)
    counts = [
        measured,
        ((ahead - slack).clamp(0, 1) * (own | other)).sum(1),
        (behind * own).sum(1),
        ((1 - ahead.abs() / 1.5).clamp(min=0) * other).sum(1),
        (behind * other).sum(1),
        (kinds == pixel.IN_OUTLINE).sum(1).float(),
        (kinds == pixel.OFF_OUTLINE).sum(1).float(),
    ]
    return [each / measured.clamp(min=1) for each in knots] + [each.log1p() / 2 for each in counts]


def _pressed(places: Tensor, distances: Tensor, cells: list[Tensor], dice: Dice) -> tuple[Tensor, Tensor]:
    """The two channels of some presses, mostly where no camera has measured. `places` are the nodes' indices."""
    flat, normals = distances.flatten(1), torch.stack(torch.gradient(distances, dim=(1, 2, 3)), -1).flatten(1, 3)
    reachable = (flat > 0) & (flat < 1) & (cells[layout.GROUND] > 0.4)
    chosen = dice.pick(reachable * (1.05 - (4 * cells[layout.MEASURED]).clamp(max=1)) + 1e-12, PRESSES)
    normals = F.normalize(normals.gather(1, chosen[..., None].expand(-1, -1, 3)), dim=-1)
    points = places[chosen] - normals * flat.gather(1, chosen)[..., None] + 0.2 * dice.normal(*chosen.shape, 3)
    made = torch.arange(PRESSES) < dice.log_uniform(1, 1.5 * PRESSES, len(flat), 1)
    offsets = places - points[:, :, None]
    nearness = (-(offsets**2).sum(-1) / (2 * layout.PRESS_CELLS**2)).exp()
    nearness, nearest = (nearness * (made & reachable.gather(1, chosen))[..., None]).max(1)
    sides = (offsets * normals[:, :, None]).sum(-1).gather(1, nearest[:, None])[:, 0]
    return nearness, nearness * sides


def _thickened(distances: Tensor) -> Tensor:
    deepest = torch.from_numpy(ndimage.minimum_filter(distances.numpy(), (1, 5, 5, 5)))
    lacking = (layout.HALF_WALL + deepest).clamp(0, layout.HALF_WALL) * (distances < 0.9)
    return distances - torch.from_numpy(ndimage.maximum_filter(lacking.numpy(), (1, 3, 3, 3)))


def _boxes(things: Things, sensed: Sensed, sight: Tensor, ground: Tensor, dice: Dice) -> tuple[Tensor, Tensor, Tensor]:
    """Each grid's rotation to the scene, middle and least size: from what was seen, so that it gives nothing away."""
    count, every = len(sight), (slice(None), slice(None), slice(None, None, 2), slice(None, None, 2))
    points = sensed.cameras.eyes[:, :, None, None] + sensed.cameras.rays()[every] * sensed.depth[every][..., None]
    own = (sensed.kinds[every] == pixel.OWN).flatten(1).float()
    chosen = dice.pick(own + 1e-12, things.extremes.shape[1])
    seen = points.flatten(1, 3).gather(1, chosen[..., None].expand(-1, -1, 3))
    # Without depth, or on a second pass, the box comes from an earlier guess at the whole.
    guessed = (own.sum(1) < 10) | dice.chance(0.2 * (own.shape[1] > PIXELS**2 / 2), count)
    seen = torch.where(guessed[:, None, None], things.extremes, seen)
    x, y = (seen - seen.mean(1, keepdim=True))[..., :2].unbind(-1)
    yaw = 0.5 * torch.atan2(2 * (x * y).mean(1), (x * x - y * y).mean(1)) + 0.1 * dice.normal(count)
    cos, sin, zero = yaw.cos(), yaw.sin(), 0 * yaw
    turn = torch.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], 1).reshape(-1, 3, 3)
    seen, sight = turned(turn.mT, seen), turned(turn.mT, sight[:, None])[:, 0]
    low, high = seen.amin(1), seen.amax(1)
    longest = (high - low).amax(1, keepdim=True).clamp(min=0.3)
    behind = sight * longest * layout.HIDDEN_DEPTH * dice.uniform(0.5, 1.4, count, 1) * ~guessed[:, None]
    spare = dice.uniform(0.5, 1.5, 2, count, 3) * torch.where(own.sum(1) < 10, 2.0, 1.0)[:, None]
    low = low + behind.clamp(max=0) - spare[0] * layout.MARGIN * longest
    high = high + behind.clamp(min=0) + spare[1] * layout.MARGIN * longest
    low[:, 2] = torch.maximum(low[:, 2], ground - 0.06 * longest[:, 0])
    return turn, turned(turn, (low + high)[:, None] / 2)[:, 0], (high - low).clamp(min=0.1)


def draw_examples(stock: Stock, count: int, views: int, dice: Dice) -> dict[tuple[int, ...], Examples]:
    """Of about `count` scenes, by the size of their grids."""
    scenes = draw_scenes(stock, count, dice)
    sensed = sense(scenes, draw_cameras(scenes, views, dice), dice)
    usable = sensed.usable[..., None]
    sight = (sensed.cameras.axes[:, :, 2] * usable).sum(1) / usable.sum(1).clamp(min=1)
    # What it stands on may be no known plane, but another object.
    ground = scenes.ground + 0.006 * dice.normal(count) - dice.chance(0.06, count) * dice.uniform(0.2, 2, count)
    ground = torch.where(dice.chance(0.06, count), -FAR, ground)
    turn, middle, extent = _boxes(scenes.things, sensed, sight, ground, dice)
    voxels = (extent[:, None] / (torch.tensor(GRIDS) - 1)).amax(2)
    choice, found = torch.where(sensed.usable.any(1), voxels.argmin(1), -1), dict[tuple[int, ...], Examples]()
    shuffled = dice.uniform(0, 1, count).argsort()
    for number, size in enumerate(GRIDS):
        rows = shuffled[choice[shuffled] == number]
        if not len(rows):
            continue
        places = torch.cartesian_prod(*(torch.arange(n) - (n - 1) / 2 for n in size))
        voxel, things = voxels[rows, number], Things(*(each[rows] for each in scenes.things))
        nodes = middle[rows, None] + turned(turn[rows] * voxel[:, None, None], places[None])
        distances = (things.distance(nodes) / voxel[:, None]).reshape(-1, *size)
        some = Sensed(Cameras(*(each[rows] for each in sensed.cameras)), *(each[rows] for each in sensed[1:]))
        cells = counted_views(nodes, voxel, some)
        cells.append(((nodes[..., 2] - ground[rows, None]) / voxel[:, None] / layout.GROUND_CELLS).tanh())
        cells += [torch.zeros_like(cells[0]), torch.zeros_like(cells[0])]
        if touched := int(TOUCHED_SHARE * len(rows) + dice.uniform(0, 1, 1).item()):
            felt = _pressed(places, distances[:touched], [each[:touched] for each in cells], dice)
            cells[layout.PRESSED][:touched], cells[layout.PRESS_SIDE][:touched] = felt
        known = torch.stack([(some.noise / voxel).log(), (ground[rows] > -FAR / 2).float()], 1)
        conditions = torch.cat([turned(turn[rows].mT, sight[rows, None])[:, 0], known], 1)
        volume = torch.stack([each.half() for each in cells], -1).reshape(-1, *size, layout.CHANNELS)
        found[size] = Examples(volume, conditions, _thickened(distances).half())
    return found
