"""Object-level SLAM for a robot's wrist camera."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from objslam.config import Config
    from objslam.core.background import Background, Space
    from objslam.core.contact import Contact
    from objslam.core.frame import Frame, Masks
    from objslam.core.gel_reading import GelReading
    from objslam.core.map_object import MapObject
    from objslam.core.motion import Event
    from objslam.core.object_map import ObjectMap
    from objslam.core.sensor import SensorModel
    from objslam.core.support import Support
    from objslam.core.surface import Origin
    from objslam.core.tools import Gripper, Suction
    from objslam.errors import InputError
    from objslam.frontends.viewer import Address
    from objslam.geometry.camera import Camera
    from objslam.io.export.formats import export_map
    from objslam.io.grippers import load_gripper
    from objslam.io.saved_run import Run
    from objslam.io.sources import open_camera, open_recording
    from objslam.io.sources.hand import Hand
    from objslam.io.sources.joints import JointStream
    from objslam.io.sources.pose_stream import PoseStream
    from objslam.io.sources.robot import Robot
    from objslam.lab.simulation.cell import Cell
    from objslam.perception.pose.estimator import Pose, PoseEstimator
    from objslam.perception.pose.model import load_model
    from objslam.perception.touch.feeling import Feeler
    from objslam.perception.touch.sensor import TactileSensor
    from objslam.perception.world.model import WorldModel
    from objslam.planning.grasps import Grasp
    from objslam.planning.placements import Placement
    from objslam.planning.reach import Reach
    from objslam.runtime.following import track
    from objslam.runtime.history import Status
    from objslam.runtime.pipeline import add_touches, run
    from objslam.runtime.slam import Slam
    from objslam.tracking.free.tracker import ObjectPose, ObjectTracker
    from objslam.tracking.sliding import Locator

__all__ = [
    "Address",
    "Background",
    "Camera",
    "Cell",
    "Config",
    "Contact",
    "Event",
    "Feeler",
    "Frame",
    "GelReading",
    "Grasp",
    "Gripper",
    "Hand",
    "InputError",
    "JointStream",
    "Locator",
    "MapObject",
    "Masks",
    "ObjectMap",
    "ObjectPose",
    "ObjectTracker",
    "Origin",
    "Placement",
    "Pose",
    "PoseEstimator",
    "PoseStream",
    "Reach",
    "Robot",
    "Run",
    "SensorModel",
    "Slam",
    "Space",
    "Status",
    "Suction",
    "Support",
    "TactileSensor",
    "WorldModel",
    "add_touches",
    "export_map",
    "load_gripper",
    "load_model",
    "open_camera",
    "open_recording",
    "run",
    "track",
]

# Imported on first use, so that `objslam --help` does not wait for numba.
_HOMES = {
    "Address": "frontends.viewer",
    "Background": "core.background",
    "Event": "core.motion",
    "SensorModel": "core.sensor",
    "Space": "core.background",
    "Support": "core.support",
    "Camera": "geometry.camera",
    "WorldModel": "perception.world.model",
    "Cell": "lab.simulation.cell",
    "Config": "config",
    "Contact": "core.contact",
    "Feeler": "perception.touch.feeling",
    "Frame": "core.frame",
    "Grasp": "planning.grasps",
    "Gripper": "core.tools",
    "Suction": "core.tools",
    "Reach": "planning.reach",
    "Placement": "planning.placements",
    "load_gripper": "io.grippers",
    "InputError": "errors",
    "Locator": "tracking.sliding",
    "MapObject": "core.map_object",
    "Masks": "core.frame",
    "ObjectMap": "core.object_map",
    "Origin": "core.surface",
    "Pose": "perception.pose.estimator",
    "PoseEstimator": "perception.pose.estimator",
    "PoseStream": "io.sources.pose_stream",
    "Robot": "io.sources.robot",
    "Run": "io.saved_run",
    "Slam": "runtime.slam",
    "Status": "runtime.history",
    "TactileSensor": "perception.touch.sensor",
    "add_touches": "runtime.pipeline",
    "export_map": "io.export.formats",
    "load_model": "perception.pose.model",
    "open_camera": "io.sources",
    "open_recording": "io.sources",
    "GelReading": "core.gel_reading",
    "Hand": "io.sources.hand",
    "JointStream": "io.sources.joints",
    "ObjectPose": "tracking.free.tracker",
    "ObjectTracker": "tracking.free.tracker",
    "track": "runtime.following",
    "run": "runtime.pipeline",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'objslam' has no attribute {name!r}")
    return getattr(import_module(f"objslam.{_HOMES[name]}"), name)
