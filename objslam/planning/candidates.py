"""Antipodal grasps on one body, and how firm each would be.

The gripper's frame has its origin midway between the middles of the pads, x along the closing and z along the approach.
"""

from typing import NamedTuple

import numpy as np

from objslam.config import Gripper
from objslam.geometry.arrays import Array, kernel
from objslam.geometry.meshing import unit
from objslam.planning.bodies import Body

SEEDS = 180
TURNS = np.radians([0, 20, -20, 40, -40, 60, -60, 85, -85])  # of the approach, from the steepest
BITES = (0.0, 0.011, -0.005)  # how far the pads' middles go past the seed
FRICTION_CONE = np.cos(np.radians(25))
CLEARANCE = 0.003  # between an open finger and the object, at least
SKIN = 0.001  # surface this close to a closed pad touches it


class Candidates(NamedTuple):
    poses: Array  # T_world_gripper
    widths: Array
    scores: Array
    measured: Array  # the share of the contacts that was seen or touched


@kernel
def _opposites(body: Body, seeds: Array, opening: float) -> Array:
    """For each seed, the nearest and the farthest sample that faces the other way across the body; -1 for none."""
    found, points, normals = np.full((len(seeds), 2), -1), body.points, body.normals
    for n, i in enumerate(seeds):
        nearest, farthest = 1e9, 0.0
        for j in range(len(points)):
            dx, dy, dz = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
            along = dx * normals[i, 0] + dy * normals[i, 1] + dz * normals[i, 2]
            facing = normals[i, 0] * normals[j, 0] + normals[i, 1] * normals[j, 1] + normals[i, 2] * normals[j, 2]
            if facing < -0.7 and 0 < along < opening:
                aside = np.sqrt(max(dx * dx + dy * dy + dz * dz - along * along, 0.0))
                if aside < 0.003 + 0.35 * along:
                    if along + 3 * aside < nearest:
                        nearest, found[n, 0] = along + 3 * aside, j
                    merit = along * (1 - 2 * (1 + facing)) - aside
                    if merit > farthest:
                        farthest, found[n, 1] = merit, j
    return found


@kernel
def _close(body: Body, poses: Array, spans: Array, half_width: float, half_length: float) -> Array:
    """Close the pads on the body, from `spans` apart. For each pad: its x, then means over what it touches.

    Those are the normal's part along the closing, y, z, y² + z², sigma, measured and grippable.
    """
    pads, near = np.zeros((*poses.shape[:2], 2, 8)), np.empty(len(body.points), np.int64)
    xs, ys, zs, under = np.empty((4, len(body.points)), np.float32)
    reach = np.hypot(half_width, half_length + BITES[1])
    for n in range(len(poses)):
        # A pair's poses share the closing axis, so the points near it go into the first one's frame just once.
        count, T = 0, poses[n, 0]
        for i in range(len(body.points)):
            dx, dy, dz = body.points[i, 0] - T[0, 3], body.points[i, 1] - T[1, 3], body.points[i, 2] - T[2, 3]
            x = dx * T[0, 0] + dy * T[1, 0] + dz * T[2, 0]
            if dx * dx + dy * dy + dz * dz - x * x < reach**2 and abs(x) < spans[n] / 2:
                xs[count], ys[count] = x, dx * T[0, 1] + dy * T[1, 1] + dz * T[2, 1]
                zs[count], near[count], count = dx * T[0, 2] + dy * T[1, 2] + dz * T[2, 2], i, count + 1
        for m in range(poses.shape[1]):
            turn, bite = TURNS[m % len(TURNS)], np.float32(BITES[m // len(TURNS)])
            cos, sin, low, high = np.float32(np.cos(turn)), np.float32(np.sin(turn)), 1.0, -1.0
            for k in range(count):
                across, along = abs(cos * ys[k] + sin * zs[k]), abs(cos * zs[k] - sin * ys[k] - bite)
                under[k] = (across < np.float32(half_width)) & (along < np.float32(half_length))
            inside = np.flatnonzero(under[:count])
            for j in inside:
                low, high = min(low, xs[j]), max(high, xs[j])
            for side, (face, sign) in enumerate(((low, -1.0), (high, 1.0))):
                pad, touching = pads[n, m, side], 0
                for j in inside:
                    if abs(xs[j] - face) < SKIN:
                        i, y, z = near[j], float(cos * ys[j] + sin * zs[j]), float(cos * zs[j] - sin * ys[j] - bite)
                        facing = (
                            body.normals[i, 0] * T[0, 0] + body.normals[i, 1] * T[1, 0] + body.normals[i, 2] * T[2, 0]
                        )
                        if sign * facing > -0.3:
                            pad[1], pad[2], pad[3], pad[4] = (
                                pad[1] + sign * facing,
                                pad[2] + y,
                                pad[3] + z,
                                pad[4] + y * y + z * z,
                            )
                            pad[5], pad[6], pad[7] = (
                                pad[5] + body.sigmas[i],
                                pad[6] + body.measured[i],
                                pad[7] + body.grippable[i],
                            )
                            touching += 1
                pad /= max(touching, 1)
                pad[0] = face
    return pads


def _poses(middles: Array, closing: Array, up: Array) -> Array:
    """(pairs, turns and bites, 4, 4)."""
    steepest = unit(closing * (closing @ up)[:, None] - up + 1e-6 * np.roll(closing, 1, axis=1))
    across = np.cross(closing, steepest)
    approach = np.cos(TURNS)[:, None] * steepest[:, None] + np.sin(TURNS)[:, None] * across[:, None]
    poses = np.tile(np.eye(4), (len(middles), len(BITES), len(TURNS), 1, 1))
    poses[..., :3, 0], poses[..., :3, 2] = closing[:, None, None], approach[:, None]
    poses[..., :3, 1] = np.cross(poses[..., :3, 2], poses[..., :3, 0])
    poses[..., :3, 3] = middles[:, None, None] + np.array(BITES)[:, None, None] * approach[:, None]
    return poses.reshape(len(middles), len(BITES) * len(TURNS), 4, 4)


def candidates(body: Body, gripper: Gripper, up: Array, attempt: int) -> Candidates:
    """Best first. Each attempt starts from other seeds."""
    # Whatever a palm can reach over lies high, so the seeds favour it.
    rise = body.points @ up
    chances = body.grippable * (0.25 + np.exp((rise - rise.max()) / 0.03)) * (1.15 - np.abs(body.normals @ up)) + 1e-9
    seeds = np.random.default_rng(attempt).choice(len(rise), SEEDS, p=chances / chances.sum())
    opposites = _opposites(body, seeds, gripper.opening - 2 * CLEARANCE)
    first, second = np.unique(np.column_stack([seeds.repeat(2), opposites.ravel()])[opposites.ravel() >= 0], axis=0).T
    closing, line = unit(body.normals[first] - body.normals[second]), body.points[first] - body.points[second]
    # Across a round body the pads find the diameter by themselves, so the seed's own line is kept.
    poses = _poses(body.points[first] - closing * (line * closing).sum(axis=1, keepdims=True) / 2, closing, up)
    spans = np.minimum(np.linalg.norm(line, axis=1) + 0.02, gripper.opening + 0.01)
    pads = _close(body, poses, spans, gripper.finger_width / 2, gripper.pad_length / 2).reshape(-1, 2, 8)
    poses, (x, facing, y, z, spread, sigma, measured, grippable) = poses.reshape(-1, 4, 4), np.moveaxis(pads, 2, 0)
    widths = x[:, 1] - x[:, 0]
    poses[:, :3, 3] += poses[:, :3, 0] * x.mean(axis=1, keepdims=True)
    patches = np.sqrt(np.maximum(spread - y * y - z * z, 0)).mean(axis=1)
    skew = np.hypot(y[:, 1] - y[:, 0], z[:, 1] - z[:, 0])
    lever = body.centre - poses[:, :3, 3] - poses[:, :3, 1] * y.mean(1)[:, None] - poses[:, :3, 2] * z.mean(1)[:, None]
    torque = np.cross(lever, up)
    twist, room = np.abs((torque * poses[:, :3, 0]).sum(axis=1)), (gripper.opening - widths) / 2 - 2 * sigma.max(axis=1)
    costs = [
        8 * (1 - facing.min(axis=1)),
        skew / (0.01 + 0.3 * np.abs(widths)),
        0.2 * twist / (patches + 0.003),  # what turns the object between the pads
        0.25 * np.linalg.norm(torque, axis=1) / (np.abs(widths) + 0.025),
        0.3 * np.exp(-patches / 0.003),
        0.15 * (np.abs(y).mean(axis=1) / gripper.finger_width + np.maximum(z.mean(axis=1), 0) / gripper.pad_length) * 4,
        0.25 * (1 + poses[:, :3, 2] @ up),
        0.5 * np.exp(-room / 0.003),
        0.5 * (1 - measured.mean(axis=1)) + sigma.mean(axis=1) / 0.006,
    ]
    scores = np.exp(-0.5 * np.sum(costs, axis=0))
    sound = (
        (facing.min(axis=1) > FRICTION_CONE)
        & (grippable.min(axis=1) > 0.999)
        & (widths > 0)
        & (poses[:, :3, 2] @ up < 0.05)
    )
    order = np.flatnonzero(sound & (widths < gripper.opening - 2 * CLEARANCE))
    order = order[np.argsort(-scores[order], kind="stable")]
    return Candidates(poses[order], widths[order], scores[order], measured.mean(axis=1)[order])
