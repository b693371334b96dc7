"""Surfaces as PLY files, with colours and the vertex properties `origin` and `sigma`."""

from pathlib import Path

import numpy as np
import trimesh

from objslam.core.files import replace_bytes
from objslam.core.surface import Surface
from objslam.geometry.meshing import Mesh


def write_ply(path: Path, surface: Surface) -> None:
    properties = {"origin": surface.origin.astype(np.uint8), "sigma": surface.sigma.astype(np.float32)}
    mesh = trimesh.Trimesh(*surface.mesh, vertex_colors=surface.colours, vertex_attributes=properties, process=False)
    replace_bytes(path, mesh.export(file_type="ply"))


def read_ply(path: Path) -> Surface:
    loaded = trimesh.load_mesh(path, process=False)
    vertices = loaded.metadata["_ply_raw"]["vertex"]["data"]
    mesh = Mesh(np.array(loaded.vertices), np.array(loaded.faces, np.int32))
    colours = np.array(loaded.visual.vertex_colors[:, :3]) if loaded.visual.kind == "vertex" else None
    return Surface(mesh, np.array(vertices["origin"]), np.array(vertices["sigma"], float), colours)
