"""Empty a simulated bin into a tray, looking again after each pick. Usage: 06_empty_a_bin.py [MESH ...]"""

import math
import sys
from itertools import product

import numpy as np

import objslam

TOOLS = objslam.Gripper(approach=0.12), objslam.Suction(approach=0.12)


def via(T: np.ndarray) -> list[np.ndarray]:
    """Down from a safe height to where the straight way in begins, and in."""
    before = T - np.outer(TOOLS[0].approach * T[:, 2], (0, 0, 0, 1))
    return [before + np.outer((0, 0, 0.36 - before[2, 3], 0), (0, 0, 0, 1)), before, T]


def choose(cell: objslam.Cell, slam: objslam.Slam, tools: tuple, misses: list, firm: bool) -> tuple | None:
    """The best grasp in the bin that has a clear way down to it, and a place in the tray."""
    reach = objslam.Reach(tilt=1.1, test=lambda T: all(math.dist(T[:3, 3], x) > 0.012 for x in misses), disturbing=firm)
    inside = [x.id for x in slam.map.objects if (abs(x.box.mean(axis=0)) < cell.bin[1])[:2].all()]
    offers = [(x, n, tool) for n, tool in product(inside, tools) for x in slam.grasps(n, tool, 3, reach).grasps]
    for grasp, number, tool in sorted(offers, key=lambda offer: -offer[0].score):
        if slam.check_path(via(grasp.T_world_gripper)[:2], grasp.opening, gripper=tool).rooms.min() >= 0:
            for place in slam.placements(number, grasp, cell.tray, tool, 1, reach):
                return number, tool, grasp, place
    return None


def empty(cell: objslam.Cell, slam: objslam.Slam, tools: tuple = TOOLS, rounds: int = 20) -> list[str]:
    """Returns what became of each attempt."""
    middle, tray = cell.bin.mean(axis=0), cell.tray.mean(axis=0)
    outcomes, misses, idle = list[str](), list[np.ndarray](), 0
    for turn in range(rounds):
        for target, height, angle in (
            (tray, 0.8, 2.4 * turn),
            *((middle, 0.55, 0.7 * turn + 2.1 * n) for n in range(3)),
        ):
            slam.process(cell.look(target + np.array([0.2 * np.cos(angle), 0.2 * np.sin(angle), height]), target))
        slam.wait()
        pick = choose(cell, slam, tools, misses, False) or choose(cell, slam, tools, misses, True)
        if (idle := 0 if pick else idle + 1) == 3:
            break
        if pick:
            number, tool, grasp, place = pick
            cell.mount(tool, (way_in := via(grasp.T_world_gripper))[0])
            cell.open(grasp.opening)
            cell.move(*way_in)
            cell.close()
            slam.process(cell.frame())
            slam.attach(number)
            cell.move(*way_in[1::-1])
            slam.process(cell.frame())
            way_down = via(place.T_world_gripper) * (slam.held(number) != "missed")
            cell.move(*way_down)
            slam.process(cell.frame())
            cell.open(place.opening)
            slam.release(number)
            cell.move(*way_down[1::-1])
            outcomes.append(slam.held(number))
            misses += [grasp.T_world_gripper[:3, 3]] * (not way_down)
    return outcomes


if __name__ == "__main__":
    cell = objslam.Cell(sys.argv[1:] or 3, tools=TOOLS)
    with objslam.Slam() as slam:
        print("Attempts:", *empty(cell, slam))
    print(f"{cell.count_in(cell.tray)} in the tray, {cell.count_in(cell.bin)} in the bin, {cell.collisions} collisions")
