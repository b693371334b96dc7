"""The three kinds of shape. Renderer, fitting and graph know only the protocol."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.field import Field, skin
from objslam.geometry.swept import body_points
from objslam.shapes.prior import ShapePrior

OTHER = "other"
MAX_CODE = 4.0
SYMMETRY_TOLERANCE = 0.002


class Shape(Protocol):
    @property
    def category(self) -> str: ...
    @property
    def field(self) -> Field: ...
    @property
    def variables(self) -> Array:
        """What is optimised beside the pose. The first three, if it has any, are log scales along the axes."""

    @property
    def outer_points(self) -> Array:
        """Enough of its surface to find what would touch a plane first."""

    def with_variables(self, variables: Array) -> Self: ...
    def prior_rows(self) -> Array:
        """A whitened Jacobian by the variables, with the residual as its last column."""

    def described(self) -> dict[str, Any]:
        """The fields of a `MapObject` that only this kind has."""


@dataclass(frozen=True, eq=False)
class CodedShape:
    """Its origin is the centre of its base, z is its axis and a handle points along x."""

    prior: ShapePrior
    category: str
    variables: Array  # log scales, then the code
    with_handle: bool = False

    @cached_property
    def field(self) -> Field:
        return self.prior.field(self.category, self.variables, self.with_handle)

    @property
    def outer_points(self) -> Array:
        return body_points(self.field)

    @property
    def lacks_handle(self) -> bool:
        """It could have a handle, but none has been found."""
        return not self.with_handle and self.prior.can_have_handle(self.category)

    def with_variables(self, variables: Array) -> Self:
        return replace(self, variables=np.concatenate([variables[:3], variables[3:].clip(-MAX_CODE, MAX_CODE)]))

    def prior_rows(self) -> Array:
        mean, whitener = self.prior.gaussian(self.category)
        return np.column_stack([whitener, whitener @ (self.variables - mean)])

    def described(self) -> dict[str, Any]:
        profile, symmetry = self.field.profile, "none"
        if not self.with_handle and np.abs(profile[1]).max() <= SYMMETRY_TOLERANCE:
            ovality = np.abs(profile[0] * np.log(self.field.stretch) + profile[2]) + np.abs(profile[3])
            symmetry = "half-turn" if ovality.max() > SYMMETRY_TOLERANCE else "axial"
        return {"code": self.variables[3:], "scale": np.exp(self.variables[:3]), "symmetry": symmetry}


@dataclass(frozen=True, eq=False)
class _RigidShape:
    category: str
    field: Field
    variables = np.empty(0)

    @cached_property
    def outer_points(self) -> Array:
        return skin(self.field)[0]

    def with_variables(self, variables: Array) -> Self:
        return self

    def prior_rows(self) -> Array:
        return np.empty((0, 1))

    def described(self) -> dict[str, Any]:
        return {}


class Likeness(NamedTuple):
    """A category's shape that an object partly has."""

    field: Field
    T_field_frame: Array

    def within(self, T_frame_other: Array) -> "Likeness":
        return Likeness(self.field, self.T_field_frame @ T_frame_other)


@dataclass(frozen=True, eq=False)
class CompletedShape(_RigidShape):
    """Made of the measurements themselves, so it cannot vouch for the cameras. Its base is at z = 0."""

    doubt: Field | None = None  # the error that the network expects of each node
    likeness: Likeness | None = None  # placed in its own frame
    is_box: bool = False

    def described(self) -> dict[str, Any]:
        return {"doubt": self.doubt}


@dataclass(frozen=True, eq=False)
class MeshShape(_RigidShape):
    """One of the user's meshes. Its frame is centred on it, which keeps the steps well scaled."""

    name: str
    origin: Array  # the mesh's own, in this frame
    symmetries: Array  # in the mesh's frame

    def with_origin(self, origin: Array) -> Self:
        return replace(self, field=self.field._replace(bounds=self.field.bounds - origin), origin=self.origin - origin)

    def described(self) -> dict[str, Any]:
        return {"model": self.name, "symmetries": self.symmetries}


def lacks_handle(shape: Shape) -> bool:
    return isinstance(shape, CodedShape) and shape.lacks_handle
