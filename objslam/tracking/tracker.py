"""The camera tracker: a pose for each frame, and the choice of keyframes."""

from dataclasses import dataclass, replace

import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame, Keyframe, Link
from objslam.core.snapshot import Snapshot
from objslam.geometry.arrays import Array
from objslam.geometry.depth import NEAREST
from objslam.geometry.transforms import adjoint, apply, exp, invert, log, orthonormalised, turn
from objslam.tracking.dense import Alignment, align
from objslam.tracking.objects import ObjectPoints, align_to_objects, sample_objects
from objslam.tracking.reference import Reference, grey_pyramid, make_reference
from objslam.tracking.relocalisation import Relocaliser

MIN_DEPTH_SHARE = 0.01
MIN_OVERLAP = 0.6  # with less, the frame becomes a keyframe
GUESS_SIGMA, GIVEN_SIGMA = 0.05, 0.005
MAX_DISAGREEMENT = 0.05  # between a given pose and an alignment, in radians of view
EXTRA_LINKS, MAX_LINK_MOTION = 3, 0.6
RECOVERY_KEYFRAMES = 3
MAX_GAP = 0.4  # seconds after which the camera could be anywhere
SAME_VIEW = 0.03
INERTIA = 0.4  # the share of the old velocity that each frame keeps
WEAK = np.eye(6) / GUESS_SIGMA**2


@dataclass(frozen=True)
class Track:
    """A frame's pose, held relative to a keyframe so that it follows the map's corrections."""

    time: float
    keyframe: int
    T_keyframe_camera: Array
    residual: float | None = None  # in metres; None if the pose is only the robot's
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
        self._located: tuple[Frame, list[Array], Track, Link | None, float]
        self._relocaliser: Relocaliser | None = None
        self.velocity = np.zeros(6)

    def restore(self, keyframes: list[Frame]) -> None:
        """Start lost, in a saved map."""
        for frame in keyframes:
            assert frame.T_world_camera is not None
            self._add_keyframe(frame, grey_pyramid(frame.colour), frame.T_world_camera)

    def adopt(self, snapshot: Snapshot) -> None:
        """Take the mapper's poses. Keyframes that it has yet to see move with the last one that it has."""
        known = len(snapshot.T_world_keyframes)
        if known:
            correction = snapshot.T_world_keyframes[-1] @ invert(self.T_world_keyframes[known - 1])
            later = [orthonormalised(correction @ T) for T in self.T_world_keyframes[known:]]
            self.snapshot, self.T_world_keyframes = snapshot, np.array([*snapshot.T_world_keyframes, *later])
            self._relocaliser = None

    def pose(self, track: Track) -> Array:
        return self.T_world_keyframes[track.keyframe] @ track.T_keyframe_camera

    def finished(self, track: Track) -> Track:
        """Against the finished map."""
        if track.object_points is None:
            return track
        noise = self.config.depth_noise
        T = align_to_objects(self.snapshot, track.object_points, self.pose(track), WEAK, noise, (0.001, 0.0))[0]
        return replace(track, T_keyframe_camera=invert(self.T_world_keyframes[track.keyframe]) @ T)

    def track(self, frame: Frame) -> tuple[Track | None, Keyframe | None]:
        return (None, None) if self.locate(frame) is None else self.accept()

    def locate(self, frame: Frame) -> Track | None:
        """None if the frame is lost. Otherwise `accept` must follow, which does the slower work of a keyframe."""
        sparse = frame.depth[::4, ::4]
        if np.count_nonzero(sparse > NEAREST) < MIN_DEPTH_SHARE * sparse.size:
            return None
        pyramid = grey_pyramid(frame.colour)
        if not self.references:
            self._add_keyframe(frame, pyramid, np.eye(4) if frame.T_world_camera is None else frame.T_world_camera)
            self._located = frame, pyramid, Track(frame.time, 0, np.eye(4)), None, 1.0
        elif located := self._locate(frame, pyramid):
            self._located = frame, pyramid, *located
        else:
            self.velocity = np.zeros(6)
            return None
        return self._located[2]

    def accept(self, want_keyframe: bool = False) -> tuple[Track, Keyframe | None]:
        frame, pyramid, track, link, overlap = self._located
        T, keyframe = self.pose(track), None
        if link is None:
            keyframe = Keyframe(0, frame, ())
        elif want_keyframe or overlap < MIN_OVERLAP or self._motions(T).min() > self.config.keyframe_motion:
            keyframe = Keyframe(
                len(self.references), frame, (link, *self._further_links(frame, pyramid, T, link.other))
            )
            self._add_keyframe(frame, pyramid, T)
            track = replace(track, keyframe=keyframe.index, T_keyframe_camera=np.eye(4))
        if self._last is not None and 0 < (elapsed := frame.time - self._last.time) < MAX_GAP:
            latest = log(invert(self.pose(self._last)) @ T) / elapsed
            self.velocity = latest + INERTIA * self.velocity.any() * (self.velocity - latest)
        self._last, self._T_last_given = track, frame.T_world_camera
        return track, keyframe

    def _locate(self, frame: Frame, pyramid: list[Array]) -> tuple[Track, Link, float] | None:
        given, last, T_guess = frame.T_world_camera, self._last, frame.T_world_camera
        if last is not None and given is None and frame.time - last.time < MAX_GAP:
            T_guess = self.pose(last) @ exp(self.velocity * min(frame.time - last.time, 0.1))
        elif last is not None and given is not None and self._T_last_given is not None:
            T_guess = self.pose(last) @ invert(self._T_last_given) @ given
        if T_guess is not None:
            T_guess = orthonormalised(T_guess)
            if not self.config.objects_only and (found := self._background(frame, pyramid, T_guess)):
                return self._with_objects(frame, *found)
            T, points, residual = (T_guess, None, None) if given is not None else self._objects_alone(frame, T_guess)
            if given is not None or points is not None:
                nearest = int(self._motions(T).argmin())
                link = Link(nearest, invert(self.T_world_keyframes[nearest]) @ T, WEAK)
                return Track(frame.time, nearest, link.T_other_camera, residual, points), link, 1.0
        found = self._relocalise(frame, pyramid)
        return found and self._with_objects(frame, *found)

    def _with_objects(self, frame: Frame, index: int, alignment: Alignment) -> tuple[Track, Link, float]:
        link, T_world_keyframe = _link(index, alignment), self.T_world_keyframes[index]
        T = T_world_keyframe @ link.T_other_camera
        # A hull is made of the depth that the background has used already.
        coded = tuple(item for item in self.snapshot.objects if item.code is not None)
        seen = sample_objects(replace(self.snapshot, objects=coded), frame, T, 150)
        T = align_to_objects(self.snapshot, seen, T, link.information, self.config.depth_noise, (0.002,))[0]
        return Track(frame.time, index, invert(T_world_keyframe) @ T, alignment.residual), link, alignment.overlap

    def _background(self, frame: Frame, pyramid: list[Array], T_guess: Array) -> tuple[int, Alignment] | None:
        motions, checked = self._motions(T_guess), frame.T_world_camera is not None
        nearest = self._nearest(motions)
        attempts = [(nearest, T_guess)] if motions.min() < MAX_LINK_MOTION else []
        if self._last is not None and not checked:
            attempts.append((nearest, self.pose(self._last)))
            attempts += [(int(i), self.T_world_keyframes[i]) for i in np.argsort(motions)[:RECOVERY_KEYFRAMES]]
        for index, T in attempts:
            if (alignment := self._align(index, frame, pyramid, T, checked)) is not None:
                return index, alignment
        return None

    def _relocalise(self, frame: Frame, pyramid: list[Array]) -> tuple[int, Alignment] | None:
        def from_guess(T_guess: Array) -> tuple[int, Alignment, Array]:
            T_world_keyframe = self.T_world_keyframes[index := self._nearest(self._motions(T_guess))]
            alignment = align(self.references[index], frame, pyramid, invert(T_world_keyframe) @ T_guess, GUESS_SIGMA)
            return index, alignment, T_world_keyframe @ alignment.T_keyframe_camera

        if self._relocaliser is None:
            self._relocaliser = Relocaliser(self.references, self.T_world_keyframes, self.snapshot.T_world_support)
        T_last = None if self._last is None else self.pose(self._last)
        return self._relocaliser.locate(frame, pyramid, T_last, from_guess, self.config.depth_noise)

    @staticmethod
    def _nearest(motions: Array) -> int:
        """Of keyframes with much the same view, the newest: the scene may have changed since the others."""
        return int(np.flatnonzero(motions < max(motions.min() + 1e-9, SAME_VIEW))[-1])

    def _align(self, index: int, frame: Frame, pyramid: list[Array], T_guess: Array, checked: bool) -> Alignment | None:
        """With `checked`, the guess is good enough to refute an alignment that strays from it."""
        reference, T = self.references[index], invert(self.T_world_keyframes[index]) @ T_guess
        alignment = align(reference, frame, pyramid, T, GIVEN_SIGMA if checked else GUESS_SIGMA)
        change = invert(T) @ alignment.T_keyframe_camera
        strayed = max(turn(change), float(np.linalg.norm(change[:3, 3])) / reference.range) > MAX_DISAGREEMENT
        return alignment if alignment.succeeded and not (checked and strayed) else None

    def _objects_alone(self, frame: Frame, T: Array) -> tuple[Array, ObjectPoints | None, float]:
        for count, slacks in ((200, (0.008, 0.004)), (900, (0.001, 0.0))):
            seen = sample_objects(self.snapshot, frame, T, count)
            T, agreement, residual = align_to_objects(self.snapshot, seen, T, WEAK, self.config.depth_noise, slacks)
        return T, seen if agreement > 0.6 else None, residual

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
            outline = apply(
                invert(T_world_camera) @ self.T_world_keyframes[index], self.references[index].sketch[::13, :3]
            )
            if frame.camera.project(outline)[2].sum() > 0.3 * len(outline):
                alignment = self._align(index, frame, pyramid, T_world_camera, checked=True)
                links += [_link(index, alignment)] if alignment else []
        return links

    def _add_keyframe(self, frame: Frame, pyramid: list[Array], T_world_camera: Array) -> None:
        self.references.append(make_reference(frame, pyramid, self.config.depth_noise))
        self.T_world_keyframes = np.concatenate([self.T_world_keyframes, orthonormalised(T_world_camera)[None]])
        self._relocaliser = None
