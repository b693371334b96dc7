"""Find a mesh among the masks of a recording's first frame. Usage: 03_pose_from_a_mesh.py SOURCE MESH"""

import sys

import numpy as np

import objslam

frame, model = next(iter(objslam.open_recording(sys.argv[1]))), objslam.load_model(sys.argv[2], unit=1.0)
estimator = objslam.PoseEstimator()
assert frame.masks is not None
for label in np.unique(frame.masks.labels)[1:]:
    pose = estimator.estimate(model, frame, frame.masks.labels == label)
    if pose and pose.score > 0.5:
        print(f"The {frame.masks.categories.get(label, 'object')} with label {label} is at", pose.T_camera_mesh[:3, 3])
