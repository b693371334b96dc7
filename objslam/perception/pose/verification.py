"""How well a placed model explains what was seen."""

from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array, kernel
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import exp
from objslam.perception.pose.model import Model
from objslam.shapes.appearance import DARK, HUE_SIGMA, HUES_AND_BRIGHTNESS
from objslam.shapes.fitting import NO_BELIEF, Placement
from objslam.shapes.observation import View

BRIGHTNESS_SIGMA = 0.12  # once the shading has been taken out
POOR_SHAPE, POOR_COLOUR = 1.5, 2.0
GOOD_SHAPE, GOOD_MISFIT = 0.65, 0.008
TINT_ALLOWED, CONTRAST = 0.75, (0.75, 2.0)
PROBE, COLOUR_TRUST = 0.02, 0.3  # the step of finite differences, in diameters; pixels err together
_PARTS = np.s_[..., :2, :], np.s_[..., 2:, :]  # the hues, and the brightness
_TO_HUES_AND_BRIGHTNESS = np.float32(HUES_AND_BRIGHTNESS / [[HUE_SIGMA], [HUE_SIGMA], [BRIGHTNESS_SIGMA]])


class Verified(NamedTuple):
    T_world_object: Array
    shape_cost: float  # for each ray on the object: depth, mask and free space
    colour_cost: float
    misfit: float

    @property
    def cost(self) -> float:
        return self.shape_cost + self.colour_cost

    @property
    def score(self) -> float:
        return float(np.exp(-((self.shape_cost / POOR_SHAPE) ** 2) - (self.colour_cost / POOR_COLOUR) ** 2))

    @property
    def verifies(self) -> bool:
        """It is as good as a right pose gets, so the search may stop."""
        return self.shape_cost < GOOD_SHAPE and self.misfit < GOOD_MISFIT


@kernel
def _colours_at(colour_grid: Array, bounds: Array, poses: Array, points: Array) -> Array:
    logarithms = np.log(np.arange(256) + DARK)
    found, corner = np.empty((len(poses), 3, len(points)), np.float32), np.empty(3, np.int64)
    for n in range(len(poses)):
        for i in range(len(points)):
            for k in range(3):
                T, last = poses[n], colour_grid.shape[k] - 1
                place = T[k, 0] * points[i, 0] + T[k, 1] * points[i, 1] + T[k, 2] * points[i, 2] + T[k, 3]
                corner[k] = min(max(round((place - bounds[0, k]) / (bounds[1, k] - bounds[0, k]) * last), 0), last)
            for k in range(3):
                found[n, k, i] = logarithms[colour_grid[corner[0], corner[1], corner[2], k]]
    return found


def _split(logarithms: Array, lighting: Array) -> Array:
    """Two hues and a brightness, in sigmas, less the tint and the shading that a distant light could have given."""
    parts = _TO_HUES_AND_BRIGHTNESS @ logarithms
    parts[..., :2, :] -= TINT_ALLOWED * parts[..., :2, :].mean(axis=-1, keepdims=True)
    parts[..., 2, :] -= parts[..., 2, :] @ lighting @ lighting.T
    return parts


def _compared(model: Model, poses: Array, view: View, points: int) -> tuple[Array, Array]:
    """The colours seen, and for each `T_world_object` the model's. Cameras differ in contrast, so that is fitted."""
    observation, T_object_camera = view.observation, np.linalg.inv(poses) @ view.T_world_camera
    normals = observation.normals[:points]
    lighting = np.linalg.qr(np.column_stack([np.ones(len(normals)), normals]))[0].astype(np.float32)
    seen = _split(np.log(observation.colours[:points].T + np.float32(DARK)), lighting)
    painted = _colours_at(model.colour_grid, model.bounds, T_object_camera, observation.points[:points])
    painted = _split(painted, lighting)
    for part in _PARTS:
        shared, total = ((each[part] * painted[part]).sum(axis=(1, 2)) + 1 for each in (seen, painted))
        painted[part] *= (shared / total).clip(*CONTRAST)[:, None, None]
    return seen, painted


def colour_costs(model: Model, poses: Array, views: list[View], points: int) -> Array:
    costs = np.zeros(len(poses))
    for view in views if model.colour_grid.size else ():
        squared = np.square(np.subtract(*_compared(model, poses, view, points // len(views))))
        costs += sum(np.log1p(squared[part].sum(axis=1) / 4).mean(axis=1) for part in _PARTS) / (4 * len(views))
    return costs


def colour_pull(model: Model, T_world_object: Array, views: list[View]) -> Quadratic:
    """What the colours say about a twist of the pose. It is all that fixes the spin of a round thing."""
    steps = PROBE * model.diameter * np.repeat([2 / model.diameter, 1], 3)
    poses = T_world_object @ np.array([exp(twist) for twist in (np.zeros(6), *np.diag(steps), *np.diag(-steps))])
    total = NO_BELIEF
    for view in views if model.colour_grid.size else ():
        seen, painted = _compared(model, poses, view, 800)
        residual, slopes = (painted[0] - seen).ravel(), (painted[1:7] - painted[7:]).reshape(6, -1).T / (2 * steps)
        weights = np.sqrt(COLOUR_TRUST / (1 + residual**2 / 2) / (1 + np.mean(residual**2)))
        total = total.plus(
            Quadratic.of_rows(np.column_stack([slopes, residual]) * weights[:, None]).with_noise_floor(0.002)
        )
    return total


def verified(model: Model, placements: list[Placement], views: list[View]) -> list[Verified]:
    """Best first."""
    colours = colour_costs(model, np.array([each.T_world_object for each in placements]), views, 800)
    found = [
        Verified(x.T_world_object, x.cost / x.evidence, c, x.misfit) for x, c in zip(placements, colours, strict=True)
    ]
    return sorted(found, key=lambda each: each.cost)
