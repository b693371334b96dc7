"""Shapes without a category, on a collection's `other` meshes: their errors, their deviations, and the suggestions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import typer
from scipy.stats import spearmanr

from benchmarks.common import FIRST_SEED, MM, print_header, print_row
from benchmarks.touch import paired, suggested
from objslam import Config, Slam
from objslam.geometry.arrays import Array
from objslam.lab.evaluation.shapes import distance_to_mesh, shape_error
from objslam.lab.simulation.finger import Finger
from objslam.lab.simulation.scene import SceneSpec
from objslam.lab.simulation.simulator import Simulator
from objslam.lab.simulation.stage import around

DISTANCE, VERTICES = 0.55, 1500
Step = Callable[[Slam, Simulator], None]  # what is done after the scene's own views


def _touches(count: int, chosen: bool, slam: Slam, simulator: Simulator) -> None:
    for index, item in paired(simulator, slam.map.objects).items():
        finger = Finger(simulator, index)
        for contact in suggested(slam, finger, item.id, count) if chosen else finger.anywhere(count):
            slam.add_contact(contact)


def _views(count: int, chosen: bool, slam: Slam, simulator: Simulator) -> None:
    rng = np.random.default_rng(simulator.spec.seed)
    for number in range(1, count + 1):
        anywhere = around(rng.uniform(0, 360), distance=DISTANCE, elevation=rng.uniform(20, 75))
        T = slam.map.suggest_view(DISTANCE) if chosen else None
        slam.process(replace(simulator.shot(anywhere if T is None else T, number), time=number))
        slam.wait()


def _errors(simulator: Simulator, step: Step | None, code_only: bool) -> tuple[list[float], Array]:
    """Each object's chamfer; and for some vertices of all, rows of errors and of deviations."""
    with Slam(Config(mapper_process=False, code_only=code_only)) as slam:
        for frame in simulator:
            slam.process(frame)
        slam.wait()
        if step:
            step(slam, simulator)
        found = paired(simulator, slam.finish().map.objects)
    chamfers, columns = [], []
    for index, item in found.items():
        mesh, truth = item.world_mesh, simulator.objects[index].mesh
        rows = np.random.default_rng(0).integers(len(mesh.vertices), size=VERTICES)
        chamfers.append(MM * shape_error(mesh, truth).chamfer)
        columns.append([distance_to_mesh(mesh.vertices[rows], truth), item.surface.sigma[rows]])
    return chamfers, np.hstack(columns)


def main(meshes: Path, seeds: int = 3) -> None:
    def row(name: str, views: int, step: Step | None = None, code_only: bool = False) -> None:
        path = {"frames": views, "sweep_degrees": min(120 * views - 120, 330), "distance": DISTANCE}
        scene = {"objects": ("other",) * 4, "meshes": meshes, "miss_rate": 0, "pose_noise": 0} | path
        specs = (SceneSpec.model_validate(scene | {"seed": FIRST_SEED + seed}) for seed in range(seeds))
        chamfers, vertices = zip(*(_errors(Simulator(spec), step, code_only) for spec in specs), strict=True)
        every, (errors, sigmas) = np.concatenate(chamfers), np.hstack(vertices)
        ranks = [spearmanr(*each).statistic for each in vertices]
        figures = (
            np.median(every),
            every.mean(),
            every.max(),
            100 * np.mean(errors < 2 * sigmas),
            min(ranks),
            max(ranks),
        )
        print_row(name, f"{len(every)}/{4 * seeds}", *figures)

    print_header(
        "measured by", "found", "chamfer", "mean", "worst", "within 2 sigma, %", "least rank correlation", "most"
    )
    for views in (1, 3, 12):
        row(f"{views} views", views)
    row("12 views, no correction", 12, code_only=True)
    for kind, step, count in (("touches", _touches, 5), ("more views", _views, 1)):
        for number, chosen in ((count, True), (count, False), (2 * count, False)):
            row(f"1 view, {number} {'suggested' if chosen else 'random'} {kind}", 1, partial(step, number, chosen))


if __name__ == "__main__":
    typer.run(main)
