"""What each tactile depth model is worth to the pose of an object in the hand, on the same sequences."""

import argparse
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.common import FIRST_SEED, medians, print_header, print_row
from objslam.core.frame import Frame
from objslam.core.gel_reading import GelReading
from objslam.geometry.painted import Painted
from objslam.geometry.transforms import invert
from objslam.io.sources.gels import readings_of
from objslam.io.sources.poses import PoseLog
from objslam.io.sources.tactile import OpenFinger
from objslam.lab.evaluation.track import summary, track_error
from objslam.lab.simulation.gel import Gel
from objslam.lab.simulation.in_hand import InHand, in_hand_size
from objslam.lab.simulation.scene import SceneSpec, place_objects
from objslam.lab.training.tactile import calibrate_simulated
from objslam.perception.pose.model import Model, onboard
from objslam.perception.touch.sensor import TactileSensor
from objslam.tracking.free.tracker import ObjectTracker

KINDS, SIGMA = ("toy", "box", "fruit", "tool"), 0.0005
# Each makes a sensor for a gel. Add a line here to try another model.
MODELS: dict[str, Callable[[Gel], TactileSensor]] = {
    "calibrated with 24 presses": lambda gel: calibrate_simulated(gel, count=24),
    "calibrated with 4 presses": lambda gel: calibrate_simulated(gel, count=4),
}


def felt(scene: InHand, gel: Gel) -> dict[str, list[list[GelReading]]]:
    """For each model, each frame's readings."""
    indices, times = range(len(scene.times)), scene.times.tolist()
    films = [[gel.press(scene.item.mesh, invert(scene.poses[i]) @ tips[i]) for i in indices] for tips in scene.tips]
    found = {"none": [list[GelReading]() for _ in indices], "the true contact": [scene.readings(i) for i in indices]}
    for name, make in MODELS.items():
        sensor = make(gel)
        fingers = (
            OpenFinger(sensor, zip(times, film, strict=True), poses, np.eye(4), SIGMA, False, threading.Event())
            for film, poses in zip(films, scene.reported, strict=True)
        )
        found[name] = [list(each) for each in zip(*(list(readings_of(x.poses.name, x)) for x in fingers), strict=True)]
    return found


def scored(
    scene: InHand, frames: list[Frame], readings: list[list[GelReading]], model: Model | None
) -> dict[str, float]:
    tracker, start = ObjectTracker(model), time.process_time()
    poses = [tracker.process(*pair).T_world_object for pair in zip(frames, readings, strict=True)]
    milliseconds = 1000 * (time.process_time() - start) / len(frames)
    track, truth = (PoseLog("poses", scene.times, each) for each in (poses, scene.poses))
    error = track_error(track, truth, scene.item.mesh, same_frame=model is not None)
    return summary(error, None if model else tracker.finish().mesh, scene.item.mesh) | {"ms": milliseconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--meshes", type=Path, help="with other/; default: procedural")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--frames", type=int, default=150)
    arguments, rows = parser.parse_args(), dict[str, list[list[float]]]()
    for seed in range(FIRST_SEED, FIRST_SEED + arguments.seeds):
        kind = "other" if arguments.meshes else KINDS[seed % len(KINDS)]
        item = in_hand_size(place_objects(SceneSpec(seed=seed, objects=(kind,), meshes=arguments.meshes))[0])
        count, model = arguments.frames, onboard(Painted(item.mesh, item.colours.astype(np.float32)))
        hidden = range(3 * count // 10, 7 * count // 10)
        scene, blind = (InHand(item, count, seed, hidden=each, width=640) for each in (range(0), hidden))
        seen = [scene.frame(i) for i in range(count)]
        unseen = [blind.frame(i) if i in hidden else seen[i] for i in range(count)]
        for name, readings in felt(scene, Gel(seed)).items():
            known, built, known_blind, built_blind = (
                scored(scene, frames, readings, each) for frames in (seen, unseen) for each in (model, None)
            )
            row = [
                known["add_mm"],
                built["add_s_mm"],
                built["f_score_5mm"],
                known_blind["add_mm"],
                built_blind["add_s_mm"],
            ]
            rows.setdefault(name, []).append([*row, built["ms"]])
    print_header("touch", "mesh: ADD", "none: ADD-S", "F-score", "hidden, mesh: ADD", "hidden, none: ADD-S", "CPU ms")
    for name, found in rows.items():
        print_row(name, *medians(found))


if __name__ == "__main__":
    main()
