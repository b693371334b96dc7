"""A run folder scored against ground truth on disk."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import trimesh

from objslam.core.mesh_files import read_parts
from objslam.core.object_map import ObjectMap
from objslam.errors import InputError
from objslam.geometry.meshing import Mesh
from objslam.io.sources.poses import read_poses
from objslam.lab.evaluation.scan import score_meshes
from objslam.lab.evaluation.trajectory import MAX_TIME_GAP, trajectory_error

FIGURES = ("accuracy", "completeness", "chamfer")


def _true_objects(truth: Path) -> list[tuple[dict[str, Any], Mesh]]:
    try:
        listing = json.loads((truth / "objects.json").read_bytes())
        meshes = [trimesh.util.concatenate(read_parts(truth / f"objects/{int(entry['id'])}.ply")) for entry in listing]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{truth / 'objects.json'}: cannot be read; name the truth/ of `objslam simulate`") from error
    return [
        (entry, Mesh(np.array(x.vertices), np.array(x.faces, np.int32)))
        for entry, x in zip(listing, meshes, strict=True)
    ]


def score_folder(run: Path, truth: Path) -> dict[str, Any]:
    """`truth` is a scene's folder, its truth/, or a trajectory alone. Lengths are in millimetres."""
    truth = truth / "truth" if (truth / "truth").is_dir() else truth
    object_map, path = ObjectMap.load(run), read_poses(run / "trajectory.txt")
    true = read_poses(truth / "trajectory.txt" if truth.is_dir() else truth)
    if np.abs(path.times[:, None] - true.times).min() >= MAX_TIME_GAP:
        raise InputError(f"{true.name}: has no pose at the time of one of the run's; name the truth of this recording")
    same_frame = truth.is_dir() and (truth.parent / "input/poses.txt").exists()
    error = trajectory_error(path.times, np.array(path.poses), true.times, np.array(true.poses), same_frame)
    figures: dict[str, Any] = {"ate_mm": 1000 * error.ate, "rotation_deg": np.degrees(error.rotation)}
    if not truth.is_dir():
        return figures
    entries, meshes = zip(*_true_objects(truth), strict=True)
    score = score_meshes(error, [item.world_mesh for item in object_map.objects], list(meshes))
    rows: list[dict[str, Any]] = [
        {"id": entries[index]["id"], "category": entries[index].get("category")}
        | {"mapped_as": object_map.objects[score.matches[index]].category, "whole": shape.whole}
        | {f"{name}_mm": 1000 * getattr(shape, name) for name in FIGURES}
        | {"completion_10mm": shape.completion}
        for index, shape in score.shapes.items()
    ]
    figures |= {"tracked": len(path.times) / len(true.times), "found": len(rows), "missed": len(entries) - len(rows)}
    figures |= {"spurious": score.spurious, "whole": sum(row["whole"] for row in rows)}
    figures["right_category"] = sum(row["category"] == row["mapped_as"] for row in rows)
    if rows:
        figures |= {f"{name}_mm": 1000 * score.median(name) for name in FIGURES}
        figures |= {
            "completion_10mm": score.median("completion"),
            "worst_chamfer_mm": max(x["chamfer_mm"] for x in rows),
        }
    return figures | {"objects": rows}


def as_json(figures: dict[str, Any], per_object: bool = False) -> str:
    text = json.dumps({name: x for name, x in figures.items() if per_object or name != "objects"}, default=float)
    return json.dumps(json.loads(text, parse_float=lambda number: round(float(number), 3)))
