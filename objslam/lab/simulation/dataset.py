"""A simulated scan on disk: input/ for mapping, and truth/ for scoring alone."""

import json
from collections.abc import Iterable
from pathlib import Path

import trimesh

from objslam.core.frame import Frame
from objslam.io.sources.folder import write_folder
from objslam.io.sources.poses import write_poses
from objslam.lab.simulation.simulator import Simulator


def write_scan(simulator: Simulator, frames: Iterable[Frame], out: Path) -> None:
    write_folder(out / "input", frames, ".jpg")
    (out / "truth/objects").mkdir(parents=True)
    write_poses(out / "truth/trajectory.txt", simulator.times, simulator.poses)
    listing = []
    for number, item in enumerate(simulator.objects, 1):
        trimesh.Trimesh(*item.mesh, process=False).export(out / f"truth/objects/{number}.ply")
        listing.append({"id": number, "category": item.category, "source": item.source})
    (out / "truth/objects.json").write_text(json.dumps(listing, indent=1))
