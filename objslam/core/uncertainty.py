"""How each vertex is known, and how far it may be from the true surface.

The logarithm of the deviation is linear in a few cues. `objslam train uncertainty` fits their weights to the errors
of simulated runs.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from objslam.core.surface import Coverage, Origin
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field, values
from objslam.geometry.meshing import Mesh, smoothed, vertex_normals

SHIPPED = Path(__file__).parents[1] / "weights" / "uncertainty.json"
NORMAL_WEIGHT = 0.008  # metres that a unit of difference in normals counts for, which keeps a wall's sides apart
NEIGHBOURS, NEIGHBOURHOOD = 8, 0.008
SEEN_WITHIN, TOUCHED_WITHIN, FAR = 0.007, 0.005, 0.06
GUESSED_HANDLE_SIGMA = 0.015
KNOWN_SIGMA = 0.0007  # all over an object that is one of the user's meshes: the error of its pose
SMOOTHING = 10  # rounds: the cues are noisier than the errors that they foretell
CUES = (
    "one",
    "precision",
    "gap",
    "gap_to_either_side",
    "departure",
    "underside",
    "crease",
    "foretold",
    "handle",
)
HANDLE_CUE = CUES.index("handle")
_NOTHING = Coverage(np.full((1, 3), 1e3), np.zeros((1, 3)), np.zeros(1), np.zeros(1), np.zeros(1, bool))


def certainty(
    base: Mesh, moved: Array, on_handle: Array, floor: Array | None, measured: Coverage | None, doubt: Field | None
) -> tuple[Array, Array]:
    """The origin and the CUES of each vertex of a base surface, which the correction moved by `moved`."""
    measured, normals = measured if measured and len(measured.feet) else _NOTHING, vertex_normals(base)
    tree = KDTree(np.hstack([measured.feet, NORMAL_WEIGHT * measured.normals]), compact_nodes=False)
    places = np.hstack([base.vertices, NORMAL_WEIGHT * normals])
    gaps, near = tree.query(places, np.arange(min(NEIGHBOURS, tree.n)) + 1, eps=1)
    origin = np.zeros(len(places), np.uint8)
    origin[np.where(measured.touched[near], FAR, gaps).min(axis=1) < SEEN_WITHIN] = Origin.SEEN
    origin[np.where(measured.touched[near], gaps, FAR).min(axis=1) < TOUCHED_WITHIN] = Origin.TOUCHED

    weights = measured.precisions[near] * np.exp(-((gaps / NEIGHBOURHOOD) ** 2) / 2)
    precision, gap = weights.sum(axis=1) + 2e5, np.minimum(gaps[:, 0], FAR)
    departure = np.abs(moved) + np.abs((weights * measured.residuals[near]).sum(axis=1)) / precision
    either_side = np.minimum(KDTree(measured.feet, compact_nodes=False).query(base.vertices, eps=1)[0], FAR)
    up = np.array([0.0, 0.0, 1.0]) if floor is None else floor[:3]
    cues = [
        np.log(precision),
        np.log(gap + 0.003),
        np.log(either_side + 0.003),
        np.log(departure + 5e-4),
        np.maximum(-normals @ up, 0) * np.minimum(gap / 0.01, 1),
        np.sqrt(np.maximum(1 - np.linalg.norm(smoothed(base, normals, 3), axis=1), 0)),
        np.log(0.001 + gap / 5 if doubt is None else values(doubt, base.vertices.clip(*doubt.bounds)).clip(1e-4)),
    ]
    return origin, np.column_stack([np.ones(len(gap)), smoothed(base, np.column_stack(cues), SMOOTHING), on_handle])


@cache
def _weights() -> dict[str, dict[str, float]]:
    return dict(json.loads(SHIPPED.read_bytes()))


def deviations(cues: Array, origin: Array, coded: bool) -> Array:
    """Inferred surface has rarer and larger errors, so it has a factor of its own."""
    weights = _weights()["coded" if coded else "completed"]
    factors = np.where(origin == Origin.INFERRED, weights["inferred_factor"], weights["measured_factor"])
    return factors * np.exp(cues @ [weights[name] for name in CUES])
