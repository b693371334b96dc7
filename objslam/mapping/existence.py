"""What views say about whether an object is there, is still there, and is the same as another.

A mask is a noisy vote, so each adds a log likelihood ratio, and no single view decides unless depth does.
"""

from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.planes import heights
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark, Seen
from objslam.shapes.appearance import UNLIKE, tones, unlike
from objslam.shapes.recognition import GOOD_MISFIT, HIDDEN

PRIOR, SURE_MASK, WEAK_MASK, MISSING_MASK = -1.0, 4.0, 2.5, -1.2
POINTS, MIN_POINTS = 300, 10
GONE, GONE_SHARE, DISTURBED = 0.7, 0.3, 0.15  # shares of its points
RECOLOURED, SUNK = 0.75, 0.45  # a share of its points, and tolerances
DARK_CHANCES = 3  # depth sees through glass, so its mask must stay away for this many keyframes
SAME_SURFACE, SAME_SHAPE, MERGED = 0.006, 2.5, 2.0
GLIMPSE, MAX_HIDDEN = 6, 0.2  # keyframes for each that shows it; metres
APART = {True: 3.0, False: 1.2}  # what two masks count for against one on both, from the user or from a detector


class Look(NamedTuple):
    """What one frame shows of the points that were measured on one object."""

    points: int
    through: int
    labels: Array  # of the pixels in which a point was measured again
    unhidden: int
    changed: bool  # what is there now has another colour, or lies a little lower all over

    @property
    def doubt(self) -> float:
        enough = self.through >= max(MIN_POINTS, self.points / 20)
        return self.through / (self.through + len(self.labels)) if enough else 0.0


def look(landmark: Landmark, seen: Seen, frame: Frame, labels: Array, T_world_camera: Array, graph: Graph) -> Look:
    slack = graph.slack
    if not landmark.has_depth:
        points = landmark.estimate.middle + np.random.default_rng(0).normal(0, 0.01, (2 * MIN_POINTS, 3))
        found = frame.sight(points, T_world_camera, slack)
        return Look(
            len(points), int(found.through.sum()), np.empty(0, int), int((found.in_view & ~found.hidden).sum()), False
        )
    rows, flat = np.arange(0, len(seen.points), max(len(seen.points) // POINTS, 1)), False
    if landmark.ground is not None:  # the ground would confirm its foot even if it had gone
        raised = rows[heights(landmark.ground.plane, seen.points[rows]) > 2 * slack]
        rows, flat = (raised, False) if len(raised) > GONE_SHARE * len(rows) else (rows, True)
    found = frame.sight(seen.points[rows], T_world_camera, slack, graph.aside)
    met = found.on & (np.abs(found.beyond) < 1) & (found.beyond != 0)
    facing = met & (((T_world_camera[:3, 3] - seen.points[rows]) * seen.normals[rows]).sum(axis=1) > 0.1)
    changed = False
    if facing.sum() > max(MIN_POINTS, GONE_SHARE * len(rows) / 2):
        now = tones(frame.colour[found.v[facing], found.u[facing]])
        sunk = flat and np.median(found.beyond[facing]) > SUNK
        changed = bool(sunk or unlike(now / 2, seen.tones[rows[facing]] / 2).mean() > RECOLOURED)
    return Look(len(rows), int(found.through.sum()), labels[found.v[met], found.u[met]], int(found.on.sum()), changed)


def fresh_share(landmark: Landmark, points: Array, graph: Graph) -> float:
    """Of a mask's points, the share that the landmark's own keyframes saw through more often than not."""
    own = [view.observation.keyframe for view in landmark.views(graph.poses, 4, with_past=False)]
    if not (len(points) and own and landmark.has_depth):
        return 0.0
    sights = [graph.frame(index).sight(points, graph.poses[index], graph.slack, graph.aside) for index in own]
    return float((np.sum([each.through.astype(int) - each.on for each in sights], axis=0) > 0).mean())


def departure(landmark: Landmark, found: Look) -> float:
    """How much a look adds to the case that it has left its place."""
    if found.doubt > GONE:
        return found.through / found.points / GONE_SHARE if landmark.has_depth else 1.001 / DARK_CHANCES
    return 0.5 * (found.changed and np.count_nonzero(found.labels) < len(found.labels) / 2)


def vote_for(masks: Masks, label: int) -> float:
    score = min(masks.scores.get(label, 1.0), 0.999)
    return float(np.clip(WEAK_MASK + np.log(score / (1 - score)) / 2, WEAK_MASK, SURE_MASK))


def vote_against(found: Look) -> float:
    """Of a keyframe that has no mask on it. A detector is excused what is mostly hidden."""
    return MISSING_MASK * min(2 * found.unhidden / max(found.points, 1), 1) ** 2


def earlier_votes(landmark: Landmark, graph: Graph) -> float:
    """Of the keyframes before its first. They count only at the end, or what was missed at first would never stay."""
    first, seen = min(landmark.observations, default=0), landmark.seen(graph.poses, POINTS)
    earlier = [i for i in graph.facing(landmark.estimate.middle) if landmark.since < i < first and i in graph.masked]
    return sum(
        vote_against(look(landmark, seen, graph.frame(i), graph.labels[i], graph.poses[i], graph)) for i in earlier
    )


def _mostly_hidden(landmark: Landmark, graph: Graph) -> bool:
    """Many keyframes looked its way, and the few that show it do so through a gap, or have no depth on it."""
    views = landmark.observations.values()
    few = bool(views) and not landmark.past and len(views) < len(graph.facing(landmark.estimate.middle)) / 2
    return few and (min(each.occluded for each in views) > HIDDEN or not landmark.has_depth)


def is_glimpse(landmark: Landmark, graph: Graph) -> bool:
    return len(landmark.observations) <= len(graph.poses) / GLIMPSE and _mostly_hidden(landmark, graph)


def _are_ends(host: Landmark, guest: Landmark, graph: Graph) -> bool:
    """Whether two things that no view has both of are alike, with only hidden space between them."""
    if host.name != guest.name or np.linalg.norm(host.estimate.middle - guest.estimate.middle) > MAX_HIDDEN:
        return False
    one, other = (each.seen(graph.poses, POINTS) for each in (host, guest))
    if not (len(one.points) and len(other.points) and _mostly_hidden(guest, graph)):
        return False
    apart, nearest = KDTree(one.points).query(other.points)
    between = np.linspace(other.points[apart.argmin()], one.points[nearest[apart.argmin()]], 10)
    empty = np.any(
        [graph.frame(i).sight(between, graph.poses[i], graph.slack).through for i in graph.facing(between[5])], axis=0
    )
    return not empty.any() and (KDTree(one.tones).query(other.tones)[0] > UNLIKE / 2).mean() < 0.3


def _on(guest: Landmark, host: Landmark, graph: Graph, inside: bool) -> float:
    """The share of one's measured points that lie on the other's shape, or also in it."""
    if np.linalg.norm(guest.estimate.middle - host.estimate.middle) > host.estimate.radius + guest.estimate.radius / 2:
        return 0.0
    gaps = host.gaps(guest.seen(graph.poses, POINTS).points, SAME_SURFACE)
    return float(((gaps if inside else np.abs(gaps)) < SAME_SURFACE).sum() / max(len(gaps), 1))


def find_displaced(newcomer: Landmark, others: list[Landmark], graph: Graph) -> list[Landmark]:
    """Those that were not seen since it came, and that it fills the place of."""
    unseen = [each for each in others if max(each.observations, default=-1) < min(newcomer.observations)]
    return [each for each in unseen if _on(each, newcomer, graph, inside=True) > 0.5]


def find_duplicate(graph: Graph, among: list[Landmark], final: bool) -> tuple[Landmark, Landmark] | None:
    """A host and a guest that masks and shapes say are one object."""
    for host, guest in permutations(among, 2):
        joined = host.joined.get(guest.id, set())
        apart = len((host.observations.keys() & guest.observations.keys()) - joined)
        odds, needed = len(joined) - apart * APART[bool(host.given or guest.given)], 0.1 if final else MERGED
        if odds + SAME_SHAPE * max(apart, 1) > 0:
            # A completed shape is too loose a guess to say that two masks are wrong.
            telling = not apart or ((host.is_box or not host.is_completed) and host.misfit < 2 * GOOD_MISFIT)
            if telling and _on(guest, host, graph, inside=not apart) > 0.5:
                return host, guest
            larger = len(host.observations) >= len(guest.observations)
            if larger and (odds >= needed or (final and not apart and _are_ends(host, guest, graph))):
                return host, guest
    return None
