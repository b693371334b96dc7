"""Rollouts of a described hand, kept in a folder so that a training can go on with them."""

import hashlib
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from objslam.core.mesh_files import mesh_files
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.linkages import read_linkage
from objslam.lab.hands.gaits import AXES, optimised_gait
from objslam.lab.hands.palm import palm_of
from objslam.lab.hands.rollouts import Rollout, filmed
from objslam.lab.hands.things import things
from objslam.lab.hands.turning import turned
from objslam.lab.training.loop import cached_examples
from objslam.perception.world.rig import Rig

STEPS, GAIT_THINGS = 50, 20


class Simulated(NamedTuple):
    rig: Rig
    rollouts: list[Rollout]
    gaits: Array


def _kept(folder: Path, count: int, make: Callable[[int], dict[str, Array]]) -> list[dict[str, Array]]:
    found = cached_examples(folder, count, lambda seed: {k: torch.from_numpy(x.copy()) for k, x in make(seed).items()})
    return [{name: each.numpy() for name, each in example.items()} for example in found]


def simulated(
    description: Path, T_root_camera: Array | None, meshes: Path | None, count: int, rounds: int, cache: Path
) -> Simulated:
    """`rounds` are those of the search for each gait."""
    palm = palm_of(read_linkage(description, visual=True), description, T_root_camera)
    rig, files = palm.rig, mesh_files(meshes) if meshes else []
    if meshes and not files:
        raise InputError(f"{meshes}: holds no meshes; name a folder with some, or leave --meshes out")
    cache /= hashlib.sha256(f"{rig.stored()[0]} {[each.name for each in files]} {rounds}".encode()).hexdigest()[:12]

    def gait(number: int) -> dict[str, Array]:
        some = islice(things(files, rig.size, np.random.default_rng(0)), GAIT_THINGS)
        return {"gait": optimised_gait(palm, [each.vertices for each in some], number, rounds)}

    def rollout(seed: int) -> dict[str, Array]:
        mesh = next(things(files, rig.size, np.random.default_rng([1, seed])))
        return filmed(rig, turned(palm, gaits, mesh, seed, STEPS), seed)._asdict()

    gaits = np.array([each["gait"] for each in _kept(cache / "gaits", len(AXES), gait)])
    return Simulated(rig, [Rollout(**each) for each in _kept(cache / "rollouts", count, rollout)], gaits)
