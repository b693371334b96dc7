"""Choosing and refining the shape of one landmark. It changes only the landmarks that it is given."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from objslam.config import Config
from objslam.geometry.threads import on_both_cores
from objslam.geometry.transforms import apply, invert
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Detail, Landmark
from objslam.mapping.library import Library
from objslam.mapping.planes import ground_under, walls_around
from objslam.shapes.cut import Claim, cut_for
from objslam.shapes.detail import fit_detail
from objslam.shapes.fitting import FINE, Fit, Fitter
from objslam.shapes.network import load_network
from objslam.shapes.observation import View
from objslam.shapes.prior import load_prior
from objslam.shapes.recognition import GOOD_MISFIT, recognise, with_seen_handle
from objslam.shapes.shape import OTHER, CodedShape, CompletedShape, MeshShape, lacks_handle

FIT_VIEWS, RUNNING_VIEWS = 5, 8
BESIDE, MIN_UNDER = 0.008, 10  # metres in plan, and points
MIN_FLOOR, AROUND, MIN_SECTORS = 0.005, 0.03, 7  # the sectors are twelfths of a turn


def neighbours(landmark: Landmark, graph: Graph) -> list[Landmark]:
    own, others = landmark.estimate, [each for each in graph.landmarks if each is not landmark]
    apart = np.linalg.norm(np.reshape([each.estimate.middle for each in others], (-1, 3)) - own.middle, axis=1)
    return [each for each, gap in zip(others, apart, strict=True) if gap < own.radius + each.estimate.radius + AROUND]


def fitter_of(landmark: Landmark, graph: Graph, views: list[View]) -> Fitter:
    """It finds the landmark's ground again first, since planes come with later views."""
    own = landmark.seen(graph.poses, 1000).points
    if not landmark.has_depth:
        return Fitter(
            views, graph.ground_frame(landmark.ground, landmark.estimate.middle), graph.config, landmark.presses
        )
    landmark.ground = ground_under(own, graph.supports)
    T_world_ground, floor = graph.ground_frame(landmark.ground, own[0]), 0.0
    own = apply(invert(T_world_ground), own)
    low, middle, under = np.percentile(own[:, 2], 1), (own[:, :2].min(axis=0) + own[:, :2].max(axis=0)) / 2, 0
    plan, foot = KDTree(own[:, :2]), KDTree(own[own[:, 2] < low + 0.02, :2])
    for other in neighbours(landmark, graph):
        points, normals, _ = other.seen(graph.poses, 2400)
        points = apply(invert(T_world_ground), points)
        apart, above = plan.query(points[::3, :2], distance_upper_bound=BESIDE)
        under += int((points[::3][apart < BESIDE, 2] < own[above[apart < BESIDE], 2] - BESIDE).sum())
        # It stands on a neighbour whose top was seen all round its foot.
        tops = points[
            (normals @ graph.up > 0.9) & (points[:, 2] > max(MIN_FLOOR, low - 0.015)) & (points[:, 2] < low + 0.003)
        ]
        tops = tops[foot.query(tops[:, :2], distance_upper_bound=AROUND)[0] < AROUND]
        if low > MIN_FLOOR and len(np.unique(np.arctan2(*(tops[:, :2] - middle).T) // (np.pi / 6))) >= MIN_SECTORS:
            floor = float(np.median(tops[:, 2]))
    return Fitter(views, T_world_ground, graph.config, landmark.presses, floor, under >= MIN_UNDER)


class Modeller:
    def __init__(self, config: Config) -> None:
        load_network(config.completion_weights)  # a wrong file is to fail before the first frame
        self.prior, self.library = load_prior(config.shape_prior), Library(config) if config.models else None

    def recognise(self, landmarks: list[Landmark], graph: Graph, thorough: bool = False) -> None:
        def search(landmark: Landmark) -> Fit:
            fitter = fitter_of(landmark, graph, landmark.views(graph.poses, FIT_VIEWS))
            # A detector's "other" is only a guess, so in the end the categories get their chance.
            reopened = thorough and landmark.name == OTHER and not (landmark.label or landmark.is_box)
            return recognise(self.prior, fitter, None if reopened else landmark.name, landmark.estimate, thorough)

        meshes = [each for each in landmarks if isinstance(each.estimate.shape, MeshShape)]
        unknown = [each for each in landmarks if not (each in meshes and self.identify(each, graph, thorough))]
        for landmark, fit in zip(unknown, on_both_cores(search, unknown), strict=True):
            landmark.reshape(fit.estimate, graph.poses)
            landmark.past_misfit = fit.misfit
            if landmark not in meshes:
                self.identify(landmark, graph, thorough)
        for landmark in landmarks:
            landmark.recognised_with = len(landmark.observations)

    def identify(self, landmark: Landmark, graph: Graph, thorough: bool = False) -> bool:
        """Whether it is one of the user's meshes. One from a saved map stays so, even if its file is not given."""
        shape = landmark.estimate.shape
        if self.library is None or (isinstance(shape, MeshShape) and shape.name not in self.library.models):
            return isinstance(shape, MeshShape)
        if found := self.library.identify(landmark, graph, thorough):
            landmark.reshape(found, graph.poses)
        return found is not None

    def reconsider(self, landmark: Landmark, graph: Graph) -> None:
        """Search afresh each time the views of an ill-fitting object triple; else complete it or look for a handle."""
        estimate, seen = landmark.estimate, len(landmark.observations)
        if (
            landmark.is_completed or self.library or landmark.misfit > GOOD_MISFIT
        ) and seen >= 3 * landmark.recognised_with:
            self.recognise([landmark], graph)
        elif landmark.tie is not None:
            if sum(index > landmark.tie[0] for index in landmark.observations) >= min(4, seen / 2):
                complete_again(landmark, graph, RUNNING_VIEWS)
        elif lacks_handle(estimate.shape):
            T_world_ground = graph.ground_frame(landmark.ground, estimate.middle)
            fitter = Fitter(landmark.views(graph.poses)[-2:], T_world_ground, graph.config, landmark.presses)
            if (found := with_seen_handle(estimate, fitter)) is not estimate:
                landmark.reshape(found, graph.poses)


def complete_again(landmark: Landmark, graph: Graph, views: int, finely: bool = False) -> None:
    fitter = fitter_of(landmark, graph, landmark.views(graph.poses, views))
    shape = landmark.estimate.shape
    assert isinstance(shape, CompletedShape)
    likeness = shape.likeness and shape.likeness.within(landmark.estimate.T_object_world)
    landmark.reshape(fitter.complete(fitter.cloud(), shape.category, finely, likeness), graph.poses)


def fit_to_presses(landmark: Landmark, graph: Graph) -> None:
    if landmark.is_completed:
        complete_again(landmark, graph, RUNNING_VIEWS)
    elif isinstance(landmark.estimate.shape, CodedShape):
        fitter = fitter_of(landmark, graph, landmark.views(graph.poses, FIT_VIEWS))
        landmark.reshape(fitter.refine(with_seen_handle(landmark.estimate, fitter), ((2, 1200), *FINE)), graph.poses)


def add_detail(landmarks: list[Landmark], graph: Graph, views: int, samples: int, steps: int) -> None:
    """Fit the neural corrections, which the graph never sees, and part what overlaps. A mesh is taken at its word."""

    def correct(landmark: Landmark) -> None:
        landmark.detail = Detail()
        estimate, chosen = landmark.completed(graph.poses), landmark.views(graph.poses, views)
        correction, coverage, paint, field = fit_detail(
            estimate, chosen, landmark.presses, samples, steps, not graph.config.code_only
        )
        landmark.detail = Detail(correction, coverage, None, len(landmark.keyframes), paint, field)
        landmark.rests = None

    def part(landmark: Landmark) -> None:
        own = claims[landmark]
        cut = cut_for(own, [claims[each] for each in near[landmark]], walls_around(own.measured, graph.planes))
        landmark.detail = landmark.detail._replace(cut=cut)

    on_both_cores(correct, landmarks)
    near = {each: neighbours(each, graph) for each in landmarks}
    claims = {
        each: Claim(
            replace(each.published(graph.poses), cut=None),
            np.vstack([each.seen(graph.poses, 4000, 10)[0], each.presses.points]),
        )
        for each in {*landmarks, *(other for others in near.values() for other in others)}
    }
    on_both_cores(part, landmarks)
