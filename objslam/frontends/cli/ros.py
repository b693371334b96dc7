"""`objslam ros`."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from objslam.errors import InputError
from objslam.frontends.cli import options as o

app = typer.Typer()


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def ros(
    context: typer.Context,
    out: Annotated[Path | None, typer.Option(help="The run folder to write. Default: runs/ros-DATE-TIME.")] = None,
    resume: o.Resume = None,
    shape_prior: o.ShapePrior = None,
    models: o.Models = None,
    mesh_unit: o.MeshUnit = None,
    config: o.ConfigFile = None,
    overwrite: o.Overwrite = False,
    detector: o.DetectorName = None,
    detector_weights: o.DetectorWeights = None,
    detector_config: o.DetectorConfig = None,
    gripper_mask: o.GripperMask = None,
    workspace: o.Workspace = None,
    view: o.View = False,
    host: o.Host = "127.0.0.1",
    port: o.Port = 8080,
) -> None:
    """Map as a ROS 2 node until Ctrl-C. Parameters and remappings follow --ros-args."""
    if context.args and context.args[0] != "--ros-args":
        raise InputError(f"{context.args[0]}: no such option; see --help, and put ROS's own after --ros-args")
    try:
        from objslam.frontends.ros.node import maps
    except ImportError as error:
        python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
        raise InputError(
            f"ROS 2 cannot be imported ({str(error).partition('\n')[0]}); run `source /opt/ros/DISTRO/setup.bash` for"
            f" one that is built for {python}"
        ) from error
    from objslam.frontends.cli.main import _run_settings
    from objslam.frontends.cli.mapping import describe
    from objslam.frontends.viewer import Address

    flags: dict[str, object] = {"detector_weights": detector_weights, "detector_config": detector_config}
    flags |= {"models": models, "mesh_unit": mesh_unit, "shape_prior": shape_prior, "workspace": workspace}
    settings = _run_settings(config, detector, True, gripper_mask=gripper_mask, **flags)
    out, viewer = out or Path(time.strftime("runs/ros-%Y%m%d-%H%M%S")), Address(host, port) if view else None
    for result in maps(["objslam", *context.args], out, settings, overwrite, resume, viewer):
        describe(result)
