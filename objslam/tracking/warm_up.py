"""Loading the tracker's kernels before the first real frame, by tracking a made-up one."""

import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame, Masks
from objslam.core.map_object import MapObject
from objslam.core.snapshot import Snapshot
from objslam.geometry.camera import Camera
from objslam.geometry.depth import cleaned
from objslam.geometry.field import swept_field
from objslam.geometry.swept import HANDLE_ROWS, PROFILE_ROWS
from objslam.geometry.transforms import rigid
from objslam.tracking.tracker import Tracker


def practice_frame() -> Frame:
    """A disc 5 cm above a plane, seen from half a metre over it."""
    v, u = np.mgrid[:60, :80]
    disc = np.hypot(u - 40, v - 30) < 12
    colour = np.repeat(200 * disc[..., None], 3, axis=2).astype(np.uint8)
    depth = cleaned(np.where(disc, 0.45, 0.5).astype(np.float32), 1.0)
    return Frame(0.0, colour, depth, Camera(150.0, 150.0, 40.0, 30.0, 80, 60), Masks(disc.astype(np.uint8), {1: "can"}))


def practice_object() -> MapObject:
    """That disc."""
    profile = np.zeros((PROFILE_ROWS, 4))
    profile[0], profile[5] = (0, 0.04, 0.04, 0), (0, 0, 0.05, 0.05)
    return MapObject(1, "can", rigid(None, (0, 0, 0.45)), swept_field(profile, np.zeros((HANDLE_ROWS, 0)), True, 1.0))


def warm_up() -> None:
    tracker = Tracker(Config())
    tracker.track(practice_frame())
    tracker.adopt(Snapshot(np.eye(4)[None], (practice_object(),)))
    tracker.track(practice_frame())
