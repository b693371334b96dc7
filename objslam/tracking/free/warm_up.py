"""Loading the free tracker's kernels before an object moves, by following a made-up one for a moment."""

from dataclasses import replace
from functools import cache

import numpy as np

from objslam.core.contact import Contact
from objslam.core.frame import Frame
from objslam.core.gel_reading import GelReading
from objslam.core.map_object import MapObject
from objslam.geometry.camera import Camera
from objslam.geometry.field import box_field
from objslam.geometry.transforms import rigid
from objslam.tracking.free.tracker import ObjectTracker

FRAMES = 6


@cache
def warm_follower() -> None:
    depth, colour = np.full((96, 128), 0.6, np.float32), np.zeros((96, 128, 3), np.uint8)
    depth[28:68, 44:84], colour[28:68, 44:84] = 0.3, np.random.default_rng(0).integers(150, 250, (40, 40, 1))
    frame = Frame(0.0, colour, depth, Camera(150.0, 150.0, 63.5, 47.5, 128, 96))
    tracker = ObjectTracker(MapObject(1, "other", rigid(None, (0, 0, 0.3)), box_field(np.full(3, 0.08))))
    contact = Contact(0.0, np.array([[0, 0, 0.3]]), np.array([[0, 0, -1.0]]))
    for index in range(FRAMES):
        tracker.process(replace(frame, time=index / 100), [GelReading("gel", 0.0, rigid(None, (0, 0, 0.3)), contact)])
    tracker.process(replace(frame, time=0.1, depth=np.roll(depth, 40, axis=1), colour=np.roll(colour, 40, axis=1)))
