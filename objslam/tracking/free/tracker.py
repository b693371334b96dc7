"""The tracker of one free object: a frame and the gels' readings in, a pose out."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame
from objslam.core.gel_reading import GelReading
from objslam.core.map_object import MapObject
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.transforms import adjoint, exp, invert, log
from objslam.perception.pose.model import Model
from objslam.shapes.observation import View
from objslam.shapes.sculpting import sculpted
from objslam.tracking.free import finding
from objslam.tracking.free.body import mesh_object
from objslam.tracking.free.glimpse import glimpse
from objslam.tracking.free.motion import LENGTH, Path, Velocity
from objslam.tracking.free.review import Reviewer, better_pose
from objslam.tracking.free.sight import Eye, Sighting, check
from objslam.tracking.free.start import first_sight
from objslam.tracking.free.touch import Gel, Touch, mounted
from objslam.tracking.free.window import Linear, Window, deviations

State = Literal["seen", "felt", "lost"]
REACH, FIRST_SLACK = 1.25, 0.12  # radii: of what could be the object; of the error of an expected pose
MOST_STEPS, LOOSE = 9, 10.0
EXACT, VAGUE = deviations(1e-5, 1e-6), deviations(0.1, 0.01)
FIELD_DRIFT = deviations(0.003, 0.0002)  # of the volume against the object, with each side that is added to it
FEEL_EVERY, NOISE_EVERY, SEARCH_EVERY = 3, 60, 6  # frames
REVIEWS, REVIEW_VIEWS, FINAL_VIEWS = (4, 12, 36, 108), 8, 48  # keyframes
REFUTED = 0.5  # the share of its points that a camera sees through
STALE = 0.1  # seconds after which a gel's image says nothing about the present


class ObjectPose(NamedTuple):
    time: float
    T_world_object: Array  # if it is lost, the best guess
    covariance: Array  # 6x6, of a twist (rotation, translation) on the right
    state: State  # by a camera, by touch alone, or by nothing


class _Moment(NamedTuple):
    pose: int
    sighting: Sighting | None
    touches: list[Touch]


class ObjectTracker:
    """Follows one rigid object. `known` is its mesh, the object of a map, or None to have its shape built up.

    The world is that of the frames' poses and the gels'. For frames without poses it is the camera's frame.
    """

    def __init__(self, known: Model | MapObject | None = None, config: Config = Config()) -> None:
        self._known, self._config, self._reviewer = known, config, Reviewer(config.real_time)
        self._noises: dict[str, float | None] = {}
        self._frames = self._reviews = 0
        self._unseen = self._lost = 0  # frames since a camera saw it, and those of them in which it was lost
        self._last: Sighting | None = None
        self._was_felt = self._is_guessed = False
        self._fingers: list[Array] = []  # each gel's latest pose
        self._camera = Camera(1.0, 1.0, 0.0, 0.0, 0, 0)
        self.pose: ObjectPose | None = None

    def process(
        self,
        frame: Frame,
        readings: Iterable[GelReading] = (),
        mask: Array | None = None,
        told: Velocity | None = None,
        guessed: bool = False,
    ) -> ObjectPose:
        """The first frame needs a mask, here or as its only one, unless it shows a map's object in its place.

        `told` is followed while it is out of sight. Depth that is `guessed` helps to find it, but does not shape it.
        """
        if self.pose and frame.time < self.pose.time:
            raise InputError(f"frame at {frame.time} s is earlier than the one before; give frames in time order")
        name, self._camera = frame.sensor.name, frame.camera
        if self._frames % NOISE_EVERY == 0 or name not in self._noises:
            self._noises[name] = self._config.sensor_of(frame).noise or self._noises.get(name)
        T_world_camera = np.eye(4) if frame.T_world_camera is None else frame.T_world_camera
        frame = replace(frame, sensor=replace(frame.sensor, noise=self._noises[name]), T_world_camera=T_world_camera)
        if self.pose is None:
            self._start(frame, mask)
            return self._step(frame.time, frame, readings, self._path.keys[-1])
        self._is_guessed = guessed
        return self._step(frame.time, frame, readings, self._advance(frame.time, told))

    def feel(self, time: float, readings: Iterable[GelReading]) -> ObjectPose:
        """For a moment without a frame."""
        if self.pose is None or time < self.pose.time:
            raise InputError(
                f"readings at {time} s come before the latest frame, or the first; give them in time order"
            )
        return self._step(time, None, readings, self._advance(time))

    @property
    def mask(self) -> Array:
        """Its pixels in the latest frame."""
        mask = np.zeros((self._camera.height, self._camera.width), bool)
        if self._last:
            crop, own = self._last.seen.frame.camera, self._last.segmented(self._window, self._frame, self._fingers)[0]
            left, top = round(self._camera.cx - crop.cx), round(self._camera.cy - crop.cy)
            mask[top : top + crop.height, left : left + crop.width] = self._last.seen.pixels(own)
        return mask

    @property
    def was_felt(self) -> bool:
        """Whether a gel has ever touched it."""
        return self._was_felt

    @property
    def object(self) -> MapObject:
        """At its latest pose. A shape that is being built is rough, and up to a second or so old."""
        if self.pose is None:
            raise InputError("the tracker has no object yet; give it a frame first")
        known = self._body.known
        item = mesh_object(known) if isinstance(known, Model) else known
        return replace(item, T_world_object=self.pose.T_world_object, motion="free")

    def views(self, most: int = FINAL_VIEWS) -> list[View]:
        """Its keyframes, placed in its own frame."""
        T_own_object = invert(self._body.T_object_own)
        return [View(seen, T_own_object @ T) for seen, T in self._body.views(self._offsets(), most, self._body.learns)]

    def finish(self) -> MapObject:
        """With the shape that all its keyframes and presses give, unless it came with one. Tracking may go on."""
        if self.pose is not None and self._known is None:
            while self._recent:
                self._learn(self._recent.popleft())
            presses = self._body.pressed().moved(invert(self._body.T_object_own))
            if views := self.views():
                self._body.known = sculpted(views, presses, self._body.ground, self._config, finely=True)
        return self.object

    def _start(self, frame: Frame, mask: Array | None) -> None:
        self._body, T_world_object = first_sight(self._known, frame, mask, self._config)
        self._begin(frame.time, T_world_object, EXACT if self._known is None else VAGUE)

    def _begin(self, time: float, T_world_object: Array, sigmas: Array) -> None:
        self._window, self._eyes, self._gels = Window(), dict[str, Eye](), dict[str, Gel]()
        self._path, self._recent = Path(self._window, time, T_world_object, sigmas), deque[_Moment]()
        self._frame = self._window.variable(np.eye(4), EXACT if self._known else VAGUE)  # T_object_volume

    def _advance(self, time: float, told: Velocity | None = None) -> int:
        answer, body = self._reviewer.answer(), self._body
        if isinstance(answer, MapObject):
            body.known = answer
            body.guess(answer.field, invert(body.T_object_own) @ self._window[self._frame])
        elif answer is not None:
            T = invert(answer)
            body.keyframes[:] = [
                x._replace(T_object_camera=T @ x.T_object_camera, T_volume_depth=T @ x.T_volume_depth)
                for x in body.keyframes
            ]
            self._begin(self._path.time, self._window[self._path.keys[-1]] @ answer, VAGUE)
        return self._path.advance(time, told if self._unseen else None)

    def _step(self, time: float, frame: Frame | None, readings: Iterable[GelReading], pose: int) -> ObjectPose:
        window, body, expected = self._window, self._body, self._window[pose]
        latest = {each.gel: each for each in readings if abs(each.time - time) < STALE}
        # Once it has been lost for a while, what fits at its old pose may well be another side of it.
        touches, is_stale = self._touches(latest, time, pose), self._lost > SEARCH_EVERY
        sighting = self._sighting(frame, pose) if frame and not is_stale else None
        if self.pose is None and self._known is None and sighting:  # the volume is where this depth puts it
            T = sighting.T_volume_depth(window, self._frame)
            window.add(
                window.chain(~self._frame, ~pose, sighting.T_world_camera, sighting.eye.offset, invert(T)).closed(EXACT)
            )
        factors, covariance = self._fit(pose, sighting, touches) if sighting else (window.linearised([]), np.eye(6))
        if not (sighting and check(body, sighting.seen, sighting.T_volume_depth(window, self._frame)).confirms):
            window.guess(pose, expected)
            if sighting := self._found(frame, pose, bool(touches) and not self._lost) if frame else None:
                pose, touches = sighting.pose, self._touches(latest, time, sighting.pose)
            factors, covariance = self._fit(pose, sighting, touches)
        window.keep(factors)
        self._unseen, self._last, self._frames = 0 if sighting else self._unseen + 1, sighting, self._frames + 1
        state: State = "seen" if sighting else "felt" if touches and not self._is_refuted(frame, pose) else "lost"
        self._lost = 0 if sighting else self._lost + (state == "lost")
        A = adjoint(invert(body.T_object_own))
        self.pose = ObjectPose(time, window[pose] @ body.T_object_own, A @ covariance @ A.T, state)
        self._fingers = [each.T_world_sensor for each in latest.values()]
        self._carry_on(_Moment(pose, sighting, touches))
        return self.pose

    def _touches(self, latest: dict[str, GelReading], time: float, pose: int) -> list[Touch]:
        window, touches, velocity = self._window, [], self._path.velocity()
        for name, reading in latest.items():
            if reading.contact is not None:
                if name not in self._gels:
                    self._gels[name] = mounted(window, reading.contact.sigma)
                touch = Touch(self._gels[name], reading, reading.contact, exp(velocity * (time - reading.time)))
                T = window.chain(~self._frame, *touch.links(pose)).T
                if touch.gel.tie or touch.is_on(self._body.volume, T, FIRST_SLACK * self._body.radius):
                    touches.append(touch)
            elif name in self._gels:
                self._gels[name].tie = None
        return touches

    def _sighting(self, frame: Frame, pose: int) -> Sighting | None:
        assert frame.T_world_camera is not None
        centre, reach = (invert(frame.T_world_camera) @ self._window[pose])[:3, 3], REACH * self._body.radius
        if (seen := glimpse(frame, centre, reach, self._config.max_depth)) is None:
            return None
        if frame.sensor.name not in self._eyes:
            self._eyes[frame.sensor.name] = Eye.opened(self._window, seen.sigma)
        sighting = Sighting(self._eyes[frame.sensor.name], seen, frame.T_world_camera, pose, self._body)
        return sighting if sighting.choose(centre, reach) else None

    def _is_refuted(self, frame: Frame | None, pose: int) -> bool:
        """Whether the camera sees through it: then the gels have slid, or feel something else."""
        if frame is None or frame.T_world_camera is None:
            return False
        T = self._window.chain(~self._frame, ~pose, frame.T_world_camera).T
        seen = glimpse(frame, invert(T)[:3, 3], self._body.radius, self._config.max_depth)
        return seen is not None and check(self._body, seen, T).doubt > REFUTED

    def _fit(self, pose: int, sighting: Sighting | None, touches: list[Touch]) -> tuple[Linear, Array]:
        """Gauss-Newton steps under a slack that shrinks with them. Gives factors at the end, and the covariance."""
        window, body = self._window, self._body
        slack, fine = FIRST_SLACK * body.radius * bool(sighting or touches), 0
        for step in range(MOST_STEPS, 0, -1):
            factors = list(sighting.factors(window, self._frame, slack)) if sighting else []
            for touch in touches:
                factors.append(touch.surface(window, body.volume, self._frame, pose, slack))
                factors += filter(None, [touch.sticking(window, pose, slack / 2)])
            if len(self._path.keys) > 1:
                factors.append(self._path.factor(LOOSE if slack else 1.0, coasting=not factors))
            before, linearised = window[pose], window.linearised(factors)
            covariance = window.solve(pose, linearised)
            twist = log(invert(before) @ window[pose])
            moved = float(np.linalg.norm(twist[:3]) * body.radius + np.linalg.norm(twist[3:])) / body.radius
            fine += not slack
            if fine and (moved < 0.01 or fine == 3):
                break
            slack = min(0.7 * slack, moved * body.radius) if moved > 0.04 and step > 3 else 0.0
        return linearised, covariance

    def _found(self, frame: Frame, pose: int, held: bool) -> Sighting | None:
        """Search the frame. If the object is there, its path starts afresh."""
        window, body, T_world_camera = self._window, self._body, frame.T_world_camera
        assert T_world_camera is not None
        widely = self._unseen % SEARCH_EVERY == SEARCH_EVERY - 1
        if not widely and (held or self._unseen > SEARCH_EVERY):
            return None
        T_volume_last = window.chain(~self._frame, ~pose, T_world_camera).T
        for seen, cells in finding.patches(
            body, frame, self._config.max_depth, invert(T_volume_last)[:3, 3] if held else None
        ):
            if (T := finding.placed(body, seen, cells, T_volume_last, widely)) is not None:
                if len(self._path.keys) > 1:
                    window.add(self._path.factor(coasting=True))
                T_world_object = T_world_camera @ invert(window[self._frame] @ T)
                self._path, self._recent = Path(window, frame.time, T_world_object, VAGUE), deque()
                for gel in self._gels.values():
                    gel.tie = None
                for eye in self._eyes.values():
                    eye.reference = None
                if widely and isinstance(self._known, Model):  # this may be a lookalike, so the reviews start over
                    body.keyframes, self._reviews = [], -1
                    self._reviewer.forget()
                return self._sighting(frame, self._path.keys[-1])
        return None

    def _carry_on(self, moment: _Moment) -> None:
        """Get ready for the next frame, and learn from the oldest of the window, whose pose is now at its best."""
        window, (pose, sighting, touches) = self._window, moment
        self._path.learn()
        self._was_felt |= bool(touches)
        for touch in touches:
            touch.retie(window, pose)
        if sighting:
            sighting.study(window, self._frame, self._fingers)
        self._recent.append(moment._replace(sighting=None) if self._is_guessed else moment)
        if len(self._recent) >= LENGTH - 1:
            self._learn(self._recent.popleft())
        kept = [self._frame, *self._path.keys]
        kept += [key for gel in self._gels.values() for key in (gel.mount, gel.tie and gel.tie.key) if key]
        kept += [
            key for eye in self._eyes.values() for key in (eye.offset, eye.reference and eye.reference.pose) if key
        ]
        window.keep_only(kept)

    def _learn(self, moment: _Moment) -> None:
        window, body, (pose, sighting, touches) = self._window, self._body, moment
        due = self._frames % FEEL_EVERY == 0 and body.learns
        for touch in touches if due else ():
            body.feel(touch.local.moved(window.chain(*touch.links(pose)).T), invert(window[self._frame]))
        if sighting is None or sighting.own is None:
            return
        seen, own, T_volume_depth = sighting.seen, sighting.own, sighting.T_volume_depth(window, self._frame)
        if body.learns:
            body.see(seen, own, T_volume_depth)
        if not body.keep(
            seen.frame.sensor.name, seen, own, invert(window[pose]) @ sighting.T_world_camera, T_volume_depth
        ):
            return
        if body.learns:
            body.refresh()
        if self._known is None:
            self._frame = window.wandered(self._frame, FIELD_DRIFT)
        if self._reviewer.free and (reviews := sum(len(body.keyframes) >= count for count in REVIEWS)) > self._reviews:
            self._reviews = reviews
            self._review()

    def _review(self) -> None:
        body, T_own_object = self._body, invert(self._body.T_object_own)
        if isinstance(self._known, Model):
            self._reviewer.ask(partial(better_pose, self._known, body.views(self._offsets(), 4), self._config))
        elif self._known is None:
            views = [View(seen, T_own_object @ T) for seen, T in body.views(self._offsets(), REVIEW_VIEWS)]
            self._reviewer.ask(
                partial(sculpted, views, body.pressed().moved(T_own_object), body.ground, self._config, False)
            )

    def _offsets(self) -> dict[str, Array]:
        return {
            name: self._window[self._eyes[name].offset] if name in self._eyes else np.eye(4) for name in self._noises
        }
