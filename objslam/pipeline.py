"""The loop around `Slam`: frames in, a run folder out."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from objslam.config import Config
from objslam.errors import InputError
from objslam.export.run_folder import check_folder
from objslam.export.saved_run import Run
from objslam.model.contact import Contact
from objslam.model.frame import Frame
from objslam.slam import Slam
from objslam.sources import open_recording
from objslam.sources.recording import Recording
from objslam.sources.touches import DECIMALS, read_touches

Progress = Callable[[str, int], None]  # the stage, and the frames done
Touches = Path | str | Iterable[Contact]


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that it cannot land half-way through a frame. The second one raises."""
    event = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield event
        return

    def defer(*_: object) -> None:
        event.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    previous = signal.signal(signal.SIGINT, defer)
    try:
        yield event
    finally:
        signal.signal(signal.SIGINT, previous)


def _contacts(touches: Touches) -> list[Contact]:
    return read_touches(touches) if isinstance(touches, Path | str) else sorted(touches, key=lambda each: each.time)


def run(
    source: Path | str | Iterable[Frame],
    out: Path | str,
    config: Config = Config(),
    touches: Touches = (),
    overwrite: bool = False,
    progress: Progress = lambda stage, frames: None,
) -> Run:
    """Map a recording, or any frames, into the run folder `out`. Ctrl-C ends the run early and saves it."""
    frames = open_recording(source) if isinstance(source, Path | str) else source
    recording, out, contacts = frames if isinstance(frames, Recording) else None, Path(out), deque(_contacts(touches))
    if recording is not None:
        config = recording.with_detector(config)
        if contacts and recording.poses is None:
            raise InputError(
                f"{recording.path}: has no poses, so touches have no frame to be in; give --poses, or map first and"
                " use `objslam touch add`"
            )
    check_folder(out, overwrite, recording.path if recording else None)
    progress("Loading kernels (the first run compiles them)", 0)
    with Slam(config) as slam, _deferred_interrupt() as interrupt:
        start, count = time.perf_counter(), 0
        for count, frame in enumerate(frames, 1):
            while contacts and contacts[0].time <= frame.time:
                slam.add_contact(contacts.popleft())
            slam.process(frame)
            progress("Mapping", count)
            if interrupt.is_set():
                break
        slam.wait()
        loop_seconds, interrupted = time.perf_counter() - start, interrupt.is_set()
        progress("Finishing the map", count)
        for contact in contacts:
            slam.add_contact(contact)
        result, origin = slam.finish(), recording.path if recording else out
        if not len(result.times):
            raise InputError(f"{origin}: no frame has usable depth; check the sensor")
        skipped = len(recording.skipped) if recording else 0
        done = Run(
            **vars(result),
            config=config,
            source=origin.resolve().name,
            skipped=skipped,
            interrupted=interrupted,
            loop_seconds=loop_seconds,
        )
        done.save(out)
    return done


def add_touches(folder: Path | str, touches: Touches, out: Path | str | None = None, overwrite: bool = False) -> Run:
    """Fuse more presses into a saved run, in place unless `out` is given. Presses that it has already are left out."""
    from objslam.mapping.saved import touched_again  # only this call needs GTSAM in the caller's process

    contacts, saved, target = _contacts(touches), Run.load(Path(folder)), Path(out or folder)
    check_folder(target, overwrite or out is None)
    known = {tuple(point) for press in saved.presses for point in press.points.round(DECIMALS)}
    fresh = [each for each in contacts if not known.issuperset(map(tuple, each.points.round(DECIMALS)))]
    object_map, presses = touched_again(saved.map, saved.keyframes, saved.presses, fresh, saved.config)
    done = replace(saved, map=object_map, presses=presses)
    done.save(target)
    return done
