"""The services that ask the running map, or tell it what the gripper does."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from objslam_ros.srv import Grasps, Hold, Placements
from rclpy.node import Node
from std_msgs.msg import Header

from objslam.errors import InputError
from objslam.frontends.ros import messages
from objslam.frontends.ros.spinning import answered
from objslam.planning.grasps import Grasp
from objslam.planning.reach import Reach
from objslam.runtime.slam import Slam


def _reach(request: Any) -> Reach:
    direction = request.direction.x, request.direction.y, request.direction.z
    return Reach(direction if any(direction) else None, request.tilt or Reach.tilt)


class Services:
    def __init__(self, node: Node, main: str, slam: Callable[[], Slam], head: Callable[[], Header]) -> None:
        self._slam, self._head = slam, head
        self._offered = WeakKeyDictionary[Slam, dict[int, tuple[str | None, list[Grasp]]]]()  # with their gripper
        for name, kind, handle in [
            ("grasps", Grasps, self._grasps),
            ("placements", Placements, self._placements),
            ("attach", Hold, lambda request, _: slam().attach(request.id)),
            ("release", Hold, lambda request, _: slam().release(request.id)),
            ("held", Hold, self._held),
        ]:
            node.create_service(kind, f"{main}/{name}", answered(handle))

    def _grasps(self, request: Any, response: Any) -> None:
        slam, gripper = self._slam(), request.gripper or None
        planned = slam.grasps(request.id, gripper, max(request.count, 1), _reach(request))
        self._offered.setdefault(slam, {})[request.id] = gripper, (grasps := planned.grasps)
        response.poses = messages.poses(self._head(), (each.T_world_gripper for each in grasps))
        response.views = messages.poses(self._head(), [] if planned.view is None else [planned.view])
        response.warnings, response.presumed = list(planned.warnings), [each.presumed for each in grasps]
        response.scores, response.widths = [each.score for each in grasps], [each.width for each in grasps]
        response.openings = [each.opening for each in grasps]
        if not grasps:
            raise InputError(planned.reason)

    def _placements(self, request: Any, response: Any) -> None:
        gripper, grasps = self._offered.get(slam := self._slam(), {}).get(request.id, (None, []))
        if request.grasp >= len(grasps):
            raise InputError(f"object {request.id} has been given no grasp {request.grasp}; call grasps first")
        near: Any = [(point.x, point.y, point.z) for point in request.near]
        if request.onto and near:
            raise InputError("both onto and near name the place; give one of them")
        on = request.onto or (near[0] if len(near) == 1 else near or None)
        found = slam.placements(request.id, grasps[request.grasp], on, gripper, max(request.count, 1), _reach(request))
        response.poses = messages.poses(self._head(), (each.T_world_gripper for each in found))
        response.object_poses = messages.poses(self._head(), (each.T_world_object for each in found))
        response.scores, response.openings = [each.score for each in found], [each.opening for each in found]
        if not found:
            raise InputError("it can be put down nowhere there, stable and with the gripper clear")

    def _held(self, request: Any, response: Any) -> None:
        response.message = self._slam().held(request.id)
