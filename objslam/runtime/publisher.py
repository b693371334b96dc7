"""Checkpoints and the viewer of a run in progress. Meshing is slow, so both live in a process of low priority."""

import logging
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path

import numpy as np

from objslam.config import Config
from objslam.core.map_object import MapObject
from objslam.core.snapshot import Difference, Snapshot
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.pictures import overlay
from objslam.io.saved_run import Run
from objslam.runtime.display import Display, Venue
from objslam.runtime.history import History, State
from objslam.runtime.slam import Slam
from objslam.runtime.worker import Worker
from objslam.tracking.warm_up import practice_object

UPDATE_EVERY, DRAW_EVERY, CHECKPOINT_EVERY = 0.2, 0.3, 3.0  # seconds
PICTURE_WIDTH, NICENESS = 320, 10
log = logging.getLogger("objslam")


class Publisher:
    """The tracker's end. An offer that comes while the last is still on its way is passed over."""

    def __init__(self, out: Path, config: Config, source: str, view: Venue | None) -> None:
        self._worker = Worker(f"{__name__}:_Outlet", out.resolve(), config, source, view, niceness=NICENESS)
        self._sent, self._snapshot_sent, self._sent_at = History(), Snapshot(), 0.0
        self._answer: Future[str] | None = None
        self._problem, self._viewed = "", view is not None

    def wait_until_ready(self) -> None:
        self._worker.started.result()
        if url := self._worker.submit("url").result():
            log.info("The viewer is at %s", url)

    def offer(self, slam: Slam, colour: Array | None, rates: str) -> None:
        if time.monotonic() - self._sent_at < UPDATE_EVERY or (self._answer and not self._answer.done()):
            return
        if self._answer:
            error = self._answer.exception()  # the map in memory is worth more than its copies
            problem = f"Checkpoints and the viewer are not updated: {error}" if error else self._answer.result()
            if problem and problem != self._problem:
                log.warning("%s", problem)
            self._problem = problem
        later, state = slam.news(self._sent)
        self._sent.extend(later)
        self._sent_at, earlier, self._snapshot_sent = time.monotonic(), self._snapshot_sent, state.snapshot
        news = None if state.snapshot is earlier else state.snapshot.since(earlier)
        picture = _thumbnail(colour).copy() if self._viewed and colour is not None else None
        self._answer = self._worker.submit("update", later, news, state[1:], picture, rates)

    def close(self) -> None:
        self._worker.close()


def _thumbnail(image: Array) -> Array:
    step = max(image.shape[1] // PICTURE_WIDTH, 1)
    return image[::step, ::step]


class _Meshes:
    """Each object as last meshed, so that one that has only been carried or left alone is not meshed again."""

    def __init__(self) -> None:
        self._meshed: dict[int, tuple[MapObject, float]] = {}

    def of(self, objects: tuple[MapObject, ...], most: int) -> tuple[MapObject, ...]:
        """Mesh at most that many, new ones first. Others that have changed are returned as they were."""
        known = self._meshed = {item.id: self._meshed[item.id] for item in objects if item.id in self._meshed}
        stale = [item for item in objects if item.id not in known or not _same_shape(known[item.id][0], item)]
        stale.sort(key=lambda item: known[item.id][1] if item.id in known else 0)
        for item in stale[:most]:
            known[item.id] = replace(item, stored_surface=item.surface), time.monotonic()
        waiting, present = {item.id for item in stale[most:]}, [item for item in objects if item.id in known]
        return tuple(
            known[item.id][0] if item.id in waiting else replace(item, stored_surface=known[item.id][0].surface)
            for item in present
        )


def _same_shape(one: MapObject, other: MapObject) -> bool:
    def parts(item: MapObject) -> list[Array]:
        measured = item.coverage.feet if item.coverage else np.empty(0)
        return [
            item.field.profile,
            item.field.handle,
            item.field.bounds,
            measured,
            item.cut.grid if item.cut else np.empty(0),
        ]

    return all(map(np.array_equal, parts(one), parts(other)))


class _Outlet:
    """The other end. Updates are taken at once, and a thread does the slow work on the latest."""

    def __init__(self, out: Path, config: Config, source: str, view: Venue | None) -> None:
        self._out, self._config, self._source = out, config, source
        self._history, self._meshes, self._lock = History(), _Meshes(), threading.Lock()
        self._state: State | None = None
        self._saved: tuple[Path, Run] | None = None
        self._save_now, self._problem, self._start = threading.Event(), "", time.monotonic()
        self._viewer = view and view.open(self._save_now.set)
        self._meshes.of((practice_object(),), 1)
        threading.Thread(target=self._work, daemon=True).start()

    def url(self) -> str:
        return self._viewer.url if self._viewer else ""

    def update(self, later: History, news: Difference | None, rest: tuple, picture: Array | None, rates: str) -> str:
        """`rest` is a state without its snapshot. Returns what is wrong, if anything."""
        with self._lock:
            if self._state is None:
                self._start = time.monotonic()
            self._history.extend(later)
            snapshot = self._state.snapshot if self._state else Snapshot()
            self._state = now = State(news.after(snapshot) if news else snapshot, *rest)
        if viewer := self._viewer:
            viewer.show_text("Tracking", str(now.status))
            viewer.show_text("Rates", rates)
            first = next(iter(self._history.keyframes.values()), None)
            if first and first.sensor.name == now.status.camera:
                viewer.show_camera(now.status.T_world_camera, first.camera)
            if picture is not None and (not first or first.sensor.name == now.status.camera):
                viewer.show_image("Camera", picture)
        return self._problem

    def _work(self) -> None:
        saved_at, saved_frames, labels_shown = -np.inf, 0, -1
        while True:
            asked = self._save_now.wait(DRAW_EVERY)
            with self._lock:
                history, state = self._history.since(History()), self._state
            if state is None or not history.tracks:
                time.sleep(DRAW_EVERY * asked)
                continue
            due = self._config.real_time and time.monotonic() - saved_at > CHECKPOINT_EVERY
            try:
                if asked or (due and state.frames > saved_frames):
                    self._save_now.clear()
                    saved_at, saved_frames = time.monotonic(), state.frames
                    self._checkpoint(history, state)
                if self._viewer:
                    self._draw(self._viewer, history, state, max(history.labels, default=-1) > labels_shown)
                    labels_shown = max(history.labels, default=-1)
            except Exception as error:
                self._problem = f"No checkpoint was saved: {error if isinstance(error, InputError) else repr(error)}"
                if self._viewer:
                    self._viewer.show_text("Saved", self._problem)

    def _checkpoint(self, history: History, state: State) -> None:
        result = history.result(state)
        result = replace(
            result, map=replace(result.map, objects=self._meshes.of(result.map.objects, len(result.map.objects)))
        )
        seconds = time.monotonic() - self._start
        run = Run(**vars(result), config=self._config, source=self._source, interrupted=True, loop_seconds=seconds)
        self._saved, self._problem = (run.save_checkpoint(self._out, self._saved), run), ""
        if self._viewer:
            self._viewer.show_text("Saved", f"{len(run.map.objects)} objects at {time.strftime('%X')}")

    def _draw(self, viewer: Display, history: History, state: State, new_masks: bool) -> None:
        object_map = state.map
        viewer.show_objects(self._meshes.of(object_map.objects, 2), object_map.support_plane)
        viewer.show_path(history.poses(state))
        if new_masks:
            masks = history.masks(state, index := max(history.labels))
            small = replace(masks, labels=_thumbnail(masks.labels)).named_only()
            viewer.show_image("Latest masks", overlay(_thumbnail(history.keyframes[index].colour), small))
