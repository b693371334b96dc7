"""Dense alignment of a frame to a keyframe: photometric and point-to-plane, coarse to fine.

It is inverse compositional, so every Jacobian belongs to the keyframe and a frame needs only a grey pyramid.
"""

from typing import NamedTuple

import numpy as np

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.depth import NEAREST
from objslam.geometry.quadratic import robust_weight
from objslam.geometry.transforms import exp, invert, log
from objslam.tracking.reference import UNKNOWNS, Level, Reference, Samples

ITERATIONS = (4, 6, 8, 12, 12, 12, 12)
UNSEEN = np.float32(1e9)
MIN_SAMPLES = 40
# Neighbouring samples share their errors, so the normal equations claim more certainty than there is.
OVERCONFIDENCE = 10.0


class Alignment(NamedTuple):
    T_keyframe_camera: Array
    information: Array  # of a twist on the left
    overlap: float  # the share of the keyframe's surface samples that found a depth
    agreement: float  # the share of those that lie on the frame's surface
    correlation: float  # of the grey levels; 1 where there is too little texture to tell
    residual: float  # the median gap between the two surfaces, in metres

    @property
    def succeeded(self) -> bool:
        return self.overlap > 0.1 and self.agreement > 0.55 and self.correlation > 0.45


@inner_kernel
def _bilinear(image: Array, u: float, v: float) -> tuple[float, float, float]:
    """The value, and the least and greatest of the four pixels."""
    i, j = int(v), int(u)
    a, b, c, d = float(image[i, j]), float(image[i, j + 1]), float(image[i + 1, j]), float(image[i + 1, j + 1])
    top, bottom = a + (u - j) * (b - a), c + (u - j) * (d - c)
    return top + (v - i) * (bottom - top), min(min(a, b), min(c, d)), max(max(a, b), max(c, d))


@inner_kernel
def _warp(T: Array, points: Array, i: int, camera: Camera, margin: float) -> tuple[float, float, float]:
    """The pixel and depth of a point; the depth is 0 out of view."""
    x, y, z = points[i, 0], points[i, 1], points[i, 2]
    depth = max(T[2, 0] * x + T[2, 1] * y + T[2, 2] * z + T[2, 3], 1e-6)
    u = (T[0, 0] * x + T[0, 1] * y + T[0, 2] * z + T[0, 3]) / depth * camera.fx + camera.cx
    v = (T[1, 0] * x + T[1, 1] * y + T[1, 2] * z + T[1, 3]) / depth * camera.fy + camera.cy
    return u, v, depth if 0 <= u < camera.width - margin and 0 <= v < camera.height - margin else 0.0


@inner_kernel
def _texture_residuals(
    samples: Samples, T: Array, exposure: Array, image: Array, depth: Array, camera: Camera, step: int, out: Array
) -> None:
    for i in range(len(out)):
        u, v, z = _warp(T, samples.points, i, camera, step)
        out[i] = UNSEEN
        if z > 1e-3 and not 0 < depth[int(v), int(u)] < z * (0.95 - 0.02 * step):
            expected = samples.values[i] + exposure[0] * (samples.values[i] - 128) + exposure[1]
            out[i] = (_bilinear(image, u / step, v / step)[0] - expected) / samples.sigmas[i]


@inner_kernel
def _surface_residuals(samples: Samples, T: Array, depth: Array, camera: Camera, out: Array) -> None:
    for i in range(len(out)):
        u, v, z = _warp(T, samples.points, i, camera, 1.0)
        out[i] = UNSEEN
        if z > 1e-3:
            measured, least, greatest = _bilinear(depth, u, v)
            if least > max(0.97 * greatest, NEAREST):
                # The measured point lies on the sample's ray from the camera, at measured / z of the way.
                along = 0.0
                for k in range(3):
                    eye = -(T[0, k] * T[0, 3] + T[1, k] * T[1, 3] + T[2, k] * T[2, 3])
                    along += samples.jacobians[i, 3 + k] * (samples.points[i, k] - eye)
                if along < 0:
                    out[i] = (1 - measured / z) * along / samples.sigmas[i]


@kernel
def _accumulate(samples: Samples, residuals: Array, least_scale: float, H: Array, g: Array) -> None:
    """Add the samples' normal equations, under a Cauchy loss whose scale follows the residuals."""
    scale = 3.0
    for _ in range(4):
        total, count = 0.0, 1e-9
        for r in residuals:
            total, count = total + (min(abs(r), 2 * scale) if r < UNSEEN else 0.0), count + (r < UNSEEN)
        scale = max(total / count, least_scale)
    rows = np.zeros((UNKNOWNS + 1, len(residuals)), np.float32)
    for i in range(len(residuals)):
        if residuals[i] < UNSEEN:
            weight = np.sqrt(robust_weight((residuals[i] / scale) ** 2)) / scale
            for k in range(UNKNOWNS):
                rows[k, i] = weight / samples.sigmas[i] * samples.jacobians[i, k]
            rows[UNKNOWNS, i] = weight * residuals[i]
    for a in range(UNKNOWNS):
        for b in range(a, UNKNOWNS + 1):
            product = np.float32(0)
            for i in range(len(residuals)):
                product += rows[a, i] * rows[b, i]
            if b == UNKNOWNS:
                g[a] += product
            else:
                H[a, b] += product
                H[b, a] = H[a, b]


@inner_kernel
def _solve(A: Array, b: Array) -> None:
    """In place, for a positive definite matrix. numba takes seconds to compile numpy's."""
    for k in range(len(b)):
        for i in range(len(b)):
            share = A[i, k] / A[k, k] * (i != k)
            for j in range(k, len(b)):
                A[i, j] -= share * A[k, j]
            b[i] -= share * b[k]
    for k in range(len(b)):
        b[k] /= A[k, k]


@kernel
def _align_level(
    level: Level,
    image: Array,
    depth: Array,
    camera: Camera,
    step: int,
    iterations: int,
    T_guess: Array,
    prior: Array,
    T: Array,
    exposure: Array,
) -> tuple[Array, Array, Array, Array]:
    """Improve `T_keyframe_camera`; return it, the data's information, and both kinds of residual."""
    texture, surface = np.empty(len(level.texture.points), np.float32), np.empty(len(level.surface.points), np.float32)
    H = np.zeros((UNKNOWNS, UNKNOWNS))
    for _ in range(iterations):
        T_camera_keyframe, g = invert(T), np.zeros(UNKNOWNS)
        H[:] = 0
        _texture_residuals(level.texture, T_camera_keyframe, exposure, image, depth, camera, step, texture)
        _surface_residuals(level.surface, T_camera_keyframe, depth, camera, surface)
        _accumulate(level.texture, texture, 0.5, H, g)
        _accumulate(level.surface, surface, 0.3, H, g)
        damped, drift = H.copy(), log(T_guess @ T_camera_keyframe)
        for k in range(6):
            damped[k, k] += prior[k]
            g[k] += prior[k] * drift[k]
        damped[6, 6] += 100.0
        damped[7, 7] += 0.01
        _solve(damped, g)
        T, largest = exp(g) @ T, 0.0
        exposure[0], exposure[1] = exposure[0] + g[6], exposure[1] + g[7]
        for k in range(6):
            largest = max(largest, abs(g[k]))
        if largest * camera.fx < 0.04 * step:
            break
    return T, H, texture, surface


def _correlation(samples: Samples, residuals: Array, exposure: Array) -> float:
    seen = residuals < UNSEEN
    expected = samples.values[seen] * (1 + exposure[0])
    if seen.sum() < MIN_SAMPLES or expected.std() < 5:
        return 1.0 if exposure[0] > -0.5 else 0.0
    return float(np.corrcoef(samples.values[seen], expected + residuals[seen] * samples.sigmas[seen])[0, 1])


def residuals(
    reference: Reference, frame: Frame, pyramid: list[Array], T_keyframe_camera: Array, index: int = 0
) -> Array:
    """Of that level's samples of both kinds, in deviations, without improving the pose."""
    level, T, held = reference.levels[index], T_keyframe_camera, np.full(6, 1e12)
    found = _align_level(level, pyramid[index], frame.depth, frame.camera, 2**index, 1, T, held, T, np.zeros(2))
    return np.concatenate(found[2:])


def align(reference: Reference, frame: Frame, pyramid: list[Array], T_guess: Array, guess_sigma: float) -> Alignment:
    """Align a frame, starting from `T_keyframe_camera` = `T_guess`, which also holds what the scene leaves free."""
    T, exposure, prior = T_guess, np.zeros(2), np.full(6, guess_sigma**-2)
    for index in reversed(range(min(len(pyramid), len(reference.levels)))):
        level = reference.levels[index]
        T, H, texture, surface = _align_level(
            level, pyramid[index], frame.depth, frame.camera, 2**index, ITERATIONS[index], T_guess, prior, T, exposure
        )
    information = H[:6, :6] - H[:6, 6:] @ np.linalg.solve(H[6:, 6:] + 1e-6 * np.eye(2), H[6:, :6])
    found = np.abs(surface[surface < UNSEEN])
    overlap, agreement = (len(found) / len(surface), float((found < 3).mean())) if len(found) >= MIN_SAMPLES else (0, 0)
    correlation = _correlation(level.texture, texture, exposure)
    residual = float(np.median(found * level.surface.sigmas[surface < UNSEEN])) if len(found) else np.inf
    return Alignment(T, information / OVERCONFIDENCE, overlap, agreement, correlation, residual)
