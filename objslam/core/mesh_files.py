"""Users' mesh files."""

import logging
from pathlib import Path

import numpy as np
import trimesh

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.painted import PLAIN, Painted, simplified
from objslam.geometry.rasteriser import merge

SUFFIXES = (".obj", ".ply", ".stl", ".glb", ".off")
MAX_BYTES, MAX_FACES, DETAILED = 500_000_000, 5_000_000, 60_000
TEXELS_ACROSS = 100
logging.getLogger("trimesh").setLevel(logging.ERROR)


def mesh_files(folder: Path) -> list[Path]:
    """All below the folder, but for hidden ones."""
    paths = (path for path in sorted(folder.rglob("*")) if path.suffix.lower() in SUFFIXES and path.is_file())
    return [path for path in paths if not any(part.startswith(".") for part in path.relative_to(folder).parts)]


def read_parts(path: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[trimesh.Trimesh]:
    """Each with its own material, in the file's frame and unit."""
    if path.suffix.lower() not in suffixes or not path.is_file():
        raise InputError(f"{path}: no such mesh; name a file that ends in one of {', '.join(suffixes)}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is over {MAX_BYTES // 10**6} MB; decimate it")
    try:
        parts = [each for each in trimesh.load_scene(path, process=False).dump() if len(getattr(each, "faces", ()))]
        sound = all(np.isfinite(each.triangles).all() for each in parts) and sum(each.area for each in parts) > 0
    except Exception as error:  # trimesh's readers raise whatever their parsing runs into
        raise InputError(f"{path}: not a readable mesh ({error}); export it again") from error
    if not sound:
        raise InputError(f"{path}: holds no sound triangles; export it as a surface, not as points")
    if sum(len(each.faces) for each in parts) > MAX_FACES:
        raise InputError(f"{path}: has over {MAX_FACES:,} faces; decimate it")
    return parts


def simple_material(part: trimesh.Trimesh) -> trimesh.visual.material.SimpleMaterial:
    """A textured part's colour and image, whichever kind of material its file gave it."""
    material = part.visual.material
    return material.to_simple() if hasattr(material, "to_simple") else material


def _painted(part: trimesh.Trimesh, size: float) -> tuple[Mesh, Array]:
    """A texture goes onto vertices that are close enough together to hold it."""
    vertices, faces, visual = np.array(part.vertices), np.array(part.faces), part.visual
    colours = np.full(3, PLAIN)
    if visual.kind == "texture":
        material = simple_material(part)
        colours = material.main_color[:3]
        if visual.uv is not None and material.image is not None and min(material.image.size) > 2:
            # The texture coordinates ride along as two more axes, too short to affect the splitting.
            places = np.hstack([vertices, 1e-6 * size * visual.uv])
            while len(faces) < 3 * DETAILED and len(long := _long_faces(places, faces, size / TEXELS_ACROSS)):
                places, faces = trimesh.remesh.subdivide(places, faces, long)
            vertices, uv = places[:, :3], places[:, 3:] / (1e-6 * size)
            colours = trimesh.visual.color.uv_to_color(uv, material.image.convert("RGB"))[:, :3]
    elif visual.kind == "face":
        vertices, faces = vertices[faces.ravel()], np.arange(faces.size).reshape(-1, 3)
        colours = np.repeat(visual.face_colors[:, :3], 3, axis=0)
    elif visual.kind == "vertex":
        colours = visual.vertex_colors[:, :3]
    used, faces = np.unique(faces, return_inverse=True)
    return Mesh(vertices[used], faces.reshape(-1, 3)), np.broadcast_to(colours, vertices.shape)[used]


def _long_faces(vertices: Array, faces: Array, longest: float) -> Array:
    edges = vertices[faces] - vertices[np.roll(faces, 1, axis=1)]
    return np.flatnonzero(np.linalg.norm(edges, axis=2).max(axis=1) > longest)


def painted_of(parts: list[trimesh.Trimesh]) -> Painted:
    size = float(np.linalg.norm(np.ptp(np.vstack([each.bounds for each in parts]), axis=0)))
    meshes, colours = zip(*(_painted(each, size) for each in parts), strict=True)
    whole = Painted(merge(list(meshes))[0], np.vstack(colours).astype(np.float32))
    return simplified(whole, size / 250) if len(whole.mesh.faces) > DETAILED else whole


def read_mesh(path: Path, unit: float = 1.0) -> Painted:
    """`unit` is the metres in one of the file's units."""
    return painted_of(read_parts(path)).moved(np.diag([unit, unit, unit, 1]))
