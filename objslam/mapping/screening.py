"""Why a mask that is on no known object is not a new one."""

from itertools import permutations

import cv2
import numpy as np

from objslam.core.background import Background
from objslam.core.frame import Frame
from objslam.geometry.arrays import Array
from objslam.geometry.depth import NEAREST, grid_surfels
from objslam.geometry.planes import heights
from objslam.geometry.transforms import apply
from objslam.geometry.visibility import Sight
from objslam.mapping.graph import Graph
from objslam.shapes.appearance import tones, unlike
from objslam.shapes.observation import Observation, View

MAX_SIZE = 0.7
FLAT, RING = 0.8, 8  # deviations of depth, and pixels
MAX_RESTING_GAP, STILL = 0.025, 0.02
CHANGED_SURFELS, SURFELS = 12, 8000
TOO_SMALL = "it is too small"


def middle_of(observation: Observation, ground: Array | None) -> Array:
    """In the camera's frame, as the ground is. Without depth it is taken to stand on that."""
    if observation.has_depth or ground is None:
        return np.asarray(np.median(observation.points, axis=0))
    ray = np.append(np.median(observation.rays.directions[observation.rays.must_stop], axis=0), 1)
    return ray * (ground[3] - 0.02) / -(ray @ ground[:3])


def earlier_sights(view: View, graph: Graph) -> dict[int, Sight]:
    """Of its points, by the keyframes before it that show their place."""
    if not len(points := apply(view.T_world_camera, view.observation.points[:200])):
        return {}
    earlier = [index for index in graph.facing(points[0]) if index < view.observation.keyframe]
    sights = {
        index: graph.frame(index).sight(points, graph.poses[index], 2 * graph.slack, graph.aside) for index in earlier
    }
    return {index: each for index, each in sights.items() if (each.through | each.on).mean() > 0.5}


def _is_passing(view: View, graph: Graph, background: Background, ground: Array | None) -> bool:
    """It is where a keyframe saw nothing, and it reaches in from outside the picture or touches nothing."""
    doubts = [each.doubt for each in earlier_sights(view, graph).values()]
    if max(doubts, default=0) < 0.5 or (len(doubts) > 1 and max(doubts[-2:]) < STILL):
        return False
    points = apply(view.T_world_camera, view.observation.points[:200])
    gaps = [np.abs(background.around(points, MAX_RESTING_GAP).distance(points)).min()]
    gaps += [each.gaps(points, MAX_RESTING_GAP).min() for each in graph.before(view.T_world_camera)]
    gaps += [] if ground is None else [heights(ground, view.observation.points).min()]
    return view.observation.cut_off or min(gaps) > MAX_RESTING_GAP


def _outlined(colour: Array, mask: Array, ring: Array) -> float:
    """The share of a mask's outline across which the colour changes."""
    left, top, width, height = cv2.boundingRect(ring.view(np.uint8))
    box, size = np.s_[top : top + height, left : left + width], (2 * RING + 1,) * 2
    edge = cv2.morphologyEx(mask[box].view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3))).view(bool)
    sides = [
        cv2.blur(np.dstack([colour[box], np.ones_like(edge)]) * x[box][..., None].astype(np.float32), size)[edge]
        for x in (mask, ring)
    ]
    return (
        float(unlike(*(tones(each[:, :3] / np.maximum(each[:, 3:], 1e-6)) for each in sides)).mean())
        if edge.any()
        else 0.0
    )


def objection(
    view: View,
    frame: Frame,
    mask: Array,
    ground: Array | None,
    graph: Graph,
    background: Background,
    T_given_world: Array | None,
) -> str | None:
    """`ground` is in the camera's frame, and `T_given_world` leads to the workspace's."""
    observation, config, points = view.observation, graph.config, view.observation.points
    ring = cv2.dilate(mask.view(np.uint8), None, iterations=RING).view(bool) & ~mask
    if not observation.has_depth:
        if ground is None:
            return "it has no depth, and no support was seen under it"
        if observation.cut_off:  # the robot's own arm, too near for depth, looks like that
            return "it has no depth, and runs out of the picture"
        if ((frame.depth[ring] > 0) & (frame.depth[ring] < NEAREST)).any():
            return "it has no depth, and may be the shadow of the gripper or of what that holds"
    elif np.ptp(np.percentile(points, [2, 98], axis=0), axis=0).max() > MAX_SIZE:
        return f"it is over {MAX_SIZE} m across"
    middle = middle_of(observation, ground)
    if not 0 < middle[2] < config.max_object_range:
        return "it is further away than max_object_range"
    if (box := config.workspace) is not None:
        place = None if T_given_world is None else apply(T_given_world @ view.T_world_camera, middle)
        if place is None or (place < box[:3]).any() or (place > box[3:]).any():
            return "it is outside the workspace"
    if not observation.has_depth:
        return None
    flat = ground is not None and np.percentile(np.abs(heights(ground, points)), 60) < FLAT * frame.sensor.sigma(
        middle[2]
    )
    if flat and _outlined(frame.colour, mask, ring) < 0.5:
        return "neither depth nor colour tells it from the surface around it"
    return "it was passing through" if _is_passing(view, graph, background, ground) else None


def differ(one: Frame, T_one: Array, other: Frame, T_other: Array, slack: float) -> bool:
    """Whether something has come or gone between two frames."""
    for (frame, T), (judge, T_judge) in permutations([(one, T_one), (other, T_other)]):
        points = apply(T, grid_surfels(frame.depth, frame.camera, SURFELS).points)
        if judge.sight(points, T_judge, 2 * slack).through.sum() > CHANGED_SURFELS:
            return True
    return False
