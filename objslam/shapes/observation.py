"""What one keyframe says about one object: rays that must stop on it, and rays that must pass it.

Masks are ragged, so depth has the last word near their edges. Missing depth is never filled in.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.depth import surfels
from objslam.geometry.planes import heights
from objslam.geometry.visibility import Sight, sight
from objslam.shapes.appearance import tones
from objslam.shapes.renderer import FAR

MIN_PIXELS, MIN_POINTS = 120, 40
MASK_SLACK = 4  # pixels by which a mask's edge may be wrong
DEPTH_JUMP = 0.015
FLAT_SHARE = 0.4
INSIDE_RAYS, RIM_RAYS, NEAR_RAYS, FAR_RAYS = 800, 250, 350, 200
NEAR_BAND = 4  # pixels


class Rays(NamedTuple):
    """In random order, so that the first n are a fair sample."""

    directions: Array  # x / z, y / z
    depths: Array  # (n, 2): as measured and smoothed; 0 unless it is the object's
    sigmas: Array
    limits: Array  # how deep the ray is rendered
    must_stop: Array  # bool
    clearances: Array  # for a ray that must pass, the angle by which it surely does; otherwise negative
    areas: Array  # the solid angle that the ray stands for


@dataclass(frozen=True, eq=False)
class Observation:
    keyframe: int
    rays: Rays
    points: Array  # the object's smoothed points, in the camera's frame
    normals: Array
    colours: Array
    camera: Camera  # of the images below, which are crops
    depth: Array  # the object's own depth, 0 elsewhere
    scene_depth: Array  # whatever it is of
    free_depth: Array  # how far each pixel is known to be empty
    mask: Array  # the pixels that surely show the object
    occluded: float  # the share of its outline that is the edge of something nearer

    @cached_property
    def has_depth(self) -> bool:
        """Glass and black plastic have masks, but little or no depth."""
        return len(self.points) >= max(MIN_POINTS, 0.08 * self.rays.must_stop.sum())

    @cached_property
    def cut_off(self) -> bool:
        """The object runs out of the picture."""
        edge = 2 * MASK_SLACK  # the crop's margin is wider, unless the picture ends
        return bool(self.mask[edge:-edge, edge:-edge].sum() < self.mask.sum())

    @cached_property
    def noise(self) -> float:
        """The deviation of its depth, or without any, of the depth around it."""
        own, around = self.rays.depths[:, 0] > 0, self.rays.limits < FAR
        return float(np.median(self.rays.sigmas[own if own.any() else around if around.any() else slice(None)]))

    @cached_property
    def tones(self) -> Array:
        return tones(self.colours)

    @cached_property
    def area(self) -> float:
        """The solid angle that it fills."""
        return float(self.rays.areas[self.rays.must_stop].sum())

    def measured(self) -> tuple[Array, Array]:
        """Which rays found the object's depth, and the unsmoothed points that they found."""
        own = self.rays.depths[:, 0] > 0
        z = self.rays.depths[own, :1]
        return own, np.hstack([self.rays.directions[own] * z, z])


class View(NamedTuple):
    observation: Observation
    T_world_camera: Array

    def sight(self, points_world: Array, margin: float = 0.0) -> Sight:
        """Against the space that it knows to be empty: `through` is for points in that, by more than the margin."""
        return sight(points_world, self.T_world_camera, self.observation.camera, self.observation.free_depth, margin)


def _window(size: int) -> Array:
    return np.ones((2 * size + 1, 2 * size + 1), np.uint8)


def _distance_to(pixels: Array) -> Array:
    return cv2.distanceTransform((~pixels).view(np.uint8), cv2.DIST_L2, 3)


def _crop(mask: Array, camera: Camera) -> tuple[tuple[slice, slice], Camera]:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    margin = int(0.5 * min(width, height)) + 2 * MASK_SLACK  # room for a handle that the mask left out
    u, v = max(left - margin, 0), max(top - margin, 0)
    width, height = min(left + width + margin, camera.width) - u, min(top + height + margin, camera.height) - v
    return (slice(v, v + height), slice(u, u + width)), camera.cropped(u, v, width, height)


def _strays(depth: Array, own: Array, mask: Array, camera: Camera) -> Array:
    """Masked pixels too far from the rest, for the mask's size, to be on the same object."""
    if not own.any():
        return own
    middle = float(np.median(depth[own][:: max(1, int(own.sum()) // 500)]))
    size = max(cv2.boundingRect(mask.view(np.uint8))[2:]) / camera.fx * middle
    return own & (np.abs(depth - middle) > size + 0.03)


def _draw(groups: list[tuple[Array, int]], seed: int) -> tuple[Array, Array]:
    """Flat indices of pixels spread over each group, shuffled, and the number of pixels that each stands for."""
    rng, chosen, areas = np.random.default_rng(seed), [], []
    for pixels, most in groups:
        pool = np.flatnonzero(pixels)
        count = min(most, len(pool))
        chosen.append(pool[((np.arange(count) + rng.random(count)) * len(pool) / max(count, 1)).astype(int)])
        areas.append(np.full(count, len(pool) / max(count, 1)))
    order = rng.permutation(sum(map(len, chosen)))
    return np.concatenate(chosen)[order], np.concatenate(areas)[order]


def observe(
    keyframe: int, frame: Frame, labels: Array, label: int, ground: Array | None, slack: int = MASK_SLACK
) -> Observation | None:
    """None if the mask is too small to use. `ground` is the plane under the object, in the camera's frame."""
    whole = labels == label
    if np.count_nonzero(whole) < MIN_PIXELS * (frame.camera.fx / 600) ** 2:
        return None
    window, camera = _crop(whole, frame.camera)
    mask, depth = np.ascontiguousarray(whole[window]), np.ascontiguousarray(frame.depth[window])
    measured, sigma = depth > 0, frame.sensor.sigma(depth)
    inside = _distance_to(~mask)

    on_ground = np.zeros_like(mask)
    if ground is not None:
        height = heights(ground.astype(np.float32), camera.points(depth))
        on_ground = measured & (height < 0.001 + 1.5 * sigma) & (height > -4 * sigma - DEPTH_JUMP)
        if (on_ground & mask).sum() > FLAT_SHARE * mask.sum():  # too flat for depth to outline: trust the mask
            on_ground &= inside <= 1
    own = mask & measured & ~(on_ground & (inside <= slack))
    own &= ~_strays(depth, own, mask, camera)
    # Just behind a depth edge lie flying pixels and the background that a wide mask took in.
    nearest = cv2.erode(np.where(measured, depth, np.float32(FAR)), _window(slack // 2))
    own &= depth < nearest + DEPTH_JUMP + 3 * sigma
    farthest_own = cv2.dilate(depth * (own & (inside > slack / 2)), _window(slack + 2))
    behind = on_ground | ((farthest_own > 0) & (depth > farthest_own + DEPTH_JUMP + 3 * sigma))
    own &= ~behind | (inside > slack)
    stops = (own & ~on_ground) | (~measured & (inside > slack / 2))
    if not stops.any():  # a sheet of paper
        stops = own
    if not stops.any():
        return None

    nearby = cv2.dilate(mask.view(np.uint8), _window(slack // 2 + 1)).view(bool)
    maybe = own | (inside > slack) | (nearby & ~behind)
    clearance = _distance_to(maybe)
    passes = ~maybe & (measured | (labels[window] == 0))
    free_depth = np.where(measured, depth - 0.003 - 3 * sigma, np.float32(FAR) * passes)

    rim = (own | stops) & (inside <= slack + 1)
    near = passes & (clearance <= NEAR_BAND)
    groups = [((own | stops) & ~rim, INSIDE_RAYS), (rim, RIM_RAYS), (near, NEAR_RAYS), (passes & ~near, FAR_RAYS)]
    pixels, areas = _draw(groups, keyframe)
    v, u = np.divmod(pixels, camera.width)
    own_depth, passing = depth * own, passes[v, u]
    seen = surfels(own_depth, camera, u, v)
    rays = Rays(
        camera.unproject(u, v, np.ones(len(u)))[:, :2].copy(),
        np.column_stack([own_depth[v, u], seen.points[:, 2]]),
        sigma[v, u].astype(float),
        np.where(passing, free_depth[v, u].astype(float), FAR),
        stops[v, u],
        np.where(passing, (clearance[v, u].astype(float) - 0.5) / camera.fx, -1),
        areas * np.where(passing & ~measured[v, u], 0.3, 1) / camera.fx**2,
    )
    around = measured & ~mask & nearby & (farthest_own > 0)
    nearest_own = cv2.erode(np.where(own & (inside > slack / 2), depth, np.float32(FAR)), _window(slack + 2))
    occluded = float((around & (depth < nearest_own - 2 * sigma)).sum() / max(around.sum(), 1))
    usable = seen.support > 0.3
    free_depth[on_ground & ~nearby] += 0.03  # a ray that ends on the ground is empty all the way
    surface = seen.points[usable], seen.normals[usable], frame.colour[window][v[usable], u[usable]]
    return Observation(keyframe, rays, *surface, camera, own_depth, depth, free_depth, stops, occluded)
