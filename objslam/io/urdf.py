"""Users' URDF files."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import trimesh

from objslam.core.mesh_files import SUFFIXES, read_parts
from objslam.errors import InputError, missing_extra
from objslam.geometry.meshing import Mesh
from objslam.geometry.rasteriser import merge
from objslam.geometry.transforms import apply

if TYPE_CHECKING:
    from yourdfpy import URDF, Geometry

MAX_BYTES = 10_000_000


def _mesh_path(urdf: Path, name: str) -> Path:
    """A `package://` is looked for in the folders around the file, since ROS may not be there to say where it is."""
    if not name.startswith("package://"):
        places = [urdf.parent / name.removeprefix("file://")]
    else:
        package, _, rest = name.removeprefix("package://").partition("/")
        places = [place for folder in urdf.resolve().parents for place in (folder / package / rest, folder / rest)]
    if (found := next(filter(Path.is_file, places), None)) is None:
        raise InputError(f"{urdf}: its mesh {name} is missing; keep the file in its package, or correct the path")
    return found


def read_urdf(path: Path) -> "URDF":
    """Its kinematics. `link_mesh` reads the meshes that are needed."""
    with missing_extra("robot", "reading a URDF"):
        from yourdfpy import URDF

    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: no such file, or over {MAX_BYTES // 10**6} MB; name a URDF")
    if b"<xacro:" in path.read_bytes():
        raise InputError(f"{path}: still has xacro's macros; expand it with `xacro {path.name} > robot.urdf`")
    try:
        robot = URDF.load(str(path), load_meshes=False, filename_handler=lambda fname: fname)
    except Exception as error:  # the parser raises whatever it runs into
        raise InputError(f"{path}: not a readable URDF ({error!r}); check it with check_urdf") from error
    if not robot.robot.links:
        raise InputError(f"{path}: has no links; name a URDF")
    return robot


def _solids(path: Path, geometry: "Geometry") -> list[trimesh.Trimesh]:
    if geometry.mesh:
        scale = 1.0 if geometry.mesh.scale is None else geometry.mesh.scale
        parts = read_parts(_mesh_path(path, geometry.mesh.filename), (*SUFFIXES, ".dae"))
        return [(part.convert_units("meters") if part.units else part).apply_scale(scale) for part in parts]
    if geometry.box:
        return [trimesh.creation.box(geometry.box.size)]
    if geometry.cylinder:
        return [trimesh.creation.cylinder(geometry.cylinder.radius, geometry.cylinder.length)]
    return [trimesh.creation.icosphere(2, geometry.sphere.radius)] if geometry.sphere else []


def link_mesh(path: Path, robot: "URDF", name: str, visual: bool = False) -> Mesh | None:
    """In the link's frame: its collision shapes or its visual ones, or failing those the others."""
    link = robot.link_map[name]
    parts = [
        Mesh(apply(np.eye(4) if shape.origin is None else shape.origin, solid.vertices), solid.faces)
        for shape in (visual and link.visuals) or link.collisions or link.visuals
        for solid in _solids(path, shape.geometry)
    ]
    return merge(parts)[0] if parts else None
