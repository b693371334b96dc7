"""Keeping the background, and the planes in it, up with the keyframes."""

import cv2
import numpy as np

from objslam.core.background import VOXEL, Background
from objslam.core.measurement import Measurement
from objslam.geometry.arrays import Array
from objslam.geometry.depth import Surfels, grid_surfels
from objslam.geometry.transforms import apply
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.mapping.planes import Plane, find_patches, ground_under, merit_of, upward
from objslam.perception.detection.support import masked_points

SURFELS, MASK_MARGIN = 7000, 1 / 120  # the second is an angle
FEW_PATCHES, UNCONFIRMED = 2, 4  # the second: keyframes that face a plane, for each that shows it


def _widened(pixels: Array, focal: float) -> Array:
    return cv2.dilate(pixels.view(np.uint8), None, iterations=round(MASK_MARGIN * focal)).view(bool)


def bare_surfels(index: int, taken: Array, graph: Graph) -> Surfels:
    """Of a keyframe, away from the pixels `taken`."""
    frame = graph.frame(index)
    return grid_surfels(frame.depth * ~_widened(taken, frame.camera.fx), frame.camera, SURFELS)


def measure_planes(index: int, labels: Array, graph: Graph) -> None:
    frame, T = graph.frame(index), graph.poses[index]
    seen = grid_surfels(frame.depth * (labels == 0), frame.camera, count := 2500)
    near = Surfels(*(column[seen.points[:, 2] < graph.config.obstacle_range] for column in seen))
    objects = list(masked_points(frame, labels, 8).values())
    for plane, patch in find_patches(graph.planes, near, 1 / count, frame, T, graph.slack):
        if plane is None:
            graph.planes.append(plane := Plane(T @ patch.T_camera_patch, np.empty((0, 3))))
        if not (graph.config.objects_only and plane.patches):
            plane.patches[index] = patch._replace(points=patch.points[:0])
        plane.widen(apply(T, patch.points))
        plane.sightings += 1
        plane.merit += merit_of(patch, objects, frame)
    graph.up = upward(graph.planes, frame, T)


def forget_false_planes(landmarks: list[Landmark], graph: Graph, final: bool = False) -> None:
    """An object's flat side passes for a plane in a keyframe that has no mask on it. Others no second view confirms."""
    for plane in [each for each in graph.planes if each.sightings <= FEW_PATCHES and not each.saved]:
        corners, used = (
            plane.support.outline,
            any(x.ground is plane and x.estimate.stance == "resting" for x in landmarks),
        )
        unconfirmed = final and not used and plane.sightings < len(graph.facing(corners.mean(axis=0))) / UNCONFIRMED
        if unconfirmed or any((each.gaps(corners, VOXEL) < VOXEL).mean() > 0.7 for each in landmarks):
            graph.planes.remove(plane)
            for landmark in [each for each in graph.landmarks if each.ground is plane]:
                landmark.ground = ground_under(landmark.estimate.middle[None], graph.supports)


def without_objects(background: Background, landmarks: list[Landmark], graph: Graph) -> Background:
    """A mask that was missing leaves its object in the background."""
    for landmark in landmarks:
        reach = np.outer([-1, 1], np.full(3, landmark.estimate.radius))

        def on_it(points: Array, landmark: Landmark = landmark) -> Array:
            raised = (
                1 if landmark.ground is None else np.abs(points @ landmark.ground.plane[:3] + landmark.ground.plane[3])
            )
            return landmark.gaps(points, VOXEL) < np.minimum(graph.slack + VOXEL / 2, raised - 0.002)

        background = background.without(landmark.estimate.middle + reach, 0, on_it)
    return background


def with_keyframe(background: Background, index: int, passing: Array | None, graph: Graph) -> Background:
    frame, T, reach = graph.frame(index), graph.poses[index], graph.config.obstacle_range
    taken = graph.labels[index] > 0 if passing is None else (graph.labels[index] > 0) | passing
    points, normals, *_ = bare_surfels(index, taken, graph)
    seen = Measurement(points, normals, frame.sensor.sigma(points[:, 2]), np.ones(len(points))).subset(
        points[:, 2] < reach
    )
    return background.carved(frame, T, taken, reach, graph.slack).with_surface(seen.moved(T))
