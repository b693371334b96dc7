"""Errors on real data: camera paths of folders with groundtruth.txt, and masks of folders with truth/."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import typer

from benchmarks import peer
from benchmarks.common import MM, print_header, print_row
from objslam import Config, Slam
from objslam.geometry.arrays import Array
from objslam.geometry.depth import cleaned
from objslam.io.sources import open_folder
from objslam.io.sources.images import read_masks
from objslam.io.sources.poses import read_poses
from objslam.io.sources.recording import Recording
from objslam.lab.evaluation.trajectory import trajectory_error
from objslam.perception.detection.detectors import make_detector

MIN_PIXELS, MIN_IOU = 300, 0.5


def _objslam(recording: Recording) -> tuple[Array, Array, float]:
    with Slam(recording.with_detector(Config())) as slam:
        start = time.perf_counter()
        for frame in recording:
            slam.process(frame)
        slam.wait()
        seconds, result = time.perf_counter() - start, slam.finish()
    return result.times, result.poses, seconds


def _open3d(track: Callable[[Recording], tuple[Array, Array]], recording: Recording) -> tuple[Array, Array, float]:
    start = time.perf_counter()
    return *track(recording), time.perf_counter() - start


def _paths(folder: Path) -> None:
    recording, truth = open_folder(folder), read_poses(folder / "groundtruth.txt")
    print_header(folder.name, "ATE, mm", "rotation, degrees", "tracked", "frames a second")
    peers = {"Open3D's odometry": partial(_open3d, peer.track), "its dense SLAM": partial(_open3d, peer.dense_slam)}
    for name, method in ({"objslam": _objslam} | peers).items():
        times, poses, seconds = method(recording)
        ate, rotation, _ = trajectory_error(times, poses, truth.times, np.array(truth.poses), same_frame=False)
        print_row(name, MM * ate, np.degrees(rotation), f"{len(times)}/{len(recording)}", len(recording) / seconds)


def overlaps(truth: Array, labels: Array) -> Array:
    """The IoU of each true mask with each found one."""
    shared = np.zeros((int(truth.max()) + 1, int(labels.max()) + 1))
    np.add.at(shared, (truth, labels), 1)
    rows, columns = shared.sum(axis=1), shared.sum(axis=0)
    ious = (shared / np.maximum(rows[:, None] + columns - shared, 1))[1:, 1:]
    return ious[rows[1:] >= MIN_PIXELS][:, columns[1:] >= MIN_PIXELS]


def mask_scores(tables: list[Array]) -> tuple[float, float, float]:
    """Recall, precision, and the mean IoU of the hits."""
    best = np.concatenate([table.max(axis=1, initial=0) for table in tables])
    hits, found = best[best >= MIN_IOU], sum(table.shape[1] for table in tables)
    return len(hits) / len(best), len(hits) / max(found, 1), float(hits.sum() / max(len(hits), 1))


def _masks(folder: Path) -> None:
    recording = open_folder(folder)
    print_header(folder.name, "recall", "precision", "mean IoU", "ms a frame")
    for config in (Config(detector="maskrcnn"), Config(detector="depth")):
        detect, tables, seconds = make_detector(config), [], []
        for files in recording.files:
            frame, start = recording.read(files), time.perf_counter()
            frame = replace(frame, depth=cleaned(frame.depth, config.max_depth), masks=None)
            labels = detect(frame).labels
            seconds.append(time.perf_counter() - start)
            tables.append(overlaps(read_masks(folder / "truth" / f"{files.colour.stem}.png").labels, labels))
        print_row(str(config.detector), *mask_scores(tables), 1000 * float(np.median(seconds)))


def main(folders: list[Path]) -> None:
    for folder in folders:
        (_masks if (folder / "truth").is_dir() else _paths)(folder)


if __name__ == "__main__":
    typer.run(main)
