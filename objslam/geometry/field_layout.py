"""What a field is made of, as kernels see it."""

from typing import NamedTuple

from objslam.geometry.arrays import Array


class Field(NamedTuple):
    bounds: Array  # (2, 3)
    grid: Array  # float32, with its corners on the bounds; empty for a swept field, or a box of the bounds
    profile: Array  # float32 (PROFILE_ROWS, nodes), from the centre of the base outwards and up
    handle: Array  # float32 (HANDLE_ROWS, nodes); no nodes without a handle
    solid: bool
    stretch: float  # the swept shape is this much wider along x and narrower along y
    jacobian: Array  # float32: of profile, handle and log stretch, flattened in that order, by the shape's variables

    def frozen(self) -> "Field":
        """The same shape without variables, which is cheaper to render."""
        return self._replace(jacobian=self.jacobian[:, :0].copy())
