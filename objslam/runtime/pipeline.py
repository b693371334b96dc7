"""The loop around `Slam`: frames in, a run folder out."""

import gc
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from objslam.config import Config
from objslam.core.contact import Contact
from objslam.core.files import locked
from objslam.core.frame import Frame
from objslam.core.interrupts import deferred_signals, remembering_interrupts
from objslam.core.motion import Event
from objslam.core.relations import with_loads
from objslam.errors import InputError
from objslam.io.destination import claimed, unfinished_in
from objslam.io.run_folder import remove_run
from objslam.io.saved_run import Run
from objslam.io.sources import open_recording
from objslam.io.sources.feed import Feed
from objslam.io.sources.hand import Hand
from objslam.io.sources.images import read_gripper_mask
from objslam.io.sources.realsense_writer import recorded
from objslam.io.sources.source import Source
from objslam.io.sources.tactile import Tactile
from objslam.io.sources.touches import DECIMALS, read_touches
from objslam.perception.pose.model import model_files
from objslam.runtime.display import Venue
from objslam.runtime.history import Status
from objslam.runtime.monitor import Monitor
from objslam.runtime.publisher import Publisher
from objslam.runtime.rescue import Rescue
from objslam.runtime.slam import Slam

Progress = Callable[[str, int], None]  # the stage, and the frames done
Touches = Path | str | Iterable[Contact]
RESUMED = (  # the settings that describe the scene and the robot, rather than one recording
    "workspace", "max_object_range", "shape_prior", "completion_weights", "models",
    "mesh_unit", "gripper", "gripper_mask", "gripper_reach",
)  # fmt: skip
log = logging.getLogger("objslam")


def _contacts(touches: Touches, more: Iterable[Contact] = ()) -> list[Contact]:
    if isinstance(touches, Path | str):
        is_tactile = Path(touches).suffix.lower() == ".json"
        touches = _tactile(touches, live=False).recorded if is_tactile else read_touches(touches)
    return sorted([*touches, *more], key=lambda each: each.time)


def _tactile(path: Path | str, live: bool, hand: Hand | None = None) -> Tactile:
    sensors = Tactile(Path(path), hand.link if hand else None)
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


def _resumed(config: Config, saved: Config) -> Config:
    """The saved run's settings hold wherever the caller gave none."""
    kept = {name: getattr(saved, name) for name in RESUMED if name not in config.model_fields_set}
    for name, value in list(kept.items()):
        if isinstance(value, Path) and not value.exists():
            log.warning("%s: the saved run's %s is not there; going on without it.", kept.pop(name), name)
    return config.model_copy(update=kept)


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
    hand: Hand | None = None,
    on_frame: Callable[[Slam], object] = lambda slam: None,
    on_event: Callable[[Event], object] = lambda event: None,
    on_status: Callable[[Status], object] = lambda status: None,
    stop: threading.Event | None = None,
) -> Run:
    """Map a camera, a recording or any frames into the run folder `out`. Ctrl-C, SIGTERM or `stop` ends it early.

    A camera, or any source under `config.real_time`, is followed at its own pace, with checkpoints. If anything fails,
    the map is saved before the error is raised. A map in `out` is replaced only by a finished one: the result's
    `folder` says where another went.
    """
    frames = open_recording(source) if isinstance(source, Path | str) else source
    known, out = frames if isinstance(frames, Source) else None, Path(out)
    with remembering_interrupts(), locked(out), ExitStack() as stack:  # `resume` may be that folder
        sensors = _tactile(tactile, config.real_time or bool(known and known.is_live), hand) if tactile else None
        contacts = deque(_contacts(touches, sensors.recorded if sensors else ()))
        saved, stop = Run.load(Path(resume)) if resume else None, stop or threading.Event()
        if known is not None:
            config = known.with_detector(config).model_copy(update={"real_time": config.real_time or known.is_live})
            _check_frames(known, config, bool(contacts or sensors), saved)
            if hand is not None:
                hand.check(known.times)
        if saved is not None:
            config = _resumed(config, saved.config)
        if config.models is not None:
            model_files(config.models)
        if record is not None:
            frames = recorded(frames, Path(record))
        if view is not None:
            view.check()
        gripper_mask = read_gripper_mask(config.gripper_mask) if config.gripper_mask else None
        stack.enter_context(claimed(out, overwrite, known.path if known else None))
        unfinished = stack.enter_context(unfinished_in(out))
        origin, feed = known.path if known else out, None
        if config.real_time:
            frames = feed = Feed(frames, not (known and known.is_live), stop)
            if unfinished != out:
                log.info("Checkpoints go to %s, until this map is finished and replaces the earlier one.", unfinished)
        progress("Loading", 0)
        monitor, publisher, rescue = Monitor(feed, known.poses if known else None, on_status), None, Rescue()
        if config.real_time or view:
            publisher = stack.enter_context(closing(Publisher(unfinished, config, origin.resolve().name, view)))
        slam = stack.enter_context(Slam(config, saved, gripper_mask, monitor.on_status, on_event))
        stack.enter_context(deferred_signals(stop))
        if publisher:
            publisher.wait_until_ready()
            gc.freeze()  # a full collection over the libraries' objects would cost several frames
            stack.callback(gc.unfreeze)
        if sensors:
            stack.enter_context(closing(sensors)).start()
        start = time.perf_counter()
        with rescue.catching():
            for frame in hand.out_of(frames) if hand else frames:
                for contact in sensors.fresh() if sensors else ():
                    slam.add_contact(contact)
                while contacts and contacts[0].time <= frame.time:
                    slam.add_contact(contacts.popleft())
                slam.process(frame)
                monitor.after(frame, slam.state)
                if publisher:
                    publisher.offer(
                        slam, frame.colour, monitor.rates, monitor.problem, sensors.pictures if sensors else None
                    )
                progress(monitor.summary, monitor.frames)
                on_frame(slam)
                if stop.is_set() or (sensors and sensors.error):
                    break
            slam.wait()
        loop_seconds = time.perf_counter() - start
        rescue.note((feed.error if feed else None) or (sensors.error if sensors else None))
        if not slam.history.tracks:
            cause = "no frame has usable depth; check the sensor"
            if stop.is_set() and not monitor.frames:
                cause = "stopped before its first frame, so nothing was saved"
            elif saved:
                cause = "no frame was recognised in the saved map; look at what it shows"
            raise rescue.error or InputError(f"{origin}: {cause}")
        if publisher:
            publisher.stop_writing()
        with rescue.catching():
            progress("Finishing the map", monitor.frames)
            for contact in [*contacts, *(sensors.fresh() if sensors else ())]:
                slam.add_contact(contact)
        result = rescue.result(slam)
        # Stopping is how a live run ends, unless it has found nothing yet.
        cut_short = rescue.error is not None or (stop.is_set() and not (config.real_time and result.map.objects))
        folder = unfinished if cut_short else out
        done = replace(
            result,
            source=origin.resolve().name,
            interrupted=stop.is_set() or cut_short,
            loop_seconds=loop_seconds,
            skipped=len(known.skipped) if known else 0,
            dropped=feed.dropped if feed else 0,
            latency_p99_ms=monitor.latency_p99_ms,
            lost_at_end=slam.status.state == "lost",
            folder=folder,
        )
        done.save(folder, overwrite=True)
        if folder != unfinished:
            remove_run(unfinished)
        if publisher:
            publisher.show_finished(folder, rescue.error)
    if rescue.mapper_failed:
        log.warning("The mapper failed, so the map is rough; --resume continues it.")
    if rescue.error or folder != out:
        log.warning("Saved the map so far in %s%s", folder, f"; the earlier map in {out} is kept" * (folder != out))
    if rescue.error:
        raise rescue.error
    return done


def add_touches(folder: Path | str, touches: Touches, out: Path | str | None = None, overwrite: bool = False) -> Run:
    """Fuse more presses into a saved run, in place unless `out` is given. Presses that it has already are left out."""
    contacts, target = _contacts(touches), Path(out or folder)
    with remembering_interrupts(), locked(target):  # from before it is read
        saved = Run.load(Path(folder))
        with claimed(target, overwrite or out is None):
            done = replace(_touched(saved, contacts), folder=target)
            done.save(target, overwrite=True)
    return done


def _touched(saved: Run, contacts: list[Contact]) -> Run:
    from objslam.mapping.mapper import Mapper  # only this call needs GTSAM in the caller's process

    known = {tuple(point) for press in saved.presses for point in press.points.round(DECIMALS)}
    fresh = [each for each in contacts if not known.issuperset(map(tuple, each.points.round(DECIMALS)))]
    mapper = Mapper(saved.config.model_copy(update={"detector": "masks", "models": None}))
    mapper.restore(saved.map, saved.keyframes, saved.presses, fit=False)
    changed = {item.id: item for item in mapper.refit_touched(fresh)}
    object_map = replace(saved.map, objects=with_loads([changed.get(item.id, item) for item in saved.map.objects]))
    return replace(saved, map=object_map, presses=list(mapper.roster.presses.published()))
