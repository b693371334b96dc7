"""Whether a gripper can get to a grasp."""

from typing import NamedTuple

import numpy as np

from objslam.config import Gripper
from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.planning.space import FreeSpace, is_free

SUPPORT_GAP = 0.002
SAMPLE_GAP = 0.011


class World(NamedTuple):
    points: Array  # of every body and obstacle near the grasps
    pads: Array  # the room to leave around each
    support: Array
    free: FreeSpace  # without keyframes, all space counts as seen


def boxes(gripper: Gripper, opening: float, approach: float = 0.0) -> Array:
    """The corners of the two fingers and the palm, drawn out backwards by `approach`."""
    tip, inner, half = gripper.pad_length / 2, opening / 2, gripper.finger_width / 2
    root, outer, palm = tip - gripper.finger_length, inner + gripper.finger_thickness, np.array(gripper.palm) / 2
    return np.array([
        [[-outer, -half, root - approach], [-inner, half, tip]],
        [[inner, -half, root - approach], [outer, half, tip]],
        [[-palm[0], -palm[1], root - 2 * palm[2] - approach], [palm[0], palm[1], root]],
    ])  # fmt: skip


@inner_kernel
def _place(T: Array, k: int, x: float, y: float, z: float) -> float:
    return T[k, 0] * x + T[k, 1] * y + T[k, 2] * z + T[k, 3]


@inner_kernel
def _above_support(world: World, T: Array, box: Array) -> bool:
    lowest = world.support[3]
    for k in range(3):
        rate = world.support[0] * T[0, k] + world.support[1] * T[1, k] + world.support[2] * T[2, k]
        lowest += world.support[k] * T[k, 3] + min(rate * box[0, k], rate * box[1, k])
    return bool(lowest > SUPPORT_GAP)


@inner_kernel
def _seen_empty(world: World, T: Array, box: Array) -> bool:
    nx, ny, nz = (
        int((box[1, 0] - box[0, 0]) / SAMPLE_GAP) + 1,
        int((box[1, 1] - box[0, 1]) / SAMPLE_GAP) + 1,
        int((box[1, 2] - box[0, 2]) / SAMPLE_GAP) + 1,
    )
    for k in range(nz + 1):
        z = box[1, 2] - (box[1, 2] - box[0, 2]) * k / nz
        for i in range(nx + 1):
            x = box[0, 0] + (box[1, 0] - box[0, 0]) * i / nx
            for j in range(ny + 1):
                y = box[0, 1] + (box[1, 1] - box[0, 1]) * j / ny
                if not is_free(world.free, _place(T, 0, x, y, z), _place(T, 1, x, y, z), _place(T, 2, x, y, z), 0):
                    return False
    return True


@inner_kernel
def _gap(world: World, T: Array, parts: Array) -> float:
    """The least room left between a padded point and the gripper. It stops at the first that is negative."""
    least = 1.0
    for i in range(len(world.points)):
        dx, dy, dz = world.points[i, 0] - T[0, 3], world.points[i, 1] - T[1, 3], world.points[i, 2] - T[2, 3]
        x, y = abs(dx * T[0, 0] + dy * T[1, 0] + dz * T[2, 0]), abs(dx * T[0, 1] + dy * T[1, 1] + dz * T[2, 1])
        z = dx * T[0, 2] + dy * T[1, 2] + dz * T[2, 2]
        for n in range(1, 3):
            gap = max(
                parts[n, 0, 0] - x, x - parts[n, 1, 0], y - parts[n, 1, 1], parts[n, 0, 2] - z, z - parts[n, 1, 2]
            )
            least = min(least, gap - world.pads[i])
        if least < 0:
            break
    return least


@kernel
def _first_clear(world: World, poses: Array, openings: Array, shut: Array, wanted: Array) -> tuple[int, int, float]:
    parts = shut.copy()
    for n in np.flatnonzero(wanted):
        T, best, best_gap = poses[n], -1, 0.0
        for m in range(openings.shape[1]):
            parts[0, :, 0], parts[1, :, 0] = shut[0, :, 0] - openings[n, m] / 2, shut[1, :, 0] + openings[n, m] / 2
            clear = True
            for box in parts:
                clear = clear and _above_support(world, T, box)
            for box in parts[: 2 * (len(world.free.depths) > 0)]:
                clear = clear and _seen_empty(world, T, box)
            gap = _gap(world, T, parts) if clear else 0.0
            if gap > best_gap:
                best, best_gap = m, gap
        if best >= 0 and (not len(world.free.depths) or _seen_empty(world, T, parts[2])):
            return int(n), best, best_gap
        wanted[n] = False
    return -1, -1, 0.0


def first_clear(
    world: World, gripper: Gripper, poses: Array, widths: Array, wanted: Array
) -> tuple[int, float, float] | None:
    """The first wanted pose that can be reached, with the opening that leaves most room, and that room.

    Those before it are struck from `wanted`.
    """
    openings = np.minimum(widths[:, None] + [0.012, 0.022, 0.036], gripper.opening)
    index, choice, gap = _first_clear(world, poses, openings, boxes(gripper, 0.0, gripper.approach), wanted)
    return None if index < 0 else (index, float(openings[index, choice]), gap)
