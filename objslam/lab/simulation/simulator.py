"""Frames of a simulated scan, with the truth kept beside them."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import cv2
import numpy as np
import trimesh

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import Mesh, face_normals, unit, vertex_normals
from objslam.geometry.rasteriser import merge, rasterise
from objslam.geometry.transforms import exp, invert
from objslam.lab.simulation import sensor
from objslam.lab.simulation.opengl import OpenGlScene
from objslam.lab.simulation.scene import FRAME_RATE, SEED_FAMILY, SceneSpec, TrueObject, camera_path, place_objects

TABLE_SIZE, TEXELS = 2.4, 1200
ORIGIN = np.zeros(2)
LIGHT = np.array([-0.35, 0.3, 0.89], np.float32)
RADIANS_PER_METRE = 2.5  # of a robot's pose error


def _table(middle: Array) -> Mesh:
    corners = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * TABLE_SIZE / 2 + np.append(middle, 0)
    return Mesh(corners, np.array([[0, 1, 2], [0, 2, 3]]))


class Simulator:
    """Iterate over it for frames. `objects` and `poses` are the truth."""

    def __init__(self, spec: SceneSpec) -> None:
        self.spec, self.objects, self.poses = spec, place_objects(spec), camera_path(spec)
        self.times = np.arange(spec.frames) / FRAME_RATE
        width, height = spec.width, spec.height or spec.width * 3 // 4
        self.camera = Camera(0.95 * width, 0.95 * width, 0.497 * width, 0.504 * height, width, height)
        self._stage(self.objects)
        self._opengl: OpenGlScene | None = None
        rays = self.camera.points(np.ones((height, width), np.float32))
        self._rays = rays / np.linalg.norm(rays, axis=2, keepdims=True)
        rng = np.random.default_rng([SEED_FAMILY, spec.seed, 2])
        grain = sum(sensor.blotches(rng, (TEXELS, TEXELS), size) for size in (4, 13, 50)) * 0.08 * spec.textured_table
        self._wood = (rng.uniform(120, 190, 3) * (1 + np.atleast_3d(grain))).astype(np.float32)

    def _stage(self, objects: list[TrueObject], middle: Array = ORIGIN) -> None:
        self._mesh, owner = merge([_table(middle), *(each.mesh for each in objects)])
        self.objects, self._instance = objects, np.append(owner, 0).astype(np.uint8)  # the last entry serves face -1
        colours = np.vstack([np.zeros((4, 3)), *(each.colours for each in objects)])
        self._normals = unit(face_normals(self._mesh)).astype(np.float32) if self.spec.meshes else None
        attributes = [colours, vertex_normals(self._mesh), (self._mesh.vertices[:, :2] / TABLE_SIZE + 0.5) * TEXELS]
        self._attributes = np.hstack(attributes).astype(np.float32)

    def use_opengl(self) -> None:
        """From now on pyrender draws colour and depth."""
        parts = [
            part
            for each in self.objects
            for part in each.parts or [trimesh.Trimesh(*each.mesh, vertex_colors=each.colours.astype(np.uint8))]
        ]
        self._opengl = OpenGlScene(parts, self._wood, TABLE_SIZE, LIGHT, self.camera)

    def with_objects(self, objects: list[TrueObject], middle: Array = ORIGIN) -> "Simulator":
        """The same table and camera after a change. The table's pattern repeats, so it can be laid around any point."""
        changed = copy(self)
        changed._stage(objects, middle)
        return changed

    def __len__(self) -> int:
        return self.spec.frames

    def __iter__(self) -> Iterator[Frame]:
        return (self.frame(index) for index in range(len(self)))

    def true_labels(self, index: int) -> Array:
        """One more than each pixel's object's index; 0 for the background."""
        return self._instance[rasterise(self._mesh, invert(self.poses[index]), self.camera).face]

    def frame(self, index: int) -> Frame:
        return replace(self.shot(self.poses[index], index), time=float(self.times[index]))

    def shot(self, T: Array, index: int) -> Frame:
        """From any `T_world_camera`, with the noise of that frame."""
        spec = self.spec
        rng = np.random.default_rng([SEED_FAMILY, spec.seed, 3, index])
        raster = rasterise(self._mesh, invert(T), self.camera)
        instances, surface = self._instance[raster.face], raster.interpolate(self._mesh, self._attributes)
        normals = np.ascontiguousarray(surface[..., 3:6])
        if self._normals is not None:  # a collection's may point any way
            normals = self._normals[raster.face]
            normals *= -np.sign(np.einsum("vuk,vuk->vu", normals @ T[:3, :3].astype(np.float32), self._rays))[..., None]
        if self._opengl:
            radiance, depth = self._opengl.draw(T)
        else:
            wood = cv2.remap(self._wood, surface[..., 6:] % TEXELS, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
            albedo = np.where(instances[..., None] > 0, surface[..., :3], wood)
            radiance, depth = albedo * ((0.62 + 0.42 * normals @ LIGHT) * (raster.face >= 0))[..., None], raster.depth
        incidence = np.abs(np.einsum("vuk,vuk->vu", normals @ T[:3, :3].astype(np.float32), self._rays))
        incidence[np.array([False, *(each.dark for each in self.objects)])[instances]] = -1
        return Frame(
            0.0,
            sensor.photograph(rng, radiance),
            sensor.stereo_depth(rng, depth, incidence, self.camera),
            self.camera,
            sensor.detector_masks(rng, instances, [each.category for each in self.objects], spec.miss_rate),
            None if spec.pose_noise is None else T @ _slip(rng, spec.pose_noise),
        )


def _slip(rng: np.random.Generator, size: float) -> Array:
    return exp(rng.normal(0, size / np.sqrt(3), 6) * np.repeat([RADIANS_PER_METRE, 1], 3))
