"""`objslam pose`: a BOP data set to a results file, or one frame to JSON and a picture."""

import json
import time
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import typer

from objslam.config import Config
from objslam.core.files import replace_bytes
from objslam.errors import InputError
from objslam.frontends.cli.mapping import progress_bar
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh, mesh_field
from objslam.geometry.threads import on_both_cores
from objslam.io.pictures import pose_overlay
from objslam.io.run_folder import make_writable
from objslam.io.sources import bop
from objslam.io.sources.images import read_masks, write_image
from objslam.io.sources.source import Source
from objslam.perception.pose.estimator import DOUBTFUL, PoseEstimator
from objslam.perception.pose.model import Model, load_model


def pose_dataset(dataset: Path, out: Path, config: Config, unit: float, split: str, initial: Path | None) -> None:
    targets, starts, rows = list(bop.targets(dataset, split)), defaultdict(list), list[bop.Row]()
    for row in bop.read_results(initial) if initial else []:
        starts[row[:3]].append(row.T_camera_mesh)
    make_writable(out.parent)
    estimator = PoseEstimator(config.overridden({"pose_proposals": "grid"}) if initial else config)

    @cache
    def model(obj_id: int) -> Model:
        return estimator.prepare(load_model(bop.model_path(dataset, obj_id), unit))

    with progress_bar() as bar:
        for number, scene, image, wanted in bar.track(targets, description="Estimating poses"):
            frame, obj_ids = scene.read(image), scene.obj_ids(image)
            keys = {index: (number, image, obj_ids[index]) for index in wanted}
            tasks = {
                (*key, i): (model(key[2]), frame, scene.mask(image, i), starts[key])
                for i, key in keys.items()
                if starts[key] or not initial
            }
            for task in list(tasks.values())[: int(not rows)]:
                estimator.estimate(*task)  # loading the kernels is no part of an image's time
            start = time.perf_counter()
            poses = on_both_cores(lambda task: estimator.estimate(*task), tasks.values())
            seconds = time.perf_counter() - start
            rows += [
                bop.Row(*key[:3], x.score, x.T_camera_mesh, seconds) for key, x in zip(tasks, poses, strict=True) if x
            ]
    bop.write_results(out, rows)
    count, doubtful = sum(len(each[3]) for each in targets), sum(row.score < DOUBTFUL for row in rows)
    typer.echo(f"Wrote {len(rows)} poses for {count} masks to {out}; {doubtful} score under {DOUBTFUL}.")


def _masks(labels: Array, label: int | None, where: object) -> list[int]:
    present = [int(each) for each in np.unique(labels) if each]
    if not present or label not in (None, *present):
        raise InputError(f"{where}: has no label {label or 'at all'}; its labels are {present or 'none'}")
    return [label] if label else present


def pose_frame(
    source: Source, index: int, mesh: Path, unit: float, mask: Path | None, label: int | None, out: Path, config: Config
) -> None:
    """With several masks and no label, the one that fits best is taken."""
    frame = next((frame for count, frame in enumerate(source) if count == index), None)
    if frame is None:
        raise InputError(f"{source.path}: has no frame {index}; they count from 0")
    masks = read_masks(mask) if mask else frame.masks
    if masks is None:
        raise InputError(f"{source.path}: has no masks; give one with --mask, or make them with `objslam detect`")
    labels, model = _masks(masks.labels, label, mask or source.path), load_model(mesh, unit)
    make_writable(out.parent)
    estimator, poses, errors = PoseEstimator(config), {}, list[InputError]()
    for each in labels:
        try:
            if pose := estimator.estimate(model, frame, masks.labels == each):
                poses[each] = pose
        except InputError as error:  # one speck among the masks says nothing about the mesh's unit
            errors.append(error)
    if not poses:
        raise errors[0] if errors else InputError(f"{mask or source.path}: the mask has too little depth; move closer")
    label, pose = max(poses.items(), key=lambda item: item[1].fit)
    document = {"model": model.name, "label": label, "score": pose.score, "T_camera_mesh": pose.T_camera_mesh.tolist()}
    if frame.T_world_camera is not None:
        document["T_world_mesh"] = (frame.T_world_camera @ pose.T_camera_mesh).tolist()
    document["alternatives"] = [
        {"score": x.score, "T_camera_mesh": x.T_camera_mesh.tolist()} for x in pose.alternatives
    ]
    replace_bytes(out, json.dumps(document | {"symmetries": model.symmetries.round(6).tolist()}, indent=1).encode())
    vertices, faces = mesh_field(model.field)
    write_image(out.with_suffix(".jpg"), pose_overlay(frame, Mesh(vertices + model.centre, faces), pose.T_camera_mesh))
    doubt = " That is low: it is probably another object, or --mesh-unit is wrong." * (pose.fit < DOUBTFUL)
    if pose.fit >= DOUBTFUL > pose.score:
        doubt = f" It is this object, but {len(pose.alternatives)} other poses fit too; look from another side."
    typer.echo(f"Wrote {out} and {out.with_suffix('.jpg').name}. Score {pose.score:.2f}.{doubt}")
