"""Following objects that are nudged, moved or replaced."""

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.planes import heights, plane_of
from objslam.geometry.transforms import apply, invert
from objslam.mapping.existence import find_displaced, fresh_share
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark, Seen
from objslam.mapping.modelling import neighbours
from objslam.mapping.planes import Plane
from objslam.mapping.reidentification import Finder
from objslam.mapping.roster import Roster
from objslam.shapes.fitting import Fitter, Placement
from objslam.shapes.observation import View

VIEWS, POINTS, RESTING_GAP, RENAMED_SLACK = 4, 2400, 0.015, 0.01


def _finder(landmark: Landmark, views: list[View], ground: Plane | None, graph: Graph, earlier: list[View]) -> Finder:
    near = views[0].T_world_camera[:3, 3]
    return Finder(
        landmark, graph.poses, Fitter(views, graph.ground_frame(ground, near), graph.config), Seen.of(earlier, POINTS)
    )


def follow_nudge(landmark: Landmark, view: View, points: Array, graph: Graph, roster: Roster) -> bool:
    """Whether it has shifted to where that view, which is not yet one of its own, has it. `points` are the view's.

    A poor shape may fit better elsewhere, so the measurements must say so too.
    """
    finder = _finder(landmark, [view], landmark.ground, graph, earlier := landmark.views(graph.poses, 8))
    if not finder.could_be() or (found := finder.nudged(2 * max(graph.slack, graph.aside))) is None:
        return False
    frame, seen = graph.frame(view.observation.keyframe), Seen.of(earlier, POINTS // 4).points

    def contradiction(motion: Array) -> float:
        doubt = frame.sight(apply(motion, seen), view.T_world_camera, graph.slack, graph.aside).doubt
        return doubt + fresh_share(landmark, apply(invert(motion), points), graph)

    before, after = contradiction(np.eye(4)), contradiction(finder.own_pose(found) @ landmark.estimate.T_object_world)
    if after >= before / 4:
        return False
    landmark.detach(graph.poses)
    landmark.observations[view.observation.keyframe], landmark.since = view.observation, view.observation.keyframe - 1
    roster.place(graph, landmark, finder.own_pose(found), landmark.ground)
    return True


def realign(landmark: Landmark, graph: Graph, roster: Roster) -> None:
    """Place a moved object by all its views since. They may show a handle, or the far side, for the first time."""
    earlier = landmark.views(graph.poses)[: len(landmark.past)]
    finder = _finder(landmark, landmark.views(graph.poses, VIEWS, with_past=False), landmark.ground, graph, earlier)
    found = finder.upright(landmark.completed(graph.poses).middle)
    roster.place(graph, landmark, finder.own_pose(found), landmark.ground)


def _in_place_of(landmark: Landmark, newcomer: Landmark, graph: Graph) -> tuple[Placement, Finder] | None:
    finder = _finder(
        landmark, newcomer.views(graph.poses, VIEWS), newcomer.ground, graph, landmark.views(graph.poses, 8)
    )
    if not finder.could_be():
        return None
    shape, T_world_ground = (
        newcomer.estimate,
        graph.ground_frame(newcomer.ground, newcomer.views(graph.poses)[0][1][:3, 3]),
    )
    base = heights(plane_of(shape.T_object_world @ T_world_ground), shape.shape.outer_points).min()
    found = finder.upright(shape.middle, base * (base > RESTING_GAP))
    if not finder.explains(found, 0) and len(finder.now.points):
        found = min(found, finder.tumbled(shape.middle), key=lambda each: each.cost)
    renamed = None not in (landmark.name, newcomer.name) and landmark.name != newcomer.name
    likely = found.misfit < newcomer.misfit + RENAMED_SLACK or not renamed
    return (found, finder) if likely and finder.explains(found, newcomer.misfit) else None


def recognise_moved(newcomers: list[Landmark], graph: Graph, roster: Roster) -> None:
    """Give absent objects the places of the newcomers that they fit, best fits first.

    A pair that does not fit is tried again each time the newcomer's views double.
    """
    for newcomer in [each for each in newcomers if each.since >= 0 and each.observations and each in graph.landmarks]:
        for displaced in find_displaced(newcomer, neighbours(newcomer, graph), graph):
            roster.depart(graph, displaced, f"object {newcomer.id} is in its place")
    fits = []
    for newcomer in [each for each in newcomers if each.observations and not each.past and each in graph.landmarks]:
        for landmark, last in roster.absent.items():
            tried = landmark.id, len(newcomer.observations).bit_length()
            if last < min(newcomer.observations) and tried not in newcomer.unlike:
                newcomer.unlike.add(tried)
                if fit := _in_place_of(landmark, newcomer, graph):
                    fits.append((*fit, landmark, newcomer))
    for i in np.argsort([fit[0].cost for fit in fits], kind="stable"):
        found, finder, landmark, newcomer = fits[i]
        if landmark in roster.absent and newcomer in graph.landmarks:
            landmark.since = max(newcomer.since, roster.absent[landmark])
            roster.place(graph, landmark, finder.own_pose(found), newcomer.ground)
            roster.absorb(graph, landmark, newcomer)
            landmark.jump(landmark.estimate, graph.poses)
