"""When a recording's frames were taken, and which pose of a log is each frame's."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from objslam.geometry.arrays import Array
from objslam.io.sources.names import child, frame_numbers
from objslam.io.sources.tables import read_timestamps

FRAME_RATE = 30
SAME_TIME = 0.005  # a frame this close to a logged pose takes it, even at the end of the log


class FrameClock(NamedTuple):
    times: Array
    measured: bool = True  # if not, they only count the frames that are left
    numbers: Array | None = None  # from the frames' names, whose gaps show where frames were deleted

    def moments_in(self, logged: Array) -> Array | None:
        """Each frame's time on a log's clock; None if that is the frames' own. If it is unclear, a ValueError."""
        counts = len(logged) > 1 and (logged % 1 == 0).all() and not self._is_at(logged)
        if self.measured and not counts:
            return None
        if len(logged) == len(self.times):
            return None if np.abs(logged - self.times).max() < 0.5 / FRAME_RATE else logged
        if counts and self.numbers is not None and np.isin(self.numbers, logged).all() and self.numbers[0] != 1:
            return self.numbers.astype(float)
        if (lines := self.lines_in(len(logged))) is not None:
            return logged[lines]
        if counts and np.median(logged) > self.times[-1]:
            raise ValueError(f"its times count frames, but there are {len(logged)} poses for {len(self.times)} frames")
        return None if self.measured or self.numbers is None else self._by_numbers(self.numbers, logged)

    def lines_in(self, count: int) -> Array | None:
        """Each frame's line in a list of that length, which also has lines for deleted frames; None if none fits."""
        if count == len(self.times):
            return np.arange(count)
        if self.numbers is None:
            return None
        steps = (self.numbers - self.numbers[0]) // max(np.gcd.reduce(np.diff(self.numbers)), 1)
        if count == steps[-1] + 1:
            return steps
        # Names that start at 1 may have lost frame 0, or never had one.
        return self.numbers if count == self.numbers[-1] + 1 and self.numbers[0] != 1 else None

    def _is_at(self, logged: Array) -> bool:
        """Whether the log has every frame's time."""
        after = np.searchsorted(logged, self.times - SAME_TIME).clip(max=len(logged) - 1)
        return bool((np.abs(logged[after] - self.times) <= SAME_TIME).all())

    def _by_numbers(self, numbers: Array, logged: Array) -> Array | None:
        if numbers[-1] == len(numbers) - 1:
            return None
        if numbers[0] == 0 and logged[0] - SAME_TIME <= 0 and numbers[-1] / FRAME_RATE <= logged[-1] + SAME_TIME:
            return np.asarray(numbers / FRAME_RATE)
        steps = np.diff(numbers)
        if len(gaps := np.flatnonzero(steps > min(steps, default=0))):
            raise ValueError(
                f"frames are missing after number {numbers[gaps[0]]}, so the later ones' times are unknown"
            )
        at_frame_rate = np.allclose(np.diff(logged), 1 / FRAME_RATE, atol=SAME_TIME)
        if numbers[0] and at_frame_rate and len(logged) > len(numbers):
            raise ValueError(
                f"it has {len(logged)} poses for {len(numbers)} frames, whose first is number {numbers[0]}"
            )
        return None


def folder_clock(folder: Path, images: Sequence[Path], start: float = 0.0) -> FrameClock:
    stamps, numbers = child(folder, "timestamps.txt"), frame_numbers(images)
    if stamps.exists():
        return FrameClock(read_timestamps(stamps, len(images)), True, numbers)
    return FrameClock(start + np.arange(len(images)) / FRAME_RATE, False, numbers)
