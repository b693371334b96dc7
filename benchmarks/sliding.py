"""Localisation by sliding, from simulated images and noisy poses, on objects that stay or give way."""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from benchmarks.common import FIRST_SEED, MM, medians, print_header, print_row
from objslam.core.mesh_files import mesh_files, read_mesh
from objslam.geometry.exterior import exterior
from objslam.geometry.meshing import unit
from objslam.geometry.painted import PLAIN, Painted
from objslam.geometry.transforms import apply, exp, invert, rigid
from objslam.lab.simulation.gel import Gel
from objslam.lab.simulation.things import make_thing
from objslam.lab.training.tactile import calibrate_simulated
from objslam.perception.pose.model import onboard
from objslam.tracking.sliding import Locator

RATE, SPEED, SETTLED = 30, 0.025, 0.004
POSE_NOISE = np.repeat([np.radians(0.03), 0.0002], 3)


def slide(painted: Painted, seed: int, frames: int, nudged: bool) -> tuple[float, float, float, float]:
    """The last distance to the true surface, the seconds until it stays small, sure but wrong frames, and CPU ms."""
    gel, rng, surface = Gel(seed), np.random.default_rng(seed), exterior(painted)[0]
    sensor, locator, tree = calibrate_simulated(gel), Locator(onboard(painted)), KDTree(surface.points)
    start = (surface.points @ rng.normal(size=3)).argmax()
    T_first = gel.aim(painted.mesh, surface.points[start], surface.normals[start], 0.0009)
    T_start, probes = (
        rigid(Rotation.random(rng=rng).as_matrix(), rng.normal(0, 0.2, 3)),
        rng.permutation(surface.points)[:300],
    )
    nudge = nudged * np.r_[np.radians(8) * unit(rng.normal(size=3)), 0.01 * unit(rng.normal(size=3))]
    bias, errors, sure, seconds = exp(1.5 * rng.normal(size=6) * POSE_NOISE), [], [], 0.0
    for index, T_object_sensor in enumerate(gel.wander(painted.mesh, T_first, SPEED / RATE, frames)):
        T_world_object = T_start @ exp(nudge * np.clip((index - frames / 2) / 15, 0, 1))
        T = T_world_object @ T_object_sensor @ bias @ exp(rng.normal(size=6) * POSE_NOISE)
        image, before = gel.press(painted.mesh, T_object_sensor), time.process_time()
        location = locator.add(sensor, sensor.imprint(image), T)
        seconds += time.process_time() - before
        if location:
            moved = apply(invert(T_world_object) @ location.T_world_object, probes)
            near = tree.query(moved)[1]
            gaps = moved - surface.points[near]
            along = np.abs((gaps * surface.normals[near]).sum(axis=1))
            errors.append(np.maximum(along, np.linalg.norm(gaps, axis=1) - 0.002).mean())
            sure.append(location.settled)
    wrong = np.array(errors) > SETTLED
    return MM * errors[-1], max(np.flatnonzero(wrong), default=0) / RATE, sum(wrong & sure), MM * seconds / frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshes", type=Path, help="a folder of them; default: procedural toys")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--frames", type=int, default=400)
    arguments = parser.parse_args()
    print_header("slide", "final ADD-S, mm", "settled after, s", "frames sure but wrong", "CPU ms a frame")
    for nudged in (False, True):
        rows = []
        for seed in range(FIRST_SEED, FIRST_SEED + arguments.seeds):
            if arguments.meshes:
                painted = read_mesh((files := mesh_files(arguments.meshes))[7 * seed % len(files)])
            else:
                mesh = make_thing(np.random.default_rng(seed), "toy", 100_000).mesh
                painted = Painted(mesh, np.full(mesh.vertices.shape, PLAIN, np.float32))
            rows.append(slide(painted, seed, arguments.frames, nudged))
        print_row("nudged" if nudged else "at rest", *medians(rows))


if __name__ == "__main__":
    main()
