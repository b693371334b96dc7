"""Calibrating a tactile sensor on presses of a ball, whose slopes are known."""

import logging
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.sources.ball_presses import BallPresses
from objslam.lab.simulation.gel import Gel
from objslam.lab.training.loop import train
from objslam.perception.touch.circles import Circle, circle_from_depth, find_circle, sphere_gaps
from objslam.perception.touch.sensor import TactileSensor
from objslam.perception.touch.shading import Background, strength
from objslam.perception.touch.slopes import row_inputs

HIDDEN, STEPS, BATCH = 24, 10_000, 1024
FEWEST, MOST, HELD_BACK = 6, 300, 5  # presses; every fifth is held back
TRUSTED = 0.96  # of a circle's radius: the rim itself is never found exactly
SKIRT = 3.3  # radii out to which the gel is drawn down by an unknown amount
QUIET = 2.2  # times the typical change of the untouched gel
PLACE_JITTER = 0.15  # so that the network learns how the light varies, and not where the balls were
log = logging.getLogger("objslam")


class Calibration(NamedTuple):
    sensor: TactileSensor
    circles: dict[Path, Circle]
    departures: dict[Path, float]  # of the presses held back, in metres


class SlopeLoss(nn.Module):
    """Each pixel is judged by itself, so the network cannot learn the shape of a ball."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(5, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 6)
        )

    def forward(self, inputs: Tensor, slopes: Tensor) -> Tensor:
        found = (self.layers(inputs).unflatten(1, (2, 3)) * inputs[:, None, :3]).sum(dim=2)
        return nn.functional.smooth_l1_loss(found, slopes, beta=0.1)


def _circles(presses: BallPresses, background: Background) -> dict[Path, Circle]:
    found = {path: presses.circles.get(path) or find_circle(background.change(x)) for path, x in presses.images.items()}
    circles, folder = {path: x for path, x in found.items() if x and x.radius > 0}, next(iter(found)).parent
    if len(circles) < FEWEST:
        raise InputError(
            f"{folder}: {len(found) - len(circles)} of {len(found)} images show no contact, and calibration needs"
            f" {FEWEST} that do; press the ball in harder, and take the background with nothing touching"
        )
    ball = presses.ball_diameter_mm / 2 * presses.px_per_mm
    wide = [path for path, circle in circles.items() if circle.radius > ball * (1 if path in presses.circles else 1.08)]
    if len(wide) > len(circles) / 4 or len(circles) - len(wide) < FEWEST:
        across = 2 * np.median([circles[path].radius for path in wide]) / presses.px_per_mm
        raise InputError(
            f"{folder}: {len(wide)} contact circles are {across:.1f} mm across, which is larger than the"
            f" {presses.ball_diameter_mm:g} mm ball; check --ball-diameter-mm and --px-per-mm"
        )
    for cause, paths in (("show no contact", found.keys() - circles.keys()), ("are larger than the ball", wide)):
        if paths:
            log.warning("Left out %d presses that %s, such as %s.", len(paths), cause, min(paths).name)
    return {path: circle for path, circle in circles.items() if path not in wide}


def _examples(change: Array, circle: Circle, ball: float, rng: Generator) -> Iterator[Array]:
    """Rows of the network's input and the slopes, from inside the circle and from well outside. `ball` is in pixels."""
    rows, columns = np.indices(change.shape[:2])
    inputs = np.array([row_inputs(change, row) for row in range(len(change))])
    distance = np.hypot(columns - circle.x, rows - circle.y)
    for region, count, pressed in (
        (distance < TRUSTED * min(circle.radius, 0.94 * ball), 3000, 1),
        (distance > SKIRT * circle.radius, 600, 0),
    ):
        if region.any():
            chances = 1 / (distance[region] + 3)  # gentle slopes are the commonest in use, and the rarest on a ball
            v, u = rng.choice(np.argwhere(region), count, p=chances / chances.sum()).T
            places, height = np.column_stack([u, v]), np.sqrt(np.maximum(ball**2 - distance[v, u, None] ** 2, 1))
            slopes = (circle[:2] - places) / height
            yield np.hstack([inputs[v, :, u], pressed * slopes])


def _trained(table: Tensor, steps: int) -> dict[str, Array]:
    def batch_at(seed: int) -> tuple[Tensor, Tensor]:
        generator = torch.Generator().manual_seed(seed)
        batch = table[torch.randint(len(table), (BATCH,), generator=generator)]
        batch[:, 3:5] += PLACE_JITTER * torch.randn(BATCH, 2, generator=generator)
        return batch[:, :5], batch[:, 5:]

    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:  # it takes seconds, so there is nothing to resume
        train(model := SlopeLoss(), batch_at, steps, 1e-2, Path(scratch, "checkpoint"), max_gradient=1)
    return {name: x.cpu().numpy() for name, x in model.layers.state_dict().items()}


def calibrate_sensor(presses: BallPresses, gel_radius: float | None = None) -> Calibration:
    """A first, rough network finds the circles that were not given again, and more exactly."""
    images = dict(list(presses.images.items())[:: math.ceil(len(presses.images) / MOST)])
    background, rng = Background(presses.background), np.random.default_rng(0)
    circles = _circles(presses._replace(images=images), background)
    changes, held_back = {path: background.change(images[path]) for path in circles}, list(circles)[2::HELD_BACK]
    # A ball on a dome indents it as a smaller ball does a plane.
    ball = presses.px_per_mm / (2 / presses.ball_diameter_mm + 0.001 / (gel_radius or np.inf))
    quiet = max(QUIET * float(np.median([np.percentile(strength(x, 3.0), 35) for x in changes.values()])), 0.008)

    def fitted(steps: int) -> TactileSensor:
        rows = [
            x for path in circles if path not in held_back for x in _examples(changes[path], circles[path], ball, rng)
        ]
        weights = _trained(torch.tensor(np.vstack(rows), dtype=torch.float32), steps)
        return TactileSensor(weights, presses.background, presses.px_per_mm, quiet, gel_radius)

    def depth(path: Path) -> Array:
        return sensor.imprint(images[path]).depth / sensor.pixel

    if found := [path for path in circles if path not in presses.circles]:
        sensor = fitted(STEPS // 4)
        circles |= {path: circle_from_depth(depth(path), changes[path], ball) for path in found}
    sensor = fitted(STEPS)
    gaps = {path: sphere_gaps(depth(path), circles[path], ball, movable=True)[0] for path in held_back}
    return Calibration(sensor, circles, {path: float(np.abs(x).mean()) * sensor.pixel for path, x in gaps.items()})


def calibrate_simulated(gel: Gel, count: int = 36, diameter_mm: float = 5.0) -> TactileSensor:
    """From its images alone, as a real one would be."""
    images = {Path(f"{index}.png"): image for index, image in enumerate(gel.ball_presses(diameter_mm / 1000, count))}
    return calibrate_sensor(BallPresses(images, {}, gel.photograph(), diameter_mm, gel.px_per_mm), gel.radius).sensor
