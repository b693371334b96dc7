"""The loop around `Slam`: frames in, a run folder out."""

import gc
import logging
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from objslam.config import Config
from objslam.core.contact import Contact
from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.io.run_folder import check_folder
from objslam.io.saved_run import Run
from objslam.io.sources import open_recording
from objslam.io.sources.feed import Feed
from objslam.io.sources.images import read_gripper_mask
from objslam.io.sources.realsense_writer import recorded
from objslam.io.sources.source import Source
from objslam.io.sources.tactile import Tactile
from objslam.io.sources.touches import DECIMALS, read_touches
from objslam.perception.pose.model import model_files
from objslam.runtime.display import Venue
from objslam.runtime.monitor import Monitor
from objslam.runtime.publisher import Publisher
from objslam.runtime.slam import Slam

Progress = Callable[[str, int], None]  # the stage, and the frames done
Touches = Path | str | Iterable[Contact]
log = logging.getLogger("objslam")


@contextmanager
def _deferred_signals(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C and SIGTERM only set the event, so that they cannot land inside a frame. A second Ctrl-C raises."""

    def defer(number: int, _: object) -> None:
        stop.set()
        if number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            stack.callback(signal.signal, number, signal.signal(number, defer))
        yield


def _contacts(touches: Touches, more: Iterable[Contact] = ()) -> list[Contact]:
    if isinstance(touches, Path | str):
        is_tactile = Path(touches).suffix.lower() == ".json"
        touches = _tactile(touches, live=False).recorded if is_tactile else read_touches(touches)
    return sorted([*touches, *more], key=lambda each: each.time)


def _tactile(path: Path | str, live: bool) -> Tactile:
    sensors = Tactile(Path(path))
    if sensors.is_live and not live:
        raise InputError(f"{path}: a live sensor needs a live camera; use `objslam live --tactile`")
    return sensors


def _check_frames(source: Source, config: Config, touched: bool, saved: Run | None) -> None:
    """Touches and the workspace are in a frame that a robot or a saved map must give."""
    if source.poses is None and touched and saved is None:
        raise InputError(
            f"{source.path}: has no poses, so touches have no frame to be in; give --poses, or map first and use"
            " `objslam touch add`"
        )
    if source.poses is None and config.workspace and not (saved and saved.anchored):
        raise InputError(f"{source.path}: has no poses, so the workspace has no frame to be in; give --poses")


def run(
    source: Path | str | Iterable[Frame],
    out: Path | str,
    config: Config = Config(),
    touches: Touches = (),
    overwrite: bool = False,
    progress: Progress = lambda stage, frames: None,
    *,
    resume: Path | str | None = None,
    record: Path | str | None = None,
    view: Venue | None = None,
    tactile: Path | str | None = None,
    on_frame: Callable[[Slam], object] = lambda slam: None,
    stop: threading.Event | None = None,
) -> Run:
    """Map a camera, a recording or any frames into the run folder `out`. Ctrl-C, SIGTERM or `stop` ends it early.

    A camera, or any source under `config.real_time`, is followed at its own pace, with checkpoints. If it fails, the
    map is saved before its error is raised.
    """
    frames = open_recording(source) if isinstance(source, Path | str) else source
    known, out = frames if isinstance(frames, Source) else None, Path(out)
    sensors = _tactile(tactile, config.real_time or bool(known and known.is_live)) if tactile else None
    contacts = deque(_contacts(touches, sensors.recorded if sensors else ()))
    saved, stop = Run.load(Path(resume)) if resume else None, stop or threading.Event()
    if known is not None:
        config = known.with_detector(config).model_copy(update={"real_time": config.real_time or known.is_live})
        _check_frames(known, config, bool(contacts or sensors), saved)
    if config.models is not None:
        model_files(config.models)
    if record is not None:
        frames = recorded(frames, Path(record))
    if view is not None:
        view.check()
    gripper_mask = read_gripper_mask(config.gripper_mask) if config.gripper_mask else None
    check_folder(out, overwrite, known.path if known else None)
    origin, feed = known.path if known else out, None
    if config.real_time:
        frames = feed = Feed(frames, not (known and known.is_live), stop)
    progress("Loading", 0)
    with ExitStack() as stack:
        monitor, publisher = Monitor(feed, known.poses if known else None), None
        if config.real_time or view:
            publisher = stack.enter_context(closing(Publisher(out, config, origin.resolve().name, view)))
        slam = stack.enter_context(Slam(config, saved, gripper_mask, monitor.on_status))
        stack.enter_context(_deferred_signals(stop))
        if publisher:
            publisher.wait_until_ready()
            gc.freeze()  # a full collection over the libraries' objects would cost several frames
            stack.callback(gc.unfreeze)
        if sensors:
            stack.enter_context(closing(sensors)).start()
        start = time.perf_counter()
        for frame in frames:
            for contact in sensors.fresh() if sensors else ():
                slam.add_contact(contact)
            while contacts and contacts[0].time <= frame.time:
                slam.add_contact(contacts.popleft())
            slam.process(frame)
            monitor.after(frame, slam.state)
            if publisher:
                publisher.offer(slam, frame.colour, monitor.rates)
            progress(monitor.summary, monitor.frames)
            on_frame(slam)
            if stop.is_set() or (sensors and sensors.error):
                break
        slam.wait()
        loop_seconds, failure = time.perf_counter() - start, (feed and feed.error) or (sensors and sensors.error)
        if not slam.history.tracks:
            cause = "no frame was recognised in the saved map; look at what it shows" if saved else None
            raise failure or InputError(f"{origin}: {cause or 'no frame has usable depth; check the sensor'}")
        progress("Finishing the map", monitor.frames)
        for contact in [*contacts, *(sensors.fresh() if sensors else ())]:
            slam.add_contact(contact)
        done = Run(
            **vars(slam.finish()),
            config=config,
            source=origin.resolve().name,
            interrupted=stop.is_set() or failure is not None,
            loop_seconds=loop_seconds,
            skipped=len(known.skipped) if known else 0,
            dropped=feed.dropped if feed else 0,
            latency_p99_ms=monitor.latency_p99_ms,
        )
        if publisher:
            publisher.close()
        done.save(out)
    if failure:
        log.warning("Saved the map so far in %s", out)
        raise failure
    return done


def add_touches(folder: Path | str, touches: Touches, out: Path | str | None = None, overwrite: bool = False) -> Run:
    """Fuse more presses into a saved run, in place unless `out` is given. Presses that it has already are left out."""
    from objslam.mapping.mapper import Mapper  # only this call needs GTSAM in the caller's process

    contacts, saved, target = _contacts(touches), Run.load(Path(folder)), Path(out or folder)
    check_folder(target, overwrite or out is None)
    known = {tuple(point) for press in saved.presses for point in press.points.round(DECIMALS)}
    fresh = [each for each in contacts if not known.issuperset(map(tuple, each.points.round(DECIMALS)))]
    mapper = Mapper(saved.config.model_copy(update={"detector": "masks", "models": None}))
    mapper.restore(saved.map, saved.keyframes, saved.presses, fit=False)
    changed = {item.id: item for item in mapper.refit_touched(fresh)}
    object_map = replace(saved.map, objects=tuple(changed.get(item.id, item) for item in saved.map.objects))
    done = replace(saved, map=object_map, presses=list(mapper.touches.published()))
    done.save(target)
    return done
