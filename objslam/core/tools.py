"""What a robot picks with, in metres.

A tool's frame has z along the approach. Jaws close along x, with the origin between the middles of their shut pads. A
cup has it in the middle of its lip.
"""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator

from objslam.geometry.arrays import Array

Length = Annotated[float, Field(gt=0, lt=0.5)]
Travel = Annotated[float, Field(ge=0, lt=0.5)]
ARC = 2.5  # the power of the gap that follows a swinging tip to within a millimetre


class Gripper(BaseModel):
    """Parallel jaws. The defaults are a Franka Panda hand's."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    opening: Length = 0.08
    finger_width: Length = 0.0175  # at the tip
    finger_thickness: Length = 0.0152
    # Where a finger grows: from this far behind its tip, its thickness and its width.
    finger_steps: tuple[tuple[Length, Length, Length], ...] = ((0.0185, 0.0205, 0.0175), (0.028, 0.026, 0.022))
    finger_length: Length = 0.047  # from the palm to the shut tip
    pad_length: Length = 0.0185
    advance: Travel = 0.0  # of the tips, from open to shut
    palm: tuple[Length, Length, Length] = (0.208, 0.064, 0.092)
    approach: Travel = 0.05  # the straight way in that must be clear
    link: str | None = None  # of the URDF that it was measured on
    link_pose: tuple[float, float, float, float, float, float, float] | None = None  # its own frame in that link's

    @model_validator(mode="before")
    @classmethod
    def _straight_unless_told(cls, sizes: Any) -> Any:
        told = isinstance(sizes, dict) and sizes.keys() & {"finger_width", "finger_thickness"}
        return {"finger_steps": ()} | sizes if told else sizes

    def setback[Gap: (float, Array)](self, gap: Gap) -> Gap:
        """How far the tips are behind where they shut."""
        return self.advance * (gap / self.opening) ** ARC

    def boxes(self, opening: float | None = None) -> Array:
        """The least and greatest corners of its boxes: pairs along the fingers from the tips, then the palm."""
        gap = self.opening if opening is None else opening
        tip, root = self.pad_length / 2 - self.setback(gap), self.pad_length / 2 - self.finger_length
        steps, boxes = [(0.0, self.finger_thickness, self.finger_width), *sorted(self.finger_steps)], []
        levels = [*(max(tip - behind, root) for behind, _, _ in steps), root]
        for front, back, (_, thickness, width) in zip(levels, levels[1:], steps, strict=False):
            outer, half = gap / 2 + thickness, width / 2
            boxes += [[[low, -half, back], [high, half, front]] for low, high in ((-outer, -gap / 2), (gap / 2, outer))]
        return np.array([*boxes, _behind(root, self.palm)])


class Suction(BaseModel):
    """A cup on a stem."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    cup_diameter: Length = 0.02
    give: Length = 0.003  # how far from flat its lip still seals
    stem_diameter: Length = 0.02
    stem_length: Length = 0.15  # from the lip to the body
    body: tuple[Length, Length, Length] = (0.08, 0.08, 0.1)
    approach: Travel = 0.05

    def boxes(self, opening: float | None = None) -> Array:
        """The least and greatest corners of boxes that hold the cup, the stem and the body."""
        cup = min(self.cup_diameter, self.stem_length / 2)
        return np.array([
            _behind(0, (self.cup_diameter, self.cup_diameter, cup)),
            _behind(-cup, (self.stem_diameter, self.stem_diameter, self.stem_length - cup)),
            _behind(-self.stem_length, self.body),
        ])  # fmt: skip


def _behind(z: float, size: tuple[float, float, float]) -> list[list[float]]:
    return [[-size[0] / 2, -size[1] / 2, z - size[2]], [size[0] / 2, size[1] / 2, z]]


def _kind(tool: object) -> str:
    return "cup" if isinstance(tool, Suction) or (isinstance(tool, dict) and "cup_diameter" in tool) else "jaws"


type Tool = Annotated[Annotated[Gripper, Tag("jaws")] | Annotated[Suction, Tag("cup")], Discriminator(_kind)]

GRIPPERS: dict[str, Tool] = {
    "panda": Gripper(),
    "robotiq-2f-85": Gripper(
        opening=0.085, finger_width=0.022, finger_thickness=0.0125, finger_length=0.0517, pad_length=0.0375,
        finger_steps=((0.01, 0.0174, 0.022), (0.0207, 0.0222, 0.022), (0.031, 0.0265, 0.0255), (0.041, 0.0327, 0.03)),
        advance=0.0141, palm=(0.149, 0.075, 0.114),
    ),
    "suction": Suction(),
}  # fmt: skip
