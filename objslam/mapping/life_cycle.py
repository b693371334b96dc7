"""Finding the landmarks that are copies of others, and those that are not there at all."""

from collections import Counter
from itertools import permutations

import numpy as np

from objslam.geometry.transforms import apply, invert
from objslam.mapping.association import gaps
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.mapping.relocation import middle_of

SAME_SURFACE, DUPLICATE_SHARE = 0.006, 0.5
SEEN_THROUGH = 0.02
MIN_DETECTION_RATE, SECOND_CHANCES = 0.15, 3


def find_duplicate(graph: Graph, joined: Counter[tuple[int, int]]) -> tuple[Landmark, Landmark] | None:
    """An object, and another whose points mostly lie on or in it, or that masks mostly show as one with it."""
    for host, guest in permutations(graph.landmarks, 2):
        if joined[host.id, guest.id] > max(1, 0.6 * len(host.observations.keys() & guest.observations.keys())):
            return host, guest
        middle, bounds = apply(host.estimate.T_object_world, middle_of(guest.estimate)), host.estimate.field.bounds
        if ((middle > bounds[0]) & (middle < bounds[1])).all():
            points = guest.world_points(graph.poses)
            if len(points) and (gaps(host, points) < SAME_SURFACE).mean() > DUPLICATE_SHARE:
                return host, guest
    return None


def is_ghost(landmark: Landmark, graph: Graph, with_masks: set[int], final: bool) -> bool:
    """Cameras have looked through it more often than at it, or a detector that saw its place almost never agreed."""
    # Until the end only later keyframes count, or an object that was missed at first could never get a second view.
    first = 0 if final else min(landmark.observations, default=0)
    others = [index for index in range(first, len(graph.poses)) if index not in landmark.observations]
    if landmark.past or len(others) <= len(landmark.observations):
        return False
    points, looked_through, overlooked = landmark.world_points(graph.poses, 120), 0, 0
    chances, believable = 0, landmark.has_depth or len(landmark.observations) > 1
    if not landmark.has_depth:
        points = middle_of(landmark.estimate)[None]
    for index in others:
        frame, local = graph.keyframes[index].frame, apply(invert(graph.poses[index]), points)
        u, v, in_view = frame.camera.project(local)
        beyond = (frame.depth[v, u] - local[:, 2])[in_view & (frame.depth[v, u] > 0)]
        through = (beyond > SEEN_THROUGH).sum()
        if believable and index < min(landmark.observations) and through > 0.4 * len(beyond):
            continue  # it had not been put there yet
        looked_through += through > 0.6 * len(points)
        unhidden = (np.abs(beyond) < SEEN_THROUGH).sum() if len(points) > 1 else in_view.sum() - len(beyond)
        overlooked += index in with_masks and unhidden > 0.6 * len(points)
        chances += index in with_masks and (in_view.sum() - (beyond < -SEEN_THROUGH).sum()) > 0.5 * len(points)
    seen = len(landmark.observations)
    return (
        looked_through > seen
        or (seen == 1 and chances >= SECOND_CHANCES)
        or seen < MIN_DETECTION_RATE * (seen + overlooked)
    )
