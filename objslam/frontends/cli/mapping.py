"""A run as the terminal shows it."""

import sys
from collections import Counter
from pathlib import Path

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from objslam.config import Config
from objslam.core.frame import Frame
from objslam.core.result import robot_warning
from objslam.frontends.cli.view import view_run
from objslam.frontends.viewer import Address
from objslam.io.descriptions import unused_masks, why_empty
from objslam.io.saved_run import Run
from objslam.io.sources.hand import Hand
from objslam.io.sources.source import Source
from objslam.runtime.pipeline import Touches, run

INTERRUPTED = 130


def progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=5)


def describe(result: Run) -> None:
    stats, counts = result.stats, Counter(item.name for item in result.map.objects)
    typer.echo(f"Objects: {', '.join(f'{count} {name}' for name, count in counts.most_common()) or 'none'}.")
    for line in unused_masks(result) or [why_empty(result)] * (not counts):
        typer.echo(line)
    if result.presses:
        typer.echo(f"Presses: {stats['presses']}, of which {stats['presses_near_no_object']} are near no object.")
    if result.folder:
        typer.echo(f"See {result.folder / 'report.html'}")


def map_with_progress(
    frames: Source | list[Frame],
    out: Path,
    config: Config,
    touches: Touches,
    overwrite: bool,
    resume: Path | None = None,
    record: Path | None = None,
    view: Address | None = None,
    tactile: Path | None = None,
    hand: Hand | None = None,
) -> Run:
    with progress_bar() as bar:
        task = bar.add_task("", total=frames.count if isinstance(frames, Source) else len(frames))

        def progress(stage: str, done: int) -> None:
            bar.update(task, description=stage, completed=done)

        result = run(
            frames,
            out,
            config,
            touches,
            overwrite,
            progress,
            resume=resume,
            record=record,
            view=view,
            tactile=tactile,
            hand=hand,
        )
    for problem in frames.skipped[:3] if isinstance(frames, Source) else []:
        typer.echo(f"Skipped {problem}", err=True)
    stats, cut_short = result.stats, result.interrupted and not config.real_time  # Ctrl-C is how a live run ends
    live = f" {result.dropped} dropped; 99% of poses within {result.latency_p99_ms or 0:.0f} ms." * config.real_time
    typer.echo(
        f"Tracked {stats['tracked']} of {stats['frames']} frames at {stats['frames'] / result.loop_seconds:.0f} fps;"
        f" {result.lost} lost, {result.skipped} skipped.{live}{' Interrupted; saved the map so far.' * cut_short}"
    )
    describe(result)
    if result.robot_disagreement:
        typer.echo(robot_warning(result.robot_disagreement), err=True)
    if cut_short:
        raise typer.Exit(INTERRUPTED)
    if view and not result.interrupted and sys.stdin.isatty():
        view_run(out, view)
    return result
