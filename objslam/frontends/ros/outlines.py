"""Objects as they were last sent, so that only a change that matters is sent again."""

from typing import NamedTuple

import numpy as np

from objslam.core.map_object import MapObject
from objslam.core.surface import Surface
from objslam.frontends.light_meshes import lightened
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import apply

FACES = 1500
UNNOTICED = 0.002  # metres by which a surface may have changed or moved


class Outline(NamedTuple):
    """Its surface and pose are replaced only when they have changed, and so can be compared by identity."""

    item: MapObject
    surface: Surface  # light
    T_world_object: Array
    made_from: MapObject


def _is_alike(one: MapObject, other: MapObject) -> bool:
    """On the surfaces of both, since a new part, such as a handle, leaves the old surface where it was."""
    samples = np.vstack([x.mesh.vertices[:: len(x.mesh.vertices) // FACES + 1] for x in (one, other)])
    first, second = (each.distance(apply(each.T_world_object, samples)) for each in (one, other))
    return bool(np.abs(first - second).max() < UNNOTICED)


def outline_of(item: MapObject, before: Outline | None) -> Outline:
    if before and (item.surface is before.item.surface or _is_alike(item, before.made_from)):
        shift = np.abs(apply(item.T_world_object - before.T_world_object, before.surface.mesh.vertices)).max()
        return before._replace(item=item, T_world_object=(item if shift > UNNOTICED else before).T_world_object)
    return Outline(item, lightened(item.surface, FACES), item.T_world_object, item)
