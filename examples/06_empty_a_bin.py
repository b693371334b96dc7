"""Empty a simulated bin into a tray, looking again after each pick. Usage: 06_empty_a_bin.py [MESH ...]"""

import sys

import numpy as np

import objslam

TOOLS = objslam.Gripper(approach=0.12), objslam.Suction(approach=0.12)
REACH = objslam.Reach(tilt=np.radians(50))


def via(T: np.ndarray) -> list[np.ndarray]:
    """Down from a safe height to where the straight way in begins, and in."""
    before = T.copy()
    before[:3, 3] -= TOOLS[0].approach * T[:3, 2]
    above = before.copy()
    above[2, 3] = 0.36
    return [above, before, T]


def empty(cell: objslam.Cell, slam: objslam.Slam, tools: tuple = TOOLS, rounds: int = 20) -> list[str]:
    """Returns what became of each attempt."""
    middle, tray, outcomes, idle = cell.bin.mean(axis=0), cell.tray.mean(axis=0), list[str](), 0
    for turn in range(rounds):
        slam.process(cell.look(tray + np.array([0.1, 0, 0.75]), tray))
        for angle in 0.7 * turn + np.radians([0, 120, 240]):
            slam.process(cell.look(middle + np.array([0.2 * np.cos(angle), 0.2 * np.sin(angle), 0.55]), middle))
        slam.wait()
        inside = [x.id for x in slam.map.objects if (abs(x.box.mean(axis=0) - middle) < cell.bin[1])[:2].all()]
        offers = [
            (x, number, tool) for number in inside for tool in tools for x in slam.grasps(number, tool, 3, REACH).grasps
        ]
        for grasp, number, tool in sorted(offers, key=lambda offer: -offer[0].score):
            way_in = via(grasp.T_world_gripper)
            places = slam.placements(
                number, grasp, cell.tray + np.array([[0.03, 0.03, 0], [-0.03, -0.03, 0.1]]), tool, 1, REACH
            )
            if places and slam.check_path(way_in[:2], grasp.opening, gripper=tool).rooms.min() >= 0:
                break
        else:
            if (idle := idle + 1) == (3 if inside else 2):
                break
            continue
        cell.mount(tool, way_in[0])
        cell.open(grasp.opening)
        cell.move(*way_in)
        cell.close()
        slam.process(cell.frame())
        slam.attach(number)
        cell.move(*way_in[1::-1])
        slam.process(cell.frame())
        if slam.held(number) != "missed":
            way_down = via(places[0].T_world_gripper)
            cell.move(*way_down)
            slam.process(cell.frame())
            cell.open(places[0].opening)
            slam.release(number)
            cell.move(*way_down[1::-1])
        cell.open(grasp.opening)
        outcomes.append(slam.held(number))
        idle = 0
    return outcomes


if __name__ == "__main__":
    cell = objslam.Cell(sys.argv[1:] or 3, tools=TOOLS)
    with objslam.Slam() as slam:
        print("Attempts:", *empty(cell, slam))
    print(f"{cell.count_in(cell.tray)} in the tray, {cell.count_in(cell.bin)} in the bin, {cell.collisions} collisions")
