"""Made-up packaging print and surfaces, so that a network learns that colour edges are not outlines."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from objslam.geometry.arrays import Array
from objslam.lab.simulation.sensor import blotches

SHEET, TILE = 1536, 192
FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_TRIPLEX, cv2.FONT_HERSHEY_SCRIPT_COMPLEX)


def random_colour(rng: Generator) -> Array:
    """Whites, greys and blacks are as common on a table as strong colours."""
    grey = rng.choice([rng.uniform(15, 240), rng.uniform(190, 250)])
    return grey + rng.choice([0.05, 0.35, 1.0, 1.0]) * (rng.uniform(0, 255, 3) - grey)


def packaging(rng: Generator) -> Array:
    sheet = np.full((SHEET, SHEET, 3), 200, np.uint8)
    for size in np.geomspace(260, 7, 1500):
        (u, v), colour = rng.integers(SHEET, size=2).tolist(), random_colour(rng).tolist()
        a, b = (size * rng.uniform(0.15, 1, 2)).astype(int).tolist()
        mark = rng.random()
        if mark < 0.35:
            cv2.rectangle(sheet, (u - a, v - b), (u + a, v + b), colour, -1)
        elif mark < 0.55:
            cv2.ellipse(sheet, (u, v), (a, b), rng.uniform(0, 180), 0, 360, colour, -1)
        elif size < 70:
            for line in range(rng.integers(1, 4)):
                text, origin = "".join(rng.choice(list(string.ascii_letters), 7)), (u, v + int(line * size))
                cv2.putText(sheet, text, origin, cv2.FONT_HERSHEY_SIMPLEX, size / 35, colour, int(size / 12) + 1)
    photographs = np.stack([blotches(rng, (SHEET, SHEET), 9) for _ in range(3)], axis=2)
    photographs = (photographs + 2 * blotches(rng, (SHEET, SHEET), 7)[..., None]) * 20
    return (sheet + photographs * (blotches(rng, (SHEET, SHEET), 120) > 0.5)[..., None]).clip(0, 255).astype(np.float32)


def _words(rng: Generator, length: int) -> str:
    return "".join(rng.choice(list(string.ascii_letters + "0123      "), length))


def _clouds(rng: Generator, side: int, grains: tuple[float, ...]) -> Array:
    return np.sum([blotches(rng, (side, side), grain) for grain in grains], axis=0) / np.sqrt(len(grains))


def _picture(rng: Generator, side: int) -> Array:
    """Shaded blobs that hide each other, as in a photograph of food or toys."""
    palette = [random_colour(rng) for _ in range(rng.integers(2, 7))]
    picture, depth = np.full((side, side, 3), palette[0], np.float32), np.zeros((side, side), np.float32)
    for size in np.geomspace(side / 3, side / rng.uniform(8, 40), rng.integers(6, 90)):
        blob = rng.uniform(0, side, 2).tolist(), (size * rng.uniform(0.4, 1.6, 2)).tolist(), rng.uniform(0, 180)
        cv2.ellipse(picture, blob, (palette[rng.integers(len(palette))] * rng.uniform(0.7, 1.2)).tolist(), -1)
        cv2.ellipse(depth, blob, rng.random(), -1)
    relief = depth - cv2.GaussianBlur(np.roll(depth, 3, (0, 1)), (0, 0), 5)
    return (picture * (1 + relief + 0.1 * _clouds(rng, side, (4, 30)))[..., None]).clip(0, 255).astype(np.uint8)


def package_face(rng: Generator) -> Array:
    """One side of a box, a cover or a label: panels, pictures, a logo, small print and a bar code."""
    side, palette = 2 * TILE, [random_colour(rng).tolist() for _ in range(3)] + [[240] * 3, [20] * 3]
    face = _picture(rng, side) if rng.random() < 0.2 else np.full((side, side, 3), palette[0], np.uint8)
    marks = ["band", "panel", "picture", "badge", "logo", "text", "code"]
    for mark in sorted(rng.choice(7, rng.integers(2, 15), p=[0.15, 0.14, 0.16, 0.13, 0.22, 0.16, 0.04])):
        (u, v), (a, b) = rng.integers(0, side * 3 // 4, 2).tolist(), rng.integers(side // 8, side * 2 // 3, 2).tolist()
        colour, font = palette[rng.integers(len(palette))], FONTS[rng.integers(len(FONTS))]
        match marks[mark]:
            case "band":
                slant = rng.choice([0, rng.normal(0, 60)]) * np.sin(np.linspace(0, rng.uniform(1, 5), side))
                rows = np.arange(side)[:, None] - v - slant
                face[(rows > 0) & (rows < b)] = colour
            case "panel":
                cv2.rectangle(face, (u, v), (u + a, v + b), colour, int(rng.choice([-1, -1, 4])))
            case "picture":
                window = np.zeros((side, side), np.uint8)
                window[v : v + b, u : u + a] = rng.random() < 0.5
                cv2.ellipse(window, ((u + a / 2, v + b / 2), (a, b), 0), 1, -1)
                face = np.where(window[..., None], _picture(rng, side), face)
            case "badge":
                cv2.ellipse(face, ((u + 40, v + 40), (a, b * 0.7), rng.choice([0, 30.0])), colour, -1)
            case "logo":
                text, size = _words(rng, 6), rng.uniform(1.3, 4)
                for shift, ink in ((3, palette[rng.integers(len(palette))]), (0, colour)):
                    cv2.putText(face, text, (u // 3 + shift, v + 70 + shift), font, size, ink, int(size * 3))
            case "text":
                for line in range(v, v + b, pitch := int(rng.integers(12, 28))):
                    cv2.putText(face, _words(rng, 2 * a // pitch), (u // 2, line), font, pitch / 32, colour, 2)
            case "code":
                strip = face[v : v + 50, u : u + 90]
                strip[:] = np.repeat(rng.choice([20, 240], 30), 3)[: strip.shape[1], None]
    return cv2.resize(np.rot90(face, int(rng.integers(4))), (TILE, TILE), interpolation=cv2.INTER_AREA)


def grain(rng: Generator) -> Array:
    """Around mid-grey: wood, planks, tiles, weave, speckle, stains or mottle."""
    v, u = np.indices((TILE, TILE))
    pitch = int(rng.integers(6, 64))
    wood = cv2.resize(blotches(rng, (TILE // 16, TILE), rng.uniform(1, 4)), (TILE, TILE)) + 0.5 * _clouds(
        rng, TILE, (40,)
    )
    patterns = [
        wood,
        wood + np.sin(u / rng.uniform(1, 4) + 4 * _clouds(rng, TILE, (70,))),
        wood + rng.normal(0, 1, TILE)[u // (pitch + 15)] - 4 * (u % (pitch + 15) < 1),
        rng.normal(0, 1.5) * ((u // pitch + v // pitch) % 2 - 0.5) - 3 * ((u % pitch < 1) | (v % pitch < 1)),
        1.5 * (u % pitch < pitch / 2) + rng.choice([0, 1.5]) * (v % pitch < pitch / 2) - 1,
        0.3 * wood - 4 * (np.hypot(u % pitch - 3, v % pitch - 3) < 2),
        _clouds(rng, TILE, (1, 2)),
        _clouds(rng, TILE, (2, 5, 12, 35)),
        _clouds(rng, TILE, (3, 8, 20)),
        0.4 * wood - 4 * (_clouds(rng, TILE, (3, 10, 30, 30)) - 1.2).clip(0, 1),
    ]
    hues = np.dstack([_clouds(rng, TILE, (6, 30)) for _ in range(3)]) * rng.choice([0, 0.15, 0.5])
    return (128 + 30 * (patterns[rng.integers(len(patterns))][..., None] + hues)).clip(0, 255).astype(np.uint8)


def markers(rng: Generator) -> Array:
    """A calibration board: a chequer, or square codes all over it or round its edge."""
    count = int(rng.choice([6, 8, 12]))
    cells, (row, column) = np.ones((count, count, 8, 8)), np.indices((count, count))
    cells[:, :, 1:7, 1:7] = 0
    cells[:, :, 2:6, 2:6] = rng.integers(2, size=(count, count, 4, 4))
    if (style := rng.random()) < 0.25:
        cells[:] = ((row + column) % 2)[..., None, None]
    elif style < 0.7:
        cells[1:-1, 1:-1] = 1
    board = (20 + 215 * cells.transpose(0, 2, 1, 3).reshape(8 * count, -1)).astype(np.uint8)
    return np.dstack([cv2.resize(board, (TILE, TILE), interpolation=cv2.INTER_NEAREST)] * 3)


def crinkles(rng: Generator) -> Array:
    """Tilts of a surface, around mid-grey: creased foil or smooth waves."""
    size, creased = rng.uniform(6, 30), rng.random() < 0.6
    tilts = np.dstack([_clouds(rng, TILE, (size, 2 * size)) for _ in range(3)])
    return (128 + 45 * (np.round(tilts) if creased else tilts)).clip(0, 255).astype(np.uint8)
