"""The loop around `Slam`: frames in, a run folder out."""

import json
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from objslam.config import Config
from objslam.errors import InputError
from objslam.export.report import report
from objslam.export.run_folder import check_folder, replacing_run
from objslam.model.frame import Frame
from objslam.slam import Result, Slam
from objslam.sources import open_recording
from objslam.sources.folder import write_folder
from objslam.sources.recording import Recording
from objslam.sources.tables import write_poses

Progress = Callable[[str, int], None]  # the stage, and the frames done


@dataclass(frozen=True, eq=False)
class Run(Result):
    stats: dict[str, Any]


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


def run(
    source: Path | str | Iterable[Frame],
    out: Path | str,
    config: Config = Config(),
    overwrite: bool = False,
    progress: Progress = lambda stage, frames: None,
) -> Run:
    """Map a recording, or any frames, into the run folder `out`. Ctrl-C ends the run early and saves it."""
    frames = open_recording(source) if isinstance(source, Path | str) else source
    recording, out = frames if isinstance(frames, Recording) else None, Path(out)
    if recording is not None and config.detector == "masks" and not recording.has_masks:
        raise InputError(f"{recording.path / 'masks'}: holds no masks; add them, or use --detector depth")
    check_folder(out, overwrite, recording and recording.path)
    progress("Loading kernels (the first run compiles them)", 0)
    with Slam(config) as slam, _deferred_interrupt() as interrupt:
        start, count = time.perf_counter(), 0
        for count, frame in enumerate(frames, 1):
            slam.process(frame)
            progress("Mapping", count)
            if interrupt.is_set():
                break
        slam.wait()
        loop_seconds, interrupted = time.perf_counter() - start, interrupt.is_set()
        progress("Finishing the map", count)
        result = slam.finish()
        title = recording.path.resolve().name if recording else out.resolve().name
        if not len(result.times):
            raise InputError(f"{recording.path if recording else 'source'}: no frame has usable depth; check the sensor")
        stats = {
            "frames": count,
            "tracked": len(result.times),
            "lost": result.lost,
            "skipped": len(recording.skipped) if recording else 0,
            "keyframes": len(result.keyframes),
            "objects": len(result.map.objects),
            "interrupted": interrupted,
            "loop_seconds": loop_seconds,
        } | {f"{stage}_seconds": seconds for stage, seconds in result.seconds.items()}
        with replacing_run(out) as folder:
            _write(folder, title, result, stats, config)
    return Run(**vars(result), stats=stats)


def _write(folder: Path, title: str, result: Result, stats: dict[str, Any], config: Config) -> None:
    result.map.save(folder)
    write_poses(folder / "trajectory.txt", result.times, result.poses)
    write_folder(folder / "keyframes", result.keyframes)
    (folder / "stats.json").write_text(json.dumps(stats, indent=1))
    (folder / "config.json").write_text(config.model_dump_json(indent=1), encoding="utf-8")
    (folder / "report.html").write_text(report(title, result, stats), encoding="utf-8", errors="replace")
