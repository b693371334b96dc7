"""How an object moves, and what the map says when that changes."""

from typing import Literal, NamedTuple

Motion = Literal["at rest", "attached", "free"]
Hold = Literal["unsure", "held", "slipped", "missed", "dropped"]


class Event(NamedTuple):
    kind: Literal["added", "moved", "removed", "slipped", "missed", "dropped"]
    object_id: int
    time: float  # of the frame that showed it
    reason: str = ""  # for a removal


class UnusedMask(NamedTuple):
    """One of the user's masks that became no object."""

    time: float
    label: int
    category: str | None
    reason: str
