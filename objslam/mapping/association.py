"""Which object each mask of a keyframe shows. It goes by where things are, never by a mask's id or looks."""

import numpy as np

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array
from objslam.geometry.field import nearest
from objslam.geometry.planes import heights
from objslam.geometry.transforms import apply
from objslam.mapping.landmark import Landmark
from objslam.perception.detection.support import masked_points
from objslam.shapes.renderer import render_scene

GATE, MIN_RAISED = 0.012, 0.1
MIN_SHARE, FRAGMENT_SHARE, MERGED_SHARE = 0.35, 0.7, 0.2
MIN_IOU, MAX_DEPTH_GAP = 0.3, 0.05


def gaps(landmark: Landmark, points_world: Array) -> Array:
    """Each point's signed distance from the object; 1 m for those well outside its box."""
    points, bounds = apply(landmark.estimate.T_object_world, points_world), landmark.estimate.field.bounds
    near = ((points > bounds[0] - 3 * GATE) & (points < bounds[1] + 3 * GATE)).all(axis=1)
    result = np.ones(len(points))
    if near.any():
        result[near] = nearest(landmark.estimate.field, points[near]).distance
    return result


def _off_support(cloud: Array, support: Array | None) -> Array:
    """A mask of a handle alone is mostly the table behind it."""
    raised = cloud if support is None else cloud[heights(support, cloud) > GATE / 2]
    return raised if len(raised) > MIN_RAISED * len(cloud) else cloud


def _by_surface(
    clouds: dict[int, Array], landmarks: list[Landmark], T_world_camera: Array
) -> dict[int, list[Landmark]]:
    """Best matches first. An object takes a second mask only if that clearly lies on it too."""
    if not clouds or not landmarks:
        return {}
    samples = [cloud[:: max(1, len(cloud) // 100)] for cloud in clouds.values()]
    world = apply(T_world_camera, np.vstack(samples))
    tables = np.split(np.array([gaps(each, world) for each in landmarks]), np.cumsum([len(s) for s in samples])[:-1], 1)
    shares = np.array([(table < GATE).mean(axis=1) for table in tables])
    labels, matches, taken = list(clouds), {}, set()
    for row in np.argsort(-shares.max(axis=1), kind="stable"):
        best = int(shares[row].argmax())
        if shares[row, best] >= (FRAGMENT_SHARE if best in taken else MIN_SHARE):
            matches[labels[row]] = [landmarks[best]]
            taken.add(best)
    for label, table in zip(labels, tables, strict=True):
        # Objects left without a mask may be inside a neighbour's.
        votes = np.bincount(table.argmin(axis=0)[table.min(axis=0) < GATE], minlength=len(landmarks))
        swallowed = [i for i in np.flatnonzero(votes > MERGED_SHARE * table.shape[1]) if i not in taken]
        if swallowed and (label in matches or len(swallowed) > 1):
            matches.setdefault(label, []).extend(landmarks[i] for i in swallowed)
    return matches


def _by_overlap(
    frame: Frame,
    labels: Array,
    wanted: list[int],
    landmarks: list[Landmark],
    taken: set[Landmark],
    T_world_camera: Array,
) -> dict[int, list[Landmark]]:
    """Match against the rendered map, for masks that have no depth or that drift has moved off their surface."""
    step = max(1, frame.camera.width // 80)
    scene = [(each.estimate.field, each.estimate.T_object_world @ T_world_camera) for each in landmarks]
    rendered, _, front = render_scene(scene, frame.camera.subsampled(step))
    labels, depth, matches = labels[::step, ::step], frame.depth[::step, ::step], {}
    for label in wanted:
        mask = labels == label
        best = int(np.bincount(front[mask] + 1, minlength=2)[1:].argmax())
        shared, either = mask & (front == best), mask | (front == best)
        apart = np.abs(depth - rendered)[shared & (depth > 0)]
        close = not len(apart) or np.median(apart) < MAX_DEPTH_GAP
        if landmarks[best] not in taken and shared.sum() > MIN_IOU * either.sum() and close:
            matches[label] = [landmarks[best]]
            taken = taken | {landmarks[best]}
    return matches


def associate(
    frame: Frame, labels: Array, landmarks: list[Landmark], T_world_camera: Array, support: Array | None
) -> dict[int, list[Landmark]]:
    """For each label, the objects in its mask: none for a new object, several where the mask merges neighbours."""
    present = [int(label) for label in np.unique(labels[::2, ::2]) if label]
    clouds = {label: _off_support(cloud, support) for label, cloud in masked_points(frame, labels).items()}
    matches = _by_surface(clouds, landmarks, T_world_camera)
    taken = {landmark for found in matches.values() for landmark in found}
    if (wanted := [label for label in present if label not in matches]) and len(taken) < len(landmarks):
        matches |= _by_overlap(frame, labels, wanted, landmarks, taken, T_world_camera)
    return {label: matches.get(label, []) for label in present}


def divide(frame: Frame, mask: Array, owners: list[Landmark], T_world_camera: Array) -> Array:
    """The id of the nearest owner for each pixel of a merged mask; 0 for those without depth."""
    v, u = np.nonzero(mask)
    points = apply(T_world_camera, frame.camera.unproject(u, v, frame.depth[v, u]))
    table = np.array([gaps(owner, points) for owner in owners])
    return np.array([owner.id for owner in owners])[table.argmin(axis=0)] * (table.min(axis=0) < 3 * GATE)
