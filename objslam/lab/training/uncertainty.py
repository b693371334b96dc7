"""Fit the vertices' standard deviations to the errors of simulated runs."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from scipy.linalg import sqrtm
from torch import Tensor

from objslam.config import Config
from objslam.core.surface import Origin
from objslam.core.uncertainty import CUES, HANDLE_CUE
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import apply
from objslam.lab.evaluation.shapes import distance_to_mesh, match
from objslam.lab.simulation.finger import Finger
from objslam.lab.simulation.scene import SceneSpec
from objslam.lab.simulation.simulator import Simulator
from objslam.lab.training.loop import cached_examples, processes, train
from objslam.runtime.slam import Slam

FIRST_SEED = 1000  # above those of the benchmarks
KINDS = ("mug", "mug", "mug", "bowl", "bottle", "can", "box", "fruit", "toy", "tool")
VIEWS = (1, 1, 2, 3, 12, 24)  # the second is touched, and the fifth has a sloppy robot
BASES, STEPS, BATCH = ("coded", "completed"), 1500, 2048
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
        yield "completed" if item.code is None else "coded", np.column_stack([errors, origin[chosen], cues[chosen]])


def _rows(scene: int) -> dict[str, Tensor]:
    return {f"{base} {i}": torch.from_numpy(rows) for i, (base, rows) in enumerate(_objects(FIRST_SEED + scene))}


class LogError(torch.nn.Module):
    """A linear regression for each base, on whitened cues."""

    def __init__(self) -> None:
        super().__init__()
        self.weights = torch.nn.Parameter(torch.zeros(len(BASES), len(CUES)))

    def forward(self, cues: Tensor, targets: Tensor) -> Tensor:
        return ((cues @ self.weights[..., None])[..., 0] - targets).square().mean()


def _with_factors(rows: Array, weights: Array) -> dict[str, float]:
    inferred, ratios = rows[:, 1] == Origin.INFERRED, rows[:, 0] / np.exp(rows[:, 2:] @ weights)
    fitted = dict(zip(CUES, weights, strict=True))
    for name, group in (("inferred_factor", inferred), ("measured_factor", ~inferred)):
        fitted[name] = np.percentile(ratios[group], COVERAGE) / 2
    return {name: round(float(value), 4) for name, value in fitted.items()}


def train_uncertainty(out: Path, scenes: int) -> None:
    """The simulated runs take nearly all of the time, so they are kept beside `out` until it is written."""
    found = cached_examples(cache := out.with_suffix(".scenes"), scenes, _rows)
    tables = [
        np.vstack([x.numpy() for each in found for name, x in each.items() if name.startswith(base)]) for base in BASES
    ]
    whiteners = [
        np.linalg.pinv(np.real(sqrtm(x[:, 2:].T @ x[:, 2:] / len(x) + 1e-9 * np.eye(len(CUES)))), 1e-4) for x in tables
    ]

    def batch_at(seed: int) -> tuple[Tensor, Tensor]:
        drawn = [rows[np.random.default_rng(seed).integers(len(rows), size=BATCH)] for rows in tables]
        cues = np.array([rows[:, 2:] @ whitener for rows, whitener in zip(drawn, whiteners, strict=True)])
        return torch.tensor(cues).float(), torch.tensor(np.log(np.array(drawn)[..., 0] + 5e-5)).float()

    train(model := LogError(), batch_at, STEPS, 0.1, out.with_suffix(".checkpoint"), max_gradient=10)
    if processes().is_main_process:
        fits = zip(BASES, tables, whiteners, model.weights.detach().cpu().numpy(), strict=True)
        out.write_text(json.dumps({base: _with_factors(rows, W @ x) for base, rows, W, x in fits}, indent=1) + "\n")
        shutil.rmtree(cache)
