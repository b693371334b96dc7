"""Hand-eye calibration without a marker: the camera tracks itself, and its path is matched with the tool's."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation, RotationSpline

from objslam.config import Config
from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import exp, invert, rigid
from objslam.io.sources.hand_eye import HandEye
from objslam.io.sources.images import read_gripper_mask
from objslam.io.sources.poses import PoseLog, Poses
from objslam.io.sources.tf import Chain
from objslam.runtime.slam import Slam

MIN_SAMPLES, MAX_SAMPLES, MAX_GAP = 40, 3000, 0.2
OFFSETS = np.arange(-0.5, 0.501, 0.01)
MIN_TURN = np.radians(2.5)  # the spread of the tool's rotations about their second axis
MAX_POSITION_SIGMA, MAX_ROTATION_SIGMA, MAX_OFFSET_SIGMA = 0.003, np.radians(0.5), 0.015
MAX_RESIDUAL = 0.02
STRETCHES = 8, 4
SCALE_SIGMA = 0.005  # of the depth, and so of the path. Round an orbit it passes for an offset along the lens
MOTION = "turn the wrist by 20 degrees or more about two axes, and vary its speed, over a table with a pattern"


class Calibration(NamedTuple):
    hand_eye: HandEye
    position_sigma: float  # the root mean square of the whole error, as is the next
    rotation_sigma: float
    offset_sigma: float
    residual: float  # the median gap between the two paths


class _Path:
    """The camera's path is the one interpolated. The robot's is noisier, which would bias the clock offset."""

    def __init__(self, times: Array, poses: Array) -> None:
        self.times = times
        self.positions = CubicSpline(times, poses[:, :3, 3])
        self.rotations = RotationSpline(times, Rotation.from_matrix(poses[:, :3, :3]))

    def covers(self, times: Array) -> Array:
        after = np.searchsorted(self.times, times).clip(1, len(self.times) - 1)
        return (times >= self.times[0]) & (times <= self.times[-1]) & (np.diff(self.times)[after - 1] < MAX_GAP)


def _first_guess(path: _Path, times: Array, tool: Rotation) -> tuple[float, Rotation]:
    """The clock offset and the rotation under which the turns of the tool best match those of the camera."""
    span, found = max(len(times) // 12, 1), []
    for offset in OFFSETS:
        usable = path.covers(times - offset)
        if (pairs := np.flatnonzero(usable[span:] & usable[:-span])).size >= MIN_SAMPLES / 2:
            first, second = (path.rotations(times[each] - offset) for each in (pairs, pairs + span))
            turns = (tool[pairs].inv() * tool[pairs + span]).as_rotvec(), (first.inv() * second).as_rotvec()
            rotation, error = Rotation.align_vectors(*turns)
            found.append((error**2 / len(pairs), float(offset), rotation))
    if not found:
        raise InputError("too few of the robot's poses are at the time of tracked frames; use one clock for both")
    return min(found, key=lambda each: each[0])[1:]


def solve_hand_eye(camera_times: Array, T_map_camera: Array, times: Array, T_base_tool: Array) -> Calibration:
    if min(len(camera_times), len(times)) < MIN_SAMPLES:
        raise InputError(f"fewer than {MIN_SAMPLES} frames were tracked while the robot's poses were logged; {MOTION}")
    path, tool = _Path(camera_times, T_map_camera), Rotation.from_matrix(T_base_tool[:, :3, :3])
    spread = np.linalg.svd((tool.mean().inv() * tool).as_rotvec(), compute_uv=False)[1] / np.sqrt(len(times))
    if spread < MIN_TURN:
        raise InputError(f"the tool turns about one axis at most, which cannot place the camera; {MOTION}")
    offset, R_tool_camera = _first_guess(path, times, tool)
    kept = path.covers(times - offset - 0.03) & path.covers(times - offset + 0.03)
    times, T_base_tool, tool = times[kept], T_base_tool[kept], tool[kept]
    R_base_map = (tool * R_tool_camera * path.rotations(times - offset).inv()).mean()

    def transforms(x: Array) -> tuple[Array, Array]:
        return rigid(R_tool_camera.as_matrix()) @ exp(x[:6]), rigid(R_base_map.as_matrix()) @ exp(x[6:12])

    def errors(x: Array) -> Array:
        """Of the tool's pose, where the robot's noise is."""
        T_tool_camera, T_base_map = transforms(x)
        seen = np.tile(np.eye(4), (len(times), 1, 1))
        seen[:, :3, :3], seen[:, :3, 3] = path.rotations(times - x[12]).as_matrix(), path.positions(times - x[12])
        seen[:, :3, 3] *= 1 + x[13]
        seen = T_base_map @ seen @ invert(T_tool_camera)
        turns = (tool.inv() * Rotation.from_matrix(seen[:, :3, :3], assume_valid=True)).as_rotvec()
        return np.hstack([turns, seen[:, :3, 3] - T_base_tool[:, :3, 3]])

    x, sigmas = np.r_[np.zeros(12), offset, 0], np.repeat([0.01, 0.01], 3)
    for loss in ("linear", "soft_l1", "soft_l1"):
        fit = least_squares(
            lambda x, s: np.append(errors(x) / s, x[13] / SCALE_SIGMA), x, loss=loss, f_scale=2, args=(sigmas,)
        )
        x, sigmas = fit.x, np.repeat(1.5 * np.median(np.abs(errors(fit.x)).reshape(-1, 2, 3), axis=(0, 2)) + 2e-5, 3)
    residual = float(np.median(np.linalg.norm(errors(x)[:, 3:], axis=1)))
    if residual > MAX_RESIDUAL:
        raise InputError(
            f"no hand-eye transform brings the two paths closer than {1000 * residual:.0f} mm; check --pose-format,"
            " and that the clocks are within half a second"
        )
    covariance = _covariance(fit.jac, fit.fun)
    rotation, position = (float(np.trace(covariance[i : i + 3, i : i + 3]) ** 0.5) for i in (0, 3))
    found = Calibration(
        HandEye(transforms(x)[0], float(x[12])), position, rotation, covariance[12, 12] ** 0.5, residual
    )
    if position > MAX_POSITION_SIGMA or rotation > MAX_ROTATION_SIGMA or found.offset_sigma > MAX_OFFSET_SIGMA:
        raise InputError(f"this motion leaves the result uncertain by {uncertainty(found)}; {MOTION}")
    return found


def _covariance(jacobian: Array, residuals: Array) -> Array:
    """Tracking errors last, from moments to the whole video. So the spread of fits that each leave out a stretch is
    added, for short stretches and for long ones. The last row is the scale's prior."""
    H = jacobian.T @ jacobian + 1e-3 * np.eye(jacobian.shape[1])
    covariance = np.linalg.inv(H)
    for count in STRETCHES:
        stretches = zip(np.array_split(jacobian[:-1], count), np.array_split(residuals[:-1], count), strict=True)
        steps = np.array([np.linalg.solve(H - J.T @ J, J.T @ r) for J, r in stretches])
        covariance += (count - 1) * np.cov(steps.T, bias=True)
    return covariance


def uncertainty(found: Calibration) -> str:
    sigmas = 1000 * found.position_sigma, np.degrees(found.rotation_sigma), 1000 * found.offset_sigma
    return "{:.1f} mm, {:.2f} degrees and {:.1f} ms".format(*sigmas)


def calibrate_hand_eye(frames: Iterable[Frame], tool: Poses, config: Config = Config()) -> Calibration:
    """The frames must be a video of a still scene, without poses."""
    if not isinstance(tool, PoseLog | Chain):
        raise InputError(f"{tool.name}: calibration needs recorded poses; log them to a file")
    # Objects add nothing that this needs, and their shapes' errors would enter the path.
    config = config.overridden({"detector": "masks", "code_only": True, "real_time": False})
    with Slam(config, gripper_mask=read_gripper_mask(config.gripper_mask) if config.gripper_mask else None) as slam:
        for frame in frames:
            slam.process(Frame(frame.time, frame.colour, frame.depth, frame.camera, timing=frame.timing))
        result = slam.finish()
    times = tool.times[
        (tool.times > result.times.min(initial=np.inf) - 1) & (tool.times < result.times.max(initial=0) + 1)
    ]
    if not len(times):
        raise InputError(f"{tool.name}: no pose is at the time of a tracked frame; use one clock for both")
    posed = {time: T for time in times[:: len(times) // MAX_SAMPLES + 1] if (T := tool.at(time)) is not None}
    start = result.times[0]  # Unix times would leave too few digits for the derivative by the offset
    return solve_hand_eye(
        result.times - start, result.poses, np.array(list(posed)) - start, np.array(list(posed.values()))
    )
