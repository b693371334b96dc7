"""Conditioning the depth network on presses of a ball, whose slopes are known, and checking what comes of it."""

import logging
import math
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.perception.layers import shipped
from objslam.perception.touch.circles import Circle, circle_of, fit_sphere, rim_of
from objslam.perception.touch.depth_network import UNIT, level_of
from objslam.perception.touch.lighting import Lighting, lighting_of, response_of
from objslam.perception.touch.refinement import Sums, solved, sums_of
from objslam.perception.touch.sensor import TactileSensor
from objslam.perception.touch.shading import BLOCK

FEWEST, MOST, ROUNDS, FOLDS = 4, 48, 3, 8
TRUSTED, STEEPEST = 0.88, 0.85  # of a circle's radius, since the rim is never found exactly; and of the ball's
WIDEST = 1.4  # of a circle that was found, in radii of the ball
SHARES = 0.8, 1.25  # of the ball's height, between which a press counts as well measured
FAINT = 0.45  # of the gel's best response to a tilt
THIRDS = ("upper", "middle", "lower"), ("left", "central", "right")
log = logging.getLogger("objslam")


class BallPresses(NamedTuple):
    images: dict[Path, Array]
    circles: dict[Path, Circle]  # those that were given
    background: Array
    ball_diameter_mm: float
    px_per_mm: float


class Check(NamedTuple):
    """Of one press, as a calibration without it reads it."""

    circle: Circle
    depth: Array
    departure: float  # from the ball's sphere, in metres
    share: float  # of the ball's height


class Calibration(NamedTuple):
    sensor: TactileSensor
    checks: dict[Path, Check]

    @property
    def departure(self) -> float:
        return float(np.mean([each.departure for each in self.checks.values()]))

    def weaknesses(self) -> list[str]:
        """A sentence for each third of the gel whose presses come out wrong, or that is dim, or was never pressed."""
        assert isinstance(self.sensor.optics, Lighting)
        layers, small = shipped("touch_depth"), self.sensor.background.small
        level = level_of(layers, small, (small.shape[0] // BLOCK, small.shape[1] // BLOCK))
        least = np.linalg.svdvals(response_of(layers, self.sensor.optics, level).linear)[:, 1].reshape(level.shape[:2])
        found = []
        for axis, names in enumerate(THIRDS):
            responses = [float(np.median(each)) for each in np.array_split(least, 3, axis)]
            for index, name in enumerate(names):
                side = self.sensor.untouched.shape[axis] / 3
                offsets = [(abs(x.circle[1 - axis] - (index + 0.5) * side), x) for x in self.checks.values()]
                shares = [x.share for offset, x in offsets if offset <= side / 2]
                if shares and not SHARES[0] < (share := float(np.median(shares))) < SHARES[1]:
                    found.append(f"In the {name} third the ball comes out {share:.0%} as deep as it is")
                elif responses[index] < FAINT * max(responses):
                    found.append(
                        f"The {name} third shows slopes {responses[index] / max(responses):.0%} as clearly as the best"
                    )
                elif all(offset > side / 2 + x.circle.radius / 2 for offset, x in offsets):
                    found.append(f"The {name} third has no press")
        return found


def _touching(circles: dict[Path, Circle | None]) -> dict[Path, Circle]:
    found, folder = {path: x for path, x in circles.items() if x and x.radius > 0}, next(iter(circles)).parent
    if len(circles) < FEWEST:
        raise InputError(f"{folder}: holds {len(circles)} presses, and calibration needs {FEWEST}; add some")
    if len(found) < FEWEST:
        raise InputError(
            f"{folder}: {len(circles) - len(found)} of {len(circles)} images show no contact, and calibration needs"
            f" {FEWEST} that do; press the ball in harder, and take the background with nothing touching"
        )
    if blank := circles.keys() - found.keys():
        log.warning("Left out %d presses that show no contact, such as %s.", len(blank), min(blank).name)
    return found


def _narrow(circles: dict[Path, Circle], presses: BallPresses, widest: float) -> dict[Path, Circle]:
    """Those within that many of the ball's radii."""
    wide = [path for path, x in circles.items() if x.radius > widest * presses.ball_diameter_mm / 2 * presses.px_per_mm]
    if len(wide) > len(circles) / 4 or (wide and len(circles) - len(wide) < FEWEST):
        across = 2 * np.median([circles[path].radius for path in wide]) / presses.px_per_mm
        raise InputError(
            f"{wide[0].parent}: {len(wide)} contact circles are {across:.1f} mm across, which is larger than the"
            f" {presses.ball_diameter_mm:g} mm ball; check --ball-diameter-mm and --px-per-mm"
        )
    if wide:
        log.warning("Left out %d presses that are larger than the ball, such as %s.", len(wide), min(wide).name)
    return {path: circle for path, circle in circles.items() if path not in wide}


def _labels(sensor: TactileSensor, circle: Circle, ball: float) -> tuple[Array, Array, Array]:
    """At half the network's size: the ball's slopes, weights where they hold, and weights well outside its circle."""
    size = [side // 2 for side in sensor.background.small.shape[:2]]
    x, y = np.meshgrid(*((np.arange(size[k]) + 0.5) * sensor.untouched.shape[k] / size[k] - 0.5 for k in (1, 0)))
    offsets = np.dstack([x - circle.x, y - circle.y])
    distance = np.linalg.norm(offsets, axis=2, keepdims=True)
    slopes = -offsets / np.sqrt(np.maximum(ball**2 - distance**2, 1))
    # Gentle slopes are the commonest in use, and the rarest on a ball.
    inside = (distance < min(TRUSTED * circle.radius, STEEPEST * ball)) / (distance / ball + 0.15)
    return slopes, inside, (distance > 1.3 * circle.radius) / (distance + 1) ** 3


def _lighting(sensor: TactileSensor, change: Array, slopes: Array, inside: Array) -> Lighting:
    layers = shipped("touch_depth")
    level = level_of(layers, sensor.background.small, slopes.shape[:2])
    return lighting_of(layers, layers.pooled(change / UNIT, 2), level, slopes, inside)


def _summed[Parts: (Lighting, Sums)](parts: dict[Path, Parts], without: Collection[Path] = ()) -> Parts:
    kept = [each for path, each in parts.items() if path not in without]
    return type(kept[0])(*(np.sum(each, axis=0, dtype=np.float32) for each in zip(*kept, strict=True)))


def calibrate_sensor(presses: BallPresses, gel_radius: float | None = None) -> Calibration:
    """The circles come first from the background alone, and then from each better calibration."""
    images = dict(list(presses.images.items())[:: math.ceil(len(presses.images) / MOST)])
    blank = TactileSensor(presses.background, presses.px_per_mm, gel_radius)
    changes = {path: blank.background.change(image) for path, image in images.items()}
    given = _narrow(presses.circles, presses, 1.0)
    circles = _touching(
        {path: given.get(path) or circle_of(x, blank.imprint(images[path], x).contact) for path, x in changes.items()}
    )
    # A ball on a dome indents it as a smaller ball does a plane.
    ball = presses.px_per_mm / (2 / presses.ball_diameter_mm + 0.001 / (gel_radius or np.inf))

    def check(sensor: TactileSensor, path: Path) -> Check:
        imprint = sensor.imprint(images[path], changes[path])
        depth = imprint.depth / sensor.pixel
        x, y, _ = fit_sphere(depth, circles[path]._replace(radius=0.8 * circles[path].radius), ball).circle
        fit = fit_sphere(
            depth,
            rim_of(depth, x, y, max(1.1 * ball, 1.2 * circles[path].radius)) if depth.any() else circles[path],
            ball,
        )
        return Check(fit.circle, imprint.depth, float(np.abs(fit.gaps).mean()) * sensor.pixel, fit.share)

    def calibrated(without: Collection[Path] = ()) -> TactileSensor:
        refinement = solved(_summed(sums, without), len(sums) - len(without))
        return replace(blank, optics=_summed(lightings, without), refinement=refinement)

    for left in reversed(range(ROUNDS)):
        labels = {path: _labels(blank, circle, ball) for path, circle in circles.items()}
        lightings = {path: _lighting(blank, changes[path], *each[:2]) for path, each in labels.items()}
        plain = replace(blank, optics=_summed(lightings))
        reliefs = ((path, plain.relief(changes[path])) for path in circles)
        sums = {path: sums_of(x.tilts, np.dstack(x.slopes), *labels[path]) for path, x in reliefs}
        sensor = calibrated()
        if left:
            circles = {path: check(sensor, path).circle for path in circles}
            circles = _narrow(circles, presses, WIDEST) if left == 1 else circles
    folds = [(paths, calibrated(paths)) for k in range(FOLDS) if (paths := list(circles)[k::FOLDS])]
    return Calibration(sensor, {path: check(other, path) for held, other in folds for path in held})
