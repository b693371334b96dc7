"""The system: one frame a call, and no files."""

import time
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, replace
from types import TracebackType

import numpy as np

from objslam.config import Config
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.depth import cleaned
from objslam.geometry.planes import plane_of
from objslam.geometry.transforms import invert, orthonormalised
from objslam.mapping.worker import MapperWorker
from objslam.model.contact import Contact
from objslam.model.frame import Frame, Keyframe, Link, Masks
from objslam.model.object_map import ObjectMap
from objslam.model.snapshot import Snapshot
from objslam.tracking.novelty import Novelty
from objslam.tracking.shutter import frozen
from objslam.tracking.tracker import Track, Tracker
from objslam.tracking.warm_up import warm_up

OBJECTS_ONLY_DELAY, LOOK_DELAY = 8, 10  # frames


@dataclass(frozen=True, eq=False)
class Result:
    map: ObjectMap
    times: Array  # of the tracked frames
    poses: Array  # T_world_camera of each
    keyframes: list[Frame]  # with their final poses, and masks labelled by object id
    lost: int
    presses: list[Contact]  # each with the id of its object, or None if it is near no object
    seconds: dict[str, float]  # spent in tracking, mapping and finishing


class Slam:
    """Feed it frames with `process`, then call `finish`. The same frames always give the same result."""

    def __init__(self, config: Config = Config()) -> None:
        self.config = config
        self._worker = MapperWorker(config)
        self._tracker, self._novelty = Tracker(config), Novelty()
        self._tracks: list[Track] = []
        self._keyframes: list[Frame] = []
        self._pending: deque[tuple[int, Future[Snapshot | bool]]] = deque()  # each due at a count of frames
        self._contacts: list[Contact] = []
        self._want_keyframe, self._last_detection = False, -np.inf
        self._frames, self._tracking_seconds = 0, 0.0
        self._T_map_given: Array | None = None
        try:
            warm_up()
            self._worker.started.result()
        except BaseException:
            self.close()
            raise

    def process(self, frame: Frame) -> Array | None:
        """Return `T_world_camera`, or None if the frame is lost."""
        if self._tracks and frame.time <= self._tracks[-1].time:
            raise InputError(f"frame at {frame.time} s is not later than the one before; give frames in time order")
        while self._pending and self._pending[0][0] <= self._frames:
            self._collect()
        self._frames += 1
        start = time.perf_counter()
        given, frame = frame.T_world_camera, self._prepared(frame)
        want_keyframe = self._want_keyframe or self._novelty.shows_something_new(frame, self._tracker.last_pose())
        track, keyframe = self._tracker.track(frame, want_keyframe)
        self._tracking_seconds += time.perf_counter() - start
        if track is None:
            return None
        self._tracks.append(track)
        if given is not None and self._T_map_given is None:  # the robot's poses began after the frames did
            self._T_map_given = orthonormalised(self._tracker.pose(track) @ invert(given))
        if keyframe is not None:
            self._novelty.remember(frame, self._tracker.pose(track))
            self._submit(keyframe)
        elif self._detects(frame) and frame.time - self._last_detection >= self.config.detection_interval:
            self._last_detection = frame.time
            link = Link(track.keyframe, track.T_keyframe_camera, np.eye(6))
            self._ask("sees_new_object", LOOK_DELAY, replace(frame, colour=frame.colour.copy()), link)
        self._send_contacts()
        return self._T_world_map() @ self._tracker.pose(track)

    def add_contact(self, contact: Contact) -> None:
        """Add a press, in the frame of the poses that `process` returns. It takes effect like a keyframe."""
        self._contacts.append(contact)

    @property
    def map(self) -> ObjectMap:
        """The map that the tracker is using, which is up to `mapper_delay` frames old."""
        snapshot = self._tracker.snapshot
        plane = None if snapshot.T_world_support is None else plane_of(snapshot.T_world_support)
        return ObjectMap(snapshot.objects, plane).moved(self._T_world_map())

    def wait(self) -> None:
        """Let the mapper catch up, so that `map` holds every keyframe and press so far."""
        self._send_contacts()
        while self._pending:
            self._collect()

    def finish(self) -> Result:
        """Optimise the whole graph."""
        self.wait()
        self._tracker.adopt(self._worker.submit("finish").result())
        masks, seconds = self._worker.submit("keyframe_masks").result(), self._worker.submit("seconds").result()
        T_world_map, tracker = self._T_world_map(), self._tracker
        poses = np.array([T_world_map @ tracker.final_pose(track) for track in self._tracks]).reshape(-1, 4, 4)
        keyframes = [
            replace(frame, masks=labels, T_world_camera=T_world_map @ T)
            for frame, labels, T in zip(self._keyframes, masks, tracker.T_world_keyframes, strict=True)
        ]
        times = np.array([track.time for track in self._tracks])
        spent = {
            "tracking": self._tracking_seconds,
            "mapping": sum(seconds.get(name, 0.0) for name in ("add", "touch", "sees_new_object")),
            "finishing": seconds["finish"],
        }
        presses = [press.moved(T_world_map) for press in self._worker.submit("presses").result()] + self._contacts
        return Result(self.map, times, poses, keyframes, self._frames - len(times), presses, spent)

    def close(self) -> None:
        self._worker.close()

    def __enter__(self) -> "Slam":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def _prepared(self, frame: Frame) -> Frame:
        """The frame as the kernels want it, with any given pose moved into the mapper's frame."""
        given = frame.T_world_camera
        if not self._tracks:
            self._T_map_given = None if given is None else np.eye(4)
        given = None if given is None or self._T_map_given is None else self._T_map_given @ orthonormalised(given)
        depth = cleaned(np.ascontiguousarray(frame.depth, np.float32), self.config.max_depth)
        masks = frame.masks if self.config.detector in (None, "masks") else None
        frame = replace(
            frame, colour=np.ascontiguousarray(frame.colour), depth=depth, masks=masks, T_world_camera=given
        )
        return frozen(frame, self._tracker.velocity)

    def _submit(self, keyframe: Keyframe) -> None:
        # Camera drivers reuse their buffers.
        frame = keyframe.frame
        masks = frame.masks and Masks(frame.masks.labels.astype(np.int32), dict(frame.masks.categories))
        frame = replace(frame, colour=frame.colour.copy(), masks=masks)
        self._keyframes.append(replace(frame, masks=None))
        delay = self.config.mapper_delay
        if self.config.objects_only:
            delay = min(delay, OBJECTS_ONLY_DELAY) if self._tracker.snapshot.objects else 0
        self._want_keyframe, self._last_detection = False, frame.time
        self._ask("add", delay, replace(keyframe, frame=frame))

    def _detects(self, frame: Frame) -> bool:
        return frame.masks is None and self.config.detector != "masks"

    def _send_contacts(self) -> None:
        if self._contacts and self._tracks:
            T_map_world = invert(self._T_world_map())
            self._ask("touch", self.config.mapper_delay, [each.moved(T_map_world) for each in self._contacts])
            self._contacts = []

    def _ask(self, method: str, delay: int, *arguments: object) -> None:
        self._pending.append((self._frames + delay, self._worker.submit(method, *arguments)))

    def _collect(self) -> None:
        answer = self._pending.popleft()[1].result()
        if isinstance(answer, Snapshot):
            self._tracker.adopt(answer)
        else:
            self._want_keyframe |= answer

    def _T_world_map(self) -> Array:
        """The world is that of the given poses; without any, the support's."""
        T_map_world = self._tracker.snapshot.T_world_support if self._T_map_given is None else self._T_map_given
        return np.eye(4) if T_map_world is None else invert(T_map_world)
