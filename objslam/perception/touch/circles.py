"""Where a ball touches the gel, from its shading alone."""

from typing import NamedTuple

import cv2
import numpy as np

from objslam.geometry.arrays import Array
from objslam.perception.touch.shading import strength

MIN_CONTRAST, MIN_STRENGTH = 4.0, 0.03  # of the strongest change: against the typical one, and by itself
MIN_RADIUS = 5


class Circle(NamedTuple):
    x: float
    y: float
    radius: float


def _level_point(change: Array, centre: Array, radius: float) -> Array:
    """Near its bottom a ball's slopes, and so its colours, vary linearly. This is where they vanish."""
    rows, columns = np.indices(change.shape[:2]).astype(float)
    near: Array = np.hypot(columns - centre[0], rows - centre[1]) < radius
    places = np.column_stack([columns[near] - centre[0], rows[near] - centre[1], np.ones(near.sum())])
    ramp = np.linalg.lstsq(places, change[near])[0]
    step = np.linalg.lstsq(ramp[:2].T, -ramp[2])[0]
    return (centre + step * min(1, 0.5 * radius / (np.linalg.norm(step) + 1e-9))).clip(
        0, np.array(change.shape[1::-1]) - 1
    )


def _rim(size: Array, centre: Array, reach: float) -> float:
    """The gel is steepest where it leaves the ball, and the change falls off from there."""
    polar = cv2.warpPolar(size + 1, (int(reach), 72), centre.tolist(), int(reach), cv2.WARP_FILL_OUTLIERS)
    profile = np.ma.median(np.ma.masked_less(polar, 1), axis=0).filled(1) - 1
    peak = int(profile.argmax())
    return float(peak + np.argmax(np.append(profile[peak:], 0) < 0.95 * profile[peak]))


def find_circle(change: Array) -> Circle | None:
    """None if nothing touches."""
    size = strength(change, 2.0)
    if (top := np.percentile(size, 99.7)) < max(MIN_CONTRAST * np.percentile(size, 25), MIN_STRENGTH):
        return None
    blob = cv2.morphologyEx((size > 0.5 * top).view(np.uint8), cv2.MORPH_CLOSE, np.ones((15, 15), np.uint8))
    _, _, stats, middles = cv2.connectedComponentsWithStats(blob)
    largest = stats[1:, cv2.CC_STAT_AREA].argmax() + 1
    centre, reach = middles[largest], max(float(stats[largest, 2:4].max()), 4 * MIN_RADIUS)
    radius = 0.3 * reach
    for _ in range(5):
        centre = _level_point(change, centre, max(0.7 * radius, MIN_RADIUS))
        radius = _rim(size, centre, reach)
    return Circle(float(centre[0]), float(centre[1]), radius) if radius > MIN_RADIUS else None


def sphere_gaps(depth: Array, circle: Circle, ball: float, movable: bool) -> tuple[Array, Circle]:
    """How far the depth inside the circle is from a sphere of radius `ball` at its best height. All is in pixels.

    A movable sphere is shifted sideways to fit too, and takes the circle with it.
    """
    (rows, columns), centre = np.indices(depth.shape).astype(float), np.array(circle[:2])
    for _ in range(1 + 5 * movable):
        inside: Array = np.hypot(columns - centre[0], rows - centre[1]) < min(circle.radius, 0.98 * ball)
        offsets = np.column_stack([columns[inside], rows[inside]]) - centre
        height = np.sqrt(ball**2 - (offsets**2).sum(axis=1))
        by_shift = np.column_stack([np.ones(len(height)), offsets / height[:, None]])[:, : 1 + 2 * movable]
        step = np.linalg.lstsq(by_shift, depth[inside] - height)[0]
        centre = centre + np.append(step[1:], [0, 0])[:2].clip(-ball / 30, ball / 30)
    return depth[inside] - height - by_shift @ step, Circle(float(centre[0]), float(centre[1]), circle.radius)


def circle_from_depth(depth: Array, change: Array, ball: float) -> Circle:
    """Shadows mislead `find_circle`, but hardly move the deepest place."""
    row, column = np.unravel_index(cv2.GaussianBlur(depth, (0, 0), ball / 6).argmax(), depth.shape)
    size, circle = strength(change, 2.0), Circle(float(column), float(row), 0.0)
    for _ in range(2):
        radius = max(_rim(size, np.array(circle[:2]), 1.5 * ball), MIN_RADIUS)
        circle = sphere_gaps(depth, circle._replace(radius=0.7 * radius), ball, True)[1]._replace(radius=radius)
    return circle
