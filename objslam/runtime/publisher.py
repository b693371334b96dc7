"""Checkpoints and the displays of a run in progress. Meshing is slow, so both live in a process of low priority."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from objslam.config import Config
from objslam.core.map_object import MapObject
from objslam.core.snapshot import Difference, Snapshot
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.descriptions import counted, warnings_of
from objslam.io.saved_run import Run
from objslam.runtime.display import Display, Standing, Venue
from objslam.runtime.history import History, State
from objslam.runtime.slam import Slam
from objslam.runtime.worker import Worker
from objslam.tracking.warm_up import practice_object

UPDATE_EVERY, DRAW_EVERY, CHECKPOINT_EVERY = 0.2, 0.3, 3.0  # seconds
SILENCE, PATIENCE = 2.0, 60.0  # seconds without a frame that are worth telling, and that a display gets for a last task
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

    def offer(
        self, slam: Slam, colour: Array | None, rates: str, trouble: str = "", gels: Mapping[str, Array] | None = None
    ) -> None:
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
        images = ({} if colour is None else {state.status.camera: colour}) | dict(gels or {})
        pictures = {name: _thumbnail(each).copy() for name, each in images.items() if self._viewed}
        self._answer = self._worker.submit("update", later, news, state[1:], pictures, rates, trouble)

    def stop_writing(self) -> None:
        """Once this returns, the folder is the caller's alone."""
        if not self._ask("stop_writing"):
            self._viewed = False
            self._worker.close()

    def show_finished(self, folder: Path, error: Exception | None) -> None:
        self._ask("show_finished", folder.resolve(), str(error or ""))

    def close(self) -> None:
        self._ask("close")
        self._viewed = False
        self._worker.close()

    def _ask(self, method: str, *arguments: object) -> bool:
        """Whether there are displays, and they did it. Nothing that goes wrong with them may cost the map."""
        if self._viewed and self._worker.started.done():
            with suppress(Exception):
                self._worker.submit(method, *arguments).result(PATIENCE)
                return True
        return False


def _thumbnail(image: Array) -> Array:
    step = max(image.shape[1] // PICTURE_WIDTH, 1)
    return image[::step, ::step]


class _Meshes:
    """Each object as last meshed, so that one that has only been carried or left alone is not meshed again."""

    def __init__(self) -> None:
        self._meshed: dict[int, tuple[MapObject, float]] = {}
        self.behind = False  # some are still to be meshed

    def of(self, objects: tuple[MapObject, ...], most: int | None) -> tuple[MapObject, ...]:
        """Mesh at most that many, new ones first. Others that have changed are returned as they were."""
        known = self._meshed = {item.id: self._meshed[item.id] for item in objects if item.id in self._meshed}
        stale = [item for item in objects if item.id not in known or not _same_shape(known[item.id][0], item)]
        stale.sort(key=lambda item: known[item.id][1] if item.id in known else 0)
        for item in stale[:most]:
            known[item.id] = replace(item, stored_surface=item.surface), time.monotonic()
        waiting = {item.id for item in stale[len(stale[:most]) :]}
        self.behind, present = bool(waiting), [item for item in objects if item.id in known]
        return tuple(
            known[item.id][0]
            if item.id in waiting and item.motion == known[item.id][0].motion == "at rest"
            else replace(item, stored_surface=known[item.id][0].surface)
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
        self._history, self._meshes = History(), _Meshes()
        self._state: State | None = None
        self._saved: tuple[Path, Run] | None = None
        self._news_lock, self._work_lock, self._stopped = threading.Lock(), threading.Lock(), threading.Event()
        self._start = self._updated = time.monotonic()
        self._rates = self._their_problem = self._save_problem = self._draw_problem = ""
        self._warnings: list[str] = []  # about the map
        self._displays: Sequence[Display] = ()
        self._displays = view.open(self._save) if view else ()
        self._tell()
        self._meshes.of((practice_object(),), 1)
        threading.Thread(target=self._work, daemon=True).start()

    def url(self) -> str:
        return "".join(display.url for display in self._displays)

    def update(
        self, later: History, news: Difference | None, rest: tuple, pictures: dict[str, Array], rates: str, problem: str
    ) -> str:
        """`rest` is a state without its snapshot. Returns what is wrong, if anything."""
        with self._news_lock:
            if self._state is None:
                self._start = time.monotonic()
            self._history.extend(later)
            snapshot = self._state.snapshot if self._state else Snapshot()
            self._state = now = State(news.after(snapshot) if news else snapshot, *rest)
            self._rates, self._their_problem, self._updated = rates, problem, time.monotonic()
        name = now.status.camera
        camera = next((each.camera for each in self._history.keyframes.values() if each.sensor.name == name), None)
        for display in self._displays:
            if camera:
                display.show_camera(name, now.status.T_world_camera, camera)
            for title, picture in pictures.items():
                display.show_image(title, picture)
        self._tell()
        return self._save_problem or self._draw_problem

    def stop_writing(self) -> None:
        self._stopped.set()
        self._tell()
        with self._work_lock:
            pass

    def show_finished(self, folder: Path, error: str) -> None:
        run = Run.load(folder)
        for display in self._displays:
            display.show_run(run)
            display.show_standing(Standing.at_end(run, folder, error))

    def close(self) -> None:
        self._stopped.set()
        for display in self._displays:
            display.close()

    def _tell(self) -> None:
        with self._news_lock:
            standing = self._standing()
            problems = [self._save_problem, self._draw_problem, self._their_problem, *self._warnings]
            for display in self._displays:
                display.show_standing(standing._replace(warnings=list(filter(None, problems))))

    def _standing(self) -> Standing:
        silence = time.monotonic() - self._updated
        if self._stopped.is_set():
            return Standing("busy", "Finishing the map", "What is shown is not final yet.")
        if self._state is None:
            return Standing("busy", "Waiting for the first frame")
        if silence > SILENCE and self._config.real_time:
            return Standing("trouble", f"No frames for {silence:.0f} s", "The map is as it was then. Check the camera.")
        if silence > SILENCE:
            return Standing("busy", "Mapping", "The replay is waiting for the mapper.")
        if (status := self._state.status).state == "lost":
            return Standing("trouble", "Lost", f"Point the camera at something that is in the map; {self._rates}")
        return Standing("well", str(status).capitalize(), self._rates)

    def _work(self) -> None:
        saved_at, saved_frames, drawn = -np.inf, 0, None
        while not self._stopped.wait(DRAW_EVERY):
            with self._work_lock:
                if self._stopped.is_set():
                    return
                self._tell()
                if (state := self._state) is None or not self._history.tracks:
                    continue
                due = self._config.real_time and time.monotonic() - saved_at > CHECKPOINT_EVERY
                if due and state.frames > saved_frames:
                    saved_at, saved_frames = time.monotonic(), state.frames
                    with suppress(InputError):
                        self._checkpoint()
                if self._displays and (state is not drawn or self._meshes.behind):
                    drawn = state
                    self._draw()

    def _save(self) -> str:
        """For a display's own threads."""
        with self._work_lock:
            if self._stopped.is_set():
                raise InputError("the run has ended, and saves its map by itself")
            if not self._history.tracks:
                raise InputError("no frame has been tracked yet, so there is no map")
            return f"Saved {counted(len(self._checkpoint().map.objects), 'object')} in {self._out}"

    def _run(self, most_meshed: int | None) -> Run:
        with self._news_lock:
            history, state = self._history.since(History()), self._state
        assert state
        result = history.result(state)
        result = replace(result, map=replace(result.map, objects=self._meshes.of(result.map.objects, most_meshed)))
        return Run(
            **vars(result),
            config=self._config,
            source=self._source,
            interrupted=True,
            loop_seconds=time.monotonic() - self._start,
            lost_at_end=state.status.state == "lost",
        )

    def _checkpoint(self) -> Run:
        try:
            run = self._run(None)
            self._saved, self._save_problem = (run.save_checkpoint(self._out, self._saved), run), ""
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else repr(error)
            self._save_problem = f"No checkpoint was saved: {cause}"
            raise InputError(cause) from error
        return run

    def _draw(self) -> None:
        try:
            run = self._run(2)
            self._warnings, self._draw_problem = warnings_of(run, ended=False), ""
            for display in self._displays:
                display.show_run(run)
        except Exception as error:
            self._draw_problem = f"The map on show is out of date: {error!r}"
