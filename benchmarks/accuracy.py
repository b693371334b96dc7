"""Camera and shape errors on simulated scenes, with the ablations, beside Open3D."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from benchmarks import peer
from benchmarks.common import MM, medians, print_header, print_row, recorded, simulators
from objslam import Config, Slam
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.io.sources import open_folder
from objslam.lab.evaluation.scan import ScanScore, score_scan

Method = Callable[[Path], tuple[Array, Array, list[Mesh]]]


def _objslam(**settings: Any) -> Method:
    def method(folder: Path) -> tuple[Array, Array, list[Mesh]]:
        with Slam(Config(**settings)) as slam:
            for frame in open_folder(folder):
                slam.process(frame)
            result = slam.finish()
        return result.times, result.poses, [item.world_mesh for item in result.map.objects]

    return method


def _open3d(folder: Path) -> tuple[Array, Array, list[Mesh]]:
    times, poses = peer.track(recording := open_folder(folder))
    return times, poses, peer.fuse(recording, poses)


METHODS = {
    "objslam": _objslam(),
    "code only": _objslam(code_only=True),
    "Mask R-CNN": _objslam(detector="maskrcnn"),
    "objects only": _objslam(objects_only=True),
    "objects only, no joint optimisation": _objslam(objects_only=True, joint_optimisation=False),
    "code only, no variance weighting": _objslam(code_only=True, variance_weighting=False),
    "code only, no pyramid": _objslam(code_only=True, pyramid=False),
    "Open3D": _open3d,
}
PLAN = {
    "scan": ["code only", "Mask R-CNN", "objects only", "objects only, no joint optimisation"],
    "plain": [],
    "mixed": ["Mask R-CNN"],
    "stops": [],
    "3-views": ["code only"],
    "1-view": ["code only", "code only, no variance weighting", "code only, no pyramid"],
}


def _figures(score: ScanScore) -> list[float]:
    worst = max((error.chamfer for error in score.shapes.values()), default=np.nan)
    return [MM * score.trajectory.ate, MM * score.median("chamfer"), MM * worst, 100 * score.median("completion")]


def main(scenes: Annotated[list[str] | None, typer.Argument()] = None, seeds: int = 3) -> None:
    print_header("scene", "method", "ATE", "chamfer", "worst", "complete, %", "found", "whole", "spurious")
    for scene in scenes or PLAN:
        runs = [(each, recorded(scene, each)) for each in simulators(scene, seeds)]
        for name in ["objslam", *PLAN.get(scene, []), "Open3D"]:
            scores = [score_scan(simulator, *METHODS[name](folder)) for simulator, folder in runs]
            errors = [error for score in scores for error in score.shapes.values()]
            found = f"{len(errors)}/{sum(len(simulator.objects) for simulator, _ in runs)}"
            counts = sum(error.whole for error in errors), sum(score.spurious for score in scores)
            print_row(scene, name, *medians(map(_figures, scores)), found, *counts)


if __name__ == "__main__":
    typer.run(main)
