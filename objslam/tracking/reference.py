"""The samples of a keyframe that later frames are aligned to."""

from typing import NamedTuple

import cv2
import numpy as np

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.depth import Surfels, grid_surfels, surfels

COARSEST_WIDTH = 56
SAMPLES = (4000, 2000, 1000, 700, 500, 500, 500)  # of each kind, from the finest level up
SKETCH_POINTS = 4000
MIN_GRADIENT = 2.0  # grey levels a pixel
UNKNOWNS = 8  # a twist, then the exposure's gain and offset


class Samples(NamedTuple):
    """Points in the keyframe, each with its residual's Jacobian and expected spread."""

    points: Array
    jacobians: Array  # float32 (n, UNKNOWNS)
    values: Array  # the grey level of a texture sample
    sigmas: Array


class Level(NamedTuple):
    texture: Samples
    surface: Samples


class Reference(NamedTuple):
    levels: list[Level]
    sketch: Array  # points with their grey levels, for judging overlap and for relocalising
    thumbnail: Array
    range: float  # the median depth
    name: str  # of its camera


def grey_pyramid(colour: Array) -> list[Array]:
    images = [cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)]
    while images[-1].shape[1] >= 2 * COARSEST_WIDTH and len(images) < len(SAMPLES):
        images.append(cv2.pyrDown(images[-1]))
    return images


@kernel
def _strongest_edges(image: Array, depth: Array, step: int, cell: int) -> Array:
    """(u, v, du, dv) of the steepest pixel with depth in each cell."""
    found, count = np.empty(((image.shape[0] // cell + 1) * (image.shape[1] // cell + 1), 4)), 0
    for top in range(2, image.shape[0] - 2, cell):
        for left in range(2, image.shape[1] - 2, cell):
            best = MIN_GRADIENT**2
            for v in range(top, min(top + cell, image.shape[0] - 2)):
                for u in range(left, min(left + cell, image.shape[1] - 2)):
                    du = (np.float32(image[v, u + 1]) - np.float32(image[v, u - 1])) / 2
                    dv = (np.float32(image[v + 1, u]) - np.float32(image[v - 1, u])) / 2
                    if du * du + dv * dv > best and depth[v * step, u * step] > 0:
                        best = float(du * du + dv * dv)
                        found[count, 0], found[count, 1], found[count, 2], found[count, 3] = u, v, du, dv
            count += best > MIN_GRADIENT**2
    return found[:count]


def _jacobians(points: Array, gradients: Array) -> Array:
    jacobians = np.zeros((len(points), UNKNOWNS), np.float32)
    jacobians[:, :3], jacobians[:, 3:6] = np.cross(points, gradients), gradients
    return jacobians


def _texture(image: Array, depth: Array, camera: Camera, level: int) -> Samples:
    step = 2**level
    edges = _strongest_edges(image, depth, step, max(1, round(np.sqrt(image.size / SAMPLES[level]))))
    u, v = edges[:, :2].astype(int).T
    seen = surfels(depth, camera, u * step, v * step)
    # An edge beside a nearer surface moves with that surface, not with this pixel's depth.
    kept = (seen.support > 0.4) & (seen.occluded < 0.03)
    (x, y, z), (du, dv) = seen.points[kept].T, edges[kept, 2:].T
    gx, gy = du * camera.fx / step / z, dv * camera.fy / step / z
    jacobians = _jacobians(seen.points[kept], np.column_stack([gx, gy, -(gx * x + gy * y) / z]))
    values = image[v[kept], u[kept]].astype(float)
    jacobians[:, 6], jacobians[:, 7] = values - 128, 1
    return Samples(seen.points[kept], jacobians, values, np.hypot(2.0, 0.25 * np.hypot(du, dv)))


def _by_rarity(seen: Surfels) -> Array:
    """A random order that favours rare normals: they fix the directions that a table leaves free."""
    cells = np.rint(seen.normals[:, :2] * 3).astype(int) + 3
    bins = 7 * cells[:, 0] + cells[:, 1]
    return np.argsort(np.random.default_rng(0).random(len(bins)) * np.bincount(bins, minlength=1)[bins] ** 0.7)


def make_reference(frame: Frame, pyramid: list[Array]) -> Reference:
    seen = grid_surfels(frame.depth, frame.camera, 3 * SAMPLES[0])
    order, levels = _by_rarity(seen), []
    for level, image in enumerate(pyramid):
        chosen = np.sort(order[: SAMPLES[level]])
        points, normals = seen.points[chosen], seen.normals[chosen]
        sigmas = frame.sensor.sigma(points[:, 2])
        surface = Samples(points, _jacobians(points, normals), np.zeros(len(points)), sigmas)
        levels.append(Level(_texture(image, frame.depth, frame.camera, level), surface))
    sketch = _sketch(seen.points[:: max(1, len(seen.points) // SKETCH_POINTS)], frame.camera, pyramid)
    return Reference(
        levels, sketch, pyramid[-1], float(np.median(sketch[:, 2])) if len(sketch) else 1.0, frame.sensor.name
    )


def sketch_of(frame: Frame, pyramid: list[Array]) -> Array:
    return _sketch(grid_surfels(frame.depth, frame.camera, 2 * SKETCH_POINTS).points, frame.camera, pyramid)


def _sketch(points: Array, camera: Camera, pyramid: list[Array]) -> Array:
    level = max(len(pyramid) - 2, 0)
    u, v, _ = camera.subsampled(2**level).project(points)
    return np.column_stack([points, pyramid[level][v, u]]).astype(np.float32)
