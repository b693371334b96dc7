"""objslam's node, and RViz. The `objslam` command must be on the PATH."""

import shlex
from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

LAYOUT = Path(__file__).parents[1] / "rviz/objslam.rviz"
FINISHING = "300"  # seconds for the map after Ctrl-C; launch would kill it after ten
ARGUMENTS = {
    "options": ("", "Those of `objslam ros`, such as '--out runs/table --view'."),
    "params_file": ("", "The node's parameters, as YAML."),
    "use_sim_time": ("false", "Follow /clock."),
    "rviz": ("true", "Start RViz too."),
}


def nodes(context):
    given = context.launch_configurations
    clock = {"use_sim_time": given["use_sim_time"].lower() == "true"}
    objslam = Node(
        executable="objslam",
        arguments=["ros", *shlex.split(given["options"])],
        parameters=[clock, *filter(None, [given["params_file"]])],
        output="screen",
        sigterm_timeout=FINISHING,
    )
    rviz = Node(package="rviz2", executable="rviz2", arguments=["-d", str(LAYOUT)], parameters=[clock])
    return [objslam, rviz] if given["rviz"].lower() == "true" else [objslam]


def generate_launch_description():
    declared = [
        DeclareLaunchArgument(x, default_value=usual, description=text) for x, (usual, text) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
