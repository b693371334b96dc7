"""The settings of a run."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from objslam.errors import InputError

COCO_CLASSES = {"cup": "mug", "wine glass": "other"}
MAX_WORKSPACE = 50.0
UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}


class Config(BaseModel):
    """Lengths are in metres and angles in radians."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    detector: Literal["masks", "maskrcnn", "torchvision", "detectron2", "depth"] | None = None
    detector_weights: Path | None = None
    detector_config: str = "COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x.yaml"
    detector_classes: dict[str, str] = COCO_CLASSES
    detector_score: float = Field(default=0.6, gt=0, lt=1)
    detection_interval: float | None = Field(default=None, gt=0)
    objects_only: bool = False
    code_only: bool = False
    shape_prior: Path | None = None
    models: Path | None = None
    mesh_unit: Literal["m", "cm", "mm", "in"] = "m"
    pose_proposals: Literal["both", "network", "grid"] = "both"
    pose_weights: Path | None = None
    real_time: bool = False
    gripper_mask: Path | None = None
    gripper_reach: float = Field(default=0.25, ge=0)
    workspace: tuple[float, float, float, float, float, float] | None = None

    depth_noise: float = Field(default=0.005, gt=0)
    max_depth: float = Field(default=4.0, gt=0)
    max_object_range: float = Field(default=1.5, gt=0)
    pose_sigma_position: float = Field(default=0.0012, gt=0)
    pose_sigma_rotation: float = Field(default=0.003, gt=0)

    keyframe_motion: float = Field(default=0.15, gt=0)
    window: int = Field(default=3, ge=1)
    mapper_delay: int = Field(default=45, ge=0)
    mapper_process: bool = True

    variance_weighting: bool = True
    pyramid: bool = True
    joint_optimisation: bool = True

    @field_validator("detector_classes")
    @classmethod
    def _over_the_defaults(cls, classes: dict[str, str]) -> dict[str, str]:
        return COCO_CLASSES | {name.strip().lower(): to.strip().lower() for name, to in classes.items()}

    @field_validator("workspace")
    @classmethod
    def _has_room(cls, box: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if box and not all(low < high and high - low < MAX_WORKSPACE for low, high in zip(box, box[3:], strict=False)):
            raise ValueError("give the least x, y and z, then the greatest, in metres")
        return box

    @property
    def look_interval(self) -> float:
        return self.detection_interval or (0.2 if self.real_time else 0.5)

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
            return cls.model_validate(json.loads(path.read_bytes()))
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(map(str, problem["loc"])) or "the whole file"
            cure = f"use one of {', '.join(cls.model_fields)}" if problem["type"] == "extra_forbidden" else "correct it"
            raise InputError(f"{path}: {name}: {problem['msg'].lower()}; {cure}") from error
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: cannot be read ({error}); give a JSON file like a run's config.json") from error
