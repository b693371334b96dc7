"""What objects are in, on and among: bins, shelves, tables and rooms."""

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from objslam.geometry.arrays import Array
from objslam.lab.simulation.catalogue import CUBE, TUBE, Catalogue, Part, turn_about
from objslam.lab.simulation.piles import ANYTHING


def block(size: ArrayLike, centre: ArrayLike, owner: str, look: str, yaw: float = 0.0) -> Part:
    return Part(CUBE, np.array(size, float), turn_about(2, yaw), np.array(centre, float), owner, look)


def open_bin(rng: Generator, catalogue: Catalogue, half: Array, height: float) -> list[Part]:
    """A moulded tote, a carton with its flaps out, or a crate of boards or slats. Its floor is at z = 0."""
    style, wall = rng.choice(["tote", "carton", "boards", "slats"], p=[0.5, 0.2, 0.22, 0.08]), rng.uniform(0.003, 0.02)
    if style == "tote":
        model = catalogue.totes[rng.integers(len(catalogue.totes))]
        return [
            Part(model, np.append(2.08 * half, height), np.eye(3), np.array([0, 0, height / 2]), "container", "tote")
        ]
    look, wall = ("carton", 0.004) if style == "carton" else (str(rng.choice(["tote", "surface"])), wall)
    parts = [block([*2 * half, 0.002], [0, 0, -0.001], "container", look)]
    for side in range(4):
        out, along = half[side % 2], 2 * (half[1 - side % 2] + wall)
        levels = np.arange(0.015, height, 0.05) if style == "slats" else [height / 2]
        thick = 0.03 if style == "slats" else height
        pieces = [block([wall, along, thick], [out + wall / 2, 0, z], "container", look) for z in levels]
        if style == "carton" and rng.random() < 0.7:
            flap = block([wall, along, half.min()], [0, 0, half.min() / 2], "container", look)
            pieces.append(flap.moved(turn_about(1, rng.uniform(0.2, 2.4)), np.array([out, 0, height])))
        parts += [piece.moved(turn_about(2, side * np.pi / 2), np.zeros(3)) for piece in pieces]
    return parts


def shelf(rng: Generator, half: Array, height: float, bays: int, levels: int) -> tuple[list[Part], list[Array]]:
    """A rack that opens towards -y, and the middle of each bay's floor."""
    board, look = rng.uniform(0.004, 0.03), str(rng.choice(["surface", "carton", "tote"]))
    board_look, lip = str(rng.choice([look, "metal"], p=[0.6, 0.4])), rng.choice([0, rng.uniform(0.01, 0.035)])
    pitch = np.array([2 * half[0] + board, 0, height + board])
    width, tall, posts = bays * pitch[0] + board, levels * pitch[2], rng.random() < 0.2
    parts = [block([width, 0.01, tall], [0, half[1] + 0.005, tall / 2], "container", look)] * (rng.random() < 0.85)
    for z in np.arange(levels + 1) * pitch[2]:
        parts.append(block([width, 2 * half[1], board], [0, 0, z - board / 2], "container", board_look))
        if lip:
            parts.append(
                block([width, 0.004, lip + board], [0, -half[1], z + (lip - board) / 2], "container", board_look)
            )
    batten, rake = float(rng.choice([0, rng.uniform(0.02, 0.05)], p=[0.65, 0.35])), turn_about(0, -rng.uniform(0, 0.3))
    for x in (np.arange(bays + 1) - bays / 2) * pitch[0]:
        for z in np.arange(levels if batten else 0) * pitch[2]:  # folded dividers are thicker at the front
            edge = block([batten, batten, height], [0, 0, height / 2 - 0.01], "container", look, np.pi / 4)
            parts.append(edge.moved(rake, np.array([x, -half[1], z])))
        if posts:
            parts += [block([0.03, 0.03, tall], [x, y, tall / 2], "container", "metal") for y in (-half[1], half[1])]
        else:
            parts.append(block([board, 2 * half[1] - 0.001, tall], [x, 0, tall / 2], "container", look))
    return parts, [pitch * [bay - (bays - 1) / 2, 0, level] for bay in range(bays) for level in range(levels)]


def _markings(rng: Generator, low: Array, high: Array, top: float) -> list[Part]:
    """What is too flat to pick up: marker boards, mats, labels and tape."""
    parts = []
    if rng.random() < 0.15:
        look = str(rng.choice(["markers", "mat"]))
        size = np.minimum(rng.uniform(0.35, 0.8, 2), high - low)
        parts.append(block([*size, 0.004], [*(low + high) / 2, top], "background", look, rng.normal(0, 0.2)))
    for _ in range(rng.integers(1, 7) if rng.random() < 0.2 else 0):
        size = [rng.choice([rng.uniform(0.02, 0.06), rng.uniform(0.3, 0.8)]), rng.uniform(0.003, 0.05), 0.0004]
        parts.append(block(size, [*rng.uniform(low, high), top], "background", "tape", rng.integers(2) * np.pi / 2))
    return parts


def room(rng: Generator, catalogue: Catalogue, low: Array, high: Array, top: float, walls: float) -> list[Part]:
    """A table under the rectangle, then a floor, furniture, and each wall with the chance `walls`."""
    low, high = low - 0.9 * rng.random(2) ** 2 - 0.01, high + 0.9 * rng.random(2) ** 2 + 0.01
    middle, size, floor = (low + high) / 2, high - low, top - rng.choice([0.031, rng.uniform(0.3, 0.9)], p=[0.15, 0.85])
    table = block([*size, 0.03], [*middle, top - 0.015], "background", "table")
    if rng.random() < 0.1:
        table = table._replace(model=TUBE, scale=np.array([*[np.linalg.norm(size)] * 2, 0.03]))
    parts = [table, block([12, 12, 0.1], [0, 0, floor - 0.05], "background", "surface floor")]
    for index, side in enumerate(np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])):
        if rng.random() < walls:
            at = middle + side * (size / 2 + 0.05 + rng.choice([0, rng.uniform(0, 2.5)]))
            parts.append(block([*np.where(side, 0.1, 9), 5], [*at, 0.5], "background", f"surface wall {index}"))
            for _ in range(rng.integers(4)):  # rails, sockets, panels and posters
                panel = [
                    *np.where(side, rng.uniform(0.101, 0.16), np.exp(rng.uniform(-2.5, 1.5))),
                    rng.uniform(0.03, 0.5),
                ]
                spot = [*(at + side[::-1] * rng.normal(0, 0.6)), rng.uniform(0.3, 1)]
                parts.append(block(panel, spot, "background", f"furniture {len(parts)}"))
    for model in catalogue.draw(rng, ANYTHING | {"box": 120, "file": 80}, int(rng.integers(0, 24))):
        extent = np.exp(rng.uniform(np.log(0.04), np.log(1.3), 3))
        extent[rng.integers(3)] = rng.uniform(0.5, 1.3)  # too large to be an object
        if model.kind not in ("box", "file", "scan", "slender"):
            model, extent[:2] = TUBE, rng.uniform(0.02, 0.08)
        outwards = turn_about(2, heading := rng.uniform(0, 6.3))[:2, 0]
        at = middle + outwards * (np.linalg.norm(size) / 2 + extent[:2].max() / 2 + rng.uniform(0.05, 1.8))
        centre = np.append(at, floor + extent[2] / 2 + rng.choice([0, rng.uniform(0, 1)]))
        turn = turn_about(2, heading * rng.integers(2))
        parts.append(Part(model, extent / model.size, turn, centre, "background", f"furniture {len(parts) % 8}"))
    return parts + _markings(rng, low, high, top)
