"""The options that commands share."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from objslam.errors import InputError

if TYPE_CHECKING:
    from objslam.config import Config


class Detector(StrEnum):
    masks = "masks"
    maskrcnn = "maskrcnn"
    torchvision = "torchvision"
    detectron2 = "detectron2"
    depth = "depth"


class PoseFormat(StrEnum):
    tum = "tum"
    matrix = "matrix"
    ur = "ur"
    franka = "franka"
    xarm = "xarm"


class Unit(StrEnum):
    m = "m"
    cm = "cm"
    mm = "mm"
    inch = "in"


class ExportFormat(StrEnum):
    mujoco = "mujoco"
    urdf = "urdf"
    moveit = "moveit"
    glb = "glb"
    graspnet = "graspnet"


class Renderer(StrEnum):
    auto = "auto"
    pyrender = "pyrender"
    builtin = "builtin"


class Axis(StrEnum):
    y = "y"
    z = "z"


def within(panel: str, text: str, *names: str, metavar: str | None = None) -> object:
    return Option(*names, help=text, rich_help_panel=panel, metavar=metavar, case_sensitive=False)


RunFolder = Annotated[Path, Argument(help="A run folder.")]
Out = Annotated[Path, Option(help="The run folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the files that an earlier run wrote there.")]
OverwriteFile = Annotated[bool, Option("--overwrite", help="Replace an existing file.")]
ConfigFile = Annotated[Path | None, Option(help="Settings as JSON, like a run's config.json.")]
Resume = Annotated[Path | None, Option(help="A run folder whose map to continue.")]
Tactile = Annotated[Path | None, Option(help="A JSON list of tactile sensors, with their images and poses.")]
TOUCH_HELP = "Contact points as CSV: time,x,y,z and perhaps nx,ny,nz,sigma,object_id."

Source = Annotated[
    Path, Argument(help="A folder with rgb/, depth/ and cam_K.txt; a TUM or BOP scene; a .db3, .bag or .mcap.")
]
Intrinsics = Annotated[Path | None, within("Source", "A 3x3 camera matrix, in place of a folder's.")]
DepthUnit = Annotated[float | None, within("Source", "Metres in one depth count.")]
Topic = Annotated[str | None, within("Source", "For a bag with several such topics.")]

Models = Annotated[Path | None, within("Meshes", "A folder of meshes, or an earlier run, to recognise objects by.")]
MeshUnit = Annotated[Unit | None, within("Meshes", "Of the mesh files. Default: m, or mm in a BOP data set.")]
ShapePrior = Annotated[Path | None, within("Meshes", "Weights from `objslam train shape-prior`.")]
Categories = Annotated[list[str] | None, Option(help="One of the collection's to use; repeat it for several.")]
UpAxis = Annotated[
    Axis | None, Option(help="Of the meshes. Default: y for ShapeNet and GLB, else z.", case_sensitive=False)
]
Split = Annotated[str, within("Data set", "The folder of its scenes.")]

DetectorName = Annotated[Detector | None, within("Detector", "Default: the source's masks, or else maskrcnn.")]
DetectorWeights = Annotated[Path | None, within("Detector", "A weights file for that detector.")]
DetectorConfig = Annotated[str | None, within("Detector", "For detectron2: a model-zoo name, or a config file.")]

Poses = Annotated[str | None, within("Robot", "A log of poses, taken as priors; live, also udp://127.0.0.1:PORT or -.")]
Format = Annotated[PoseFormat, within("Robot", "The convention of those poses.")]
HandEye = Annotated[Path | None, within("Robot", "The camera on the tool. With it, the poses are the tool's.")]
BaseFrame = Annotated[str | None, within("Robot", "The world's frame in a bag's tf. Default: the root.")]
ToolFrame = Annotated[str | None, within("Robot", "The tool's frame in a bag's tf.")]
GripperMask = Annotated[Path | None, within("Robot", "An image that is not black where the gripper is.")]
Box = tuple[float, float, float, float, float, float]
Workspace = Annotated[
    Box | None, within("Robot", "Only what is in this box is an object.", metavar="X0 Y0 Z0 X1 Y1 Z1")
]

View = Annotated[bool, within("Viewer", "Show the run in a browser.", "--view")]
Host = Annotated[str, within("Viewer", "0.0.0.0 lets anyone on the network watch.")]
Port = Annotated[int, Option(min=1, max=65535, help="Or the next free one.", rich_help_panel="Viewer")]


def settings(path: Path | None, detector: Detector | None = None, **flags: object) -> "Config":
    from objslam.config import Config

    flags = {name: x.value if isinstance(x, StrEnum) else x for name, x in (flags | {"detector": detector}).items()}
    return (Config.load(path) if path else Config()).overridden({name: flag for name, flag in flags.items() if flag})


def check_new_file(out: Path, overwrite: bool) -> None:
    if out.is_dir() or (out.exists() and not overwrite):
        raise InputError(f"{out}: exists already; name another file, or replace a file with --overwrite")


def spare_cores() -> None:
    """Tracker, reader and mapper fill the cores already; a library's threads would only fight them."""
    for name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(name, "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
