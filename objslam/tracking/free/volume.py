"""The field that a free object is tracked against: a grid whose nodes each know the surface nearest to them.

A node holds a distance, a normal and a doubt, so it stands for a small plane. Edges stay sharp, the two sides of a
wall stay apart, and the noise of the distances never becomes a slope that would hold a round thing's spin.
Measurements are averaged in as they come. Where there are none, the nodes hold a guess.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from objslam.geometry.alignment import set_twist_jacobian
from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.field import Field, gradient_at, grid_field
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import moved

DISTANCE, NX, NY, NZ, DOUBT, WEIGHT, EMPTY = range(7)  # EMPTY counts the frames that saw through the node
UNKNOWN = 1.0  # the doubt of a node that has not even a guess
MOST_WEIGHT, LEAST_WEIGHT = 30.0, 0.01
BAND, MARGIN = 3.0, 0.2  # voxels around a surface that it speaks for; room to grow, as a share of the longest side
OUTLIER = 4.0  # deviations, for Tukey's loss
MOST_NODES, NUDGE = 1_500_000, 1e-5


class Volume(NamedTuple):
    nodes: Array  # float32 (nx, ny, nz, 8)
    origin: Array
    voxel: float

    @classmethod
    def around(cls, bounds: Array, voxel: float) -> "Volume":
        nodes = np.zeros((*np.rint(np.ptp(bounds, axis=0) / voxel).astype(int) + 1, 8), np.float32)
        nodes[..., DISTANCE] = nodes[..., DOUBT] = UNKNOWN
        return cls(nodes, np.array(bounds[0], float), float(voxel))

    @property
    def bounds(self) -> Array:
        return self.origin + np.outer([0, self.voxel], np.subtract(self.nodes.shape[:3], 1))

    @property
    def field(self) -> Field:
        return grid_field(self.nodes[..., DISTANCE], self.bounds)

    def holding(self, points: Array) -> "Volume":
        """Itself, or a larger one if any of the points is near its border."""
        box, (low, high) = np.array([points.min(axis=0), points.max(axis=0)]), self.bounds
        room = MARGIN * np.ptp(box, axis=0).max()
        gaps = np.array([box[0] - low, high - box[1]])
        before, after = np.where(gaps < room / 2, np.ceil((room - gaps) / self.voxel), 0).astype(int)
        if not (before + after).any():
            return self
        larger = Volume.around(np.array([low - self.voxel * before, high + self.voxel * after]), self.voxel)
        larger.nodes[tuple(slice(a, a + n) for a, n in zip(before, self.nodes.shape, strict=False))] = self.nodes
        if larger.nodes[..., 0].size > MOST_NODES:
            return Volume(larger.nodes[::2, ::2, ::2].copy(), larger.origin, 2 * self.voxel)
        return larger


@kernel
def _fill(volume: Volume, field: Field, T: Array, doubt: float, weight: float) -> None:
    nodes, unused = volume.nodes, np.empty(0, np.float32)
    for i in range(nodes.shape[0]):
        for j in range(nodes.shape[1]):
            for k in range(nodes.shape[2]):
                if nodes[i, j, k, WEIGHT] > 0:
                    continue
                x, y, z = _place(volume, T, i, j, k)
                # On a grid's own node the slope differs from side to side.
                one = gradient_at(field, x + NUDGE, y + NUDGE, z + NUDGE, unused)
                other = gradient_at(field, x - NUDGE, y - NUDGE, z - NUDGE, unused)
                value, gx, gy, gz = one[0] + other[0], one[1] + other[1], one[2] + other[2], one[3] + other[3]
                scale = 1 / np.sqrt(gx * gx + gy * gy + gz * gz + 1e-12)
                for axis in range(3):
                    nodes[i, j, k, NX + axis] = (T[0, axis] * gx + T[1, axis] * gy + T[2, axis] * gz) * scale
                nodes[i, j, k, DISTANCE] = value * (scale if field.profile.size else 0.5)
                nodes[i, j, k, DOUBT], nodes[i, j, k, WEIGHT] = doubt, weight


def fill(volume: Volume, field: Field, T_field_volume: Array, doubt: float, weight: float = 0.0) -> None:
    """Give the unmeasured nodes a field's values. With a weight they count as measured."""
    _fill(volume, field, np.ascontiguousarray(T_field_volume), float(doubt), float(weight))


def correct(volume: Volume, distance: Callable[[Array], Array]) -> None:
    """Give the nodes near the surface finer distances."""
    near = np.abs(volume.nodes[..., DISTANCE]) < 2 * BAND * volume.voxel
    volume.nodes[..., DISTANCE][near] = distance(volume.origin + volume.voxel * np.argwhere(near))


@inner_kernel
def _place(volume: Volume, T: Array, i: int, j: int, k: int) -> tuple[float, float, float]:
    origin, voxel = volume.origin, volume.voxel
    return moved(T, origin[0] + i * voxel, origin[1] + j * voxel, origin[2] + k * voxel)


@inner_kernel
def surface_at(
    volume: Volume, x: float, y: float, z: float, tx: float, ty: float, tz: float
) -> tuple[float, float, float, float, float, bool]:
    """The distance, normal and doubt of the surface that faces the unit direction t; and whether the place is empty."""
    nodes, voxel = volume.nodes, volume.voxel
    a, b, c = (x - volume.origin[0]) / voxel, (y - volume.origin[1]) / voxel, (z - volume.origin[2]) / voxel
    e, f = min(max(a, 0.0), nodes.shape[0] - 1.001), min(max(b, 0.0), nodes.shape[1] - 1.001)
    g = min(max(c, 0.0), nodes.shape[2] - 1.001)  # beyond the border, its nodes' planes go on
    i, j, k = int(e), int(f), int(g)
    total = distance = nx = ny = nz = doubt = 0.0
    empty = True
    for corner in range(8):
        p, q, r = i + (corner >> 2), j + ((corner >> 1) & 1), k + (corner & 1)
        empty &= nodes[p, q, r, EMPTY] > nodes[p, q, r, WEIGHT]
        gx, gy, gz, own = nodes[p, q, r, NX], nodes[p, q, r, NY], nodes[p, q, r, NZ], nodes[p, q, r, DOUBT]
        if gx * tx + gy * ty + gz * tz > -0.3:
            weight = (1 - abs(e - p)) * (1 - abs(f - q)) * (1 - abs(g - r)) / (own * own)
            distance += weight * (nodes[p, q, r, DISTANCE] + voxel * (gx * (a - p) + gy * (b - q) + gz * (c - r)))
            nx, ny, nz, doubt, total = (
                nx + weight * gx,
                ny + weight * gy,
                nz + weight * gz,
                doubt + weight * own,
                total + weight,
            )
    if total < 1e-6:
        return UNKNOWN, 0.0, 0.0, 0.0, UNKNOWN, empty
    scale = 1 / np.sqrt(nx * nx + ny * ny + nz * nz + 1e-12)
    return distance / total, nx * scale, ny * scale, nz * scale, doubt / total, empty


@inner_kernel
def tukey(squared: float) -> float:
    """The square root of Tukey's weight for a squared, whitened residual."""
    return max(1 - squared / OUTLIER**2, 0.0)


@kernel
def _rows(volume: Volume, T: Array, points: Array, towards: Array, along: float, across: float) -> Array:
    rows = np.zeros((len(points), 7))
    for i in range(len(points)):
        x, y, z = moved(T, points[i, 0], points[i, 1], points[i, 2])
        tx, ty, tz = moved(T, towards[i, 0], towards[i, 1], towards[i, 2])
        tx, ty, tz = tx - T[0, 3], ty - T[1, 3], tz - T[2, 3]
        distance, nx, ny, nz, doubt, _ = surface_at(volume, x, y, z, tx, ty, tz)
        sigma = np.sqrt((along * (nx * tx + ny * ty + nz * tz)) ** 2 + across**2 + doubt**2)
        scale = tukey((distance / sigma) ** 2) / sigma
        set_twist_jacobian(rows[i], x, y, z, scale * nx, scale * ny, scale * nz)
        rows[i, 6] = scale * distance
    return rows


def misfit(
    volume: Volume, T_volume_points: Array, points: Array, towards: Array, along: float, across: float, share: float
) -> Quadratic:
    """The cost of a twist of the volume's frame, for points that err by `along` in the direction `towards`."""
    return Quadratic.of_rows(np.sqrt(share) * _rows(volume, T_volume_points, points, towards, along, across))


class Probe(NamedTuple):
    distances: Array
    normals: Array
    doubts: Array
    empty: Array


@kernel
def _probe(volume: Volume, points: Array, towards: Array, out: Probe) -> None:
    for i in range(len(points)):
        found = surface_at(
            volume, points[i, 0], points[i, 1], points[i, 2], towards[i, 0], towards[i, 1], towards[i, 2]
        )
        out.distances[i], out.normals[i, 0], out.normals[i, 1], out.normals[i, 2], out.doubts[i], out.empty[i] = found


def probe(volume: Volume, points: Array, towards: Array) -> Probe:
    out = Probe(np.empty(len(points)), np.empty((len(points), 3)), np.empty(len(points)), np.empty(len(points), bool))
    _probe(volume, np.ascontiguousarray(points), np.ascontiguousarray(towards), out)
    return out


@kernel
def skin(volume: Volume, most: int) -> Array:
    """Rows of a point and its normal, spread over the measured surface."""
    nodes, found, count = volume.nodes, np.empty((volume.nodes.size // 32, 6)), 0
    for i in range(nodes.shape[0]):
        for j in range(nodes.shape[1]):
            for k in range(nodes.shape[2]):
                distance, weight = nodes[i, j, k, DISTANCE], nodes[i, j, k, WEIGHT]
                if abs(distance) < volume.voxel / 2 and weight > nodes[i, j, k, EMPTY] + 0.3 and count < len(found):
                    for axis, index in enumerate((i, j, k)):
                        normal = found[count, 3 + axis] = nodes[i, j, k, NX + axis]
                        found[count, axis] = volume.origin[axis] + index * volume.voxel - distance * normal
                    count += 1
    order = (np.arange(min(count, most)) * 0.6180339887 % 1 * count).astype(np.int64)  # so that any first few are fair
    return found[order]


@inner_kernel
def _average(node: Array, distance: float, nx: float, ny: float, nz: float, weight: float, sigma: float) -> None:
    total = node[WEIGHT] + weight
    share = weight / total
    nx, ny, nz = (
        node[NX] + share * (nx - node[NX]),
        node[NY] + share * (ny - node[NY]),
        node[NZ] + share * (nz - node[NZ]),
    )
    scale = 1 / np.sqrt(nx * nx + ny * ny + nz * nz + 1e-12)
    node[DISTANCE] += share * (distance - node[DISTANCE])
    node[NX], node[NY], node[NZ] = nx * scale, ny * scale, nz * scale
    node[WEIGHT], node[DOUBT] = min(total, MOST_WEIGHT), sigma * (0.3 + 0.4 / np.sqrt(total))


@kernel
def fuse_view(
    volume: Volume, T_camera_volume: Array, camera: Camera, surfels: Array, clear: Array, sigma: float
) -> None:
    """`surfels` is an image of the object's points and normals, zero elsewhere; `clear` how far each ray is empty."""
    nodes, T, voxel = volume.nodes, T_camera_volume, volume.voxel
    band = max(BAND * voxel, 2.5 * sigma)
    for i in range(nodes.shape[0]):
        for j in range(nodes.shape[1]):
            for k in range(nodes.shape[2]):
                x, y, z = _place(volume, T, i, j, k)
                rate = 1 / max(z, 1e-3)
                column, row = x * rate * camera.fx + camera.cx + 0.5, y * rate * camera.fy + camera.cy + 0.5
                if not (0 <= column < camera.width and 0 <= row < camera.height):
                    continue
                u, v = np.uint32(column), np.uint32(row)
                ahead = surfels[v, u, 2] - z
                if clear[v, u] - z > band:
                    nodes[i, j, k, EMPTY] = min(nodes[i, j, k, EMPTY] + 1, MOST_WEIGHT)
                    if nodes[i, j, k, WEIGHT] > 0 and nodes[i, j, k, DISTANCE] < voxel:
                        nodes[i, j, k, WEIGHT] *= 0.8
                        nodes[i, j, k, DOUBT] = min(1.25 * nodes[i, j, k, DOUBT], UNKNOWN)
                        if nodes[i, j, k, WEIGHT] < LEAST_WEIGHT:
                            nodes[i, j, k, WEIGHT] = 0
                elif abs(ahead) < 1.5 * band:
                    nx, ny, nz = surfels[v, u, 3], surfels[v, u, 4], surfels[v, u, 5]
                    distance = nx * (x - surfels[v, u, 0]) + ny * (y - surfels[v, u, 1]) - nz * ahead
                    # The surface that is nearest to a node has the last word on it.
                    weight = -nz / (1 + (ahead * BAND / band) ** 2 / 2) ** 2
                    if weight > LEAST_WEIGHT:
                        gx, gy = T[0, 0] * nx + T[1, 0] * ny + T[2, 0] * nz, T[0, 1] * nx + T[1, 1] * ny + T[2, 1] * nz
                        gz = T[0, 2] * nx + T[1, 2] * ny + T[2, 2] * nz
                        _average(nodes[i, j, k], distance, gx, gy, gz, weight, sigma)


@kernel
def fuse_press(volume: Volume, points: Array, normals: Array, sigma: float) -> None:
    """Each node near a press takes the plane of its nearest point."""
    nodes, voxel, places = volume.nodes, volume.voxel, (points - volume.origin) / volume.voxel
    for i in range(max(int(places[:, 0].min()) - 1, 0), min(int(places[:, 0].max()) + 3, nodes.shape[0])):
        for j in range(max(int(places[:, 1].min()) - 1, 0), min(int(places[:, 1].max()) + 3, nodes.shape[1])):
            for k in range(max(int(places[:, 2].min()) - 1, 0), min(int(places[:, 2].max()) + 3, nodes.shape[2])):
                least, n = 3.0, -1
                for other in range(len(places)):
                    gap = (i - places[other, 0]) ** 2 + (j - places[other, 1]) ** 2 + (k - places[other, 2]) ** 2
                    if gap < least:
                        least, n = gap, other
                if n >= 0:
                    nx, ny, nz = normals[n, 0], normals[n, 1], normals[n, 2]
                    distance = nx * (i - places[n, 0]) + ny * (j - places[n, 1]) + nz * (k - places[n, 2])
                    _average(nodes[i, j, k], voxel * distance, nx, ny, nz, 1 / (1 + least) ** 2, sigma)
