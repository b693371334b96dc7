"""Convex pieces, which are all that a physics engine collides."""

import heapq
from itertools import count

import numpy as np
from scipy.spatial import ConvexHull, KDTree

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh, face_normals, unit
from objslam.io.export.hulls import Hull, hull_of

SAMPLES, TOLERANCE, MOST_PIECES = 10_000, 0.0025, 48
PROBES, TRIAL_POINTS = 200, 160
CORNERS = 64  # directions in which a piece keeps its farthest point


def _spread_ways(number: int) -> Array:
    z, turn = 1 - (2 * np.arange(number) + 1) / number, np.pi * (3 - 5**0.5) * np.arange(number)
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z])


FAN = _spread_ways(CORNERS)


def _axes(points: Array) -> tuple[Array, Array]:
    """The spreads along the principal axes, and those as rows."""
    offsets = points - points.mean(axis=0)
    variances, axes = np.linalg.eigh(offsets.T @ offsets / len(points))
    return np.sqrt(variances.clip(1e-8)), axes.T


def _outline(points: Array) -> Hull | None:
    """A hull of few corners: the farthest points in a fan of directions, then those that this left farthest out."""
    if len(points) < 4:
        return None
    spreads, axes = _axes(points)
    corners = np.unique((FAN / spreads @ axes @ points.T).argmax(axis=1))
    if (hull := hull_of(points[corners])) is None:
        return None
    beyond = hull.planes[:, :3] @ points.T + hull.planes[:, 3:]
    missed = beyond.argmax(axis=1)[beyond.max(axis=1) > TOLERANCE / 2]
    return hull_of(points[np.union1d(corners, missed)]) if len(missed) else hull


def _on_faces(mesh: Mesh, number: int) -> tuple[Array, Array]:
    """Points spread by area, the same each time, and their normals."""
    rng, normals = np.random.default_rng(0), face_normals(mesh)
    areas = np.linalg.norm(normals, axis=1).cumsum()
    faces = np.searchsorted(areas, (rng.permutation(number) + 0.5) * areas[-1] / number)
    corners = mesh.vertices[mesh.faces[faces]]
    return np.einsum("nc,nck->nk", rng.dirichlet(np.ones(3), number), corners), unit(normals[faces])


class _Solid:
    def __init__(self, mesh: Mesh) -> None:
        self._surface, self._normals = _on_faces(mesh, SAMPLES)
        self._tree = KDTree(self._surface, compact_nodes=False, balanced_tree=False)
        self.spacing = np.sqrt(np.linalg.norm(face_normals(mesh), axis=1).sum() / 2 / SAMPLES)
        within = np.random.default_rng(0).uniform(mesh.vertices.min(axis=0), mesh.vertices.max(axis=0), (1000, 3))
        rise, _, apart = self.over(within)
        self.points = np.vstack([self._surface, within[rise < -np.maximum(0.9 * apart, self.spacing)]])

    def over(self, points: Array) -> tuple[Array, Array, Array]:
        """The height over the nearest sample of the surface, its normal, and the distance to it."""
        apart, near = self._tree.query(points, eps=0.1)
        return ((points - self._surface[near]) * self._normals[near]).sum(axis=1), self._normals[near], apart

    def halves(self, points: Array, hull: Hull, worst: Array, normal: Array) -> list[Array]:
        """Cut through the place that bulges most, or the middle, in whichever way leaves the least in their hulls."""
        axes, some = _axes(hull.mesh.vertices)[1], points[:: len(points) // TRIAL_POINTS + 1]
        across = unit(np.cross(normal, axes))
        foot = self._surface[self._tree.query(worst)[1]]
        cuts = [(way, worst) for way in (*axes, *across[1:])] + [(normal, foot), (axes[2], some.mean(axis=0))]

        def left(cut: tuple[Array, Array]) -> float:
            above = (some - cut[1]) @ cut[0] > 0
            if min(above.sum(), (~above).sum()) < max(5, len(some) // 12):
                return np.inf
            return float(sum(ConvexHull(some[side], qhull_options="QJ").volume for side in (above, ~above)))

        way, place = min(cuts[::-1], key=left)
        rise = (points - place) @ way
        # Points beside the cut are put on it for both sides, so that no crack opens.
        seam = (points - rise[:, None] * way)[np.abs(rise) < self.spacing / 2]
        return [np.vstack([points[side], seam]) for side in (rise > self.spacing / 2, rise < -self.spacing / 2)]


def convex_hulls(mesh: Mesh) -> list[Hull]:
    """Of a closed mesh. The piece that bulges most is halved, until none does or there are many."""
    solid, order = _Solid(mesh), count()
    pieces: list[tuple[float, int, Array, Hull, Array, Array]] = []

    def add(points: Array) -> None:
        if hull := _outline(points):
            probes = _on_faces(hull.mesh, PROBES)[0]
            rise, normals, _ = solid.over(probes)
            worst = rise.argmax()
            heapq.heappush(pieces, (-rise[worst], next(order), points, hull, probes[worst], normals[worst]))

    add(solid.points)
    for _ in range(MOST_PIECES - 1):
        if not pieces or -pieces[0][0] < TOLERANCE:
            break
        for half in solid.halves(*heapq.heappop(pieces)[2:]):
            add(half)
    return [piece[3] for piece in pieces]


def convex_pieces(mesh: Mesh) -> list[Mesh]:
    return [hull.mesh for hull in convex_hulls(mesh)]
