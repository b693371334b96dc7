"""Feed frames to `Slam` and print the map. Usage: 01_map_frame_by_frame.py SOURCE"""

import sys

import objslam

with objslam.Slam() as slam:
    for frame in objslam.open_recording(sys.argv[1]):
        T_world_camera = slam.process(frame)  # None while lost
    result = slam.finish()

for item in result.map.objects:
    print(item.id, item.category, "at", item.T_world_object[:3, 3].round(3))
