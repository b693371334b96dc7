"""Trying an object against the user's meshes."""

import numpy as np

from objslam.config import UNITS, Config
from objslam.geometry.alignment import align_many, distinct
from objslam.geometry.arrays import Array
from objslam.geometry.threads import on_both_cores
from objslam.geometry.transforms import apply, rigid
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.mapping.reidentification import TUMBLES
from objslam.perception.pose.estimator import DOUBTFUL, PROPOSALS, PoseEstimator, seen_size
from objslam.perception.pose.model import Model, load_model, model_files
from objslam.perception.pose.search import Search, polished
from objslam.perception.pose.verification import Verified
from objslam.shapes.estimate import Estimate
from objslam.shapes.fitting import FINE, ROUGH, Placement, slide
from objslam.shapes.observation import View
from objslam.shapes.shape import MeshShape

VIEWS, FINAL_VIEWS = 3, 5
MAX_MISFIT, MAX_OUTLINE_MISFIT = 0.05, 0.02
FREE_SHAPE_MARGIN = 0.35  # how much worse than a shape fitted to the views a mesh may explain them
INCUMBENT = 0.93  # a known object's cost counts for this share, so that a symmetric one does not flip
MIN_SEEN_SHARE = 0.3  # of a mesh's diameter


def _views(landmark: Landmark, graph: Graph, most: int) -> list[View]:
    """Those with depth, the largest first, unless its keyframe has been dropped."""
    views = [view for view in landmark.views(graph.poses, most) if view.observation.has_depth]
    return sorted(views, key=lambda view: (view.observation.keyframe not in graph.keyframes, -view.observation.area))


def _as_model(estimate: Estimate, model: Model, T_world_object: Array) -> Estimate:
    shape = MeshShape(estimate.shape.category, model.field, model.name, -model.centre, model.symmetries)
    return Estimate(shape, T_world_object, "free")


class Library:
    def __init__(self, config: Config) -> None:
        assert config.models is not None
        models = [load_model(path, UNITS[config.mesh_unit]) for path in model_files(config.models)]
        self._estimator = PoseEstimator(config)
        self.models = {model.name: self._estimator.prepare(model) for model in models}

    def identify(self, landmark: Landmark, graph: Graph, thorough: bool) -> Estimate | None:
        """The mesh that explains its views best, if any does. Its present one may end the search."""
        estimate, config = landmark.estimate, graph.config
        if not (views := _views(landmark, graph, FINAL_VIEWS if thorough else VIEWS)):
            return self._by_outlines(landmark, graph) if len(landmark.keyframes) >= VIEWS else None
        limit, found = np.inf, list[tuple[float, Model, Verified]]()
        if not isinstance(estimate.shape, MeshShape):
            free = slide(estimate.field.frozen(), estimate.T_world_object, views, ((0, 1600),), config)
            limit = free.cost / free.evidence + FREE_SHAPE_MARGIN
        elif model := self.models.get(estimate.shape.name):
            search = Search(model, views, config)
            search.keep(estimate.T_world_object[None])
            found.append((INCUMBENT * search.polish().cost, model, search.best))
            search.try_lookalikes()
            found.append((search.polish().cost, model, search.best))
        if views[0].observation.keyframe in graph.keyframes and (thorough or not (found and found[-1][2].verifies)):
            size = seen_size(np.vstack([apply(T, observation.points) for observation, T in views]))
            sized = [x for x in self.models.values() if MIN_SEEN_SHARE * x.diameter < size < 1.5 * x.diameter + 0.01]
            # A mesh that has failed gets one more chance, at the end, unless another has been found.
            tried = [x for x in sized if x.name not in landmark.ruled_out or (thorough and not found)]
            for model, best in zip(
                tried, on_both_cores(lambda x: self._best(x, landmark.id, views, graph), tried), strict=True
            ):
                found.append((best.cost, model, best))
                landmark.ruled_out.update([model.name] if best.score < DOUBTFUL / 2 else [])
        found = [x for x in found if x[2].score > DOUBTFUL and x[2].misfit < MAX_MISFIT and x[2].shape_cost < limit]
        if not found:
            return None
        _, model, best = min(found, key=lambda each: each[0])
        return _as_model(estimate, model, best.T_world_object)

    def _by_outlines(self, landmark: Landmark, graph: Graph) -> Estimate | None:
        """For glass. Each mesh is laid into the shape that the outlines gave, any way round, and then against them."""
        estimate, views, config = landmark.estimate, landmark.views(graph.poses, 2 * FINAL_VIEWS), graph.config
        points, normals = (each[:: len(each) // 150 + 1] for each in landmark.published(graph.poses).skin)
        found, size = list[tuple[Placement, Model]](), seen_size(points)
        for model in [x for x in self.models.values() if 0.6 * x.diameter < size < 1.5 * x.diameter]:
            starts = np.array([rigid(R, -R @ estimate.middle) for R in TUMBLES])
            inverses, costs = align_many(model.field, starts, points, normals, size * np.geomspace(0.15, 0.04, 8))
            poses = np.linalg.inv(inverses[np.argsort(costs)])
            rough = [
                slide(model.field, poses[i], views, ROUGH, config) for i in distinct(poses, np.zeros(3), 0.4, size, 16)
            ]
            best = sorted(rough, key=lambda each: each.cost)[:3]
            found += [(slide(model.field, x.T_world_object, views, 2 * FINE, config), model) for x in best]
        if not (found := [each for each in found if each[0].misfit < MAX_OUTLINE_MISFIT]):
            return None
        placement, model = min(found, key=lambda each: each[0].cost)
        return _as_model(estimate, model, placement.T_world_object)

    def settle(self, landmark: Landmark, graph: Graph) -> None:
        """The graph knows nothing of colour, which has the last word on a round object's spin."""
        estimate = landmark.estimate
        model = self.models.get(estimate.shape.name) if isinstance(estimate.shape, MeshShape) else None
        if model and (views := _views(landmark, graph, 2 * FINAL_VIEWS)):
            placed = polished(model, estimate.T_world_object, views, graph.config, ((0, 8000),) * 6)
            landmark.estimate = estimate.at(placed.T_world_object)

    def _best(self, model: Model, number: int, views: list[View], graph: Graph) -> Verified:
        index, T_world_camera = views[0].observation.keyframe, views[0].T_world_camera
        frame, mask = graph.keyframes[index].frame, graph.labels[index] == number
        search = Search(model, views, graph.config)
        self._estimator.explore(search, lambda proposer: T_world_camera @ proposer(model, frame, mask, PROPOSALS))
        return search.best
