"""How far a moving object's track, and its shape, are from the truth."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from objslam.core.mesh_files import read_mesh
from objslam.core.object_map import ObjectMap
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import apply, invert
from objslam.io.sources.feelsight import FeelSight, log_of
from objslam.io.sources.frame_clock import SAME_TIME
from objslam.io.sources.poses import PoseLog, read_poses
from objslam.lab.evaluation.shapes import shape_error, surface_samples

PROBES, TARGETS = 300, 100_000  # samples of the surface


class TrackError(NamedTuple):
    """In metres, for each true pose. One without an estimate is compared with the last that was given."""

    add: Array  # the mean distance between matching points
    add_s: Array  # and to the nearest point, which is blind to a round object's spin
    tracked: float  # the share of the true poses that have an estimate
    T_estimate_true: Array  # between the object's two frames


def track_error(track: PoseLog, truth: PoseLog, mesh: Mesh, same_frame: bool) -> TrackError:
    """Unless both use the mesh's frame, they are tied together at the first estimate."""
    if (first := truth.at(track.times[0])) is None:
        raise InputError(f"{truth.name}: has no pose at {track.times[0]:.3f} s, where the track starts; use one clock")
    tie = np.eye(4) if same_frame else invert(track.poses[0]) @ first
    latest = (np.searchsorted(track.times, truth.times + SAME_TIME) - 1).clip(0)
    surface = surface_samples(mesh, TARGETS)
    moved = np.array(
        [apply(invert(T) @ track.poses[i] @ tie, surface[:PROBES]) for T, i in zip(truth.poses, latest, strict=True)]
    )
    add, add_s = np.linalg.norm(moved - surface[:PROBES], axis=2), KDTree(surface).query(moved)[0]
    tracked = float(np.mean(np.abs(track.times[latest] - truth.times) <= SAME_TIME))
    return TrackError(add.mean(axis=1), add_s.mean(axis=1), tracked, tie)


def summary(error: TrackError, shape: Mesh | None, true_shape: Mesh) -> dict[str, float]:
    """Lengths are in millimetres. `shape` is in the frame of the estimated poses."""
    lengths = {
        "add": error.add.mean(),
        "add_s": error.add_s.mean(),
        "final_add": error.add[-1],
        "final_add_s": error.add_s[-1],
    }
    shares = {"tracked": error.tracked}
    if shape is not None:
        found = shape_error(Mesh(apply(invert(error.T_estimate_true), shape.vertices), shape.faces), true_shape)
        lengths |= {"accuracy": found.accuracy, "completeness": found.completeness}
        shares["f_score_5mm"] = found.f_score
    return {
        name: round(float(x), 3) for name, x in (shares | {f"{k}_mm": 1000 * x for k, x in lengths.items()}).items()
    }


def score_track(run: Path, truth: Path, model: Path | None = None, unit: float = 1.0) -> dict[str, float]:
    """`truth` is a file of TUM lines, a FeelSight log, or a folder with truth/track.txt and model.ply."""
    if log_of(truth):
        poses = FeelSight(truth).object_poses()
    else:
        poses = read_poses(truth / "truth/track.txt" if truth.is_dir() else truth)
    if not (model := model or truth / "model.ply").exists() and model.parent == truth:
        raise InputError(f"{truth}: comes with no model.ply; name the object's true mesh with --model")
    # Poses without a map, as from touch alone, are of a mesh.
    objects = ObjectMap.load(run).objects if (run / "map.json").exists() else ()
    built, mesh = next((each.mesh for each in objects if each.model is None), None), read_mesh(model, unit).mesh
    return summary(track_error(read_poses(run / "track.txt"), poses, mesh, built is None), built, mesh)
