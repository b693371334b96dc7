import os
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from objslam import Config, Masks, Slam
from objslam.__main__ import app
from objslam.lab.evaluation.scan import score_scan
from objslam.lab.simulation.scene import SceneSpec
from objslam.lab.simulation.simulator import Simulator

MM = 0.001
ROOT = Path(__file__).parents[1]


def objslam(*arguments, program=("-m", "objslam"), env=None):
    command = [sys.executable, *program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))


def command(*arguments):
    """The command line, in this process. Returns what it printed."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@cache
def views(*objects, count=1, seed=1, pose_noise=0.0, distance=0.55):
    """A simulator and its widely spaced, posed frames."""
    sweep = min(120 * (count - 1), 300)
    spec = SceneSpec(
        seed=seed,
        objects=objects,
        frames=count,
        sweep_degrees=sweep,
        distance=distance,
        miss_rate=0,
        pose_noise=pose_noise,
    )
    simulator = Simulator(spec)
    return simulator, list(simulator)


def mapped(frames, contacts=(), **settings):
    with Slam(Config(mapper_process=False, **settings)) as slam:
        for frame in frames:
            slam.process(frame)
        for contact in contacts:
            slam.add_contact(contact)
        return slam.finish()


def scored(simulator, result):
    return score_scan(simulator, result.times, result.poses, [item.world_mesh for item in result.map.objects])


def categories(simulator, result):
    """What each true object was mapped as, in the scene's order."""
    matches = scored(simulator, result).matches
    return [result.map.objects[matches[i]].category if i in matches else None for i in range(len(simulator.objects))]


def renamed(frames, names):
    """The frames with each category replaced through `names`; None takes it away."""
    return [
        replace(f, masks=Masks(f.masks.labels, {k: names[v] for k, v in f.masks.categories.items() if names[v]}))
        for f in frames
    ]


def best_iou(truth, labels):
    return max(
        ((truth & (labels == i)).sum() / (truth | (labels == i)).sum() for i in np.unique(labels) if i), default=0
    )


def at(object_map, place):
    """The object that is nearest to a point."""
    return min(object_map.objects, key=lambda item: item.distance(np.array(place, float))[0])
