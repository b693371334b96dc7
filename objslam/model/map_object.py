"""An object in the map."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from objslam.geometry.arrays import Array
from objslam.geometry.field import Field, distances
from objslam.geometry.meshing import Mesh, mesh_field
from objslam.geometry.transforms import apply, invert

Handle = Literal["seen", "guessed", "none"]
Symmetry = Literal["axial", "half-turn", "none"]


@dataclass(frozen=True, eq=False)
class MapObject:
    """Its frame has the centre of the base at the origin, z along the axis and a handle along x."""

    id: int
    category: str
    T_world_object: Array
    field: Field
    code: Array | None = None
    scale: Array | None = None  # the body's width, depth and height
    handle: Handle = "none"
    symmetry: Symmetry = "none"  # about z
    views: int = 0
    misfit: float = 0.0  # the share of what was seen that the shape contradicts
    stored_mesh: Mesh | None = None

    @cached_property
    def mesh(self) -> Mesh:
        """One watertight piece in the object's frame, in metres."""
        return self.stored_mesh or mesh_field(self.field)

    @property
    def world_mesh(self) -> Mesh:
        return Mesh(apply(self.T_world_object, self.mesh.vertices), self.mesh.faces)

    def distance(self, points_world: Array) -> Array:
        """The signed distance of (n, 3) points, negative inside."""
        return distances(self.field, apply(invert(self.T_world_object), points_world))[0]
