"""The motions under which a shape looks the same, found by aligning it to itself from every start."""

import numpy as np
from scipy.spatial.transform import Rotation

from objslam.geometry.alignment import align_many, distinct
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field, nearest
from objslam.geometry.transforms import apply, rigid

SYMMETRIC, ALIKE = 0.012, 0.045  # how far all of the surface may move, and most of it, in diameters
APART = np.radians(9)
SPIN_STEPS = 36


def lookalike_turns(field: Field, points: Array, normals: Array, starts: Array, diameter: float) -> tuple[Array, Array]:
    """The motions, the identity first, and how far each moves the surface."""
    middle, axes = points.mean(axis=0), np.linalg.eigh(np.cov(points.T))[1].T

    def errors(turns: Array, percentile: int = 99) -> Array:
        moved = np.vstack([apply(T, points[:400]) for T in turns])
        return (
            np.percentile(np.abs(nearest(field, moved).distance).reshape(len(turns), -1), percentile, axis=1) / diameter
        )

    def about_middle(rotations: Array) -> Array:
        return np.array([rigid(R, middle - R @ middle) for R in rotations])

    sigmas = diameter * np.geomspace(0.1, 0.01, 10)
    found, _ = align_many(field, about_middle(starts[:, :3, :3]), points[:150], normals[:150], sigmas)
    turns = np.concatenate([np.eye(4)[None], found[np.argsort(errors(found))]])
    # Alignment stops anywhere along a continuous symmetry, so that is sampled evenly about its best axis.
    spins = Rotation.from_matrix(turns[1:30, :3, :3]).as_rotvec()
    axes = np.vstack([axes, [each / np.linalg.norm(each) for each in spins if np.linalg.norm(each) > 0.3] or axes])
    trials = [
        errors(about_middle(Rotation.from_rotvec(np.outer([0.7, 1.9], axis)).as_matrix()), 90).max() for axis in axes
    ]
    if min(trials) < ALIKE:
        angles = np.arange(SPIN_STEPS) * 2 * np.pi / SPIN_STEPS
        spun = about_middle(Rotation.from_rotvec(np.outer(angles, axes[np.argmin(trials)])).as_matrix())
        spun[1:] = align_many(field, spun[1:], points[:300], normals[:300], sigmas[-3:])[0]
        turns = np.concatenate([spun, turns])
    turns = turns[errors(turns, 90) < ALIKE]
    turns = turns[distinct(turns, np.zeros(3), APART, np.inf, len(turns))]
    return turns, np.append(0, errors(turns)[1:])
