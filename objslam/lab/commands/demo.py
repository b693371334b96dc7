"""The demo: simulate, map, and compare with the truth."""

from pathlib import Path

import numpy as np
from rich.console import Console
from rich.table import Table

from objslam.config import Config
from objslam.core.contact import Contact
from objslam.frontends.cli.mapping import map_with_progress, progress_bar
from objslam.io.run_folder import check_folder
from objslam.io.sources.tactile import contacts_of
from objslam.lab.evaluation.scan import score_scan
from objslam.lab.simulation.finger import Finger, felt
from objslam.lab.simulation.gel import Gel
from objslam.lab.simulation.scene import SceneSpec
from objslam.lab.simulation.simulator import Simulator
from objslam.runtime.pipeline import add_touches

TOUCH_SCENE = SceneSpec(objects=("box", "tool", "box"), frames=1, distance=0.5, miss_rate=0, pose_noise=0.0)
PRESSES = 20


def run_demo(out: Path, overwrite: bool) -> None:
    check_folder(out, overwrite)
    with progress_bar() as bar:
        task = bar.add_task("Simulating a scan", total=SceneSpec().frames)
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


def run_touch_demo(out: Path, overwrite: bool) -> None:
    from objslam.lab.training.tactile import calibrate_simulated

    check_folder(out, overwrite)
    simulator, gel = Simulator(TOUCH_SCENE), Gel(seed=0)
    print("Calibrating a simulated DIGIT on presses of a ball.")
    sensor, frames, contacts = calibrate_simulated(gel), list(simulator), list[Contact]()
    for index, item in enumerate(simulator.objects):
        poses, images = felt(gel, item.mesh, Finger(simulator, index).behind(PRESSES))
        contacts += contacts_of(sensor, images, poses, np.eye(4))
    results = [map_with_progress(frames, out, Config(), (), overwrite), add_touches(out, contacts)]
    scores = [score_scan(simulator, x.times, x.poses, [item.world_mesh for item in x.map.objects]) for x in results]
    table = Table("object", "one view", f"and {PRESSES} presses behind it", title="Chamfer distance from the truth")
    for index, item in enumerate(simulator.objects):
        errors = [f"{1000 * x.shapes[index].chamfer:.2f} mm" if index in x.shapes else "missed" for x in scores]
        table.add_row(item.category, *errors)
    Console().print(table)
    print("The report shows the touched surface in orange.")
