"""What an active stereo camera, and a detector behind it, make of a scene."""

import cv2
import numpy as np
from numpy.random import Generator

from objslam.core.frame import Masks
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera

BASELINE = 0.05
DISPARITY_SCALE = 19.0  # focal length times baseline, in pixel metres
DISPARITY_NOISE, DISPARITY_STEP = 0.09, 1 / 32
MIN_RANGE, MIN_INCIDENCE = 0.15, 0.18


def blotches(rng: Generator, size: tuple[int, ...], grain: float) -> Array:
    """Unit noise that stays alike over about `grain` pixels."""
    coarse = rng.standard_normal((int(size[0] / grain) + 2, int(size[1] / grain) + 2), np.float32)
    noise = cv2.resize(coarse, (size[1], size[0]), interpolation=cv2.INTER_CUBIC)
    return noise / noise.std()


def shadowed(depth: Array, camera: Camera) -> Array:
    """Pixels that the second camera, to the right, cannot see: something further right lands left of them there."""
    shifted = np.arange(camera.width, dtype=np.float32) - camera.fx * BASELINE / np.where(depth > 0, depth, np.inf)
    return np.minimum.accumulate(shifted[:, ::-1], axis=1)[:, ::-1] < shifted - 0.5


def stereo_depth(rng: Generator, depth: Array, incidence: Array, camera: Camera) -> Array:
    """Noise that grows with the square of range, ragged edges, shadows, and holes at grazing angles."""
    grain = camera.fx / 100
    lost = shadowed(depth, camera) | (incidence < MIN_INCIDENCE + 0.06 * blotches(rng, depth.shape, grain))
    v, u = np.indices(depth.shape, np.float32)
    slips = [axis + 0.55 * blotches(rng, depth.shape, grain) for axis in (u, v)]
    depth = cv2.remap(np.where(lost, np.float32(0), depth), *slips, cv2.INTER_NEAREST)
    disparity = DISPARITY_SCALE / np.maximum(depth, MIN_RANGE) + DISPARITY_NOISE * blotches(rng, depth.shape, grain)
    measured = DISPARITY_SCALE / (np.rint(disparity / DISPARITY_STEP) * DISPARITY_STEP)
    return np.where(depth > MIN_RANGE, np.round(measured, 3), 0).astype(np.float32)


def photograph(rng: Generator, radiance: Array) -> Array:
    exposed = cv2.GaussianBlur(radiance, (0, 0), 0.65) * rng.normal(1, 0.012)
    return (exposed + 2 * rng.standard_normal(radiance.shape, np.float32)).clip(0, 255).astype(np.uint8)


def detector_masks(rng: Generator, instances: Array, categories: list[str], miss_rate: float) -> Masks:
    """Rounded, displaced outlines under shuffled ids, with some left out."""
    ids = np.r_[0, rng.permutation(len(categories)) + 1] * np.r_[1, rng.random(len(categories)) >= miss_rate]
    ids[1:] *= np.array([bool(name) for name in categories], bool)  # a fixture has no category
    v, u = np.indices(instances.shape, np.float32)
    slips = [axis + 0.9 * blotches(rng, instances.shape, 14) for axis in (u, v)]
    labels = cv2.remap(cv2.medianBlur(ids.astype(np.uint8)[instances], 5), *slips, cv2.INTER_NEAREST)
    return Masks(labels, {int(label): name for label, name in zip(ids[1:], categories, strict=True) if label})
