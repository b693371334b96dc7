"""Finding a free object again, anywhere in a frame and any way up."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from objslam.core.frame import Frame
from objslam.geometry.alignment import align_many, distinct
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import unit
from objslam.geometry.transforms import apply, invert, turn
from objslam.shapes.appearance import tones, unlike
from objslam.tracking.free.body import Body
from objslam.tracking.free.glimpse import AGAINST, Glimpse, cropped
from objslam.tracking.free.sight import check
from objslam.tracking.free.volume import probe

CELLS_ACROSS, PATCHES, LEAST_CELLS, POINTS = 180, 3, 40, 200
LEAST_AREA = 0.25  # times the radius squared
TURNS, SHORTLIST, FINALISTS = 240, 30, 8
LEAST_EXPLAINED, LEAST_SHOWN = 0.7, 0.5  # of the patch; of the side that the object would turn to the camera
MOST_DOUBT, MOST_UNLIKE, MOST_JOINED = 0.1, 0.3, 0.5
LOYALTY = 0.03  # the cost of each radian from the last pose, which settles what shape and colour leave open
_TURNS = Rotation.random(TURNS, rng=0).as_matrix()


def patches(body: Body, frame: Frame, max_depth: float, near: Array | None) -> Iterator[tuple[Glimpse, Array]]:
    """Unbroken surfaces of the object's colours, and no larger than it. The likeliest come first.

    If the object is known to be `near` a point in the camera's frame, only those that are.
    """
    box = (0, 0, frame.camera.width, frame.camera.height)
    seen = cropped(frame, box, frame.sensor.sigma(max(10 * body.radius, 0.5)), max_depth, CELLS_ACROSS)
    odds = body.palette.against_all[seen.hues]
    likely = seen.steady & (odds > 0) & (body.palette.against_beside[seen.hues] > AGAINST)
    if near is not None:
        likely &= np.square(seen.points - near).sum(axis=2) < (1.5 * body.radius) ** 2
    labels = cv2.connectedComponents(cv2.morphologyEx(likely.view(np.uint8), cv2.MORPH_CLOSE, None))[1] * likely
    for label in 1 + np.argsort(-np.bincount(labels.ravel(), odds.ravel())[1:], kind="stable")[:PATCHES]:
        if np.count_nonzero(cells := labels == label) >= LEAST_CELLS and seen.area(cells) > LEAST_AREA * body.radius**2:
            points = seen.points[cells]
            if np.percentile(np.linalg.norm(points - np.median(points, axis=0), axis=1), 80) < 1.5 * body.radius:
                yield seen._replace(sigma=frame.sensor.sigma(float(np.median(points[:, 2])))), cells


def _unlike(body: Body, seen: Glimpse, T_volume_camera: Array) -> float:
    """The share of the keyframes' points, of those that show, which have another colour now."""
    views = [(each.observation, each.T_volume_depth) for each in body.keyframes]
    if not views:
        return 0.0
    rows = slice(600 // len(views) + 1)
    parts = [(apply(T, x.points[rows]), x.normals[rows] @ T[:3, :3].T, x.tones[rows]) for x, T in views]
    points, normals, before = (np.vstack(column) for column in zip(*parts, strict=True))
    found = seen.frame.sight(points, T_volume_camera, seen.sigma)
    shows = found.on & (np.einsum("ij,ij->i", unit(T_volume_camera[:3, 3] - points), normals) > 0.4)
    return float(
        unlike(tones(seen.frame.colour[found.v[shows], found.u[shows]]), before[shows]).sum() / (shows.sum() + 5)
    )


def _stands_out(body: Body, seen: Glimpse, T_volume_camera: Array, sigma: float) -> bool:
    """Any flat side fits somewhere in a table or a wall, but there the depth runs on past the outline."""
    points, on = apply(T_volume_camera, seen.points[seen.steady]), np.zeros(seen.steady.shape, np.uint8)
    near = np.linalg.norm(points, axis=1) < 1.2 * body.radius
    near[near] = np.abs(probe(body.volume, points[near], 0 * points[near]).distances) < 2 * sigma
    on[seen.steady] = near
    ring = cv2.dilate(on, None) > cv2.morphologyEx(on, cv2.MORPH_CLOSE, None)
    return bool(seen.steady[ring].sum() < MOST_JOINED * ring.sum())


def placed(body: Body, seen: Glimpse, cells: Array, T_volume_last: Array, widely: bool) -> Array | None:
    """The `T_volume_camera` that explains the cells, if one does. Unless `widely`, it has hardly turned."""
    surfels = seen.surfels(cells)[cells & seen.steady].astype(float)
    if len(surfels) < LEAST_CELLS or not len(body.skin):
        return None
    points, normals = np.hsplit(np.random.default_rng(0).permutation(surfels)[:POINTS], 2)
    turns = T_volume_last[:3, :3] @ np.concatenate([np.eye(3)[None], _TURNS[: TURNS * widely]])
    facing = (-turns @ unit(middle := points.mean(axis=0)) @ body.skin[:300, 3:].T).clip(1e-3)
    poses = np.tile(np.eye(4), (len(turns), 1, 1))
    poses[:, :3, :3] = turns
    poses[:, :3, 3] = facing @ body.skin[:300, :3] / facing.sum(axis=1, keepdims=True) - turns @ middle
    field, sigma = body.volume.field, max(seen.sigma, body.volume.voxel)
    stages = (
        (40, body.radius * np.geomspace(0.2, 0.06, 6), SHORTLIST),
        (POINTS, np.geomspace(2, 1, 6) * sigma, FINALISTS),
    )
    for count, sigmas, most in stages:
        poses, costs = align_many(field, poses, points[:count], normals[:count], sigmas)
        costs[0] = 0  # the one from the last pose always goes on
        poses = poses[np.argsort(costs, kind="stable")]
        poses = poses[distinct(poses, middle, 0.2, 0.2 * body.radius, most)]
    best, least = None, np.inf
    for T in poses:
        found, view = probe(body.volume, apply(T, points), normals @ T[:3, :3].T), check(body, seen, T)
        explained = np.mean((np.abs(found.distances) < 2 * sigma) & (found.doubts < body.sure))
        shows = explained > LEAST_EXPLAINED and view.doubt < MOST_DOUBT and view.on > LEAST_SHOWN * view.facing
        if shows and (colours := _unlike(body, seen, T)) < MOST_UNLIKE:
            cost = view.doubt + colours - explained + LOYALTY * turn(invert(T) @ T_volume_last)
            best, least = (T, cost) if cost < least else (best, least)
    return best if best is not None and _stands_out(body, seen, best, sigma) else None
