"""What the mapper publishes."""

from dataclasses import dataclass, field

import numpy as np

from objslam.geometry.arrays import Array
from objslam.model.map_object import MapObject


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The map after some keyframe, in the mapper's frame. Nothing in it changes afterwards."""

    T_world_keyframes: Array = field(default_factory=lambda: np.empty((0, 4, 4)))
    objects: tuple[MapObject, ...] = ()
    T_world_support: Array | None = None
