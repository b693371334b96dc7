"""The outline in the colour image: rays that must graze the object. Unlike depth, it has no offset of its own."""

import numpy as np

from objslam.geometry.arrays import Array, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.depth import BLOCKED
from objslam.geometry.transforms import invert, moved
from objslam.tracking.free.glimpse import Glimpse, Palette, hue_of
from objslam.tracking.free.volume import Volume, surface_at

RIM, MOST_RAYS = 0.2, 110  # the cosine under which a surface is seen edge on
SEARCH, FLANK = 4, 3  # pixels on each side of where an edge is expected, and of an edge
CONTRAST, LEAST_ODDS = 15.0, 0.7
STEPS = 9  # along a ray, on each side of the expected point


@kernel
def _edges(colour: Array, depth: Array, camera: Camera, odds: Array, T: Array, skin: Array, gap: float) -> Array:
    """For points of the skin that are on the outline, the point at their depth on the ray through the edge."""
    found, count, reach = np.empty((MOST_RAYS, 3)), 0, SEARCH + FLANK
    line, votes = np.empty((2 * reach + 1, 3)), np.empty(2 * reach + 1)
    for row in skin:
        x, y, z = moved(T, row[0], row[1], row[2])
        nx, ny, nz = moved(T, row[3], row[4], row[5])
        nx, ny, nz = nx - T[0, 3], ny - T[1, 3], nz - T[2, 3]
        if z < 0.01 or (nx * x + ny * y + nz * z) ** 2 > RIM**2 * (x * x + y * y + z * z) or count == MOST_RAYS:
            continue
        u, v, du, dv = x / z * camera.fx + camera.cx, y / z * camera.fy + camera.cy, nx - nz * x / z, ny - nz * y / z
        length = np.hypot(du, dv)
        du, dv = du / length, dv / length
        if not (reach + 1 < u < camera.width - reach - 2 and reach + 1 < v < camera.height - reach - 2):
            continue
        inner, outer = (
            depth[round(v - reach * dv), round(u - reach * du)],
            depth[round(v + reach * dv), round(u + reach * du)],
        )
        if 0 < outer < z + gap or 0 < inner < z - 4 * gap or depth[round(v), round(u)] == np.float32(BLOCKED):
            continue
        for n in range(2 * reach + 1):
            a, b = u + (n - reach) * du, v + (n - reach) * dv
            p, q = int(a), int(b)
            for k in range(3):
                top = colour[q, p, k] * (p + 1 - a) + colour[q, p + 1, k] * (a - p)
                line[n, k] = top * (q + 1 - b) + (
                    colour[q + 1, p, k] * (p + 1 - a) + colour[q + 1, p + 1, k] * (a - p)
                ) * (b - q)
            votes[n] = min(max(odds[hue_of(colour, round(b), round(a))], -2.0), 2.0)
        best, at = 0.0, 0
        for n in range(FLANK, 2 * reach + 1 - FLANK):
            inside, outside = votes[n - 2] + votes[n - FLANK], -votes[n + 2] - votes[n + FLANK]
            step = 0.0
            for k in range(3):
                step += (line[n - 1, k] - line[n + 1, k]) ** 2
            if min(inside, outside) > 2 * LEAST_ODDS and step > max(best, CONTRAST**2):
                best, at = step, n
        if at:
            # Each pixel of the edge is a mixture of its two sides, and the object's shares add up to its place.
            mixed = whole = 0.0
            for k in range(3):
                side = line[at - 2, k] - line[at + 2, k]
                mixed += side * (line[at - 1, k] + line[at, k] + line[at + 1, k] - 3 * line[at + 2, k])
                whole += side * side
            shift = at - reach - 1.5 + min(max(mixed / (whole + 1e-9), 0.0), 3.0)
            found[count] = (u + shift * du - camera.cx) / camera.fx * z, (v + shift * dv - camera.cy) / camera.fy * z, z
            count += 1
    return found[:count]


@kernel
def _grazed(volume: Volume, T: Array, points: Array, reach: float, sure: float) -> Array:
    """Each point, slid along its ray to where that comes deepest into the measured surface."""
    found, count = np.empty_like(points), 0
    for point in points:
        least, at, slant = 1.0, 0.0, 1.0
        length = np.sqrt(point[0] ** 2 + point[1] ** 2 + point[2] ** 2)
        for n in range(-STEPS, STEPS + 1):
            scale = 1 + n * abs(n) / STEPS**2 * reach / length
            x, y, z = moved(T, scale * point[0], scale * point[1], scale * point[2])
            distance, nx, ny, nz, doubt, _ = surface_at(volume, x, y, z, 0.0, 0.0, 0.0)
            if doubt < sure and distance < least:
                least, at = distance, scale
                slant = abs(nx * (x - T[0, 3]) + ny * (y - T[1, 3]) + nz * (z - T[2, 3])) / (scale * length)
        if slant < 3 * RIM:
            found[count], count = at * point, count + 1
    return found[:count]


def outline(
    seen: Glimpse, palette: Palette, volume: Volume, skin: Array, T_volume_camera: Array, radius: float, sure: float
) -> Array:
    """Points in the camera's frame that should lie on the surface. Where something nearer hides it, there are none."""
    frame = seen.frame
    images = frame.colour, frame.depth, frame.camera, palette.against_all
    points = _edges(*images, invert(T_volume_camera), skin, radius / 4)
    return _grazed(volume, T_volume_camera, points, radius, sure)
