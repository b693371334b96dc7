"""Between a field in metres and its outline: the box-normalised vector that the decoder predicts.

Going back to a field enforces what no code may break: walls keep a thickness, necks stay open and handles stay
attached. Each quantity on that path is a dual number: its value, then its derivative by each shape variable.
"""

from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.field import Field, swept_field
from objslam.geometry.swept import HALF_THICKNESS, HANDLE_ROWS, HEIGHT, MIN_HALF_THICKNESS, PROFILE_ROWS

PROFILE_NODES, HANDLE_NODES = 33, 17
WALL_START = 6  # a vessel's nodes before this one are its base and foot
HANDLE_SINK = 0.5  # a handle's ends lie this many of its radii outside the wall's centre line
CODE_SIZE = 16
SHAPE_SIZE = 3 + CODE_SIZE  # the shape variables: log width, log depth, log height, then the code
PROFILE_SIZE = PROFILE_ROWS * PROFILE_NODES
OUTLINE_SIZE = PROFILE_SIZE + 2 * HANDLE_NODES + 2

_MIN_RADIUS, _MIN_HANDLE_RADIUS = 0.002, 0.0015
_LEAN = np.linspace(0, 1, HANDLE_NODES)[:, None]


class Shape(NamedTuple):
    field: Field
    scale: Array  # the body's width, depth and height


class OutlineParts(NamedTuple):
    """Views of an outline's first axis. Lengths are in body radii, and heights in body heights."""

    profile: Array  # as a field's, with the higher harmonics as shares of the radius
    handle_reach: Array  # beyond the line between the handle's roots
    handle_z: Array
    handle_section: Array  # radius and flat half-width

    @classmethod
    def of(cls, outline: Array) -> "OutlineParts":
        handle = outline[PROFILE_SIZE:]
        profile = outline[:PROFILE_SIZE].reshape(PROFILE_ROWS, PROFILE_NODES, *outline.shape[1:])
        return cls(profile, handle[:HANDLE_NODES], handle[HANDLE_NODES:-2], handle[-2:])


def outline_of(shape: Shape) -> Array:
    outline, profile, handle = np.zeros(OUTLINE_SIZE), shape.field.profile, shape.field.handle
    parts, radius, height = OutlineParts.of(outline), np.sqrt(shape.scale[0] * shape.scale[1]) / 2, shape.scale[2]
    parts.profile[:] = profile / radius
    parts.profile[1:HEIGHT] = profile[1:HEIGHT] / np.maximum(profile[0], 1e-6)
    parts.profile[HEIGHT] = profile[HEIGHT] / height
    if handle.size:
        parts.handle_reach[:] = (handle[0] - np.linspace(handle[0, 0], handle[0, -1], HANDLE_NODES)) / radius
        parts.handle_z[:], parts.handle_section[:] = handle[1] / height, handle[2:, 0] / radius
    return outline


def _times(a: Array, b: Array) -> Array:
    product = a * b[..., :1]
    product[..., 1:] += a[..., :1] * b[..., 1:]
    return product


def _at_least(a: Array, floor: float) -> Array:
    excess = a[..., :1] - floor
    root = np.sqrt(excess**2 + 2e-4**2)
    result = a * ((1 + excess / root) / 2)
    result[..., :1] = floor + (excess + root) / 2
    return result


def _wall_radius(profile: Array, z: Array) -> Array:
    radii, heights = profile[0, WALL_START:], profile[HEIGHT, WALL_START:]
    i = min(max(int(np.searchsorted(heights[:, 0], z[0])), 1), len(heights) - 1)
    rise, step = z - heights[i - 1], heights[i] - heights[i - 1]
    if not 0 < rise[0] < step[0]:
        return radii[i if rise[0] > 0 else i - 1]
    share = (rise - rise[0] / step[0] * step) / step[0]
    share[0] = rise[0] / step[0]
    return radii[i - 1] + _times(share, radii[i] - radii[i - 1])


def field_of(outline: Array, log_scale: Array, solid: bool, with_handle: bool) -> Field:
    """The field of a dual outline (OUTLINE_SIZE, 1 + SHAPE_SIZE) at the given scale."""
    radius, height, log_stretch = np.zeros((3, 1 + SHAPE_SIZE))
    radius[:3] = np.exp((log_scale[0] + log_scale[1]) / 2) / 2 * np.array([1, 0.5, 0.5])
    height[[0, 3]] = np.exp(log_scale[2])
    log_stretch[:3] = (log_scale[0] - log_scale[1]) / 2, 0.5, -0.5

    parts = OutlineParts.of(outline)
    profile = np.zeros_like(parts.profile)
    off_axis = slice(1, -1 if solid else None)
    profile[0, off_axis] = _at_least(_times(parts.profile[0, off_axis], radius), _MIN_RADIUS)
    profile[1:HEIGHT] = _times(parts.profile[1:HEIGHT], profile[0])
    profile[HEIGHT] = _times(parts.profile[HEIGHT], height)
    if solid:
        profile[HALF_THICKNESS, :, 0] = MIN_HALF_THICKNESS
    else:
        profile[HALF_THICKNESS] = _at_least(_times(parts.profile[HALF_THICKNESS], radius), MIN_HALF_THICKNESS)

    handle = np.zeros((HANDLE_ROWS, HANDLE_NODES if with_handle else 0, 1 + SHAPE_SIZE))
    if with_handle:
        thickness, flat = _times(parts.handle_section, radius)
        handle[1], handle[2] = _times(parts.handle_z, height), _at_least(thickness, _MIN_HANDLE_RADIUS)
        handle[3] = _at_least(flat, 0.0)
        top, bottom = (_wall_radius(profile, handle[1, end]) for end in (0, -1))
        handle[0] = (1 - _LEAN) * top + _LEAN * bottom + HANDLE_SINK * handle[2]
        handle[0, 1:-1] += _times(parts.handle_reach[1:-1], radius)
    rows = np.vstack([profile.reshape(-1, 1 + SHAPE_SIZE), handle.reshape(-1, 1 + SHAPE_SIZE), log_stretch])
    return swept_field(profile[..., 0], handle[..., 0], solid, np.exp(log_stretch[0]), rows[:, 1:])
