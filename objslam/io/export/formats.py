"""Exporting a run to the tools that people plan and simulate with."""

import tempfile
from pathlib import Path

from objslam.core.files import writing_to
from objslam.core.interrupts import raise_if_interrupted
from objslam.errors import InputError
from objslam.io.export.planners import write_glb, write_graspnet, write_moveit
from objslam.io.export.scene import Progress, named_frame, scene_of
from objslam.io.export.simulators import files_named_in, write_mujoco, write_urdf
from objslam.io.run_folder import make_writable
from objslam.io.saved_run import Run

FORMATS = {
    "mujoco": (write_mujoco, "scene.xml"),
    "urdf": (write_urdf, "scene.urdf"),
    "moveit": (write_moveit, "scene.scene"),
    "glb": (write_glb, "scene.glb"),
    "graspnet": (write_graspnet, "scene.npz"),
}


def _refuse(path: Path) -> InputError:
    return InputError(f"{path}: exists already; name another folder, or replace it with --overwrite")


def export_map(
    run: Run | Path | str,
    format: str,
    out: Path | str,
    frame: Path | str = "world",
    overwrite: bool = False,
    progress: Progress = lambda stage, done, total: None,
) -> Path:
    """Write the map into the folder `out`, and return its main file. Other files there are left alone."""
    if format not in FORMATS:
        raise InputError(f"format {format!r} is unknown; use one of {', '.join(FORMATS)}")
    (write, name), out = FORMATS[format], Path(out)
    if (out / name).exists() and not overwrite:
        raise _refuse(out / name)
    run = run if isinstance(run, Run) else Run.load(Path(run))
    T_frame_world = named_frame(run, str(frame))
    if not run.map.objects and run.map.support_plane is None:
        raise InputError(f"{run.source}: the map has no objects and no support, so there is nothing to export")
    make_writable(out)
    scene = scene_of(run, T_frame_world, format in ("mujoco", "urdf"), progress)
    with writing_to(out), tempfile.TemporaryDirectory(dir=out, prefix=".") as scratch:
        write(scene, Path(scratch))
        moves = {path: out / path.relative_to(scratch) for path in Path(scratch).rglob("*.*")}
        for new, old in moves.items():  # MuJoCo and URDF share their meshes
            if old.exists() and not overwrite and old.read_bytes() != new.read_bytes():
                raise _refuse(old)
        earlier = files_named_in(out, name) if overwrite else set()
        raise_if_interrupted()
        for new, old in moves.items():
            old.parent.mkdir(exist_ok=True)
            new.replace(old)
        for stale in earlier.difference(*(files_named_in(out, main) for _, main in FORMATS.values())):
            (out / stale).unlink(missing_ok=True)
    return out / name
