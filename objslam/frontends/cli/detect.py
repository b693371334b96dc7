"""Masks for every frame of a recording."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from objslam.config import Config
from objslam.core.frame import Masks
from objslam.core.text import MAX_CALIBRATION_BYTES, read_text
from objslam.errors import InputError
from objslam.frontends.cli.mapping import progress_bar
from objslam.geometry.arrays import Array
from objslam.geometry.depth import cleaned
from objslam.io.pictures import overlay
from objslam.io.run_folder import make_writable
from objslam.io.sources.images import write_image, write_masks
from objslam.io.sources.recording import Recording
from objslam.io.sources.source import Source
from objslam.perception.detection.detectors import make_detector


def _naming(path: Path | None, model: Path | None) -> Callable[[Array, Masks], Masks]:
    if path is None:
        return lambda _, masks: masks
    cure = "write a name on each line"
    if not (names := list(filter(None, map(str.strip, read_text(path, cure, MAX_CALIBRATION_BYTES).splitlines())))):
        raise InputError(f"{path}: is empty; {cure}")
    from objslam.perception.names import Namer

    namer = Namer(model)
    return lambda colour, masks: namer.named(colour, masks, names)


def detect_recording(
    source: Source, out: Path, config: Config, overwrite: bool, names: Path | None = None, model: Path | None = None
) -> None:
    listed = source.files if isinstance(source, Recording) else []
    images = {path.parent.resolve() for files in listed for path in (files.colour, files.depth) if path}
    if out.resolve() in images:
        raise InputError(f"{out}: holds the source's own images; name another folder for --out")
    if out.is_dir() and any(out.iterdir()) and not overwrite:
        raise InputError(f"{out}: is not empty; name another folder, or replace its masks with --overwrite")
    detect, seconds, found = make_detector(source.with_detector(config)), [], 0
    named, stems = _naming(names, model), {files.time: files.colour.stem for files in listed}
    make_writable(out / "overlay")
    with progress_bar() as bar:
        for index, frame in enumerate(bar.track(source, source.count, description="Detecting")):
            name = stems.get(frame.time, f"{index:06d}")
            start, frame = time.perf_counter(), replace(frame, depth=cleaned(frame.depth, config.max_depth))
            masks = named(frame.colour, detect(frame))
            seconds.append(time.perf_counter() - start)
            found += int(np.count_nonzero(np.unique(masks.labels)))
            saved = source.as_saved(masks.labels) if isinstance(source, Recording) else masks.labels
            write_masks(out / f"{name}.png", replace(masks, labels=saved))
            write_image(out / "overlay" / f"{name}.jpg", overlay(frame.colour, masks))
    for problem in source.skipped:
        typer.echo(f"Skipped {problem}", err=True)
    typer.echo(f"Found {found} masks in {len(seconds)} frames, {1000 * np.median(seconds):.0f} ms a frame. See {out}")
