"""What is fitted on top of a shape: its neural SDF, its colours, and where it was measured."""

from typing import NamedTuple

import numpy as np

from objslam.core.measurement import Measurement
from objslam.core.paint import Paint
from objslam.core.surface import Coverage
from objslam.geometry.correction import Correction
from objslam.geometry.field import Field
from objslam.geometry.meshing import unit
from objslam.geometry.transforms import apply
from objslam.shapes.baking import baked
from objslam.shapes.estimate import Estimate
from objslam.shapes.evidence import FREE_SPACE, TOUCH, gather
from objslam.shapes.neural import fit_correction
from objslam.shapes.observation import View
from objslam.shapes.shape import CompletedShape, MeshShape

BAKED_CELLS = 40  # for each sample
PAINT_SAMPLES, PAINT_FACING = 3, 0.35  # for each sample of the shape; at a slant, colour is often the background's


class Fitted(NamedTuple):
    correction: Correction | None  # of a coded shape
    coverage: Coverage
    paint: Paint | None
    baked: Field | None  # a completed shape with its correction


def _paint(estimate: Estimate, views: list[View], most: int) -> Paint | None:
    parts, rows = [], slice(most // len(views))
    for seen, T_world_camera in views:
        T, points, normals = estimate.T_object_world @ T_world_camera, seen.points[rows], seen.normals[rows]
        squarely = np.einsum("ij,ij->i", normals, unit(points)) < -PAINT_FACING
        parts.append((apply(T, points[squarely]), normals[squarely] @ T[:3, :3].T, seen.colours[rows][squarely]))
    points, normals, colours = (np.vstack(column) for column in zip(*parts, strict=True))
    return Paint(points.astype(np.float32), normals.astype(np.float32), colours) if len(points) else None


def fit_detail(
    estimate: Estimate, views: list[View], presses: Measurement, samples: int, steps: int, corrected: bool
) -> Fitted:
    """A mesh is taken at its word."""
    found, fitted, field = gather(estimate, views, presses, samples), None, None
    if corrected and not isinstance(estimate.shape, MeshShape):
        # Over a grid the fit holds all through space, so each sample counts where it was measured.
        is_completed = isinstance(estimate.shape, CompletedShape)
        places = found.feet + is_completed * found.offsets[:, None] * found.normals
        fitted = fit_correction(found._replace(feet=places), estimate.field.bounds, steps)
        moved = fitted.offsets(places, found.normals, found.walls)
        found = found._replace(offsets=found.offsets - moved)
        if is_completed:
            found = found._replace(feet=found.feet + moved[:, None] * found.normals)
            field = baked(estimate.field, fitted, BAKED_CELLS * samples)
    found = found.subset(found.kinds != FREE_SPACE)
    coverage = Coverage(found.feet, found.normals, found.precisions, found.offsets, found.kinds == TOUCH)
    return Fitted(None if field else fitted, coverage, _paint(estimate, views, PAINT_SAMPLES * samples), field)
