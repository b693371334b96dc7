"""A run's grasps: their file, and their shapes for drawing."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import trimesh

from objslam.config import Config
from objslam.core.tools import Gripper, Tool
from objslam.errors import InputError
from objslam.geometry.meshing import Mesh
from objslam.geometry.rasteriser import merge
from objslam.geometry.transforms import apply
from objslam.planning.grasps import Grasp, Grasps

FILE = "grasps.json"
GRASP_COLOUR, BAR = np.array([40, 170, 70]), 0.003


def grasps_text(planned: list[Grasps], gripper: Tool) -> str:
    objects = [
        {
            "id": each.object_id,
            "grasps": [x.entry() for x in each.grasps],
            "reason": each.reason,
            "view": None if each.view is None else each.view.round(6).tolist(),
        }
        for each in planned
    ]
    warnings = planned[0].warnings if planned else ()
    return json.dumps({"gripper": gripper.model_dump(), "warnings": warnings, "objects": objects}, indent=1)


def glyph(grasp: Grasp, gripper: Tool) -> Mesh:
    """The tool as a few thin bars, in the world's frame."""
    if isinstance(gripper, Gripper):
        boxes, x = gripper.boxes(grasp.opening), grasp.opening / 2 + BAR / 2
        root, tip = boxes[-1, 1, 2], boxes[0, 1, 2]
    else:
        root, tip, x = -2 * BAR, -BAR, gripper.cup_diameter / 2
    lines = np.array(
        [
            [[-x, 0, root], [-x, 0, tip]],
            [[x, 0, root], [x, 0, tip]],
            [[-x, 0, root], [x, 0, root]],
            [[0, 0, root - 0.03], [0, 0, root]],
        ]
    )
    bars = [trimesh.creation.box(bounds=line + np.array([[-BAR / 2], [BAR / 2]])) for line in lines]
    return merge([Mesh(apply(grasp.T_world_gripper, bar.vertices), bar.faces) for bar in bars])[0]


def best_glyphs(planned: Sequence[Grasps], gripper: Tool) -> dict[int, Mesh]:
    return {number: glyph(grasps[0], gripper) for number, grasps, _ in planned if grasps}


def read_grasps(folder: Path) -> tuple[list[Grasps], Tool]:
    """Nothing if none have been planned."""
    if not (path := folder / FILE).exists():
        return [], Gripper()
    try:
        document, planned = json.loads(path.read_bytes()), []
        for entry in document["objects"]:
            grasps = [Grasp(**x | {"T_world_gripper": np.array(x["T_world_gripper"])}) for x in entry["grasps"]]
            view = None if entry.get("view") is None else np.array(entry["view"])
            planned.append(Grasps(entry["id"], grasps, entry["reason"], view, tuple(document.get("warnings", ()))))
        return planned, Config(gripper=document["gripper"]).gripper
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: cannot be read; delete it, or run `objslam grasps` again") from error
