"""Onboarding: all that the search needs of a mesh, computed once and cached."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist

from objslam.config import UNITS
from objslam.core.mesh_files import mesh_files, read_mesh
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.cache import cached
from objslam.geometry.exterior import directions, distance_field, exterior, voxel_size
from objslam.geometry.field import Field, grid_field
from objslam.geometry.painted import Painted
from objslam.geometry.transforms import about_z, rigid
from objslam.perception.pose.symmetry import SYMMETRIC, lookalike_turns
from objslam.perception.pose.views import View, principal_frame, template_views

CACHE_VERSION = b"1"
ROLLS = 12
SMALLEST, LARGEST = 0.005, 2.5  # diameters that a wrist camera could be looking for


@dataclass(frozen=True, eq=False)
class Model:
    """Its own frame has the mesh's axes, and its origin in the middle of the mesh's box. Lengths are in metres."""

    name: str
    unit: float  # that the file was read with
    centre: Array  # in the mesh's frame
    diameter: float
    grid: Array
    bounds: Array
    colour_grid: Array  # uint8, on the same corners; empty for a mesh of one colour
    points: Array  # spread over the outside, in random order
    starts: Array  # the rotation grid, as `T_object_view`
    turns: Array  # the motions that leave its shape much the same, the identity first
    turn_errors: Array  # how far each moves the surface, in diameters
    T_object_principal: Array
    templates: View
    T_object_templates: Array

    @cached_property
    def field(self) -> Field:
        return grid_field(self.grid, self.bounds)

    @property
    def symmetries(self) -> Array:
        """Of its shape, in the mesh's frame. A continuous one is sampled."""
        return rigid(None, self.centre) @ self.turns[self.turn_errors < SYMMETRIC] @ rigid(None, -self.centre)

    def wrong_size(self, expected: float) -> InputError:
        """The error that names the unit which would bring it nearest to that size."""
        likely = min(UNITS, key=lambda name: abs(np.log(self.diameter / self.unit * UNITS[name] / expected)))
        return _wrong_unit(self.name, self.diameter, self.unit, f"what is seen is {expected:.3g} m", likely)


def _wrong_unit(name: object, diameter: float, unit: float, against: str, likely: str) -> InputError:
    factor = unit / UNITS[likely]
    guess = f"it is probably {max(factor, 1 / factor):.4g} times too {'large' if factor > 1 else 'small'}"
    cure = f"{guess}, so try --mesh-unit {likely}" if factor != 1 else "check the mesh's scale"
    return InputError(f"{name}: the mesh is {diameter:.3g} m across, but {against}; {cure}")


def onboard(painted: Painted, name: str = "", unit: float = 1.0) -> Model:
    """`painted` is in metres already."""
    vertices = painted.mesh.vertices
    centre = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    painted = painted.moved(rigid(None, -centre))
    diameter = float(pdist(vertices[[(vertices @ each).argmax() for each in directions(100)]]).max())
    if not SMALLEST < diameter < LARGEST:
        likely = min(("m", "mm"), key=lambda each: abs(np.log(diameter / unit * UNITS[each] / 0.15)))
        raise _wrong_unit(name, diameter, unit, f"objects are {SMALLEST:g} to {LARGEST:g} m", likely)
    surface, T_camera_object, middles = exterior(painted)
    field, sample = distance_field(surface, voxel_size(vertices))
    colour_grid = surface.colours.clip(0, 255).astype(np.uint8)[sample]
    rolls = np.array([about_z(2 * np.pi * step / ROLLS) for step in range(ROLLS)])
    starts = np.concatenate([rigid(T[:3, :3].T, at) @ rolls for T, at in zip(T_camera_object, middles, strict=True)])
    order = np.random.default_rng(0).permutation(len(surface.points))[:2000]
    points, T_object_principal = surface.points[order], principal_frame(surface.points)
    return Model(
        name,
        unit,
        centre,
        diameter,
        field.grid,
        field.bounds,
        colour_grid if np.ptp(painted.colours, axis=0).max() > 1 else colour_grid[:0],
        points,
        starts,
        *lookalike_turns(field, points, surface.normals[order], starts, diameter),
        T_object_principal,
        *template_views(*painted, T_object_principal[:3, 3], diameter),
    )


def load_model(path: Path | str, unit: float = 1.0) -> Model:
    """Onboard a mesh file whose lengths are `unit` metres each. The cache goes by its geometry and colours."""
    path = Path(path)
    painted = read_mesh(path, unit)
    digest = hashlib.sha256(b"".join([CACHE_VERSION, *(each.tobytes() for each in (*painted.mesh, painted.colours))]))

    def compute() -> dict[str, Array]:
        model = onboard(painted, path.stem, unit)
        arrays = {name: x for name, x in vars(model).items() if isinstance(x, np.ndarray)}
        return arrays | model.templates._asdict() | {"diameter": np.array([model.diameter])}

    arrays = cached("models", digest.hexdigest(), compute)
    templates, diameter = View(*(arrays.pop(name) for name in View._fields)), arrays.pop("diameter").item()
    return Model(path.stem, unit, diameter=diameter, templates=templates, **arrays)


def model_files(folder: Path) -> list[Path]:
    """The meshes in a folder, or the objects of a run."""
    paths = mesh_files(folder / "objects" if (folder / "map.json").exists() else folder)
    if not paths:
        raise InputError(f"{folder}: holds no meshes; name a folder of OBJ, PLY, STL, GLB or OFF files, or a run")
    by_name: dict[str, Path] = {}
    for path in paths:
        if by_name.setdefault(path.stem, path) != path:
            raise InputError(f"{path}: {by_name[path.stem]} has the same name; a model goes by its name, so rename one")
    return paths
