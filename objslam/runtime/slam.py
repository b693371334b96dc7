"""The system: one frame a call, and no files."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from types import TracebackType
from typing import Self

import numpy as np

from objslam.config import Config
from objslam.core.contact import SLIPPING, Contact
from objslam.core.frame import Frame, Keyframe, Link
from objslam.core.gel_reading import GelReading
from objslam.core.motion import Event, Hold
from objslam.core.object_map import ObjectMap
from objslam.core.result import Result
from objslam.core.snapshot import Difference
from objslam.core.tools import Tool
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.depth import BLOCKED
from objslam.geometry.planes import frame_on, transform_plane
from objslam.geometry.transforms import apply, invert, orthonormalised, view_motions
from objslam.io.saved_run import Run
from objslam.perception.detection.support import support_of
from objslam.planning.grasps import Grasp, Grasps
from objslam.planning.planner import Planner
from objslam.planning.questions import ANYWHERE, Questions
from objslam.planning.reach import Reach
from objslam.planning.views import Keyframes
from objslam.planning.warm_up import warm_planner
from objslam.runtime.cameras import CameraState
from objslam.runtime.dispatcher import Dispatcher
from objslam.runtime.history import History, State, Status
from objslam.runtime.movers import Ending, Movers
from objslam.tracking.free.warm_up import warm_follower
from objslam.tracking.holding import FARTHEST_SLIP, Grip
from objslam.tracking.pose_noise import SCENE_RANGE
from objslam.tracking.tracker import Track, Tracker
from objslam.tracking.warm_up import warm_up

OBJECTS_ONLY_DELAY, LOOK_DELAY = 8, 10  # frames
JUMP = 0.3  # from one frame to the next, measured as `keyframe_motion` is
STANDING = 0.002  # metres and radians from a keyframe
RELOCALISED_FOR = 1.0  # seconds, so that a person can read it


class Slam(Questions):
    """Feed it frames with `process`, then call `finish`. Any thread may call it; `map` and `status` never wait.

    `on_status` is called the moment a frame's pose is known, which for a keyframe is well before `process` returns.
    `on_event` is called when the map has gained, lost or moved an object.
    """

    def __init__(
        self,
        config: Config = Config(),
        resume: Result | None = None,
        gripper_mask: Array | None = None,
        on_status: Callable[[Status], object] = lambda status: None,
        on_event: Callable[[Event], object] = lambda event: None,
    ) -> None:
        self.config, self.history, self._on_status, self._on_event = config, History(), on_status, on_event
        self._mapper, self._tracker, self._lock = Dispatcher(config), Tracker(config), threading.RLock()
        self._gripper_mask = None if gripper_mask is None else np.asarray(gripper_mask) != 0
        self._cameras: dict[str, CameraState] = {}
        self._wrist: str | None = None  # the first camera that is on one
        self._contacts: list[Contact] = []
        self._attached: dict[int, Grip] = {}
        self._grips: dict[int, Grip] = {}  # each object's latest
        self._movers, self._free = Movers(config), set[int]()  # until the mapper has them at rest again
        self._planned: tuple[tuple[object, ...], Planner] | None = None
        self._releases: deque[tuple[int, Array]] = deque()  # that the mapper has yet to answer, with their motions
        self._T_map_given: Array | None = None
        self._T_map_level = np.eye(4)  # the world, while no robot gives one
        self._status, self._tracking_seconds, self._events_told = Status(), 0.0, 0
        try:
            warm_up()
            if config.real_time:
                warm_planner()
                warm_follower()
            self._mapper.worker.started.result()
            if resume is not None:
                self._resume(resume)
        except BaseException:
            self.close()
            raise
        self._started = time.perf_counter()
        self._publish()

    def process(self, frame: Frame, readings: Iterable[GelReading] = ()) -> Array | None:
        """Return `T_world_camera`, or None if the frame is lost. Gels' readings help to follow what moves."""
        with self._lock:
            self._collect()
            start, given, camera = time.perf_counter(), frame.T_world_camera, self._camera_of(frame)
            frame, velocity = self._tracker.timed(frame)
            frame = camera.prepared(frame, self._in_map(given), velocity)
            self._send_contacts()
            self._mapper.frames += 1
            track = self._tracker.locate(frame)
            if track is not None and given is not None and self._T_map_given is None:  # the robot's poses began late
                self._anchor(orthonormalised(self._tracker.pose(track) @ invert(given)))
            if track is not None and not self.history.keyframes and (plane := support_of(frame)) is not None:
                self._T_map_level = frame_on(plane, np.array([0, 0, plane[3] / max(-plane[2], 0.5)]))
            self._report(frame, track, camera)
            if track is not None or given is not None:
                self._watch_grips(camera)
                self._follow_movers(frame, camera, readings)
            if track is not None:
                has_masks = frame.masks is not None and bool(frame.masks.labels[::4, ::4].any())
                # Masks may come with only some of the frames.
                unsent = has_masks and camera.bare_frames > 0 and frame.time - camera.masked > self.config.look_interval
                track, keyframe = self._tracker.accept(camera.wants_keyframe or unsent)
                camera.masked, camera.bare_frames = (frame.time, 0) if has_masks else (camera.masked, 1)
                self.history.tracks.append(track)
                self._tracking_seconds += time.perf_counter() - start
                self._pass_on(frame, track, keyframe, camera)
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

    @property
    def events(self) -> list[Event]:
        """What has happened to the map's objects so far."""
        return list(self.history.events)

    def news(self, known: History) -> tuple[History, State]:
        """What the history has that a copy lacks, and the state that goes with it."""
        with self._lock:
            return self.history.since(known), self.state

    def add_contact(self, contact: Contact) -> None:
        """Add a press, in the frame of the poses that `process` returns. It takes effect like a keyframe."""
        with self._lock:
            self._contacts.append(contact)
            for number, motion in self._carried().items() if contact.slip > SLIPPING else ():
                grip = self._attached[number]
                points = apply(invert(self._T_world_map() @ motion), contact.points)
                if grip.hold != "slipped" and grip.item.base_distance(points).min() < FARTHEST_SLIP:
                    grip.hold = "slipped"
                    self.history.events.append(Event("slipped", number, contact.time))

    def attach(self, object_id: int, camera: str | None = None) -> None:
        """From the latest frame on, the object moves with that camera, by default the first that is on a wrist."""
        with self._lock:
            if object_id in self._movers.motions:
                self._end(self._movers.end(object_id))
            if any(number == object_id for number, _ in self._releases) or self._lost(object_id):
                self.wait()
            state = self._cameras.get(name := camera or self._wrist or "")
            if state is None or state.T_map_camera is None:
                raise InputError(
                    f"no camera {f'named {camera!r}' if camera else 'on a wrist'} has a pose yet; give it a frame first"
                )
            item = next((each for each in self._tracker.snapshot.objects if each.id == object_id), None)
            if item is None or object_id in self._attached:
                raise InputError(f"object {object_id} is not in the map, or is held already; name another")
            self._send_contacts()
            (points, normals), T = self._planned_now().measured(object_id), invert(self.state.T_world_map)
            grip = Grip(item, apply(T, points), normals @ T[:3, :3].T, name, state.T_map_camera)
            self._attached[object_id] = self._grips[object_id] = grip
            state.gripper.hold(item, invert(item.T_world_object) @ state.T_map_camera)
            self._mapper.ask("hold", 0, object_id)

    def release(self, object_id: int) -> None:
        """Leave an attached object where the latest frame has it. Later views correct that."""
        with self._lock:
            if self._lost(object_id):
                return
            if object_id not in self._attached:
                raise InputError(f"object {object_id} is not held; call attach first")
            self._send_contacts()
            self._releases.append((object_id, self._carried()[object_id]))
            self._cameras[self._attached.pop(object_id).camera].gripper.release(object_id)
            self._mapper.ask("release", 0, *self._releases[-1], self._movers.views_of_held(object_id))

    def held(self, object_id: int) -> Hold:
        """What the frames have shown of its latest grasp. A missed or dropped object is no longer attached."""
        if object_id not in self._grips:
            raise InputError(f"object {object_id} was never attached; call attach first")
        return self._grips[object_id].hold

    def wait(self) -> None:
        """Let the mapper catch up, so that `map` holds every keyframe and press so far."""
        with self._lock:
            self._send_contacts()
            self._collect(everything=True)
            self._publish()

    def finish(self) -> Run:
        """Optimise the whole graph. What is still attached, or moving, stays where it is."""
        with self._lock:
            for object_id in list(self._attached):
                self.release(object_id)
            for object_id in self._movers.motions:
                self._end(self._movers.end(object_id))
            self._send_contacts()
            self._mapper.ask("finish", 0)
            self.wait()
            self.history.tracks[:] = map(self._tracker.finished, self.history.tracks)
            for support in self._tracker.snapshot.supports[:1]:  # the least change that puts z = 0 on it
                self._T_map_level = self._T_map_level @ frame_on(
                    transform_plane(invert(self._T_map_level), support.plane), np.zeros(3)
                )
            self._publish()
            return self.result()

    def result(self) -> Run:
        """The run as it stands, which can be saved, exported and planned on."""
        with self._lock:
            result = self.history.result(self.state)
            presses, seconds = result.presses + self._contacts, time.perf_counter() - self._started
        keyframes = [replace(each, masks=each.masks and each.masks.named_only()) for each in result.keyframes]
        result = replace(result, keyframes=keyframes, presses=presses)
        return Run(**vars(result), config=self.config, source="frames", interrupted=False, loop_seconds=seconds)

    def grasps(
        self, object_id: int, gripper: Tool | str | None = None, count: int = 10, reach: Reach = ANYWHERE
    ) -> Grasps:
        """On the map as it stands. Other threads can give frames meanwhile."""
        return self._planner().grasps(object_id, self._tool(gripper), count, reach)

    def close(self) -> None:
        self._mapper.worker.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.close()

    def _resume(self, saved: Result) -> None:
        self.history.keyframes |= {index: replace(frame, masks=None) for index, frame in enumerate(saved.keyframes)}
        self._tracker.restore(saved.keyframes)
        self._mapper.ask("restore", 0, saved.map, saved.keyframes, saved.presses)
        if saved.anchored:
            self._anchor(np.eye(4))
        self._collect(everything=True)

    def _camera_of(self, frame: Frame) -> CameraState:
        if (name := frame.sensor.name) not in self._cameras:
            self._wrist = self._wrist or (name if frame.sensor.mount == "wrist" else None)
            self._cameras[name] = CameraState(self.config, self._gripper_mask if name == self._wrist else None)
        return self._cameras[name]

    def _anchor(self, T_map_given: Array) -> None:
        self._T_map_given = T_map_given
        self._mapper.ask("anchor", 0, invert(T_map_given))

    def _in_map(self, given: Array | None) -> Array | None:
        """A given pose in the mapper's frame. The first keyframe decides whether that is the robot's."""
        if not self.history.keyframes:
            self._T_map_given = None
            if given is not None:
                self._anchor(np.eye(4))
        return None if given is None or self._T_map_given is None else self._T_map_given @ orthonormalised(given)

    def _report(self, frame: Frame, track: Track | None, camera: CameraState) -> None:
        if track is None:
            self._status = Status("lost", frame.time, camera=frame.sensor.name)
            camera.T_map_camera = camera.T_map_camera if frame.T_world_camera is None else frame.T_world_camera
        else:
            if (
                camera.lost
                and self.history.keyframes
                and (camera.T_map_camera is not None or frame.T_world_camera is None)
            ):
                camera.relocalised = frame.time
            T = self._tracker.pose(track)
            # A robot that picks stops to look, so it gives few frames, and is back to see what has changed.
            if self._grips and frame.T_world_camera is not None and camera.T_map_camera is not None:
                camera.wants_keyframe |= view_motions(camera.T_map_camera[None], T, SCENE_RANGE)[0] > JUMP
            camera.T_map_camera, recent = T, frame.time - camera.relocalised < RELOCALISED_FOR
            pose, residual = self._T_world_map() @ camera.T_map_camera, track.residual and 1000 * track.residual
            self._status = Status(
                "relocalised" if recent else "tracking", frame.time, pose, residual, frame.sensor.name
            )
        camera.lost = track is None
        self._on_status(self._status)

    def _pass_on(self, frame: Frame, track: Track, keyframe: Keyframe | None, camera: CameraState) -> None:
        """Give the mapper a keyframe, or now and then a frame in which to look for changes."""
        if keyframe is not None:
            frame = _copied(keyframe.frame)
            delay = LOOK_DELAY if camera.wants_keyframe else self.config.mapper_delay
            if self.config.objects_only:
                delay = OBJECTS_ONLY_DELAY * bool(self._tracker.snapshot.objects)
            self.history.keyframes[keyframe.index] = replace(frame, masks=None)
            self._mapper.add(replace(keyframe, frame=frame), min(delay, self.config.mapper_delay))
            camera.wants_keyframe, camera.looked = False, frame.time
        elif frame.time - camera.looked >= self.config.look_interval and self._mapper.free:
            camera.looked, link = frame.time, Link(track.keyframe, track.T_keyframe_camera, np.eye(6))
            self._mapper.ask("sees_change", min(LOOK_DELAY, self.config.mapper_delay), _copied(frame), link)
        # A camera that stands still makes no work that a delay could hide, and what it watches may move at any time.
        still = keyframe is None and np.abs(track.T_keyframe_camera - np.eye(4)).max() < STANDING
        camera.still_frames = (camera.still_frames + 1) * still
        if camera.still_frames == LOOK_DELAY and not self.config.real_time:
            self._collect(everything=True)

    def _carried(self) -> dict[int, Array]:
        """How far each attached object has come."""
        return {number: self._cameras[x.camera].T_map_camera @ x.T_camera_map for number, x in self._attached.items()}

    def _lost(self, number: int) -> bool:
        return number in self._grips and self._grips[number].hold in ("missed", "dropped")

    def _watch_grips(self, camera: CameraState) -> None:
        for number, motion in self._carried().items():
            grip, pose = self._attached[number], camera.T_map_camera
            wrist, before = self._cameras[grip.camera], grip.T_camera_map
            assert pose is not None
            grip.watch(camera.unblocked, pose, motion)
            if self._lost(number):
                self._send_contacts()
                del self._attached[number]
                wrist.gripper.release(number)
                self._movers.views_of_held(number)
                self._mapper.ask("lose", 0, number, grip.left_behind)
                camera.wants_keyframe = True
            elif grip.T_camera_map is before:
                continue
            else:
                wrist.gripper.hold(grip.item, invert(grip.T_camera_map @ grip.item.T_world_object))
            if grip.hold not in ("unsure", "held"):
                self.history.events.append(Event(grip.hold, number, camera.time))

    def _follow_movers(self, frame: Frame, camera: CameraState, readings: Iterable[GelReading]) -> None:
        """What moves is blocked in the frame, so that it leaves no trail in the map."""
        placed, snapshot = replace(frame, T_world_camera=camera.T_map_camera), self._tracker.snapshot
        taken = {*self._attached, *dict(self._releases)}
        for number in self._movers.notice(
            placed, (x for x in snapshot.objects if x.motion == "at rest" and x.id not in taken)
        ):
            self._send_contacts()
            self._free.add(number)
            self._mapper.ask("hold", 0, number)
        T_map_world, motions = invert(self._T_world_map()), self._carried()
        carried = {x.item: motions[n] for n, x in self._attached.items() if x.camera != frame.sensor.name}
        if (pixels := self._movers.follow(placed, [each.moved(T_map_world) for each in readings], carried)) is not None:
            frame.depth[pixels] = BLOCKED
        for ending in self._movers.endings(frame.time, snapshot):
            self._end(ending)
            camera.wants_keyframe = True

    def _end(self, ending: Ending) -> None:
        if ending.motion is None:
            self._free.discard(ending.id)
            self._mapper.ask("lose", 0, ending.id, False)
        else:
            self._releases.append((ending.id, ending.motion))
            self._mapper.ask("release", 0, *ending)

    def _planner(self) -> Planner:
        """A replay's map takes in every frame so far first."""
        if not self.config.real_time:
            self.wait()
        return self._planned_now()

    def _planned_now(self) -> Planner:
        """What is attached is where it was grasped, so the planner lasts while the hand moves."""
        with self._lock:
            state = self.state._replace(motions=(motions := dict(self._releases) | self._movers.motions))
            made_of = (state.snapshot, self._T_map_given, self._T_map_level, *motions.values())
            if self._planned is None or list(map(id, made_of)) != list(map(id, self._planned[0])):
                poses, history = state.T_world_map @ state.T_map_keyframes, self.history
                presses = [each.moved(state.T_world_map) for each in state.snapshot.presses]
                keyframes = Keyframes(dict(history.keyframes), dict(history.labels), poses)
                self._planned = made_of, Planner(state.map, keyframes, presses, state.snapshot.robot_disagreement)
            return self._planned[1]

    def _as_held(self, object_id: int, grasp: Grasp) -> Grasp:
        if (grip := self._attached.get(object_id)) is None:
            return grasp
        T = self.state.T_world_map
        return grasp._replace(T_world_gripper=T @ grip.slip @ invert(T) @ grasp.T_world_gripper)

    def _send_contacts(self) -> None:
        if self._contacts and self.history.keyframes:
            contacts, self._contacts = [each.moved(invert(self._T_world_map())) for each in self._contacts], []
            self._mapper.ask("touch", self.config.mapper_delay, contacts, self._carried() | self._movers.motions)

    def _collect(self, everything: bool = False) -> None:
        for method, answer in self._mapper.answers(everything):
            if isinstance(answer, Difference):
                self.history.take(answer.rest)
                self._tracker.adopt(replace(answer.after(self._tracker.snapshot), labels={}))
                moved = {each.object_id for each in answer.rest.events if each.kind == "moved"}
                for item in (each for each in self._tracker.snapshot.objects if each.id in moved):
                    self._movers.moved_meanwhile(item)
            if method == "sees_change" and answer:
                self._cameras[answer].wants_keyframe = True
            elif method == "release":
                self._free.discard(self._releases.popleft()[0])

    def _publish(self) -> None:
        spent, tracker = self._mapper.worker.seconds.copy(), self._tracker
        mapping = sum(seconds for method, seconds in spent.items() if method not in ("start", "restore", "finish"))
        seconds = {"tracking": self._tracking_seconds, "mapping": mapping, "finishing": spent["finish"]}
        frames, motions = (tracker.T_world_keyframes, self._T_world_map()), dict(self._releases) | self._carried()
        anchored, motions, free = self._T_map_given is not None, motions | self._movers.motions, frozenset(self._free)
        self.state = State(
            tracker.snapshot, *frames, anchored, motions, self._status, self._mapper.frames, seconds, free
        )
        while self._events_told < len(self.history.events):  # a callback may come back here
            self._events_told += 1
            self._on_event(self.history.events[self._events_told - 1])

    def _T_world_map(self) -> Array:
        """The world is that of the given poses; without any, it is level with the support in the first frame."""
        return invert(self._T_map_level if self._T_map_given is None else self._T_map_given)


def _copied(frame: Frame) -> Frame:
    """Camera drivers reuse their buffers."""
    masks = frame.masks and replace(
        frame.masks, labels=frame.masks.labels.astype(np.int32), categories=dict(frame.masks.categories)
    )
    return replace(frame, colour=frame.colour.copy(), masks=masks)
