"""Scenes that are built by hand, shot by shot: shelves, stacks, things that come and go, and several cameras."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import trimesh

from objslam.core.frame import Frame
from objslam.core.sensor import SensorModel
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import look_at, rigid
from objslam.lab.simulation.scene import SceneSpec, TrueObject, place_objects
from objslam.lab.simulation.simulator import Simulator

Triple = tuple[float, float, float]
FIXTURE = ""  # the category of what gets no mask


def _standing(solid: trimesh.Trimesh, at: Triple, colour: Triple, category: str) -> TrueObject:
    """Faces share no vertices, so that edges stay sharp."""
    corners = np.array(solid.triangles).reshape(-1, 3) + np.add(at, (0, 0, solid.extents[2] / 2))
    mesh = Mesh(corners, np.arange(len(corners), dtype=np.int32).reshape(-1, 3))
    return TrueObject(category, mesh, np.tile(np.array(colour, float), (len(corners), 1)), False)


def block(size: Triple, at: Triple, colour: Triple = (190, 80, 50), category: str = "other") -> TrueObject:
    """`at` is the middle of its base."""
    return _standing(trimesh.creation.box(size), at, colour, category)


def can(radius: float, height: float, at: Triple, colour: Triple = (60, 110, 200)) -> TrueObject:
    return _standing(trimesh.creation.cylinder(radius, height, sections=48), at, colour, "can")


def thing(kind: str, at: Triple, seed: int = 0) -> TrueObject:
    """One of the simulator's own objects."""
    (item,) = place_objects(SceneSpec(seed=seed, objects=(kind,)))
    low, high = item.mesh.vertices.min(axis=0), item.mesh.vertices.max(axis=0)
    return item.moved(rigid(None, np.subtract(at, [*(low + high)[:2] / 2, low[2]])))


def around(degrees: float, target: Triple = (0, 0, 0.04), distance: float = 0.55, elevation: float = 45) -> Array:
    """`T_world_camera` of a view from that azimuth."""
    a, e = np.radians([degrees, elevation])
    return look_at(
        target + distance * np.array([np.cos(a) * np.cos(e), np.sin(a) * np.cos(e), np.sin(e)]), np.array(target)
    )


class Stage:
    """A camera over a table that has no end."""

    def __init__(
        self, width: int = 424, textured: bool = True, sensor: SensorModel | None = None, seed: int = 0
    ) -> None:
        spec = SceneSpec(seed=seed, objects=(), frames=1, width=width, textured_table=textured, miss_rate=0)
        self._simulator, self._sensor, self.shots = Simulator(spec), sensor or SensorModel(), 0

    def shoot(
        self, objects: Sequence[TrueObject], T_world_camera: Array, posed: bool = True, rate: float = 10
    ) -> Frame:
        """The next frame, of a camera that takes `rate` a second."""
        self.shots += 1
        frame = self._simulator.with_objects(list(objects), T_world_camera[:2, 3]).shot(T_world_camera, self.shots)
        return replace(
            frame, time=self.shots / rate, T_world_camera=T_world_camera if posed else None, sensor=self._sensor
        )
