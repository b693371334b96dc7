"""Hand-eye calibration as the terminal shows it."""

from pathlib import Path

import numpy as np
import typer
from scipy.spatial.transform import Rotation

from objslam.config import Config
from objslam.frontends.cli.mapping import progress_bar
from objslam.io.run_folder import make_writable
from objslam.io.sources.hand_eye import write_hand_eye
from objslam.io.sources.robot import Robot
from objslam.io.sources.source import Source
from objslam.runtime.calibration import calibrate_hand_eye, uncertainty


def calibrate(source: Source, robot: Robot, config: Config, out: Path) -> None:
    tool = robot.tool_poses(source)
    make_writable(out.parent)
    with progress_bar() as bar:
        found = calibrate_hand_eye(bar.track(source, source.count, description="Tracking"), tool, config)
    T, sigmas = found.hand_eye.T_tool_camera, found[1:4]
    names = ("position", "rotation", "clock_offset")
    notes = {"standard_deviation": {name: round(float(x), 6) for name, x in zip(names, sigmas, strict=True)}}
    write_hand_eye(out, found.hand_eye._replace(tool_frame=robot.tool_frame), notes)
    angles = Rotation.from_matrix(T[:3, :3]).as_rotvec(degrees=True)
    typer.echo(
        f"The camera is at {np.round(1000 * T[:3, 3], 1)} mm on the tool, with the rotation vector {angles.round(2)}"
        f" degrees.\nThe robot's clock is {1000 * found.hand_eye.clock_offset:+.1f} ms from the camera's.\n"
        f"Standard deviations: {uncertainty(found)}. The two paths agree to {1000 * found.residual:.1f} mm.\n"
        f"Wrote {out}. Use it with --hand-eye."
    )
