"""A second chance for what a detector missed: things that stand out of the background in several views."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from objslam.core.background import VOXEL, Background
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import unit
from objslam.geometry.planes import heights
from objslam.geometry.transforms import apply, invert
from objslam.mapping.graph import Graph
from objslam.mapping.intake import Objection, new_landmark
from objslam.mapping.landmark import Landmark
from objslam.mapping.planes import Plane, ground_under, plane_in
from objslam.mapping.roster import Roster
from objslam.shapes.observation import View, observe
from objslam.shapes.prior import ShapePrior

JOINED, MIN_SURFELS, MAX_SIZE = 2 * VOXEL, 15, 0.25
MIN_BULGE, MIN_VIEWS = 0.4, 3  # the mean cosine between its normals and the way out from its middle


def _clusters(points: Array) -> Iterator[Array]:
    pairs = KDTree(points).query_pairs(JOINED, output_type="ndarray")
    owners = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(points),) * 2), directed=False)[1]
    return (np.flatnonzero(owners == each) for each in np.flatnonzero(np.bincount(owners) >= MIN_SURFELS))


def _masks(points: Array, ground: Plane, graph: Graph) -> dict[int, Array]:
    """By keyframe, the unlabelled pixels that measured those points, in those that have them all in the picture."""
    tree, masks = KDTree(points), {}
    for index in graph.facing(points.mean(axis=0)):
        frame, T = graph.frame(index), graph.poses[index]
        u, v, inside = frame.camera.project(local := apply(invert(T), points))
        if inside.all():
            margin = int(frame.camera.fx * VOXEL / local[:, 2].min())
            box = np.s_[max(v.min() - margin, 0) : v.max() + margin, max(u.min() - margin, 0) : u.max() + margin]
            v, u = np.indices(frame.depth.shape)[:, *box].reshape(2, -1)
            seen = apply(T, frame.camera.unproject(u, v, frame.depth[v, u]))
            near = tree.query(seen, distance_upper_bound=VOXEL + graph.slack)[0] < np.inf
            masks[index] = np.zeros(frame.depth.shape, bool)
            masks[index][v, u] = near & (heights(ground.plane, seen) > graph.slack) & (graph.labels[index][v, u] == 0)
    return masks


def _lumps(background: Background, graph: Graph) -> Iterator[tuple[Plane, dict[int, Array]]]:
    """Each small, convex lump that stands alone on a support, with its masks."""
    points, normals = background.points, background.normals
    raised = np.ones(len(points), bool)
    for plane in graph.supports:
        raised &= (np.abs(heights(plane.plane, points)) > graph.slack + VOXEL / 2) | (plane.support.outside(points) > 0)
    for rows in _clusters(points := points[raised]) if raised.any() else ():
        own, ground = points[rows], ground_under(points[rows], graph.supports)
        if ground is None or np.ptp(own, axis=0).max() > MAX_SIZE or ground.support.outside(own).max() > 0:
            continue
        height = heights(ground.plane, own)
        foot = own.mean(axis=0) - height.mean() * ground.plane[:3]
        bulge = (normals[raised][rows] * unit(own - foot)).sum(axis=1).mean()
        alone = all(each.gaps(own, JOINED).min() > VOXEL for each in graph.landmarks)
        stands = height.min() < graph.slack + JOINED < height.max()
        if stands and bulge > MIN_BULGE and alone and len(masks := _masks(own, ground, graph)) >= MIN_VIEWS:
            yield ground, masks


def take_strays(
    background: Background, graph: Graph, roster: Roster, prior: ShapePrior, objection: Objection
) -> list[Landmark]:
    """Returns the new landmarks."""
    count = len(graph.landmarks)
    for ground, masks in list(_lumps(background, graph)):
        seen = {i: observe(i, graph.frame(i), x, 1, plane_in(ground, graph.poses[i])) for i, x in masks.items()}
        views = [View(each, graph.poses[i]) for i, each in seen.items() if each and each.has_depth]
        if len(views) >= MIN_VIEWS:
            best = max(views, key=lambda view: view.observation.area)
            if not objection(best, masks[best.observation.keyframe], ground):
                graph.landmarks.append(new := new_landmark(roster.new_id(graph), best, ground, None, graph, prior))
                new.observations, new.existence = {each.keyframe: each for each, _ in views}, np.inf
                for index in new.observations:
                    roster.relabel(graph, index, masks[index], new.id)
    return graph.landmarks[count:]
