"""Which object each mask of a frame shows. It goes by what was measured, and never by a mask's number."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array
from objslam.geometry.planes import heights
from objslam.geometry.transforms import apply
from objslam.mapping.existence import MIN_POINTS, Look, look
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.mapping.planes import Plane, ground_under
from objslam.shapes.appearance import tones, unlike
from objslam.shapes.renderer import render_scene

MASK_POINTS, OBJECT_POINTS, STEP = 100, 900, 3
GATE, MIN_RAISED = 3.0, 0.1  # slacks, and a share of a mask
GUESS_WORTH, MIN_SCORE, PART_SHARE = 0.7, 0.25, 0.7
MIN_IOU, MAX_DEPTH_GAP = 0.3, 0.05


class Match(NamedTuple):
    """One mask."""

    points: Array  # some of its measured points, in the world
    ground: Plane | None
    owners: list[Landmark]  # none for a new object, and several where it merges neighbours
    is_part: bool = False  # it is not the mask that its owner was assigned
    fills: bool = True  # all of it is its owner's


class Association:
    """Of one frame's masks with the landmarks before its camera."""

    def __init__(self, graph: Graph, frame: Frame, labels: Array, T_world_camera: Array) -> None:
        self._frame, self._labels, self._T, self._gate = frame, labels, T_world_camera, GATE * graph.slack
        self._seen = {each: each.seen(graph.poses, OBJECT_POINTS) for each in graph.before(T_world_camera)}
        self.looks: dict[Landmark, Look] = {
            each: look(each, seen, frame, labels, T_world_camera, graph) for each, seen in self._seen.items()
        }
        self.matches: dict[int, Match] = {}
        self._tones, supports = dict[int, Array](), graph.supports
        sparse, depth = labels[::STEP, ::STEP], frame.depth[::STEP, ::STEP]
        v, u = np.nonzero(sparse)
        for label in np.unique(owners := sparse[v, u]).tolist():
            rows, columns = v[owners == label], u[owners == label]
            if np.count_nonzero(measured := depth[rows, columns] > 0) < MIN_POINTS:
                # Without depth it stands on what is around it.
                box = np.s_[max(rows.min() - 4, 0) : rows.max() + 5, max(columns.min() - 4, 0) : columns.max() + 5]
                around = frame.camera.subsampled(STEP).points(depth)[box][depth[box] > 0.01]
                self.matches[label] = Match(np.empty((0, 3)), ground_under(apply(self._T, around), supports), [])
                continue
            rows, columns = (
                STEP * each[measured][:: measured.sum() // (3 * MASK_POINTS) + 1] for each in (rows, columns)
            )
            points = apply(self._T, frame.camera.unproject(columns, rows, frame.depth[rows, columns]))
            kept = np.arange(len(points))
            if ground := ground_under(points, supports):  # a mask of a handle alone is mostly the table behind it
                raised = np.flatnonzero(heights(ground.plane, points) > self._gate / 2)
                kept = raised if len(raised) > MIN_RAISED * len(kept) else kept
            kept = kept[:: len(kept) // MASK_POINTS + 1]
            self.matches[label] = Match(points[kept], ground, [])
            self._tones[label] = tones(frame.colour[rows[kept], columns[kept]])

    def assign(self, landmarks: list[Landmark]) -> dict[int, Match]:
        """One assignment for the whole view; then parts, merged masks, and masks that only an outline can place."""
        labels = list(self._tones)
        if labels and landmarks:
            known, alike, guessed = self._shares(labels, landmarks)
            landed = np.array([[np.count_nonzero(self.looks[x].labels == n) for x in landmarks] for n in labels])
            shown = np.array([len(self.looks[each].labels) for each in landmarks])
            scores = (known + GUESS_WORTH * guessed) * (landed + MIN_POINTS) / (shown + MIN_POINTS)
            pairs = zip(*linear_sum_assignment(scores * (scores > MIN_SCORE), maximize=True), strict=True)
            chosen = {column: row for row, column in pairs if scores[row, column] > MIN_SCORE}
            for row, label in enumerate(labels):
                owners = [column for column in chosen if chosen[column] == row]
                inside = np.flatnonzero(landed[row] > np.maximum(0.6 * shown, MIN_POINTS))
                parts = [column for column in inside if column not in chosen]
                fills = known[row].max() > PART_SHARE
                if not (owners or parts) and fills and alike[row].max() > known[row].max() / 2:
                    parts = [known[row].argmax()]
                found = [landmarks[column] for column in owners + parts]
                self.matches[label] = Match(*self.matches[label][:2], found, bool(found) and not owners, fills)
        taken = {owner for match in self.matches.values() for owner in match.owners}
        self._by_outline([each for each in landmarks if each not in taken])
        return self.matches

    def divide(self, label: int, owners: list[Landmark]) -> Array:
        """The id of the nearest owner for each pixel of a merged mask; 0 for those far from all."""
        v, u = np.nonzero(self._labels == label)
        points = apply(self._T, self._frame.camera.unproject(u, v, self._frame.depth[v, u]))
        gaps = np.abs([owner.gaps(points, 3 * self._gate) for owner in owners])
        return np.array([owner.id for owner in owners])[gaps.argmin(axis=0)] * (gaps.min(axis=0) < 3 * self._gate)

    def _shares(self, labels: list[int], landmarks: list[Landmark]) -> Array:
        """Of each mask for each landmark: nearest to its measured points, also in their colour, and on its guess."""
        counts = np.array([len(self._tones[label]) for label in labels])
        points, rows = np.vstack([self.matches[n].points for n in labels]), np.repeat(np.arange(len(labels)), counts)
        seen = [self._seen[each] for each in landmarks]
        columns = np.repeat(np.arange(len(seen)), [len(each.points) for each in seen])
        tree = KDTree(np.vstack([each.points for each in seen]), compact_nodes=False, balanced_tree=False)
        apart, nearest = tree.query(points, distance_upper_bound=self._gate)
        shares, near = np.zeros((3, len(labels), len(landmarks))), apart < self._gate
        mine, theirs = (
            np.vstack([self._tones[n] for n in labels])[near],
            np.vstack([x.tones for x in seen])[nearest[near]],
        )
        np.add.at(shares[0], (rows[near], columns[nearest[near]]), 1)
        np.add.at(shares[1], (rows[near], columns[nearest[near]]), ~unlike(mine, theirs))
        for column, landmark in enumerate(landmarks):
            shares[2, :, column] = np.bincount(
                rows[~near], landmark.gaps(points[~near], self._gate) < self._gate, len(labels)
            )
        return shares / counts[:, None]

    def _by_outline(self, landmarks: list[Landmark]) -> None:
        """Against the rendered map, for masks that have no depth or that drift has moved off their surface."""
        if not landmarks or not (wanted := [label for label, match in self.matches.items() if not match.owners]):
            return
        step = max(1, self._frame.camera.width // 80)
        scene = [(each.estimate.field, each.estimate.T_object_world @ self._T) for each in landmarks]
        rendered, _, front = render_scene(scene, self._frame.camera.subsampled(step))
        labels, depth = self._labels[::step, ::step], self._frame.depth[::step, ::step]
        for label in wanted:
            mask = labels == label
            best = int(np.bincount(front[mask] + 1, minlength=2)[1:].argmax())
            shared, either = mask & (front == best), mask | (front == best)
            apart = np.abs(depth - rendered)[shared & (depth > 0)]
            if shared.sum() > MIN_IOU * either.sum() and (not len(apart) or np.median(apart) < MAX_DEPTH_GAP):
                self.matches[label].owners.append(landmarks[best])
                front[front == best] = -1
