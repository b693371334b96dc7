"""What every source of frames shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame, Timing
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.sources.frame_clock import FrameClock
from objslam.io.sources.poses import Poses

MIN_FAR_DEPTH, MAX_NEAR_DEPTH = 0.12, 2.0  # what a camera over a table can plausibly see, in metres
SIMULTANEOUS = 0.003
UNIT_CURE = "give the metres in one count with --depth-unit (D405: 0.0001, TUM: 0.0002, L515: 0.00025)"


class AssumedUnit(NamedTuple):
    """A depth unit that neither the user nor the source stated."""

    name: object  # of the depth that was looked at
    unit: float
    nearest: float  # metres to whatever could be an object


class Source(ABC):
    """Iterate over it for frames. Corrupt ones are left out, and `skipped` says why."""

    has_masks = False
    is_live = False
    count: int | None = None  # of its frames, if that is known
    times: Array | None = None  # of its frames, if they are known before they are read
    clock: FrameClock | None = None  # those times, and what else says which pose is whose
    assumed_unit: AssumedUnit | None = None
    poses: Poses | None = None  # of the colour camera
    poses_are_the_cameras = True  # its own ones, so that a hand-eye transform cannot apply to them
    T_colour_depth: Array | None = None

    def __init__(self, path: Path) -> None:
        self.path = path
        self.skipped: list[str] = []

    @abstractmethod
    def frames(self) -> Iterator[Frame]:
        """In time order, without poses."""

    def __iter__(self) -> Iterator[Frame]:
        self.skipped, count, posed = [], 0, 0
        for count, frame in enumerate(map(self.posed, self.frames()), 1):  # noqa: B007
            posed += frame.T_world_camera is not None
            yield frame
        if not count:
            raise InputError(self.skipped[0] if self.skipped else f"{self.path}: holds no frames; record it again")
        if self.poses is not None and not posed:
            raise InputError(f"{self.poses.name}: no pose is at the time of a frame; use one clock for both")

    def own_poses(self, format_name: str, base_frame: str | None, tool_frame: str | None) -> Poses | None:
        """Those that were recorded with the frames."""
        return None

    def colour_camera_in(self, frame: str) -> Array | None:
        """`T_frame_colour`, if the source has a fixed transform from that ROS frame."""
        return None

    def posed(self, frame: Frame) -> Frame:
        return frame if self.poses is None else replace(frame, T_world_camera=self.poses.at(frame.time))

    def with_detector(self, config: Config) -> Config:
        """The settings with their detector decided: the source's masks if it has them, else the shipped network.

        A depth unit that was only assumed is refused if it puts everything out of range.
        """
        reach = max(config.max_object_range, Config().max_object_range)  # a shorter one casts no doubt on the unit
        if (assumed := self.assumed_unit) and assumed.nearest > reach:
            raise InputError(
                f"{assumed.name}: at {assumed.unit:g} m a count everything is {assumed.nearest:.3g} m away or more, and"
                f" objects are sought within {config.max_object_range:g} m; {UNIT_CURE}, or raise max_object_range"
            )
        if config.detector == "masks" and not self.has_masks:
            raise InputError(f"{self.path / 'masks'}: holds no masks; add them, or use --detector maskrcnn")
        default = "masks" if self.has_masks and config.detector_weights is None else "maskrcnn"
        return config.model_copy(update={"detector": config.detector or default})


def timing_of(colour_time: float, depth_time: float) -> Timing:
    return Timing(depth_time - colour_time) if abs(depth_time - colour_time) > SIMULTANEOUS else Timing()


def _percentiles(depths: Sequence[Array], *shares: float) -> list[Array]:
    return [np.percentile(seen, shares) for depth in depths if len(seen := depth[::4, ::4][depth[::4, ::4] > 0])]


def assumed_unit(name: object, depths: Sequence[Array], unit: float, masked: Sequence[Array] = ()) -> AssumedUnit:
    """It is refused if it makes the scene implausible. `masked` is the depth within masks, where there are any."""
    near, far = np.median(ranges, axis=0) if (ranges := _percentiles(depths, 10, 90)) else (0, 1)
    if near > MAX_NEAR_DEPTH or far < MIN_FAR_DEPTH:
        raise InputError(
            f"{name}: at {unit:g} m a count the scene lies {near:.3g} to {far:.3g} m away, which is implausible;"
            f" {UNIT_CURE}"
        )
    return AssumedUnit(name, unit, float(np.min(_percentiles(masked, 5) or _percentiles(depths, 5) or 0)))
