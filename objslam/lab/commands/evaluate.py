"""`objslam eval`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from objslam.frontends.cli import options as o

app = typer.Typer(help="Score results against ground truth.", no_args_is_help=True)


@app.command()
def bop(
    dataset: Annotated[Path, typer.Argument(help="A BOP data set with true poses.")],
    results: Annotated[Path, typer.Argument(help="A results CSV.")],
    split: o.Split = "test",
) -> None:
    """Print the recalls of VSD, MSSD and MSPD, and their mean, as JSON."""
    from objslam.lab.evaluation.bop import average_recalls

    typer.echo(json.dumps({name: round(x, 4) for name, x in average_recalls(dataset, results, split).items()}))


@app.command()
def run(
    run: o.RunFolder,
    truth: Annotated[Path, typer.Argument(help="A simulated scene or its truth/; or a true trajectory in TUM lines.")],
    per_object: Annotated[bool, typer.Option("--per-object", help="List each object's errors too.")] = False,
) -> None:
    """Print a run's camera and shape errors as JSON."""
    from objslam.lab.evaluation.folders import as_json, score_folder

    typer.echo(as_json(score_folder(run, truth), per_object))


@app.command()
def track(
    run: Annotated[Path, typer.Argument(help="A folder with track.txt.")],
    truth: Annotated[Path, typer.Argument(help="True poses in TUM lines, a FeelSight log, or a simulated scene.")],
    model: Annotated[Path | None, typer.Option(help="The true mesh. Default: the scene's model.ply.")] = None,
    mesh_unit: o.MeshUnit = None,
) -> None:
    """Print a moving object's pose errors as JSON, and those of its shape if that was built."""
    from objslam.config import UNITS
    from objslam.lab.evaluation.track import score_track

    typer.echo(json.dumps(score_track(run, truth, model, UNITS[mesh_unit or "m"])))
