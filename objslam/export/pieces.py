"""Convex pieces, which are all that a physics engine collides."""

import hashlib
from importlib.metadata import version

import numpy as np
import trimesh

from objslam.cache import cached
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh

FACES, TOLERANCE = 2000, 0.0035
SEARCH = {"resolution": 600, "mcts_nodes": 8, "mcts_iterations": 20, "mcts_max_depth": 2, "seed": 0}
SLIVER = 1e-9  # cubic metres: engines refuse a piece with no volume


def decimated(mesh: Mesh, faces: int) -> Mesh:
    """Still closed, if need be with more faces."""
    import fast_simplification

    while faces < len(mesh.faces):
        vertices, triangles = fast_simplification.simplify(*mesh, target_count=faces)
        if trimesh.Trimesh(vertices, triangles, process=False).is_watertight:
            return Mesh(vertices, triangles.astype(np.int32))
        faces = int(1.25 * faces)
    return mesh


def _hull(points: Array) -> trimesh.Trimesh:
    return trimesh.convex.convex_hull(points)


def _decomposed(mesh: Mesh) -> dict[str, Array]:
    import coacd

    coacd.set_log_level("off")
    coarse = coacd.Mesh(*decimated(mesh, FACES))
    found = coacd.run_coacd(coarse, TOLERANCE, real_metric=True, preprocess_mode="off", merge=False, **SEARCH)
    return {f"{index:04d}": vertices for index, (vertices, _) in enumerate(found)}


def convex_pieces(mesh: Mesh) -> list[Mesh]:
    """Of a closed mesh, each within about TOLERANCE of it. They are cached, so that other formats cost nothing."""
    settings = repr((FACES, TOLERANCE, SEARCH, version("coacd"))).encode()
    key = hashlib.sha256(settings + mesh.vertices.astype(np.float32).tobytes() + mesh.faces.tobytes()).hexdigest()
    corners = cached("pieces", key, lambda: _decomposed(mesh))
    with np.errstate(divide="ignore", invalid="ignore"):
        hulls = [hull for name in sorted(corners) if (hull := _hull(corners[name])).volume > SLIVER]
    return [Mesh(np.array(hull.vertices), np.array(hull.faces, np.int32)) for hull in hulls]
