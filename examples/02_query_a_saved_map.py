"""Ask a saved map for distances, and for where to touch and look next. Usage: 02_query_a_saved_map.py RUN"""

import sys

import numpy as np

import objslam

object_map = objslam.ObjectMap.load(sys.argv[1])
for item in object_map.objects:
    inferred = np.mean(item.surface.origin == objslam.Origin.INFERRED)
    print(f"{item.category} {item.id}: {inferred:.0%} inferred, deviation {np.median(item.surface.sigma):.4f} m")

print("Clearance of a point:", object_map.distance(np.array([[0.0, 0.0, 0.2]])))
for touch in object_map.suggest_touches(3):
    print(f"Press object {touch.object_id} at {touch.point.round(3)}, moving along {-touch.normal.round(2)}")
print("Look from:", object_map.suggest_view(), sep="\n")
