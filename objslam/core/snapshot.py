"""What the mapper publishes."""

from dataclasses import dataclass, field

import numpy as np

from objslam.core.contact import Contact
from objslam.core.map_object import MapObject
from objslam.geometry.arrays import Array


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The map after some keyframe, in the mapper's frame. Nothing in it changes afterwards."""

    T_world_keyframes: Array = field(default_factory=lambda: np.empty((0, 4, 4)))
    objects: tuple[MapObject, ...] = ()
    T_world_support: Array | None = None
    held: tuple[MapObject, ...] = ()  # where they were when they were grasped
    sightings: dict[int, frozenset[int]] = field(default_factory=dict)  # the keyframes that show each object
    labels: dict[int, Array] = field(default_factory=dict)  # images of object ids, for the keyframes where they changed
    presses: tuple[Contact, ...] = ()
    robot_disagreement: float = 0.0
