"""Every feature through every way of calling it, on small and large inputs."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import trimesh
import typer
from huggingface_hub.constants import HF_HOME

import objslam
from benchmarks.common import WORK, measured, print_header, print_row, recorded
from objslam.frontends.cli.options import ExportFormat
from objslam.geometry.cache import cache_root
from objslam.geometry.exterior import directions
from objslam.io.sources.images import read_colour, write_image
from objslam.lab.simulation.gel import Gel
from objslam.lab.simulation.scene import SceneSpec
from objslam.lab.simulation.simulator import Simulator

APPS, OUT = Path(__file__).parents[1] / "apps", WORK / "wide"
KINDS, SEED = ("mug", "can", "box", "bottle", "bowl"), 301
KERNELS = cache_root().parent
TO_OUT = "--out", OUT / "out", "--overwrite"


def _row(
    name: str, arguments: tuple[object, ...], app: str | None = None, api: Callable[[], object] | None = None
) -> None:
    _, seconds, memory = measured("-m", "objslam", *map(str, arguments))
    through_app = measured(APPS / app, *map(str, arguments[1:]))[1] if app else ""
    start = time.perf_counter()
    through_api = (api(), time.perf_counter() - start)[1] if api else ""
    print_row(name, seconds, through_app, through_api, memory)


def _scan(objects: int = 10, frames: int = 60, size: tuple[int, int] = (640, 480)) -> Path:
    distance = max(0.7, 0.2 * np.sqrt(objects)) * size[0] / size[1] * 0.75
    names = tuple(KINDS[index % len(KINDS)] for index in range(objects))
    spec = SceneSpec(
        seed=SEED,
        objects=names,
        frames=frames,
        sweep_degrees=0.8 * frames,
        distance=min(distance, 1.3),
        width=size[0],
        height=size[1],
    )
    return recorded(f"wide-{objects}-{frames}-{size[0]}", Simulator(spec))


def _to_and_fro(source: Path, frames: int) -> Path:
    folder, count = WORK / f"wide-to-and-fro-{frames}", len(list((source / "rgb").iterdir()))
    if not folder.exists():
        for kind, suffix in (("rgb", "jpg"), ("depth", "png"), ("masks", "png"), ("masks", "json")):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            for index in range(frames):
                shown = count - 1 - abs(index % (2 * count - 2) - count + 1)
                (folder / kind / f"{index:06d}.{suffix}").hardlink_to(source / kind / f"{shown:06d}.{suffix}")
        shutil.copy(source / "cam_K.txt", folder)
    return folder


def _run(name: str, source: Path, everywhere: bool = True) -> None:
    api = (lambda: objslam.run(source, OUT / "out", overwrite=True)) if everywhere else None
    _row(f"run: {name}", ("run", source, *TO_OUT), "replay.py" if everywhere else None, api)


def _mapping() -> None:
    single, long = _scan(frames=1), _scan(frames=300)
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty
        _run("1 frame, compiling", single, everywhere=False)
        os.environ["NUMBA_CACHE_DIR"] = str(KERNELS)
    objslam.run(single, OUT / "out", overwrite=True)  # loads the kernels here
    _run("1 frame", single)
    _row("run: 1 frame, with Mask R-CNN", ("run", single, *TO_OUT, "--detector", "maskrcnn"))
    _run("300 frames", long)
    _run("3,000 frames", _to_and_fro(long, 3000), everywhere=False)
    for objects in (1, 10, 50):
        _run(f"{objects} objects, 60 frames", _scan(objects))
    for size in ((424, 240), (848, 480), (1280, 720)):
        _run(f"{size[0]}x{size[1]}, 60 frames", _scan(size=size))
    _row("detect: 60 frames", ("detect", _scan(), "--out", OUT / "masks", "--overwrite"))


def _poses() -> None:
    source, spec = _scan(frames=1), SceneSpec(seed=SEED, objects=KINDS[:3])
    vertices = Simulator(spec).objects[2].mesh.vertices
    box = trimesh.convex.convex_hull(vertices[(vertices @ directions(60).T).argmax(axis=0)])
    frame, estimator = next(iter(objslam.open_recording(source))), objslam.PoseEstimator()
    assert frame.masks is not None
    label = next(number for number, name in frame.masks.categories.items() if name == "other")
    mask = frame.masks.labels == label
    for splits in (0, 7):
        mesh = box
        for _ in range(splits):
            mesh = mesh.subdivide()
        shutil.rmtree(cache_root() / "models", ignore_errors=True)
        mesh.export(path := OUT / "box.ply")
        arguments = "pose", source, "--mesh", path, "--label", label, "--out", OUT / "pose.json", "--overwrite"
        _row(f"pose: {len(mesh.faces):,} faces, onboarding", arguments)
        model = estimator.prepare(objslam.load_model(path))
        estimator.estimate(model, frame, mask)
        _row(f"pose: {len(mesh.faces):,} faces", arguments, None, partial(estimator.estimate, model, frame, mask))


def _exports() -> None:
    run = objslam.run(_scan(), OUT / "map", overwrite=True)
    run.grasps()
    _row("grasps: 10 objects", ("grasps", OUT / "map"), None, run.grasps)
    for name in ExportFormat:
        arguments = "export", OUT / "map", "--format", name.value, "--out", OUT / "x", "--overwrite"
        _row(
            f"export: {name.value}",
            arguments,
            "export_map.py",
            partial(objslam.export_map, OUT / "map", name.value, OUT / "x", overwrite=True),
        )
    shutil.rmtree(OUT / "scene", ignore_errors=True)
    _row("simulate: 60 frames", ("simulate", "--out", OUT / "scene", "--frames", 60, "--sweep", 48))
    objslam.run(OUT / "scene/input", OUT / "out", overwrite=True)
    _row("eval run: 10 objects", ("eval", "run", OUT / "out", OUT / "scene"))


def _touch() -> None:
    gel, presses = Gel(SEED), OUT / "presses"
    presses.mkdir(exist_ok=True)
    for index, image in enumerate(gel.ball_presses(0.005, 40)):
        write_image(presses / f"{index}.png", image)
    sizes = "--ball-diameter-mm", 5, "--px-per-mm", gel.px_per_mm
    _row("touch calibrate: 40 presses", ("touch", "calibrate", presses, *sizes, "--out", OUT / "sensor", "--overwrite"))
    sensor, images = objslam.TactileSensor.load(OUT / "sensor"), [read_colour(path) for path in presses.iterdir()]
    sensor.imprint(images[0])
    arguments = "touch", "depth", presses, "--sensor", OUT / "sensor", "--out", OUT / "depth", "--overwrite"
    _row("touch depth: 40 images", arguments, None, lambda: [sensor.imprint(image) for image in images])


PARTS = {"mapping": _mapping, "poses": _poses, "exports": _exports, "touch": _touch}


def main(only: list[str] | None = None) -> None:
    OUT.mkdir(parents=True, exist_ok=True)
    os.environ["XDG_CACHE_HOME"] = str(OUT.absolute() / "cache")  # it is emptied, which the user's must not be
    os.environ["HF_HOME"] = HF_HOME
    os.environ["NUMBA_CACHE_DIR"] = str(KERNELS)
    print_header("feature", "command, s", "app, s", "Python call, s", "command's memory, GB")
    _row("--help", ("--help",))
    for name in only or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    typer.run(main)
