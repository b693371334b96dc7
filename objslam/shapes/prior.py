"""The class-conditional shape prior: from a category, a 16-d code and three scales to a distance field."""

import json
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field
from objslam.shapes.outline import CODE_SIZE, OUTLINE_SIZE, SHAPE_SIZE, field_of

SHIPPED = Path(__file__).parents[1] / "weights" / "shape_prior.safetensors"


class ShapePrior:
    """A linear map per category plus a shared two-layer network, with the Jacobian carried through both.

    A `shape` is the vector that the graph optimises: log width, log depth, log height, then the code.
    """

    def __init__(self, path: Path) -> None:
        try:
            with safe_open(path, "np") as file:
                self._traits: dict[str, dict[str, bool]] = json.loads(file.metadata()["categories"])
                self._weights = {name: file.get_tensor(name).astype(float) for name in file.keys()}  # noqa: SIM118
        except (OSError, SafetensorError, KeyError, TypeError) as error:
            raise InputError(f"{path}: not a shape prior; name a file from `objslam train shape-prior`") from error
        self.categories = tuple(self._traits)

    def can_have_handle(self, category: str) -> bool:
        return self._traits[category]["handle"]

    def can_be_flat(self, category: str) -> bool:
        """Whether width and depth often differ, so that the heading has to be searched for."""
        whitener = self.gaussian(category)[1]
        return bool(
            np.linalg.norm(np.linalg.solve(whitener.T, np.eye(len(whitener))[0] - np.eye(len(whitener))[1])) > 0.15
        )

    def field(self, category: str, shape: Array, with_handle: bool = False) -> Field:
        w, c, code = self._weights, self.categories.index(category), shape[3:]
        first = np.tanh(w["first"] @ code + w["embedding"][c])
        second = np.tanh(w["second"] @ first + w["second_bias"])
        slope = (1 - second**2)[:, None] * (w["second"] @ ((1 - first**2)[:, None] * w["first"]))
        outline = np.zeros((OUTLINE_SIZE, 1 + SHAPE_SIZE))
        outline[:, 0] = w["mean"][c] + w["linear"][c] @ code + w["head"][c] @ second
        outline[:, -CODE_SIZE:] = w["linear"][c] + w["head"][c] @ slope
        return field_of(outline, shape[:3], self._traits[category]["solid"], with_handle)

    def gaussian(self, category: str) -> tuple[Array, Array]:
        """The mean shape, and the matrix that whitens departures from it. Sizes and codes are correlated."""
        c = self.categories.index(category)
        return self._weights["shape_mean"][c], self._weights["shape_whitener"][c]


@cache
def load_prior(path: Path | None = None) -> ShapePrior:
    return ShapePrior(path or SHIPPED)
