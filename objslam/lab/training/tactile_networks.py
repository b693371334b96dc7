"""Training the two tactile networks, on sensors and presses that are simulated as they are needed."""

import random
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.numpy import save
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from objslam.core.files import replace_bytes
from objslam.lab.simulation.random_gels import Gels, smudges
from objslam.lab.simulation.random_presses import (
    MARGIN,
    Elastics,
    blurred,
    chance,
    each_repeated,
    held,
    inner,
    log_uniform,
    normal,
    pixels,
    sampled,
    slopes_of,
    spread_over,
    things,
    top,
    total,
    turned,
    uniform,
    with_margin,
)
from objslam.lab.training.layers import Loss, TorchLayers
from objslam.lab.training.loop import processes, train
from objslam.lab.training.orthogonal import Orthogonal
from objslam.perception.layers import size_of
from objslam.perception.touch.depth_network import UNIT, conditions_of, level_of, relief_of
from objslam.perception.touch.lighting import NOMINAL, Lighting, guessed_lighting, lighting_of, response_of
from objslam.perception.touch.shading import BLOCK
from objslam.perception.touch.slip_network import WARPS, cues_of, drag_of, look_of, scale_of

SIZES = (160, 120), (120, 160)
PRESSES = 4, 4, 3, 4, 6, 4, 14  # of the ball, by turns
PICTURES = 4  # of each sensor; one of them is also read without the presses
KEPT_PAIRS = 20_000
SLID = 0.3  # pixels between the two frames that count as slip
LEARNING_RATE, MAX_GRADIENT = 4e-3, 2.0


def _last(pictures: Tensor) -> Tensor:
    return pictures.permute(0, 2, 3, 1)


def _squeezed_out(depth: Tensor, share: Tensor) -> Tensor:
    """A press pushes the gel aside."""
    return -share * slopes_of(blurred(depth, torch.full_like(share, 8)))


class DepthBatch(NamedTuple):
    background: Tensor
    balls: Tensor  # their changes, at half the size
    ball_slopes: Tensor
    ball_weights: Tensor
    change: Tensor
    depth: Tensor
    contact: Tensor


def depth_batch(seed: int, sensors: int) -> DepthBatch:
    torch.manual_seed(seed)
    size, presses = SIZES[seed % 2], PRESSES[seed % len(PRESSES)]
    gels, elastics = Gels.random(sensors, size, 0.2), Elastics.random(sensors)
    background, stale = gels.noisy(gels.untouched()), smudges(sensors, size)
    count, each = sensors * presses, presses + PICTURES

    def per_ball(x: Tensor) -> Tensor:
        return x.repeat_interleave(presses, 0)

    # Some people press all over the gel, and some only near its middle.
    radius, reach = per_ball(log_uniform(14, 48, sensors)), per_ball(uniform(0.2, 0.42, sensors))
    (x, y), sunk = pixels(with_margin(size)), (radius * uniform(0.17, 0.65, count)).clamp(max=13)
    sunk = sunk * (1 + per_ball(elastics.parting))
    x, y = x - reach * size[1] * uniform(-1, 1, count), y - reach * size[0] * uniform(-1, 1, count)
    balls = (radius**2 - x * x - y * y).relu().sqrt() - radius + sunk
    depths = torch.where(chance(0.8, sensors * PICTURES), uniform(3, 13, sensors * PICTURES), 0)
    depths = depths + uniform(-1.5, 4, sensors * PICTURES) * (depths == 0)
    depths = depths * (1 + uniform(0, 1, sensors * PICTURES) * elastics.parting.repeat_interleave(PICTURES, 0))
    others = each_repeated(elastics, PICTURES).pushed(things(sensors * PICTURES, with_margin(size), 0.4), depths)
    pushed = torch.cat([balls.unflatten(0, (sensors, -1)), others.unflatten(0, (sensors, -1))], 1).flatten(0, 1)
    depth, contact = (inner(part) for part in each_repeated(elastics, each).indented(pushed))

    gels = each_repeated(gels, each)
    dragged = blurred(contact, uniform(10, 30, len(depth))) * normal(len(depth), 2) * log_uniform(0.3, 6, len(depth))
    pictures = gels.photograph(depth, contact, dragged + _squeezed_out(depth, uniform(0, 9, len(depth))))
    stale = stale.repeat_interleave(each, 0) + 0.5 * smudges(len(depth), size)
    change = (gels.noisy(pictures + stale) - background.repeat_interleave(each, 0)) / UNIT
    change, depth, contact = (part.unflatten(0, (sensors, each)) for part in (change, depth, contact))

    # The circles are found, and so are a little off.
    off = normal(count, 2) * per_ball(log_uniform(0.15, 1.5, sensors))
    x, y = x[..., MARGIN:-MARGIN:2] + 0.5 + off[:, :1], y[..., MARGIN:-MARGIN:2, :] + 0.5 + off[:, 1:]
    squares = x * x + y * y
    touching = functional.avg_pool2d(contact[:, :presses].flatten(0, 1), 2)
    rim = (top(squares * (touching > 0.5)).sqrt() * uniform(0.75, 1.02, count)).minimum(0.85 * radius)
    slopes = -torch.cat(torch.broadcast_tensors(x, y), 1) * (radius**2 - squares).clamp(min=1).rsqrt()
    weights = (squares < rim**2) / (squares.sqrt() / radius + 0.15)
    return DepthBatch(
        _last(background),
        _last(functional.avg_pool2d(change[:, :presses].flatten(0, 1), 2)),
        _last(slopes),
        _last(weights),
        _last(change[:, presses:].flatten(0, 1)),
        depth[:, presses:].flatten(0, 2),
        contact[:, presses:].flatten(0, 2),
    )


class DepthLoss(Loss):
    def forward(self, *given: Tensor) -> Tensor:
        layers, batch = self.layers, DepthBatch(*given)
        sensors, background = len(batch.background), batch.background
        with torch.no_grad():
            level = level_of(layers, background, size_of(batch.balls)).repeat_interleave(len(batch.balls) // sensors, 0)
            sums = lighting_of(layers, batch.balls, level, batch.ball_slopes, batch.ball_weights)
            known = Lighting(*(each.unflatten(0, (sensors, -1)).sum(1) for each in sums))
            guessed = guessed_lighting(layers, batch.change[::PICTURES])
            usual = response_of(layers, known, layers.pooled(background, BLOCK)).linear.mean(1)
            # Without presses the depth comes out as that of a sensor with the nominal response.
            scale = ((usual.square().sum((1, 2)) / 2).sqrt() / NOMINAL).clamp(0.3, 3)[:, None, None]
        lighting = Lighting(*(torch.cat(pair) for pair in zip(known, guessed, strict=True)))
        conditions = conditions_of(layers, background.repeat(2, 1, 1, 1), lighting)
        conditions = type(conditions)(
            *(
                torch.cat([x[:sensors, None].expand(-1, PICTURES, -1, -1, -1).flatten(0, 1), x[sensors:]])
                for x in conditions
            )
        )
        change, depth, contact = (torch.cat([x, x[::PICTURES]]) for x in batch[4:])
        found, scales = (
            relief_of(layers, conditions, change),
            torch.cat([torch.ones_like(batch.depth[:, :1, :1]), scale]),
        )
        weights = 0.15 + (depth > 0.35 * depth.amax((1, 2), keepdim=True).clamp(min=1))

        def mean(errors: Tensor) -> Tensor:
            return (weights * errors).sum((1, 2)) / weights.sum((1, 2))

        slopes = mean((torch.stack(found.slopes, 1) / scales[:, None] - slopes_of(depth[:, None])).abs().sum(1))
        depths = mean((found.depth / scales - depth).abs())
        contacts = mean(functional.binary_cross_entropy_with_logits(found.contact, contact, reduction="none"))
        # Logarithms, so that hopeless sensors do not drown the rest.
        losses = (slopes + 0.02).log() + (depths + 0.25).log() + contacts
        self.note(slopes=slopes[:-sensors].mean(), depth=depths[:-sensors].mean(), median=depths[:-sensors].median())
        return losses[:-sensors].mean() + 0.2 * losses[-sensors:].mean()


class SlipBatch(NamedTuple):
    cues: Tensor  # this and the next four are for blocks
    contact: Tensor
    shear: Tensor
    moved: Tensor
    slid: Tensor
    slip: Tensor
    at_rest: Tensor  # whether the background is of the untouched gel


def slip_batch(seed: int, count: int) -> SlipBatch:
    torch.manual_seed(seed)
    size, layers = SIZES[0], TorchLayers()
    gels, elastics, (x, y) = Gels.random(count, size, 0.55), Elastics.random(count), pixels(with_margin(size))
    gels = gels._replace(colours=gels.colours * uniform(0.35, 1, count))  # sensors made for markers show less relief
    heights, sunk = things(count, with_margin(size), 0.65, 0.7), log_uniform(1.5, 13, count)
    firmness, limit = log_uniform(0.15, 1, count), log_uniform(1, 10, count)

    def motion(shift: Tensor, turn: Tensor) -> Tensor:
        return shift + turn * torch.cat(torch.broadcast_tensors(-y, x), 1)

    # The gel is sheared already. Then the thing goes on the same way, or another, or stays; and is pressed, or rolls.
    way = functional.normalize(normal(count, 2)) * torch.where(chance(0.15, count), 0.2, 1)
    spin = normal(count) * 0.02 * chance(0.4, count)
    onward, sliding = chance(0.7, count), chance(0.45, count)
    load = limit * torch.where(sliding, uniform(0.7, 3, count), uniform(0, 0.8, count) * chance(0.8, count))
    speed = torch.where(
        sliding, log_uniform(0.3, 14, count), limit * log_uniform(0.03, 0.7, count) * chance(0.65, count)
    )
    shift = speed * torch.where(onward, way, functional.normalize(normal(count, 2)))
    turn = speed * torch.where(onward, spin, spin * normal(count))
    pressing = (normal(count) * log_uniform(0.02, 0.5, count) * chance(0.5, count)).exp()
    rolled = (normal(count) * x + normal(count) * y) * log_uniform(1e-3, 0.02, count) * chance(0.25, count)
    earlier = elastics.pushed(heights, sunk)
    carried = sampled(heights, *turned(x - shift[:, :1], y - shift[:, 1:], turn))
    later = elastics.pushed(carried + rolled, sunk * pressing)
    gone = torch.where(chance(0.04, count), -30, 0)
    depth, contact = each_repeated(elastics, 2).indented(
        (torch.stack([earlier, later], 1) + gone[:, None]).flatten(0, 1)
    )

    def twice(each: Tensor) -> Tensor:
        return each.repeat_interleave(2, 0)

    pressure = blurred(depth * contact, twice(uniform(3, 7, count)))
    pressure = pressure / twice(top(pressure[::2]) + 1e-3)
    grip, step = twice(limit) * pressure.clamp(min=1e-6) ** twice(firmness), motion(shift, turn)
    first = held(load * motion(way, spin), grip[::2])
    second = held(wanted := first + step, grip[1::2])
    shear = spread_over(contact, torch.stack([first, second], 1).flatten(0, 1), twice(uniform(10, 35, count)))
    # It slips when even the part that is gripped best gives way.
    core, slid = inner(contact[1::2] * pressure[1::2] ** 2), inner(wanted - second)
    gives = total(core * (slid.norm(dim=1, keepdim=True) > 0.05)) / (total(core) + 1e-3)
    travel = total(core * inner(step).norm(dim=1, keepdim=True)) / (total(core) + 1e-3)
    slip = (gives > 0.75) & (travel > SLID) & (total(core * slid.norm(dim=1, keepdim=True)) > SLID * total(core))

    # The gel piles up ahead of what drags it.
    heap = slopes_of(shear.flatten(0, 1)[:, None]).unflatten(0, (-1, 2))
    depth = inner(depth + twice(uniform(0, 2.5, count)) * (heap[:, 0, :1] + heap[:, 1, 1:]) * (1 - contact))
    shear, contact, pair = inner(shear), inner(contact), each_repeated(gels, 2)
    pictures = pair.photograph(depth, contact, shear + _squeezed_out(depth, twice(uniform(0, 9, count))))
    pictures = pair.noisy(pictures + twice(smudges(count, size)))
    # Where nobody took a background, an earlier frame stands in for it.
    at_rest, pressed = chance(0.85, count), uniform(0.7, 1.2, count) * depth[::2]
    stand_in = gels.photograph(pressed, contact[::2], shear[::2] * uniform(0, 1, count))
    background = gels.noisy(torch.where(at_rest, gels.untouched(), stand_in))
    fields = contact[1::2], shear[1::2], shear[1::2] - shear[::2], slid * contact[1::2]
    scale = scale_of(layers, _last(background))
    looks = (look_of(layers, _last(x), _last(background), scale) for x in (pictures[::2], pictures[1::2], background))
    blocks = (_last(functional.avg_pool2d(each, BLOCK)) for each in fields)
    return SlipBatch._make([cues_of(layers, *looks), *blocks, slip.flatten().float(), at_rest.float()])


def _turned_over(batch: SlipBatch, ways: int) -> SlipBatch:
    """Mirrored along x, along y and about the diagonal, by the bits of `ways`."""
    signs = torch.tensor([1 - 2 * (ways >> k & 1) for k in range(2)], device=batch.cues.device)

    def of(x: Tensor, pairs: int) -> Tensor:
        shifts = x[..., : 2 * pairs].unflatten(-1, (2, pairs)) * signs[:, None]
        x = torch.cat([(shifts.flip(-2) if ways & 4 else shifts).flatten(-2), x[..., 2 * pairs :]], -1)
        x = x.flip([2 - k for k in range(2) if ways >> k & 1])
        return x.transpose(1, 2) if ways & 4 else x

    return SlipBatch._make([*map(of, batch[:5], (WARPS, 0, 1, 1, 1)), *batch[5:]])


class SlipLoss(Loss):
    def forward(self, *given: Tensor) -> Tensor:
        layers, batch = self.layers, SlipBatch(*given)
        found, weights = drag_of(layers, batch.cues), batch.contact + 0.1

        def mean(errors: Tensor) -> Tensor:
            return ((weights * errors).sum((1, 2, 3)) / weights.sum((1, 2, 3))).mean()

        def gap(a: Tensor, b: Tensor) -> Tensor:
            return (a - b).abs().mean(-1, keepdim=True)

        errors, doubt = gap(found.shear, batch.shear), found.doubt.clamp(-3, 3)
        shear = mean(batch.at_rest * ((errors + 0.1).log() + 0.3 * (errors.detach() * (-doubt).exp() + doubt)))
        moved, slid = (
            mean((gap(*each) + 0.1).log()) for each in ((found.moved, batch.moved), (found.slid, batch.slid))
        )
        slip = functional.binary_cross_entropy_with_logits(found.slip, batch.slip)
        right = ((found.slip > 0) == batch.slip).float().mean()
        self.note(shear=mean(batch.at_rest * errors), moved=mean(gap(found.moved, batch.moved)), slip=slip, right=right)
        return 0.5 * shear + moved + 0.5 * slid + 2 * slip


class DepthBatches:
    """Simulating costs more than learning, so only every `reuse`th batch is new."""

    def __init__(self, pictures: int, reuse: int) -> None:
        self._sensors, self._reuse, self._kept = max(pictures // PICTURES, 1), reuse, deque[DepthBatch](maxlen=100)

    def __call__(self, seed: int) -> DepthBatch:
        if seed % self._reuse and len(self._kept) > 10:
            return random.Random(seed).choice(self._kept)
        batch = depth_batch(seed, self._sensors)
        self._kept.extend([batch] if self._reuse > 1 else [])
        return batch


class SlipBatches:
    """Cues are small, so all the latest are kept, and each step adds a `reuse`th of a batch."""

    def __init__(self, pairs: int, reuse: int) -> None:
        self._pairs, self._new, self._kept = pairs, max(pairs // reuse, 1), deque[SlipBatch](maxlen=KEPT_PAIRS)

    def __call__(self, seed: int) -> SlipBatch:
        new = slip_batch(seed, self._new)
        self._kept.extend(map(SlipBatch._make, zip(*new, strict=True)))
        drawn = random.Random(seed).choices(self._kept, k=self._pairs)
        return _turned_over(SlipBatch._make(map(torch.stack, zip(*drawn, strict=True))), seed % 8)


NETWORKS: dict[str, tuple[type[Loss], Callable[[int, int], Callable[[int], tuple[Any, ...]]]]] = {
    "depth": (DepthLoss, DepthBatches),
    "slip": (SlipLoss, SlipBatches),
}


def train_tactile(network: str, out: Path, steps: int, batch: int, reuse: int, start: Path | None = None) -> None:
    """`batch` counts pictures, each is learnt from about `reuse` times, and `start` names weights to go on from."""
    make_loss, make_batches = NETWORKS[network]
    loss, batches = make_loss(), make_batches(batch, reuse)
    loss(*make_batches(1, 1)(0))
    if start:
        loss.layers.weights.load_state_dict(load_file(start))
    first, checkpoint = 10**6 * bool(start), out.with_suffix(".checkpoint")  # it goes on with new examples
    train(loss, lambda seed: batches(first + seed), steps, LEARNING_RATE, checkpoint, MAX_GRADIENT, Orthogonal)
    if processes().is_main_process:
        replace_bytes(out, save(loss.layers.exported()))
