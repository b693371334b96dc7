"""The command line. Each command imports what it needs when it runs, which keeps --help quick."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from objslam.errors import InputError

if TYPE_CHECKING:
    from objslam.config import Config

app = typer.Typer(help="Object-level SLAM for a robot's wrist camera.", no_args_is_help=True, add_completion=False)
train = typer.Typer(help="Train the shipped weights.", no_args_is_help=True)
touch = typer.Typer(help="Work with touch.", no_args_is_help=True)
app.add_typer(touch, name="touch")
app.add_typer(train, name="train")

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the files that an earlier run wrote there.")]
OverwriteFile = Annotated[bool, typer.Option("--overwrite", help="Replace an existing file.")]
DEMO_FOLDER = Path("runs/demo")


class Detector(StrEnum):
    masks = "masks"
    maskrcnn = "maskrcnn"
    torchvision = "torchvision"
    detectron2 = "detectron2"
    depth = "depth"


Source = Annotated[Path, typer.Argument(help="A folder with rgb/, depth/ and cam_K.txt, or a TUM RGB-D sequence.")]
DetectorName = Annotated[Detector | None, typer.Option(help="Default: the source's masks, or else maskrcnn.")]
DetectorWeights = Annotated[Path | None, typer.Option(help="A weights file for that detector.")]
DetectorConfig = Annotated[str | None, typer.Option(help="For detectron2: a model-zoo name, or a config file.")]
Poses = Annotated[Path | None, typer.Option(help="Camera poses as TUM lines, taken as priors.")]
Intrinsics = Annotated[Path | None, typer.Option(help="A 3x3 camera matrix, in place of the source's.")]
DepthUnit = Annotated[float | None, typer.Option(help="Metres in one depth count.")]
ConfigFile = Annotated[Path | None, typer.Option(help="Settings as JSON, like a run's config.json.")]
TOUCH_HELP = "Contact points as CSV: time,x,y,z and perhaps nx,ny,nz,sigma,object_id."


def _settings(path: Path | None, detector: Detector | None, weights: Path | None, **flags: object) -> "Config":
    from objslam.config import Config

    flags |= {"detector": detector and detector.value, "detector_weights": weights}
    return (Config.load(path) if path else Config()).model_copy(update={k: v for k, v in flags.items() if v})


@app.command()
def run(
    source: Source,
    out: Annotated[Path, typer.Option(help="The run folder to write.")],
    detector: DetectorName = None,
    detector_weights: DetectorWeights = None,
    detector_config: DetectorConfig = None,
    poses: Poses = None,
    touches: Annotated[Path | None, typer.Option(help=TOUCH_HELP)] = None,
    intrinsics: Intrinsics = None,
    depth_unit: DepthUnit = None,
    config: ConfigFile = None,
    objects_only: Annotated[bool, typer.Option("--objects-only", help="Track without the background.")] = False,
    code_only: Annotated[bool, typer.Option("--code-only", help="No neural correction.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Replay a recording into an object map."""
    _spare_cores()
    from objslam.cli.mapping import map_with_progress
    from objslam.sources import open_recording

    flags = {"detector_config": detector_config, "objects_only": objects_only, "code_only": code_only}
    settings = _settings(config, detector, detector_weights, **flags)
    map_with_progress(open_recording(source, poses, intrinsics, depth_unit), out, settings, touches or (), overwrite)


@app.command()
def detect(
    source: Source,
    out: Annotated[Path, typer.Option(help="The folder for NAME.png, NAME.json and overlay/NAME.jpg.")],
    detector: Annotated[Detector, typer.Option()] = Detector.maskrcnn,
    detector_weights: DetectorWeights = None,
    detector_config: DetectorConfig = None,
    poses: Poses = None,
    intrinsics: Intrinsics = None,
    depth_unit: DepthUnit = None,
    config: ConfigFile = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace masks of the same names.")] = False,
) -> None:
    """Find the objects in each frame, and write their masks."""
    _spare_cores()
    from objslam.cli.detect import detect_recording
    from objslam.sources import open_recording

    settings = _settings(config, detector, detector_weights, detector_config=detector_config)
    detect_recording(open_recording(source, poses, intrinsics, depth_unit), out, settings, overwrite)


@touch.command("add")
def touch_add(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    touches: Annotated[Path, typer.Argument(help=TOUCH_HELP)],
    out: Annotated[Path | None, typer.Option(help="Write a new run folder, and leave this one as it is.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Fuse more presses into a saved map. The recording is not needed."""
    _spare_cores()
    from objslam.cli.mapping import describe
    from objslam.pipeline import add_touches

    describe(add_touches(run, touches, out, overwrite), out or run)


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
    overwrite: OverwriteFile = False,
) -> None:
    """Train the 16-d shape prior. An interrupted training continues when it is started again."""
    _check_weights_file(out, overwrite)
    from objslam.training.shape_prior import train_shape_prior

    errors = train_shape_prior(out, shapes, steps, hidden)
    typer.echo(f"Wrote {out}. Error on held-back shapes: " + ", ".join(f"{k} {v:.2f} mm" for k, v in errors.items()))


@train.command("detector")
def detector(
    out: Annotated[Path, typer.Option(help="The weights file to write.")] = Path("runs/detector.safetensors"),
    data: Annotated[
        Path | None, typer.Option(help="Your frames as COCO JSON, to fine-tune the shipped weights.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=50, help="Default: 5000, or 600 with --data.")] = None,
    config: Annotated[Path | None, typer.Option(help="Settings whose detector_classes name your categories.")] = None,
    overwrite: OverwriteFile = False,
) -> None:
    """Train the Mask R-CNN. An interrupted training continues when it is started again."""
    _check_weights_file(out, overwrite)
    from objslam.training.detector import fine_tune_detector, train_detector

    if data is None:
        train_detector(out, steps or 5000)
    else:
        frames, with_depth = fine_tune_detector(out, steps or 600, data, _settings(config, None, None))
        typer.echo(f"Learnt from {frames} frames, {with_depth} of them with depth.")
    typer.echo(f"Wrote {out}. Use it with --detector maskrcnn --detector-weights.")


@train.command("uncertainty")
def uncertainty(
    out: Annotated[Path, typer.Option(help="The weights file to write.")] = Path("runs/uncertainty.json"),
    scenes: Annotated[int, typer.Option(min=3, help="Simulated runs to learn from.")] = 36,
    overwrite: OverwriteFile = False,
) -> None:
    """Fit the vertices' standard deviations to the errors of simulated runs."""
    _check_weights_file(out, overwrite)
    _spare_cores()
    from objslam.training.uncertainty import train_uncertainty

    train_uncertainty(out, scenes)
    typer.echo(f"Wrote {out}.")


def _check_weights_file(out: Path, overwrite: bool) -> None:
    if out.is_dir() or (out.exists() and not overwrite):
        raise InputError(f"{out}: exists already; name another file, or replace a file with --overwrite")


def _spare_cores() -> None:
    """Tracker, reader and mapper fill the cores already; a library's threads would only fight them."""
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")


def main() -> None:
    try:
        app()
    except InputError as error:
        typer.echo(f"objslam: {error}", err=True)
        sys.exit(1)
