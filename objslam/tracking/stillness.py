"""Telling a camera that stands still while something large moves from one that moves itself.

Alignment follows whatever has most samples, and over a plain table that may be an arm. But when a camera really moves,
nothing in the picture stays put. So the picture's cells vote between the two poses, and a minority is enough for rest.
"""

import numpy as np

from objslam.core.frame import Frame
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import rigid
from objslam.tracking.dense import UNSEEN, residuals
from objslam.tracking.reference import Reference

FITS, TELLS = 1.0, 2.5  # deviations
CELL, CLEAR = 0.04, 3  # radians; samples, and times the other side's, that decide a cell
MIN_VOTES, MINORITY = 4, 0.05
NUDGE = 3  # pixels


def votes(
    reference: Reference, frame: Frame, pyramid: list[Array], T_rest: Array, T_found: Array | None
) -> tuple[int, int]:
    """For the camera's pose at rest, and for the one that was found; both are `T_keyframe_camera`."""
    if T_found is None:  # then the rival is a small slide along the main surface, which would fit from anywhere
        normals = reference.levels[0].surface.jacobians[:, 3:6].astype(float)
        slide = np.linalg.eigh(normals.T @ normals)[1][:, :2].sum(axis=1)
        T_found = rigid(None, slide * NUDGE * reference.range / frame.camera.fx) @ T_rest
    rest, found = (residuals(reference, frame, pyramid, T) for T in (T_rest, T_found))
    telling = (np.maximum(rest, found) < UNSEEN) & (np.abs(rest - found) > TELLS)
    points = np.vstack([samples.points for samples in reference.levels[0]])[telling]
    cells = np.unique(np.floor(points[:, :2] / points[:, 2:] / CELL) @ [1, 1000], return_inverse=True)[1]
    ayes, noes = (np.bincount(cells, np.abs(each[telling]) < FITS) for each in (rest, found))
    return int((ayes >= CLEAR * np.maximum(noes, 1)).sum()), int((noes >= CLEAR * np.maximum(ayes, 1)).sum())
