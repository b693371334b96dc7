"""`objslam track`."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from objslam.errors import InputError
from objslam.frontends.cli import objects
from objslam.frontends.cli import options as o

if TYPE_CHECKING:
    from objslam.config import Config
    from objslam.core.frame import Frame
    from objslam.core.map_object import MapObject
    from objslam.geometry.arrays import Array
    from objslam.io.sources.hand import Hand
    from objslam.io.sources.source import Source

app = typer.Typer()
Urdf = Annotated[Path | None, o.within("Robot", "The hand or robot. It is masked out, and may carry the gels.")]
Joints = Annotated[str | None, o.within("Robot", "A log, a bag, udp://127.0.0.1:PORT or -. Default: the source's own.")]
Base = Annotated[Path | None, o.within("Robot", "A file with the pose of the URDF's root in the world.")]


def hand_of(source: "Source", urdf: Path | None, joints: str | None, base: Path | None) -> "Hand | None":
    from objslam.io.sources import is_bag
    from objslam.io.sources.feelsight import FeelSight
    from objslam.io.sources.hand import Hand

    if urdf is None:
        if joints or base:
            raise InputError("--joints and --base describe a robot; name its URDF with --urdf")
        return None
    if isinstance(source, FeelSight) and not (joints or base):
        return source.hand(urdf)
    if joints is None and not is_bag(source.path):
        raise InputError(f"{source.path}: has no joint states; give them with --joints")
    return Hand(urdf, joints or source.path, base)


def _mapped(run: Path, number: int | None, name: str | None) -> "MapObject":
    from objslam.io.saved_run import Run

    saved = Run.load(run).map
    chosen = saved.find(name)[:1] if name else [each for each in saved.objects if number in (None, each.id)]
    if len(chosen) != 1:
        listed = ", ".join(f"{each.id} ({each.name})" for each in saved.objects) or "none"
        raise InputError(f"{run}: say with --object which of its objects to follow: {listed}")
    return chosen[0]


def _labelled(path: Path | None, label: int | None, frame: "Frame") -> "Array":
    from objslam.io.sources.images import read_masks
    from objslam.tracking.free.start import only_mask

    masks = read_masks(path) if path else frame.masks
    mask = only_mask(masks) if masks is None or label is None else masks.labels == label
    if mask is None or not mask.any():
        raise InputError(f"{path or 'the first frame'}: has no mask{f' {label}' * bool(label)}; name one that it has")
    return mask


def _clicked(clicks: list[tuple[float, float]], frame: "Frame") -> "Array":
    from objslam.perception.outlining import Outliner, Pointing

    (pointing := Pointing(clicks)).check(*frame.depth.shape)
    return Outliner()(frame.colour, pointing)


def _named(name: str, config: "Config", frame: "Frame") -> "Array":
    import numpy as np

    from objslam.core.map_object import MapObject
    from objslam.core.portraits import portrait
    from objslam.geometry.depth import cleaned
    from objslam.geometry.field import box_field
    from objslam.perception.detection.detectors import make_detector
    from objslam.perception.names import Namer

    masks = make_detector(config)(replace(frame, depth=cleaned(frame.depth, config.max_depth)))
    pictures = {int(x): portrait(frame.colour, masks.labels == x) for x in np.unique(masks.labels) if x}
    things = [
        MapObject(x, "other", np.eye(4), box_field(np.ones(3)), portraits=(each,)) for x, each in pictures.items()
    ]
    if not (matches := Namer().find(things, name)):
        raise InputError(f'nothing in the first frame fits "{name}"; try other words, or --click')
    return masks.labels == matches[0].item.id


@app.command()
def track(
    out: o.Out,
    source: Annotated[Path | None, typer.Argument(help="A recording, as for `run`, or a FeelSight log.")] = None,
    live: Annotated[bool, typer.Option("--live", help="Use a RealSense, or play SOURCE at its own pace.")] = False,
    serial: Annotated[str | None, typer.Option(help="The camera, if several are connected.")] = None,
    tactile: o.Tactile = None,
    model: Annotated[Path | None, o.within("Object", "Its mesh, or the run folder of a map that has it.")] = None,
    mesh_unit: o.MeshUnit = None,
    number: Annotated[int | None, o.within("Object", "Its id in that map.", "--object")] = None,
    mask: Annotated[Path | None, o.within("Object", "A mask or label image. Default: the first frame's.")] = None,
    label: Annotated[int | None, o.within("Object", "Its label, if there are several.")] = None,
    click: Annotated[objects.Clicks, o.within("Object", "A pixel on it in the first frame.", metavar="X,Y")] = None,
    name: Annotated[str | None, o.within("Object", 'Words for it, such as "the red mug".')] = None,
    config: o.ConfigFile = None,
    overwrite: o.Overwrite = False,
    intrinsics: o.Intrinsics = None,
    depth_unit: o.DepthUnit = None,
    colour_topic: o.Topic = None,
    depth_topic: o.Topic = None,
    poses: o.Poses = None,
    pose_format: o.Format = o.PoseFormat.tum,
    hand_eye: o.HandEye = None,
    base_frame: o.BaseFrame = None,
    tool_frame: o.ToolFrame = None,
    urdf: Urdf = None,
    joints: Joints = None,
    base: Base = None,
    contacts: Annotated[str | None, o.within("Robot", "The hand's on-off contacts, logged as its joints are.")] = None,
    world_model: Annotated[Path | None, o.within("Robot", "Weights for this hand. Default: an Allegro's.")] = None,
) -> None:
    """Follow one moving object by sight and touch, and build its shape if it has no mesh."""
    is_map, clicks = model is not None and model.is_dir(), objects.pixels(click)
    if source is None and not live:
        raise InputError("name a recording, or use a camera with --live")
    if bool(mask or label) + bool(clicks) + bool(name and not is_map) > 1 or (number and not is_map):
        raise InputError("say which object with one of --mask, --click and --name; --object needs a run as --model")
    from objslam.config import UNITS
    from objslam.frontends.cli.mapping import INTERRUPTED, progress_bar
    from objslam.io.sources import Robot, open_camera, open_recording
    from objslam.io.sources.feelsight import FeelSight
    from objslam.perception.pose.model import load_model
    from objslam.perception.world.model import WorldModel
    from objslam.runtime import following

    settings = o.settings(config, mesh_unit=mesh_unit).overridden({"real_time": live})
    robot, topics = Robot(poses, pose_format, hand_eye, base_frame, tool_frame), (colour_topic, depth_topic)
    frames = open_recording(source, robot, intrinsics, depth_unit, topics) if source else open_camera(serial, robot)
    hand, fingers = hand_of(frames, urdf, joints, base), None
    if isinstance(frames, FeelSight) and tactile and tactile.suffix.lower() != ".json":
        if hand is None:
            raise InputError(f"{frames.path}: its gels are placed by the hand's joints; give the Allegro's --urdf")
        fingers = frames.fingers(hand, tactile)
    unit = UNITS[settings.mesh_unit]
    known = None if model is None else _mapped(model, number, name) if is_map else load_model(model, unit)
    first = partial(_labelled, mask, label) if mask or label else partial(_clicked, clicks) if clicks else None
    first = partial(_named, name, settings) if name and not is_map else first
    with progress_bar() as bar:
        task = bar.add_task("Finding the object", total=frames.count)
        found, run = following.track(
            frames,
            out,
            known,
            settings,
            overwrite,
            mask=first,
            tactile=fingers or tactile or (),
            hand=hand,
            world_model=WorldModel(world_model) if world_model else None,
            contacts=contacts,
            on_pose=lambda pose: bar.update(task, description=pose.state.capitalize(), advance=1),
        )
    for problem in frames.skipped[:3]:
        typer.echo(f"Skipped {problem}", err=True)
    states, ending = Counter(each.state for each in found), " It was lost at the end." * (found[-1].state == "lost")
    typer.echo(
        f"Followed the object through {len(found)} frames at {len(found) / run.loop_seconds:.0f} fps: {states['seen']}"
        f" seen, {states['felt']} by touch alone, {states['lost']} lost.{ending} See {run.folder or out}/track.txt"
    )
    if run.interrupted and not live:
        raise typer.Exit(INTERRUPTED)
