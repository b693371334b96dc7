"""Whether a pose's score is a probability, on things that are half hidden, unlike their mesh, or another mesh's."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.common import print_header, print_row
from objslam import Config, Frame, InputError, PoseEstimator
from objslam.core.mesh_files import mesh_files, read_mesh
from objslam.geometry.arrays import Array
from objslam.geometry.painted import Painted
from objslam.geometry.transforms import rigid
from objslam.lab.simulation.sensor import blotches
from objslam.lab.simulation.tumbled import tumbled_frame
from objslam.perception.pose import confidence
from objslam.perception.pose.model import Model, onboard
from objslam.perception.pose.verification import Verified

VIEWS, IMPOSTORS = 4, 2  # of each mesh; and those of them that another mesh is tried on
BINS = 0, 0.1, 0.3, 0.7, 0.9, 1.01


class Trial(NamedTuple):
    best: Verified
    rivals: list[Verified]
    agreeing: Array  # the rivals that are the same as the best
    right: bool
    any_right: bool
    score: float  # this and the next are of the pose that is returned
    is_right: bool


def _as_real(rng: np.random.Generator, painted: Painted, model: Model) -> tuple[Frame, Array]:
    """The object is not quite its mesh, its print may be another, and depth is warped and lies beside colour."""
    (vertices, _), colours = painted
    vertices = model.centre + (vertices - model.centre) * rng.normal(1, 0.015, 3)
    if rng.random() < 0.25:
        colours = (colours + 70 * np.sin(vertices @ rng.normal(0, 15 / model.diameter, (3, 3)))).clip(0, 255)
    frame, T = tumbled_frame(rng, painted.mesh._replace(vertices=vertices), colours, model.centre, model.diameter)
    depth = frame.depth * (1 + rng.uniform(0, 0.004) * blotches(rng, frame.depth.shape, 25))
    shift = np.column_stack([np.eye(2), rng.normal(0, rng.uniform(0, 3), 2)])
    depth = cv2.warpAffine(depth, shift, depth.shape[::-1], flags=cv2.INTER_NEAREST)
    return replace(frame, depth=depth), T @ rigid(None, model.centre)


def trials(files: list[Path], count: int, seed: int) -> Iterator[Trial]:
    rng, estimator, before = np.random.default_rng(seed), PoseEstimator(Config()), None
    for index in rng.permutation(len(files))[:count]:
        vertices, colours = (painted := read_mesh(files[index])).mesh.vertices, painted.colours
        vertices = vertices * rng.uniform(0.12, 0.15) / np.linalg.norm(np.ptp(vertices, axis=0))
        model = onboard(painted := Painted(painted.mesh._replace(vertices=vertices), colours))
        for view in range(VIEWS):
            frame, truth = _as_real(rng, painted, model)
            assert frame.masks is not None
            for tried in [model, *([before] if before and view < IMPOSTORS else [])]:
                try:
                    searched = estimator.searched(tried, frame, frame.masks.labels > 0)
                except InputError:
                    continue
                if searched:
                    best, rivals = searched[0].best, searched[0].rivals()
                    same = np.array([confidence.is_same(tried, best.T_world_object, x.T_world_object) for x in rivals])
                    near = [x for x in rivals if x.cost < 1.3 * rivals[0].cost]
                    right = [tried is model and confidence.is_same(model, truth, x.T_world_object) for x in near]
                    T, score = confidence.judged(tried, best, rivals)[1][0]
                    is_right = tried is model and confidence.is_same(model, truth, T)
                    yield Trial(best, rivals, same, right[0], any(right), score, is_right)
        before = model


def _surprise(chances: Array, truths: Array) -> float:
    return float(-np.log(np.where(truths, chances, 1 - chances).clip(1e-3)).mean())


def fit(found: list[Trial]) -> None:
    cues, right, any_right = map(
        np.array, zip(*((confidence.cues_of(x.best), x.right, x.any_right) for x in found), strict=True)
    )
    weights = minimize(lambda w: _surprise(expit(cues @ w), any_right) + 1e-4 * w @ w, np.zeros(cues.shape[1])).x

    def surprise(sharpness: float) -> float:
        shares = [confidence.shares_of(x.rivals, sharpness)[x.agreeing].sum() for x in found]
        return _surprise(expit(cues @ weights) * shares, right)

    print(f"WEIGHTS = {weights.round(2).tolist()}, SHARPNESS = {min(np.geomspace(4, 128, 16), key=surprise):.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meshes", type=Path)
    parser.add_argument("--count", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fit", action="store_true", help="print the constants that these trials give")
    arguments = parser.parse_args()
    found = list(trials(mesh_files(arguments.meshes), arguments.count, arguments.seed))
    scores, right = np.array([x.score for x in found]), np.array([x.is_right for x in found])
    print_header("score from", "poses", "mean score", "share that are right")
    for low, high in pairwise(BINS):
        if (within := (low <= scores) & (scores < high)).any():
            print_row(low, int(within.sum()), scores[within].mean(), right[within].mean())
    if arguments.fit:
        fit(found)


if __name__ == "__main__":
    main()
