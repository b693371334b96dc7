"""The system: one frame a call, and no files."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from types import TracebackType

import numpy as np

from objslam.config import Config
from objslam.core.contact import Contact
from objslam.core.frame import Frame, Keyframe, Link, Masks
from objslam.core.object_map import ObjectMap
from objslam.core.result import Result
from objslam.core.snapshot import Snapshot
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.depth import cleaned
from objslam.geometry.transforms import invert, orthonormalised
from objslam.runtime.dispatcher import Dispatcher
from objslam.runtime.history import History, State, Status
from objslam.tracking.gripper import Gripper
from objslam.tracking.shutter import frozen
from objslam.tracking.tracker import Track, Tracker
from objslam.tracking.warm_up import warm_up

OBJECTS_ONLY_DELAY, LOOK_DELAY = 8, 10  # frames
RELOCALISED_FOR = 1.0  # seconds, so that a person can read it


class Slam:
    """Feed it frames with `process`, then call `finish`. Any thread may call it; `map` and `status` never wait.

    `on_status` is called the moment a frame's pose is known, which for a keyframe is well before `process` returns.
    """

    def __init__(
        self,
        config: Config = Config(),
        resume: Result | None = None,
        gripper_mask: Array | None = None,
        on_status: Callable[[Status], object] = lambda status: None,
    ) -> None:
        self.config, self.history, self._on_status = config, History(), on_status
        self._mapper, self._tracker, self._lock = Dispatcher(config), Tracker(config), threading.RLock()
        self._gripper = Gripper(None if gripper_mask is None else np.asarray(gripper_mask) != 0, config.gripper_reach)
        self._contacts: list[Contact] = []
        self._grasps: dict[int, Array] = {}  # by id, T_camera_map when it was attached
        self._releases: deque[tuple[int, Array]] = deque()  # that the mapper has yet to answer, with their motions
        self._T_map_given: Array | None = None
        self._T_map_wrist: Array | None = None  # the camera's last pose, tracked or given
        self._status, self._relocalised, self._tracking_seconds = Status(), -np.inf, 0.0
        self._want_keyframe, self._last_look = False, -np.inf
        try:
            warm_up()
            self._mapper.worker.started.result()
            if resume is not None:
                self._resume(resume)
        except BaseException:
            self.close()
            raise
        self._publish()

    def process(self, frame: Frame) -> Array | None:
        """Return `T_world_camera`, or None if the frame is lost."""
        with self._lock:
            self._check(frame)
            self._collect()
            self._mapper.frames += 1
            start, given, frame = time.perf_counter(), frame.T_world_camera, self._prepared(frame)
            track = self._tracker.locate(frame)
            if track is not None and given is not None and self._T_map_given is None:  # the robot's poses began late
                self._anchor(orthonormalised(self._tracker.pose(track) @ invert(given)))
            self._report(frame, track)
            if track is not None:
                track, keyframe = self._tracker.accept(self._want_keyframe)
                self.history.tracks.append(track)
                self._tracking_seconds += time.perf_counter() - start
                self._pass_on(frame, track, keyframe)
            self._mapper.keep_busy(frame.time)
            self._publish()
            return self._status.T_world_camera

    @property
    def map(self) -> ObjectMap:
        """It is never changed afterwards. In a replay it is up to `mapper_delay` frames old."""
        return self.state.map

    @property
    def status(self) -> Status:
        return self._status

    def news(self, lengths: list[int]) -> tuple[History, State]:
        """What has been added to the history since it had those lengths, and the state that goes with it."""
        with self._lock:
            return self.history.since(lengths), self.state

    def add_contact(self, contact: Contact) -> None:
        """Add a press, in the frame of the poses that `process` returns. It takes effect like a keyframe."""
        with self._lock:
            self._contacts.append(contact)

    def attach(self, object_id: int) -> None:
        """From the latest frame on, the object moves with the camera, and its pixels are ignored."""
        with self._lock:
            if any(number == object_id for number, _ in self._releases):
                self.wait()
            item = next((each for each in self._tracker.snapshot.objects if each.id == object_id), None)
            if item is None or object_id in self._grasps or self._T_map_wrist is None:
                raise InputError(f"object {object_id} is not in the map, or is held already; name another")
            self._grasps[object_id] = invert(self._T_map_wrist)
            self._gripper.hold(item, invert(item.T_world_object) @ self._T_map_wrist)
            self._mapper.ask("hold", 0, object_id)

    def release(self, object_id: int) -> None:
        """Leave an attached object where the latest frame has it. Later views correct that."""
        with self._lock:
            if object_id not in self._grasps:
                raise InputError(f"object {object_id} is not held; call attach first")
            self._releases.append((object_id, self._T_map_wrist @ self._grasps.pop(object_id)))
            self._gripper.release(object_id)
            self._mapper.ask("release", 0, *self._releases[-1])

    def wait(self) -> None:
        """Let the mapper catch up, so that `map` holds every keyframe and press so far."""
        with self._lock:
            self._send_contacts()
            self._collect(everything=True)
            self._publish()

    def finish(self) -> Result:
        """Optimise the whole graph. What is still attached stays where it is."""
        with self._lock:
            for object_id in list(self._grasps):
                self.release(object_id)
            self._send_contacts()
            self._mapper.ask("finish", 0)
            self.wait()
            self.history.tracks[:] = map(self._tracker.finished, self.history.tracks)
            result = self.history.result(self.state)
            keyframes = [replace(each, masks=each.masks and each.masks.named_only()) for each in result.keyframes]
            return replace(result, keyframes=keyframes, presses=result.presses + self._contacts)

    def close(self) -> None:
        self._mapper.worker.close()

    def __enter__(self) -> "Slam":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def _resume(self, saved: Result) -> None:
        self.history.keyframes += [replace(frame, masks=None) for frame in saved.keyframes]
        self._tracker.restore(saved.keyframes)
        self._mapper.ask("restore", 0, saved.map, saved.keyframes, saved.presses)
        if saved.anchored:
            self._anchor(np.eye(4))
        self._collect(everything=True)

    def _check(self, frame: Frame) -> None:
        if self._mapper.frames and frame.time <= self._status.time:
            raise InputError(f"frame at {frame.time} s is not later than the one before; give frames in time order")
        for first in self.history.keyframes[:1]:
            if not np.allclose(frame.camera, first.camera, atol=0.01):
                raise InputError(f"the map was made with {first.camera}, not {frame.camera}; use one camera and mode")

    def _anchor(self, T_map_given: Array) -> None:
        self._T_map_given = T_map_given
        self._mapper.ask("anchor", 0, invert(T_map_given))

    def _prepared(self, frame: Frame) -> Frame:
        """The frame as the kernels want it, with any given pose moved into the mapper's frame."""
        given = frame.T_world_camera
        if given is not None and self._T_map_given is None and not self.history.keyframes:
            self._anchor(np.eye(4))
        given = None if given is None or self._T_map_given is None else self._T_map_given @ orthonormalised(given)
        if given is None and self._T_map_given is not None and not self.history.keyframes:
            self._T_map_given = None  # the map starts here, without the robot
        depth = cleaned(np.ascontiguousarray(frame.depth, np.float32), self.config.max_depth)
        masks = frame.masks if self.config.detector in (None, "masks") else None
        colour = np.ascontiguousarray(frame.colour)
        frame = frozen(
            replace(frame, colour=colour, depth=depth, masks=masks, T_world_camera=given), self._tracker.velocity
        )
        self._gripper.block(frame, self._T_map_wrist)
        return frame

    def _report(self, frame: Frame, track: Track | None) -> None:
        if track is None:
            self._status = Status("lost", frame.time)
            self._T_map_wrist = self._T_map_wrist if frame.T_world_camera is None else frame.T_world_camera
        else:
            if self._status.state == "lost" and self.history.keyframes:
                self._relocalised = frame.time
            self._T_map_wrist, recent = self._tracker.pose(track), frame.time - self._relocalised < RELOCALISED_FOR
            residual = None if track.residual is None else 1000 * track.residual
            pose = self._T_world_map() @ self._T_map_wrist
            self._status = Status("relocalised" if recent else "tracking", frame.time, pose, residual)
        self._on_status(self._status)

    def _pass_on(self, frame: Frame, track: Track, keyframe: Keyframe | None) -> None:
        """Give the mapper a keyframe, or now and then a frame in which to look for changes."""
        if keyframe is not None:
            frame, delay = _copied(frame), LOOK_DELAY if self._want_keyframe else self.config.mapper_delay
            if self.config.objects_only:
                delay = OBJECTS_ONLY_DELAY * bool(self._tracker.snapshot.objects)
            self.history.keyframes.append(replace(frame, masks=None))
            self._mapper.add(replace(keyframe, frame=frame), min(delay, self.config.mapper_delay))
            self._want_keyframe, self._last_look = False, frame.time
        elif frame.time - self._last_look >= self.config.look_interval and self._mapper.free:
            self._last_look, link = frame.time, Link(track.keyframe, track.T_keyframe_camera, np.eye(6))
            self._mapper.ask("sees_change", min(LOOK_DELAY, self.config.mapper_delay), _copied(frame), link)
        self._send_contacts()

    def _send_contacts(self) -> None:
        if self._contacts and self.history.keyframes:
            T_map_world = invert(self._T_world_map())
            self._mapper.ask("touch", self.config.mapper_delay, [each.moved(T_map_world) for each in self._contacts])
            self._contacts = []

    def _collect(self, everything: bool = False) -> None:
        for method, answer in self._mapper.answers(everything):
            if isinstance(answer, Snapshot):
                self.history.labels += answer.labels.items()
                self._tracker.adopt(replace(answer, labels={}))
            if method == "sees_change":
                self._want_keyframe |= answer
            elif method == "release":
                self._releases.popleft()

    def _publish(self) -> None:
        motions = dict(self._releases) | {number: self._T_map_wrist @ T for number, T in self._grasps.items()}
        spent, tracker = self._mapper.worker.seconds.copy(), self._tracker
        mapping = sum(seconds for method, seconds in spent.items() if method not in ("start", "restore", "finish"))
        seconds = {"tracking": self._tracking_seconds, "mapping": mapping, "finishing": spent["finish"]}
        frames = tracker.T_world_keyframes, self._T_world_map(), self._T_map_given is not None
        self.state = State(tracker.snapshot, *frames, motions, self._status, self._mapper.frames, seconds)

    def _T_world_map(self) -> Array:
        """The world is that of the given poses; without any, the support's."""
        T_map_world = self._tracker.snapshot.T_world_support if self._T_map_given is None else self._T_map_given
        return np.eye(4) if T_map_world is None else invert(T_map_world)


def _copied(frame: Frame) -> Frame:
    """Camera drivers reuse their buffers."""
    masks = frame.masks and Masks(frame.masks.labels.astype(np.int32), dict(frame.masks.categories))
    return replace(frame, colour=frame.colour.copy(), masks=masks)
