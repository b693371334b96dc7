"""cameras.json: which camera took each frame of a folder, for a folder with several."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, TypeAdapter, ValidationError

from objslam.config import explained
from objslam.core.sensor import SensorModel
from objslam.core.text import read_json
from objslam.errors import InputError
from objslam.geometry.camera import Camera

FILE = "cameras.json"


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    width: PositiveInt
    height: PositiveInt
    name: str = SensorModel.name
    mount: Literal["wrist", "fixed"] = SensorModel.mount
    noise: float | None = None
    floor: float = SensorModel.floor


def read_cameras(path: Path, frames: int) -> list[tuple[Camera, SensorModel]]:
    cure = "give a list with an entry for each frame"
    try:
        entries = TypeAdapter(list[_Entry]).validate_python(read_json(path, cure))
    except ValidationError as error:
        raise InputError(f"{path}: {explained(error, _Entry)}") from error
    if len(entries) != frames:
        raise InputError(f"{path}: has {len(entries)} entries for {frames} frames; {cure}")
    return [
        (Camera(x.fx, x.fy, x.cx, x.cy, x.width, x.height), SensorModel(x.name, x.mount, x.noise, x.floor))
        for x in entries
    ]


def write_cameras(path: Path, cameras: Sequence[tuple[Camera, SensorModel]]) -> None:
    entries = (json.dumps(asdict(sensor) | camera._asdict(), default=float) for camera, sensor in cameras)
    path.write_text("[\n" + ",\n".join(entries) + "\n]\n")
