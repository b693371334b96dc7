"""A mesh as the swept shape that the prior learns: its axis, heading, profile and handle."""

import cv2
import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.exterior import distance_field, exterior, voxel_size
from objslam.geometry.field import Field, nearest, swept_field
from objslam.geometry.painted import Painted
from objslam.geometry.swept import HANDLE_ROWS, HARMONICS, MIN_HALF_THICKNESS
from objslam.geometry.transforms import about_z, apply, invert, rigid
from objslam.lab.simulation.crockery import evenly
from objslam.shapes.outline import HANDLE_NODES, PROFILE_NODES, WALL_START, Shape

AZIMUTHS = (np.arange(32) + 0.5) * np.pi / 16
LEVELS, STEPS, CAP = 70, 160, 3
HANDLE_REACH = 0.25  # of the body's radius


def _heading(points: Array, hollow: bool) -> tuple[Array, Array]:
    """`T_mesh_shape`, with x along a handle or else the long side; and which points are on a handle."""
    height = points[:, 2].max()
    foot = cv2.minAreaRect(points[points[:, 2] < 0.1 * height, :2].astype(np.float32))
    offsets, level = points[:, :2] - foot[0], (points[:, 2] / height * 19.99).astype(int).clip(0)
    radius, azimuth = np.linalg.norm(offsets, axis=1), np.arctan2(offsets[:, 1], offsets[:, 0])
    sector = ((azimuth + np.pi) / np.pi * 11.999).astype(int)
    reach = np.zeros((20, 24))
    np.maximum.at(reach, (level, sector), radius)
    # A handle is what has no match on the far side.
    beyond = radius - np.maximum(np.roll(reach, 12, axis=1), np.median(reach, axis=1)[:, None])[level, sector]
    if hollow and (beyond > HANDLE_REACH * np.median(reach)).mean() > 0.004:
        x, y = offsets[beyond > HANDLE_REACH * np.median(reach)].mean(axis=0)
        handle = (beyond > 0.003) & (np.cos(azimuth - np.arctan2(y, x)) > 0.85)
        return rigid(None, (*foot[0], 0)) @ about_z(np.arctan2(y, x)), handle
    centre, (across, along), degrees = cv2.minAreaRect(points[:, :2].astype(np.float32))
    return rigid(None, (*centre, 0)) @ about_z(np.radians(degrees + 90 * (along > across))), np.zeros(len(points), bool)


def _handle(points: Array, wall: float) -> Array:
    """Its centre line by angle about the middle of its loop."""
    x, y, z = points.T
    middle = (z.min() + z.max()) / 2
    angle = np.arctan2((x - wall).clip(0), z - middle)
    groups = np.array_split(np.argsort(angle), 12)
    line = np.array([[(np.ptp(c[g]) / 2 + c[g].min()) for c in (x, z)] for g in groups])
    radius = np.median([np.ptp(np.hypot(x[g] - wall, z[g] - middle)) / 2 for g in groups])
    flat = max(np.median([np.ptp(y[g]) / 2 for g in groups]) - radius, 0)
    x, z = evenly(np.vstack([[wall, line[0, 1]], line, [wall, line[-1, 1]]]), HANDLE_NODES - 1).T
    return np.stack([x, z, np.full_like(x, radius), np.full_like(x, flat)])


class Measured:
    def __init__(self, painted: Painted) -> None:
        """The mesh stands on z = 0, in metres."""
        surface = exterior(painted)[0]
        self._field: Field = distance_field(surface, voxel_size(painted.mesh.vertices))[0]
        self._T_mesh_shape, heights = (
            _heading(surface.points, True)[0],
            np.linspace(0, surface.points[:, 2].max(), STEPS),
        )
        filled = self._inside(np.column_stack([np.zeros((STEPS, 2)), heights]))
        self._underside, self._floor = (
            (float(heights[filled][0]), float(heights[filled][-1])) if filled.any() else (0.0, 0.003)
        )
        self.hollow = self._floor < 0.4 * heights[-1]
        self._T_mesh_shape, on_handle = _heading(surface.points, self.hollow)
        self.points = apply(invert(self._T_mesh_shape), surface.points)
        self._handle_points, body = self.points[on_handle], self.points[~on_handle]
        self._size = np.array([*2 * np.abs(body[:, :2]).max(axis=0), body[:, 2].max()])
        self.has_handle = len(self._handle_points) > 60

    def _inside(self, points: Array) -> Array:
        found = nearest(self._field, apply(self._T_mesh_shape, points.reshape(-1, 3)))
        return found.distance.reshape(points.shape[:-1]) < 0

    def _walls(self, heights: Array, stretch: float) -> tuple[Array, Array]:
        """The inner and the outer radius at each height and azimuth; NaN where there is no wall."""
        radii = np.linspace(0, 0.75 * np.sqrt(self._size[0] * self._size[1]), STEPS)
        z, a, r = np.meshgrid(heights, AZIMUTHS, radii, indexing="ij")
        inside = self._inside(np.stack([r * np.cos(a) * stretch, r * np.sin(a) / stretch, z], axis=-1))
        there = np.where(inside.any(axis=2), 1, np.nan)
        if self.has_handle:
            there[:, np.cos(AZIMUTHS) > 0.9] = np.nan
        return (radii[inside.argmax(axis=2)] - radii[1] / 2) * there, (
            radii[-1 - inside[..., ::-1].argmax(axis=2)] + radii[1] / 2
        ) * there

    def shape(self, solid: bool, with_handle: bool) -> Shape | None:
        """None if it is not of that kind."""
        if (not solid and not self.hollow) or (with_handle and not self.has_handle):
            return None
        width, depth, height = self._size
        size = np.array([depth if self.has_handle else width, depth, height])
        stretch, heights = (
            np.sqrt(size[0] / size[1]),
            np.linspace(0.0007 if solid else self._floor + 0.0007, height - 0.0007, LEVELS),
        )
        inner, outer = self._walls(heights, stretch)
        if (whole := np.isfinite(outer).mean(axis=1) > 0.6).sum() < LEVELS / 2:
            return None
        rings, heights, across = (
            (outer if solid else (inner + outer) / 2)[whole],
            heights[whole],
            (outer - inner)[whole],
        )
        rings = np.where(np.isfinite(rings), rings, np.nanmedian(rings, axis=1, keepdims=True))
        harmonics = np.linalg.lstsq(np.cos(np.outer(AZIMUTHS, HARMONICS)), rings.T)[0]
        z = evenly(np.column_stack([harmonics[0], heights]), PROFILE_NODES - 1 - (2 * CAP if solid else WALL_START))[
            :, 1
        ]
        slant = np.cos(np.arctan(np.gradient(harmonics[0], heights)))
        halves = np.full(len(heights), MIN_HALF_THICKNESS) if solid else np.nanmedian(across, axis=1) / 2 * slant
        wall = np.array([np.interp(z, heights, row) for row in (*harmonics, heights, halves.clip(MIN_HALF_THICKNESS))])

        def disc(end: int, count: int, level: float, half: float, reach: float = 1.0) -> Array:
            shares = np.linspace(0, reach, count, endpoint=reach < 1)
            return np.vstack([wall[:5, end, None] * shares, np.full((2, count), [[level], [half]])])

        if solid:
            wall[0] -= MIN_HALF_THICKNESS
            profile = np.hstack(
                [disc(0, CAP, z[0], MIN_HALF_THICKNESS), wall, disc(-1, CAP, z[-1], MIN_HALF_THICKNESS)[:, ::-1]]
            )
        else:
            half = max((self._floor - self._underside) / 2, MIN_HALF_THICKNESS)
            base, foot = disc(0, WALL_START - 1, self._floor - half, half, 0.97), wall[:, :1].copy()
            foot[5:] = min(half, 0.003)
            profile = np.hstack([base, foot, wall])
        handle = np.zeros((HANDLE_ROWS, 0))
        if with_handle:
            handle = _handle(self._handle_points, np.interp(self._handle_points[:, 2].mean(), z, wall[0] + wall[6]))
        return Shape(swept_field(profile, handle, solid, stretch), size)
