"""The shape of a free object, from views and presses in its own frame."""

import numpy as np

from objslam.config import Config
from objslam.core.map_object import MapObject
from objslam.core.measurement import Measurement
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field, grid_field, lattice, skin, values
from objslam.geometry.meshing import unit
from objslam.geometry.planes import frame_on
from objslam.geometry.transforms import apply
from objslam.shapes.completion import complete
from objslam.shapes.detail import fit_detail
from objslam.shapes.estimate import Estimate
from objslam.shapes.fitting import Fitter
from objslam.shapes.network import load_network
from objslam.shapes.observation import View
from objslam.shapes.shape import OTHER, CompletedShape
from objslam.shapes.volume import mean_sight

ROUGH, FINE = (600, 10), (4000, 50)  # of the neural SDF: samples and steps
BORDER = 3  # cells


def _in_frame(estimate: Estimate) -> Estimate:
    """The same shape on a grid along the axes of the frame that it is placed in."""
    shape, points = estimate.shape, apply(estimate.T_world_object, skin(estimate.field)[0])
    assert isinstance(shape, CompletedShape) and shape.doubt is not None
    voxel = float(np.ptp(shape.field.bounds[:, 0])) / (len(shape.field.grid) - 1)
    bounds = np.array([points.min(axis=0) - BORDER * voxel, points.max(axis=0) + BORDER * voxel])
    places = apply(estimate.T_object_world, lattice(bounds, voxel))

    def resampled(field: Field, at: Array) -> Field:
        return grid_field(values(field, at), bounds)

    field, doubt = resampled(shape.field, places), resampled(shape.doubt, places.clip(*shape.doubt.bounds))
    return Estimate(CompletedShape(shape.category, field, doubt), np.eye(4), "free")


def sculpted(views: list[View], presses: Measurement, ground: Array | None, config: Config, finely: bool) -> MapObject:
    """The completion network's shape, with the neural SDF fitted over it. Its frame is that of the views' poses.

    `ground` is a plane in that frame on which it once lay.
    """
    middle = np.mean([apply(T, seen.points.mean(axis=0)) for seen, T in views], axis=0)
    if ground is None:  # the network learnt from cameras above things, so up is where the cameras were
        up = unit(-mean_sight(views, middle) - 1e-3 * views[0].T_world_camera[:3, 2])
        ground = np.append(up, 1 - up @ middle)
    fitter = Fitter(views, frame_on(ground, middle), config, presses)
    network = load_network(config.completion_weights)
    estimate = _in_frame(complete(network, fitter.cloud(), fitter.T_world_ground, OTHER, finely))
    _, coverage, paint, field = fit_detail(estimate, views, presses, *(FINE if finely else ROUGH), not config.code_only)
    colours = np.vstack([seen.colours[:50] for seen, _ in views])
    return MapObject(
        1,
        OTHER,
        np.eye(4),
        field or estimate.field,
        stance="free",
        views=len(views),
        presses=round(presses.shares.sum()),
        coverage=coverage,
        paint=paint,
        colour=tuple(np.median(colours, axis=0).astype(int).tolist()),
        **estimate.shape.described(),
    )
