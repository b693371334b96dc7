"""Print each object's best grasp, and write the map as GLB. Usage: 04_grasp_and_export.py RUN OUT"""

import sys
from pathlib import Path

import objslam

run = objslam.Run.load(Path(sys.argv[1]))
for item, (_, grasps, reason) in zip(run.map.objects, run.grasps("panda"), strict=True):
    if grasps:
        print(f"{item.name}: open to {grasps[0].opening:.3f} m and go to", grasps[0].T_world_gripper, sep="\n")
    else:
        print(f"{item.name}: {reason}")
print("Wrote", objslam.export_map(run, "glb", sys.argv[2]))
