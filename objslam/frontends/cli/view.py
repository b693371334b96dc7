"""A run folder in the browser. It follows a folder that is still being written."""

import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import typer

from objslam.core.object_map import read_consistently
from objslam.errors import InputError
from objslam.frontends.viewer import Address, Viewer
from objslam.io.descriptions import counted, warnings_of
from objslam.io.grasps import FILE, read_grasps
from objslam.io.run_folder import MAP
from objslam.io.saved_run import Run
from objslam.io.sources.poses import read_poses
from objslam.runtime.display import Standing

TRACK, CHECK_EVERY = "track.txt", 1.0
ABANDONED = 15.0  # seconds without a checkpoint


class _Folder:
    def __init__(self, path: Path) -> None:
        self._path, self.changed = path, self._times(path)
        self._unfinished = read_consistently(path, lambda document: "checkpoint" in document)
        self.run, self.grasps = Run.load(path), read_grasps(path)
        self._trail = np.array(read_poses(path / TRACK).poses) if (path / TRACK).exists() else None

    @staticmethod
    def _times(path: Path) -> list[float]:
        return [each.stat().st_mtime for each in (path / MAP, path / FILE) if each.exists()]

    @property
    def is_stale(self) -> bool:
        return self.changed != self._times(self._path)

    @property
    def standing(self) -> Standing:
        run, stats = self.run, self.run.stats
        detail = f"{stats['tracked']} of {counted(stats['frames'], 'frame')} tracked; {self._path.resolve()}"
        warnings = warnings_of(run, ended=not self._unfinished)
        if not self._unfinished:
            return Standing("well", "Saved map", detail, warnings)
        if (age := time.time() - self.changed[0]) > ABANDONED:
            note = f"Its run has written nothing for {age:.0f} s: it was killed, or gets no frames."
            note += " Its camera was lost." * run.lost_at_end
            return Standing("trouble", "Unfinished map", detail, [f"{note} The objects are rough.", *warnings])
        if run.lost_at_end:
            return Standing("trouble", "Its run is lost", detail, warnings)
        return Standing("well", "Following its run", detail, warnings)

    def show(self, viewer: Viewer) -> None:
        viewer.show_run(self.run, self._trail)
        viewer.show_grasps(*self.grasps, replace_all=True)
        viewer.show_standing(self.standing)


def view_run(path: Path, address: Address) -> None:
    address.check()
    folder = _Folder(path)
    with closing(Viewer(*address)) as viewer, suppress(KeyboardInterrupt):
        folder.show(viewer)
        typer.echo(f"The viewer is at {viewer.url}; Ctrl-C ends it.")
        while True:
            time.sleep(CHECK_EVERY)
            try:
                if folder.is_stale:
                    (folder := _Folder(path)).show(viewer)
                viewer.show_standing(folder.standing)
            except (OSError, InputError) as error:  # what is on show outlasts its folder
                viewer.show_standing(Standing("trouble", "Out of date", "This is the map as last read.", [str(error)]))
