"""The ROS node, from an image's publication to the arrival of its pose, at 640x480 and 30 fps.

Run it with the Python that `make test-ros` sets up: .venv/ros/bin/python -m benchmarks.ros
"""

import signal
import time

import numpy as np
import typer
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from moveit_msgs.msg import PlanningScene
from rclpy.serialization import deserialize_message, serialize_message
from visualization_msgs.msg import MarkerArray

from benchmarks.common import WORK, print_header, print_row, recorded, simulators
from benchmarks.ros_robot import OPTICAL, realsense, robot_with_node, transforms
from objslam import ObjectMap
from objslam.io.sources import open_folder
from objslam.io.sources.tf import stamp_of
from objslam.lab.simulation.scene import FRAME_RATE
from objslam.lab.simulation.simulator import Simulator

EPOCH, POSES, TF_PER_FRAME = 1.7e9, "/objslam/camera/pose", 3


def _played(simulator: Simulator, with_robot: bool) -> list[float]:
    """A robot gives its wrist's pose at 90 Hz, up to the time of the image."""
    frames, out = list(open_folder(recorded("scan", simulator))), WORK / "ros"
    with robot_with_node("--out", out, "--overwrite") as robot:
        robot.listen(PoseStamped, POSES, lambda data: (time.perf_counter(), data))
        robot.listen(MarkerArray, "/objslam/markers", len)
        robot.listen(PlanningScene, "/planning_scene", len)
        robot.listen(DiagnosticArray, "/diagnostics", len)
        robot.send({"/tf_static": transforms(0, {("wrist", OPTICAL): np.eye(4)})})

        def tf_of(index: int, step: int) -> dict[str, object]:
            moment = EPOCH + (index + step / TF_PER_FRAME) / FRAME_RATE
            return (
                {"/tf": transforms(moment, {("base", "wrist"): simulator.poses[max(index, 0)]})} if with_robot else {}
            )

        def first_frame() -> None:
            index = next(before)
            robot.send(tf_of(index, 0) | realsense(frames[0], EPOCH + index / FRAME_RATE))

        before = iter(range(-3000, 0))
        robot.until(lambda: robot.heard[POSES], first_frame)  # until it has loaded
        ready = [
            {topic: serialize_message(x) for topic, x in realsense(frame, EPOCH + index / FRAME_RATE).items()}
            for index, frame in enumerate(frames)
        ]
        sent, start = [], time.perf_counter()
        for index, by_topic in enumerate(ready):
            for step in range(TF_PER_FRAME):
                time.sleep(max(start + (index + step / TF_PER_FRAME) / FRAME_RATE - time.perf_counter(), 0))
                robot.send(tf_of(index, step))
                if step == 0:
                    sent.append(time.perf_counter())
                    robot.send(by_topic)
        time.sleep(1)
        robot.objslam.send_signal(signal.SIGTERM)
        robot.objslam.wait()
    stamps = [(at, stamp_of(deserialize_message(data, PoseStamped))) for at, data in robot.heard[POSES]]
    delays = [1000 * (at - sent[i]) for at, stamp in stamps if (i := round((stamp - EPOCH) * FRAME_RATE)) >= 0]
    return [100 * len(delays) / len(frames), *np.percentile(delays, [50, 99]), len(ObjectMap.load(out).objects)]


def main(seeds: int = 3) -> None:
    print_header("seed", "poses from", "frames with a pose, %", "median, ms", "99%, ms", "objects of 10")
    for simulator in simulators("scan", seeds):
        for with_robot in (False, True):
            print_row(simulator.spec.seed, "tf" if with_robot else "sight", *_played(simulator, with_robot))


if __name__ == "__main__":
    typer.run(main)
