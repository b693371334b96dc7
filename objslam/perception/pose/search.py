"""From rough poses of a model to the one that explains the views best."""

import numpy as np
from scipy.spatial.transform import Rotation

from objslam.config import Config
from objslam.geometry.alignment import align_many, distinct
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import apply, rigid
from objslam.perception.pose.model import Model
from objslam.perception.pose.symmetry import SYMMETRIC
from objslam.perception.pose.verification import Verified, colour_costs, colour_pull, verified
from objslam.shapes.fitting import Placement, Schedule, slide
from objslam.shapes.observation import View

ROUGH: Schedule = ((2, 200), (2, 200), (1, 300), (0, 400))
FINE: Schedule = ((1, 600), (0, 800), (0, 800), (0, 1600))
JUDGING: Schedule = ((0, 250), (0, 500))
SHORTLIST, FINALISTS, MOST_ALIKE = 12, 3, 40
HOPELESS = 2.5
SAME_ANGLE, SAME_PLACE = np.radians(10), 0.05


def polished(
    model: Model, T_world_object: Array, views: list[View], config: Config, schedule: Schedule = FINE
) -> Placement:
    return slide(model.field, T_world_object, views, schedule, config, lambda T: colour_pull(model, T, views))


class Search:
    """Points are aligned first, which is cheap; only the best poses are then rendered. Poses are `T_world_object`."""

    def __init__(self, model: Model, views: list[View], config: Config) -> None:
        """The first view should be the best."""
        self._model, self._views, self._config = model, views, config
        share = 300 // len(views)
        points = np.vstack([apply(T, seen.points[:share]) for seen, T in views])
        normals = np.vstack([seen.normals[:share] @ T[:3, :3].T for seen, T in views])
        order = np.random.default_rng(0).permutation(len(points))
        self._points, self._normals = points[order], normals[order]
        self._sigma = max(0.012 * model.diameter, 0.6 * float(np.median(views[0].observation.rays.sigmas)))
        self._rough: list[Verified] = []
        self._fine: list[Verified] = []
        self._polished: set[int] = set()
        self.refinements = 0  # of hypotheses, however briefly

    @property
    def best(self) -> Verified:
        return min(self._fine or self._rough, key=lambda each: each.cost)

    @property
    def hopeless(self) -> bool:
        """No pose so far is near enough to be worth polishing."""
        return min(each.shape_cost for each in self._rough) > HOPELESS

    def grid(self, aside: Array | tuple[float, float] = (0, 0)) -> Array:
        """The model's grid of rotations, with its visible side on what is seen, or `aside` of that."""
        observation, T_world_camera = self._views[0]
        middle = observation.points.mean(axis=0) + np.append(aside, 0)
        T_camera_view = rigid(Rotation.align_vectors(middle, [0, 0, 1])[0].as_matrix(), middle)
        return T_world_camera @ T_camera_view @ np.linalg.inv(self._model.starts)

    def attempt(self, starts: Array, shortlist: int = SHORTLIST) -> None:
        self.refinements += len(starts)
        poses = self._aligned(starts, 40, self._model.diameter * np.geomspace(0.1, 0.03, 6), 80)
        poses = self._aligned(poses, 150, np.geomspace(2 * self._sigma, self._sigma, 5), shortlist)
        self._render(poses)

    def keep(self, poses: Array) -> None:
        """Add poses that are nearly right already."""
        self.refinements += len(poses)
        self._render(poses)

    def try_lookalikes(self) -> None:
        """Colour and small details settle what the shape leaves open."""
        best = min(self._rough, key=lambda each: each.cost)
        if len(poses := best.T_world_object @ self._model.turns[1:]):
            poses = poses[np.argsort(colour_costs(self._model, poses, self._views, 150), kind="stable")[:24]]
            self.refinements += len(poses)
            self._render(self._aligned(poses, 150, np.full(3, self._sigma), SHORTLIST // 2))

    def polish(self) -> Verified:
        ranked = sorted(range(len(self._rough)), key=lambda i: self._rough[i].cost)
        poses = np.array([self._rough[i].T_world_object for i in ranked])
        fresh = [ranked[i] for i in self._distinct(poses, FINALISTS) if ranked[i] not in self._polished]
        self._polished.update(fresh)
        placements = [polished(self._model, self._rough[i].T_world_object, self._views, self._config) for i in fresh]
        self._fine += verified(self._model, placements, self._views) if fresh else []
        return self.best

    def finer(self, T_world_object: Array) -> Array:
        return polished(self._model, T_world_object, self._views, self._config).T_world_object

    def rivals(self) -> list[Verified]:
        """The best pose, then every other that was tried, and those that the shape makes much alike to the best."""
        model, best = self._model, self.best
        alike = best.T_world_object @ model.turns[model.turn_errors >= SYMMETRIC][:MOST_ALIKE]
        poses = [best.T_world_object, *(each.T_world_object for each in self._fine + self._rough), *alike]
        poses = [poses[index] for index in self._distinct(np.array(poses), 2 * MOST_ALIKE)]
        # All are judged alike, on the same rays.
        placed = [slide(model.field, T, self._views, JUDGING, self._config) for T in poses]
        return verified(model, [placed[0]._replace(T_world_object=poses[0])], self._views) + (
            verified(model, placed[1:], self._views) if placed[1:] else []
        )

    def _distinct(self, poses: Array, most: int) -> list[int]:
        return distinct(poses, np.zeros(3), SAME_ANGLE, SAME_PLACE * self._model.diameter, most)

    def _aligned(self, starts: Array, points: int, sigmas: Array, most: int) -> Array:
        field, seen = self._model.field, (self._points[:points], self._normals[:points])
        inverses, costs = align_many(field, np.linalg.inv(starts), *seen, sigmas)
        poses = np.linalg.inv(inverses)
        poses = poses[np.argsort(costs + 0.5 * colour_costs(self._model, poses, self._views[:1], points))]
        return poses[self._distinct(poses, most)]

    def _render(self, poses: Array) -> None:
        placements = [slide(self._model.field, T, self._views, ROUGH, self._config) for T in poses]
        self._rough += verified(self._model, placements, self._views)
