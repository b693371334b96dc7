"""The command line. Each command imports what it needs when it runs, which keeps --help quick."""

import logging
import math
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from objslam.errors import InputError
from objslam.frontends.cli import objects, ros, touch, track
from objslam.frontends.cli import options as o

if TYPE_CHECKING:
    from objslam.config import Config

app = typer.Typer(help="Object-level SLAM for a robot's wrist camera.", no_args_is_help=True, add_completion=False)
calibrate = typer.Typer(help="Calibrate a robot.", no_args_is_help=True)
app.add_typer(calibrate, name="calibrate")
app.add_typer(touch.app, name="touch")
app.add_typer(objects.app)
app.add_typer(ros.app)
app.add_typer(track.app)

LOCAL, PORT = "127.0.0.1", 8080


def _run_settings(path: Path | None, detector: o.Detector | None, real_time: bool, **flags: object) -> "Config":
    """Only those that the user gave count as set, so that a resumed run can supply the others."""
    given = o.settings(path, detector, **flags).overridden({"real_time": real_time})  # whatever the file says
    names = {name for name, flag in flags.items() if flag} | (given.load(path).model_fields_set if path else set())
    return given.model_construct(names, **dict(given))


@app.command()
def run(
    source: o.Source,
    out: o.Out,
    touches: Annotated[Path | None, typer.Option(help=o.TOUCH_HELP)] = None,
    tactile: o.Tactile = None,
    resume: o.Resume = None,
    shape_prior: o.ShapePrior = None,
    models: o.Models = None,
    mesh_unit: o.MeshUnit = None,
    config: o.ConfigFile = None,
    objects_only: Annotated[bool, typer.Option("--objects-only", help="Track without the background.")] = False,
    code_only: Annotated[bool, typer.Option("--code-only", help="No neural correction.")] = False,
    overwrite: o.Overwrite = False,
    intrinsics: o.Intrinsics = None,
    depth_unit: o.DepthUnit = None,
    colour_topic: o.Topic = None,
    depth_topic: o.Topic = None,
    detector: o.DetectorName = None,
    detector_weights: o.DetectorWeights = None,
    detector_config: o.DetectorConfig = None,
    poses: o.Poses = None,
    pose_format: o.Format = o.PoseFormat.tum,
    hand_eye: o.HandEye = None,
    base_frame: o.BaseFrame = None,
    tool_frame: o.ToolFrame = None,
    gripper_mask: o.GripperMask = None,
    urdf: track.Urdf = None,
    joints: track.Joints = None,
    base: track.Base = None,
    workspace: o.Workspace = None,
    view: o.View = False,
    host: o.Host = LOCAL,
    port: o.Port = PORT,
) -> None:
    """Replay a recording into an object map."""
    from objslam.runtime.worker import start_early

    start_early("objslam.runtime.warm_up")
    from objslam.frontends.cli.mapping import map_with_progress
    from objslam.frontends.viewer import Address
    from objslam.io.sources import Robot, open_recording

    flags: dict[str, object] = {
        "detector_weights": detector_weights,
        "detector_config": detector_config,
        "workspace": workspace,
    }
    flags |= {"models": models, "mesh_unit": mesh_unit, "shape_prior": shape_prior}
    modes = {"objects_only": objects_only, "code_only": code_only}
    settings = _run_settings(config, detector, False, gripper_mask=gripper_mask, **flags, **modes)
    robot = Robot(poses, pose_format, hand_eye, base_frame, tool_frame)
    frames = open_recording(source, robot, intrinsics, depth_unit, (colour_topic, depth_topic))
    venue, hand = Address(host, port) if view else None, track.hand_of(frames, urdf, joints, base)
    map_with_progress(frames, out, settings, touches or (), overwrite, resume, None, venue, tactile, hand)


@app.command()
def live(
    out: o.Out,
    serial: Annotated[str | None, typer.Option(help="The camera, if several are connected.")] = None,
    playback: Annotated[Path | None, typer.Option(help="A recording to play at its own pace, as the camera.")] = None,
    record: Annotated[Path | None, typer.Option(help="Save the input as a .db3 file, for `objslam run`.")] = None,
    tactile: o.Tactile = None,
    resume: o.Resume = None,
    shape_prior: o.ShapePrior = None,
    models: o.Models = None,
    mesh_unit: o.MeshUnit = None,
    config: o.ConfigFile = None,
    overwrite: o.Overwrite = False,
    detector: o.DetectorName = None,
    detector_weights: o.DetectorWeights = None,
    detector_config: o.DetectorConfig = None,
    poses: o.Poses = None,
    pose_format: o.Format = o.PoseFormat.tum,
    hand_eye: o.HandEye = None,
    gripper_mask: o.GripperMask = None,
    urdf: track.Urdf = None,
    joints: track.Joints = None,
    base: track.Base = None,
    workspace: o.Workspace = None,
    view: o.View = False,
    host: o.Host = LOCAL,
    port: o.Port = PORT,
) -> None:
    """Map with a RealSense until Ctrl-C. Other programs can load the run folder meanwhile."""
    from objslam.io.sources import Robot, open_camera, open_recording

    flags: dict[str, object] = {
        "detector_weights": detector_weights,
        "detector_config": detector_config,
        "workspace": workspace,
    }
    flags |= {"models": models, "mesh_unit": mesh_unit, "shape_prior": shape_prior}
    settings = _run_settings(config, detector, True, gripper_mask=gripper_mask, **flags)
    robot = Robot(poses, pose_format, hand_eye)
    frames = open_recording(playback, robot) if playback else open_camera(serial, robot)
    from objslam.frontends.cli.mapping import map_with_progress  # a missing camera is reported before the slow imports
    from objslam.frontends.viewer import Address

    venue, hand = Address(host, port) if view else None, track.hand_of(frames, urdf, joints, base)
    map_with_progress(frames, out, settings, (), overwrite, resume, record, venue, tactile, hand)


@app.command("view")
def view_folder(run: o.RunFolder, host: o.Host = LOCAL, port: o.Port = PORT) -> None:
    """Show a map in a browser."""
    from objslam.frontends.cli.view import view_run
    from objslam.frontends.viewer import Address

    view_run(run, Address(host, port))


@app.command()
def detect(
    source: o.Source,
    out: Annotated[Path, typer.Option(help="The folder for NAME.png, NAME.json and overlay/NAME.jpg.")],
    config: o.ConfigFile = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace masks of the same names.")] = False,
    detector: Annotated[o.Detector, typer.Option(rich_help_panel="Detector")] = o.Detector.maskrcnn,
    detector_weights: o.DetectorWeights = None,
    detector_config: o.DetectorConfig = None,
    intrinsics: o.Intrinsics = None,
    depth_unit: o.DepthUnit = None,
    colour_topic: o.Topic = None,
    depth_topic: o.Topic = None,
    poses: o.Poses = None,
    names: objects.Names = None,
    model: objects.Model = None,
) -> None:
    """Find the objects in each frame, and write their masks."""
    from objslam.frontends.cli.detect import detect_recording
    from objslam.io.sources import open_recording

    settings = o.settings(config, detector, detector_weights=detector_weights, detector_config=detector_config)
    frames = open_recording(source, poses, intrinsics, depth_unit, (colour_topic, depth_topic))
    detect_recording(frames, out, settings, overwrite, names, model)


@app.command()
def pose(
    source: Annotated[Path, typer.Argument(help="A BOP data set; or, with --mesh, any recording.")],
    out: Annotated[Path, typer.Option(help="The results CSV; or, with --mesh, a JSON file, with a JPEG beside it.")],
    mesh_unit: o.MeshUnit = None,
    split: o.Split = "test",
    initial: Annotated[Path | None, o.within("Data set", "Another estimator's results, to refine.")] = None,
    mesh: Annotated[Path | None, o.within("One frame", "An OBJ, PLY, STL, GLB or OFF file.")] = None,
    mask: Annotated[Path | None, o.within("One frame", "A mask or label image. Default: the frame's own.")] = None,
    label: Annotated[int | None, o.within("One frame", "The object's label. Default: the best fit.")] = None,
    frame: Annotated[int, o.within("One frame", "Its place in the recording, from 0.")] = 0,
    intrinsics: o.Intrinsics = None,
    depth_unit: o.DepthUnit = None,
    config: o.ConfigFile = None,
    overwrite: o.OverwriteFile = False,
) -> None:
    """Find the pose of an object from its mesh."""
    for path in [out, out.with_suffix(".jpg")][: 2 if mesh else 1]:
        o.check_new_file(path, overwrite)
    if (initial and mesh) or (not mesh and (mask or label or frame)):
        raise InputError("--initial is for a data set, and --mask, --label and --frame need --mesh")
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # objects are solved side by side
    from objslam.config import UNITS
    from objslam.frontends.cli.pose import pose_dataset, pose_frame
    from objslam.io.sources import open_recording

    settings = o.settings(config, mesh_unit=mesh_unit)
    if mesh is None:
        pose_dataset(source, out, settings, UNITS[mesh_unit or "mm"], split, initial)
    else:
        frames = open_recording(source, None, intrinsics, depth_unit)
        pose_frame(frames, frame, mesh, UNITS[settings.mesh_unit], mask, label, out, settings)


@app.command()
def export(
    run: o.RunFolder,
    format: Annotated[o.ExportFormat, typer.Option(help="The tool to export to.")],
    out: Annotated[Path, typer.Option(help="The folder to write into.")],
    frame: Annotated[
        str, typer.Option(help="world, support, camera, object:ID, or a file of T_frame_world.")
    ] = "world",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files of the same names.")] = False,
) -> None:
    """Write a map for a simulator or a planner, with its support and obstacles."""
    from objslam.frontends.cli.mapping import progress_bar
    from objslam.io.export.formats import export_map

    with progress_bar() as bar:
        task = bar.add_task("Loading the run", total=None)
        path = export_map(
            run,
            format.value,
            out,
            frame,
            overwrite,
            lambda x, done, total: bar.update(task, description=x, completed=done, total=total),
        )
    typer.echo(f"Wrote {path}")


@app.command()
def grasps(
    run: o.RunFolder,
    gripper: Annotated[
        str | None, typer.Option(help="panda, robotiq-2f-85, suction, or a URDF file. Default: the run's setting.")
    ] = None,
    palm_link: Annotated[str | None, typer.Option(help="The palm's link, in a URDF that has several.")] = None,
    direction: Annotated[
        tuple[float, float, float] | None, typer.Option(metavar="X Y Z", help="The best approach. Default: down.")
    ] = None,
    tilt: Annotated[float, typer.Option(min=1, max=180, help="The most degrees from that.")] = 93,
    config: Annotated[Path | None, typer.Option(help="Settings whose `gripper` gives other sizes.")] = None,
    count: Annotated[int, typer.Option(min=1, max=200, help="Grasps for each object.")] = 10,
    out: Annotated[Path | None, typer.Option(help="Default: RUN/grasps.json, drawn in the report and viewer.")] = None,
    overwrite: o.OverwriteFile = False,
) -> None:
    """Rank grasps for each object of a map."""
    if out:
        o.check_new_file(out, overwrite)
    from objslam.frontends.cli.grasps import plan_grasps
    from objslam.io.grippers import load_gripper
    from objslam.planning.reach import Reach

    named = load_gripper(gripper, palm_link) if gripper and Path(gripper).suffix else gripper
    tool = o.settings(config, gripper=named).gripper if config or gripper else None
    plan_grasps(run, tool, count, Reach(direction, math.radians(tilt)), out)


@app.command()
def doctor() -> None:
    """Check the libraries, the weights, the GPU and the camera."""
    from objslam.frontends.cli.doctor import run_checks

    raise typer.Exit(0 if run_checks() else 1)


@calibrate.command("hand-eye")
def calibrate_hand_eye(
    source: o.Source,
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("hand_eye.yaml"),
    config: o.ConfigFile = None,
    overwrite: o.OverwriteFile = False,
    poses: Annotated[Path | None, typer.Option(help="A log of the tool's poses.", rich_help_panel="Robot")] = None,
    pose_format: o.Format = o.PoseFormat.tum,
    base_frame: o.BaseFrame = None,
    tool_frame: o.ToolFrame = None,
    gripper_mask: o.GripperMask = None,
    intrinsics: o.Intrinsics = None,
    depth_unit: o.DepthUnit = None,
    colour_topic: o.Topic = None,
    depth_topic: o.Topic = None,
) -> None:
    """Find the camera's place on the tool, and the clock offset, from a scan. No marker is needed."""
    o.check_new_file(out, overwrite)
    from objslam.frontends.cli.calibrate import calibrate
    from objslam.io.sources import Robot, open_images

    frames = open_images(source, intrinsics, depth_unit, (colour_topic, depth_topic))
    robot = Robot(poses, pose_format, None, base_frame, tool_frame)
    calibrate(frames, robot, o.settings(config, gripper_mask=gripper_mask), out)


@app.callback()
def _prepare(context: typer.Context) -> None:
    if context.invoked_subcommand != "train":
        o.spare_cores()
    log = logging.getLogger("objslam")
    log.handlers, log.level = [_ToTerminal()], logging.INFO


class _ToTerminal(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)  # a progress bar replaces sys.stderr while it shows
