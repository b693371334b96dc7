"""Which keyframes add nothing, so that memory follows the size of the scene and not the length of the run."""

import numpy as np

from objslam.geometry.transforms import apply, view_motions
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark

SAME_VIEW = 0.7  # of the motion that makes a keyframe
KEPT_AREA, FEW_VIEWS = 0.7, 3


def _needs(landmark: Landmark, old: int, new: int) -> bool:
    """Whether the old keyframe has a view of it that the new one does not make up for."""
    if old not in landmark.observations:
        # A saved map brings its objects back from their keyframes.
        return len(landmark.observations) < FEW_VIEWS and old in sorted(landmark.keyframes)[-FEW_VIEWS:]
    later, best = landmark.observations.get(new), sorted(each.area for each in landmark.observations.values())
    if later is None and len(best) > 4 * FEW_VIEWS:
        return False
    return later is None or later.area < KEPT_AREA * landmark.observations[old].area


def superseded(graph: Graph, landmarks: list[Landmark], new: int) -> list[int]:
    """Older keyframes of the same camera, from much the same place as that one."""
    frame, older = (
        graph.frame(new),
        [index for index in graph.facing(apply(graph.poses[new], np.array([0, 0, 0.5]))) if index < new],
    )
    older = [index for index in older if graph.frame(index).sensor.name == frame.sensor.name]
    poses, depth = np.reshape([graph.poses[index] for index in older], (-1, 4, 4)), frame.depth[::8, ::8]
    near = (
        view_motions(poses, graph.poses[new], float(np.median(depth[depth > 0])))
        < SAME_VIEW * graph.config.keyframe_motion
    )
    return [old for old in np.array(older, int)[near].tolist() if not any(_needs(each, old, new) for each in landmarks)]
