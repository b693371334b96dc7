"""Which object a press is on."""

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.field import nearest
from objslam.geometry.planes import heights, plane_of
from objslam.geometry.transforms import apply, invert
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.model.contact import Contact

NEAR, HIDDEN_REACH = 0.012, 0.06
PATCH_GAP = 0.03


def patches(contact: Contact) -> list[Contact]:
    """Rows with one time may come from several fingers, and so from several objects."""
    found, left = [], np.arange(len(contact.points))
    while len(left):
        near = np.linalg.norm(contact.points[left] - contact.points[left[0]], axis=1) < PATCH_GAP
        rows, left = left[near], left[~near]
        normals = None if contact.normals is None else contact.normals[rows]
        found.append(Contact(contact.time, contact.points[rows], normals, contact.sigma, contact.object_id))
    return found


def _may_hide(landmark: Landmark, point: Array, poses: list[Array]) -> bool:
    """Its shape there is a guess, and none of its views has looked through the point."""
    behind_it = False
    for observation, T_world_camera in landmark.views(poses, 12):
        local = apply(invert(T_world_camera), point)
        u, v, in_view = observation.camera.project(local)
        if in_view and observation.free_depth[v, u] > local[2] + 0.005:
            return False
        behind_it |= bool(in_view and observation.mask[v, u])
    return behind_it or landmark.estimate.lacks_handle


def owner_of(contact: Contact, graph: Graph) -> Landmark | None:
    middle, tolerance = contact.points.mean(axis=0), 3 * contact.sigma
    candidates = [each for each in graph.landmarks if contact.object_id in (None, each.id)]
    gaps = [
        nearest(each.estimate.field, apply(each.estimate.T_object_world, middle[None])).distance[0]
        for each in candidates
    ]
    if graph.T_world_support is not None and contact.object_id is None:
        on_support = np.abs(heights(plane_of(graph.T_world_support), contact.points)).max() < 0.001 + tolerance
        if on_support and min(gaps, default=1) > tolerance:
            return None
    for gap, landmark in sorted(zip(gaps, candidates, strict=True), key=lambda pair: pair[0]):
        if gap < NEAR + tolerance:
            return landmark
        if gap < HIDDEN_REACH and (contact.object_id is not None or _may_hide(landmark, middle, graph.poses)):
            return landmark
    return None
