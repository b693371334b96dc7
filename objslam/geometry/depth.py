"""Local surfaces in a noisy depth image."""

from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.camera import Camera

TAPS = 3  # on each side of the centre
CRACKED, CRACK = 0.01, 0.015  # a share of the pixels; the greatest step across one, as a share of its depth
# The depth given to the gripper's pixels. It hides what is behind them, where 0 would leave that open.
BLOCKED, NEAREST = 0.001, 0.01


class Surfels(NamedTuple):
    points: Array
    normals: Array  # facing the camera
    support: Array  # the share of the neighbourhood that lies on the same surface; 0 for an unusable pixel
    occluded: Array  # the share that lies clearly in front


@kernel
def cleaned(depth: Array, limit: float) -> Array:
    """A float32 image with 0 for everything outside (0, limit]. The test on bits catches NaN under fast maths.

    Depth that was thrown forwards onto finer colour pixels has a net of cracks one pixel wide, which are mended.
    """
    valid, top = np.empty_like(depth), np.float32(limit).view(np.uint32)
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            valid[v, u] = depth[v, u] if np.float32(depth[v, u]).view(np.uint32) <= top else 0
    cracks = 0
    for v in range(0, depth.shape[0], 16):
        for u in range(1, depth.shape[1] - 1):
            cracks += (valid[v, u] == 0) & (valid[v, u - 1] > 0) & (valid[v, u + 1] > 0)
    if cracks < CRACKED * depth.size / 16:
        return valid
    result = valid.copy()
    for v in range(1, depth.shape[0] - 1):
        for u in range(1, depth.shape[1] - 1):
            if valid[v, u] == 0:
                for dv, du in ((0, 1), (1, 0), (1, 1), (1, -1)):
                    before, after = valid[v - dv, u - du], valid[v + dv, u + du]
                    if abs(before - after) < CRACK * before:
                        result[v, u] = (before + after) / 2
                        break
    return result


@inner_kernel
def _fit(depth: Array, u: int, v: int, step: int, reach: float) -> tuple[float, float, float, float, float, float]:
    """Fit inverse depth, which is affine across a plane: value, slopes, mean squared residual, support, occlusion."""
    centre = float(depth[v, u])
    n = su = sv = suu = suv = svv = sw = swu = swv = sww = nearer = 0.0
    for dv in range(-TAPS * step, TAPS * step + 1, step):
        for du in range(-TAPS * step, TAPS * step + 1, step):
            if 0 <= v + dv < depth.shape[0] and 0 <= u + du < depth.shape[1]:
                z = depth[v + dv, u + du]
                if abs(z - centre) < centre * (0.012 + reach * max(abs(du), abs(dv))):
                    w = 1 / z - 1 / centre
                    n, su, sv, suu, suv, svv = n + 1, su + du, sv + dv, suu + du * du, suv + du * dv, svv + dv * dv
                    sw, swu, swv, sww = sw + w, swu + w * du, swv + w * dv, sww + w * w
                elif 0 < z < centre:
                    nearer += 1
    su, sv, sw = su / n, sv / n, sw / n
    suu, suv, svv = suu / n - su * su + 0.01, suv / n - su * sv, svv / n - sv * sv + 0.01
    swu, swv, determinant = swu / n - sw * su, swv / n - sw * sv, suu * svv - suv * suv
    a, b, total = (swu * svv - swv * suv) / determinant, (swv * suu - swu * suv) / determinant, (2 * TAPS + 1) ** 2
    return 1 / centre + sw - a * su - b * sv, a, b, sww / n - sw * sw - a * swu - b * swv, n / total, nearer / total


@kernel
def _surfels(depth: Array, camera: Camera, us: Array, vs: Array, step: int, out: Surfels) -> None:
    reach = 3 / camera.fx
    for i in range(len(us)):
        u, v = us[i], vs[i]
        if depth[v, u] < NEAREST:
            continue
        w, a, b, scatter, out.support[i], out.occluded[i] = _fit(depth, u, v, step, reach)
        # On a flat surface a wider window gives a far better normal.
        wide_w, wide_a, wide_b, wide_scatter, wide_support, _ = _fit(depth, u, v, 3 * step, reach)
        if wide_support > 0.9 and wide_scatter < 2.5 * scatter:
            w, a, b = (w + wide_w) / 2, wide_a, wide_b
        x, y = (u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy
        nx, ny = a * camera.fx, b * camera.fy
        nz = w - nx * x - ny * y
        length = -np.sqrt(nx * nx + ny * ny + nz * nz)
        out.points[i, 0], out.points[i, 1], out.points[i, 2] = x / w, y / w, 1 / w
        out.normals[i, 0], out.normals[i, 1], out.normals[i, 2] = nx / length, ny / length, nz / length


def surfels(depth: Array, camera: Camera, u: Array, v: Array) -> Surfels:
    """The smoothed point and normal at each pixel."""
    out = Surfels(np.zeros((len(u), 3)), np.zeros((len(u), 3)), np.zeros(len(u)), np.zeros(len(u)))
    _surfels(depth, camera, u.astype(np.int64), v.astype(np.int64), max(1, round(camera.fx / 300)), out)
    return out


def grid_surfels(depth: Array, camera: Camera, count: int) -> Surfels:
    """The usable surfels of a regular grid of about `count` pixels."""
    step = max(1, round(np.sqrt(depth.size / count)))
    v, u = np.mgrid[step // 2 : camera.height : step, step // 2 : camera.width : step]
    found = surfels(depth, camera, u.ravel(), v.ravel())
    return Surfels(*(column[found.support > 0.6] for column in found))
