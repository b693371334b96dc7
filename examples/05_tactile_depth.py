"""Turn one tactile image into contact points. Usage: 05_tactile_depth.py SENSOR IMAGE"""

import sys

import cv2
import numpy as np

import objslam

sensor = objslam.TactileSensor.load(sys.argv[1])
imprint = sensor.imprint(cv2.imread(sys.argv[2], cv2.IMREAD_COLOR_RGB))
contact = sensor.contact(imprint, time=0.0, T_world_sensor=np.eye(4))  # `Slam.add_contact` takes it
if contact:
    print(f"A contact {1000 * imprint.depth.max():.2f} mm deep, around", contact.points.mean(axis=0).round(4))
