"""A fingertip that presses on the simulator's objects."""

import numpy as np
import trimesh
from scipy.spatial import KDTree

from objslam.core.contact import DEFAULT_SIGMA, Contact
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import apply, invert, rigid
from objslam.io.sources.poses import PoseLog
from objslam.lab.simulation.gel import Gel
from objslam.lab.simulation.scene import SEED_FAMILY
from objslam.lab.simulation.simulator import Simulator

SAMPLES = 60_000
PAD_RADIUS, GEL_DEPTH, TIP_RADIUS = 0.007, 0.001, 0.003
APPROACH, OVERTRAVEL = 0.03, 0.06  # before and past the expected surface
MIN_HEIGHT = 0.008


class Finger:
    """Presses one object. Each press has the next second as its time, and a position error of DEFAULT_SIGMA."""

    def __init__(self, simulator: Simulator, index: int) -> None:
        solid = trimesh.Trimesh(*simulator.objects[index].mesh, process=False)
        points, faces = trimesh.sample.sample_surface(solid, SAMPLES, seed=0)
        self._points, self._normals = np.array(points), np.array(solid.face_normals[faces])
        self._simulator, self._tree = simulator, KDTree(self._points)
        self._rng = np.random.default_rng([SEED_FAMILY, simulator.spec.seed, 4, index])
        self._time = simulator.times[-1] + 1000 * index

    def aimed(self, point: Array, normal: Array) -> Contact | None:
        """Come in along the normal until something is met; None if nothing is."""
        offsets = self._points - point
        along = offsets @ normal
        in_the_way = np.linalg.norm(offsets - along[:, None] * normal, axis=1) < TIP_RADIUS
        met = np.flatnonzero(in_the_way & (self._normals @ normal > 0) & (along < APPROACH) & (along > -OVERTRAVEL))
        return self._press(met[along[met].argmax()]) if len(met) else None

    def anywhere(self, count: int) -> list[Contact]:
        """Presses at random places that a finger can reach."""
        return [self._press(index) for index in self._rng.choice(self._reachable(), count)]

    def behind(self, count: int) -> list[Contact]:
        """Presses spread evenly over the reachable surface that faces away from the last camera."""
        T_camera_world, places = invert(self._simulator.poses[-1]), self._reachable()
        sight, normals = apply(T_camera_world, self._points[places]), self._normals[places] @ T_camera_world[:3, :3].T
        places = places[np.einsum("ij,ij->i", sight, normals) > 0]
        gaps, presses = 1 + self._rng.random(len(places)), []
        for _ in range(count):
            chosen = places[gaps.argmax()]
            presses.append(self._press(chosen))
            gaps = np.minimum(gaps, np.linalg.norm(self._points[places] - self._points[chosen], axis=1))
        return presses

    def _reachable(self) -> Array:
        some = np.arange(0, SAMPLES, 20)
        tips = self._points[some] + MIN_HEIGHT * self._normals[some]
        clear = self._tree.query(tips)[0] > 0.8 * MIN_HEIGHT
        return some[clear & (np.minimum(tips[:, 2], self._points[some, 2]) > MIN_HEIGHT)]

    def _press(self, index: int) -> Contact:
        point, normal = self._points[index], self._normals[index]
        near = np.array(self._tree.query_ball_point(point, PAD_RADIUS))
        near = near[(np.abs((self._points[near] - point) @ normal) < GEL_DEPTH) & (self._normals[near] @ normal > 0.5)]
        points = self._points[near[:40]] + self._rng.normal(0, DEFAULT_SIGMA, 3)
        self._time += 1
        return Contact(float(self._time), points, np.tile(normal, (len(points), 1)))


def felt(gel: Gel, mesh: Mesh, presses: list[Contact]) -> tuple[PoseLog, list[tuple[float, Array]]]:
    """The same presses made with a tactile sensor: its poses, with the presses' errors, and its images."""
    points, poses, frames = np.array(trimesh.sample.sample_surface(trimesh.Trimesh(*mesh), SAMPLES, seed=0)[0]), [], []
    rng, tree = np.random.default_rng(SEED_FAMILY), KDTree(points)
    for press in presses:
        assert press.normals is not None
        T = gel.aim(
            mesh, points[tree.query(press.points.mean(axis=0))[1]], press.normals[0], rng.uniform(0.4, 0.9) * GEL_DEPTH
        )
        frames.append((press.time, gel.press(mesh, T)))
        poses.append(rigid(None, rng.normal(0, DEFAULT_SIGMA, 3)) @ T)
    return PoseLog("the simulated finger", np.array([press.time for press in presses]), poses), frames
