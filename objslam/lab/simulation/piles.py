"""Objects put down on a level: apart, touching, in rows, stacked, nested or heaped."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array
from objslam.lab.simulation.catalogue import VESSELS, Catalogue, Model, Part, turn_about

CELL, GRID, HIGHEST = 0.008, 200, 0.22
ANYTHING: dict[str, float] = {"mug": 9, "cup": 3, "bowl": 8, "bottle": 8, "can": 8, "box": 14, "book": 5, "tray": 2}
ANYTHING |= {"fruit": 3, "tool": 3, "toy": 2, "bag": 4, "cloth": 2, "blister": 2, "pen": 2}
ANYTHING |= {"file": 20, "scan": 12, "slender": 5}
MIXES = {
    "anything": ANYTHING,
    "crockery": ANYTHING | {"mug": 70, "bowl": 50, "bottle": 40, "can": 40, "cup": 10},
    "boxes": ANYTHING | {"box": 140, "book": 40, "can": 40},
    "desk": ANYTHING | {"pen": 30, "slender": 45, "book": 25},
    "parcels": ANYTHING | {"box": 50, "book": 20, "bag": 45, "blister": 25, "cloth": 12, "bottle": 15},
}
FLAT, QUARTER = ("book", "bag", "blister"), np.pi / 2


def _stance(rng: Generator, model: Model, tumbled: float) -> Array:
    """`tumbled` is the chance that something with a right way up is not that way up."""
    thinnest = (turn_about(1, QUARTER), turn_about(0, QUARTER), np.eye(3))
    flip = turn_about(0, np.pi * rng.integers(2))
    if model.kind == "box":
        return thinnest[rng.integers(3)]
    if model.kind in ("fruit", "toy"):
        return Rotation.random(rng=rng).as_matrix()
    if model.kind in ("pen", "slender") or (model.size[2] > 3.5 * model.size[:2].min() and model.category == "other"):
        return flip @ thinnest[model.size.argmin()]
    if rng.random() > tumbled:
        return np.eye(3)
    if model.category != "other":
        return thinnest[1] @ turn_about(2, rng.uniform(0, 6.3)) if rng.random() < 0.65 else turn_about(0, np.pi)
    return flip @ thinnest[model.size.argmin() if rng.random() < 0.7 else rng.integers(3)]


def thing(rng: Generator, model: Model, rotation: Array) -> Part:
    """At the origin, in some size."""
    scale = rng.uniform(0.85, 1.25) * np.array([1, 1, rng.uniform(0.85, 1.15)])
    if model.kind in ("can", "cup") and rng.random() < 0.15:
        scale *= np.array([1.5, 1.5, 1.7]) if rng.random() < 0.6 else np.array([2, 2, 0.7])
    elif model.kind not in (*VESSELS, "pen") and rng.random() < 0.2:
        scale *= max(rng.uniform(0.5, 0.85), 0.04 / model.size.max())
    return Part(model, scale, rotation, np.zeros(3), "object", model.kind)


class Pile:
    """Drops things onto a height map, between walls at `half` each side of the origin."""

    def __init__(self, half: Array, ceiling: float = np.inf) -> None:
        self.parts: list[Part] = []
        self._heights, self._half, self._ceiling = np.zeros((GRID, GRID)), half, ceiling

    def _cells(self, points: Array) -> tuple[Array, Array]:
        x, y = (points[:, :2] / CELL + GRID / 2).astype(int).clip(0, GRID - 1).T
        return x, y

    def under(self, points: Array) -> Array:
        return self._heights[self._cells(points)]

    def is_clear(self, points: Array) -> bool:
        return not self.under(points).any()

    def within(self, points: Array, shift: Array) -> Array:
        """The nearest level shift that keeps the points between the walls, if any does."""
        low, high = -self._half - points[:, :2].min(axis=0), self._half - points[:, :2].max(axis=0)
        return np.append(shift[:2].clip(low, high), 0)

    def lean(self, points: Array) -> Array:
        """The tilt at which something would lie on what is under it."""
        xy = points[:, :2] - points[:, :2].mean(axis=0)
        slope = np.linalg.solve(xy.T @ xy + 1e-2 * np.eye(2), xy.T @ self.under(points)).clip(-0.9, 0.9)
        return Rotation.from_rotvec([np.arctan(slope[1]), -np.arctan(slope[0]), 0]).as_matrix()

    def drop(self, part: Part, height: float | None = None) -> bool:
        """Push it clear of the walls and let it fall, or leave it at `height`. Says whether there was room."""
        points = part.placed(part.model.samples)
        if (np.ptp(points[:, :2], axis=0) > 2 * self._half).any():
            return False
        shift = self.within(points, np.zeros(3))
        gaps = self.under(points + shift) - points[:, 2]
        sunk = 60 if part.model.kind in ("bag", "cloth") else 15  # samples, which stands in for settling
        shift[2] = max(np.partition(gaps, -sunk)[-sunk], -points[:, 2].min()) if height is None else height
        points += shift
        if points[:, 2].min() > HIGHEST or points[:, 2].max() > self._ceiling:
            return False
        np.maximum.at(self._heights, self._cells(points), points[:, 2])
        self.parts.append(part._replace(position=part.position + shift))
        return True


def _repeat(rng: Generator, pile: Pile) -> None:
    """More of the last one: nested in it, stacked on it, or in a row with it."""
    last = pile.parts[-1]
    extent = np.abs(last.rotation) @ (last.model.size * last.scale)
    nests = last.model.kind in ("bowl", "cup", "tray") and abs(last.rotation[2, 2]) > 0.95
    level = [axis for axis in range(3) if abs(last.rotation[2, axis]) < 0.3]
    along = min(level, key=lambda axis: last.model.size[axis]) if level and rng.random() < 0.6 else None
    for _ in range(rng.integers(1, 4)):
        last = pile.parts[-1]
        spot = last.position * [1, 1, 0]
        if nests:
            inner = last._replace(position=spot, scale=last.scale * rng.uniform(0.8, 1))
            pile.drop(inner, last.position[2] + rng.uniform(0.15, 0.3) * extent[2])
        elif along is None:
            askew = turn_about(2, rng.normal(0, 0.15)) @ last.rotation
            pile.drop(last._replace(position=spot + rng.normal(0, 0.008, 3), rotation=askew))
        else:
            pitch = (last.model.size * last.scale)[along] + rng.uniform(0.001, 0.01)
            beside = spot + pitch * last.rotation[:, along] + rng.normal(0, 0.003, 3)
            pile.drop(last._replace(position=beside * [1, 1, 0]), last.position[2])


def scatter(rng: Generator, catalogue: Catalogue, pile: Pile, count: int, style: str, mix: str, spread: Array) -> None:
    """`style` is "apart", "touching" or "heap"."""
    models, yaw, spot = catalogue.draw(rng, MIXES[mix], count), 0.0, np.zeros(3)
    tumbled = {"apart": 0.1, "touching": 0.3, "heap": 0.6}[style]
    for model in sorted(models, key=lambda m: -np.sort(m.size)[1:].prod() * rng.uniform(0.15, 1)):
        yaw = yaw + rng.normal(0, 0.08) if rng.random() < 0.3 else rng.uniform(0, 6.3)
        part = thing(rng, model, turn_about(2, yaw) @ _stance(rng, model, tumbled))
        points, stacked = part.placed(model.samples[::5]), style != "apart" and rng.random() < 0.15
        # Things slide off a heap's top, so the lowest of a few places is taken.
        spots = rng.normal(0, np.append(spread, 0), (3 if style == "heap" else 1, 3)).clip(-0.45, 0.45)
        spots = np.array(
            [pile.within(points, each) for each in ([spot + rng.normal(0, 0.015, 3)] if stacked else spots)]
        )
        spot = spots[np.argmin([pile.under(points + each).max() for each in spots])]
        heading = turn_about(2, rng.uniform(0, 6.3))[:, 0]
        if not stacked and (style != "heap" or rng.random() < 0.1):
            spot *= 0.4 if style == "touching" else 1
            for _ in range(45):  # slide outwards until clear of the others
                if pile.is_clear(points + spot):
                    break
                spot += (0.01 if style == "touching" else 0.025) * heading
        elif not stacked and rng.random() < 0.85:
            jolt = Rotation.from_rotvec(rng.normal(0, 0.2, 3) * (not pile.is_clear(points + spot))).as_matrix()
            part = part._replace(rotation=jolt @ pile.lean(points + spot) @ part.rotation)
        if pile.drop(part._replace(position=spot.copy())) and rng.random() < 0.07:
            _repeat(rng, pile)


def shelve(rng: Generator, catalogue: Catalogue, pile: Pile, half: Array, height: float, count: int, mix: str) -> None:
    """Things side by side along x, mostly square to the shelf. Flat ones stand on edge, and lean on its walls."""
    for model in sorted(catalogue.draw(rng, MIXES[mix], count), key=lambda model: model.kind not in FLAT):
        spot = np.append(rng.uniform(-half, half), 0)
        square = rng.random() < 0.6
        yaw = QUARTER * rng.integers(4) + rng.normal(0, 0.12) if square else rng.uniform(0, 6.3)
        rotation = turn_about(2, yaw) @ _stance(rng, model, 0.25)
        if model.kind in FLAT and rng.random() < 0.7:
            side, tilt = rng.choice([-1, 1]), rng.choice([0, rng.uniform(0.05, 0.45)], p=[0.3, 0.7])
            rotation = turn_about(1, side * (tilt - QUARTER)) @ turn_about(2, QUARTER * rng.integers(4))
            if rng.random() < 0.3:
                rotation, spot[1] = turn_about(2, side * QUARTER) @ rotation, half[1]
            elif tilt:
                spot[0] = side * half[0]
        part = thing(rng, model, rotation)
        room = np.array([1.1 * half[0], 1.8 * half[1], 0.9 * height]) / np.ptp(part.placed(model.samples), axis=0)
        part = part._replace(scale=part.scale * min(room.min(), 1))
        points = part.placed(model.samples[::5])
        for _ in range(4):
            if not pile.is_clear(points + spot):
                spot = np.append(rng.uniform(-half, half), 0)
        if pile.drop(part._replace(position=spot)) and rng.random() < 0.15:
            _repeat(rng, pile)
