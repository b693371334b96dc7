"""A run folder in the browser. It follows a folder that is still being written."""

import time
from contextlib import closing, suppress
from pathlib import Path

import typer

from objslam.config import Gripper
from objslam.errors import InputError
from objslam.frontends.viewer import Address, Viewer
from objslam.io.grasps import FILE, best_glyphs, read_grasps
from objslam.io.pictures import overlay
from objslam.io.saved_run import Run
from objslam.planning.planner import Grasps

CHECK_EVERY = 1.0


def _show(viewer: Viewer, run: Run, planned: list[Grasps], gripper: Gripper) -> None:
    viewer.show_grasps(best_glyphs(planned, gripper))
    viewer.show_text("Source", run.source)
    viewer.show_text("Frames", f"{len(run.times)} tracked, {run.lost} lost")
    viewer.show_objects(run.map.objects, run.map.support_plane)
    viewer.show_path(run.poses)
    frame = max(reversed(run.keyframes), key=lambda each: len(each.masks.categories) if each.masks else 0)
    viewer.show_camera(frame.T_world_camera, frame.camera)
    if frame.masks:
        viewer.show_image("Masks", overlay(frame.colour, frame.masks.named_only()))


def view_run(folder: Path, address: Address) -> None:
    def changed() -> list[int]:
        return [path.stat().st_mtime_ns for path in (folder / "map.json", folder / FILE) if path.exists()]

    shown, run, planned = changed(), Run.load(folder), read_grasps(folder)
    with closing(Viewer(address)) as viewer, suppress(KeyboardInterrupt):
        _show(viewer, run, *planned)
        typer.echo(f"The viewer is at {viewer.url}; Ctrl-C ends it.")
        while True:
            time.sleep(CHECK_EVERY)
            with suppress(OSError, InputError):  # what is on show outlasts its folder
                if shown != (shown := changed()):
                    _show(viewer, Run.load(folder), *read_grasps(folder))
