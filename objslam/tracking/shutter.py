"""Undoing a camera's motion while one frame is taken: rolling shutters, and depth that is older than its colour."""

from dataclasses import replace

import cv2
import numpy as np

from objslam.core.frame import Frame, Timing
from objslam.geometry.arrays import Array, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.depth import NEAREST

UNKNOWN_DEPTH = 2.0


@kernel
def _flow(depth: Array, camera: Camera, velocity: Array, offset: float, readout: float) -> Array:
    """For each pixel: the column and row at which it was really recorded, and how much deeper it was then."""
    out, (wx, wy, wz, vx, vy, vz) = np.empty((3, camera.height, camera.width), np.float32), velocity.astype(np.float32)
    fx, fy, cx, cy = np.float32(camera.fx), np.float32(camera.fy), np.float32(camera.cx), np.float32(camera.cy)
    for v in range(camera.height):
        late = np.float32(offset + readout * (v / camera.height - 0.5))
        for u in range(camera.width):
            z = depth[v, u] if depth[v, u] > NEAREST else np.float32(UNKNOWN_DEPTH)
            x, y = (np.float32(u) - cx) / fx * z, (np.float32(v) - cy) / fy * z
            deeper = -late * (wx * y - wy * x + vz)
            out[0, v, u] = (x - late * (wy * z - wz * y + vx)) / (z + deeper) * fx + cx
            out[1, v, u] = (y - late * (wz * x - wx * z + vy)) / (z + deeper) * fy + cy
            out[2, v, u] = deeper
    return out


def frozen(frame: Frame, velocity: Array) -> Frame:
    """The frame as if all of it had been taken at its time, by a camera that moves by the twist `velocity` a second."""
    timing = frame.timing
    if timing == Timing():
        return frame
    u, v, deeper = _flow(frame.depth, frame.camera, velocity, timing.depth_offset, timing.depth_readout)
    depth = cv2.remap(frame.depth, u, v, cv2.INTER_NEAREST)
    depth = np.where(depth > NEAREST, np.maximum(depth - deeper, 0), depth)
    u, v, _ = _flow(depth, frame.camera, velocity, 0.0, timing.colour_readout)
    colour, masks = cv2.remap(frame.colour, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), frame.masks
    if masks is not None:
        masks = replace(masks, labels=cv2.remap(masks.labels.astype(np.int32), u, v, cv2.INTER_NEAREST))
    return replace(frame, colour=colour, depth=depth, masks=masks, timing=Timing())
