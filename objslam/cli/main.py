"""The command line. Each command imports what it needs when it runs, which keeps --help quick."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from objslam.errors import InputError

app = typer.Typer(help="Object-level SLAM for a robot's wrist camera.", no_args_is_help=True, add_completion=False)
train = typer.Typer(help="Train the shipped weights.", no_args_is_help=True)
app.add_typer(train, name="train")

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the files that an earlier run wrote there.")]
DEMO_FOLDER = Path("runs/demo")


class Detector(StrEnum):
    masks = "masks"
    depth = "depth"


@app.command()
def run(
    source: Annotated[Path, typer.Argument(help="A folder with rgb/, depth/ and cam_K.txt, or a TUM RGB-D sequence.")],
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    detector: Annotated[Detector | None, typer.Option(help="Default: the source's masks if it has them.")] = None,
    poses: Annotated[Path | None, typer.Option(help="Camera poses as TUM lines, taken as priors.")] = None,
    intrinsics: Annotated[Path | None, typer.Option(help="A 3x3 camera matrix, in place of the source's.")] = None,
    depth_unit: Annotated[float | None, typer.Option(help="Metres in one depth count.")] = None,
    config: Annotated[Path | None, typer.Option(help="Settings as JSON, like a run's config.json.")] = None,
    objects_only: Annotated[bool, typer.Option("--objects-only", help="Track without the background.")] = False,
    code_only: Annotated[bool, typer.Option("--code-only", help="Shapes from their codes alone.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Replay a recording into an object map."""
    _spare_cores()
    from objslam.cli.mapping import map_with_progress
    from objslam.config import Config
    from objslam.sources import open_recording

    flags = {"detector": detector and detector.value, "objects_only": objects_only, "code_only": code_only}
    settings = (Config.load(config) if config else Config()).model_copy(update={k: v for k, v in flags.items() if v})
    map_with_progress(open_recording(source, poses, intrinsics, depth_unit), out, settings, overwrite)


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="The run folder to write.")] = DEMO_FOLDER, overwrite: Overwrite = False
) -> None:
    """Simulate a scan of a table, map it, and print the errors against the truth."""
    _spare_cores()
    from objslam.cli.demo import run_demo

    run_demo(out, overwrite or out == DEMO_FOLDER)


@train.command("shape-prior")
def shape_prior(
    out: Annotated[Path, typer.Option(help="The weights file to write.")] = Path("runs/shape_prior.safetensors"),
    shapes: Annotated[int, typer.Option(min=32, help="Procedural shapes of each category.")] = 15_000,
    steps: Annotated[int, typer.Option(min=50)] = 20_000,
    hidden: Annotated[int, typer.Option(min=0, help="The decoder's width; 0 makes it linear.")] = 64,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing file.")] = False,
) -> None:
    """Train the 16-d shape prior. An interrupted training continues when it is started again."""
    if out.exists() and not overwrite:
        raise InputError(f"{out}: exists already; name another file, or replace it with --overwrite")
    from objslam.training.shape_prior import train_shape_prior

    errors = train_shape_prior(out, shapes, steps, hidden)
    typer.echo(f"Wrote {out}. Error on held-back shapes: " + ", ".join(f"{k} {v:.2f} mm" for k, v in errors.items()))


def _spare_cores() -> None:
    """Tracker, reader and mapper fill the cores already; a library's threads would only fight them."""
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")


def main() -> None:
    try:
        app()
    except InputError as error:
        typer.echo(f"objslam: {error}", err=True)
        sys.exit(1)
