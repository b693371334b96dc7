"""Antipodal grasps on one body, and how firm each would be."""

from typing import NamedTuple

import numpy as np

from objslam.core.tools import Gripper
from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.meshing import unit
from objslam.planning.bodies import Body

SEEDS = 90
TURNS = np.radians([0, 20, -20, 40, -40, 60, -60, 85, -85])  # of the approach, from the best
NIP = 0.004  # the least that a tip goes past its seed
FRICTION_CONE = np.cos(np.radians(25))
CLEARANCE = 0.003  # between an open finger and the object, at least
SKIN = 0.001  # surface this close to a closed pad touches it


class Candidates(NamedTuple):
    poses: Array  # T_world_gripper
    widths: Array
    scores: Array
    measured: Array  # the share of the contacts that was seen or touched


class _Pad(NamedTuple):
    """Where a closed pad is along x, then means over what it touches."""

    x: float
    facing: float  # the normal's part along the closing
    y: float
    z: float
    spread: float  # about that middle
    sigma: float
    measured: float
    grippable: float


@kernel
def _opposites(body: Body, seeds: Array, opening: float) -> Array:
    """For each seed, the nearest and the farthest sample that faces the other way across the body; -1 for none."""
    found, points, normals = np.full((len(seeds), 2), -1), body.points, body.normals
    for n, i in enumerate(seeds):
        nearest, farthest = 1e9, 0.0
        for j in range(len(points)):
            facing = normals[i, 0] * normals[j, 0] + normals[i, 1] * normals[j, 1] + normals[i, 2] * normals[j, 2]
            if facing < -0.7:
                dx, dy, dz = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
                along = dx * normals[i, 0] + dy * normals[i, 1] + dz * normals[i, 2]
                aside = np.sqrt(max(dx * dx + dy * dy + dz * dz - along * along, 0.0))
                if 0 < along < opening and aside < body.spacing + 0.35 * along:
                    if along + 3 * aside < nearest:
                        nearest, found[n, 0] = along + 3 * aside, j
                    merit = along * (1 - 2 * (1 + facing)) - aside
                    if merit > farthest:
                        farthest, found[n, 1] = merit, j
    return found


@inner_kernel
def _pad(body: Body, near: Array, rows: Array, cos: float, sin: float, bite: float, half: Array, sign: float) -> _Pad:
    """`rows` are x, y, z and the normal's x of the samples `near`, with those that the pad would meet first on top."""
    face, count, facing, ys, zs, squares, sigma, measured, grippable = 9.0, 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    for n in range(len(rows)):
        j = n if sign < 0 else len(rows) - 1 - n
        if face < 9 and abs(rows[j, 0] - face) > SKIN:
            break
        y, z = cos * rows[j, 1] + sin * rows[j, 2], cos * rows[j, 2] - sin * rows[j, 1] - bite
        if abs(y) < half[0] and abs(z) < half[1]:
            face, i = face if face < 9 else rows[j, 0], near[j]
            if sign * rows[j, 3] > -0.3:
                count, facing, ys, zs = count + 1, facing + sign * rows[j, 3], ys + y, zs + z
                squares, sigma = squares + y * y + z * z, sigma + body.sigmas[i]
                measured, grippable = measured + body.measured[i], grippable + body.grippable[i]
    share = 1 / max(count, 1)
    spread = np.sqrt(max(squares * share - (ys * share) ** 2 - (zs * share) ** 2, 0.0))
    return _Pad(
        face, facing * share, ys * share, zs * share, spread, sigma * share, measured * share, grippable * share
    )


@inner_kernel
def _cost(body: Body, T: Array, left: _Pad, right: _Pad, half: Array, opening: float, up: Array) -> float:
    width, y, z = right.x - left.x, (left.y + right.y) / 2, (left.z + right.z) / 2
    patch, room = (left.spread + right.spread) / 2, (opening - width) / 2 - 2 * max(left.sigma, right.sigma)
    a = body.centre[0] - T[0, 3] - T[0, 1] * y - T[0, 2] * z
    b = body.centre[1] - T[1, 3] - T[1, 1] * y - T[1, 2] * z
    c = body.centre[2] - T[2, 3] - T[2, 1] * y - T[2, 2] * z
    a, b, c = b * up[2] - c * up[1], c * up[0] - a * up[2], a * up[1] - b * up[0]  # the weight's torque
    return float(
        8 * (1 - min(left.facing, right.facing))
        + np.hypot(right.y - left.y, right.z - left.z) / (0.01 + 0.3 * width)
        + 0.2 * abs(a * T[0, 0] + b * T[1, 0] + c * T[2, 0]) / (patch + 0.003)  # what turns it between the pads
        + 0.25 * np.sqrt(a * a + b * b + c * c) / (width + 0.025)
        + 0.3 * np.exp(-patch / 0.003)
        + 0.15 * (abs(left.y) + abs(right.y)) / half[0]
        + 0.3 * max(z, 0.0) / half[1]
        + 0.5 * np.exp(-room / 0.003)
        + 0.25 * (2 - left.measured - right.measured)
        + (left.sigma + right.sigma) / 0.012
    )


@kernel
def _close(body: Body, frames: Array, spans: Array, bites: Array, half: Array, opening: float, up: Array) -> Candidates:
    """Close pads of those half sides in each frame, from `spans` apart, with every turn about its x and every bite."""
    most, count, points = len(frames) * len(bites) * len(TURNS), 0, body.points
    found = Candidates(np.empty((most, 4, 4)), np.empty(most), np.empty(most), np.empty(most))
    near, rows, reach = (
        np.empty(len(points), np.int64),
        np.empty((len(points), 4)),
        np.hypot(half[0], half[1] + bites[1]),
    )
    columns, aside = np.ascontiguousarray(points.T).astype(np.float32), np.empty(len(points), np.float32)
    for n, F in enumerate(frames):
        size, (a, b, c, _), (u, v, w, _) = 0, F[:, 0].astype(np.float32), F[:, 3].astype(np.float32)
        for i in range(len(points)):  # without branches, so that it takes many at once
            dx, dy, dz = columns[0, i] - u, columns[1, i] - v, columns[2, i] - w
            aside[i] = dx * dx + dy * dy + dz * dz - (dx * a + dy * b + dz * c) ** 2
        for j in np.flatnonzero(aside < np.float32(reach**2)):
            x, y, z = points[j, 0] - F[0, 3], points[j, 1] - F[1, 3], points[j, 2] - F[2, 3]
            for k in range(3):
                rows[size, k] = x * F[0, k] + y * F[1, k] + z * F[2, k]
            rows[size, 3], near[size] = body.normals[j, 0] * a + body.normals[j, 1] * b + body.normals[j, 2] * c, j
            size += abs(rows[size, 0]) < spans[n] / 2
        order = np.argsort(rows[:size, 0])
        chosen, placed = near[order], rows[order]
        for m in range(len(bites) * len(TURNS)):
            cos, sin, bite = np.cos(TURNS[m % len(TURNS)]), np.sin(TURNS[m % len(TURNS)]), bites[m // len(TURNS)]
            left = _pad(body, chosen, placed, cos, sin, bite, half, -1.0)
            right = _pad(body, chosen, placed, cos, sin, bite, half, 1.0)
            firm = min(left.facing, right.facing) > FRICTION_CONE and min(left.grippable, right.grippable) > 0.999
            if firm and 0 < right.x - left.x < opening - 2 * CLEARANCE:
                T = found.poses[count]
                for k in range(4):
                    T[k, 0], T[k, 1], T[k, 2] = F[k, 0], cos * F[k, 1] + sin * F[k, 2], cos * F[k, 2] - sin * F[k, 1]
                    T[k, 3] = F[k, 3] + bite * T[k, 2] + (left.x + right.x) / 2 * F[k, 0]
                found.scores[count] = np.exp(-0.5 * _cost(body, T, left, right, half, opening, up))
                found.widths[count], found.measured[count] = right.x - left.x, (left.measured + right.measured) / 2
                count += 1
    return Candidates(found.poses[:count], found.widths[:count], found.scores[:count], found.measured[:count])


def candidates(body: Body, gripper: Gripper, up: Array, best: Array, chances: Array, attempt: int) -> Candidates:
    """Best first. `best` is the approach that is preferred. Each attempt starts from other seeds."""
    # Whatever a palm can reach over lies towards it, so the seeds favour that.
    rise = -body.points @ best
    chances = chances * body.grippable * (0.25 + np.exp((rise - rise.max()) / 0.03))
    chances = chances * (1.15 - np.abs(body.normals @ best)) + 1e-9
    seeds = np.random.default_rng(attempt).choice(len(rise), SEEDS, p=chances / chances.sum())
    opposites = _opposites(body, seeds, gripper.opening - 2 * CLEARANCE)
    pairs = np.unique((len(rise) * seeds[:, None] + opposites)[opposites >= 0])
    first, second = pairs // len(rise), pairs % len(rise)
    closing, line = unit(body.normals[first] - body.normals[second]), body.points[first] - body.points[second]
    approach = unit(np.cross(closing, np.cross(best + 1e-6 * np.roll(closing, 1, axis=1), closing)))
    frames = np.tile(np.eye(4), (len(pairs), 1, 1))
    frames[:, :3, 0], frames[:, :3, 1], frames[:, :3, 2] = closing, np.cross(approach, closing), approach
    # Across a round body the pads find the diameter by themselves, so the seed's own line is kept.
    frames[:, :3, 3] = body.points[first] - closing * (line * closing).sum(axis=1, keepdims=True) / 2
    spans = np.minimum(np.linalg.norm(line, axis=1) + 0.02, gripper.opening + 0.01)
    half = np.array([gripper.finger_width, gripper.pad_length]) / 2
    bites = np.array([0.0, 0.011, NIP - half[1]])  # how far the pads' middles go past the seed
    poses, widths, scores, measured = _close(body, frames, spans, bites, half, gripper.opening, np.array(up))
    poses[:, :3, 3] += gripper.setback(widths)[:, None] * poses[:, :3, 2]
    order = np.argsort(-(scores := scores * np.exp(-0.125 * (1 - poses[:, :3, 2] @ best))), kind="stable")
    return Candidates(poses[order], widths[order], scores[order], measured[order])
