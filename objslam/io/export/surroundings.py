"""What is fixed: the lowest support, and the points of everything else that is no object."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from objslam.core.background import VOXEL, Background
from objslam.core.frame import Frame
from objslam.core.measurement import Measurement
from objslam.core.object_map import ObjectMap
from objslam.core.relations import HIDDEN_CONTACT
from objslam.core.support import LEVEL
from objslam.geometry.arrays import Array
from objslam.geometry.depth import NEAREST, grid_surfels
from objslam.geometry.painted import cell_numbers, means_by
from objslam.geometry.planes import frame_on, heights
from objslam.geometry.transforms import apply, invert, rigid
from objslam.io.export.obstacles import COVER, Box
from objslam.io.export.robot_base import around_base, on_base
from objslam.io.saved_run import Run

SUPPORT_THICKNESS, SUPPORT_MARGIN, SHELF_THICKNESS = 0.02, 0.1, 0.004
SUNK = 0.003  # how far a thing may be off a plane that it lies in or on
THIN, MOST_KEYFRAMES = 0.02, 30  # the first is an angle


class Surroundings(NamedTuple):
    obstacles: Array  # points
    support: Box | None  # its z is up
    table: list[Box]  # the support less the part under the robot


def _on_objects(frame: Frame) -> Array:
    """The pixels of their masks, and a few round those."""
    taken = np.isin(frame.masks.labels, list(frame.masks.categories)) if frame.masks else frame.depth < 0
    return cv2.dilate(taken.view(np.uint8), None, iterations=round(frame.camera.fx / 120)).view(bool)


def background_of(run: Run) -> Background:
    """A map of format 1 has none, so its keyframes are taken in."""
    background, reach = run.map.background, run.config.obstacle_range
    for frame in [] if background.tiles else run.keyframes:
        if (T := frame.T_world_camera) is not None:
            taken = _on_objects(frame)
            points, normals, *_ = grid_surfels(frame.depth * (frame.depth < reach) * ~taken, frame.camera, 7000)
            seen = Measurement(points, normals, frame.sensor.sigma(points[:, 2]), np.ones(len(points)))
            background = background.carved(frame, T, taken, reach, VOXEL).with_surface(seen.moved(T))
    return background


def _thin_things(keyframes: list[Frame], reach: float) -> Array:
    """Such as cables, which are too narrow for the background's patches. Later views overrule earlier ones."""
    points = np.empty((0, 3))
    for frame in keyframes[:: -math.ceil(len(keyframes) / MOST_KEYFRAMES)][::-1]:
        if (T := frame.T_world_camera) is None:
            continue
        depth, window = frame.depth, np.ones((2 * round(frame.camera.fx * THIN / 2) + 1,) * 2)
        behind = cv2.morphologyEx(depth, cv2.MORPH_CLOSE, window) - depth
        thin = (depth > NEAREST) & (depth < reach) & (behind > 2 * VOXEL + 4 * frame.sensor.sigma(depth))
        _, strand, sizes, _ = cv2.connectedComponentsWithStats((thin & ~_on_objects(frame)).view(np.uint8))
        long = np.append(False, sizes[1:, 2:4].max(axis=1) > 2 * len(window))
        found = apply(T, frame.camera.points(depth)[long[strand]])
        points = np.vstack([points[~frame.sight(points, T).through], found])
        points = means_by(cell_numbers(points, VOXEL / 2), points)[0] if len(points) else points
    return points


def floor_of(object_map: ObjectMap) -> Array | None:
    """The plane of a support that no object reaches below."""
    if (lowest := object_map.lowest_plane) is None or not object_map.objects:
        return lowest
    points = np.vstack([item.world_mesh.vertices[::10] for item in object_map.objects])
    planes = [lowest, *(x.plane for x in object_map.supports if x.plane[:3] @ lowest[:3] > LEVEL)]
    rise = heights(lowest, points).min()
    highest, lowered = max(rise, 0) + HIDDEN_CONTACT, lowest - [0, 0, 0, rise]
    return next((plane for plane in planes if -SUNK < heights(plane, points).min() < highest), lowered)


def _on_plane(background: Background, plane: Array) -> Array:
    """The points that are no further from it than its own scatter explains."""
    rise, parallel = np.abs(heights(plane, background.points)), background.normals @ plane[:3] > 0.9
    scatter = 1.5 * np.median(flat) if len(flat := rise[parallel & (rise < 2 * VOXEL)]) else 0
    return np.asarray(rise < SUNK + np.where(parallel, 2.5, 1.5) * scatter)


def _slab(plane: Array, points: Array, margin: float, thickness: float) -> Box:
    """Under the points, with its top in the plane."""
    T = frame_on(plane, np.zeros(3))
    xy = apply(invert(T), points)[:, :2] if len(points) else np.zeros((1, 2))
    low, high = xy.min(axis=0) - margin, xy.max(axis=0) + margin
    return Box(T @ rigid(None, (*(low + high) / 2, -thickness / 2)), np.append(high - low, thickness))


def surroundings(run: Run, background: Background, robot: bool) -> Surroundings:
    """Within the workspace. With a `robot` at the origin, its base is left out."""
    plane, objects, box = floor_of(run.map), run.map.objects, run.config.workspace

    def wanted(points: Array) -> Array:
        return points if box is None else points[((points >= box[:3]) & (points <= box[3:])).all(axis=1)]

    level = np.zeros(len(background.points), bool) if plane is None else _on_plane(background, plane)
    obstacles = np.vstack([background.points[~level], _thin_things(run.keyframes, run.config.obstacle_range)])
    own = on_base(obstacles) if robot else np.zeros(len(obstacles), bool)
    base, obstacles = obstacles[own], wanted(obstacles[~own])
    for item in objects:  # what a mask missed of an object is no obstacle to it
        close = np.flatnonzero(((obstacles > item.box[0]) & (obstacles < item.box[1])).all(axis=1))
        obstacles = np.delete(obstacles, close[item.distance(obstacles[close]) < COVER], axis=0)
    if plane is None:
        return Surroundings(obstacles, None, [])
    carried = np.vstack([wanted(background.points[level]), *(item.skin[0] for item in objects)])
    support = _slab(plane, carried, SUPPORT_MARGIN if box is None else COVER, SUPPORT_THICKNESS)
    local = apply(invert(support.T_frame_box), obstacles)
    obstacles = obstacles[(np.abs(local[:, :2]) > support.size[:2] / 2).any(axis=1) | (heights(plane, obstacles) > 0)]
    return Surroundings(obstacles, support, around_base(support, base) if robot else [support])


def shelves(object_map: ObjectMap, objects: Array) -> list[Box]:
    """No camera sees the part of a higher support that an object stands on. None may hold the objects' points."""
    planes, floor = [x.plane for x in object_map.supports], floor_of(object_map)
    raised = [x for x in object_map.objects if x.support is not None and planes[x.support] is not floor]
    slabs = [_slab(planes[x.support or 0], x.skin[0], COVER, SHELF_THICKNESS) for x in raised]
    return [slab for slab in slabs if not slab.holds(objects)]
