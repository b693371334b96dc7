"""Sheets of made-up packaging print and table tops, so that a detector learns that colour edges are not outlines."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from objslam.geometry.arrays import Array
from objslam.lab.simulation.sensor import blotches

SHEET = 1536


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


def surfaces(rng: Generator) -> Array:
    """Four quarters around mid-grey: grain, planks, tiles and mottle."""
    half = SHEET // 2
    v, u = np.indices((half, half))
    grain = cv2.resize(blotches(rng, (half // 12, half), 2.5), (half, half)) + 0.5 * blotches(rng, (half, half), 60)
    planks = grain + rng.normal(0, 1, half)[u // 70] - 5 * (u % 70 < 2)
    tiles = 2.5 * ((u // 30 + v // 30) % 2) - 1.2 - 3 * ((u % 90 < 2) | (v % 90 < 2))
    mottle = sum(blotches(rng, (half, half), size) for size in (3, 9, 35))
    return np.repeat(128 + 30 * np.block([[grain, planks], [tiles, mottle]])[..., None], 3, axis=2).astype(np.float32)
