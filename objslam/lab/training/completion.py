"""Training the completion network on meshes, made things and combinations of them, simulated as it goes."""

import shutil
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor

from objslam.core.files import replace_bytes
from objslam.core.mesh_files import read_mesh
from objslam.lab.simulation.marched_scenes import Dice, Stock
from objslam.lab.simulation.solids import Solid, solid_of
from objslam.lab.simulation.workshop import assembly, made_thing
from objslam.lab.training.completion_examples import Examples, draw_examples
from objslam.lab.training.completion_network import CompletionLoss, CompletionNetwork
from objslam.lab.training.loop import cached_examples, processes, train
from objslam.lab.training.orthogonal import Orthogonal

VIEW_COUNTS = (1, 10, 3, 1, 2, 6, 1, 12, 3, 1, 4, 15, 1, 2, 8, 1, 3)
BATCH, LEARNING_RATE, MAX_GRADIENT = 8, 3e-3, 2.0
REUSE, KEPT_BATCHES = 5, 100  # times that an example is learnt from; batches that are kept of each size of grid
COMBINED_SHARE = 0.15


def make_solid(number: int, meshes: list[Path]) -> Solid:
    """The meshes come first, then made things, some of them stuck to a mesh."""
    rng = np.random.default_rng(number)
    if number < len(meshes):
        return solid_of(read_mesh(meshes[number]).mesh)
    if meshes and rng.random() < COMBINED_SHARE:
        return solid_of(assembly(rng, *(read_mesh(meshes[n]).mesh for n in rng.integers(len(meshes), size=2))))
    return solid_of(made_thing(rng))


class Batches:
    """Scenes are simulated many at a time with one number of views, so they are pooled and drawn mixed."""

    def __init__(self, stock: Stock, size: int) -> None:
        self.stock, self.size = stock, size
        self._pools: dict[tuple[int, ...], Examples] = {}
        self._added: dict[tuple[int, ...], int] = {}
        self._rounds, self._credit = 0, 0.0

    def _simulate(self, dice: Dice) -> None:
        views, room = VIEW_COUNTS[self._rounds % len(VIEW_COUNTS)], KEPT_BATCHES * self.size
        count = self.size * (2 if views < 5 else 1)
        for grid, found in draw_examples(self.stock, count, views, dice).items():
            if grid not in self._pools:
                self._pools[grid], self._added[grid] = Examples(*(x.new_zeros(room, *x.shape[1:]) for x in found)), 0
            rows = (self._added[grid] + torch.arange(len(found.cells))) % room
            for pool, new in zip(self._pools[grid], found, strict=True):
                pool[rows] = new.nan_to_num(0.0, 0.0, 0.0)
            self._added[grid] += len(rows)
        self._rounds, self._credit = self._rounds + 1, self._credit + REUSE * count

    @torch.no_grad()
    def __call__(self, seed: int) -> Examples:
        dice, rng = Dice(seed), np.random.default_rng(seed)
        while self._credit < self.size or not self._pools:
            self._simulate(dice)
        self._credit -= self.size
        added = np.array(list(self._added.values()))
        grid = list(self._added)[rng.choice(len(added), p=added / added.sum())]
        rows = dice.uniform(0, min(self._added[grid], KEPT_BATCHES * self.size) - 1e-3, self.size).long()
        cells, conditions, distances = (pool[rows] for pool in self._pools[grid])
        if mirrored := [axis for axis in (1, 2) if rng.random() < 0.5]:
            cells, distances = cells.flip(mirrored), distances.flip(mirrored)
        for axis in mirrored:
            conditions[:, axis - 1] *= -1
        if grid[0] == grid[1] and rng.random() < 0.5:
            return Examples(cells.transpose(1, 2), conditions[:, [1, 0, 2, 3, 4]], distances.transpose(1, 2))
        return Examples(cells, conditions, distances)


def train_completion(out: Path, meshes: list[Path], things: int, steps: int) -> None:
    """`things` are made to go with the meshes."""

    def tensors(number: int) -> dict[str, Tensor]:
        return {name: torch.tensor(each) for name, each in make_solid(number, meshes)._asdict().items()}

    solids = cached_examples(cache := out.with_suffix(".solids"), len(meshes) + things, tensors)
    grids, extremes = (torch.stack([each[name] for each in solids]) for name in Solid._fields)
    torch.manual_seed(0)
    network, batches = CompletionNetwork(), Batches(Stock(grids, extremes.float()), BATCH)
    checkpoint = out.with_suffix(".checkpoint")
    train(CompletionLoss(network), batches, steps, LEARNING_RATE, checkpoint, MAX_GRADIENT, Orthogonal)
    if processes().is_main_process:
        replace_bytes(out, save({name: each.half().cpu() for name, each in network.state_dict().items()}))
        shutil.rmtree(cache)
