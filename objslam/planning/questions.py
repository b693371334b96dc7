"""What a running map and a finished one are both asked."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from objslam.config import Config
from objslam.core.tools import Tool
from objslam.geometry.arrays import Array
from objslam.planning.grasps import Grasp
from objslam.planning.paths import PathCheck
from objslam.planning.placements import Placement
from objslam.planning.planner import Place, Planner
from objslam.planning.reach import Reach

ANYWHERE = Reach()


class Questions(ABC):
    """`gripper` is a tool or a preset's name, and by default the setting."""

    config: Config

    @abstractmethod
    def _planner(self) -> Planner: ...

    def _as_held(self, object_id: int, grasp: Grasp) -> Grasp:
        return grasp

    def _tool(self, gripper: Tool | str | None) -> Tool:
        return (
            self.config.overridden({"gripper": gripper}).gripper
            if isinstance(gripper, str)
            else gripper or self.config.gripper
        )

    def placements(
        self,
        object_id: int,
        grasp: Grasp,
        on: Place = None,
        gripper: Tool | str | None = None,
        count: int = 5,
        reach: Reach = ANYWHERE,
    ) -> list[Placement]:
        """Where to put an object down from that grasp: on or in an object, in a box, near a point, or nearby."""
        planner = self._planner()
        return planner.placements(object_id, self._as_held(object_id, grasp), on, self._tool(gripper), count, reach)

    def check_path(
        self,
        poses: Array | Sequence[Array],
        opening: float | None = None,
        holding: tuple[int, Grasp] | None = None,
        gripper: Tool | str | None = None,
    ) -> PathCheck:
        """Along straight legs between those `T_world_gripper`, perhaps holding the object with an id in a grasp."""
        planner, held = self._planner(), holding and (holding[0], self._as_held(*holding))
        return planner.check_path(poses, opening, held, self._tool(gripper))
