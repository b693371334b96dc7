"""Object-level SLAM for a robot's wrist camera."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from objslam.config import Config, Gripper
    from objslam.errors import InputError
    from objslam.export.formats import export_map
    from objslam.export.saved_run import Run
    from objslam.geometry.camera import Camera
    from objslam.grasping.planner import Grasp
    from objslam.history import Status
    from objslam.model.contact import Contact
    from objslam.model.frame import Frame, Masks
    from objslam.model.map_object import MapObject
    from objslam.model.object_map import ObjectMap
    from objslam.model.surface import Origin
    from objslam.pipeline import add_touches, run
    from objslam.pose.estimator import Pose, PoseEstimator
    from objslam.pose.model import load_model
    from objslam.slam import Slam
    from objslam.sources import open_camera, open_recording
    from objslam.sources.pose_stream import PoseStream
    from objslam.sources.robot import Robot
    from objslam.touch.sensor import TactileSensor
    from objslam.viewer import Address

__all__ = [
    "Address",
    "Camera",
    "Config",
    "Contact",
    "Frame",
    "Grasp",
    "Gripper",
    "InputError",
    "MapObject",
    "Masks",
    "ObjectMap",
    "Origin",
    "Pose",
    "PoseEstimator",
    "PoseStream",
    "Robot",
    "Run",
    "Slam",
    "Status",
    "TactileSensor",
    "add_touches",
    "export_map",
    "load_model",
    "open_camera",
    "open_recording",
    "run",
]

# Imported on first use, so that `objslam --help` does not wait for numba.
_HOMES = {
    "Address": "viewer",
    "Camera": "geometry.camera",
    "Config": "config",
    "Contact": "model.contact",
    "Frame": "model.frame",
    "Grasp": "grasping.planner",
    "Gripper": "config",
    "InputError": "errors",
    "MapObject": "model.map_object",
    "Masks": "model.frame",
    "ObjectMap": "model.object_map",
    "Origin": "model.surface",
    "Pose": "pose.estimator",
    "PoseEstimator": "pose.estimator",
    "PoseStream": "sources.pose_stream",
    "Robot": "sources.robot",
    "Run": "export.saved_run",
    "Slam": "slam",
    "Status": "history",
    "TactileSensor": "touch.sensor",
    "add_touches": "pipeline",
    "export_map": "export.formats",
    "load_model": "pose.model",
    "open_camera": "sources",
    "open_recording": "sources",
    "run": "pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'objslam' has no attribute {name!r}")
    return getattr(import_module(f"objslam.{_HOMES[name]}"), name)
