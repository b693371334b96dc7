"""What tells one depth sensor from another: its noise, its range and its mount."""

from dataclasses import dataclass
from typing import Literal, TypeVar

from objslam.geometry.arrays import Array

USUAL_NOISE = 0.005
Depth = TypeVar("Depth", float, Array)


@dataclass(frozen=True)
class SensorModel:
    name: str = "camera"  # frames of one name are one camera's
    mount: Literal["wrist", "fixed"] = "wrist"
    noise: float | None = None  # the deviation at 1 m, which grows with the square of range; None to have it measured
    floor: float = 0.0004  # the deviation at no range

    def sigma(self, depth: Depth) -> Depth:
        return self.floor + (USUAL_NOISE if self.noise is None else self.noise) * depth * depth
