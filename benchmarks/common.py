"""Simulated scenes on disk, and tables of results."""

import json
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import files
from pathlib import Path

import numpy as np
import psutil

from objslam.io.sources.folder import write_folder
from objslam.io.sources.images import write_image
from objslam.lab.simulation.scene import SceneSpec
from objslam.lab.simulation.simulator import Simulator

SCENES = json.loads((Path(__file__).parents[1] / "datasets/scenes.json").read_bytes())
WORK = Path("runs/benchmarks")
FIRST_SEED = 101
FUSED_FRAMES = 60
MM = 1000
POLL = 0.05


def simulators(scene: str, seeds: int) -> list[Simulator]:
    return [Simulator(SceneSpec(seed=FIRST_SEED + i, **SCENES[scene])) for i in range(seeds)]


def recorded(scene: str, simulator: Simulator) -> Path:
    """The scene as a folder source, rendered once. `truth/` holds the masks that the peer fuses with."""
    folder, spec = WORK / f"{scene}-{simulator.spec.seed}", simulator.spec.model_dump_json()
    if not (folder / "spec.json").exists() or (folder / "spec.json").read_text() != spec:
        write_folder(folder, simulator, ".jpg")
        (folder / "truth").mkdir(exist_ok=True)
        for index in range(0, len(simulator), max(1, len(simulator) // FUSED_FRAMES)):
            write_image(folder / f"truth/{index:06d}.png", simulator.true_labels(index))
        (folder / "spec.json").write_text(spec)
    return folder


def measured(*arguments: str | Path) -> tuple[str, float, float]:
    """A Python process's output, its seconds, and the peak gigabytes of it and its children together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True)
    while process.poll() is None:
        with suppress(psutil.Error, subprocess.TimeoutExpired):
            peak = max(peak, sum(each.memory_info().rss for each in [process, *process.children()]))
            process.wait(POLL)
    if process.returncode:
        raise SystemExit(f"{arguments} failed")
    return process.stdout.read(), time.perf_counter() - start, peak / 1e9


def print_header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|{'---|' * len(names)}")


def print_row(*cells: str | float) -> None:
    print(f"| {' | '.join(cell if isinstance(cell, str) else f'{cell:.3g}' for cell in cells)} |", flush=True)


def medians(rows: Iterable[Iterable[float]]) -> list[float]:
    return [float(value) for value in np.median([list(row) for row in rows], axis=0)]


def allegro() -> Path:
    """The right hand's URDF."""
    return Path(str(next(x for x in files("example-robot-data") or () if x.name == "allegro_right_hand.urdf").locate()))
