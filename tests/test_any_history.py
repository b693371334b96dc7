"""Random histories of changes, bad masks, picks and presses. Whatever happens, the map stays consistent."""

from dataclasses import replace

import numpy as np
import pytest

from objslam import Config, Contact, Masks, Run, Slam
from objslam.lab.simulation.stage import Stage, around, block, can

CONFIG = Config(mapper_process=False, code_only=True, mapper_delay=0, detection_interval=0.05)


def something(rng):
    place, colour, size = (*rng.uniform(-0.09, 0.09, 2), 0), rng.uniform(30, 230, 3), rng.uniform(0.03, 0.09, 3)
    return can(size[0] / 2, size[2], place, colour) if rng.random() < 0.5 else block(size, place, colour)


def spoilt(frame, rng):
    labels, depth, one = frame.masks.labels.astype(int), frame.depth, rng.integers(1, 4)
    match rng.integers(8):
        case 0:
            labels = np.where(labels == one, one + 1, labels)
        case 1:
            labels = np.where((labels == one) & (np.arange(labels.shape[1]) > labels.shape[1] / 2), 9, labels)
        case 2:
            labels = labels * (labels != one)
        case 3:
            depth = depth * (labels != one)
    scores = dict.fromkeys(np.unique(labels)[1:].tolist(), 0.8)
    found = Masks(labels, {}, scores, np.zeros(labels.shape, bool)) if rng.random() < 0.5 else Masks(labels)
    return replace(frame, depth=depth, masks=found)


def live_through(slam, stage, rng, steps):
    things, held, degrees = [something(rng) for _ in range(3)], None, 0
    for _ in range(steps):
        slam.process(spoilt(stage.shoot(things, around(degrees)), rng))
        slam.wait()
        items = slam.map.objects
        match rng.integers(7):
            case 0 | 1:
                things[rng.integers(3)] = something(rng)
            case 2 if held:
                held = slam.release(held)
            case 2 if items:
                slam.attach(held := items[rng.integers(len(items))].id)
            case 3:
                slam.add_contact(Contact(0.0, things[0].mesh.vertices[:1]))
            case _:
                degrees += rng.choice([0, 3, 40])


@pytest.mark.parametrize("seed", range(3))
def test_the_map_stays_consistent(seed, tmp_path):
    rng, stage, saved, present = np.random.default_rng(seed), Stage(width=212), None, set()
    for folder in (tmp_path / "first", tmp_path / "resumed"):
        with Slam(CONFIG, saved) as slam:
            live_through(slam, stage, rng, 12)
            slam.finish().save(folder)
        saved = Run.load(folder)
        for kind, number, *_ in saved.events:
            present = present - {number} if kind == "removed" else present | {number}
        assert {item.id for item in saved.map.objects} == present
        for item in saved.map.objects:
            assert {*item.rests_on, *item.carries} <= present | {0} and np.isfinite(item.world_mesh.vertices).all()
