"""The demo: simulate, map, and compare with the truth."""

from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from objslam.cli.mapping import map_with_progress, progress_bar
from objslam.config import Config
from objslam.evaluation.scan import score_scan
from objslam.export.run_folder import check_folder
from objslam.simulation.scene import SceneSpec
from objslam.simulation.simulator import Simulator


def run_demo(out: Path, overwrite: bool) -> None:
    check_folder(out, overwrite)
    with progress_bar() as bar:
        task = bar.add_task("Simulating a scan (the first run compiles its kernels)", total=SceneSpec().frames)
        simulator = Simulator(SceneSpec())
        frames = list(bar.track(simulator, task_id=task))
    result = map_with_progress(frames, out, Config(), (), overwrite)
    score = score_scan(simulator, result.times, result.poses, [item.world_mesh for item in result.map.objects])

    table = Table("object", "mapped as", "chamfer", "within 1 cm", "whole", title="Errors against the truth")
    for index, truth in enumerate(simulator.objects):
        if error := score.shapes.get(index):
            found = result.map.objects[score.matches[index]].category
            figures = f"{1000 * error.chamfer:.2f} mm", f"{error.completion:.1%}", "yes" if error.whole else "no"
            table.add_row(truth.category, found, *figures)
        else:
            table.add_row(truth.category, "missed")
    ate, rotation, _ = score.trajectory
    Console().print(table)
    print(f"Camera: {1000 * ate:.2f} mm, {np.degrees(rotation):.3f} degrees. Spurious objects: {score.spurious}.")
