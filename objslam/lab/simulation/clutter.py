"""Randomised scenes for training a detector: tables, bins and shelves, with robots and people about."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from objslam.geometry.arrays import Array
from objslam.lab.simulation import actors, fixtures
from objslam.lab.simulation.catalogue import Catalogue, Part, turn_about
from objslam.lab.simulation.piles import ANYTHING, MIXES, Pile, scatter, shelve, thing

LEVEL = np.eye(3)


class Clutter(NamedTuple):
    parts: list[Part]
    sights: Array  # places worth looking at
    azimuths: tuple[float, float]  # between which it can be seen into
    elevations: tuple[float, float, float]  # likewise: the least, the likeliest and the most, in degrees
    distance: float  # the usual one to look from


def _mix(rng: Generator, *shares: float) -> str:
    return str(rng.choice(list(MIXES), p=shares))


def _places(parts: list[Part]) -> Array:
    return np.array([part.position for part in parts if part.owner == "object"] or [np.zeros(3)])


def _table(rng: Generator, catalogue: Catalogue) -> Clutter:
    style, pile = str(rng.choice(["apart", "touching", "heap"], p=[0.33, 0.3, 0.37])), Pile(np.full(2, 0.7))
    count = int(rng.choice([rng.integers(1, 5), rng.integers(4, 12), rng.integers(9, 24)], p=[0.1, 0.35, 0.55]))
    spread = np.full(2, np.sqrt(count) * (rng.uniform(0.022, 0.04) if style == "heap" else 0.06))
    scatter(rng, catalogue, pile, count, style, _mix(rng, 0.35, 0.17, 0.2, 0.2, 0.08), spread)
    return Clutter(pile.parts, _places(pile.parts), (0, 2 * np.pi), (3, 42, 89), 0.68)


def _bins(rng: Generator, catalogue: Catalogue) -> Clutter:
    half, height = np.array([rng.uniform(0.15, 0.3), rng.uniform(0.12, 0.2)]), rng.uniform(0.08, 0.28)
    pile, walls = Pile(half, height + 0.15), fixtures.open_bin(rng, catalogue, half, height)
    count = int(rng.choice([rng.integers(0, 6), rng.integers(7, 28)], p=[0.12, 0.88]))
    scatter(rng, catalogue, pile, count, "heap", _mix(rng, 0.35, 0.1, 0.05, 0.05, 0.45), half * rng.uniform(0.3, 0.7))
    parts = pile.parts + walls
    if rng.random() < 0.5:  # beside it, another bin or loose things
        beside = Pile(half)
        scatter(rng, catalogue, beside, int(rng.integers(0, 5)), "touching", "anything", half / 2)
        shift = np.array([0, 2.7 * half[1] + 0.03, 0])
        parts += [part.moved(LEVEL, shift) for part in beside.parts + walls * int(rng.integers(2))]
    return Clutter(parts, _places(pile.parts), (0, 2 * np.pi), (30, 75, 89.5), 0.62)


def _shelves(rng: Generator, catalogue: Catalogue) -> Clutter:
    half, height = (
        np.array([rng.choice([rng.uniform(0.12, 0.2), rng.uniform(0.2, 0.45)]), rng.uniform(0.1, 0.22)]),
        rng.uniform(0.2, 0.42),
    )
    parts, floors = fixtures.shelf(
        rng, half, height, int(rng.integers(1, 4 if half[0] < 0.2 else 2)), int(rng.integers(1, 4))
    )
    mix, sights = _mix(rng, 0.3, 0.15, 0.15, 0.0, 0.4), np.zeros((1, 3))
    for index, chosen in enumerate(rng.permutation(len(floors))[:4]):
        pile = Pile(half, height)
        shelve(rng, catalogue, pile, half, height, int(rng.integers(3 * (index == 0), 4 + 26 * half[0])), mix)
        parts += (placed := [part.moved(LEVEL, floors[chosen]) for part in pile.parts])
        sights = _places(placed) if index == 0 else sights
    return Clutter(parts, sights, (-np.pi / 2 - 0.6, -np.pi / 2 + 0.6), (-12, 10, 42), 0.45 + half[0] / 2)


def _visitors(rng: Generator, catalogue: Catalogue, sights: Array, reach: float) -> tuple[list[Part], list[Array]]:
    """A robot's base and people further out than `reach`, a hand or a gripper among the objects, and where they are."""
    parts, places = list[Part](), list[Array]()
    for make, chance, beyond, height in ((actors.arm, 0.4, 0.3, 0.12), (actors.person, 0.22, 1.2, 0.35)):
        if rng.random() < chance:
            facing = turn_about(2, rng.uniform(0, 6.3))
            base = -facing[:, 0] * (reach + rng.uniform(0.4, 1) * beyond * rng.uniform(0.6, 1))
            facing = facing @ turn_about(2, rng.normal(0, 0.6))
            parts += [part.moved(facing, base) for part in make(rng)]
            places += [base + height * actors.UP] * (4 if make is actors.arm else 1)  # a wrist often sees its own base
    if rng.random() < 0.25:
        held = thing(rng, catalogue.draw(rng, ANYTHING, 1)[0], LEVEL)
        gap = float(min((held.model.size * held.scale)[:2].min(), 0.09))
        make_holder, steepest = (actors.hand, 1.0) if rng.random() < 0.55 else (actors.gripper, 1.57)
        holder = make_holder(rng, gap)
        if rng.random() < 0.6:
            holder.append(held._replace(position=actors.UP * (0.03 - held.model.size[2] * held.scale[2] / 2)))
        places.append(sights[rng.integers(len(sights))] + [*rng.normal(0, 0.08, 2), rng.uniform(0.08, 0.25)])
        parts += actors.reaching(holder, rng, places[-1], steepest)
    return parts, places


def make_clutter(rng: Generator, catalogue: Catalogue) -> Clutter:
    layout = (_table, _bins, _shelves)[rng.choice(3, p=[0.54, 0.28, 0.18])]
    scene = layout(rng, catalogue)
    plan = np.vstack([np.zeros((1, 3))] + [part.placed(part.model.samples[::25]) for part in scene.parts])[:, :2]
    visitors, places = _visitors(rng, catalogue, scene.sights, float(np.linalg.norm(plan, axis=1).max()))
    plan = np.vstack([plan] + [part.position[:2] for part in visitors[:1] if part.owner == "robot"])
    top = {_table: -0.0003, _bins: -0.004, _shelves: -0.03}[layout]
    around = fixtures.room(rng, catalogue, plan.min(axis=0), plan.max(axis=0), top, 0.4)
    if rng.random() < 0.12:
        around += actors.cable(rng, np.append(rng.normal(0, 0.25, 2), top + 0.003), "background", 0)
    sights = np.vstack([scene.sights, *places * (1 + len(scene.sights) // 4)])
    return scene._replace(parts=scene.parts + visitors + around, sights=sights)
