"""A table with objects that the prior was not trained on, and a camera's path around it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

import numpy as np
import trimesh
from numpy.random import Generator
from pydantic import BaseModel, ConfigDict

from objslam.core.mesh_files import painted_of
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import about_z, apply, exp, look_at, rigid
from objslam.io.sources.collections import list_collection
from objslam.lab.simulation.things import grounded, make_thing

FRAME_RATE = 30
DETAIL, CELLS = 4, 90_000
TIPS = {"lying": np.pi / 2, "inverted": np.pi}
SEED_FAMILY = 7919  # keeps these shapes apart from those of training, which seeds with plain integers


class SceneSpec(BaseModel):
    """The defaults are the demo's."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    seed: int = 0
    # Kinds of `make_thing`, each perhaps after "lying", "inverted", "stacked" (on the one before) or "dark" (no depth).
    objects: tuple[str, ...] = ("mug", "bowl", "bottle", "can", "mug", "box")
    meshes: Path | None = None  # a collection, whose categories the objects then name
    up: str | None = None
    gap: float = 0.015
    frames: int = 150
    sweep_degrees: float = 180
    roll_degrees: float = 5.73
    distance: float = 0.6
    width: int = 640
    height: int | None = None  # three quarters of the width by default
    textured_table: bool = True
    miss_rate: float = 0.05
    pose_noise: float | None = None  # metres of error in the robot's poses; None gives no poses


@dataclass(frozen=True, eq=False)
class TrueObject:
    category: str
    mesh: Mesh  # in the world's frame
    colours: Array
    dark: bool
    source: str = "procedural"
    parts: tuple[trimesh.Trimesh, ...] = ()  # with their materials

    def moved(self, motion: Array) -> "TrueObject":
        parts = tuple(part.copy().apply_transform(motion) for part in self.parts)
        return replace(self, mesh=Mesh(apply(motion, self.mesh.vertices), self.mesh.faces), parts=parts)


def _paint(rng: Generator, vertices: Array) -> Array:
    """A glaze, with a printed pattern on every other object."""
    glaze, ink = rng.uniform(40, 235, (2, 3))
    pattern = np.sin(vertices @ rng.normal(0, 110, (3, 4)) + rng.uniform(0, 6, 4)).sum(axis=1)
    return np.where((pattern > rng.choice([0.8, 9]))[:, None], ink, glaze)


def _from_collection(spec: SceneSpec, rng: Generator) -> Iterator[tuple[list[str], TrueObject]]:
    """No mesh comes twice while its category has others."""
    assert spec.meshes is not None
    pools = {
        name: cycle([x[i] for i in rng.permutation(len(x))])
        for name, x in list_collection(spec.meshes, spec.up).items()
    }
    for name in spec.objects:
        parts = (entry := next(pools[name])).parts()
        yield [], TrueObject(name, *painted_of(parts), False, str(entry.path.relative_to(spec.meshes)), tuple(parts))


def _procedural(spec: SceneSpec, rng: Generator) -> Iterator[tuple[list[str], TrueObject]]:
    for *manner, kind in map(str.split, spec.objects):
        yield manner, TrueObject(*make_thing(rng, kind, CELLS, DETAIL), np.empty(0), "dark" in manner)


def place_objects(spec: SceneSpec) -> list[TrueObject]:
    rng, placed = np.random.default_rng([SEED_FAMILY, spec.seed]), list[TrueObject]()
    circles = np.empty((0, 3))
    for manner, item in (_from_collection if spec.meshes else _procedural)(spec, rng):
        tip = np.array([sum(TIPS.get(word, 0.0) for word in manner), 0, 0, 0, 0, 0], float)
        item = item.moved(about_z(rng.uniform(0, 2 * np.pi)) @ exp(tip))
        vertices = grounded(item.mesh.vertices)
        if "stacked" in manner:
            spot = np.append(circles[-1, :2], placed[-1].mesh.vertices[:, 2].max())
        else:
            # Of many random spots, the free one nearest the middle.
            radius, spots = np.linalg.norm(vertices[:, :2], axis=1).max(), rng.normal(0, 0.1, (300, 2))
            spots *= np.sqrt(len(spec.objects))
            while True:
                free = (
                    np.linalg.norm(spots[:, None] - circles[:, :2], axis=2) > circles[:, 2] + radius + spec.gap
                ).all(axis=1)
                if free.any():
                    break
                spots *= 1.5
            spot = np.append(spots[free][np.linalg.norm(spots[free], axis=1).argmin()], 0)
            circles = np.vstack([circles, [*spot[:2], radius]])
        if not item.parts:
            item = replace(item, colours=_paint(rng, vertices) * (0.12 if item.dark else 1))
        placed.append(item.moved(rigid(None, vertices[0] + spot - item.mesh.vertices[0])))
    return placed


def camera_path(spec: SceneSpec) -> Array:
    """`T_world_camera` along an arc, with the slow wander and fine tremor of an arm."""
    rng, poses = np.random.default_rng([SEED_FAMILY, spec.seed, 1]), []
    start, rates, phases = rng.uniform(0, 2 * np.pi), rng.uniform(3, 7, 5), rng.uniform(0, 2 * np.pi, 5)
    for index, progress in enumerate(np.linspace(0, 1, spec.frames)):
        rise, reach, aim_x, aim_y, roll = np.sin(rates * progress + phases)
        azimuth, elevation = start + np.radians(spec.sweep_degrees) * progress, 0.75 + 0.18 * rise
        eye = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
        eye = eye * spec.distance * (1 + 0.1 * reach) + 0.0015 * np.sin(2 * rates[:3] * index / FRAME_RATE)
        target = np.array([0.08 * spec.distance * aim_x, 0.08 * spec.distance * aim_y, 0.04])
        poses.append(look_at(eye, target) @ about_z(np.radians(spec.roll_degrees) * roll))
    return np.array(poses)
