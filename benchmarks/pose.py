"""Poses on BOP data sets: the network, the grid and both, the network's own five best, and Open3D."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from benchmarks import peer
from objslam import Config, Frame
from objslam.core.mesh_files import read_mesh
from objslam.geometry.arrays import Array
from objslam.geometry.field import nearest
from objslam.geometry.meshing import mesh_field
from objslam.geometry.transforms import apply, invert, rigid, turn
from objslam.io.sources import bop
from objslam.perception.pose.estimator import PoseEstimator
from objslam.perception.pose.model import Model, onboard

Target = tuple[Model, KDTree, Frame, Array, Array]  # with the model's surface, the mask, and the true T_camera_mesh


def targets(dataset: Path, onboarding: list[float]) -> Iterator[Target]:
    models: dict[int, tuple[Model, KDTree]] = {}
    for _, scene, image, wanted in bop.targets(dataset, "test"):
        frame, truths, obj_ids = scene.read(image), scene.read_truth(image), scene.obj_ids(image)
        for index in wanted:
            if obj_ids[index] not in models:
                start = time.perf_counter()
                model = onboard(read_mesh(bop.model_path(dataset, obj_ids[index]), bop.MM))
                onboarding.append(time.perf_counter() - start)
                models[obj_ids[index]] = model, KDTree(mesh_field(model.field).vertices)
            yield *models[obj_ids[index]], frame, scene.mask(image, index), truths[index]


def measure(estimator: PoseEstimator, target: Target) -> list[float]:
    """Right on the surface, right by ADD, refinements, whether the grid was used, seconds, and right among five."""
    model, _, frame, mask, truth = target
    centring, among_five = rigid(None, model.centre), np.nan
    estimator.prepare(model)
    start = time.perf_counter()
    pose, seconds = estimator.estimate(model, frame, mask), time.perf_counter() - start
    if estimator.proposer:
        guesses = estimator.proposer(model, frame, mask, 5)
        among_five = any(turn(invert(truth @ same) @ T) < np.radians(30) for T in guesses for same in model.symmetries)
    if pose is None:
        return [0, 0, 0, 0, seconds, among_five]
    return [*right(target, pose.T_camera_mesh @ centring), pose.refinements, pose.used_grid, seconds, among_five]


def right(target: Target, T_camera_object: Array) -> list[float]:
    """On the surface, and by ADD."""
    model, surface, _, _, truth = target
    moved = apply(invert(truth @ rigid(None, model.centre)) @ T_camera_object, model.points)
    errors = surface.query(moved)[0].max(), np.linalg.norm(moved - model.points, axis=1).mean()
    return [error < 0.1 * model.diameter for error in errors]


def measure_peer(target: Target) -> list[float]:
    model, _, frame, mask, _ = target
    normals, start = nearest(model.field, model.points).normal, time.perf_counter()
    T = peer.registered(
        model.points, normals, frame.camera.points(frame.depth)[mask & (frame.depth > 0)], model.diameter
    )
    seconds = time.perf_counter() - start
    return [*right(target, T), np.nan, np.nan, seconds, np.nan]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+")
    parser.add_argument("--weights", type=Path, nargs="*", default=[], help="other networks to compare")
    parser.add_argument("--only", nargs="*", default=["both", "network", "grid"])
    arguments, onboarding = parser.parse_args(), list[float]()
    settings = {name: Config(pose_proposals=name) for name in arguments.only}
    settings |= {f"network {x.stem}": Config(pose_proposals="network", pose_weights=x) for x in arguments.weights}
    estimators = {name: PoseEstimator(config) for name, config in settings.items()}
    rows = [
        [*(measure(x, each) for x in estimators.values()), measure_peer(each)]
        for path in arguments.datasets
        for each in targets(path, onboarding)
    ]
    print(f"{len(rows)} targets. Onboarding: median {np.median(onboarding):.2f} s, worst {max(onboarding[1:]):.2f} s")
    print("| proposals | surface | ADD | refinements | used the grid | seconds | one of five within 30° |")
    for name, means in zip([*estimators, "Open3D"], np.mean(rows, axis=0), strict=True):
        print(f"| {name} | {' | '.join(f'{mean:.3f}' for mean in means)} |")


if __name__ == "__main__":
    main()
