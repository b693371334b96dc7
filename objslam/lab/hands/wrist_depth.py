"""What a stereo camera makes of depth at close range, for batches of films (films, steps, rows, columns) in torch."""

import torch
from torch import Tensor
from torch.nn import functional

from objslam.lab.simulation.random_presses import chance, log_uniform, normal, uniform
from objslam.perception.world.rig import CAMERA, RATE

NOWHERE = 9.0  # metres


def _blotches(like: Tensor, across: float, kept: Tensor) -> Tensor:
    """Blotches of about unit size and that many of the model's pixels wide, of which each step keeps a share."""
    cells = (round(side / across) + 1 for side in (CAMERA.height, CAMERA.width))
    noise = torch.randn(*like.shape[:2], *cells, device=like.device)
    for step in range(1, like.shape[1]):
        noise[:, step : step + 1] = kept * noise[:, step - 1 : step] + (1 - kept**2).sqrt() * noise[:, step : step + 1]
    return 1.4 * functional.interpolate(noise, like.shape[2:], mode="bilinear", align_corners=True)


def _shadowed(depth: Tensor, baseline: Tensor) -> Tensor:
    """What something nearer hides from the second camera."""
    there = (
        torch.arange(depth.shape[3], device=depth.device) - baseline * CAMERA.fx * depth.shape[3] / CAMERA.width / depth
    )
    return there > there.flip(3).cummin(3).values.flip(3) + 0.5


def spoilt(depth: Tensor, mask: Tensor, distance: float, rate: float = RATE) -> Tensor:
    """`depth` is 0 where there is only background, `mask` is the object, and `distance` is about how far that is."""

    def lasting(across: float, least: float, most: float, like: Tensor = depth) -> Tensor:
        return _blotches(like, across, uniform(least, most, len(like)) ** (RATE / rate))

    count, scale = len(depth), depth.shape[3] / CAMERA.width
    background = torch.where(chance(0.6, count), distance * uniform(1.9, 4, count), NOWHERE)
    depth = torch.where(depth > 0, depth, background)
    slow, fast = lasting(14, 0.9, 0.995), lasting(3.5, 0.3, 0.9)
    # Matching windows swell the foreground, and fail at steps and at steep surfaces.
    reach = round(scale)
    padded = functional.pad(depth, (reach,) * 4, mode="replicate")
    sides = [
        padded[..., v : v + depth.shape[2], u : u + depth.shape[3]]
        for v, u in ((0, reach), (reach, 0), (2 * reach, reach), (reach, 2 * reach))
    ]
    nearest = sides[0].minimum(sides[1]).minimum(sides[2].minimum(sides[3])).minimum(depth)
    steep = depth - nearest > distance * log_uniform(0.015, 0.15, count)
    lost = (steep & (fast > -0.4)) | _shadowed(depth, distance * uniform(0.03, 0.16, count)) | (depth == NOWHERE)
    depth = torch.where(steep & (fast < -0.9), nearest, depth)
    # The search for a match ends at some least range; dark or shiny things, and glare, leave holes that last.
    lost |= depth < distance * (uniform(0.5, 0.88, count) + 0.02 * fast)
    lost |= slow + 0.4 * fast > uniform(0.4, 2, count) - mask * uniform(0, 1.3, count)
    outage = lasting(1000, 0.7, 0.7, depth[..., :1, :1]) > 1.4 * uniform(1.2, 3, count)
    noise = lasting(2.5, 0, 0.5) + 0.5 * lasting(20, 0.5, 0.95)
    depth = depth + depth**2 / distance * (log_uniform(0.004, 0.018, count) * noise + 0.003 * normal(count))
    return torch.where(lost | outage, 0, (depth * 1000).round() / 1000)
