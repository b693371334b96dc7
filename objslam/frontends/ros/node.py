"""The node that takes the topics and tracks, and the maps that it makes one after another."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.clock import Clock
from rclpy.exceptions import NameValidationException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from objslam.config import Config
from objslam.core.contact import Contact
from objslam.errors import InputError
from objslam.frontends.ros import messages, optional
from objslam.frontends.ros.body import Body
from objslam.frontends.ros.cameras import Cameras
from objslam.frontends.ros.frames import Frames
from objslam.frontends.ros.gels import GelTopic
from objslam.frontends.ros.live_tf import LiveTree
from objslam.frontends.ros.map_node import MapVenue
from objslam.frontends.ros.parameters import read_parameters
from objslam.frontends.ros.spinning import Spinning, answered, helper_of
from objslam.geometry.arrays import Array
from objslam.io.saved_run import Run
from objslam.runtime.display import Venue
from objslam.runtime.pipeline import run
from objslam.runtime.slam import Slam

TF = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)  # which takes from either kind of publisher
TF_STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
DIAGNOSE_EVERY, TOLD_AFTER = 1.0, 3  # seconds, and how many of them a trouble lasts before it is logged
log = logging.getLogger("objslam")


class _Stop(threading.Event):
    """`set` ends the node, as a signal does. `end_map` ends only the present map."""

    for_good = False

    def set(self) -> None:
        self.for_good = True
        super().set()

    def end_map(self) -> None:
        super().set()


class _Mapping:
    def __init__(self, node: Node, stop: _Stop) -> None:
        self._node, self._stop, self.name = node, stop, node.get_fully_qualified_name()
        self.given, cameras, gels = read_parameters(node)
        self._slam: Slam | None = None
        self._tree = tree = LiveTree(self.given.prefix, self.given.tf_patience)
        node.create_subscription(TFMessage, "/tf", lambda message: tree.add(message, False), TF)
        node.create_subscription(TFMessage, "/tf_static", lambda message: tree.add(message, True), TF_STATIC)
        self._cameras = Cameras(node, cameras, tree, self.given.base_frame, stop)
        self._cameras.on_clock_restart = self._on_clock_restart
        self._body = self._cameras.body = Body(node, Path(self.given.urdf), tree.at) if self.given.urdf else None
        self._gels = [GelTopic(node, name, each, self._pose_of, self._on_contact) for name, each in gels.items()]
        self.frames = Frames(node, self.given, self._cameras, tree)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._troubles: dict[str, tuple[str, int]] = {}  # each input's, and how often it has been found
        self._outcome = ""  # of the map before
        node.create_timer(DIAGNOSE_EVERY, self._diagnose, clock=Clock())

    def slam(self) -> Slam:
        if (slam := self._slam) is None or self._stop.is_set():
            raise InputError("there is no map yet; /diagnostics says what it is waiting for")
        return slam

    def one_map(self, out: Path, config: Config, overwrite: bool, resume: Path | None, venue: MapVenue) -> Run | None:
        """None if it was stopped before it had tracked a frame."""
        self.frames.start_again()
        self._cameras.poses = self._cameras if self._cameras.base or config.workspace else None
        callbacks: dict[str, Any] = {"on_frame": self._on_frame, "on_status": self.frames.on_status}
        try:
            result = run(
                self._cameras, out, config, (), overwrite, resume=resume, view=venue, stop=self._stop, **callbacks
            )
        except InputError:
            if not self._stop.is_set() or (self._slam and self._slam.history.tracks):
                raise
            with suppress(OSError):
                out.rmdir()
            result = None
        self._outcome = (
            f"The map is saved in {result.folder}." if result else "No frame was tracked, so no map is saved."
        )
        log.info("%s", self._outcome)
        self._slam = None
        return result

    def reset(self, request: Any, response: Any) -> None:
        """It answers when the next map is ready for frames."""
        self._wait_until_reading()
        self._end_map()
        self._wait_until_reading()
        response.message = self._outcome

    def _end_map(self) -> None:
        self._cameras.reading.clear()
        self._stop.end_map()

    def _wait_until_reading(self) -> None:
        while not self._cameras.reading.wait(0.1):
            if self._stop.for_good:
                raise InputError("the node is ending")

    def _on_clock_restart(self) -> None:
        log.warning("Time has jumped back, as when a simulation or a bag starts again, so a new map begins.")
        self._end_map()

    def _on_frame(self, slam: Slam) -> None:
        self._slam = slam
        self.frames.on_frame(slam)

    def _pose_of(self, frame: str, moment: float) -> Array | None:
        if not ((slam := self._slam) and slam.state.anchored):
            return None
        if self._body and frame in self._body.links:
            return self._body.pose_in(self._cameras.base, frame, moment)
        return self._tree.at(self._cameras.base, frame, moment)

    def _on_contact(self, contact: Contact) -> None:
        with suppress(InputError):
            self.slam().add_contact(contact)

    def _diagnose(self) -> None:
        errors = {name: each.trouble for name, each in self._cameras.each.items()}
        errors |= {each.name: each.trouble for each in self._gels}
        errors |= {self._body.name: self._body.trouble} if self._body else {}
        statuses = []
        for name, error in errors.items():
            trouble = error or self._cameras.pose_problems.get(name, "")
            level = DiagnosticStatus.ERROR if error else DiagnosticStatus.WARN if trouble else DiagnosticStatus.OK
            statuses.append(messages.diagnosis(f"{self.name[1:]}: {name}", level, trouble or "No trouble"))
            before, times = self._troubles.get(name, ("", 0))
            self._troubles[name] = trouble, (times := times + 1 if trouble == before else 1)
            if trouble and times == TOLD_AFTER:
                log.warning("%s: %s.", name, trouble)
        head = messages.header("", self._node.get_clock().now().to_msg())
        self._diagnostics.publish(DiagnosticArray(header=head, status=statuses))


def maps(
    ros_arguments: list[str], out: Path, config: Config, overwrite: bool, resume: Path | None, viewer: Venue | None
) -> Iterator[Run]:
    """Run the node until a signal ends it. Each map after a reset goes into a new folder beside `out`."""
    stop = _Stop()
    with ExitStack() as stack:
        try:
            rclpy.init(args=ros_arguments, signal_handler_options=SignalHandlerOptions.NO)
            stack.callback(rclpy.try_shutdown)
            node = Node("objslam", automatically_declare_parameters_from_overrides=True)
            mapping = _Mapping(node, stop)
        except (RuntimeError, NameValidationException) as error:
            raise InputError(f"ROS cannot start: {' '.join(str(error).split())}") from error
        optional.name_what_is_missing()
        asked = helper_of(mapping.name, "services")  # a slow answer must not hold up the images
        asked.create_service(Trigger, f"{mapping.name}/reset", answered(mapping.reset))
        if optional.has("objslam_ros"):
            from objslam.frontends.ros.services import Services

            Services(asked, mapping.name, mapping.slam, lambda: mapping.frames.head)
        for each in (node, asked):
            stack.enter_context(closing(Spinning(each, stop.set)))
        stack.callback(stop.set)
        simulated = bool(node.get_parameter("use_sim_time").value)
        venue, folder = MapVenue(ros_arguments, mapping.name, mapping.given.prefix, simulated, (), viewer), out
        while not stop.for_good:
            log.info("Mapping into %s; Ctrl-C finishes the map.", folder)
            if result := mapping.one_map(folder, config, overwrite, resume, venue):
                yield result
                venue = venue._replace(left_over=tuple(item.id for item in result.map.objects))
            if folder.exists():
                folder = next(x for number in count(2) if not (x := Path(f"{out.resolve()}-{number}")).exists())
            resume = None
            stop.clear()
