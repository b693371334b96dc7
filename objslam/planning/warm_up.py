"""Loading the planner's kernels, which holds up every thread, before a camera runs."""

from dataclasses import replace

import numpy as np

from objslam.core.object_map import ObjectMap
from objslam.core.tools import Gripper, Suction
from objslam.geometry.transforms import rigid
from objslam.planning.grasps import Grasp
from objslam.planning.planner import Planner
from objslam.planning.reach import Reach
from objslam.planning.views import Keyframes
from objslam.tracking.warm_up import practice_frame, practice_object


def warm_planner() -> None:
    frame, T = practice_frame(), rigid(np.diag([1.0, -1.0, -1.0]), (0, 0, 0.5))
    assert frame.masks
    item = replace(practice_object(), T_world_object=np.eye(4))
    planner = Planner(
        ObjectMap((item, replace(item, id=2, T_world_object=rigid(None, (0.1, 0, 0))))),
        Keyframes({0: frame}, {0: frame.masks.labels}, T[None]),
    )
    for tool in (Gripper(opening=0.1), Suction(), Suction(approach=0.45)):
        planner.grasps(item.id, tool, 1, Reach())
    grasp = Grasp(rigid(T[:3, :3], (0, 0, 0.05)), 0.0, 0.0, 1.0, 1.0)
    planner.placements(item.id, grasp, (0, 0, 0), Suction(), 1, Reach())
    planner.check_path([grasp.T_world_gripper], None, (item.id, grasp), Suction())
