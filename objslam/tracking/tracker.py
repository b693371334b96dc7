"""The camera tracker: a pose for each frame, and the choice of keyframes."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame, Keyframe, Link, Timing
from objslam.core.snapshot import Snapshot
from objslam.geometry.arrays import Array
from objslam.geometry.depth import NEAREST
from objslam.geometry.transforms import adjoint, apply, exp, invert, log, orthonormalised, turn, view_motions
from objslam.tracking.dense import Alignment, align
from objslam.tracking.objects import Landmarks, ObjectPoints
from objslam.tracking.pose_noise import SCENE_RANGE, PoseNoise
from objslam.tracking.readout import Readouts, Sweep
from objslam.tracking.reference import Reference, grey_pyramid, make_reference
from objslam.tracking.relocalisation import Relocaliser
from objslam.tracking.shutter import frozen
from objslam.tracking.stillness import MIN_VOTES, MINORITY, votes

MIN_DEPTH_SHARE = 0.01
MIN_OVERLAP = 0.6  # with less, the frame becomes a keyframe
GUESS_SIGMA, GIVEN_SIGMA = 0.05, 0.005
MAX_DISAGREEMENT = 0.05  # between a given pose and an alignment, in radians of view
EXTRA_LINKS, MAX_LINK_MOTION = 3, 0.6
RECOVERY_KEYFRAMES = 3
MAX_GAP = 0.4  # seconds after which the camera could be anywhere
SAME_VIEW, STOPPED, MOVERS_FOR = 0.03, 0.001, 2.0  # radians of view, twice; seconds
MAX_NEW = 0.5  # of a picture
INERTIA = 0.4  # the share of the old velocity that each frame keeps
WEAK, RIGID = np.eye(6) / GUESS_SIGMA**2, np.eye(6) / 1e-5**2


@dataclass(frozen=True, slots=True)
class Track:
    """A frame's pose, held relative to a keyframe so that it follows the map's corrections."""

    camera: str
    time: float
    keyframe: int
    T_keyframe_camera: Array
    residual: float | None = None  # in metres; None if the pose is only the robot's
    object_points: ObjectPoints | None = None  # kept when the objects alone gave the pose
    doubts: tuple[Array, Array] | None = None  # far from its keyframe: the link's information, and the given pose


@dataclass
class _Motion:
    """One camera's."""

    last: Track | None = None
    rest: Track | None = None  # where it has stood since it stopped
    movers_until: float = -np.inf  # something else was seen to move a moment ago
    T_last_given: Array | None = None
    velocity: Array = field(default_factory=lambda: np.zeros(6))
    readouts: Readouts = field(default_factory=Readouts)
    timing: Timing = field(default_factory=Timing)  # that the latest frame was corrected for


def _link(other: int, alignment: Alignment) -> Link:
    A = adjoint(alignment.T_keyframe_camera)
    return Link(other, alignment.T_keyframe_camera, A.T @ alignment.information @ A + WEAK)


def _unmoved(track: Track, frame: Frame) -> tuple[Track, Link, float]:
    return replace(track, time=frame.time, doubts=None), Link(track.keyframe, track.T_keyframe_camera, RIGID), 1.0


class Tracker:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.snapshot = Snapshot()
        self.references: dict[int, Reference] = {}  # by keyframe, until it is dropped
        self._sweeps: dict[int, Sweep] = {}  # of those that were taken in the midst of a video
        self.T_world_keyframes = np.empty((0, 4, 4))
        self._cameras: dict[str, _Motion] = defaultdict(_Motion)
        self._located: tuple[Frame, list[Array], Track, Link | None, float]
        self._relocaliser: Relocaliser | None = None
        self._landmarks = Landmarks(())
        self._listed: tuple[Array, Array] | None = None  # the references' indices and ranges

    def timed(self, frame: Frame) -> tuple[Frame, Array]:
        """With the readouts that were measured, unless it states its own; and the velocity to undo them for."""
        camera, stated = self._cameras[frame.sensor.name], (frame.timing.colour_readout, frame.timing.depth_readout)
        colour, depth = stated if any(stated) else camera.readouts.seconds.tolist()
        camera.timing = Timing(frame.timing.depth_offset, depth, colour)
        return replace(frame, timing=camera.timing), camera.velocity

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
            for index in snapshot.dropped:
                del self.references[index]
                self._sweeps.pop(index, None)
            self._relocaliser, self._listed, self._landmarks = None, None, Landmarks(snapshot.objects)

    def pose(self, track: Track) -> Array:
        return self.T_world_keyframes[track.keyframe] @ track.T_keyframe_camera

    def finished(self, track: Track) -> Track:
        """Against the finished map."""
        if track.object_points is not None:
            T = self._landmarks.align(track.object_points, self.pose(track), WEAK, (0.001, 0.0))[0]
        elif track.doubts is not None:
            link, noise = (
                Link(track.keyframe, track.T_keyframe_camera, track.doubts[0]),
                PoseNoise(*self.snapshot.pose_noise),
            )
            T = noise.fused(self.T_world_keyframes[track.keyframe], link, track.doubts[1])
        else:
            return track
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
            self._located = frame, pyramid, Track(frame.sensor.name, frame.time, 0, np.eye(4)), None, 1.0
        elif located := self._locate(frame, pyramid):
            self._located = frame, pyramid, *located
        else:
            self._cameras[frame.sensor.name].velocity = np.zeros(6)
            return None
        return self._located[2]

    def accept(self, want_keyframe: bool = False) -> tuple[Track, Keyframe | None]:
        frame, pyramid, track, link, overlap = self._located
        T, keyframe, camera = self.pose(track), None, self._cameras[frame.sensor.name]
        newcomer = camera.last is None and frame.sensor.name not in {each.name for each in self.references.values()}
        latest = None  # its velocity since the frame before
        if camera.last is not None and 0 < (elapsed := frame.time - camera.last.time) < MAX_GAP:
            latest = log(invert(self.pose(camera.last)) @ T) / elapsed
            if link and link.other in self._sweeps and link.measured and link.information is not RIGID:
                sweeps = self._sweeps[link.other], Sweep.of(camera.timing, latest, camera.velocity)
                camera.readouts.learn(self.references[link.other], frame, pyramid, link.T_other_camera, *sweeps)
        if link is None:
            keyframe = Keyframe(0, frame, ())
        elif want_keyframe or newcomer or overlap < MIN_OVERLAP or self._motions(T).min() > self.config.keyframe_motion:
            if latest is not None:  # the velocity that it was corrected for was only a forecast
                self._sweeps[len(self.T_world_keyframes)] = Sweep.of(camera.timing, latest, latest)
                if camera.timing != Timing():
                    frame = frozen(replace(frame, timing=camera.timing), latest - camera.velocity)
                    pyramid = grey_pyramid(frame.colour)
            further = [] if link.information is RIGID else self._further_links(frame, pyramid, T, link.other)
            keyframe = Keyframe(len(self.T_world_keyframes), frame, (link, *further))
            self._add_keyframe(frame, pyramid, T)
            track = replace(track, keyframe=keyframe.index, T_keyframe_camera=np.eye(4))
        elif frame.T_world_camera is not None and self._motions(T)[track.keyframe] > SAME_VIEW:
            track = replace(track, doubts=(link.information, frame.T_world_camera))
        if latest is not None:
            camera.velocity = latest + INERTIA * camera.velocity.any() * (camera.velocity - latest)
        stopped = camera.last is None or np.abs(log(invert(self.pose(camera.last)) @ T)).max() < STOPPED
        camera.rest = camera.rest or (track if stopped and not self.config.objects_only else None)
        camera.last, camera.T_last_given = track, frame.T_world_camera
        return track, keyframe

    def _locate(self, frame: Frame, pyramid: list[Array]) -> tuple[Track, Link, float] | None:
        camera, given, T_guess = self._cameras[frame.sensor.name], frame.T_world_camera, frame.T_world_camera
        last, T_last_given = camera.last, camera.T_last_given
        if (
            last
            and frame.sensor.mount == "fixed"
            and (given is None or T_last_given is None or np.allclose(given, T_last_given))
        ):
            return _unmoved(last, frame)
        if last is not None and given is None and frame.time - last.time < MAX_GAP:
            T_guess = self.pose(last) @ exp(camera.velocity * min(frame.time - last.time, 0.1))
        elif last is not None and given is not None and T_last_given is not None:
            T_guess = self.pose(last) @ invert(T_last_given) @ given
        if T_guess is not None:
            T_guess = orthonormalised(T_guess)
            found = None if self.config.objects_only else self._background(frame, pyramid, T_guess)
            if camera.rest and given is not None and self._far_from(camera.rest, T_guess):
                camera.rest = None
            if camera.rest and self._stands_still(camera, camera.rest, frame, pyramid, found):
                return _unmoved(camera.rest, frame)
            if found:
                return self._with_objects(frame, *found)
            T, points, residual = (T_guess, None, None) if given is not None else self._objects_alone(frame, T_guess)
            if given is not None or points is not None:
                nearest = int(self._motions(T).argmin())
                link = Link(nearest, invert(self.T_world_keyframes[nearest]) @ T, WEAK)
                return Track(frame.sensor.name, frame.time, nearest, link.T_other_camera, residual, points), link, 1.0
        found = self._relocalise(frame, pyramid)
        return found and self._with_objects(frame, *found)

    def _far_from(self, track: Track, T_world_camera: Array) -> bool:
        return bool(view_motions(self.pose(track)[None], T_world_camera, np.array([SCENE_RANGE]))[0] > SAME_VIEW)

    def _stands_still(
        self, camera: _Motion, rest: Track, frame: Frame, pyramid: list[Array], found: tuple[int, Alignment] | None
    ) -> bool:
        """Whether to keep the pose at rest against the alignment. Without movers the alignment is the finer."""
        index = self._nearest(self._motions(self.pose(rest)))
        T_keyframe_world = invert(self.T_world_keyframes[index])
        T_found = T_keyframe_world @ self.T_world_keyframes[found[0]] @ found[1].T_keyframe_camera if found else None
        for_rest, against = votes(self.references[index], frame, pyramid, T_keyframe_world @ self.pose(rest), T_found)
        if for_rest >= max(MIN_VOTES / 2, against * (MINORITY if found else 1 / MINORITY)):
            camera.movers_until = max(camera.movers_until, frame.time + MOVERS_FOR * (for_rest >= MIN_VOTES))
        elif against >= MIN_VOTES or not found:
            camera.rest = None
        return camera.rest is not None and frame.time <= camera.movers_until

    def _with_objects(self, frame: Frame, index: int, alignment: Alignment) -> tuple[Track, Link, float]:
        link, T_world_keyframe = _link(index, alignment), self.T_world_keyframes[index]
        T = T_world_keyframe @ link.T_other_camera
        # A completed shape is made of the depth that the background has used already.
        T = self._landmarks.align(
            self._landmarks.sample(frame, T, 150, coded_only=True), T, link.information, (0.002,)
        )[0]
        return (
            Track(frame.sensor.name, frame.time, index, invert(T_world_keyframe) @ T, alignment.residual),
            link,
            alignment.overlap,
        )

    def _background(self, frame: Frame, pyramid: list[Array], T_guess: Array) -> tuple[int, Alignment] | None:
        motions, checked = self._motions(T_guess), frame.T_world_camera is not None
        nearest = self._nearest(motions)
        attempts = [(nearest, T_guess)] if motions.min() < MAX_LINK_MOTION else []
        if (last := self._cameras[frame.sensor.name].last) is not None and not checked:
            attempts.append((nearest, self.pose(last)))
            closest = np.argsort(motions)[: min(RECOVERY_KEYFRAMES, len(self.references))]
            attempts += [(int(i), self.T_world_keyframes[i]) for i in closest]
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
            self._relocaliser = Relocaliser(self.references, self.T_world_keyframes, self.snapshot.supports)
        last = self._cameras[frame.sensor.name].last
        return self._relocaliser.locate(frame, pyramid, None if last is None else self.pose(last), from_guess)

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
            seen = self._landmarks.sample(frame, T, count)
            T, agreement, residual = self._landmarks.align(seen, T, WEAK, slacks)
        return T, seen if agreement > 0.6 else None, residual

    def _motions(self, T_world_camera: Array) -> Array:
        """How far the view is from each keyframe's; infinite for those that were dropped."""
        if self._listed is None:
            self._listed = np.array(list(self.references)), np.array([x.range for x in self.references.values()])
        motions, (indices, ranges) = np.full(len(self.T_world_keyframes), np.inf), self._listed
        motions[indices] = view_motions(self.T_world_keyframes[indices], T_world_camera, ranges)
        return motions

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
        # What has come where the map has free space may well move on.
        if (
            self.snapshot.background.tiles
            and 0 < (new := self.snapshot.background.newcomers(frame, T_world_camera)).mean() < MAX_NEW
        ):
            frame = replace(frame, depth=frame.depth * ~new)
        self.references[len(self.T_world_keyframes)] = make_reference(frame, pyramid)
        self.T_world_keyframes = np.concatenate([self.T_world_keyframes, orthonormalised(T_world_camera)[None]])
        self._relocaliser = self._listed = None
