"""Marking the voxels of a cube that a depth image saw to be empty, a bit for each."""

import numpy as np

from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.camera import Camera
from objslam.geometry.transforms import moved

BLOCK = 8  # voxels on a side of what is culled together; a byte holds a column of them along z


@inner_kernel
def _block_span(T: Array, camera: Camera, images: Array, i: int, j: int, k: int, radius: float) -> tuple[bool, bool]:
    """Whether the images could set any of a block's bits, and whether they could clear any."""
    x, y, z = moved(T, i + 3.5, j + 3.5, k + 3.5)
    if z < -radius:
        return False, False
    left, right, top, bottom = 0, camera.width, 0, camera.height
    if z > 2 * radius:
        u, v = x / z * camera.fx + camera.cx, y / z * camera.fy + camera.cy
        reach = 1.3 * radius / (z - radius) * max(camera.fx, camera.fy)
        left, right = int(max(u - reach, 0)), int(min(u + reach + 2, right))
        top, bottom = int(max(v - reach, 0)), int(min(v + reach + 2, bottom))
    deepest = shaded = np.float32(0)
    for row in range(top, bottom, 2):
        for column in range(left, right, 2):
            deepest, shaded = max(deepest, images[0, row, column]), max(shaded, images[1, row, column])
    return bool(deepest > max(z - radius, 0)), bool(shaded > max(z - radius, 0))


@kernel
def carve(free: Array, T_camera_voxels: Array, camera: Camera, images: Array) -> bool:
    """Voxels before `images[0]` become free; those between it and `images[1]` unknown. Returns whether any changed."""
    T, changed = T_camera_voxels, False
    radius = 0.87 * BLOCK * np.sqrt(T[0, 0] ** 2 + T[1, 0] ** 2 + T[2, 0] ** 2)
    for i0 in range(0, free.shape[0], BLOCK):
        for j0 in range(0, free.shape[1], BLOCK):
            for byte in range(free.shape[2]):
                sets, clears = _block_span(T, camera, images, i0, j0, BLOCK * byte, radius)
                for n in range(BLOCK * BLOCK if sets or clears else 0):
                    i, j = i0 + n // BLOCK, j0 + n % BLOCK
                    bits = np.int64(free[i, j, byte])
                    for bit in range(BLOCK if clears or bits != 255 else 0):
                        x, y, z = moved(T, i, j, BLOCK * byte + bit)
                        u, v = x / z * camera.fx + camera.cx + 0.5, y / z * camera.fy + camera.cy + 0.5
                        if z > 0 and 0 <= u < camera.width and 0 <= v < camera.height:
                            if z < images[0, int(v), int(u)]:
                                bits |= 1 << bit
                            elif z < images[1, int(v), int(u)]:
                                bits &= ~(1 << bit)
                    changed |= bits != free[i, j, byte]
                    free[i, j, byte] = bits
    return changed
