"""The BOP challenge's errors (VSD, MSSD, MSPD) and their average recall."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from objslam.core.frame import Frame
from objslam.core.mesh_files import read_mesh
from objslam.core.text import read_json
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.rasteriser import rasterise
from objslam.geometry.transforms import apply, rigid
from objslam.io.sources import bop

SHARES = np.arange(1, 11) * 0.05  # of the diameter; also VSD's thresholds
PIXELS = np.arange(1, 11) * 5.0  # in an image 640 wide
VISIBLE_WITHIN, ITODD_VISIBLE_WITHIN = 0.015, 0.005  # how far behind the measured depth a surface counts as seen
MIN_VISIBLE, SPIN_STEPS = 0.1, 315


class Reference(NamedTuple):
    mesh: Mesh
    diameter: float
    symmetries: Array


def symmetries_of(info: dict[str, Any]) -> Array:
    discrete = np.array([np.eye(4).ravel(), *info.get("symmetries_discrete", [])]).reshape(-1, 4, 4)
    discrete[:, :3, 3] *= bop.MM
    spins = [np.eye(4)]
    for each in info.get("symmetries_continuous", []):
        axis, offset = np.divide(each["axis"], np.linalg.norm(each["axis"])), np.multiply(each["offset"], bop.MM)
        rotations = Rotation.from_rotvec(np.outer(np.arange(1, SPIN_STEPS) * 2 * np.pi / SPIN_STEPS, axis))
        spins += [rigid(R, offset - R @ offset) for R in rotations.as_matrix()]
    return (np.array(spins)[:, None] @ discrete).reshape(-1, 4, 4)


def surface_errors(reference: Reference, estimate: Array, truth: Array, K: Array) -> tuple[float, float]:
    """MSSD in metres and MSPD in pixels."""

    def pixels(points: Array) -> Array:
        return (points @ K.T)[:, :2] / points[:, 2:]

    posed, errors = apply(estimate, reference.mesh.vertices), []
    for symmetry in reference.symmetries:
        true = apply(truth @ symmetry, reference.mesh.vertices)
        errors.append([np.linalg.norm(gaps, axis=1).max() for gaps in (posed - true, pixels(posed) - pixels(true))])
    return tuple(np.min(errors, axis=0))


def vsd(reference: Reference, estimate: Array, truth: Array, frame: Frame, within: float = VISIBLE_WITHIN) -> Array:
    """For each tolerance in SHARES."""
    lengths = np.linalg.norm(frame.camera.points(np.ones_like(frame.depth)), axis=2)
    found, true = (rasterise(reference.mesh, T, frame.camera).depth * lengths for T in (estimate, truth))
    seen = frame.depth * lengths
    found_visible, true_visible = ((x > 0) & ((x - seen <= within) | (seen == 0)) for x in (found, true))
    found_visible |= true_visible & (found > 0)
    gaps = np.abs(found - true)[found_visible & true_visible] / reference.diameter
    return 1 - (gaps[:, None] < SHARES).sum(axis=0) / max((found_visible | true_visible).sum(), 1)


def _matched(errors: Array, threshold: float) -> int:
    """Each estimate, best score first, takes the nearest true pose that is still free."""
    free = np.ones(errors.shape[1], bool)
    for row in errors:
        nearest = np.where(free, row, np.inf).argmin()
        free[nearest] &= not row[nearest] < threshold
    return int((~free).sum())


def average_recalls(dataset: Path, results: Path, split: str = "test") -> dict[str, float]:
    folders, rows = ("models_eval", "models", "models_cad"), defaultdict(list)
    for row in sorted(bop.read_results(results), key=lambda row: -row.score):
        rows[row[:3]].append(row.T_camera_mesh)

    @cache
    def reference(obj_id: int) -> Reference:
        path = bop.model_path(dataset, obj_id, folders)
        if "diameter" not in (info := read_json(path.with_name("models_info.json"), bop.CURE).get(str(obj_id), {})):
            raise InputError(f"{path.with_name('models_info.json')}: has no diameter for object {obj_id}; add it")
        return Reference(read_mesh(path, bop.MM).mesh, info["diameter"] * bop.MM, symmetries_of(info))

    # The toolkit takes the data set's name from METHOD_DATASET-SPLIT.csv.
    is_itodd = dataset.resolve().name.lower() == "itodd" or re.match(r"[^_]*_itodd-", results.name)
    matches, count, within = np.zeros(3), 0, ITODD_VISIBLE_WITHIN if is_itodd else VISIBLE_WITHIN
    for number, scene, image, wanted in bop.targets(dataset, split, MIN_VISIBLE):
        frame, truths, obj_ids = scene.read(image), scene.read_truth(image), scene.obj_ids(image)
        for obj_id in {obj_ids[index] for index in wanted}:
            own = [truths[index] for index in wanted if obj_ids[index] == obj_id]
            count += len(own)
            if estimates := rows[number, image, obj_id][: len(own)]:
                model, K = reference(obj_id), frame.camera.matrix
                table = np.array(
                    [
                        [[*surface_errors(model, T, G, K), *vsd(model, T, G, frame, within)] for G in own]
                        for T in estimates
                    ]
                )
                matches += [
                    np.mean([_matched(table[..., 2 + tau], most) for tau in range(len(SHARES)) for most in SHARES]),
                    np.mean([_matched(table[..., 0], most) for most in SHARES * model.diameter]),
                    np.mean([_matched(table[..., 1], most) for most in PIXELS * frame.camera.width / 640]),
                ]
    recalls = dict(zip(("vsd", "mssd", "mspd"), (matches / max(count, 1)).tolist(), strict=True))
    return {"targets": count, **recalls, "average_recall": float(np.mean(list(recalls.values())))}
