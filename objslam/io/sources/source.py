"""What every source of frames shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame, Timing
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.io.sources.poses import Poses

MIN_FAR_DEPTH, MAX_NEAR_DEPTH = 0.12, 2.0  # what a camera over a table can plausibly see, in metres
SIMULTANEOUS = 0.003


class Source(ABC):
    """Iterate over it for frames. Corrupt ones are left out, and `skipped` says why."""

    has_masks = False
    is_live = False
    count: int | None = None  # of its frames, if that is known
    times: Array | None = None  # of its frames, if they are known before they are read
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

    def posed(self, frame: Frame) -> Frame:
        return frame if self.poses is None else replace(frame, T_world_camera=self.poses.at(frame.time))

    def with_detector(self, config: Config) -> Config:
        """The settings with their detector decided: the source's masks if it has them, else the shipped network."""
        if config.detector == "masks" and not self.has_masks:
            raise InputError(f"{self.path / 'masks'}: holds no masks; add them, or use --detector maskrcnn")
        default = "masks" if self.has_masks and config.detector_weights is None else "maskrcnn"
        return config.model_copy(update={"detector": config.detector or default})


def timing_of(colour_time: float, depth_time: float) -> Timing:
    return Timing(depth_time - colour_time) if abs(depth_time - colour_time) > SIMULTANEOUS else Timing()


def check_depth_unit(name: object, depths: Sequence[Array], unit: float) -> None:
    ranges = [np.percentile(seen, [10, 90]) for depth in depths if len(seen := depth[::4, ::4][depth[::4, ::4] > 0])]
    near, far = np.median(ranges, axis=0) if ranges else (0, 1)
    if near > MAX_NEAR_DEPTH or far < MIN_FAR_DEPTH:
        raise InputError(
            f"{name}: at {unit:g} m a count the scene lies {near:.3g} to {far:.3g} m away, which is implausible; give"
            " the metres in one count with --depth-unit (D405: 0.0001, TUM: 0.0002)"
        )
