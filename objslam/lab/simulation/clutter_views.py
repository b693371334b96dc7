"""Views of cluttered tables through randomised cameras, lights and depth sensors."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.planes import plane_of
from objslam.geometry.rasteriser import rasterise
from objslam.geometry.transforms import about_z, invert, look_at
from objslam.lab.simulation import clutter, prints, sensor
from objslam.lab.simulation.clutter import Catalogue, Clutter, make_clutter

FULL_WIDTH = 320
# Most views are windows on the objects, which teach as much as whole frames in half the time.
SIZES = ((224, 176), (224, 176), (208, 192), (192, 208), (240, 160), (320, 240))


class LabelledView(NamedTuple):
    frame: Frame  # with the true masks
    support: Array  # in the camera's frame


def _viewpoint(rng: Generator, scene: Clutter, size: tuple[int, int]) -> tuple[Array, Camera]:
    focal = FULL_WIDTH * rng.uniform(0.62, 1.15)
    camera = Camera(focal, focal, size[0] / 2, size[1] / 2, *size)
    target = scene.centres.mean(axis=0) if rng.random() < 0.7 else scene.centres[rng.integers(len(scene.centres))]
    distance = float(np.clip(0.68 * np.exp(rng.normal(0, 0.38)), 0.17, 1.5))
    azimuth, elevation = rng.uniform(0, 6.3), np.radians(rng.triangular(5, 42, 89))
    eye = target + distance * np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
    # The detector turns each frame by quarter turns until the support is below, so most roll is within an eighth.
    roll = rng.choice([rng.normal(0, 0.08), rng.uniform(-0.85, 0.85), rng.uniform(0, 6.3)], p=[0.62, 0.3, 0.08])
    return look_at(eye, target + rng.normal(0, 0.06 * distance, 3)) @ about_z(float(roll)), camera


def _depth(rng: Generator, depth: Array, incidence: Array, owner: Array, camera: Camera) -> Array:
    """Anything from a clean structured-light image to a smeared, holey stereo one."""
    size, grain = depth.shape, rng.uniform(1.5, 4.5)
    if rng.random() < 0.5:  # the foreground swells
        depth = np.where(
            depth > 0, cv2.erode(np.where(depth > 0, depth, 99), np.ones((2, 2) if rng.random() < 0.6 else (3, 3))), 0
        )
    lost = incidence < rng.uniform(0.05, 0.3) + 0.06 * sensor.blotches(rng, size, grain)
    if rng.random() < 0.8:
        lost |= sensor.shadowed(depth, camera._replace(fx=camera.fx * rng.uniform(0.3, 1.5)))
    if rng.random() < 0.4:
        edges = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, None) > 0.03
        lost |= edges & (sensor.blotches(rng, size, 3) > rng.uniform(-1.5, 1))
    # Glass and black plastic give no depth, or only shreds of it.
    holes = np.where(rng.random(owner.max() + 1) < 0.045, rng.uniform(-3, 0), rng.uniform(1.8, 4, owner.max() + 1))
    holes[clutter.TABLE] = max(holes[clutter.TABLE], rng.uniform(0, 8))
    lost |= sensor.blotches(rng, size, rng.uniform(4, 20)) > holes.astype(np.float32)[owner]
    lost |= (depth > rng.choice([rng.uniform(1.0, 2.0), 4.0])) | (depth < 0.12)
    lost[:, : int(rng.choice([0, rng.uniform(0, 0.1)]) * size[1])] = True
    inverse = 1 / np.maximum(depth, 0.1)
    if rng.random() < 0.5:  # smoothing rounds creases and leaves flying pixels
        inverse = cv2.bilateralFilter(inverse, 5, rng.uniform(0.03, 0.3), 2)
    inverse += np.exp(rng.uniform(np.log(0.0005), np.log(0.002 * grain))) * sensor.blotches(rng, size, grain)
    inverse += rng.uniform(0, 0.004) * sensor.blotches(rng, size, 40)
    step = rng.uniform(0.0005, 0.0035)
    depth = np.where(lost, 0, np.round(1 / np.maximum(np.rint(inverse / step) * step, 0.1), 3)).astype(np.float32)
    slips = [
        axis + np.float32(rng.normal(0, 0.7)) + rng.uniform(0.1, 0.7) * sensor.blotches(rng, size, grain)
        for axis in np.indices(size, np.float32)[::-1]
    ]
    return cv2.remap(depth, *slips, cv2.INTER_NEAREST)


class ClutterViews:
    def __init__(self, seed: int, models: int) -> None:
        rng = np.random.default_rng(seed)
        self._catalogue = Catalogue(rng, models)
        self._sheets = np.vstack([prints.packaging(rng), prints.packaging(rng), prints.surfaces(rng)])

    def draw(self, rng: Generator, count: int) -> list[LabelledView]:
        """Views of one size, two of each new scene, each with some object in sight."""
        size, views = SIZES[rng.integers(len(SIZES))], list[LabelledView]()
        while len(views) < count:
            scene = make_clutter(rng, self._catalogue)
            views += [view for _ in range(2) if (view := self._view(rng, scene, *_viewpoint(rng, scene, size)))]
        return views[:count]

    def _view(self, rng: Generator, scene: Clutter, T: Array, camera: Camera) -> LabelledView | None:
        raster = rasterise(scene.mesh, invert(T), camera)
        owner = np.append(scene.owner, clutter.BACKGROUND)[raster.face]
        if not 0.002 < (owner > clutter.BACKGROUND).mean() < 0.9:
            return None
        surface = raster.interpolate(scene.mesh, scene.attributes)
        normals = np.ascontiguousarray(surface[..., clutter.NORMAL]) @ T[:3, :3].astype(np.float32)
        rays = camera.points(np.ones_like(raster.depth))
        incidence = np.abs(np.einsum("vuk,vuk->vu", normals, rays)) / np.sqrt(np.einsum("vuk,vuk->vu", rays, rays))
        colour = self._colour(rng, surface, normals, raster.depth, owner)
        depth = _depth(rng, raster.depth, incidence, owner, camera)
        masks = Masks(np.maximum(owner - clutter.BACKGROUND, 0).astype(np.uint8), dict(enumerate(scene.categories, 1)))
        return LabelledView(Frame(0.0, colour, depth, camera, masks), plane_of(invert(T)))

    def _colour(self, rng: Generator, surface: Array, normals: Array, depth: Array, owner: Array) -> Array:
        ink = cv2.remap(self._sheets, np.ascontiguousarray(surface[..., clutter.TEXEL]), None, cv2.INTER_LINEAR)
        tint = surface[..., clutter.TINT]
        light = np.array([*rng.normal((0, -0.6), 0.6), -rng.uniform(0.2, 1)], np.float32)
        lit = np.maximum(normals @ (light / np.linalg.norm(light)), 0)
        ambient = rng.uniform(0.35, 0.9)
        crevices = (depth - cv2.blur(depth, (9, 9))).clip(0, 0.02) * rng.uniform(0, 20)
        things = (owner > clutter.BACKGROUND).astype(np.float32)
        shadow = cv2.blur(np.roll(things, rng.integers(-12, 13, 2), (0, 1)), (int(rng.integers(2, 20)),) * 2) * (
            1 - things
        )
        shading = (ambient + (1.15 - ambient) * lit) * (1 - crevices) * (1 - rng.uniform(0, 0.5) * shadow)
        shading *= 1 + rng.uniform(0, 0.15) * sensor.blotches(rng, depth.shape, 90)
        shine = 120 * surface[..., clutter.GLOSS] * np.maximum(lit - 0.93, 0) / 0.07 * things
        radiance = (tint + surface[..., clutter.PRINT, None] * (ink - tint)) * shading[..., None] + shine[..., None]
        radiance = cv2.GaussianBlur(radiance, (0, 0), rng.uniform(0.3, 0.9))
        balance = (rng.uniform(0.7, 1.35) * rng.normal(1, 0.06, 3)).astype(np.float32)
        grain = rng.uniform(0, 4) * rng.standard_normal(depth.shape, np.float32)
        return (radiance * balance + grain[..., None]).clip(0, 255).astype(np.uint8)
