"""A run folder in the browser. It follows a folder that is still being written."""

import time
from contextlib import closing, suppress
from pathlib import Path

import typer

from objslam.errors import InputError
from objslam.export.pictures import overlay
from objslam.export.saved_run import Run
from objslam.viewer import Address, Viewer

CHECK_EVERY = 1.0


def _show(viewer: Viewer, run: Run) -> None:
    viewer.show_text("Source", run.source)
    viewer.show_text("Frames", f"{len(run.times)} tracked, {run.lost} lost")
    viewer.show_objects(run.map.objects, run.map.support_plane)
    viewer.show_path(run.poses)
    frame = max(reversed(run.keyframes), key=lambda each: len(each.masks.categories) if each.masks else 0)
    viewer.show_camera(frame.T_world_camera, frame.camera)
    if frame.masks:
        viewer.show_image("Masks", overlay(frame.colour, frame.masks.named_only()))


def view_run(folder: Path, address: Address) -> None:
    run, path = Run.load(folder), folder / "map.json"
    with closing(Viewer(address)) as viewer, suppress(KeyboardInterrupt):
        shown = path.stat().st_mtime_ns
        _show(viewer, run)
        typer.echo(f"The viewer is at {viewer.url}; Ctrl-C ends it.")
        while True:
            time.sleep(CHECK_EVERY)
            with suppress(OSError, InputError):  # what is on show outlasts its folder
                if shown != (shown := path.stat().st_mtime_ns):
                    _show(viewer, Run.load(folder))
