"""`objslam train`."""

import os
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from objslam.errors import InputError
from objslam.frontends.cli import options as o

app = typer.Typer(help="Train the shipped weights.", no_args_is_help=True)


def _check(out: Path, overwrite: bool) -> None:
    o.check_new_file(out, overwrite)
    for library in ("torch", "accelerate", "pycocotools", "mujoco"):
        if find_spec(library) is None:
            raise InputError(f"training needs {library}; run `pip install 'objslam[train]'`")


def _report(message: str) -> None:
    from objslam.lab.training.loop import processes

    if processes().is_main_process:
        typer.echo(message)


@app.command("shape-prior")
def shape_prior(
    out: Annotated[Path, typer.Option(help="The weights file to write.")] = Path("runs/shape_prior.safetensors"),
    meshes: Annotated[
        Path | None, typer.Option(help="ShapeNetCore, ModelNet40 or CATEGORY/ folders of meshes.")
    ] = None,
    category: o.Categories = None,
    up: o.UpAxis = None,
    shapes: Annotated[int, typer.Option(min=32, help="Shapes drawn of each category.")] = 15_000,
    steps: Annotated[int, typer.Option(min=50)] = 20_000,
    hidden: Annotated[int, typer.Option(min=0, help="The decoder's width; 0 makes it linear.")] = 64,
    overwrite: o.OverwriteFile = False,
) -> None:
    """Train the 16-d shape prior. An interrupted training continues when it is started again."""
    _check(out, overwrite)
    from objslam.lab.training.collection import collection_shapes
    from objslam.lab.training.shape_prior import train_shape_prior

    errors = train_shape_prior(
        out, shapes, steps, hidden, collection_shapes(meshes, category, up and up.value) if meshes else None
    )
    _report(f"Wrote {out}. Error on held-back shapes: " + ", ".join(f"{k} {v:.2f} mm" for k, v in errors.items()))


@app.command("detector")
def detector(
    out: Annotated[Path, typer.Option(help="The weights file to write.")] = Path("runs/detector.safetensors"),
    data: Annotated[
        Path | None, typer.Option(help="Your frames as COCO JSON, to fine-tune the shipped weights.")
    ] = None,
    meshes: Annotated[
        Path | None, typer.Option(help="A folder of meshes, in metres with z up, to simulate beside procedural ones.")
    ] = None,
    steps: Annotated[int | None, typer.Option(min=50, help="Default: 2800, or 600 with --data.")] = None,
    batch: Annotated[int, typer.Option(min=2, help="Views in a step, without --data.")] = 8,
    config: Annotated[Path | None, typer.Option(help="Settings whose detector_classes name your categories.")] = None,
    overwrite: o.OverwriteFile = False,
) -> None:
    """Train the Mask R-CNN. An interrupted training continues when it is started again."""
    _check(out, overwrite)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # beside a GPU, each core has a process that renders
    from objslam.lab.training.detector import fine_tune_detector, train_detector

    if data is None:
        train_detector(out, steps or 2800, batch, meshes)
    else:
        frames, with_depth = fine_tune_detector(out, steps or 600, data, o.settings(config), meshes)
        _report(f"Learnt from {frames} frames, {with_depth} of them with depth.")
    _report(f"Wrote {out}. Use it with --detector maskrcnn --detector-weights.")


@app.command("completion")
def completion(
    out: Annotated[Path, typer.Option(help="The weights file to write.")] = Path("runs/completion.safetensors"),
    meshes: Annotated[Path | None, typer.Option(help="A folder of meshes of any things, z up.")] = None,
    things: Annotated[int, typer.Option(min=1, help="Procedural things to learn from as well.")] = 500,
    steps: Annotated[int, typer.Option(min=4)] = 10_000,
    overwrite: o.OverwriteFile = False,
) -> None:
    """Train the network that completes any shape. An interrupted training continues when it is started again."""
    _check(out, overwrite)
    from objslam.core.mesh_files import mesh_files
    from objslam.lab.training.completion import train_completion

    if not (files := mesh_files(meshes) if meshes else []) and meshes:
        raise InputError(f"{meshes}: holds no meshes; name a folder with some, or leave --meshes out")
    train_completion(out, files, things, steps)
    _report(f"Wrote {out}. Use it with the setting completion_weights.")


@app.command("uncertainty")
def uncertainty(
    out: Annotated[Path, typer.Option(help="The weights file to write.")] = Path("runs/uncertainty.json"),
    scenes: Annotated[int, typer.Option(min=3, help="Simulated runs to learn from.")] = 36,
    overwrite: o.OverwriteFile = False,
) -> None:
    """Fit the vertices' standard deviations to the errors of simulated runs. It resumes too."""
    _check(out, overwrite)
    o.spare_cores()
    from objslam.lab.training.uncertainty import train_uncertainty

    train_uncertainty(out, scenes)
    _report(f"Wrote {out}.")


@app.command("pose")
def pose(
    out: Annotated[Path, typer.Option(help="The weights file to write.")] = Path("runs/pose.safetensors"),
    steps: Annotated[int, typer.Option(min=4)] = 5000,
    objects: Annotated[int, typer.Option(min=1, help="Procedural objects to learn from.")] = 1200,
    cache: Annotated[Path, typer.Option(help="The folder for their tokens: 1.6 MB each.")] = Path("runs/pose_tokens"),
    geometry: Annotated[bool, typer.Option(help="Cross-attention to the point maps.")] = True,
    overwrite: o.OverwriteFile = False,
) -> None:
    """Train the pose network. An interrupted training continues when it is started again."""
    _check(out, overwrite)
    from objslam.lab.training.pose import train_pose

    train_pose(out, steps, objects, cache, geometry)
    _report(f"Wrote {out}. Use it with the setting pose_weights.")


class TactileNetwork(StrEnum):
    depth = "depth"
    slip = "slip"


@app.command("touch")
def touch(
    network: Annotated[TactileNetwork, typer.Argument(help="Depth for any sensor, or shear and slip.")],
    out: Annotated[Path | None, typer.Option(help="Default: runs/touch_NETWORK.safetensors.")] = None,
    steps: Annotated[int, typer.Option(min=4)] = 900,
    batch: Annotated[int | None, typer.Option(min=4, help="Pictures in a step. Default: 8, or 36 for slip.")] = None,
    reuse: Annotated[int | None, typer.Option(min=1, help="Times that each is learnt from. Default: 3, or 6.")] = None,
    start: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="Weights to go on from.")] = None,
    overwrite: o.OverwriteFile = False,
) -> None:
    """Train a tactile network. An interrupted training continues when it is started again."""
    _check(out := out or Path(f"runs/touch_{network}.safetensors"), overwrite)
    from objslam.lab.training.tactile_networks import train_tactile

    usual_batch, usual_reuse = (8, 3) if network == TactileNetwork.depth else (36, 6)
    train_tactile(network, out, steps, batch or usual_batch, reuse or usual_reuse, start)
    _report(f"Wrote {out}. It goes in place of objslam/weights/touch_{network}.safetensors.")


@app.command("world-model")
def world_model(
    hand: Annotated[Path | None, typer.Argument(help="Its URDF or MJCF. It may be left out with --rollouts.")] = None,
    out: Annotated[Path, typer.Option(help="The weights file to write.")] = Path("runs/world_model.safetensors"),
    camera: Annotated[Path | None, typer.Option(help="A file with the camera's pose in the hand's root.")] = None,
    rollouts: Annotated[Path | None, typer.Option(help="A folder of your .npz logs, in place of simulation.")] = None,
    meshes: Annotated[Path | None, typer.Option(help="A folder of meshes to turn, beside procedural ones.")] = None,
    episodes: Annotated[int, typer.Option(min=2, help="Simulated rollouts, of up to 5 s and 1.7 MB each.")] = 1600,
    rounds: Annotated[int, typer.Option(min=1, help="Of the search for each of three gaits.")] = 35,
    steps: Annotated[int, typer.Option(min=4)] = 3000,
    batch: Annotated[int, typer.Option(min=1, help="Stretches of 2 s in a step.")] = 10,
    memory: Annotated[bool, typer.Option(help="Without it, it learns from single steps, as a baseline.")] = True,
    start: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="Weights to go on from.")] = None,
    cache: Annotated[Path, typer.Option(help="The folder for simulated rollouts.")] = Path("runs/rollouts"),
    overwrite: o.OverwriteFile = False,
) -> None:
    """Train the world model for a hand. An interrupted training continues when it is started again."""
    _check(out, overwrite)
    from objslam.io.sources.poses import read_transform
    from objslam.lab.hands.learning import learn

    T_root_camera = read_transform(camera) if camera else None
    if rollouts and T_root_camera is not None:
        from objslam.lab.hands.logged import logged

        (rig, found), gaits = logged(rollouts, T_root_camera, hand), None
    elif hand and not rollouts:
        from objslam.lab.hands.simulated import simulated

        rig, found, gaits = simulated(hand, T_root_camera, meshes, episodes, rounds, cache)
    else:
        raise InputError("name a hand's URDF or MJCF, or give --rollouts together with --camera")
    learn(rig, found, out, steps, batch, memory, start, gaits)
    _report(f"Wrote {out}. Load it with objslam.WorldModel, or give it to `objslam track --world-model`.")
