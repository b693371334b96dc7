"""A run as the terminal shows it."""

from collections import Counter
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from objslam.config import Config
from objslam.model.frame import Frame
from objslam.pipeline import Run, run
from objslam.sources.recording import Recording

INTERRUPTED = 130


def progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=5)


def map_with_progress(frames: Recording | list[Frame], out: Path, config: Config, overwrite: bool) -> Run:
    with progress_bar() as bar:
        task = bar.add_task("", total=len(frames))
        result = run(frames, out, config, overwrite, lambda stage, n: bar.update(task, description=stage, completed=n))
    for problem in frames.skipped[:3] if isinstance(frames, Recording) else []:
        typer.echo(f"Skipped {problem}", err=True)
    stats = result.stats
    counts = Counter(item.category for item in result.map.objects)
    typer.echo(
        f"Tracked {stats['tracked']} of {stats['frames']} frames at {stats['frames'] / stats['loop_seconds']:.0f} fps;"
        f" {stats['lost']} lost, {stats['skipped']} skipped.\n"
        f"Objects: {', '.join(f'{count} {name}' for name, count in counts.most_common()) or 'none'}.\n"
        f"{'Interrupted; saved the map so far. ' if stats['interrupted'] else ''}See {out / 'report.html'}"
    )
    if stats["interrupted"]:
        raise typer.Exit(INTERRUPTED)
    return result
