"""The objects of a map that are on the move, each with a tracker. All poses are in the mapper's frame."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame
from objslam.core.gel_reading import GelReading
from objslam.core.map_object import MapObject
from objslam.core.snapshot import Snapshot
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.planes import heights
from objslam.geometry.transforms import apply, exp, invert, log, view_motions
from objslam.shapes.observation import View
from objslam.tracking.free.stirring import Watch
from objslam.tracking.free.tracker import ObjectTracker
from objslam.tracking.pose_noise import SCENE_RANGE

RECENT, VIDEO_GAP, VIDEO_MOTION = 4, 0.15, 0.1  # frames; the most seconds, and radians of view, between two of a video
MOVED, STILL, LEAP = 0.006, 0.003, 0.01  # metres that it travels: to count, at rest, and at most from rest
SETTLING, MISSING, TOUCHING = 0.5, 1.0, 0.01  # seconds, twice; metres
MOST_MOVERS, MOST_VIEWS, MARGIN = 3, 12, 0.012  # the last is an angle around its mask


class Ending(NamedTuple):
    """Of one object's motion."""

    id: int
    motion: Array | None  # from where the map had it; None if it was lost on the way
    views: list[View]  # around where the map had it


@dataclass(eq=False)
class _Mover:
    item: MapObject  # where the map has it
    tracker: ObjectTracker
    views: list[View] = field(default_factory=list)  # of earlier trackers
    still: tuple[float, Array] = field(
        default_factory=lambda: (0.0, np.eye(4))
    )  # since when it has had about that motion
    seen: float = 0.0
    motion: Array = field(default_factory=lambda: np.eye(4))

    def travel(self, one: Array, other: Array) -> float:
        """Between two motions. A round thing's spin does not count, since little but noise says what it is."""
        points, distance = self.item.skin[0][::5], self.item.base_distance
        moved = apply(invert(one) @ other, points)
        gap = np.abs(distance(moved) - distance(points)).mean()
        return float(max(np.linalg.norm((moved - points).mean(axis=0)), 2 * gap))

    def follow(self, frame: Frame, readings: Sequence[GelReading] = ()) -> bool:
        pose = self.tracker.process(replace(frame, time=max(frame.time, self.time), masks=None), readings)
        if pose.state != "lost":
            self.seen, self.motion = pose.time, pose.T_world_object @ invert(self.item.T_world_object)
            if not self.still[0] or self.travel(self.motion, self.still[1]) > STILL:
                self.still = pose.time, self.motion
        return pose.state == "seen"

    @property
    def time(self) -> float:
        return self.tracker.pose.time if self.tracker.pose else -np.inf

    def all_views(self) -> list[View]:
        return self.views + [View(seen, self.item.T_world_object @ T) for seen, T in self.tracker.views(MOST_VIEWS)]


def _rests(mover: _Mover, snapshot: Snapshot) -> bool:
    """In the air something holds it, and will move it again."""
    points = apply(mover.motion, mover.item.skin[0])
    others = (each for each in snapshot.objects if each.id != mover.item.id and each.motion == "at rest")
    return any(abs(heights(each.plane, points).min()) < TOUCHING for each in snapshot.supports) or any(
        each.base_distance(points).min() < TOUCHING for each in others
    )


def _jolt(frames: list[Frame]) -> float:
    """How far, in radians of view, the camera strays from a steady motion. Blur displaces things as much."""
    poses = [(each.time, each.T_world_camera) for each in frames if each.T_world_camera is not None]
    jolts = [
        view_motions(
            (first @ exp(log(invert(first) @ last) * (now - start) / (end - start)))[None], middle, SCENE_RANGE
        )[0]
        for (start, first), (now, middle), (end, last) in zip(poses, poses[1:], poses[2:], strict=False)
    ]
    return 2 * float(max(jolts, default=0))


class Movers:
    def __init__(self, config: Config) -> None:
        self._config, self._free, self._held = config, dict[int, _Mover](), dict[int, _Mover]()
        self._watches, self._recent = defaultdict[str, Watch](Watch), defaultdict[str, deque[Frame]](deque)

    @property
    def motions(self) -> dict[int, Array]:
        """How far each free object has come."""
        return {number: mover.motion for number, mover in self._free.items()}

    def notice(self, frame: Frame, resting: Iterable[MapObject]) -> list[int]:
        """The ids of the objects that the frame shows on the move. They are free from now on."""
        recent, T = self._recent[frame.sensor.name], frame.T_world_camera
        assert T is not None
        if recent and (
            frame.time - recent[-1].time > VIDEO_GAP
            or view_motions(np.array([recent[-1].T_world_camera]), T, SCENE_RANGE)[0] > VIDEO_MOTION
        ):
            recent.clear()
            del self._watches[frame.sensor.name]
        watch, items = self._watches[frame.sensor.name], [each for each in resting if each.id not in self._free]
        stirred = watch.stirred(items, frame, recent[0]) if recent else []
        if stirred:  # while the camera shakes by as much as a thing must move, that is left to the mapper
            jolt = _jolt([*recent, frame])
            stirred = [x for x in stirred if 2 * jolt * np.linalg.norm((x.T_world_object - T)[:3, 3]) < MOVED]
        found = [item.id for item in stirred if len(self._free) < MOST_MOVERS and self._take_up(item, [*recent, frame])]
        recent.append(replace(frame, colour=frame.colour.copy(), masks=None))
        if len(recent) > RECENT:
            recent.popleft()
        return found

    def follow(self, frame: Frame, readings: Sequence[GelReading], carried: Mapping[MapObject, Array]) -> Array | None:
        """The pixels of what moves. `carried` has the motions of what is attached to another camera's wrist."""
        movers = [x for x in self._free.values() if x.time == frame.time or x.follow(frame, readings)]
        movers += filter(None, (self._watch_held(item, motion, frame) for item, motion in carried.items()))
        if not movers:
            return None
        mask = np.any([each.tracker.mask for each in movers], axis=0)
        return cv2.dilate(mask.view(np.uint8), None, iterations=round(MARGIN * frame.camera.fx)).view(bool)

    def endings(self, time: float, snapshot: Snapshot) -> list[Ending]:
        """Of the free objects that have come to rest, or have not been seen for a while."""
        endings = []
        for number, mover in list(self._free.items()):
            stopped = mover.seen - mover.still[0] > SETTLING
            if (stopped and _rests(mover, snapshot)) or time - mover.seen > MISSING:
                endings.append(self.end(number, stopped))
        return endings

    def end(self, number: int, found: bool = True) -> Ending:
        mover = self._free.pop(number)
        return Ending(number, mover.motion if found else None, mover.all_views())

    def moved_meanwhile(self, item: MapObject) -> None:
        """A keyframe that was still on its way has put the object elsewhere, so its motion counts from there."""
        if mover := self._free.get(item.id):
            T_before_now = mover.item.T_world_object @ invert(item.T_world_object)
            mover.motion, mover.still = mover.motion @ T_before_now, (mover.still[0], mover.still[1] @ T_before_now)
            mover.item = replace(mover.item, T_world_object=item.T_world_object)

    def views_of_held(self, number: int) -> list[View]:
        """What other cameras saw of an attached object, which is now let go."""
        return self._held.pop(number).all_views() if number in self._held else []

    def _take_up(self, item: MapObject, frames: list[Frame]) -> bool:
        """If it has leapt, or is gone, then that is for the mapper, which tries every way that it could lie."""
        mover, step = _Mover(item, ObjectTracker(item, self._config)), 0.0
        with suppress(InputError):  # too little of it shows
            for frame in frames:
                before, longest = mover.motion, LEAP + 2 * step
                if not mover.follow(frame) or (step := mover.travel(before, mover.motion)) > longest:
                    return False
            if mover.travel(np.eye(4), mover.motion) > MOVED:
                self._free[item.id] = mover
        return item.id in self._free

    def _watch_held(self, item: MapObject, motion: Array, frame: Frame) -> _Mover | None:
        """The wrist says where it is, so a tracker that has lost it makes way for one that starts there."""
        if (earlier := self._held.get(item.id)) and earlier.follow(frame):
            return earlier
        points, T_world_camera = apply(motion, item.skin[0]), frame.T_world_camera
        assert T_world_camera is not None
        if frame.sight(points, T_world_camera).on.mean() < 0.15:
            return None
        tracker = ObjectTracker(replace(item, T_world_object=motion @ item.T_world_object), self._config)
        mover = _Mover(item, tracker, earlier.all_views()[-2 * MOST_VIEWS :] if earlier else [])
        with suppress(InputError):
            if mover.follow(frame):
                self._held[item.id] = mover
                return mover
        return None
