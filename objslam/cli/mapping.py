"""A run as the terminal shows it."""

from collections import Counter
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from objslam.config import Config
from objslam.export.saved_run import Run
from objslam.model.frame import Frame
from objslam.pipeline import Touches, run
from objslam.sources.recording import Recording

INTERRUPTED = 130


def progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=5)


def describe(result: Run, out: Path) -> None:
    stats, counts = result.stats, Counter(item.category for item in result.map.objects)
    typer.echo(f"Objects: {', '.join(f'{count} {name}' for name, count in counts.most_common()) or 'none'}.")
    if result.presses:
        typer.echo(f"Presses: {stats['presses']}, of which {stats['presses_near_no_object']} are near no object.")
    typer.echo(f"See {out / 'report.html'}")


def map_with_progress(
    frames: Recording | list[Frame], out: Path, config: Config, touches: Touches, overwrite: bool
) -> Run:
    with progress_bar() as bar:
        task = bar.add_task("", total=len(frames))

        def progress(stage: str, done: int) -> None:
            bar.update(task, description=stage, completed=done)

        result = run(frames, out, config, touches, overwrite, progress)
    for problem in frames.skipped[:3] if isinstance(frames, Recording) else []:
        typer.echo(f"Skipped {problem}", err=True)
    stats = result.stats
    typer.echo(
        f"Tracked {stats['tracked']} of {stats['frames']} frames at {stats['frames'] / result.loop_seconds:.0f} fps;"
        f" {result.lost} lost, {result.skipped} skipped.{' Interrupted; saved the map so far.' * result.interrupted}"
    )
    describe(result, out)
    if result.interrupted:
        raise typer.Exit(INTERRUPTED)
    return result
