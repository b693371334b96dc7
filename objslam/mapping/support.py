"""Keeping track of the plane that the objects stand on."""

import numpy as np
from scipy.spatial import KDTree

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array
from objslam.geometry.depth import grid_surfels
from objslam.geometry.planes import frame_on, refine_plane
from objslam.geometry.transforms import apply, invert
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.perception.detection.support import SURFELS, support_of

MIN_SHARE = 0.08
MIN_FLOOR, AROUND, MIN_SECTORS = 0.005, 0.03, 7  # the sectors are twelfths of a turn


def measure_support(graph: Graph, index: int, frame: Frame) -> Array | None:
    """The support in this keyframe's camera. Until an object rests on it, a better plane may replace it."""
    T_world_camera, seen = graph.poses[index], grid_surfels(frame.depth, frame.camera, SURFELS)
    expected = graph.support_in(T_world_camera)
    plane = expected
    if not any(landmark.estimate.stance == "resting" for landmark in graph.landmarks):
        found = support_of(frame)
        if found is not None and (expected is None or np.abs(found - expected).max() > 0.04):
            plane, graph.T_world_support = found, None
            graph.seen_supports.clear()
    elif graph.config.objects_only:
        return expected
    if plane is None:
        return None
    measured, on = refine_plane(plane, seen, slack=0.01)
    if graph.T_world_support is None or on.sum() > MIN_SHARE * SURFELS:
        centre = np.median(seen.points[on] if on.any() else seen.points, axis=0)
        graph.seen_supports[index] = frame_on(measured, centre)
        if graph.T_world_support is None:
            graph.T_world_support = T_world_camera @ graph.seen_supports[index]
        return measured
    return plane


def floor_under(landmark: Landmark, graph: Graph) -> float:
    """The height of a neighbour's top that was seen around the object's foot; 0 if there is none."""
    if graph.T_world_support is None or not landmark.has_depth:
        return 0.0
    T_support_world = invert(graph.T_world_support)
    own = apply(T_support_world, landmark.world_points(graph.poses, 1000))
    if (low := np.percentile(own[:, 2], 1)) < MIN_FLOOR:
        return 0.0
    foot = own[own[:, 2] < low + 0.02, :2]
    middle = (own[:, :2].min(axis=0) + own[:, :2].max(axis=0)) / 2
    for other in [each for each in graph.landmarks if each is not landmark]:
        views = [(seen, T_support_world @ T) for seen, T in other.views(graph.poses, 6)]
        tops = np.vstack([apply(T, seen.points[seen.normals @ T[2, :3] > 0.9]) for seen, T in views])
        tops = tops[(tops[:, 2] > max(MIN_FLOOR, low - 0.015)) & (tops[:, 2] < low + 0.003)]
        tops = tops[KDTree(foot).query(tops[:, :2], distance_upper_bound=AROUND)[0] < AROUND]
        if len(np.unique(np.arctan2(*(tops[:, :2] - middle).T) // (np.pi / 6))) >= MIN_SECTORS:
            return float(np.median(tops[:, 2]))
    return 0.0


def stand_in_support(frame: Frame, T_world_camera: Array) -> Array:
    """With no plane in sight, a level frame far below: the world's if a robot gave it, else the camera's."""
    up = -T_world_camera[:3, 1] if frame.T_world_camera is None else np.array([0.0, 0.0, 1.0])
    return frame_on(np.append(up, 1 - up @ T_world_camera[:3, 3]), T_world_camera[:3, 3])
