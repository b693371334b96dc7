"""The world model's batches and loss."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as surprise

from objslam.core.files import replace_bytes
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.lab.hands.rollouts import Rollout
from objslam.lab.hands.wrist_depth import spoilt
from objslam.lab.simulation.random_presses import chance, uniform
from objslam.lab.training.layers import Loss
from objslam.lab.training.loop import processes, train
from objslam.lab.training.orthogonal import Orthogonal
from objslam.perception.device import best_device
from objslam.perception.world import network
from objslam.perception.world.network import FAR, Belief, Memory, Picture, Seen, Senses
from objslam.perception.world.rig import Rig
from objslam.perception.world.senses import senses_of

WINDOW = 20  # steps
BLIND, NUMB, UNTOLD = 0.08, 0.15, 0.3  # the shares of windows without depth, without contacts, and without actions
LEARNING_RATE, MAX_GRADIENT = 4e-3, 2.0


def misread(contacts: Tensor) -> Tensor:
    """As -1 and 1, for (films, steps, switches). Switches miss light contacts, and now and then close by themselves."""
    missed, dice = uniform(0, 0.25, len(contacts))[..., 0], torch.rand(contacts.shape, device=contacts.device)
    return torch.where(contacts, dice > missed, dice < missed / 12) * 2.0 - 1


class Windows:
    def __init__(self, rig: Rig, rollouts: Sequence[Rollout], count: int, window: int) -> None:
        self._rig, self._count, lengths = rig, count, [len(each.joints) for each in rollouts]
        firsts = np.cumsum([0, *lengths])
        starts = [first + np.arange(length - window + 1) for first, length in zip(firsts, lengths, strict=False)]
        ends = [each[-1:].repeat(window // 4) for each in starts]  # else a drop would be in too few windows
        self._starts, self._steps = np.concatenate(starts + ends), np.arange(window)
        self._all = [torch.from_numpy(np.concatenate(each)).to(best_device()) for each in zip(*rollouts, strict=True)]

    def __call__(self, seed: int) -> tuple[Tensor, ...]:
        torch.manual_seed(seed)
        rows = torch.from_numpy(np.random.default_rng(seed).choice(self._starts, (self._count, 1)) + self._steps)
        truth = Rollout(*(x.float() if x.is_floating_point() else x for x in (each[rows] for each in self._all)))
        truth = truth._replace(action=torch.where(chance(UNTOLD, self._count)[..., 0], truth.joints, truth.action))
        clean = truth.depth
        depth = spoilt(clean.nan_to_num(), truth.mask, self._rig.range) * ~(clean.isnan() | chance(BLIND, self._count))
        return depth, misread(truth.contacts) * ~chance(NUMB, self._count)[..., 0], *truth


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.expand_as(values).sum() + 1e-6)


def _doubting(errors: Tensor, doubts: Tensor) -> Tensor:
    """Laplace's likelihood, which trains the deviation alone."""
    return errors.detach() * (-doubts.clamp(-7, 4)).exp() + doubts.clamp(-7, 4)


class WorldLoss(Loss):
    def __init__(self, rig: Rig) -> None:
        super().__init__()
        self._rig = rig

    def unrolled(self, senses: Senses) -> tuple[Belief, Picture, Tensor]:
        """For (steps, films, ...), as `WorldModel.step` goes through them. The last is how far the priors were off."""
        layers, steps = self.layers, len(senses.body)
        flat = Senses(*(each.flatten(0, 1) for each in senses))
        readings = network.readings_of(layers, flat)
        memory = network.blank(layers, readings.chunk(steps)[0], senses.body[0])
        pixels, memories, priors = [memory.pixels], [], []
        for each in readings.chunk(steps):
            pixels.append(network.remembered(layers, pixels[-1], each))
        seen = network.seen_in(layers, readings, torch.cat(pixels[1:]), torch.cat(pixels[:-1]))
        for now, body, *parts in zip(pixels[1:], senses.body, *(each.chunk(steps) for each in seen), strict=True):
            memory, prior = network.advanced(layers, memory, now, Seen(*parts), body)
            memories.append(memory)
            priors.append(prior)
        memory = Memory(*map(torch.cat, zip(*memories, strict=True)))
        belief, summary = network.belief_of(layers, memory, seen, len(self._rig.contact_names))
        picture = network.picture_of(layers, flat, seen, memory, summary)
        return belief, picture, (torch.cat(priors) - memory.latent.detach()).square().mean()

    def forward(self, *given: Tensor) -> Tensor:
        rig, (depth, contacts, *rest) = self._rig, (each.transpose(0, 1) for each in given)
        _, _, hand, joints, action, *_ = rest
        belief, picture, unforeseen = self.unrolled(senses_of(self.layers, rig, depth, hand, joints, action, contacts))
        clean, mask, _, _, _, touching, position, motion, shape, dropped, dropping = (x.flatten(0, 1) for x in rest)
        # Without depth the errors are large, and would drown those that can be mended.
        sighted = torch.where(depth.amax((0, 2, 3)) > 0, 1.0, 0.3).repeat(len(depth))[:, None]
        held, known = sighted * ~dropped[:, None], sighted[..., None] * ~clean.isnan()
        near, clean = clean > 0, (clean.nan_to_num() - rig.range) / rig.size
        own, other = known * mask, known * (near & ~mask & (clean < FAR))
        gaps = (picture.of_object - clean).abs()
        lost = surprise(picture.is_object, mask.float(), known, reduction="none").mean()
        pictures = 25 * _mean(gaps, own) + 0.1 * _mean(_doubting(gaps, picture.doubt), own) + 25 * lost
        pictures = pictures + 3 * _mean((picture.of_rest - clean).abs(), other)
        pictures = pictures + 3 * _mean(surprise(picture.is_rest, near.float(), reduction="none"), known * ~mask)

        wanted = torch.cat([position, motion.clamp(-8, 8)], 1)
        errors = (torch.cat([belief.position, belief.motion], 1) - wanted).abs()
        outline = (belief.shape - shape.nan_to_num()).unflatten(1, (-1, 3)).norm(dim=2)
        shaped, drop = held * ~shape[:, :1].isnan(), surprise(belief.drop, dropping.float())
        parts = {
            "depth": _mean(gaps, own),
            "mask": lost,
            "position": _mean(errors[:, :3], held),
            "motion": _mean(errors[:, 3:], held),
            "shape": _mean(outline, shaped),
            "drop": drop,
            "contacts": surprise(belief.contacts, touching.float()),
        }
        self.note(**parts)
        scales = wanted.new_tensor([5.0] * 3 + [1.0] * 6)
        state = _mean((belief.from_state[:, :9] - scales * wanted).abs(), held)
        state = state + surprise(belief.from_state[:, 9], dropping.float())
        doubts = _mean(_doubting(errors, belief.doubts), held) + _mean(_doubting(outline, belief.shape_doubts), shaped)
        main = 20 * parts["position"] + 2.5 * parts["motion"] + 8 * parts["shape"] + 2 * drop + parts["contacts"]
        return pictures + main + 0.3 * state + 0.15 * doubts + 0.05 * unforeseen


def learn(
    rig: Rig,
    rollouts: Sequence[Rollout],
    out: Path,
    steps: int,
    batch: int,
    remembers: bool = True,
    start: Path | None = None,
    gaits: Array | None = None,
) -> None:
    """`batch` counts windows. Unless it `remembers`, they are cut into single steps. `gaits` are only stored."""
    if max(len(each.joints) for each in rollouts) < WINDOW:
        raise InputError(f"no rollout holds its object for {WINDOW} steps; give longer ones, or simulate more")
    windows, loss = Windows(rig, rollouts, *((batch, WINDOW) if remembers else (batch * WINDOW, 1))), WorldLoss(rig)
    loss(*windows(0))
    if start:
        loss.layers.weights.load_state_dict(
            {name: x for name, x in load_file(start).items() if name in loss.layers.weights}
        )
    first = 10**6 * bool(start)  # it goes on with new examples
    train(
        loss,
        lambda seed: windows(first + seed),
        steps,
        LEARNING_RATE,
        out.with_suffix(".checkpoint"),
        MAX_GRADIENT,
        Orthogonal,
    )
    if processes().is_main_process:
        facts, arrays = rig.stored()
        arrays |= {} if gaits is None else {"gaits": gaits}
        replace_bytes(out, save(arrays | loss.layers.exported(), {"rig": facts}))
