"""The shapes that a fingertip could feel on an object, and the poses at which a contact is like one of them."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from objslam.geometry.arrays import Array, kernel
from objslam.geometry.field import Field, lattice, nearest, values
from objslam.geometry.meshing import unit
from objslam.geometry.transforms import apply, invert, rigid
from objslam.perception.touch.sensor import Imprint, TactileSensor

RADII, TURNS = np.array([0.002, 0.004, 0.0065]), 24
SPACING, MOST = 0.003, 8000  # of the entries
CORE = 0.003  # within this of its middle, a patch's normals say which way it faces
TOLERANCES = 0.00025 + 0.07 * RADII  # an entry is never quite at the contact, nor facing quite its way
ANGLES = 2 * np.pi * np.arange(TURNS) / TURNS
RINGS = RADII[:, None, None] * np.column_stack([np.cos(ANGLES), np.sin(ANGLES), np.zeros(TURNS)])


class Patch(NamedTuple):
    """A contact's shape: how far the surface is from rings in its tangent plane."""

    T_world_patch: Array  # z is the outward normal
    gaps: Array  # (rings, turns)
    touched: Array  # elsewhere the object is only known to be farther than the gel


def _frames(points: Array, normals: Array) -> Array:
    across = unit(np.cross(normals, np.eye(3)[np.abs(normals).argmin(axis=1)]))
    frames = np.tile(np.eye(4), (len(points), 1, 1))
    frames[:, :3] = np.stack([across, np.cross(normals, across), normals, points], axis=2)
    return frames


def patch_of(sensor: TactileSensor, imprint: Imprint, T_world_sensor: Array, pixels: Array) -> Patch:
    """`pixels` are rows and columns spread over the contact."""
    points, normals = sensor.surface_at(imprint, *pixels.T)
    middle = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]
    normal = unit(normals[np.linalg.norm(points - middle, axis=1) < CORE].sum(axis=0))
    T_sensor_patch, size = _frames(middle[None], normal[None])[0], np.array(imprint.depth.shape)
    rings = apply(T_sensor_patch, RINGS)
    at = np.rint(rings[..., 1::-1] / sensor.pixel + (size - 1) / 2).astype(int)
    seen, (rows, columns) = ((at >= 0) & (at < size)).all(axis=2), np.moveaxis(at.clip(0, size - 1), 2, 0)
    gel, facing = sensor.surface_at(imprint, rows, columns)
    gaps = np.where(seen, ((rings - gel) * facing).sum(axis=2), -1)
    return Patch(T_world_sensor @ T_sensor_patch, gaps, seen & imprint.contact[rows, columns])


@kernel
def _drawn(entries: Array, gaps: Array, touched: Array, shares: Array) -> Array:
    """Indices of an entry and a turn, for rising shares of all likeness. An entry's rings go round twice."""
    out = np.zeros((len(entries), TURNS), np.float32)
    for n in range(len(entries)):
        for ring in range(len(gaps)):
            for k in range(0, TURNS, 2):
                gap, most = gaps[ring, k], np.float32(2.5 * touched[ring, k])
                for turn in range(TURNS):
                    miss = min(max(entries[n, ring, k + turn] - gap, np.float32(-2.5)), most)
                    out[n, turn] += miss * miss
    doubts = np.float32(1) + (out.ravel() - out.min()) / np.float32(12)
    chances, drawn = np.float32(1) / (doubts * doubts * doubts), []
    whole, total, passed = chances.astype(np.float64).sum(), 0.0, 0
    for index in range(len(chances)):
        total += chances[index]
        if passed < len(shares) and shares[passed] * whole < total:
            drawn.append(index)
            while passed < len(shares) and shares[passed] * whole < total:
                passed += 1
    return np.array(drawn)


class Codebook:
    def __init__(self, field: Field) -> None:
        step = max(SPACING, np.ptp(field.bounds, axis=0).max() / 100)
        points = lattice(field.bounds, step).reshape(-1, 3)
        points = np.random.default_rng(0).permutation(points[np.abs(values(field, points)) < 0.5 * step])[:MOST]
        for _ in range(2):
            distance, normals, _ = nearest(field, points)
            points = points - distance[:, None] * normals
        near = KDTree(points).query(points, min(5, len(points)))[1]
        alike = np.einsum("nki,ni->nk", normals[near], normals) > -0.2  # and not a thin wall's other side
        self.frames = _frames(points, unit((normals[near] * alike[..., None]).sum(axis=1) + normals))
        rings = np.einsum("nij,rtj->nrti", self.frames[:, :3, :3], RINGS) + points[:, None, None]
        self._entries = np.tile(values(field, rings) / TOLERANCES[:, None], 2).astype(np.float32)
        self._turns = np.array([rigid(np.array([[c, -s, 0], [s, c, 0], [0, 0, 1]])) for c, s, _ in RINGS[0] / RADII[0]])

    def proposals(self, patch: Patch, count: int, rng: np.random.Generator) -> Array:
        """`T_object_world`s, each the likelier to be drawn the more its place is like the patch."""
        gaps, shares = (patch.gaps / TOLERANCES[:, None]).astype(np.float32), (np.arange(count) + rng.random()) / count
        entries, turns = np.divmod(_drawn(self._entries, gaps, patch.touched, shares), TURNS)
        return self.frames[entries] @ (self._turns @ invert(patch.T_world_patch))[turns]
