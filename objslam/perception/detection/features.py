"""What the network is told of depth: local shape alone, so that it needs no plane and no "up"."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, pad

CHANNELS = 8  # normal (3), relief at three scales, range, and whether there is depth
COLOUR_MEAN, COLOUR_SPREAD = (123.7, 116.3, 103.5), 57.6  # ImageNet's
STEP = 0.025  # between neighbours, as a share of their depth, beyond which they are on different surfaces


def _summed(images: Tensor) -> Tensor:
    """Over each 3x3 window; shifted sums are several times as fast as pooling on a CPU."""
    images = pad(images, (1, 1, 1, 1))
    images = images[..., :-2] + images[..., 1:-1] + images[..., 2:]
    return images[..., :-2, :] + images[..., 1:-1, :] + images[..., 2:, :]


def _slope(inverse: Tensor, before: Tensor, after: Tensor) -> Tensor:
    """Of inverse depth, along one axis, leaving out edges and holes."""
    rises = torch.cat([inverse - before, after - inverse], dim=1)
    smooth = (rises.abs() < STEP * inverse).float()
    sums = _summed(torch.stack([(rises * smooth).sum(1), smooth.sum(1)], dim=1))
    return sums[:, :1] / sums[:, 1:].clamp(min=1)


def geometry(depth: Tensor, camera: Tensor) -> Tensor:
    """From (frames, 1, height, width) in metres, 0 where there is none, and rows of fx, fy, cx, cy."""
    measured = (depth > 0).float()
    inverse = measured / depth.clamp(min=0.05)
    fx, fy, cx, cy = camera[:, :, None, None].split(1, dim=1)
    wide = pad(inverse, (1, 1, 1, 1))
    across = _slope(inverse, wide[..., 1:-1, :-2], wide[..., 1:-1, 2:])
    down = _slope(inverse, wide[..., :-2, 1:-1], wide[..., 2:, 1:-1])
    v, u = (torch.arange(side, device=depth.device) for side in depth.shape[2:])
    nx, ny, nz = across * fx, down * fy, inverse - across * (u - cx) - down * (v[:, None] - cy)
    scale = 2 * (nx * nx + ny * ny + nz * nz + 1e-9).rsqrt()
    channels = [nx * scale, ny * scale, nz * scale - 1, 1.5 * depth.clamp(0.1, 4.0).log() + 0.5, measured]
    sums = torch.cat([inverse, measured], dim=1)
    for pooling, usual in ((1, 0.004), (2, 0.008), (4, 0.02)):  # inverse depth is affine, so a plane has no relief
        sums = avg_pool2d(sums, pooling) if pooling > 1 else sums
        around = _summed(sums)
        around = interpolate(around, depth.shape[2:], mode="bilinear") if pooling > 1 else around
        relief = (inverse - around[:, :1] / around[:, 1:].clamp(min=1e-3)) * depth * depth
        channels.append(3 * relief / (relief.abs() + usual))
    return torch.cat(channels, dim=1) * measured
