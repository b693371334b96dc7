"""Places on one body where a cup would seal, and how well it would hold."""

import numpy as np

from objslam.core.tools import Suction
from objslam.geometry.arrays import Array, kernel
from objslam.geometry.meshing import unit
from objslam.planning.bodies import Body
from objslam.planning.candidates import Candidates

SEEDS, SECTORS = 300, 8
LEANS = np.radians([8, 20])  # how far off the normal a cup may come, towards the best approach


@kernel
def _lips(body: Body, seeds: Array, radius: float) -> Array:
    """For each seed: the normal under a cup, the sectors of its lip that touch, its unevenness, the share measured."""
    found, near, points = np.zeros((len(seeds), 6)), np.empty(len(body.points), np.int64), body.points
    for n, i in enumerate(seeds):
        count, normal = 0, found[n, :3]
        for j in range(len(points)):
            apart = (points[j, 0] - points[i, 0]) ** 2 + (points[j, 1] - points[i, 1]) ** 2
            if apart + (points[j, 2] - points[i, 2]) ** 2 < (radius + body.spacing / 2) ** 2:
                a, b = body.normals[i], body.normals[j]
                if a[0] * b[0] + a[1] * b[1] + a[2] * b[2] > 0:
                    near[count], count = j, count + 1
                    normal += b
        normal /= np.linalg.norm(normal)
        across = np.cross(normal, np.roll(normal, 1) + np.array([0.3, -0.2, 0.1]))
        across /= np.linalg.norm(across)
        other, touching, low, high = np.cross(normal, across), np.zeros(SECTORS), 9.0, -9.0
        for j in near[:count]:
            x = y = z = 0.0
            for k in range(3):
                offset = points[j, k] - points[i, k]
                x, y, z = x + offset * across[k], y + offset * other[k], z + offset * normal[k]
            if np.hypot(x, y) > radius - body.spacing:
                touching[int((np.arctan2(y, x) / np.pi + 1) * 0.4999 * SECTORS)] = 1
                low, high = min(low, z), max(high, z)
            found[n, 5] += body.measured[j] / count
        found[n, 3], found[n, 4] = touching.sum(), high - low
    return found


def candidates(body: Body, cup: Suction, up: Array, best: Array, chances: Array, attempt: int) -> Candidates:
    """Best first. A seal needs measured surface."""
    chances = chances * body.measured * np.clip(0.3 - body.normals @ best, 0.01, 1)
    chances = chances * np.exp(-np.linalg.norm(np.cross(body.points - body.centre, up), axis=1) / 0.04) + 1e-12
    seeds = np.unique(np.random.default_rng(attempt).choice(len(chances), SEEDS, p=chances / chances.sum()))
    lips = _lips(body, seeds, cup.cup_diameter / 2)
    sound = (lips[:, 3] == SECTORS) & (lips[:, 4] < cup.give) & (lips[:, 5] > 0.8)
    rows = np.flatnonzero(sound).repeat(len(LEANS))
    points, inward, (uneven, measured) = body.points[seeds[rows]], -lips[rows, :3], lips[rows, 4:].T
    off = np.arccos(np.clip(inward @ best, -1, 1))[:, None]
    lean = np.minimum(off, np.resize(LEANS, off.shape))
    approach = np.cos(lean) * inward + np.sin(lean) * unit(best - inward * np.cos(off))
    poses = np.tile(np.eye(4), (len(points), 1, 1))
    poses[:, :3, 0] = unit(np.cross(approach, np.roll(approach, 1, axis=1) + np.array([0.3, -0.2, 0.1])))
    poses[:, :3, 1], poses[:, :3, 2], poses[:, :3, 3] = np.cross(approach, poses[:, :3, 0]), approach, points
    costs = [
        1.5 * (uneven / cup.give) ** 2,
        0.8 * np.linalg.norm(np.cross(body.centre - points, up), axis=1) / cup.cup_diameter,  # what peels it off
        1.0 * (1 + inward @ up),  # and what shears it
        2.0 * (1 - measured) + 0.3 * lean[:, 0] / LEANS[-1],
    ]
    scores = np.exp(-0.5 * np.sum(costs, axis=0))
    order = np.argsort(-scores, kind="stable")
    return Candidates(poses[order], np.zeros(len(order)), scores[order], measured[order])
