"""The node that publishes the map. Meshes are slow to make and to send, so it lives in the publisher's process."""

import threading
from collections.abc import Sequence
from contextlib import closing
from typing import Any, NamedTuple

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.clock import Clock
from rclpy.duration import Duration
from rclpy.signals import SignalHandlerOptions
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header, String
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from objslam.errors import InputError
from objslam.frontends.finding import find
from objslam.frontends.ros import layout, messages, optional
from objslam.frontends.ros.markers import MarkerChanges, cloud
from objslam.frontends.ros.outlines import Outline, outline_of
from objslam.frontends.ros.spinning import Spinning, answered, helper_of
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.io.descriptions import counted
from objslam.io.saved_run import Run
from objslam.runtime.display import Display, Save, Standing, Venue

QUEUED, CHECK_EVERY, DELIVERY = 100, 0.5, 2.0  # messages, of which none may be lost; seconds; seconds


class MapVenue(NamedTuple):
    ros_arguments: list[str]
    main: str  # the tracking node's full name
    prefix: str
    simulated: bool  # time
    left_over: tuple[int, ...]  # the ids of the map before
    viewer: Venue | None

    def check(self) -> None:
        if self.viewer:
            self.viewer.check()

    def open(self, save: Save) -> Sequence[Display]:
        return [MapNode(self, save), *(self.viewer.open(save) if self.viewer else ())]


class _Topic:
    """One that carries changes, so that a new subscriber needs all of it again."""

    def __init__(self, publisher: Any) -> None:
        self.publisher, self._listeners = publisher, 0

    def audience(self) -> tuple[bool, bool]:
        """Whether anyone listens, and whether anyone new does."""
        before, self._listeners = self._listeners, self.publisher.get_subscription_count()
        return self._listeners > 0, self._listeners > before

    def send(self, message: object | None) -> None:
        if message is not None:
            self.publisher.publish(message)


class MapNode:
    url = ""

    def __init__(self, venue: MapVenue, save: Save) -> None:
        rclpy.init(args=venue.ros_arguments, signal_handler_options=SignalHandlerOptions.NO)
        self._venue, self._save, self._lock = venue, save, threading.Lock()
        self._node = node = helper_of(venue.main, "map", venue.simulated)
        self._run: Run | None = None
        self._layout, self._standing, self._outlines = (
            layout.Layout(),
            Standing("busy", "Loading"),
            dict[int, Outline](),
        )
        self._frame_sent, self._background_sent = "", object()
        self._markers = _Topic(node.create_publisher(MarkerArray, f"{venue.main}/markers", QUEUED))
        self._background = _Topic(node.create_publisher(PointCloud2, f"{venue.main}/background", 1))
        self._marker_changes, self._scene, self._detections = MarkerChanges(venue.prefix), None, None
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        if optional.has("moveit_msgs"):
            from objslam.frontends.ros.planning_scene import PlanningScene, SceneChanges

            self._scene = _Topic(node.create_publisher(PlanningScene, "planning_scene", QUEUED))
            self._scene_changes = SceneChanges(venue.prefix, venue.left_over)
        if optional.has("vision_msgs"):
            from objslam.frontends.ros.detections import Detection3DArray, detections

            self._detections = node.create_publisher(Detection3DArray, f"{venue.main}/detections", layout.LATCHED)
            self._detections_of = detections
        node.create_subscription(String, f"{venue.main}/{layout.TOPIC}", self._on_layout, layout.LATCHED)
        node.create_timer(CHECK_EVERY, self._on_time, clock=Clock())  # it goes on while a simulation is paused
        slow = helper_of(venue.main, "map_services")
        slow.create_service(Trigger, f"{venue.main}/save", answered(self._on_save))
        if optional.has("objslam_ros"):
            from objslam_ros.srv import Find

            slow.create_service(Find, f"{venue.main}/find", answered(self._on_find))
        self._spinning = Spinning(node), Spinning(slow)

    def show_standing(self, standing: Standing) -> None:
        self._standing = standing

    def show_image(self, name: str, image: Array) -> None:
        """It is on its own topic already."""

    def show_camera(self, name: str, T_world_camera: Array | None, camera: Camera) -> None:
        """The tracking node has published it, and sooner."""

    def show_run(self, run: Run) -> None:
        if error := self._spinning[0].error:
            raise error
        outlines = {item.id: outline_of(item, self._outlines.get(item.id)) for item in run.map.objects}
        with self._lock:
            self._run, self._outlines = run, outlines
            if self._detections and (head := self._head()):
                self._detections.publish(self._detections_of(head, run.map.objects))
        self._send_changes()

    def close(self) -> None:
        for topic in filter(None, (self._scene, self._markers)):
            topic.publisher.wait_for_all_acked(Duration(seconds=DELIVERY))
        with closing(self._spinning[0]), closing(self._spinning[1]):
            pass
        rclpy.shutdown()

    def _head(self) -> Header | None:
        """The world's frame at the latest pose; None until the robot's base is known by name."""
        run, base = self._run, self._layout.base
        frame = base if run and run.anchored else f"{self._venue.prefix}map"
        moment = max(run.times[-1], *(times[-1] for times, _ in run.other_paths.values()), 0) if run else 0
        return messages.header(frame, Time(nanoseconds=round(1e9 * moment)).to_msg()) if frame else None

    def _send_changes(self) -> None:
        with self._lock:
            if not (head := self._head()):
                return
            reframed, self._frame_sent = head.frame_id != self._frame_sent, head.frame_id
            if self._scene and (audience := self._scene.audience())[0]:
                whole = audience[1] or reframed
                self._scene.send(self._scene_changes.message(head, self._outlines, self._layout.held, whole))
            if (audience := self._markers.audience())[0]:
                self._markers.send(self._marker_changes.message(self._outlines, audience[1]))
            if self._run and (audience := self._background.audience())[0]:
                if audience[1] or reframed or self._run.map.background.tiles is not self._background_sent:
                    self._background.send(cloud(head, self._run.map.background.points))
                self._background_sent = self._run.map.background.tiles

    def _on_layout(self, message: String) -> None:
        self._layout = layout.Layout.model_validate_json(message.data)
        self._send_changes()

    def _on_time(self) -> None:
        self._send_changes()
        kind, headline, detail, warnings = self._standing
        level = DiagnosticStatus.ERROR if kind == "trouble" else DiagnosticStatus.OK
        about_map = " ".join([*warnings, counted(len(self._outlines), "object")])
        statuses = [
            messages.diagnosis(f"{self._venue.main[1:]}: tracking", level, f"{headline}; {detail}".rstrip("; ")),
            messages.diagnosis(
                f"{self._venue.main[1:]}: map", DiagnosticStatus.WARN if warnings else DiagnosticStatus.OK, about_map
            ),
        ]
        head = messages.header("", self._node.get_clock().now().to_msg())
        self._diagnostics.publish(DiagnosticArray(header=head, status=statuses))

    def _on_save(self, request: Any, response: Any) -> None:
        response.message = self._save()

    def _on_find(self, request: Any, response: Any) -> None:
        if not (self._run and (head := self._head())):
            raise InputError("there is no map yet")
        found = find(self._run.map, request.text)
        response.ids, response.names = [item.id for item in found], [item.name for item in found]
        response.poses = messages.poses(head, (item.T_world_object for item in found))
        if not found:
            raise InputError(f"no object fits {request.text!r}")
