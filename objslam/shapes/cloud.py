"""An object's points in the frame of its ground, and the first guesses that they give."""

import numpy as np

from objslam.core.measurement import Measurement
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import apply, invert
from objslam.geometry.visibility import sight
from objslam.shapes.observation import View
from objslam.shapes.silhouettes import carved, standing_in

MAX_RESTING_GAP, MAX_HIDDEN_FOOT = 0.02, 0.3
JUDGES, MAX_POINTS = 8, 8000  # the first counts views
ENOUGH_TOUCH = 6  # presses that outline an object better than its silhouette does


class Cloud:
    def __init__(
        self, views: list[View], presses: Measurement, T_world_ground: Array, known_floor: float, piled: bool
    ) -> None:
        T_ground_world, self.known_floor, self.piled = invert(T_world_ground), known_floor, piled
        self.views = [View(view.observation, T_ground_world @ view.T_world_camera) for view in views]
        self.presses = touched = presses.moved(T_ground_world)
        parts = [(apply(T, seen.points), seen.normals @ T[:3, :3].T) for seen, T in self.views if seen.has_depth]
        self.has_depth = bool(parts)
        if not parts and touched.shares.sum() < ENOUGH_TOUCH:
            parts = [carved(self.views) or standing_in(max(self.views, key=lambda view: view.observation.area))]
        if len(parts) > 2:
            parts = self._owned(*(np.vstack(column) for column in zip(*parts, strict=True)))
        self.points, self.normals = (np.vstack(column) for column in zip(*parts, touched[:2], strict=True))
        self.low, self.top = (float(z) for z in np.percentile(self.points[:, 2], [1, 99.7]))

    def floor(self) -> float:
        """The height of what it stands on: the ground, unless its lower edge was seen, or lies far, above that."""
        if self.known_floor:
            return self.known_floor
        if -0.01 < self.low < MAX_RESTING_GAP or not self.has_depth:
            return 0.0
        under, shown = self.points[self.points[:, 2] < self.low + 0.008] - [0, 0, 0.012], 0.0
        for view in self.views:
            seen = view.sight(under, 0.035)
            shown = max(shown, ((seen.through | seen.on) & ~view.observation.mask[seen.v, seen.u]).mean())
        return self.low - 0.003 if shown > 0.4 or self.piled or not 0 < self.low < MAX_HIDDEN_FOOT else 0.0

    def _owned(self, points: Array, normals: Array) -> list[tuple[Array, Array]]:
        """Less the points that most views have on something else: a mask's edge takes in what is behind."""
        points, normals = (each[:: len(points) // MAX_POINTS + 1] for each in (points, normals))
        votes = np.zeros(len(points), int)
        for seen, T in self.views[:: len(self.views) // JUDGES + 1]:
            margin = float(0.003 + 3 * np.median(seen.rays.sigmas))  # by which the free depth falls short
            own = sight(points, T, seen.camera, seen.depth, margin, tap=1).on
            votes += np.where(own, -1, sight(points, T, seen.camera, seen.free_depth, 2 * margin).on)
        kept = votes <= max(0, np.median(votes))
        return [(points[kept], normals[kept])]

    def round_footprint(self) -> tuple[Array, float]:
        """The axis and the largest radius, taking every level to be a circle about one vertical line."""
        middle = np.median(self.points[:, :2], axis=0)
        sides = np.abs(self.normals[:, 2]) < 0.93
        points = self.points[sides] if sides.sum() > 40 else self.points
        points = points[:: len(points) // 800 + 1]
        xy, level = points[:, :2] - middle, points[:, 2] / max(self.top, 0.01)
        terms, squared = np.column_stack([2 * xy, np.vander(level, 4)]), (xy**2).sum(1)
        weights = np.ones(len(xy))
        for _ in range(5):
            solution = np.linalg.solve(terms.T * weights @ terms + 1e-6 * np.eye(6), terms.T * weights @ squared)
            error = terms @ solution - squared
            weights = 1 / (1 + (error / (2 * np.median(np.abs(error)) + 1e-9)) ** 2)
        spread = np.percentile(np.linalg.norm(self.points[:, :2] - middle, axis=1), 95)
        centre = solution[:2] * min(1, 1.2 * spread / max(np.linalg.norm(solution[:2]), 1e-9))
        return middle + centre, float(np.percentile(np.linalg.norm(xy - centre, axis=1)[weights > 0.3], 93))

    def flat_footprint(self) -> tuple[Array, float, Array]:
        """The centre, heading and sides of the body's rectangle, long side first."""
        xy = self.points[self.points[:, 2] <= np.percentile(self.points[:, 2], 70), :2]
        axis = np.linalg.eigh(np.cov(xy.T))[1][:, 1]
        axes = np.array([axis, [-axis[1], axis[0]]])
        low, high = np.percentile(xy @ axes.T, [1, 99], axis=0)
        sides = np.maximum(high - low, 0.5 * (high - low)[0])
        # What is missing of the short side lies behind the faces that were seen.
        behind = -np.clip(3 * (self.normals[:, :2] @ axes[1]).mean(), -1, 1) * (sides - high + low) / 2
        return ((low + high) / 2 + behind) @ axes, float(np.arctan2(axis[1], axis[0])), sides

    def leaning_axis(self) -> tuple[Array, Array]:
        """A point on, and the direction of, the line that all the normals of a round object pass through."""
        middle = self.points.mean(axis=0)
        moments, normals = np.cross(self.points - middle, self.normals), self.normals
        by_direction = -np.linalg.solve(normals.T @ normals + 1e-3 * np.eye(3), normals.T @ moments)
        misses = moments + normals @ by_direction
        direction = np.linalg.eigh(misses.T @ misses)[1][:, 0]
        return middle + np.cross(direction, by_direction @ direction), direction

    def lying_axis(self, floor: float) -> tuple[Array, Array, float]:
        """The middle, direction and length of a cylinder on its side, from the normals and the ridge of its back."""
        back = self.points[:, 2] > floor + 0.6 * (self.top - floor)
        upward = self.normals[back & (self.normals[:, 2] > 0.4), :2]
        axes = np.linalg.eigh(upward.T @ upward + 1e-9 * np.eye(2))[1].T
        ridge = self.points[self.points[:, 2] >= floor + 0.85 * (self.top - floor), :2]
        low, high = np.percentile(self.points[:, :2] @ axes[0], [1, 99])
        return np.array([(low + high) / 2, np.median(ridge @ axes[1])]) @ axes, axes[0], float(high - low)
