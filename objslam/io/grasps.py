"""A run's grasps: their file, and their shapes for drawing."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import trimesh

from objslam.config import Gripper
from objslam.errors import InputError
from objslam.geometry.meshing import Mesh
from objslam.geometry.rasteriser import merge
from objslam.geometry.transforms import apply
from objslam.planning.clearance import boxes
from objslam.planning.planner import Grasp, Grasps

FILE = "grasps.json"
GRASP_COLOUR, BAR = np.array([40, 170, 70]), 0.003


def grasps_text(planned: list[Grasps], gripper: Gripper) -> str:
    objects = [{"id": number, "grasps": [x.entry() for x in grasps], "reason": why} for number, grasps, why in planned]
    return json.dumps({"gripper": gripper.model_dump(), "objects": objects}, indent=1)


def glyph(grasp: Grasp, gripper: Gripper) -> Mesh:
    """The gripper as four thin bars, in the world's frame."""
    (_, _, root), (_, _, tip) = boxes(gripper, grasp.opening)[0]
    x = grasp.opening / 2 + BAR / 2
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


def best_glyphs(planned: Sequence[Grasps], gripper: Gripper) -> dict[int, Mesh]:
    return {number: glyph(grasps[0], gripper) for number, grasps, _ in planned if grasps}


def read_grasps(folder: Path) -> tuple[list[Grasps], Gripper]:
    """Nothing if none have been planned."""
    if not (path := folder / FILE).exists():
        return [], Gripper()
    try:
        document, planned = json.loads(path.read_bytes()), []
        for entry in document["objects"]:
            grasps = [Grasp(**x | {"T_world_gripper": np.array(x["T_world_gripper"])}) for x in entry["grasps"]]
            planned.append(Grasps(entry["id"], grasps, entry["reason"]))
        return planned, Gripper.model_validate(document["gripper"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: cannot be read; delete it, or run `objslam grasps` again") from error
