"""Convex pieces, which are all that a physics engine collides."""

import hashlib
import threading
from importlib.metadata import version

import numpy as np
import trimesh

from objslam.geometry.arrays import Array
from objslam.geometry.cache import cached
from objslam.geometry.meshing import Mesh

FACES, TOLERANCE = 2000, 0.0035
SEARCH = {"resolution": 600, "mcts_nodes": 8, "mcts_iterations": 20, "mcts_max_depth": 2, "seed": 0}
_ONE_AT_A_TIME = threading.Lock()  # the decimator keeps its mesh in a global, and CoACD its logger
SLIVER = 1e-9  # cubic metres: engines refuse a piece with no volume


def decimated(mesh: Mesh, faces: int) -> Mesh:
    """Still closed, if need be with more faces. The library's thresholds suit millimetres."""
    import fast_simplification

    while faces < len(mesh.faces):
        with _ONE_AT_A_TIME:
            vertices, triangles = fast_simplification.simplify(1000 * mesh.vertices, mesh.faces, target_count=faces)
        if trimesh.Trimesh(vertices, triangles, process=False).is_watertight:
            return Mesh(vertices / 1000, triangles.astype(np.int32))
        faces = int(1.25 * faces)
    return mesh


def convex_hull(points: Array) -> Mesh | None:
    """None for a sliver."""
    if len(points) < 4:
        return None
    with np.errstate(divide="ignore", invalid="ignore"):
        hull = trimesh.convex.convex_hull(points)
        return Mesh(np.array(hull.vertices), np.array(hull.faces, np.int32)) if hull.volume > SLIVER else None


def _decomposed(mesh: Mesh) -> dict[str, Array]:
    import coacd

    with _ONE_AT_A_TIME:
        coacd.set_log_level("off")
    coarse = coacd.Mesh(*decimated(mesh, FACES))
    size = float(np.linalg.norm(np.ptp(mesh.vertices, axis=0)))
    tolerance = max(TOLERANCE, 0.04 * (size - 0.17))  # a large, rough hull would take minutes
    found = coacd.run_coacd(coarse, tolerance, real_metric=True, preprocess_mode="off", merge=False, **SEARCH)
    return {f"{index:04d}": vertices for index, (vertices, _) in enumerate(found)}


def convex_pieces(mesh: Mesh) -> list[Mesh]:
    """Of a closed mesh. They are cached, so that other formats cost nothing."""
    settings = repr((FACES, TOLERANCE, SEARCH, version("coacd"))).encode()
    key = hashlib.sha256(settings + mesh.vertices.astype(np.float32).tobytes() + mesh.faces.tobytes()).hexdigest()
    corners = cached("pieces", key, lambda: _decomposed(mesh))
    return [hull for name in sorted(corners) if (hull := convex_hull(corners[name]))]
