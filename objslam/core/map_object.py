"""An object in the map."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from objslam.core.motion import Motion
from objslam.core.paint import Paint
from objslam.core.surface import Coverage, Surface
from objslam.core.uncertainty import GUESSED_HANDLE_SIGMA, HANDLE_CUE, KNOWN_SIGMA, certainty, deviations
from objslam.geometry.arrays import Array
from objslam.geometry.correction import Correction
from objslam.geometry.field import Field, nearest, skin, values
from objslam.geometry.meshing import Mesh, mesh_field, overshoot, smoothed, unit
from objslam.geometry.planes import heights
from objslam.geometry.transforms import apply, invert

MARGIN = 0.02
Handle = Literal["seen", "guessed", "none"]
# Upright on a support, upright on something else, or any way up.
Stance = Literal["resting", "raised", "free"]
Symmetry = Literal["axial", "half-turn", "none"]


@dataclass(frozen=True, eq=False)
class MapObject:
    """Its frame has the base's centre at the origin, z along the axis and a handle along x; or it is its model's."""

    id: int
    category: str
    T_world_object: Array
    field: Field  # the base: decoded from the code, a user's mesh, or completed by the network
    correction: Correction | None = None
    floor: Array | None = None  # the plane that it rests on, in its own frame
    code: Array | None = None
    scale: Array | None = None  # the body's width, depth and height
    handle: Handle = "none"
    symmetry: Symmetry = "none"  # about z
    stance: Stance = "resting"
    views: int = 0
    presses: int = 0
    misfit: float = 0.0  # the share of what was seen that the base contradicts
    earlier_views: dict[int, Array] | None = None  # T_object_camera of the keyframes from before it was moved
    coverage: Coverage | None = None
    paint: Paint | None = None
    stored_surface: Surface | None = None
    model: str | None = None  # the name of the user's mesh that it is
    symmetries: Array | None = None  # of that mesh: the motions in its frame that leave its shape the same
    label: str | None = None  # what the user's masks called it
    colour: tuple[int, ...] | None = None  # the median RGB of what was seen
    portraits: tuple[Array, ...] = ()  # RGBA crops of its best views
    motion: Motion = "at rest"
    rests_on: tuple[int, ...] = ()  # ids, with 0 for the background
    carries: tuple[int, ...] = ()
    support: int | None = None  # the index in the map's supports of the one that it rests on
    cut: Field | None = None  # positive where the base has to give way to a neighbour or the background
    doubt: Field | None = None  # for a completed shape, the error that is expected of its distances
    keyframes: frozenset[int] = frozenset()  # that show it, while it is being mapped

    @property
    def name(self) -> str:
        return self.model or (self.label if self.label and self.category == "other" else self.category)

    @cached_property
    def box(self) -> Array:
        """The least and greatest corner in the world of a box around it, with a margin."""
        T, (low, high) = self.T_world_object, self.field.bounds
        return apply(T, (low + high) / 2) + np.outer([-1, 1], np.abs(T[:3, :3]) @ (high - low) / 2 + MARGIN)

    @cached_property
    def skin(self) -> tuple[Array, Array]:
        """Points spread over it, in the world, and their normals."""
        points, normals = self.trimmed(*skin(self.field))
        return apply(self.T_world_object, points), normals @ self.T_world_object[:3, :3].T

    def trimmed(self, points: Array, normals: Array) -> tuple[Array, Array]:
        """Points of the base and their normals, in its own frame, once it has given way to what is around it."""
        if self.cut is not None:
            excess = overshoot(self.cut, points)
            points, normals = points - excess, np.where(excess.any(axis=1, keepdims=True), unit(excess), normals)
        if self.floor is not None:
            points = points - np.minimum(heights(self.floor, points), 0)[:, None] * self.floor[:3]
        return points, normals

    @property
    def surface(self) -> Surface:
        """Meshed on first use. Copies made afterwards share it."""
        if (surface := self.stored_surface) is None:
            mesh, origin, cues = self.meshed()
            sigma = deviations(cues, origin, self.code is not None)
            if self.model is not None:
                sigma[:] = KNOWN_SIGMA
            if self.handle == "guessed":
                sigma[cues[:, HANDLE_CUE] > 0] = GUESSED_HANDLE_SIGMA
            surface = Surface(mesh, origin, sigma, None if self.paint is None else self.paint.spread(mesh))
            object.__setattr__(self, "stored_surface", surface)
        return surface

    def meshed(self) -> tuple[Mesh, Array, Array]:
        """The corrected mesh, and for each vertex its origin and the cues to its error."""
        base = mesh_field(self.field, cut=self.cut)
        _, normals, walls = nearest(self.field, base.vertices)
        offsets, on_handle = np.zeros(len(walls)), np.zeros(len(walls), bool)
        if self.correction is not None:
            offsets = self.correction.offsets(base.vertices, normals, walls)
        # Smoothing keeps the two sides of a crease from crossing as they move.
        vertices = base.vertices + smoothed(base, offsets[:, None] * normals, 2)
        if self.cut is not None:
            vertices -= 0.9 * overshoot(self.cut, vertices)
        if self.floor is not None:
            vertices -= 0.99 * np.minimum(heights(self.floor, vertices), 0)[:, None] * self.floor[:3]
        if self.handle != "none":
            body = self.field._replace(handle=self.field.handle[:, :0].copy())
            on_handle = nearest(body, base.vertices).distance > 0.001
        return Mesh(vertices, base.faces), *certainty(base, offsets, on_handle, self.floor, self.coverage, self.doubt)

    @property
    def mesh(self) -> Mesh:
        """One watertight piece in the object's frame, in metres."""
        return self.surface.mesh

    @property
    def world_mesh(self) -> Mesh:
        return Mesh(apply(self.T_world_object, self.mesh.vertices), self.mesh.faces)

    def base_distance(self, points_world: Array) -> Array:
        """A quick stand-in for `distance`, without the correction or the cut."""
        return values(self.field, apply(invert(self.T_world_object), points_world))

    def distance(self, points_world: Array) -> Array:
        """The signed distance of (n, 3) points, negative inside. Exact at the surface, approximate far from it."""
        points = apply(invert(self.T_world_object), np.asarray(points_world, float).reshape(-1, 3))
        distance, normals, walls = nearest(self.field, points)
        if self.correction is not None:
            # A wall may have moved past the point, so both of its sides are asked.
            feet = points - distance[:, None] * normals
            far_side = (
                -distance - 2 * walls - self.correction.offsets(feet - 2 * walls[:, None] * normals, -normals, walls)
            )
            distance = distance - self.correction.offsets(feet, normals, walls)
            distance = np.where(walls > 0, np.maximum(distance, far_side), distance)
        if self.cut is not None:
            distance = np.maximum(distance, values(self.cut, points.clip(*self.cut.bounds)))
        return distance if self.floor is None else np.maximum(distance, -heights(self.floor, points))
