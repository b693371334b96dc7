"""What a depth camera and a detector make of marched scenes, as an `Observation` would hold it."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from objslam.geometry.arrays import Array
from objslam.lab.simulation.marched_scenes import FAR, PIXELS, Cameras, Dice, Scenes, render

NOTHING, OWN, OTHER, IN_OUTLINE, OFF_OUTLINE = range(5)  # a pixel's kind; the last two have no depth
FEWEST_PIXELS = 35


class Sensed(NamedTuple):
    cameras: Cameras  # as they are believed to be
    depth: Tensor  # (n, views, v, u)
    kinds: Tensor
    noise: Tensor  # (n,): the deviation that the sensor's model states
    usable: Tensor  # (n, views)


def _smooth(like: Tensor, length: float, dice: Dice) -> Tensor:
    """Noise of about unit deviation that changes over so many pixels."""
    side = int(PIXELS / length) + 2
    return 1.4 * F.interpolate(dice.normal(*like.shape[:2], side, side), (PIXELS, PIXELS), mode="bilinear")


def _stacked(images: Tensor) -> Array:
    """One tall image, which OpenCV filters many times faster than torch does the batch."""
    return images.float().reshape(-1, PIXELS).numpy()


def _largest(images: Tensor, reach: int) -> Tensor:
    return torch.from_numpy(cv2.dilate(_stacked(images), np.ones((2 * reach + 1,) * 2, np.uint8))).reshape(images.shape)


def _blurred(images: Tensor) -> Tensor:
    return torch.from_numpy(cv2.blur(_stacked(images), (3, 3))).reshape(images.shape)


def _measured(depth: Tensor, shows: Tensor, cameras: Cameras, dice: Dice) -> Tensor:
    """Which pixels have depth: not steep sides, a projector's shadows, shiny patches, or a clear or dark thing."""
    count, pixel = len(depth), depth / cameras.focal[..., None, None]
    slopes = [torch.minimum((depth - depth.roll(1, d)).abs(), (depth - depth.roll(-1, d)).abs()) for d in (2, 3)]
    lost = torch.hypot(*slopes) / pixel > dice.uniform(2.5, 8, count, 1, 1, 1)
    baseline = dice.uniform(0, 0.13, count, 1, 1, 1)  # over the range
    for shift in (1, 2, 3, 5, 7):
        lost |= (depth - depth.roll(-shift, 3)) * baseline > shift * pixel
    patchy = torch.where(dice.chance(0.3, count, 1, 1, 1), dice.uniform(0, 2, count, 1, 1, 1), 9.0)
    lost |= (_smooth(depth, 12, dice) > patchy) & (shows | dice.chance(0.4, count, 1, 1, 1))
    lost |= (_largest(shows, 1) > 0) & dice.chance(0.06, count, 1, 1, 1)
    return ~(lost | (~shows & dice.chance(0.04, count, 1, 1, 1))) & (depth < FAR / 2)


def _masks(shows: Tensor, dice: Dice) -> Tensor:
    """Ragged, rounded, too wide or too narrow, and now and then without a part."""
    count, views = shows.shape[:2]
    soft = _blurred(shows)
    soft = torch.where(dice.chance(0.3, count, 1, 1, 1), _blurred(_blurred(soft)), soft)
    level = 0.5 + 0.08 * dice.normal(count, 1, 1, 1) + 0.05 * dice.normal(count, views, 1, 1)
    mask = soft > (level + 0.1 * _smooth(soft, 7, dice)).clamp(0.05, 0.95)
    careless = dice.chance(0.2, count, 1, 1, 1) & dice.chance(0.3 if views > 1 else 0.1, count, views, 1, 1)
    blobs = _smooth(soft, 30, dice)
    return torch.where(careless, (mask & (blobs < 1)) | ((blobs < -1) & (_largest(mask, 4) > 0)), mask)


def _in_crop(mask: Tensor, dice: Dice) -> Tensor:
    """An observation keeps only the pixels around its mask, and the picture may end sooner."""
    line, spans = torch.arange(PIXELS), []
    for present in (mask.any(3), mask.any(2)):
        spans.append((torch.where(present, line, PIXELS).amin(2, True), torch.where(present, line, 0).amax(2, True)))
    margin = 0.5 * torch.minimum(*(high - low for low, high in spans)) + 4
    rows, columns = ((line >= low - margin) & (line <= high + margin) for low, high in spans)
    size = (*mask.shape[:2], 1)
    rows &= ~dice.chance(0.05 if mask.shape[1] > 2 else 0.09, *size) | (line < dice.uniform(0.4, 0.85, *size) * PIXELS)
    columns &= ~dice.chance(0.05 if mask.shape[1] > 2 else 0.09, *size) | (
        line > dice.uniform(0.15, 0.6, *size) * PIXELS
    )
    return rows[..., None] & columns[:, :, None]


def sense(scenes: Scenes, cameras: Cameras, dice: Dice) -> Sensed:
    true, shows = render(scenes, cameras)
    count, views = true.shape[:2]
    noise = dice.log_uniform(0.012, 0.11, count, 1, 1, 1)
    measured, mask = _measured(true, shows, cameras, dice), _masks(shows, dice)
    flying = _blurred(true * measured) / _blurred(measured).clamp(min=1e-3)
    depth = torch.where(dice.chance(0.25, count, 1, 1, 1), flying, true)
    grain = dice.uniform(0, 1, count, 1, 1, 1)
    errors = grain.sqrt() * _smooth(true, 2.5, dice) + (1 - grain).sqrt() * _smooth(true, 6, dice)
    errors += dice.uniform(0, 0.7, count, 1, 1, 1) ** 2 * _smooth(true, 25, dice)
    depth = depth + noise * dice.log_uniform(0.35, 1.3, count, 1, 1, 1) * errors

    # As `observe` does, let depth have the last word near the mask's edge.
    core, jump = _largest(~mask, 2) == 0, 0.15 + 3 * noise
    heights = cameras.eyes[..., 2, None, None] + depth * cameras.rays()[..., 2] - scenes.ground[:, None, None, None]
    own = mask & measured & (core | (heights > 0.01 + 1.5 * noise))
    own &= depth < jump - _largest(torch.where(measured, -depth, -FAR), 1)
    farthest = _largest(true * shows, 3)
    own &= shows | ((depth < farthest + jump) & (farthest > 0))
    wide = dice.chance(0.5, count, 1, 1, 1)
    inside, beside = torch.where(wide, _largest(~mask, 1) == 0, mask), _largest(mask, 1) > 0
    without_depth = torch.where(inside, IN_OUTLINE, torch.where(beside, NOTHING, OFF_OUTLINE))
    kinds = torch.where(own, OWN, torch.where(measured, OTHER, without_depth)) * _in_crop(mask, dice)
    usable = ((kinds == OWN) | (kinds == IN_OUTLINE)).sum((2, 3)) >= FEWEST_PIXELS
    slip = dice.log_uniform(0.003, 0.04, count, 1, 1) * dice.chance(0.5, count, 1, 1) * (views > 1)
    believed = cameras._replace(eyes=cameras.eyes + slip * dice.normal(count, views, 3))
    return Sensed(believed, depth, kinds * usable[..., None, None], noise.flatten(), usable)
