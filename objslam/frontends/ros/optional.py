"""Message packages that a robot may lack."""

import logging
from importlib.util import find_spec

MISSING = {
    "vision_msgs": "no detections are published; install ros-$ROS_DISTRO-vision-msgs",
    "moveit_msgs": "no planning scene is published; install ros-$ROS_DISTRO-moveit-msgs",
    "objslam_ros": "only the services save and reset are offered; build objslam's ros/ folder with colcon",
}


def has(package: str) -> bool:
    return find_spec(package) is not None


def name_what_is_missing() -> None:
    for package, consequence in MISSING.items():
        if not has(package):
            logging.getLogger("objslam").warning("There is no %s, so %s.", package, consequence)
