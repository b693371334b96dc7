"""Depth from tactile images, and what it is worth to a map."""

import argparse
import time
from pathlib import Path

import numpy as np

from objslam import Config, Contact, Slam
from objslam.io.sources.tactile import contacts_of
from objslam.lab.evaluation.scan import score_scan
from objslam.lab.simulation.finger import Finger, felt
from objslam.lab.simulation.gel import Gel
from objslam.lab.simulation.scene import SceneSpec
from objslam.lab.simulation.simulator import Simulator
from objslam.lab.training.tactile import calibrate_simulated
from objslam.perception.touch.sensor import TactileSensor

PRESSES = 20


def depth_errors(gel: Gel, sensor: TactileSensor, simulator: Simulator) -> tuple[list[float], list[float]]:
    """Of each press: the mean error in the contact, and the seconds that it took."""
    errors, seconds, rng = [], [], np.random.default_rng(0)
    for index, item in enumerate(simulator.objects):
        for press in Finger(simulator, index).anywhere(4):
            assert press.normals is not None
            truth = gel.imprint(
                item.mesh, gel.aim(item.mesh, press.points[0], press.normals[0], rng.uniform(3e-4, 1e-3))
            )
            image, start = gel.photograph(truth.depth, rng.normal(1, 0.015)), time.perf_counter()
            depth = sensor.imprint(image).depth
            seconds.append(time.perf_counter() - start)
            errors += [float(np.abs(depth - truth.depth)[truth.contact].mean())] if truth.contact.any() else []
    return errors, seconds


def chamfers(simulator: Simulator, contacts: list[Contact]) -> list[float]:
    with Slam(Config(mapper_process=False)) as slam:
        slam.process(simulator.frame(0))
        for contact in contacts:
            slam.add_contact(contact)
        result = slam.finish()
    shapes = score_scan(simulator, result.times, result.poses, [item.world_mesh for item in result.map.objects]).shapes
    return [shapes[i].chamfer if i in shapes else np.nan for i in range(len(simulator.objects))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshes", type=Path, help="with mug/ and other/; default: procedural")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102, 103, 104, 105])
    parser.add_argument("--depth-only", action="store_true")
    arguments, errors, seconds, false_alarms, maps = parser.parse_args(), list[float](), list[float](), [], []
    others = ("other",) * 4 if arguments.meshes else ("box", "tool", "toy", "fruit")
    for seed in arguments.seeds:
        sensor = calibrate_simulated(gel := Gel(seed))
        spec = SceneSpec(
            seed=seed, objects=2 * others, meshes=arguments.meshes, frames=1, distance=0.55, miss_rate=0, pose_noise=0
        )
        found = depth_errors(gel, sensor, Simulator(spec))
        errors, seconds = errors + found[0], seconds + found[1]
        false_alarms += [sensor.imprint(gel.photograph(0.0, x)).contact.any() for x in np.linspace(0.95, 1.05, 40)]
        if not arguments.depth_only:
            simulator = Simulator(spec.model_copy(update={"objects": ("mug", *others[1:])}))
            true, imaged = list[Contact](), list[Contact]()
            for index, item in enumerate(simulator.objects):
                true += (presses := Finger(simulator, index).behind(PRESSES))
                poses, images = felt(gel, item.mesh, presses)
                imaged += contacts_of(sensor, images, poses, np.eye(4))
            maps += list(zip(*(chamfers(simulator, each) for each in ([], true, imaged)), strict=True))
    print(f"Depth error, {len(errors)} presses: mean {1e6 * np.mean(errors):.0f} µm, worst {1e6 * max(errors):.0f} µm")
    print(f"A frame: {1000 * np.mean(seconds):.1f} ms. False contacts: {sum(false_alarms)} of {len(false_alarms)}")
    if maps:
        alone, with_points, with_images = 1000 * np.nanmean(maps, axis=0)
        print(f"Mean chamfer: {alone:.2f} mm; with points {with_points:.2f}; with images {with_images:.2f}")
        print(f"The images give {(alone - with_images) / (alone - with_points):.0%} of the gain")


if __name__ == "__main__":
    main()
