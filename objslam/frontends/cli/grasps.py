"""`objslam grasps`."""

from pathlib import Path

import typer

from objslam.config import Gripper
from objslam.io.grasps import FILE, grasps_text
from objslam.io.report import report
from objslam.io.run_folder import add_to_run, make_writable
from objslam.io.saved_run import Run


def plan_grasps(folder: Path, gripper: Gripper | None, count: int, out: Path | None) -> None:
    run = Run.load(folder)
    planned, gripper = run.grasps(gripper, count), gripper or run.config.gripper
    if out is None:
        add_to_run(
            folder, {FILE: grasps_text(planned, gripper), "report.html": report(run, run.stats, planned, gripper)}
        )
    else:
        make_writable(out.parent)
        out.write_text(grasps_text(planned, gripper))
    for item, (_, grasps, reason) in zip(run.map.objects, planned, strict=True):
        found = (
            f"{len(grasps)} grasps, the best scoring {grasps[0].score:.2f}" if grasps else f"no safe grasp: {reason}"
        )
        typer.echo(f"{item.id} {item.name}: {found}")
    typer.echo(f"Wrote {out or folder / FILE}")
