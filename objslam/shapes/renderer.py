"""The probabilistic differentiable renderer.

A ray meets an object in events: each surface that it brushes past, and at most one that it enters. Event i stops
the ray with its occupancy o_i, so the ray ends there with probability o_i * prod(1 - o_j for j < i). The mask is
the probability of stopping at all; depth and variance are the mean and variance of where, given that it stops.

A miss by d has occupancy exp(-(d / s)²), where s is the softness, and entering has occupancy 1. Unlike a soft step
through the surface, this leaves a wall opaque however thin it is.
"""

from typing import NamedTuple

import numpy as np

from objslam.geometry.alignment import set_twist_jacobian
from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.field import Field, gradient_at, value_at
from objslam.geometry.swept import MIN_HALF_THICKNESS

LATTICE = 0.9 * MIN_HALF_THICKNESS  # samples lie at multiples of this depth, so none can step over a wall
REACH = 2.5  # softnesses beyond which a miss is ignored
MODEL_SIGMA = 0.0005  # how far a decoded surface is from a real one, at best
MIN_INCIDENCE = 0.08
MAX_EVENTS = 4
FAR = 100.0


class Rendering(NamedTuple):
    """Jacobians are by a twist of `T_camera_object`, then by the field's shape variables."""

    depth: Array
    variance: Array
    mask: Array
    depth_jacobian: Array
    mask_jacobian: Array


@inner_kernel
def _march(field: Field, eye: Array, ray: Array, limit: float, softness: float, events: Array) -> tuple[int, bool]:
    """Write the depth of each event; return their number, and whether the last one enters the surface."""
    start, end, reach = 0.02, limit, REACH * softness
    for k in range(3):
        rate = 1 / ray[k] if abs(ray[k]) > 1e-9 else 1e9
        a, b = (field.bounds[0, k] - reach - eye[k]) * rate, (field.bounds[1, k] + reach - eye[k]) * rate
        start, end = max(start, min(a, b)), min(end, max(a, b))
    stride = min(field.stretch, 1 / field.stretch) / (LATTICE * np.sqrt(ray[0] ** 2 + ray[1] ** 2 + ray[2] ** 2))
    count, index, before, t_before, nearing = 0, int(start / LATTICE), FAR, start, True
    while index * LATTICE < end:
        t = index * LATTICE
        value = value_at(field, eye[0] + t * ray[0], eye[1] + t * ray[1], eye[2] + t * ray[2])
        if value <= 0:
            events[count] = t_before + (t - t_before) * before / (before - value)
            return count + 1, True
        if nearing and before < value and before < reach and count < MAX_EVENTS - 1:
            events[count] = t_before
            count += 1
        nearing, before, t_before = value <= before, value, t
        index += 1 + int(value * stride)
    return count, False


@inner_kernel
def _sample(field: Field, eye: Array, ray: Array, t: float, jacobian: Array) -> tuple[float, float, float]:
    """The field's value on a ray, its slope along the ray, and its gradient's length."""
    x, y, z = eye[0] + t * ray[0], eye[1] + t * ray[1], eye[2] + t * ray[2]
    value, gx, gy, gz, _ = gradient_at(field, x, y, z, jacobian[6:])
    set_twist_jacobian(jacobian, x, y, z, gx, gy, gz)
    return value, gx * ray[0] + gy * ray[1] + gz * ray[2], np.sqrt(gx * gx + gy * gy + gz * gz + 1e-12)


@kernel
def _render(field: Field, T_object_camera: Array, rays: Array, limits: Array, softness: float, out: Rendering) -> None:
    size = out.mask_jacobian.shape[1]
    eye, ray, events = T_object_camera[:3, 3].copy(), np.empty(3), np.empty(MAX_EVENTS)
    by_value, by_escape = np.empty(size, np.float32), np.empty(size, np.float32)
    blur = np.hypot(softness, MODEL_SIGMA)
    for i in range(len(rays)):
        for k in range(3):
            ray[k] = T_object_camera[k, 0] * rays[i, 0] + T_object_camera[k, 1] * rays[i, 1] + T_object_camera[k, 2]
        count, enters = _march(field, eye, ray, limits[i], softness, events)
        if not count:
            continue
        # The moments are taken about the last event, which keeps the float32 Jacobians exact.
        escape, first, second, last = 1.0, 0.0, 0.0, events[count - 1]
        by_escape[:] = 0
        for event in range(count):
            value, slope, length = _sample(field, eye, ray, events[event], by_value)
            offset, spread = events[event] - last, blur / MIN_INCIDENCE
            if enters and event == count - 1:
                slope = min(slope, -MIN_INCIDENCE * length)
                offset, spread = offset - value / slope, -blur * length / slope
                occupancy, occupancy_rate, depth_rate = 1.0, 0.0, -1 / slope
            else:
                occupancy = np.exp(-((value / softness) ** 2))
                occupancy_rate, depth_rate = -2 * value / softness**2 * occupancy, 0.0
            stop = escape * occupancy
            for k in range(size):
                by_stop = occupancy * by_escape[k] + escape * occupancy_rate * by_value[k]
                out.depth_jacobian[i, k] += by_stop * offset + stop * depth_rate * by_value[k]
                by_escape[k] -= by_stop
            escape, first, second = escape - stop, first + stop * offset, second + stop * (offset**2 + spread**2)
        mask = max(1 - escape, 1e-9)
        mean = first / mask
        out.mask[i], out.depth[i], out.variance[i] = mask, last + mean, second / mask - mean**2
        for k in range(size):
            out.mask_jacobian[i, k] = -by_escape[k]
            out.depth_jacobian[i, k] = (out.depth_jacobian[i, k] + mean * by_escape[k]) / mask


def render(field: Field, T_object_camera: Array, rays: Array, limits: Array, softness: float) -> Rendering:
    """Render the rays (x / z, y / z), each as far as its limit of depth. The softness is in metres."""
    count, size = len(rays), 6 + field.jacobian.shape[1]
    out = Rendering(*np.zeros((3, count)), *np.zeros((2, count, size), np.float32))
    _render(field, T_object_camera, rays, limits, softness, out)
    return out


def render_scene(objects: list[tuple[Field, Array]], camera: Camera) -> tuple[Array, Array, Array]:
    """Images of depth, variance and the nearest object's index (-1 for none), from (field, T_object_camera) pairs."""
    size = camera.height, camera.width
    rays = camera.points(np.ones(size))[..., :2].reshape(-1, 2).copy()
    depth, variance, index = np.full(len(rays), FAR), np.zeros(len(rays)), np.full(len(rays), -1)
    for i, (field, T_object_camera) in enumerate(objects):
        seen = render(field, T_object_camera, rays, depth, MODEL_SIGMA)
        nearer = seen.mask > 0.5
        depth[nearer], variance[nearer], index[nearer] = seen.depth[nearer], seen.variance[nearer], i
    return np.where(index < 0, 0, depth).reshape(size), variance.reshape(size), index.reshape(size)
