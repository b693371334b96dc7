"""Stable poses to put an object down in: it is lowered onto whatever is below, in each of the ways that it can lie."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from objslam.core.tools import Tool
from objslam.geometry.arrays import Array, kernel
from objslam.geometry.meshing import unit
from objslam.geometry.painted import cell_numbers
from objslam.geometry.planes import frame_on
from objslam.geometry.transforms import about_z, apply, invert, rigid
from objslam.planning.bodies import Body
from objslam.planning.grasps import Grasp
from objslam.planning.obstacles import NORMAL, OWNER, RADIUS
from objslam.planning.passage import GAP_STEP, World, first_clear, opening_at, swept_boxes, trials_of
from objslam.planning.reach import Reach
from objslam.planning.views import Sighted, all_sighted

SITES, SITE_SPACING, YAWS, FACES = 400, 0.02, 8, 4
CELL, MARGIN = 0.004, 3  # of its underside's map; and the cells around that which walls keep out of
TOUCHING, DROP = (
    0.004,
    0.003,
)  # what is this near to it will bear it; it is let go this far above, and may land so far off
BEARING, LEAST_TIPPING = 0.8, np.radians(8)  # the upward part of a normal that it does not slide off; an angle
HEADROOM, DEPTH = 0.03, 0.015  # above it; how much higher than its site it may come to rest
SIDES = np.array([[np.cos(a), np.sin(a)] for a in np.linspace(0, 2 * np.pi, 12, endpoint=False)])
SAME_PLACE, MOST_TRIED = 0.03, 1500


class Placement(NamedTuple):
    T_world_gripper: Array  # come in along its z, open, and go back
    T_world_object: Array
    opening: float  # there is room to open to this
    on: int  # the id of what will bear it, or 0 for the background
    tipping: float  # the angle by which it could be tilted before it fell over
    score: float  # from 0 to 1, for ranking


def _stances(points: Array) -> list[Array]:
    """Rotations that put the broadest sides of its hull down, after that which keeps it as it lay."""
    hull = ConvexHull(points[:: len(points) // 500 + 1], qhull_options="QJ")
    corners, normals = hull.points[hull.simplices], hull.equations[:, :3]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
    alike, stances = normals @ normals.T, [np.eye(3)]
    breadths = (alike > 0.99) @ areas * (normals[:, 2] > -0.998)
    while len(stances) <= FACES and breadths.any():
        best = int(breadths.argmax())
        stances.append(Rotation.align_vectors([0, 0, -1], unit(areas * (alike[best] > 0.99) @ normals))[0].as_matrix())
        breadths[alike[best] > 0.9] = 0
    return stances


@kernel
def _underside(points: Array, half: int) -> Array:
    """How low it reaches in each cell, and how low within MARGIN of it; 9 where it does not."""
    maps = np.full((2, 2 * half + 1, 2 * half + 1), 9.0)
    for x, y, z in points:
        i, j = round(x / CELL) + half, round(y / CELL) + half
        maps[0, i, j] = min(maps[0, i, j], z)
    for i, j in np.argwhere(maps[0] < 9):
        for a in range(-MARGIN, MARGIN + 1):
            for b in range(-MARGIN, MARGIN + 1):
                maps[1, i + a, j + b] = min(maps[1, i + a, j + b], maps[0, i, j])
    return maps


@kernel
def _lowered(undersides: Array, tops: Array, discs: Array, sites: Array) -> Array:
    """For each site and turn: the height of its centre, its tipping angle, and what bears it. All is level."""
    found, half = np.zeros((len(sites), len(undersides), 3)), undersides.shape[2] // 2
    lows, reaches = np.array([each.min() for each in undersides]), np.empty(len(SIDES))
    for n, (x, y, z) in enumerate(sites):
        near = discs[(np.abs(discs[:, 0] - x) < half * CELL) & (np.abs(discs[:, 1] - y) < half * CELL)]
        rows, columns = np.rint((near[:, 0] - x) / CELL + half), np.rint((near[:, 1] - y) / CELL + half)
        rests = np.empty(len(near))
        for m, maps in enumerate(undersides):
            highest, height, beside = z - lows[m] + DEPTH, -9.0, -9.0
            for k, disc in enumerate(near):
                rests[k], bears = -9.0, disc[NORMAL + 2] > BEARING
                if disc[2] < highest + tops[m] + HEADROOM:
                    rests[k] = disc[2] - maps[0, int(rows[k]), int(columns[k])]
                    height = max(height, rests[k])
                    if height >= highest:
                        break
                    if not bears and disc[2] > z + DEPTH:
                        beside = max(beside, disc[2] - maps[1, int(rows[k]), int(columns[k])])
            if highest - 2 * DEPTH < height < highest and beside < height + DEPTH:
                reaches[:] = -9.0
                for k, disc in enumerate(near):
                    if rests[k] > height - TOUCHING and disc[NORMAL + 2] > BEARING:
                        found[n, m, 2] = disc[OWNER]
                        for s, (a, b) in enumerate(SIDES):
                            reaches[s] = max(reaches[s], a * (disc[0] - x) + b * (disc[1] - y))
                found[n, m, 0], found[n, m, 1] = height, np.arctan2(reaches.min() - DROP, -lows[m])
    return found


def _level_discs(discs: Array, T_level_world: Array) -> Array:
    """Broad ones are quartered, so that a small thing finds enough of them under it."""
    discs = discs.astype(float)
    discs[:, :3] = apply(T_level_world, discs[:, :3])
    discs[:, NORMAL:RADIUS] = discs[:, NORMAL:RADIUS] @ T_level_world[:3, :3].T
    broad = (discs[:, RADIUS] > CELL) & (discs[:, NORMAL + 2] > BEARING)
    quarters = np.repeat(discs[broad], 4, axis=0)
    shifts = np.tile([[1, 1], [1, -1], [-1, 1], [-1, -1]], (len(quarters) // 4, 1)) * quarters[:, RADIUS, None] / 2
    quarters[:, :2] += shifts
    quarters[:, 2] -= (shifts * quarters[:, NORMAL : NORMAL + 2]).sum(axis=1) / quarters[:, NORMAL + 2]
    return np.vstack([discs[~broad], quarters])


def placements_of(
    body: Body,
    T_world_object: Array,
    grasp: Grasp,
    world: World,
    tool: Tool,
    reach: Reach,
    region: Array,
    place: Array,
    on: int | None,
) -> Iterator[Placement]:
    """Best first: steady, near `place`, and turned little. It is in the box `region`, and only `on` may bear it."""
    up, T_world_level = world.views.floor[:3], frame_on(world.views.floor, place)
    discs, aim = _level_discs(world.obstacles.discs, invert(T_world_level)), apply(invert(T_world_level), place)
    sites = discs[(discs[:, NORMAL + 2] > 0.95) & (on is None or discs[:, OWNER] == on), :3]
    sites = sites[(np.abs(apply(T_world_level, sites) - region.mean(axis=0)) < np.ptp(region, axis=0) / 2).all(axis=1)]
    if not len(sites):
        return
    sites = sites[np.argsort(np.linalg.norm(sites - aim, axis=1))]
    sites = sites[np.sort(np.unique(cell_numbers(sites, SITE_SPACING / (2 if on else 1)), return_index=True)[1])]
    sites = np.vstack([sites[: SITES // 4], sites[SITES // 4 :: len(sites) // SITES + 1]])
    T_body_world = invert(rigid(T_world_level[:3, :3], body.centre))
    points, T_body_gripper = apply(T_body_world, body.points), T_body_world @ grasp.T_world_gripper
    turns = np.array([about_z(2 * np.pi * n / YAWS) @ rigid(R) for R in _stances(points) for n in range(YAWS)])
    if not len(turns := turns[reach.allows(T_world_level @ turns @ T_body_gripper, up)]):
        return
    half, turned = int(np.linalg.norm(points, axis=1).max() / CELL) + MARGIN + 2, [apply(T, points) for T in turns]
    low, high = sites.min(axis=0) - half * CELL, sites.max(axis=0) + half * CELL
    discs = discs[((discs[:, :2] > low[:2]) & (discs[:, :2] < high[:2])).all(axis=1) & (discs[:, 2] > low[2])]
    tops = np.array([each[:, 2].max() for each in turned])
    heights, tipping, bearers = np.moveaxis(
        _lowered(np.array([_underside(x, half) for x in turned]), tops, discs, sites), 2, 0
    )
    angles = np.arccos(np.clip((np.trace(turns, axis1=1, axis2=2) - 2) / 2, -1, 1))
    apart = np.linalg.norm(sites - aim, axis=1)[:, None]
    scores = (1 - np.exp(-tipping / 0.3)) * np.exp(-apart / 0.15 - 0.05 * angles - 0.2 * (1 - turns[:, 2, 2]))
    scores *= (tipping > LEAST_TIPPING) & (on is None or bearers == on)
    order = np.argsort(-scores, axis=None)[: min(np.count_nonzero(scores), MOST_TRIED)]
    site, turn = np.unravel_index(order, scores.shape)
    poses = turns[turn]
    poses[:, :2, 3], poses[:, 2, 3] = sites[site, :2], heights[site, turn] + DROP
    motions, taken = T_world_level @ poses @ T_body_world, np.empty((0, 3))
    for n, motion in enumerate(motions):
        if (np.linalg.norm(taken - poses[n, :3, 3], axis=1) > SAME_PLACE).all():
            T, moved = motion @ grasp.T_world_gripper, apply(motion, body.points[::3])
            trials = trials_of(tool, T[None], np.array([grasp.width]), (round(0.01 / GAP_STEP),))
            if first_clear(world, swept_boxes(tool), trials, moved, body.id, 0) == 0:
                raised = moved[moved @ up > (moved @ up).min() + DEPTH / 2]
                seen = (all_sighted(world.views, raised) < Sighted.UNKNOWN).all()
                if seen and (reach.test is None or reach.test(T)):
                    taken, at = np.vstack([taken, poses[n, :3, 3]]), (site[n], turn[n])
                    opening = opening_at(tool, trials.chosen[0])
                    yield Placement(
                        T, motion @ T_world_object, opening, int(bearers[at]), *map(float, (tipping[at], scores[at]))
                    )
