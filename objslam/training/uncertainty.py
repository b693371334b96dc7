"""Fit the vertices' standard deviations to the errors of simulated runs."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rich.progress import track

from objslam.config import Config
from objslam.evaluation.shapes import distance_to_mesh, match
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import apply
from objslam.model.surface import Origin
from objslam.model.uncertainty import CUES, HANDLE_CUE
from objslam.simulation.finger import Finger
from objslam.simulation.scene import SceneSpec
from objslam.simulation.simulator import Simulator
from objslam.slam import Slam

FIRST_SEED = 1000  # above those of the benchmarks
KINDS = ("mug", "mug", "mug", "bowl", "bottle", "can", "box", "fruit", "toy", "tool")
VIEWS = (1, 1, 2, 3, 12, 24)  # the second is touched, and the fifth has a sloppy robot
VERTICES, COVERAGE = 1500, 96.5  # a little over the usual share, since real shapes are less regular than these


def _objects(seed: int) -> Iterator[tuple[str, Array]]:
    """For each object of one run: its kind of base, and rows of error, origin and cues."""
    rng, case = np.random.default_rng(seed), seed % len(VIEWS)
    scene = {"objects": tuple(rng.choice(KINDS, 5)), "distance": rng.uniform(0.5, 0.75), "miss_rate": 0}
    path = {
        "frames": VIEWS[case],
        "sweep_degrees": min(240, 120 * VIEWS[case] - 120),
        "pose_noise": 0.002 * (case == 4),
    }
    simulator = Simulator(SceneSpec.model_validate({"seed": seed} | scene | path))
    with Slam(Config(mapper_process=False)) as slam:
        for frame in simulator:
            slam.process(frame)
        for index in range(len(simulator.objects) * (case == 1)):
            for contact in Finger(simulator, index).behind(12):
                slam.add_contact(contact)
        items = slam.finish().map.objects
    meshed, truths = [item.meshed() for item in items], [each.mesh for each in simulator.objects]
    meshes = [
        Mesh(apply(item.T_world_object, m.vertices), m.faces) for item, (m, _, _) in zip(items, meshed, strict=True)
    ]
    for true, found in match(meshes, truths).items():
        item, (_, origin, cues) = items[found], meshed[found]
        chosen = rng.choice(np.flatnonzero((cues[:, HANDLE_CUE] == 0) | (item.handle != "guessed")), VERTICES)
        errors = distance_to_mesh(meshes[found].vertices[chosen], truths[true])
        yield "hull" if item.code is None else "coded", np.column_stack([errors, origin[chosen], cues[chosen]])


def _fit(rows: Array) -> dict[str, float]:
    errors, inferred, cues = rows[:, 0], rows[:, 1] == Origin.INFERRED, rows[:, 2:]
    weights = np.linalg.lstsq(cues, np.log(errors + 5e-5), rcond=1e-8)[0]
    ratios = errors / np.exp(cues @ weights)
    fitted = dict(zip(CUES, weights, strict=True))
    for name, group in (("inferred_factor", inferred), ("measured_factor", ~inferred)):
        fitted[name] = np.percentile(ratios[group], COVERAGE) / 2
    return {name: round(float(value), 4) for name, value in fitted.items()}


def train_uncertainty(out: Path, scenes: int) -> None:
    found = [each for seed in track(range(FIRST_SEED, FIRST_SEED + scenes), "Simulating") for each in _objects(seed)]
    weights = {base: _fit(np.vstack([rows for kind, rows in found if kind == base])) for base in ("coded", "hull")}
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(json.dumps(weights, indent=1) + "\n")
