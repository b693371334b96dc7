"""`objslam grasps`."""

from contextlib import nullcontext
from pathlib import Path

import typer

from objslam.core.files import locked, replacing_file
from objslam.core.tools import Tool
from objslam.io.grasps import FILE, grasps_text
from objslam.io.report import report
from objslam.io.run_folder import add_to_run, make_writable
from objslam.io.saved_run import Run
from objslam.planning.reach import Reach


def plan_grasps(folder: Path, gripper: Tool | None, count: int, reach: Reach, out: Path | None) -> None:
    with nullcontext() if out else locked(folder, "wait for it to end, or write the grasps elsewhere with --out"):
        run = Run.load(folder)
        planned, gripper = run.grasps(gripper, count, reach=reach), gripper or run.config.gripper
        text = grasps_text(planned, gripper)
        if out is None:
            add_to_run(folder, {FILE: text, "report.html": report(run, run.stats, planned, gripper)})
        else:
            make_writable(out.parent)
            with replacing_file(out) as partial:
                partial.write_text(text)
    for item, (_, grasps, reason) in zip(run.map.objects, planned, strict=True):
        found = (
            f"{len(grasps)} grasps, the best scoring {grasps[0].score:.2f}" if grasps else f"no safe grasp: {reason}"
        )
        typer.echo(f"{item.id} {item.name}: {found}")
    for warning in planned[0].warnings if planned else ():
        typer.echo(warning, err=True)
    typer.echo(f"Wrote {out or folder / FILE}")
