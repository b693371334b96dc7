"""A run in words, as the terminal, the viewer and the report all give it."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from objslam.core.map_object import MapObject
from objslam.core.result import robot_warning
from objslam.core.surface import Origin
from objslam.planning.grasps import Grasp, Grasps

if TYPE_CHECKING:
    from objslam.io.saved_run import Run

GRASP_HEADINGS = ("Score", "Width", "Contact")
SCORE_MEANING = "A score from 0 to 1 ranks the grasps; it is no probability."
MANY_DROPPED = 0.1
MOTIONS = {"attached": "held", "free": "moving"}


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def unused_masks(run: "Run") -> list[str]:
    lines = []
    for reason, masks in Counter(each.reason for each in run.unused_masks).most_common():
        first = next(each for each in run.unused_masks if each.reason == reason)
        more = f", and {masks - 1} more" * (masks > 1)
        lines.append(f"No object came of mask {first.label} at {first.time:.2f} s{more}: {reason}.")
    return lines


def why_empty(run: "Run") -> str:
    if removed := [each for each in run.events if each.kind == "removed"]:
        return f"Object {removed[-1].object_id} left the map at {removed[-1].time:.2f} s: {removed[-1].reason}."
    if run.unused_masks:
        return "None of the masks became an object."
    if run.config.detector == "masks":
        return "No keyframe had a mask; give masks with more frames, or use --detector maskrcnn."
    limits = f"within {run.config.max_object_range:g} m" + " and the workspace" * bool(run.config.workspace)
    return f"The detector found nothing that could be an object {limits}; `objslam detect` shows its masks."


def warnings_of(run: "Run", ended: bool = True) -> list[str]:
    """Whatever makes the map less than it looks, the gravest first."""
    stats, lines = run.stats, [robot_warning(run.robot_disagreement)] if run.robot_disagreement else []
    if ended and run.interrupted and not run.config.real_time:
        lines.append("The run was cut short, so the map holds only the frames before that.")
    if ended and run.lost:
        end = " It was still lost at the end." * run.lost_at_end
        lines.append(f"Tracking was lost in {run.lost} of {stats['frames']} frames, which are not in the map.{end}")
    if run.dropped > MANY_DROPPED * (given := stats["frames"] + run.dropped):
        lines.append(f"There was no time for {run.dropped} of {given} frames; the machine is busy, or too slow.")
    if run.skipped:
        lines.append(f"Skipped {counted(run.skipped, 'frame')} that could not be read.")
    if astray := stats["presses_near_no_object"]:
        lines.append(f"{astray} of {counted(stats['presses'], 'press')} landed near no object; check the gels' poses.")
    return lines + unused_masks(run)


def facts_of(item: MapObject) -> list[tuple[str, str]]:
    origin, sigma = item.surface.origin, 1000 * item.surface.sigma
    unmeasured = "as in its mesh" if item.model else "guessed"
    shares = {"seen": Origin.SEEN, "touched": Origin.TOUCHED, unmeasured: Origin.INFERRED}
    surface = [f"{(origin == kind).mean():.0%} {word}" for word, kind in shares.items() if (origin == kind).any()]
    under = [f"object {number}" if number else "the background" for number in item.rests_on]
    facts = {
        "Size": " \N{MULTIPLICATION SIGN} ".join(f"{1000 * x:.0f}" for x in np.ptp(item.mesh.vertices, axis=0)) + " mm",
        "Position": ", ".join(f"{x:z.3f}" for x in item.T_world_object[:3, 3]) + " m",
        "Motion": MOTIONS.get(item.motion, ""),
        "Surface": ", ".join(surface),
        "Likely error": f"{np.median(sigma):.1f} mm; {np.percentile(sigma, 90):.1f} mm or more in its worst tenth",
        "Measured in": " and ".join(
            counted(n, noun) for n, noun in [(item.views, "keyframe"), (item.presses, "press")] if n
        ),
        "Handle": item.handle * (item.handle != "none"),
        "Rests on": ", ".join(under),
        "Carries": ", ".join(f"object {number}" for number in item.carries),
    }
    return [(name, text) for name, text in facts.items() if text]


def grasp_cells(grasp: Grasp) -> Sequence[str]:
    """Under `GRASP_HEADINGS`."""
    contact = f"{grasp.measured:.0%} measured" + "; way in partly unseen" * grasp.presumed
    return f"{grasp.score:.2f}", f"{1000 * grasp.width:.0f}\N{NO-BREAK SPACE}mm", contact


def grasp_summary(planned: Grasps) -> str:
    if not planned.grasps:
        return f"No grasp: {planned.reason}"
    return f"{counted(len(planned.grasps), 'grasp')}, the best scoring {planned.grasps[0].score:.2f}"
