"""From a keyframe's masks to observations of old and new landmarks."""

from collections.abc import Callable
from itertools import permutations

import numpy as np
from scipy.spatial import KDTree

from objslam.core.frame import Masks
from objslam.core.motion import UnusedMask
from objslam.geometry.arrays import Array
from objslam.geometry.threads import on_both_cores
from objslam.geometry.transforms import apply
from objslam.mapping import existence
from objslam.mapping.association import Association, Match
from objslam.mapping.changes import follow_nudge
from objslam.mapping.existence import DISTURBED, Look
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.mapping.planes import Plane, plane_in
from objslam.mapping.roster import Roster
from objslam.mapping.screening import TOO_SMALL, earlier_sights
from objslam.shapes.appearance import tones, unlike
from objslam.shapes.fitting import Fitter
from objslam.shapes.observation import View, observe
from objslam.shapes.prior import ShapePrior
from objslam.shapes.recognition import recognise

REPLACED = 0.4  # the share of a mask that is where its object's own views saw nothing
RENAMED = 0.4  # of the case that it has gone
SPLIT_PRIOR, TWO_MASKS, ONE_MASK = -3.0, 2.0, -1.0  # log odds
Objection = Callable[[View, Array, Plane | None], str | None]  # to a view and its mask, over a ground


def take_out_gone(looks: dict[Landmark, Look], graph: Graph, roster: Roster) -> list[Landmark]:
    """Returns the rest."""
    for landmark, found in looks.items():
        landmark.departure += existence.departure(landmark, found)
        if landmark.departure >= 1:
            roster.depart(graph, landmark, "a camera saw that it is no longer there")
    return [each for each in looks if each in graph.landmarks]


def _disown(host: Landmark, part: Array, rest: Array, graph: Graph, roster: Roster) -> None:
    """Take out of the host's views what is nearer to a part that has proved to be another object."""
    tree = KDTree(np.vstack([part, rest]))
    for index in list(host.observations):
        frame, (v, u) = graph.frame(index), np.nonzero(graph.labels[index] == host.id)
        points = apply(graph.poses[index], frame.camera.unproject(u, v, frame.depth[v, u]))
        theirs = np.zeros(frame.depth.shape, bool)
        theirs[v, u] = (tree.query(points, eps=1)[1] < len(part)) | (frame.depth[v, u] == 0)
        roster.relabel(graph, index, theirs, 0)
        host.observations[index] = graph.observation(index, host.id, host.ground) or host.observations[index]
    host.split, host.recognised_with = 0.0, 0


def _settle_owners(index: int, masks: Masks, seen: Association, graph: Graph, roster: Roster) -> dict[int, Match]:
    """The matches, less owners that the mask has replaced, or that masks have shown to be several objects."""
    frame, T = graph.frame(index), graph.poses[index]
    matches = seen.assign(present := take_out_gone(seen.looks, graph, roster))
    main = {match.owners[0]: match for match in matches.values() if len(match.owners) == 1 and not match.is_part}
    single = {label: match for label, match in matches.items() if len(match.owners) == 1}
    fresh = {label: existence.fresh_share(match.owners[0], match.points, graph) for label, match in single.items()}
    doubts = {
        label: fresh[label] + seen.looks[match.owners[0]].doubt * (not match.is_part) for label, match in single.items()
    }
    # What all the objects in view share is an error of the camera's.
    usual = 2 * float(np.percentile(list(doubts.values()), 30)) if len(doubts) > 2 else 0.0
    for label, match in single.items():
        (owner,), changed = match.owners, seen.looks[match.owners[0]].changed
        doubt = doubts[label] - max(usual, graph.aside / owner.estimate.radius)
        if not match.is_part and owner.has_depth and (doubt > DISTURBED or changed):
            observation = observe(index, frame, masks.labels, label, plane_in(match.ground, T))
            if observation and follow_nudge(owner, View(observation, T), match.points, graph, roster):
                continue
            renamed = owner.name is not None and masks.categories.get(label, owner.name) != owner.name
            owner.departure += (doubt - DISTURBED / 2 + changed / 2) / REPLACED + RENAMED * renamed
            if owner.departure >= 1 and fresh[label] - usual < REPLACED:
                roster.depart(graph, owner, "something else is in its place")
        elif not match.is_part:
            owner.departure = 0.0
        if fresh[label] - usual > REPLACED or owner not in graph.landmarks:
            match.owners.clear()
        elif match.is_part and match.fills and owner in main:
            owner.split += TWO_MASKS - ONE_MASK
            if owner.split + SPLIT_PRIOR + ONE_MASK > 0:
                _disown(owner, match.points, main[owner].points, graph, roster)
                match.owners.clear()
    for match in matches.values():
        match.owners[:] = [each for each in match.owners if each in graph.landmarks]
    for landmark in present:
        if not any(landmark in match.owners for match in matches.values()) and index in graph.masked:
            landmark.existence += existence.vote_against(seen.looks[landmark])
        landmark.split = max(landmark.split + ONE_MASK * (landmark in main), ONE_MASK)
    return matches


def _credit(landmark: Landmark, masks: Masks, label: int, time: float) -> None:
    landmark.existence += existence.vote_for(masks, label)
    name = masks.categories.get(label)
    landmark.names.update([name] if name else [])
    if label not in masks.scores:
        landmark.given += [UnusedMask(time, label, name, "")] * (len(landmark.given) < 5)
        landmark.label = landmark.name


def take_masks(
    index: int, masks: Masks, graph: Graph, roster: Roster, prior: ShapePrior, objection: Objection
) -> list[Landmark]:
    """Returns the new landmarks."""
    frame, T = graph.frame(index), graph.poses[index]
    seen = Association(graph, frame, masks.labels, T)
    graph.masked.update([index] if seen.matches else [])
    matches, ids, born = _settle_owners(index, masks, seen, graph, roster), np.zeros_like(graph.labels[index]), []
    for label, (_, ground, owners, is_part, fills) in matches.items():
        mask = masks.labels == label
        if len(owners) > 1 or (owners and is_part and not fills):
            ids[mask] = seen.divide(label, owners)
            for one, other in permutations(owners, 2):
                one.joined[other.id].add(index)
        elif owners:
            ids[mask] = owners[0].id
            _credit(owners[0], masks, label, frame.time)
        else:
            observation = observe(index, frame, masks.labels, label, plane_in(ground, T))
            reason = objection(View(observation, T), mask, ground) if observation else TOO_SMALL
            if observation and not reason:
                born.append((roster.new_id(graph), label, View(observation, T), ground))
                ids[mask] = born[-1][0]
            elif reason and label not in masks.scores:
                roster.unused.append(UnusedMask(frame.time, label, masks.categories.get(label), reason))
    graph.labels[index] = ids
    roster.relabelled.add(index)
    matched = list(dict.fromkeys(owner for match in matches.values() for owner in match.owners))
    for landmark, observation in zip(
        matched, on_both_cores(lambda x: graph.observation(index, x.id, x.ground), matched), strict=True
    ):
        landmark.observations |= {index: observation} if observation else {}

    made = on_both_cores(lambda x: new_landmark(x[0], *x[2:], masks.categories.get(x[1]), graph, prior), born)
    for (_, label, view, _), new in zip(born, made, strict=True):
        graph.landmarks.append(new)
        _credit(new, masks, label, frame.time)
        _look_back(new, view, graph)
    return made


def new_landmark(
    number: int, view: View, ground: Plane | None, name: str | None, graph: Graph, prior: ShapePrior
) -> Landmark:
    observation, T = view
    near = apply(T, observation.points[0]) if ground is None else T[:3, 3]
    fit = recognise(prior, Fitter([view], graph.ground_frame(ground, near), graph.config), name)
    new = Landmark(number, fit.estimate, ground, {observation.keyframe: observation})
    new.jump(fit.estimate, graph.poses)
    new.past_misfit, new.existence = fit.misfit, existence.PRIOR
    return new


def _look_back(new: Landmark, view: View, graph: Graph) -> None:
    """Earlier keyframes may have seen its place empty, or had it as a part of another's mask."""
    known = {each.id: each for each in graph.landmarks}
    for index, sight in earlier_sights(view, graph).items():
        owners = np.bincount(graph.labels[index][sight.v, sight.u][sight.on], minlength=2)
        if sight.doubt > 0.5:
            new.since = index
            new.joined.clear()
        elif (host := known.get(int(owners[1:].argmax()) + 1)) and owners[host.id] > len(sight.on) / 2:
            then = tones(graph.frame(index).colour[sight.v, sight.u])
            if unlike(then, view.observation.tones[: len(then)])[sight.on].mean() < 0.5:
                new.joined[host.id].add(index)
    for number, keyframes in new.joined.items():
        known[number].joined[new.id] = set(keyframes)
