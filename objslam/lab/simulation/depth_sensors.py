"""Depth as structured light, stereo and time of flight measure it, each at its best and at its worst."""

import cv2
import numpy as np
from numpy.random import Generator

from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.lab.simulation.sensor import blotches, shadowed

FAR = np.float32(99)


def _lost(rng: Generator, depth: Array, incidence: Array, camera: Camera, grain: float) -> Array:
    """Grazing angles, the projector's shadows, edges, and what is too near or too far."""
    lost = incidence < rng.uniform(0.0, 0.3) + 0.06 * blotches(rng, depth.shape, grain)
    if rng.random() < 0.8:
        side = slice(None, None, rng.choice([1, -1]))
        lost |= shadowed(depth[:, side], camera._replace(fx=camera.fx * rng.uniform(0.3, 1.5)))[:, side]
    if rng.random() < 0.45:
        edges = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, None) > rng.uniform(0.012, 0.04)
        lost |= edges & (blotches(rng, depth.shape, 3) > rng.uniform(-2, 1))
    lost |= depth > rng.choice([rng.uniform(1.0, 2.0), 4.0])
    lost |= depth < rng.choice([0.1, rng.uniform(0.15, 0.35)])
    for _ in range(rng.choice(3, p=[0.5, 0.35, 0.15])):  # where the two cameras' pictures do not overlap
        np.rot90(lost, int(rng.integers(4)))[:, : int(rng.uniform(0, 0.12) * len(lost))] = True
    if rng.random() < 0.04:  # what projecting into a finer colour image leaves
        v, u = np.indices(depth.shape, np.float32)
        pitch = rng.uniform(3, 9)
        lost |= (((u + 9 / (depth + 0.1)) % pitch < 0.7) | ((v + u / 40) % pitch < 0.7)) & (rng.random(u.shape) < 0.8)
    return lost


def measured_depth(rng: Generator, depth: Array, incidence: Array, holes: Array, camera: Camera) -> Array:
    """`holes` is each pixel's readiness to lose its depth: about -3 for a matt surface, and 3 for black or glass."""
    size, grain = depth.shape, rng.uniform(1.5, 5)
    sensor = rng.choice(["structured", "stereo", "flight"], p=[0.4, 0.45, 0.15])
    if rng.random() < 0.5:  # the foreground swells
        depth = np.where(
            depth > 0, cv2.erode(np.where(depth > 0, depth, FAR), np.ones((rng.choice([2, 2, 3]),) * 2)), 0
        )
    if rng.random() < 0.2:  # a matching window misses what is thinner than itself
        depth = cv2.medianBlur(depth, 5)
    lost = _lost(rng, depth, incidence, camera, grain) | (blotches(rng, size, rng.uniform(4, 25)) < holes)
    inverse = 1 / np.where(depth > 0, depth, FAR).clip(0.05)
    if rng.random() < (0.3 if sensor == "structured" else 0.7):  # rounds creases and leaves flying pixels
        inverse = cv2.bilateralFilter(inverse, int(rng.choice([3, 5, 7])), rng.uniform(0.03, 0.3), 2.5)
    if sensor == "flight":
        inverse += inverse**2 * rng.standard_normal(size, np.float32) * rng.uniform(0.0004, 0.003)
    else:
        worst = 0.003 * grain if sensor == "stereo" else 0.003
        inverse += np.exp(rng.uniform(np.log(0.0005), np.log(worst))) * blotches(rng, size, grain)
    inverse += rng.uniform(0, 0.004) * blotches(rng, size, rng.uniform(12, 50))
    if sensor == "stereo" and rng.random() < 0.3:  # false matches
        wrong = lost & (blotches(rng, size, 5) > rng.uniform(1, 2.2))
        inverse, lost = np.where(wrong, inverse * np.exp(0.3 * blotches(rng, size, 12)), inverse), lost & ~wrong
    step = rng.uniform(0.002, 0.0035) if sensor == "structured" else rng.uniform(0.0003, 0.002)
    depth = np.where(lost, 0, np.round(1 / np.maximum(np.rint(inverse / step) * step, 0.1), 3)).astype(np.float32)
    offset, ragged = rng.choice([0.4, 1.3], p=[0.7, 0.3]), rng.uniform(0.1, 0.7)
    slips = [
        axis + np.float32(rng.normal(0, offset)) + ragged * blotches(rng, size, grain)
        for axis in np.indices(size, np.float32)[::-1]
    ]
    return cv2.remap(depth, *slips, cv2.INTER_NEAREST)
