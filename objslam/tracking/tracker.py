"""The camera tracker: a pose for each frame, and the choice of keyframes."""

from dataclasses import dataclass, replace

import numpy as np

from objslam.config import Config
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import adjoint, apply, exp, invert, log, orthonormalised, turn
from objslam.model.frame import Frame, Keyframe, Link
from objslam.model.snapshot import Snapshot
from objslam.tracking.dense import Alignment, align
from objslam.tracking.objects import ObjectPoints, align_to_objects, sample_objects
from objslam.tracking.reference import Reference, grey_pyramid, make_reference

MIN_DEPTH_SHARE = 0.01
MIN_OVERLAP = 0.6  # with less, the frame becomes a keyframe
GUESS_SIGMA, GIVEN_SIGMA = 0.05, 0.005
MAX_DISAGREEMENT = 0.05  # between a given pose and an alignment, in radians of view
EXTRA_LINKS, MAX_LINK_MOTION = 3, 0.6
RECOVERY_KEYFRAMES = 3
INERTIA = 0.4  # the share of the old velocity that each frame keeps
WEAK = np.eye(6) / GUESS_SIGMA**2


@dataclass(frozen=True)
class Track:
    """A frame's pose, held relative to a keyframe so that it follows the map's corrections."""

    time: float
    keyframe: int
    T_keyframe_camera: Array
    object_points: ObjectPoints | None = None  # kept when the objects alone gave the pose


def _link(other: int, alignment: Alignment) -> Link:
    A = adjoint(alignment.T_keyframe_camera)
    return Link(other, alignment.T_keyframe_camera, A.T @ alignment.information @ A + WEAK)


class Tracker:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.snapshot = Snapshot()
        self.references: list[Reference] = []
        self.T_world_keyframes = np.empty((0, 4, 4))
        self._last: Track | None = None
        self._T_last_given: Array | None = None
        self.velocity = np.zeros(6)

    def adopt(self, snapshot: Snapshot) -> None:
        """Take the mapper's poses. Keyframes that it has yet to see move with the last one that it has."""
        known = len(snapshot.T_world_keyframes)
        if known:
            correction = snapshot.T_world_keyframes[-1] @ invert(self.T_world_keyframes[known - 1])
            later = correction @ self.T_world_keyframes[known:]
            self.snapshot, self.T_world_keyframes = snapshot, np.concatenate([snapshot.T_world_keyframes, later])

    def pose(self, track: Track) -> Array:
        return self.T_world_keyframes[track.keyframe] @ track.T_keyframe_camera

    def last_pose(self) -> Array | None:
        return None if self._last is None else self.pose(self._last)

    def final_pose(self, track: Track) -> Array:
        """The pose against the finished map."""
        if track.object_points is None:
            return self.pose(track)
        noise = self.config.depth_noise
        return align_to_objects(self.snapshot, track.object_points, self.pose(track), WEAK, noise, (0.001, 0.0))[0]

    def track(self, frame: Frame, want_keyframe: bool = False) -> tuple[Track | None, Keyframe | None]:
        """No track means that the frame is lost."""
        sparse = frame.depth[::4, ::4]
        if np.count_nonzero(sparse) < MIN_DEPTH_SHARE * sparse.size:
            return None, None
        pyramid = grey_pyramid(frame.colour)
        if self._last is None:
            T_start = np.eye(4) if frame.T_world_camera is None else frame.T_world_camera
            return self._accept(frame, self._add_keyframe(frame, pyramid, T_start, ()))
        located = self._locate(frame, pyramid, self._last)
        if located is None:
            self.velocity = np.zeros(6)
            return None, None
        track, link, overlap = located
        T_world_camera = self.pose(track)
        moved = self._motions(T_world_camera).min() > self.config.keyframe_motion
        if not (moved or want_keyframe or overlap < MIN_OVERLAP):
            self._accept(frame, (track, None))
            return track, None
        links = (link, *self._further_links(frame, pyramid, T_world_camera, link.other))
        keyframe_track, keyframe = self._add_keyframe(frame, pyramid, T_world_camera, links)
        return self._accept(frame, (replace(keyframe_track, object_points=track.object_points), keyframe))

    def _accept(self, frame: Frame, result: tuple[Track, Keyframe | None]) -> tuple[Track, Keyframe | None]:
        if self._last is not None and frame.time > self._last.time:
            latest = log(invert(self.pose(self._last)) @ self.pose(result[0])) / (frame.time - self._last.time)
            self.velocity = latest + INERTIA * self.velocity.any() * (self.velocity - latest)
        self._last, self._T_last_given = result[0], frame.T_world_camera
        return result

    def _locate(self, frame: Frame, pyramid: list[Array], last: Track) -> tuple[Track, Link, float] | None:
        given = frame.T_world_camera
        if given is None:
            T_guess = self.pose(last) @ exp(self.velocity * min(frame.time - last.time, 0.1))
        else:
            T_guess = given if self._T_last_given is None else self.pose(last) @ invert(self._T_last_given) @ given
        T_guess = orthonormalised(T_guess)
        link, overlap = (None, 1.0) if self.config.objects_only else self._background(frame, pyramid, T_guess, last)
        if link is not None:
            T = self.T_world_keyframes[link.other] @ link.T_other_camera
            # A hull is made of the depth that the background has used already.
            coded = tuple(item for item in self.snapshot.objects if item.code is not None)
            seen = sample_objects(replace(self.snapshot, objects=coded), frame, T, 150)
            T, _ = align_to_objects(self.snapshot, seen, T, link.information, self.config.depth_noise, (0.002,))
            return Track(frame.time, link.other, invert(self.T_world_keyframes[link.other]) @ T), link, overlap

        T, points = (T_guess, None) if given is not None else self._objects_alone(frame, T_guess)
        if given is None and points is None:
            return None
        nearest = int(self._motions(T).argmin())
        T_keyframe_camera = invert(self.T_world_keyframes[nearest]) @ T
        return Track(frame.time, nearest, T_keyframe_camera, points), Link(nearest, T_keyframe_camera, WEAK), 1.0

    def _background(self, frame: Frame, pyramid: list[Array], T_guess: Array, last: Track) -> tuple[Link | None, float]:
        motions = self._motions(T_guess)
        nearest = np.argsort(motions)[:RECOVERY_KEYFRAMES]
        attempts = [(nearest[0], T_guess)] if motions.min() < MAX_LINK_MOTION else []
        if frame.T_world_camera is None:
            attempts += [(nearest[0], self.pose(last)), *((i, self.T_world_keyframes[i]) for i in nearest)]
        for index, T in attempts:
            alignment = self._align(int(index), frame, pyramid, T, checked=frame.T_world_camera is not None)
            if alignment is not None:
                return _link(int(index), alignment), alignment.overlap
        return None, 0.0

    def _align(self, index: int, frame: Frame, pyramid: list[Array], T_guess: Array, checked: bool) -> Alignment | None:
        """With `checked`, the guess is good enough to refute an alignment that strays from it."""
        reference, T = self.references[index], invert(self.T_world_keyframes[index]) @ T_guess
        alignment = align(reference, frame, pyramid, T, GIVEN_SIGMA if checked else GUESS_SIGMA)
        change = invert(T) @ alignment.T_keyframe_camera
        strayed = max(turn(change), float(np.linalg.norm(change[:3, 3])) / reference.range) > MAX_DISAGREEMENT
        return alignment if alignment.succeeded and not (checked and strayed) else None

    def _objects_alone(self, frame: Frame, T: Array) -> tuple[Array, ObjectPoints | None]:
        for count, slacks in ((200, (0.008, 0.004)), (900, (0.001, 0.0))):
            seen = sample_objects(self.snapshot, frame, T, count)
            T, agreement = align_to_objects(self.snapshot, seen, T, WEAK, self.config.depth_noise, slacks)
        return T, seen if agreement > 0.6 else None

    def _motions(self, T_world_camera: Array) -> Array:
        """How far the view is from each keyframe's: the turn, or the shift as an angle seen from the scene."""
        poses, ranges = self.T_world_keyframes, np.array([reference.range for reference in self.references])
        cosines = (np.einsum("nij,ij->n", poses[:, :3, :3], T_world_camera[:3, :3]) - 1) / 2
        shifts = np.linalg.norm(poses[:, :3, 3] - T_world_camera[:3, 3], axis=1)
        return np.maximum(np.arccos(cosines.clip(-1, 1)), shifts / ranges)

    def _further_links(self, frame: Frame, pyramid: list[Array], T_world_camera: Array, linked: int) -> list[Link]:
        motions, links = self._motions(T_world_camera), []
        others = [
            int(i) for i in np.argsort(motions)[: EXTRA_LINKS + 1] if i != linked and motions[i] < MAX_LINK_MOTION
        ]
        for index in [] if self.config.objects_only else others:
            outline = apply(invert(T_world_camera) @ self.T_world_keyframes[index], self.references[index].outline)
            if frame.camera.project(outline)[2].sum() > 0.3 * len(outline):
                alignment = self._align(index, frame, pyramid, T_world_camera, checked=True)
                links += [_link(index, alignment)] if alignment else []
        return links

    def _add_keyframe(
        self, frame: Frame, pyramid: list[Array], T_world_camera: Array, links: tuple[Link, ...]
    ) -> tuple[Track, Keyframe]:
        index = len(self.references)
        self.references.append(make_reference(frame, pyramid, self.config.depth_noise))
        self.T_world_keyframes = np.concatenate([self.T_world_keyframes, orthonormalised(T_world_camera)[None]])
        return Track(frame.time, index, np.eye(4)), Keyframe(index, frame, links)
