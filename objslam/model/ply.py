"""Meshes as PLY files."""

from pathlib import Path

import numpy as np
import trimesh

from objslam.geometry.meshing import Mesh


def write_ply(path: Path, mesh: Mesh) -> None:
    trimesh.Trimesh(mesh.vertices, mesh.faces, process=False).export(path)


def read_ply(path: Path) -> Mesh:
    loaded = trimesh.load_mesh(path, process=False)
    return Mesh(np.array(loaded.vertices), np.array(loaded.faces, np.int32))
