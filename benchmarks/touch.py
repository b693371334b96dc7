"""What presses buy after one view, and how well the vertices' deviations foretell their errors."""

from collections.abc import Callable

import numpy as np
import typer
from scipy.stats import spearmanr

from benchmarks.common import MM, medians, print_header, print_row, recorded, simulators
from objslam import Config, Contact, MapObject, Origin, Slam, open_recording
from objslam.lab.evaluation.shapes import distance_to_mesh, match, shape_error
from objslam.lab.simulation.finger import Finger
from objslam.lab.simulation.simulator import Simulator

Strategy = Callable[[Slam, Finger, int], list[Contact]]  # the presses on the object with that id
VERTICES = 1500


def suggested(slam: Slam, finger: Finger, number: int, count: int = 10) -> list[Contact]:
    """Each press is chosen on the map that the presses before it have made."""
    for _ in range(count):
        for touch in slam.map.suggest_touches(1, number):
            if contact := finger.aimed(touch.point, touch.normal):
                slam.add_contact(contact)
                slam.wait()
    return []


STRATEGIES: dict[str, Strategy] = {
    "none": lambda slam, finger, number: [],
    "10 random": lambda slam, finger, number: finger.anywhere(10),
    "20 random": lambda slam, finger, number: finger.anywhere(20),
    "10 suggested": suggested,
    "20 on the far side": lambda slam, finger, number: finger.behind(20),
}


def paired(simulator: Simulator, items: tuple[MapObject, ...]) -> dict[int, MapObject]:
    matches = match([item.world_mesh for item in items], [each.mesh for each in simulator.objects])
    return {true: items[found] for true, found in matches.items()}


def _mapped(scene: str, simulator: Simulator, strategy: Strategy) -> dict[int, MapObject]:
    with Slam(Config(mapper_process=False)) as slam:
        for frame in open_recording(recorded(scene, simulator)):
            slam.process(frame)
        slam.wait()
        for index, item in paired(simulator, slam.map.objects).items():
            for contact in strategy(slam, Finger(simulator, index), item.id):
                slam.add_contact(contact)
        return paired(simulator, slam.finish().map.objects)


def _calibration(scene: str, simulator: Simulator) -> list[float]:
    rows, rng = [], np.random.default_rng(0)
    for index, item in _mapped(scene, simulator, STRATEGIES["none"]).items():
        chosen = rng.integers(len(item.mesh.vertices), size=VERTICES)
        errors = distance_to_mesh(item.world_mesh.vertices[chosen], simulator.objects[index].mesh)
        rows.append([errors, item.surface.sigma[chosen], item.surface.origin[chosen]])
    errors, sigmas, origins = np.hstack(rows)
    within, inferred = 100.0 * (errors < 2 * sigmas), origins == Origin.INFERRED
    return [within[~inferred].mean(), within[inferred].mean(), spearmanr(sigmas, errors).statistic]


def main(seeds: int = 5) -> None:
    print_header("presses on each object", "mugs", "other objects")
    scenes = {scene: simulators(scene, seeds) for scene in ("1-view", "1-view-other")}
    for name, strategy in STRATEGIES.items():
        chamfers = [
            [
                shape_error(item.world_mesh, simulator.objects[index].mesh).chamfer
                for simulator in runs
                for index, item in _mapped(scene, simulator, strategy).items()
            ]
            for scene, runs in scenes.items()
        ]
        print_row(name, *(MM * float(np.median(each)) for each in chamfers))
    print_header("scene", "seen within 2 sigma, %", "inferred within 2 sigma, %", "rank correlation")
    for scene in ("1-view", "1-view-other", "3-views", "stops"):
        print_row(scene, *medians(_calibration(scene, each) for each in simulators(scene, seeds)))


if __name__ == "__main__":
    typer.run(main)
