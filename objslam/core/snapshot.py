"""What the mapper publishes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from objslam.core.background import Background
from objslam.core.contact import Contact
from objslam.core.map_object import MapObject
from objslam.core.motion import Event, UnusedMask
from objslam.core.support import Support
from objslam.geometry.arrays import Array


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The map after some keyframe, in the mapper's frame. Nothing in it changes afterwards."""

    T_world_keyframes: Array = field(default_factory=lambda: np.empty((0, 4, 4)))  # of the dropped ones too
    objects: tuple[MapObject, ...] = ()  # an attached one is where it was grasped
    supports: tuple[Support, ...] = ()  # the one that most things stand on first
    background: Background = field(default_factory=Background)
    presses: tuple[Contact, ...] = ()
    robot_disagreement: float = 0.0
    pose_noise: tuple[float, ...] = ()  # the fields of a `PoseNoise`
    # The rest is news since the snapshot before.
    labels: dict[int, Array] = field(default_factory=dict)  # images of object ids, by keyframe
    dropped: tuple[int, ...] = ()  # keyframes
    events: tuple[Event, ...] = ()
    unused_masks: tuple[UnusedMask, ...] = ()

    def since(self, earlier: "Snapshot") -> "Difference":
        """To send to a process that has the earlier one, so that the cost follows the change and not the map."""
        had, tiles = {item.id: item for item in earlier.objects}, earlier.background.tiles
        return Difference(
            replace(self, objects=(), background=replace(self.background, tiles={})),
            [item.id if had.get(item.id) is item else item for item in self.objects],
            {key: None if tiles.get(key) is tile else tile for key, tile in self.background.tiles.items()},
        )


@dataclass(frozen=True, eq=False)
class Difference:
    rest: Snapshot
    objects: list[MapObject | int]
    tiles: dict[Any, Any]

    def after(self, earlier: Snapshot) -> Snapshot:
        had = {item.id: item for item in earlier.objects}
        tiles = {key: tile or earlier.background.tiles[key] for key, tile in self.tiles.items()}
        objects = tuple(had[item] if isinstance(item, int) else item for item in self.objects)
        return replace(self.rest, objects=objects, background=replace(self.rest.background, tiles=tiles))
