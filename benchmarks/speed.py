"""Time and memory of whole processes on a simulated scan, beside Open3D; then of the mapper's inner steps."""

import json
import timeit
from pathlib import Path

import numpy as np
import typer

from benchmarks.common import WORK, measured, medians, print_header, print_row, recorded, simulators
from objslam import Config
from objslam.io.sources import open_folder
from objslam.mapping.mapper import WINDOW_SCHEDULE, Mapper
from objslam.shapes.prior import load_prior
from objslam.tracking.tracker import Tracker


def _objslam(folder: Path, detector: str) -> list[float]:
    out = WORK / "run"
    _, seconds, memory = measured("-m", "objslam", "run", folder, "--out", out, "--overwrite", "--detector", detector)
    stats = json.loads((out / "stats.json").read_bytes())
    return [stats["frames"] / stats["loop_seconds"], stats["frames"] / stats["tracking_seconds"], seconds, memory]


def _open3d(folder: Path) -> list[float]:
    output, seconds, memory = measured("-m", "benchmarks.peer", folder)
    frames = len(open_folder(folder))
    return [frames / float(output), frames / float(output), seconds, memory]


def _window_seconds(folder: Path) -> tuple[int, float]:
    config = Config(code_only=True)
    tracker, mapper = Tracker(config), Mapper(config)
    for frame in open_folder(folder):
        if keyframe := tracker.track(frame)[1]:
            tracker.adopt(mapper.add(keyframe).after(tracker.snapshot))
    graph = mapper.graph
    window = list(graph.poses)[-config.window :]
    times = timeit.repeat(lambda: graph.optimise(window, graph.landmarks, WINDOW_SCHEDULE), number=1)
    return len(graph.landmarks), float(np.median(times))


def main(repeats: int = 3, shape_prior: Path | None = None) -> None:
    folder = recorded("scan", simulators("scan", 1)[0])
    _objslam(folder, "masks")  # compiles the kernels
    rounds = [(_objslam(folder, "masks"), _objslam(folder, "maskrcnn"), _open3d(folder)) for _ in range(repeats)]
    print_header("method", "frames a second", "tracker alone", "whole process, s", "peak memory, GB")
    for name, rows in zip(("objslam", "objslam with Mask R-CNN", "Open3D"), zip(*rounds, strict=True), strict=True):
        print_row(name, *medians(rows))

    print_header("step", "ms")
    objects, seconds = _window_seconds(folder)
    print_row(f"optimising a window with {objects} objects", 1000 * seconds)
    prior = load_prior(shape_prior)
    shape = prior.gaussian("mug")[0]
    print_row("decoding a code, with its Jacobian", timeit.timeit(lambda: prior.field("mug", shape, True), number=1000))


if __name__ == "__main__":
    typer.run(main)
