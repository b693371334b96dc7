"""How far mapped objects are from the true ones."""

from typing import NamedTuple

import numpy as np
import trimesh
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from objslam.geometry.arrays import Array
from objslam.geometry.exterior import exterior, voxel_size
from objslam.geometry.meshing import Mesh, largest_piece
from objslam.geometry.painted import Painted

SAMPLES, CANDIDATE_FACES, MAX_EDGE = 5000, 8, 0.006
COMPLETE_WITHIN, CLOSE_WITHIN, MATCH_WITHIN = 0.01, 0.005, 0.05


class ShapeError(NamedTuple):
    accuracy: float  # the mean distance from the estimate to the truth
    completeness: float  # and from the truth to the estimate
    completion: float  # the share of the truth within a centimetre of the estimate
    whole: bool  # one closed piece, with no more holes through it than two handles make
    f_score: float  # the harmonic mean of the shares of each that lie within 5 mm of the other

    @property
    def chamfer(self) -> float:
        return (self.accuracy + self.completeness) / 2


def distance_to_mesh(points: Array, mesh: Mesh) -> Array:
    """Exact for meshes of small, even faces: only the faces with the nearest centres are tried."""
    triangles = mesh.vertices[mesh.faces]
    nearby = KDTree(triangles.mean(axis=1)).query(points, CANDIDATE_FACES)[1]
    repeated = np.repeat(points, CANDIDATE_FACES, axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        closest = trimesh.triangles.closest_point(triangles[nearby.ravel()], repeated)
    return np.nanmin(np.linalg.norm(closest - repeated, axis=1).reshape(len(points), -1), axis=1)


def is_whole(mesh: Mesh) -> bool:
    solid = trimesh.Trimesh(*mesh, process=False)
    return bool(solid.is_watertight and solid.body_count == 1 and solid.euler_number >= -2 and solid.volume > 0)


def surface_samples(mesh: Mesh, count: int = SAMPLES) -> Array:
    return np.array(trimesh.sample.sample_surface(trimesh.Trimesh(*mesh, process=False), count, seed=0)[0])


def _visible(points: Array, mesh: Mesh) -> Array:
    """From somewhere outside: a CAD file's inner faces do not count."""
    if trimesh.Trimesh(*mesh, process=False).is_watertight and len(largest_piece(mesh).faces) == len(mesh.faces):
        return points
    outside = exterior(Painted(mesh, np.zeros_like(mesh.vertices)))[0].points
    return points[KDTree(outside).query(points)[0] < voxel_size(mesh.vertices)]


def shape_error(mesh: Mesh, truth: Mesh) -> ShapeError:
    even = Mesh(*trimesh.remesh.subdivide_to_size(*truth, max_edge=MAX_EDGE, max_iter=12))
    outward = distance_to_mesh(surface_samples(mesh), even)
    inward = distance_to_mesh(_visible(surface_samples(truth), truth), mesh)
    precision, recall = (outward < CLOSE_WITHIN).mean(), (inward < CLOSE_WITHIN).mean()
    f_score = 2 * precision * recall / max(precision + recall, 1e-9)
    return ShapeError(outward.mean(), inward.mean(), (inward < COMPLETE_WITHIN).mean(), is_whole(mesh), f_score)


def match(meshes: list[Mesh], truths: list[Mesh]) -> dict[int, int]:
    """For each true object that was found, the index of the mesh at its place."""
    if not meshes or not truths:
        return {}
    middles = [[(m.vertices.min(axis=0) + m.vertices.max(axis=0)) / 2 for m in group] for group in (truths, meshes)]
    apart = cdist(*middles)
    pairs = zip(*linear_sum_assignment(np.minimum(apart, MATCH_WITHIN)), strict=True)
    return {int(true): int(found) for true, found in pairs if apart[true, found] < MATCH_WITHIN}
