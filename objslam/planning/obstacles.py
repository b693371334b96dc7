"""What a tool can hit, as small discs, and the room that its boxes leave them."""

from typing import NamedTuple

import numpy as np

from objslam.core.relations import BACKGROUND
from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.planning.views import EMPTY, Views, looked_at

CELL, TABLE = 0.024, 40  # discs are passed over a cube at a time; cubes along a side of their table
NORMAL, RADIUS, PAD, OWNER = 3, 6, 7, 8  # columns of a disc, after its middle
LEAST_PAD = 0.0015
NOBODY = -1
WAY_OUT, SHADOW_CELL, IN_THE_WAY = 0.1, 0.004, 3  # how far an object is drawn back; its outline's cells; discs


class Obstacles(NamedTuple):
    discs: Array  # sorted by cube
    starts: Array  # of each cube's discs, and one more
    cubes: Array  # the middle of each one's discs, and the radius that holds them with their pads


def discs_of(points: Array, normals: Array, spacing: float, sigmas: Array | float, owner: int) -> Array:
    """They cover a surface that was sampled that far apart, and are padded by its deviation."""
    discs = np.empty((len(points), 9), np.float32)
    discs[:, :NORMAL], discs[:, NORMAL:RADIUS], discs[:, RADIUS] = points, normals, 0.6 * spacing
    discs[:, PAD], discs[:, OWNER] = np.maximum(sigmas, LEAST_PAD), owner
    return discs


@kernel
def _sorted(discs: Array) -> Obstacles:
    """Cubes that are a whole table apart become one, whose radius then holds both."""
    numbers, starts = np.zeros(len(discs), np.int64), np.zeros(TABLE**3 + 1, np.int64)
    for i in range(len(discs)):
        for k in range(3):
            numbers[i] = TABLE * numbers[i] + int(np.floor(discs[i, k] / CELL)) % TABLE
        starts[numbers[i] + 1] += 1
    filled, placed = np.cumsum(starts), np.empty_like(discs)
    starts = filled[np.append(np.flatnonzero(starts[1:]), TABLE**3)]
    for i, number in enumerate(numbers):
        for k in range(discs.shape[1]):
            placed[filled[number], k] = discs[i, k]
        filled[number] += 1
    cubes = np.zeros((len(starts) - 1, 4))
    for n in range(len(cubes)):
        for i in range(starts[n], starts[n + 1]):
            for k in range(3):
                cubes[n, k] += placed[i, k] / (starts[n + 1] - starts[n])
        for i in range(starts[n], starts[n + 1]):
            x, y, z = placed[i, 0] - cubes[n, 0], placed[i, 1] - cubes[n, 1], placed[i, 2] - cubes[n, 2]
            cubes[n, 3] = max(cubes[n, 3], np.sqrt(x * x + y * y + z * z) + placed[i, RADIUS] + placed[i, PAD])
    return Obstacles(placed, starts, cubes)


def obstacles_of(parts: list[Array]) -> Obstacles:
    return _sorted(np.vstack(parts))


def halved(boxes: Array) -> Array:
    """Of a symmetric tool's boxes, those that reach to positive x, as middles and half sides."""
    kept = boxes[boxes[:, 1, 0] > 0]
    return np.hstack([kept.mean(axis=1), np.ptp(kept, axis=1) / 2])


@inner_kernel
def along(T: Array, k: int, x: float, y: float, z: float) -> float:
    """The part of a vector along an axis of a pose."""
    return T[0, k] * x + T[1, k] * y + T[2, k] * z


@inner_kernel
def in_frame(T: Array, row: Array) -> tuple[float, float, float]:
    x, y, z = row[0] - T[0, 3], row[1] - T[1, 3], row[2] - T[2, 3]
    return along(T, 0, x, y, z), along(T, 1, x, y, z), along(T, 2, x, y, z)


@inner_kernel
def _outside(boxes: Array, x: float, y: float, z: float) -> float:
    """At least how far a point in their frame is from halved boxes; negative inside."""
    apart = 9.0
    for n in range(len(boxes)):
        across = max(abs(abs(x) - boxes[n, 0]) - boxes[n, 3], abs(y) - boxes[n, 4])
        apart = min(apart, max(across, abs(z - boxes[n, 2]) - boxes[n, 5]))
    return apart


@inner_kernel
def holds_any(T: Array, boxes: Array, points: Array) -> bool:
    for point in points:
        x, y, z = in_frame(T, point)
        if _outside(boxes, x, y, z) < 0:
            return True
    return False


@inner_kernel
def _gap(disc: Array, T: Array, boxes: Array, first: int) -> float:
    """The most that they are apart along the disc's normal or an axis of a box."""
    x, y, z = in_frame(T, disc)
    a, b, c = disc[NORMAL], disc[NORMAL + 1], disc[NORMAL + 2]
    a, b, c = along(T, 0, a, b, c) * (1 if x > 0 else -1), along(T, 1, a, b, c), along(T, 2, a, b, c)
    rx, ry = disc[RADIUS] * np.sqrt(max(1 - a * a, 0.0)), disc[RADIUS] * np.sqrt(max(1 - b * b, 0.0))
    rz, least = disc[RADIUS] * np.sqrt(max(1 - c * c, 0.0)), 9.0
    for box in boxes[first:]:
        dx, dz = abs(x) - box[0], z - box[2]
        across = abs(a * dx + b * y + c * dz) - abs(a) * box[3] - abs(b) * box[4] - abs(c) * box[5]
        least = min(least, max(across, abs(dx) - box[3] - rx, abs(y) - box[4] - ry, abs(dz) - box[5] - rz))
    return float(least - disc[PAD])


@inner_kernel
def room(world: Obstacles, T: Array, boxes: Array, gripped: int, enough: float, culprits: Array) -> float:
    """Between the halved boxes at a pose and the discs, up to `enough`; or some negative length.

    The first box may touch the `gripped` object. `culprits` are the discs last hit, which are tried first.
    """
    least, widest, front = enough, 0.0, -9.0
    for box in boxes:
        widest, front = max(widest, box[4]), max(front, box[2] + box[5])
    for n, index in enumerate(culprits):
        if index >= 0 and _gap(world.discs[index], T, boxes, int(world.discs[index, OWNER] == gripped)) < 0:
            culprits[0], culprits[n] = index, culprits[0]
            return -1e-6
    for n, cube in enumerate(world.cubes):
        x, y, z = in_frame(T, cube)
        if (
            abs(y) > widest + cube[3] + least
            or z > front + cube[3] + least
            or _outside(boxes, x, y, z) > cube[3] + least
        ):
            continue
        for index in range(world.starts[n], world.starts[n + 1]):
            x, y, z = in_frame(T, world.discs[index])
            if _outside(boxes, x, y, z) > world.discs[index, RADIUS] + world.discs[index, PAD] + least:
                continue
            least = min(least, _gap(world.discs[index], T, boxes, int(world.discs[index, OWNER] == gripped)))
            if least < 0:
                for k in range(len(culprits) - 1, 0, -1):
                    culprits[k] = culprits[k - 1]
                culprits[0] = index
                return least
    return least


@inner_kernel
def lowest(plane: Array, T: Array, boxes: Array) -> float:
    """The least height over a plane of halved boxes at a pose."""
    a, b, c = plane[0], plane[1], plane[2]
    x, y, z, least = abs(along(T, 0, a, b, c)), abs(along(T, 1, a, b, c)), along(T, 2, a, b, c), 9.0
    for box in boxes:
        least = min(least, z * box[2] - x * (box[0] + box[3]) - y * box[4] - abs(z) * box[5])
    return float(least + a * T[0, 3] + b * T[1, 3] + c * T[2, 3] + plane[3])


@kernel
def in_the_way(world: Obstacles, views: Views, points: Array, number: int, loose: bool, T: Array) -> int:
    """The owner of what an object would meet if it were drawn back along a pose's z, or NOBODY.

    What only brushes its outline does not count, since it may lie against a wall. Nor does guessed surface.
    """
    local = np.empty((3, len(points)))
    for i in range(len(points)):
        local[0, i], local[1, i], local[2, i] = in_frame(T, points[i])
    left, top = local[0].min() - SHADOW_CELL, local[1].min() - SHADOW_CELL
    width, height = local[0].max() - left + SHADOW_CELL, local[1].max() - top + SHADOW_CELL
    fronts, met = np.full((int(width / SHADOW_CELL) + 2, int(height / SHADOW_CELL) + 2), 9.0), 0
    for x, y, z in local.T:
        for n in range(4):  # samples may be sparser than cells
            i, j = int((x - left) / SHADOW_CELL + n // 2 - 0.5), int((y - top) / SHADOW_CELL + n % 2 - 0.5)
            fronts[i, j] = min(fronts[i, j], z)
    for n, cube in enumerate(world.cubes):
        x, y, _ = in_frame(T, cube)
        near = -cube[3] < x - left < width + cube[3] and -cube[3] < y - top < height + cube[3]
        for disc in world.discs[world.starts[n] : world.starts[n + 1] if near else 0]:
            x, y, z = in_frame(T, disc)
            i, j = int((x - left) / SHADOW_CELL), int((y - top) / SHADOW_CELL)
            counts = disc[OWNER] == BACKGROUND if loose else disc[OWNER] != number
            if counts and 2 <= i < len(fronts) - 2 and 2 <= j < fronts.shape[1] - 2:
                within = max(fronts[i - 2, j], fronts[i + 2, j], fronts[i, j - 2], fronts[i, j + 2]) < 9
                if within and -WAY_OUT < z - fronts[i, j] < -disc[PAD]:
                    x, y, z = disc[:NORMAL] + 2 * SHADOW_CELL * disc[NORMAL:RADIUS]
                    met += looked_at(views, x, y, z) == EMPTY
                if met >= IN_THE_WAY:
                    return int(disc[OWNER])
    return NOBODY
