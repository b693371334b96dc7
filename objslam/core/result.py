"""What a run amounts to."""

from dataclasses import dataclass, field

from objslam.core.contact import Contact
from objslam.core.frame import Frame
from objslam.core.motion import Event, UnusedMask
from objslam.core.object_map import ObjectMap
from objslam.geometry.arrays import Array


def robot_warning(disagreement: float) -> str:
    return (
        f"The given poses and the camera disagree by about {1000 * disagreement:.0f} mm, which bends the map."
        " Check --hand-eye and --pose-format, or run `objslam calibrate hand-eye`."
    )


@dataclass(frozen=True, eq=False)
class Result:
    map: ObjectMap
    times: Array  # of the first camera's tracked frames
    poses: Array  # T_world_camera of each
    keyframes: list[Frame]  # with their final poses, and masks labelled by object id
    lost: int
    presses: list[Contact]  # each with the id of its object, or None if it is near no object
    seconds: dict[str, float]  # spent in tracking, mapping and finishing
    anchored: bool  # the world's frame is a robot's
    robot_disagreement: float  # metres between the given poses and what was seen; 0 if they agree
    other_paths: dict[str, tuple[Array, Array]] = field(
        default_factory=dict, kw_only=True
    )  # times and poses, by camera
    events: list[Event] = field(default_factory=list, kw_only=True)
    unused_masks: list[UnusedMask] = field(default_factory=list, kw_only=True)
