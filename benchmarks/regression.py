"""Every scene and recording under some folders, through the command line, beside another checkout of objslam.

It draws each map, and exits with 1 if this checkout is worse than the other on any case.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import typer

from benchmarks.common import WORK, print_header, print_row
from benchmarks.recordings import mask_scores, overlaps
from objslam import Run
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.io.pictures import colour_of, orbit, shade
from objslam.io.sources.images import read_masks, write_image
from objslam.lab.evaluation.bop import average_recalls
from objslam.lab.evaluation.folders import score_folder

HERE, OUT = Path(__file__).parents[1], WORK.resolve() / "regression"
# How much worse a figure may get: a factor, and an amount. Negative factors are for those that should be large.
ALLOWED = {
    "ate_mm": (1.15, 0.1),
    "chamfer_mm": (1.1, 0.05),
    "missed": (1, 0),
    "spurious": (1, 0),
    "recall": (-1, 0.02),
    "precision": (-1, 0.02),
    "cpu_seconds": (1.2, 1),
}
Figures = dict[str, float]
Objslam = Callable[..., object]
Case = Callable[[Objslam, Path, Path], Figures]  # of the case's folder, and one to write to


def _recording(objslam: Objslam, source: Path, out: Path, *options: str | Path) -> Figures:
    objslam("run", source, "--out", out, *options)
    figures: Figures = {"objects": len(json.loads((out / "map.json").read_bytes())["objects"])}
    return figures | (score_folder(out, truth) if (truth := source / "groundtruth.txt").is_file() else {})


def _scene(objslam: Objslam, folder: Path, out: Path, *options: str | Path) -> Figures:
    figures = _recording(objslam, folder / "input", out, *options)
    return score_folder(out, folder) | figures if (folder / "truth/objects.json").is_file() else figures


def _changes(objslam: Objslam, folder: Path, out: Path) -> Figures:
    _recording(objslam, folder / "before/input", before := out.with_name(f"{out.name}-before"))
    return _scene(objslam, folder / "after", out, "--resume", before)


def _labelled(objslam: Objslam, folder: Path, out: Path) -> Figures:
    """The detector on all frames, and the map of the last from its true masks."""
    objslam("detect", folder, "--out", found := out.with_name(f"{out.name}-masks"))
    truths, last = sorted((folder / "truth").glob("*.png")), out.with_name(f"{out.name}-input")
    recall, precision, _ = mask_scores(
        [overlaps(read_masks(x).labels, read_masks(found / x.name).labels) for x in truths]
    )
    for theirs, ours in (("rgb", "rgb"), ("depth", "depth"), ("truth", "masks")):
        (last / ours).mkdir(parents=True)
        shutil.copy(next((folder / theirs).glob(f"{truths[-1].stem}.*")), last / ours)
    shutil.copy(folder / "cam_K.txt", last)
    objects = _recording(objslam, last, out)["objects"]
    missed = np.count_nonzero(np.unique(read_masks(truths[-1]).labels)) - objects
    return {"objects": objects, "missed": missed, "recall": recall, "precision": precision}


def _poses(objslam: Objslam, folder: Path, out: Path) -> Figures:
    objslam("pose", folder, "--out", results := out.with_suffix(".csv"))
    return {"recall": average_recalls(folder, results, "test")["average_recall"]}


def _cases(folder: Path) -> Iterator[tuple[Path, Case]]:
    kinds: dict[str, Case] = {"before/input": _changes, "input": _scene, "truth": _labelled, "rgb": _recording}
    if case := next((case for name, case in (kinds | {"models": _poses}).items() if (folder / name).is_dir()), None):
        yield folder, case
    else:
        yield from ((bag, _recording) for bag in sorted(folder.glob("*.bag")))
        yield from (each for inner in sorted(folder.iterdir()) if inner.is_dir() for each in _cases(inner))


def _picture(folder: Path) -> Array:
    """The map over its middle keyframe, and from behind."""
    saved = Run.load(folder)
    frame, meshes = saved.keyframes[len(saved.keyframes) // 2], [item.world_mesh for item in saved.map.objects]
    if not meshes or (T := frame.T_world_camera) is None:
        return np.hstack([frame.colour, np.full_like(frame.colour, 255)])
    starts = np.cumsum([0] + [len(mesh.vertices) for mesh in meshes])
    faces = np.vstack([mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)])
    whole = Mesh(np.vstack([mesh.vertices for mesh in meshes]), faces.astype(np.int32))
    colours = np.repeat([colour_of(item.id) for item in saved.map.objects], np.diff(starts), axis=0)
    behind = orbit(whole, np.arctan2(T[1, 2], T[0, 2]), 0.6, frame.camera.width, frame.camera.height)
    return np.hstack([shade(whole, colours, T, frame.camera, frame.colour), shade(whole, colours, *behind)])


def _measure(checkout: Path, case: Case, folder: Path, out: Path) -> Figures:
    spent: list[float] = []

    def objslam(*arguments: str | Path) -> None:
        start = sum(os.times()[2:4])
        subprocess.run([sys.executable, "-m", "objslam", *arguments], cwd=checkout, check=True, capture_output=True)
        spent.append(sum(os.times()[2:4]) - start)

    return case(objslam, folder, out) | {"cpu_seconds": sum(spent)}


def _worse(ours: Figures, theirs: Figures) -> list[str]:
    shared = [(name, *ALLOWED[name]) for name in ALLOWED if name in ours and name in theirs]
    return [name for name, factor, extra in shared if np.sign(factor) * ours[name] > factor * theirs[name] + extra]


def main(folders: list[Path], against: Path | None = None) -> None:
    checkouts, worse = {"this": HERE} | ({"other": against} if against else {}), False
    shutil.rmtree(OUT, ignore_errors=True)
    OUT.mkdir(parents=True)
    print_header("case", "checkout", *(columns := ["objects", *ALLOWED]), "worse in")
    for number, (folder, case) in enumerate(each for root in folders for each in _cases(root.resolve())):
        outs, rows = {name: OUT / f"{number:02d}-{folder.stem}-{name}" for name in checkouts}, dict[str, Figures]()
        for name, checkout in checkouts.items():
            if not number:  # compiles the kernels
                _measure(checkout, case, folder, OUT / f"warm-{name}")
            rows[name] = _measure(checkout, case, folder, outs[name])
        losses = _worse(rows["this"], rows.get("other", {}))
        for name, row in rows.items():
            print_row(folder.stem, name, *(row.get(x, "") for x in columns), ", ".join(losses) * (name == "this"))
        if pictures := [_picture(out) for out in outs.values() if out.is_dir()]:
            write_image(OUT / f"{number:02d}-{folder.stem}.jpg", np.vstack(pictures))
        worse |= bool(losses)
    print(f"\nPictures are in {OUT}")
    raise typer.Exit(int(worse))


if __name__ == "__main__":
    typer.run(main)
