"""The settings of a run."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from objslam.core.text import read_json
from objslam.core.tools import GRIPPERS, Gripper, Suction, Tool
from objslam.errors import InputError

if TYPE_CHECKING:
    from objslam.core.frame import Frame
    from objslam.core.sensor import SensorModel

COCO_CLASSES = {"cup": "mug", "wine glass": "other"}
MAX_WORKSPACE = 50.0
UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}


def explained(error: ValidationError, *models: type[BaseModel]) -> str:
    """The first problem with a JSON file, and its cure."""
    problem, keys = error.errors()[0], [key for model in models for key in model.model_fields]
    name = ".".join(map(str, problem["loc"])) or "the whole file"
    if problem["type"] != "extra_forbidden":
        return f"{name}: {problem['msg'].removeprefix('Value error, ').lower()}; correct it"
    close = get_close_matches(str(problem["loc"][-1]).lower(), keys, 1)
    return f"{name}: no such key; " + (f"did you mean {close[0]}?" if close else f"use one of {', '.join(keys)}")


class Config(BaseModel):
    """Lengths are in metres and angles in radians."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    detector: Literal["masks", "maskrcnn", "torchvision", "detectron2", "depth"] | None = None
    detector_weights: Path | None = None
    detector_config: str = "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x.yaml"
    detector_classes: dict[str, str] = COCO_CLASSES
    detector_score: float = Field(default=0.55, gt=0, lt=1)
    detection_interval: float | None = Field(default=None, gt=0)
    objects_only: bool = False
    code_only: bool = False
    shape_prior: Path | None = None
    completion_weights: Path | None = None
    models: Path | None = None
    mesh_unit: Literal["m", "cm", "mm", "in"] = "m"
    pose_proposals: Literal["both", "network", "grid"] = "both"
    pose_weights: Path | None = None
    real_time: bool = False
    gripper: Tool = Gripper()
    gripper_mask: Path | None = None
    gripper_reach: float = Field(default=0.25, ge=0)
    workspace: tuple[float, float, float, float, float, float] | None = None

    depth_noise: float | None = Field(default=None, gt=0, lt=0.5)
    max_depth: float = Field(default=4.0, gt=0)
    max_object_range: float = Field(default=1.5, gt=0)
    pose_sigma_position: float | None = Field(default=None, gt=0)
    pose_sigma_rotation: float | None = Field(default=None, gt=0)

    keyframe_motion: float = Field(default=0.15, gt=0)
    window: int = Field(default=3, ge=1)
    mapper_delay: int = Field(default=45, ge=0)
    mapper_process: bool = True

    variance_weighting: bool = True
    pyramid: bool = True
    joint_optimisation: bool = True

    @field_validator("detector", "mesh_unit", "pose_proposals", mode="before")
    @classmethod
    def _in_any_case(cls, choice: object) -> object:
        return choice.strip().lower() if isinstance(choice, str) else choice

    @field_validator("detector_classes")
    @classmethod
    def _over_the_defaults(cls, classes: dict[str, str]) -> dict[str, str]:
        return COCO_CLASSES | {name.strip().lower(): to.strip().lower() for name, to in classes.items()}

    @field_validator("gripper", mode="before")
    @classmethod
    def _preset(cls, gripper: object) -> object:
        gripper = cls._in_any_case(gripper)
        if isinstance(gripper, str) and gripper not in GRIPPERS:
            raise ValueError(f"use {' or '.join(GRIPPERS)}, or give its sizes in a settings file")
        return GRIPPERS[gripper] if isinstance(gripper, str) else gripper

    @field_validator("workspace")
    @classmethod
    def _has_room(cls, box: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if box and not all(low < high and high - low < MAX_WORKSPACE for low, high in zip(box, box[3:], strict=False)):
            raise ValueError("give the least x, y and z, then the greatest, in metres")
        return box

    @property
    def look_interval(self) -> float:
        return self.detection_interval or (0.2 if self.real_time else 0.5)

    @property
    def obstacle_range(self) -> float:
        """Whatever could stand in the way of the farthest object is within it."""
        return self.max_object_range + 0.3

    def sensor_of(self, frame: "Frame") -> "SensorModel":
        """With the noise that the frame's sensor states, or else these settings; failing both it is measured."""
        sensor = frame.sensor
        return replace(
            sensor, noise=sensor.noise or self.depth_noise or sensor.measured_noise(frame.depth, frame.camera)
        )

    def overridden(self, flags: dict[str, object]) -> "Config":
        try:
            return self.model_validate(self.model_dump() | flags)
        except ValidationError as error:
            problem = error.errors()[0]
            raise InputError(f"--{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}") from error

    @classmethod
    def load(cls, path: Path) -> "Config":
        """Read a JSON file that holds any of the settings."""
        try:
            return cls.model_validate(read_json(path, "give a JSON file like a run's config.json"))
        except ValidationError as error:
            raise InputError(f"{path}: {explained(error, cls, Gripper, Suction)}") from error
