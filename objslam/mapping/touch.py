"""The presses, and which object each is on."""

from dataclasses import replace

import numpy as np

from objslam.core.contact import Contact
from objslam.geometry.arrays import Array
from objslam.geometry.field import nearest
from objslam.geometry.planes import heights, plane_of
from objslam.geometry.transforms import apply, invert
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.shapes.presses import Presses

NEAR, UNSEEN_REACH, HIDDEN_REACH = 0.012, 0.045, 0.06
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


def _may_reach(landmark: Landmark, point: Array, gap: float, poses: list[Array]) -> bool:
    """Its shape there is a guess: behind it, or beyond a picture that cuts it off, and not seen to be empty."""
    behind_it, cut_off = False, True
    for observation, T_world_camera in landmark.views(poses, 12):
        local = apply(invert(T_world_camera), point)
        u, v, in_view = observation.camera.project(local)
        if in_view and observation.free_depth[v, u] > local[2] + 0.005:
            return False
        behind_it |= bool(in_view and observation.mask[v, u])
        cut_off &= not in_view and observation.cut_off
    return behind_it or landmark.estimate.lacks_handle or (cut_off and gap < UNSEEN_REACH)


def owner_of(contact: Contact, graph: Graph) -> Landmark | None:
    middle, tolerance = contact.points.mean(axis=0), 3 * contact.sigma
    candidates = [each for each in graph.landmarks if contact.object_id in (None, each.id)]
    found = [nearest(each.estimate.field, apply(each.estimate.T_object_world, middle[None])) for each in candidates]
    gaps = [each.distance[0] for each in found]
    if graph.T_world_support is not None and contact.object_id is None:
        on_support = np.abs(heights(plane_of(graph.T_world_support), contact.points)).max() < 0.001 + tolerance
        if on_support and min(gaps, default=1) > tolerance:
            return None
    normal = np.zeros(3) if contact.normals is None else contact.normals.mean(axis=0)
    for i in np.argsort(gaps):
        landmark, gap = candidates[i], gaps[i]
        if gap < NEAR + tolerance or (gap < HIDDEN_REACH and contact.object_id is not None):
            return landmark
        # A surface that faces the object across a gap is a neighbour's, unless it is the inside of a handle.
        faces_it = normal @ landmark.estimate.T_world_object[:3, :3] @ found[i].normal[0] < -0.5
        plausible = gap < HIDDEN_REACH and (landmark.estimate.lacks_handle or not faces_it)
        if plausible and _may_reach(landmark, middle, gap, graph.poses):
            return landmark
    return None


class Touches:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._presses: list[tuple[Contact, Landmark | None]] = []
        self.away: set[Landmark] = set()  # absent or held: they keep their presses

    def add(self, contacts: list[Contact]) -> None:
        self._presses += [(patch, None) for contact in contacts for patch in patches(contact)]

    def assign(self) -> list[Landmark]:
        """Find owners for the presses that have none, and return those that gained some."""
        gained = []
        for i, (contact, owner) in enumerate(self._presses):
            if owner not in self._graph.landmarks and owner not in self.away:
                self._presses[i] = contact, (owner := owner_of(contact, self._graph))
                gained += [owner] if owner and owner not in gained else []
        for landmark in gained:
            landmark.presses = Presses.of([contact for contact, owner in self._presses if owner is landmark])
        return gained

    def move(self, landmark: Landmark, motion: Array) -> None:
        self._presses = [(each.moved(motion) if owner is landmark else each, owner) for each, owner in self._presses]
        landmark.presses = landmark.presses.moved(motion)
        self.away.discard(landmark)

    def published(self) -> tuple[Contact, ...]:
        """Every press, with the id of its object or none."""
        return tuple(replace(each, object_id=owner.id if owner else None) for each, owner in self._presses)
