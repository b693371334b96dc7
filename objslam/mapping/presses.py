"""The presses, and which object each is on."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from objslam.core.contact import Contact
from objslam.core.measurement import Measurement
from objslam.geometry.arrays import Array
from objslam.geometry.field import nearest
from objslam.geometry.planes import heights
from objslam.geometry.transforms import apply, invert
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark, Poses
from objslam.shapes.shape import lacks_handle

NEAR, UNSEEN_REACH, HIDDEN_REACH = 0.012, 0.045, 0.06
PATCH_GAP, NEVER = 0.03, -2


def patches(contact: Contact) -> list[Contact]:
    """Rows with one time may come from several fingers, and so from several objects."""
    found, left = [], np.arange(len(contact.points))
    while len(left):
        near = np.linalg.norm(contact.points[left] - contact.points[left[0]], axis=1) < PATCH_GAP
        rows, left = left[near], left[~near]
        normals = None if contact.normals is None else contact.normals[rows]
        found.append(Contact(contact.time, contact.points[rows], normals, contact.sigma, contact.object_id))
    return found


def _may_reach(landmark: Landmark, point: Array, gap: float, poses: Poses) -> bool:
    """Its shape there is a guess: behind it, or beyond a picture that cuts it off, and not seen to be empty."""
    behind_it, cut_off = False, True
    for view in landmark.views(poses, 12):
        if (seen := view.sight(point[None], 0.005)).through[0]:
            return False
        behind_it |= bool(seen.in_view[0] and view.observation.mask[seen.v[0], seen.u[0]])
        cut_off &= not seen.in_view[0] and view.observation.cut_off
    return behind_it or lacks_handle(landmark.estimate.shape) or (cut_off and gap < UNSEEN_REACH)


def _owner(contact: Contact, candidates: list[Landmark], graph: Graph, near_only: bool = False) -> Landmark | None:
    middle, tolerance = contact.points.mean(axis=0), 3 * contact.sigma
    candidates = [each for each in candidates if contact.object_id in (None, each.id)]
    found = [nearest(each.estimate.field, apply(each.estimate.T_object_world, middle[None])) for each in candidates]
    gaps, planes = [each.distance[0] for each in found], [] if near_only else graph.planes
    on_plane = any(
        np.abs(heights(x.plane, contact.points)).max() < 0.001 + tolerance > x.support.outside(middle) for x in planes
    )
    if on_plane and contact.object_id is None and min(gaps, default=1) > tolerance:
        return None
    normal = np.zeros(3) if contact.normals is None else contact.normals.mean(axis=0)
    for i in np.argsort(gaps):
        landmark, gap = candidates[i], gaps[i]
        if gap < NEAR + tolerance or (gap < HIDDEN_REACH and contact.object_id is not None):
            return landmark
        # A surface that faces the object across a gap is a neighbour's, unless it is the inside of a handle.
        faces_it = normal @ landmark.estimate.T_world_object[:3, :3] @ found[i].normal[0] < -0.5
        plausible = not near_only and gap < HIDDEN_REACH and (lacks_handle(landmark.estimate.shape) or not faces_it)
        if plausible and _may_reach(landmark, middle, gap, graph.poses):
            return landmark
    return None


class _Press(NamedTuple):
    contact: Contact
    after: int  # the latest keyframe when it came
    owner: Landmark | None = None


class Presses:
    def __init__(self) -> None:
        self._presses: list[_Press] = []

    def add(self, contacts: list[Contact], graph: Graph, carried: Mapping[Landmark, Array]) -> None:
        """`carried` has how far each attached object has come from where its estimate is."""
        for patch in (patch for contact in contacts for patch in patches(contact)):
            moved = [(patch.moved(invert(motion)), landmark) for landmark, motion in carried.items()]
            patch, owner = next((x for x in moved if _owner(x[0], [x[1]], graph, near_only=True)), (patch, None))
            self._presses.append(_Press(patch, max(graph.poses), owner))
            self._collect([owner] if owner else [])

    def keep_unowned(self, contacts: list[Contact]) -> None:
        """Of a saved map, in which they met nothing."""
        self._presses += [_Press(contact, NEVER) for contact in contacts]

    def assign(self, graph: Graph) -> list[Landmark]:
        """Find owners for the presses that have none, among what was there then. Returns those that gained some."""
        gained = []
        for i, (contact, after, owner) in enumerate(self._presses):
            there = (x for x in graph.landmarks if x.since < 0 or after >= min(x.observations, default=x.since))
            if owner is None and after != NEVER and (owner := _owner(contact, list(there), graph)):
                self._presses[i] = _Press(contact, after, owner)
                gained += [owner] if owner not in gained else []
        self._collect(gained)
        return gained

    def pass_on(self, old: Landmark, new: Landmark | None) -> None:
        self._presses = [each._replace(owner=new) if each.owner is old else each for each in self._presses]
        self._collect([new] if new else [])

    def forget(self, landmark: Landmark) -> None:
        self._presses = [each for each in self._presses if each.owner is not landmark]

    def move(self, landmark: Landmark, motion: Array) -> None:
        self._presses = [
            x._replace(contact=x.contact.moved(motion)) if x.owner is landmark else x for x in self._presses
        ]
        self._collect([landmark])

    def published(self) -> tuple[Contact, ...]:
        """Every press, with the id of its object or none."""
        return tuple(replace(contact, object_id=owner.id if owner else None) for contact, _, owner in self._presses)

    def _collect(self, landmarks: list[Landmark]) -> None:
        for landmark in landmarks:
            landmark.presses = Measurement.joined([x.contact.measurement for x in self._presses if x.owner is landmark])
