"""How an object moves, and what the map says when that changes."""

from typing import Literal, NamedTuple

from objslam.geometry.arrays import Array

Motion = Literal["at rest", "attached"]


class Attachment(NamedTuple):
    """An object held rigidly by the link that carries a camera."""

    camera: str
    T_camera_map: Array  # when it was grasped


class Event(NamedTuple):
    kind: Literal["added", "moved", "removed"]
    object_id: int
    time: float  # of the keyframe that showed it
    reason: str = ""  # for a removal


class UnusedMask(NamedTuple):
    """One of the user's masks that became no object."""

    time: float
    label: int
    category: str | None
    reason: str
