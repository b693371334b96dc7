"""What a run amounts to."""

from dataclasses import dataclass

from objslam.core.contact import Contact
from objslam.core.frame import Frame
from objslam.core.object_map import ObjectMap
from objslam.geometry.arrays import Array


@dataclass(frozen=True, eq=False)
class Result:
    map: ObjectMap
    times: Array  # of the tracked frames
    poses: Array  # T_world_camera of each
    keyframes: list[Frame]  # with their final poses, and masks labelled by object id
    lost: int
    presses: list[Contact]  # each with the id of its object, or None if it is near no object
    seconds: dict[str, float]  # spent in tracking, mapping and finishing
    anchored: bool  # the world's frame is a robot's
    robot_disagreement: float  # metres between the given poses and what was seen; 0 if they agree
