"""The distance to a profile swept about the z axis, with perhaps a handle in the x-z plane.

The profile is a chain of capsules: the centre line of a wall, or the outline of a solid. A wall is therefore whole
however thin it is, and the value's derivative by every node is exact and cheap.
"""

import numpy as np

from objslam.geometry.arrays import Array, inner_kernel, kernel
from objslam.geometry.field_layout import Field

HARMONICS = (0, 1, 2, 4, 8)  # a node's radius at azimuth a is the sum of profile[k] * cos(HARMONICS[k] * a)
HEIGHT, HALF_THICKNESS, PROFILE_ROWS = 5, 6, 7
HANDLE_X, HANDLE_Z, HANDLE_RADIUS, HANDLE_FLAT, HANDLE_ROWS = 0, 1, 2, 3, 4
MIN_HALF_THICKNESS = 0.0005

_INDEX_BITS = np.int32(255)
_KEY_OFFSET = np.float32(0.0625)
_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-12)


@kernel
def bounds_of(profile: Array, handle: Array, stretch: float) -> Array:
    radius, reach, low, high = 0.0, 0.0, 1e9, -1e9
    for i in range(profile.shape[1]):
        t, z = profile[HALF_THICKNESS, i], profile[HEIGHT, i]
        ripple = abs(profile[1, i]) + abs(profile[2, i]) + abs(profile[3, i]) + abs(profile[4, i])
        radius, low, high = max(radius, profile[0, i] + ripple + t), min(low, z - t), max(high, z + t)
    for i in range(handle.shape[1]):
        t, z = handle[HANDLE_RADIUS, i], handle[HANDLE_Z, i]
        reach, low, high = max(reach, handle[HANDLE_X, i] + t), min(low, z - t), max(high, z + t)
    return np.array(
        ((-radius * stretch, -radius / stretch, low), (max(radius, reach) * stretch, radius / stretch, high))
    )


def body_points(field: Field) -> Array:
    """A coarse net over the outside of the swept body, handle aside."""
    profile, azimuths = field.profile, np.linspace(0, 2 * np.pi, 32, endpoint=False)[:, None]
    radii = np.cos(azimuths * HARMONICS) @ profile[:HEIGHT] + profile[HALF_THICKNESS]
    x, y = radii * np.cos(azimuths) * field.stretch, radii * np.sin(azimuths) / field.stretch
    return np.stack(np.broadcast_arrays(x, y, profile[HEIGHT]), axis=-1).reshape(-1, 3)


@inner_kernel
def _key(gap: float, index: int) -> np.int32:
    """Pack a distance and its index into one integer: the search for the least is then a vector loop."""
    return np.int32((np.float32(gap + _KEY_OFFSET).view(np.int32) & ~_INDEX_BITS) | np.int32(index))


@inner_kernel
def _unkey(key: np.int32) -> tuple[float, int]:
    return np.int32(key).view(np.float32) - _KEY_OFFSET, key & _INDEX_BITS  # type: ignore[return-value]


@inner_kernel
def _nearest(field: Field, x: float, y: float, z: float) -> tuple[float, int, bool]:
    """The value, the nearest segment (handle segments count from -1 down), and whether a solid holds the point."""
    P, H = field.profile, field.handle
    px, py, pz = np.float32(x / field.stretch), np.float32(y * field.stretch), np.float32(z)
    rho = np.sqrt(px * px + py * py + _TINY)
    c1 = px / rho
    c2 = c1 * c1 + c1 * c1 - _ONE
    c4 = c2 * c2 + c2 * c2 - _ONE
    c8 = c4 * c4 + c4 * c4 - _ONE
    least, crossings = np.int32(2**31 - 1), np.int32(0)
    for i in range(P.shape[1] - 1):
        a = P[0, i] + c1 * P[1, i] + c2 * P[2, i] + c4 * P[3, i] + c8 * P[4, i]
        b = P[0, i + 1] + c1 * P[1, i + 1] + c2 * P[2, i + 1] + c4 * P[3, i + 1] + c8 * P[4, i + 1]
        er, ez, dr, dz = b - a, P[HEIGHT, i + 1] - P[HEIGHT, i], rho - a, pz - P[HEIGHT, i]
        u = min(max((dr * er + dz * ez) / (er * er + ez * ez + _TINY), _ZERO), _ONE)
        thickness = P[HALF_THICKNESS, i] + u * (P[HALF_THICKNESS, i + 1] - P[HALF_THICKNESS, i])
        nr, nz = dr - u * er, dz - u * ez
        least = min(least, _key(np.sqrt(nr * nr + nz * nz) - thickness, i))
        spans = (P[HEIGHT, i] > pz) != (P[HEIGHT, i + 1] > pz)
        crossings = np.int32(crossings + np.int32(spans & ((dz * er - dr * ez) * ez > _ZERO)))
    value, segment = _unkey(least)
    if field.solid and crossings & 1:
        return -value - 2 * P[HALF_THICKNESS, segment], segment, True
    if H.shape[1] and px > -value and abs(py) - H[HANDLE_FLAT, 0] - H[HANDLE_RADIUS, 0] < value:
        side = max(abs(py) - H[HANDLE_FLAT, 0], _ZERO)
        least = np.int32(2**31 - 1)
        for i in range(H.shape[1] - 1):
            er, ez = H[HANDLE_X, i + 1] - H[HANDLE_X, i], H[HANDLE_Z, i + 1] - H[HANDLE_Z, i]
            dr, dz = px - H[HANDLE_X, i], pz - H[HANDLE_Z, i]
            u = min(max((dr * er + dz * ez) / (er * er + ez * ez + _TINY), _ZERO), _ONE)
            nr, nz = dr - u * er, dz - u * ez
            least = min(least, _key(np.sqrt(nr * nr + nz * nz + side * side) - H[HANDLE_RADIUS, 0], i))
        gap, link = _unkey(least)
        if gap < value:
            return gap, -1 - link, False
    return value, segment, False


@inner_kernel
def value_at(field: Field, x: float, y: float, z: float) -> float:
    return _nearest(field, x, y, z)[0]


@inner_kernel
def _add_row(out: Array, field: Field, row: int, weight: float) -> None:
    factor = np.float32(weight)
    for k in range(out.shape[0]):
        out[k] += factor * field.jacobian[row, k]


@inner_kernel
def _profile_gradient(
    field: Field, i: int, sign: float, x: float, y: float, z: float, by_shape: Array
) -> tuple[float, float, float, float, float]:
    P, nodes = field.profile, field.profile.shape[1]
    rho = np.sqrt(x * x + y * y + 1e-12)
    c1, s1 = x / rho, y / rho
    c2, s2 = 2 * c1 * c1 - 1, 2 * s1 * c1
    c4, s4 = 2 * c2 * c2 - 1, 2 * s2 * c2
    cosines, slopes = (1.0, c1, c2, c4, 2 * c4 * c4 - 1), (0.0, -s1, -2 * s2, -4 * s4, -16 * s4 * c4)
    a = b = a_slope = b_slope = 0.0
    for k in range(5):
        a, b = a + cosines[k] * P[k, i], b + cosines[k] * P[k, i + 1]
        a_slope, b_slope = a_slope + slopes[k] * P[k, i], b_slope + slopes[k] * P[k, i + 1]
    er, ez, dr, dz = b - a, float(P[HEIGHT, i + 1]) - P[HEIGHT, i], rho - a, z - P[HEIGHT, i]
    length2 = er * er + ez * ez + 1e-12
    u = min(max((dr * er + dz * ez) / length2, 0.0), 1.0)
    nr, nz = dr - u * er, dz - u * ez
    gap = np.sqrt(nr * nr + nz * nz + 1e-18)
    growth = P[HALF_THICKNESS, i + 1] - P[HALF_THICKNESS, i]
    thickness = P[HALF_THICKNESS, i] + u * growth
    # Where the thickness changes along the segment, sliding the nearest point changes the value too.
    slide = -growth / length2 if 0 < u < 1 else 0.0
    by_rho, by_z = sign * nr / gap + slide * er, sign * nz / gap + slide * ez
    by_br, by_bz = slide * nr - u * by_rho, slide * nz - u * by_z
    by_ar, by_az = -by_rho - by_br, -by_z - by_bz
    if by_shape.shape[0]:
        for k in range(5):
            _add_row(by_shape, field, k * nodes + i, by_ar * cosines[k])
            _add_row(by_shape, field, k * nodes + i + 1, by_br * cosines[k])
        _add_row(by_shape, field, HEIGHT * nodes + i, by_az)
        _add_row(by_shape, field, HEIGHT * nodes + i + 1, by_bz)
        _add_row(by_shape, field, HALF_THICKNESS * nodes + i, u - 1)
        _add_row(by_shape, field, HALF_THICKNESS * nodes + i + 1, -u)
    sideways = (by_ar * a_slope + by_br * b_slope) / rho
    return sign * gap - thickness, by_rho * c1 - sideways * s1, by_rho * s1 + sideways * c1, by_z, thickness


@inner_kernel
def _handle_gradient(
    field: Field, i: int, x: float, y: float, z: float, by_shape: Array
) -> tuple[float, float, float, float, float]:
    H, nodes, first = field.handle, field.handle.shape[1], field.profile.size
    ex, ez = float(H[HANDLE_X, i + 1]) - H[HANDLE_X, i], float(H[HANDLE_Z, i + 1]) - H[HANDLE_Z, i]
    dx, dz = x - H[HANDLE_X, i], z - H[HANDLE_Z, i]
    u = min(max((dx * ex + dz * ez) / (ex * ex + ez * ez + 1e-12), 0.0), 1.0)
    nx, ny, nz = dx - u * ex, max(abs(y) - H[HANDLE_FLAT, 0], 0.0), dz - u * ez
    gap = np.sqrt(nx * nx + ny * ny + nz * nz + 1e-18)
    nx, ny, nz = nx / gap, ny / gap, nz / gap
    if by_shape.shape[0]:
        for node, share in ((i, 1 - u), (i + 1, u)):
            _add_row(by_shape, field, first + HANDLE_X * nodes + node, -share * nx)
            _add_row(by_shape, field, first + HANDLE_Z * nodes + node, -share * nz)
        _add_row(by_shape, field, first + HANDLE_RADIUS * nodes, -1.0)
        _add_row(by_shape, field, first + HANDLE_FLAT * nodes, -ny)
    return gap - H[HANDLE_RADIUS, 0], nx, ny if y > 0 else -ny, nz, float(H[HANDLE_RADIUS, 0])


@inner_kernel
def gradient_at(
    field: Field, x: float, y: float, z: float, by_shape: Array
) -> tuple[float, float, float, float, float]:
    for k in range(by_shape.shape[0]):
        by_shape[k] = 0
    _, segment, inside = _nearest(field, x, y, z)
    x, y = x / field.stretch, y * field.stretch
    if segment < 0:
        value, gx, gy, gz, wall = _handle_gradient(field, -1 - segment, x, y, z, by_shape)
    else:
        value, gx, gy, gz, wall = _profile_gradient(field, segment, -1.0 if inside else 1.0, x, y, z, by_shape)
    _add_row(by_shape, field, field.jacobian.shape[0] - 1, gy * y - gx * x)
    return value, gx / field.stretch, gy * field.stretch, gz, 0.0 if field.solid else wall
