"""`objslam simulate`."""

from pathlib import Path

import typer

from objslam.config import Config
from objslam.errors import InputError
from objslam.frontends.cli.mapping import map_with_progress, progress_bar
from objslam.io.run_folder import make_writable
from objslam.io.sources import open_recording
from objslam.io.sources.collections import choose_categories
from objslam.lab.evaluation.folders import as_json, score_folder
from objslam.lab.simulation.crockery import GENERATORS
from objslam.lab.simulation.dataset import write_scan
from objslam.lab.simulation.scene import SceneSpec
from objslam.lab.simulation.simulator import Simulator
from objslam.lab.simulation.things import OTHER_KINDS


def chosen_categories(meshes: Path | None, asked: list[str] | None) -> list[str]:
    if meshes is not None:
        return choose_categories(meshes, asked)
    if unknown := [name for name in asked or [] if name not in (*GENERATORS, *OTHER_KINDS)]:
        raise InputError(f"--category {unknown[0]}: without meshes, use {', '.join([*GENERATORS, *OTHER_KINDS])}")
    return asked or list(GENERATORS)


def simulate_scan(spec: SceneSpec, renderer: str, out: Path, config: Config | None) -> None:
    """With settings, the scan is also mapped and scored."""
    if taken := [path for name in ("input", "truth", "run") if (path := out / name).exists()]:
        raise InputError(f"{taken[0]}: exists already; name another folder for --out")
    make_writable(out)
    simulator = Simulator(spec)
    if renderer == "pyrender" or (renderer == "auto" and spec.meshes):
        try:
            simulator.use_opengl()
        except InputError as error:
            if renderer == "pyrender":
                raise
            typer.echo(f"Drawing with the built-in renderer, as {error}", err=True)
    with progress_bar() as bar:
        write_scan(simulator, bar.track(simulator, description="Rendering"), out)
    typer.echo(f"Wrote {len(simulator)} frames of {len(simulator.objects)} objects to {out / 'input'}")
    if config is not None:
        map_with_progress(open_recording(out / "input"), out / "run", config, (), False)
        typer.echo(as_json(score_folder(out / "run", out)))
