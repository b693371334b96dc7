"""The node's parameters, which say how it is wired. How it maps is in the run's settings."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node

from objslam.config import explained
from objslam.errors import InputError

ROS_OWN = ("use_sim_time", "start_type_description_service")
log = logging.getLogger("objslam")


class _Group(BaseModel):
    """An empty text stands for a default that depends on other things."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class CameraParameters(_Group):
    namespace: str = ""
    colour: str = ""
    depth: str = ""
    colour_info: str = ""
    depth_info: str = ""
    mount: Literal["wrist", "fixed"] = "wrist"
    depth_unit: float = Field(default=0.0, ge=0, le=1)


class GelParameters(_Group):
    image: str
    sensor: Path
    frame: str = ""


class NodeParameters(_Group):
    cameras: list[str] = Field(default=["camera"], min_length=1)
    gels: list[str] = []
    base_frame: str = ""
    urdf: str = ""
    attach_link: str = ""
    touch_links: list[str] = []
    prefix: str = Field(default="objslam_", min_length=1)
    tf_patience: float = Field(default=0.1, ge=0, le=0.5)


class Parameters(NamedTuple):
    node: NodeParameters
    cameras: dict[str, CameraParameters]
    gels: dict[str, GelParameters]


def read_parameters(node: Node) -> Parameters:
    """Of a node that has declared those that it was given. It declares the rest, and lets none of them change."""
    unread = {name: each.value for name, each in node.get_parameters_by_prefix("").items() if name not in ROS_OWN}

    def group[Group: _Group](kind: type[Group], prefix: str) -> Group:
        given = {key: unread.pop(prefix + key) for key in kind.model_fields if prefix + key in unread}
        try:
            read = kind.model_validate(given)
        except ValidationError as error:
            raise InputError(f"the parameter {prefix}{explained(error, kind)}") from error
        for key, value in read.model_dump(mode="json", exclude=set(given)).items():
            node.declare_parameter(prefix + key, value, ParameterDescriptor(read_only=True, dynamic_typing=True))
        return read

    def on_change(changed: Sequence[Any]) -> SetParametersResult:
        return SetParametersResult(successful=all(each.name in ROS_OWN for each in changed), reason="read at the start")

    own = group(NodeParameters, "")
    cameras = {name: group(CameraParameters, f"{name}.") for name in dict.fromkeys(own.cameras)}
    gels = {name: group(GelParameters, f"{name}.") for name in dict.fromkeys(own.gels)}
    for name in unread:  # a file for several nodes may hold it, so it is no error
        log.warning("The parameter %s is not one of this node's, and is ignored.", name)
    node.add_on_set_parameters_callback(on_change)
    return Parameters(own, cameras, gels)
