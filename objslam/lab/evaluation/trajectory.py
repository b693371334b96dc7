"""A trajectory's error."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array
from objslam.geometry.transforms import apply, rigid_fit

MAX_TIME_GAP = 0.015


class TrajectoryError(NamedTuple):
    ate: float  # the root mean square of the cameras' position errors, in metres
    rotation: float  # the same of their orientations, in radians
    T_truth_run: Array  # for comparing the maps


def trajectory_error(times: Array, poses: Array, true_times: Array, truth: Array, same_frame: bool) -> TrajectoryError:
    """Unless the run is in the truth's frame already, it is first aligned to it by one rigid transform."""
    nearest = np.abs(times[:, None] - true_times).argmin(axis=1)
    paired = np.abs(times - true_times[nearest]) < MAX_TIME_GAP
    poses, truth = poses[paired], truth[nearest[paired]]
    T_positions = T_scene = np.eye(4)
    if not same_frame:
        T_positions = rigid_fit(poses[:, :3, 3], truth[:, :3, 3])
        # Positions alone leave a short arc free to roll, so the scene is aligned by what the cameras look at too.
        frustum = np.array([[0, 0, 0], [0.15, 0.15, 0.6], [-0.15, 0.15, 0.6], [0, -0.2, 0.6]])
        T_scene = rigid_fit(*(np.vstack([apply(T, frustum) for T in path]) for path in (poses, truth)))
    offsets = apply(T_positions, poses[:, :3, 3]) - truth[:, :3, 3]
    turns = Rotation.from_matrix((T_scene @ poses)[:, :3, :3] @ truth[:, :3, :3].mT).magnitude()
    return TrajectoryError(float(np.sqrt((offsets**2).sum(axis=1).mean())), float(np.sqrt((turns**2).mean())), T_scene)
