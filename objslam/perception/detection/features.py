"""The network's input: geometry beside colour, since depth carries over from simulation far better."""

import cv2
import numpy as np

from objslam.geometry.arrays import Array, kernel
from objslam.geometry.camera import Camera

PIXELS = 320 * 240
CHANNELS = 11  # colour (3), normal (3), uprightness, height at two scales, relief, and whether there is depth
COLOUR_MEAN, COLOUR_SPREAD = (123.7, 116.3, 103.5), 57.6  # ImageNet's


@kernel
def _slope(inverse: Array, v: int, u: int, dv: int, du: int) -> float:
    """Taken on one side only beside an edge or a hole."""
    centre = inverse[v, u]
    before, after = centre - inverse[v - dv, u - du], inverse[v + dv, u + du] - centre
    if abs(before - after) < 0.012 * centre:
        return (before + after) / 2
    nearer = before if abs(before) < abs(after) else after
    return nearer if abs(nearer) < 0.06 * centre else 0.0


@kernel
def _geometry(inverse: Array, around: Array, camera: Camera, support: Array, out: Array) -> None:
    for v in range(1, camera.height - 1):
        for u in range(1, camera.width - 1):
            w = inverse[v, u]
            if w < 0.05:
                continue
            x, y = (u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy
            nx, ny = _slope(inverse, v, u, 0, 1) * camera.fx, _slope(inverse, v, u, 1, 0) * camera.fy
            nz = w - nx * x - ny * y
            scale = -2 / np.sqrt(nx * nx + ny * ny + nz * nz)
            height = (support[0] * x + support[1] * y + support[2]) / w + support[3]
            relief = (w - around[v, u]) / (w * w)
            out[v, u, 3], out[v, u, 4], out[v, u, 5] = nx * scale, ny * scale, nz * scale + 1
            out[v, u, 6] = (support[0] * nx + support[1] * ny + support[2] * nz) * scale
            out[v, u, 7] = 2 * height / (abs(height) + 0.015)
            out[v, u, 8] = min(max(8 * height, -2.0), 4.0)
            out[v, u, 9] = 3 * relief / (abs(relief) + 0.01)
            out[v, u, 10] = 1


def features(colour: Array, depth: Array, camera: Camera, support: Array | None) -> Array:
    """A float32 image of CHANNELS. Without a support plane, the channels that need one are zero."""
    measured = (depth > 0).astype(np.float32)
    inverse = measured / np.maximum(depth, np.float32(0.02))
    smooth = cv2.bilateralFilter(inverse, 5, 0.03, 1.5) * measured
    around = cv2.blur(inverse, (7, 7)) / np.maximum(cv2.blur(measured, (7, 7)), np.float32(1e-3))
    out = np.zeros((*depth.shape, CHANNELS), np.float32)
    out[..., :3] = (colour - np.array(COLOUR_MEAN, np.float32)) / np.float32(COLOUR_SPREAD)
    _geometry(smooth, around, camera, np.zeros(4) if support is None else support, out)
    return out
