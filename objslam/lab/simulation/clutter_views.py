"""Labelled views of cluttered scenes through randomised cameras, lights and depth sensors."""

from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import about_z, look_at
from objslam.lab.simulation import shading
from objslam.lab.simulation.actors import camera_fingers
from objslam.lab.simulation.catalogue import Catalogue, Part
from objslam.lab.simulation.clutter import Clutter, make_clutter
from objslam.lab.simulation.depth_sensors import measured_depth
from objslam.lab.simulation.materials import Paintbox
from objslam.lab.simulation.sensor import blotches

WIDTH, HEIGHT = 320, 240
VIEWS_OF_A_SCENE = 4
CLEAR = {"bottle": 0.15, "cup": 0.15, "bowl": 0.04, "mug": 0.03, "file": 0.02, "box": 0.015}  # each kind's chance
FINGERS = ("dark fingers", "metal fingers", "cap fingers")
SCENERY = ("container", "robot", "person")


def _viewpoint(rng: Generator, scene: Clutter) -> tuple[Array, Camera]:
    focal = WIDTH * rng.uniform(0.55, 1.2)
    camera = Camera(focal, focal, WIDTH / 2, HEIGHT / 2, WIDTH, HEIGHT)
    target = scene.sights.mean(axis=0) if rng.random() < 0.55 else scene.sights[rng.integers(len(scene.sights))]
    distance = float(np.clip(scene.distance * np.exp(rng.normal(0, 0.36)), 0.2, 1.5))
    azimuth, elevation = rng.uniform(*scene.azimuths), np.radians(rng.triangular(*scene.elevations))
    eye = target + distance * np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
    roll = rng.choice([rng.normal(0, 0.1), rng.uniform(0, 6.3), np.pi / 2 * rng.integers(4)], p=[0.55, 0.33, 0.12])
    return look_at(eye, target + rng.normal(0, 0.08 * distance, 3)) @ about_z(float(roll)), camera


def _photograph(rng: Generator, radiance: Array) -> Array:
    size = radiance.shape[:2]
    exposure = (rng.uniform(85, 165) / max(float(radiance[::8, ::8].mean()), 10)) ** rng.uniform(0.3, 1)
    radiance = radiance * (exposure * (1 + rng.uniform(0, 0.18) * blotches(rng, size, 110)))[..., None].astype(
        np.float32
    )
    radiance = cv2.GaussianBlur(radiance, (5, 5), rng.uniform(0.45, 0.9))
    if rng.random() < 0.07:  # the camera moves
        streak = np.zeros((7, 7), np.float32)
        end = rng.integers(7, size=2)
        cv2.line(streak, end.tolist(), (6 - end).tolist(), 1)
        radiance = cv2.filter2D(radiance, -1, streak / streak.sum())
    elif rng.random() < 0.3:  # or sharpens
        radiance += rng.uniform(0.3, 1.2) * (radiance - cv2.blur(radiance, (3, 3)))
    colour = radiance.clip(0, 255).astype(np.uint8)
    if rng.random() < 0.4:
        colour = cv2.imdecode(cv2.imencode(".jpg", colour, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(65, 98))])[1], 1)
    return colour


class _Stage:
    """A scene made ready to be rendered many times, each time in new materials."""

    def __init__(self, rng: Generator, scene: Clutter, paintbox: Paintbox) -> None:
        self._paintbox = paintbox
        keys = [
            (part.owner, f"object {part.look} {index}" if part.owner == "object" else part.look)
            for index, part in enumerate(scene.parts)
        ]
        self._wearers = list(dict.fromkeys([*keys, *(("robot", look) for look in FINGERS)]))
        materials = [self._wearers.index(key) for key in keys]
        self.categories = dict(enumerate(SCENERY, 1))
        self._labels = np.zeros(len(self._wearers) + 1, np.uint8)  # the last is for where nothing is
        for part, material in zip(scene.parts, materials, strict=True):
            if part.owner == "object":
                self._labels[material] = len(self.categories) + 1
                self.categories[len(self.categories) + 1] = part.model.category
        for material, (owner, _) in enumerate(self._wearers):
            self._labels[material] += SCENERY.index(owner) + 1 if owner in SCENERY else 0
        clear = [part.owner == "object" and rng.random() < CLEAR.get(part.look, 0) for part in scene.parts]

        def layer(wanted: bool) -> shading.Layer:
            chosen = [index for index, is_clear in enumerate(clear) if is_clear == wanted]
            return shading.layer_of([scene.parts[i] for i in chosen], [materials[i] for i in chosen])

        self._solid, self._glass = layer(False), layer(True) if any(clear) else None
        casters = Mesh(self._solid.mesh.vertices, self._solid.mesh.faces[self._labels[self._solid.material] > 0])
        front = np.array([0, -1.2 * (np.ptp(scene.azimuths) < np.pi), 0])
        self._lamps = shading.lamps_over(rng, casters, scene.sights.mean(axis=0), front)

    def _fingers(self, rng: Generator, T: Array) -> shading.Layer:
        parts: list[Part] = [part.moved(T[:3, :3], T[:3, 3]) for part in camera_fingers(rng)]
        return shading.layer_of(parts, [self._wearers.index(("robot", f"{part.look} fingers")) for part in parts])

    def view(self, rng: Generator, T: Array, camera: Camera) -> Frame | None:
        """None if something is in the way, and mostly if no object is in sight."""
        materials = self._paintbox.materials(rng, [look for _, look in self._wearers])
        tiles = self._paintbox.tiles
        sky = tiles[rng.integers(len(tiles))][None]

        def surface_of(layer: shading.Layer) -> shading.Surface:
            return shading.surface_of(layer, materials, tiles, T, camera)

        def lit(surface: shading.Surface) -> shading.Seen:
            return shading.lit(rng, surface, materials, sky, self._lamps, T, camera)

        surface = surface_of(self._solid)
        in_sight = self._labels[surface.material[::4, ::4]]
        if ((surface.depth > 0) & (surface.depth < 0.12)).mean() > 0.2 or (in_sight > 0).mean() < 0.003:
            return None
        crowded = ((in_sight > 1) & (in_sight <= len(SCENERY))).mean() > 0.25
        crowded |= ((surface.depth > 0) & (surface.depth < 0.25)).mean() > 0.25
        if (crowded or (in_sight > len(SCENERY)).mean() < 0.01) and rng.random() < 0.7:
            return None
        if rng.random() < 0.1:
            fingers = surface_of(self._fingers(rng, T))
            for image, nearer in zip(surface, fingers, strict=True):
                image[fingers.depth > 0] = nearer[fingers.depth > 0]
        (radiance, beyond), material = lit(surface), surface.material
        radiance[material < 0] = rng.uniform(20, 250)
        holes = self._holes(rng, materials)[material]
        holes += np.float32(rng.choice([0, 3])) * (
            (radiance[..., 1] > 290) | (surface.albedo @ np.ones(3, np.float32) < 90)
        )
        depth = surface.depth + beyond * (fooled := rng.random() < 0.6)
        holes[fooled & (beyond > 0)] = -2
        if self._glass:
            glass = surface_of(self._glass)
            front = (glass.depth > 0) & ((glass.depth < depth) | (depth == 0))
            labelled = (materials["ink"][glass.material[front], 0] > 0) & (
                glass.albedo[front] != materials["tints"][glass.material[front], 0]
            ).any(axis=1)
            cover = np.maximum(
                rng.uniform(0.08, 0.4) + 0.8 * (1 - glass.incidence[front]) ** 2, labelled * (rng.random() < 0.5)
            )
            bent = np.roll(radiance, rng.integers(-3, 4, 2), (0, 1))[front]
            radiance[front] = bent + cover.clip(0, 1)[:, None] * (lit(glass).radiance[front] - bent)
            material[front], holes[front] = glass.material[front], np.where(cover < 1, rng.uniform(-1, 3), -3)
            depth[front] = np.where(cover < rng.uniform(0.4, 1), depth[front], glass.depth[front])
        depth = measured_depth(rng, depth, surface.incidence, holes, camera)
        return Frame(0.0, _photograph(rng, radiance), depth, camera, Masks(self._labels[material], self.categories))

    def _holes(self, rng: Generator, materials: Array) -> Array:
        """Each material's readiness to lose its depth."""
        count = len(materials)
        awkward = rng.random(count) < np.where(self._labels[:-1] > 0, 0.045, 0.03) + 0.3 * materials["metal"]
        return np.where(awkward, rng.uniform(-1, 3, count), -rng.uniform(1.7, 5, count)).astype(np.float32)


class ClutterViews:
    def __init__(self, seed: int, models: int, meshes: Path | None = None) -> None:
        rng = np.random.default_rng(seed)
        self._catalogue, self._paintbox = Catalogue(rng, models, meshes), Paintbox(rng, 6 + models // 2)

    def draw(self, rng: Generator, count: int) -> list[Frame]:
        """Frames with their true masks, among whose categories are those of SCENERY."""
        views = list[Frame]()
        while len(views) < count:
            scene = make_clutter(rng, self._catalogue)
            stage, enough = _Stage(rng, scene, self._paintbox), min(len(views) + VIEWS_OF_A_SCENE, count)
            for _ in range(2 * VIEWS_OF_A_SCENE):
                if len(views) < enough and (view := stage.view(rng, *_viewpoint(rng, scene))):
                    views.append(view)
        return views
