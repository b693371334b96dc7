"""report.html: one file that shows a run."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from objslam.core.map_object import MapObject
from objslam.core.object_map import ObjectMap
from objslam.core.surface import Origin
from objslam.core.tools import GRIPPERS, Tool
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.rasteriser import merge
from objslam.geometry.threads import on_both_cores
from objslam.geometry.transforms import apply, invert
from objslam.io import descriptions, pictures
from objslam.io.grasps import GRASP_COLOUR, best_glyphs
from objslam.io.pictures import BY_ERROR, BY_ORIGIN, TILE, colour_of, css_colour, orbit, shade
from objslam.planning.grasps import Grasps

if TYPE_CHECKING:
    from objslam.io.saved_run import Run

STYLE = """
body { font: 16px/1.45 system-ui, sans-serif; color: #222; max-width: 76rem; margin: 1.5rem auto; padding: 0 1rem;
  overflow-wrap: anywhere }
h1 { font-size: 1.6rem } h3 { margin: 0 0 .3rem } figure, dl, dd { margin: 0 } img, svg { display: block; width: 100% }
table { border-collapse: collapse } th, td { text-align: left; padding: .3rem .6rem .3rem 0; vertical-align: top;
  border-bottom: 1px solid #ddd; overflow-wrap: break-word }
td:first-child { overflow-wrap: anywhere; min-width: 4.5em }
figcaption, dt, small { color: #555; font-size: .875rem } dd { margin-bottom: .15rem }
.warnings { background: #fff3d6; border-left: .3rem solid #c77700; padding: .1rem 1rem } ul { padding: 0 1rem }
.side, article { display: flex; flex-wrap: wrap; gap: 1rem 2rem; align-items: start } .side > * { flex: 1 1 18rem }
.side > figure { max-width: 40rem } .side > .plan { max-width: 26rem }
article { border-top: 1px solid #ddd; padding: 1rem 0 } article > div { flex: 1 1 15rem }
article > .views { flex: 4 1 36rem; display: grid; gap: .5rem; grid-template-columns: repeat(4, 1fr) }
@media (max-width: 40rem) { article > .views { grid-template-columns: 1fr 1fr } table { font-size: 13px } }
.key { display: inline-block; margin-right: .8rem } .key i { display: inline-block; width: .8em; height: .8em }
"""
PLAN = 420


def _figure(image: Array, caption: str) -> str:
    data = base64.b64encode(pictures.jpeg(image)).decode()
    return (
        f'<figure><img alt="{caption}" src="data:image/jpeg;base64,{data}"><figcaption>{caption}</figcaption></figure>'
    )


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A short row's last cell fills the rest of it."""
    lines = ["".join(f'<th scope="col">{heading}' for heading in headings)]
    for *cells, last in ([escape(str(cell)) for cell in row] for row in rows):
        lines.append("".join(f"<td>{cell}" for cell in cells) + f'<td colspan="{len(headings) - len(cells)}">{last}')
    return f"<table><tr>{'<tr>'.join(lines)}</table>"


def _legend(colouring: pictures.Colouring) -> str:
    keys = (f'<span class="key"><i style="background:{x}"></i> {meaning}</span>' for x, meaning in colouring.legend)
    return f"<p><b>{colouring.title}:</b> {' '.join(keys)}</p>"


def _warnings(lines: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(line)}" for line in lines)
    return f'<section class="warnings"><h2>Warnings</h2><ul>{items}</ul></section>' * bool(lines)


def _grasps(object_map: ObjectMap, planned: Sequence[Grasps]) -> str:
    names = {item.id: f"{item.id} {item.name}" for item in object_map.objects}
    rows = [
        (names[each.object_id], len(each.grasps), *descriptions.grasp_cells(each.grasps[0]))
        if each.grasps
        else (names[each.object_id], descriptions.grasp_summary(each))
        for each in planned
    ]
    note = f"The figures are those of each object's best, which is drawn in green above. {descriptions.SCORE_MEANING}"
    return f"<h2>Grasps</h2><p>{note}</p>{_table(('Object', 'Grasps', *descriptions.GRASP_HEADINGS), rows)}" * bool(
        rows
    )


def _overview(level_map: ObjectMap, eye: Array, glyphs: list[Mesh]) -> str:
    if not level_map.objects:
        return ""
    parts = [(item.world_mesh, colour_of(item.id)) for item in level_map.objects] + [(x, GRASP_COLOUR) for x in glyphs]
    mesh, _ = merge([part for part, _ in parts])
    colours = np.vstack([np.tile(colour, (len(part.vertices), 1)) for part, colour in parts])
    x, y, _ = eye - mesh.vertices.mean(axis=0)
    return _figure(shade(mesh, colours, *orbit(mesh, np.arctan2(y, x), 0.7, 640, PLAN)), "The objects")


def _plan(level_map: ObjectMap, path: Array) -> str:
    outlines = [
        cv2.convexHull(item.world_mesh.vertices[::9, :2].astype(np.float32))[:, 0] for item in level_map.objects
    ]
    everything = np.vstack([path[:, :2], *outlines])
    middle, span = (everything.min(axis=0) + everything.max(axis=0)) / 2, 1.15 * np.ptp(everything, axis=0).max() + 0.1

    def pixels(xy: Array) -> Array:
        return np.round(((xy - middle) * [1, -1] / span + 0.5) * PLAN, 1)

    def listed(xy: Array) -> str:
        return " ".join(f"{u},{v}" for u, v in pixels(xy))

    parts, numbers = [f'<polyline points="{listed(path[:, :2])}" fill="none" stroke="#246" stroke-width="1.5"/>'], []
    parts.append('<circle cx="{}" cy="{}" r="4" fill="#246"/>'.format(*pixels(path[0, :2])))
    for item, outline in zip(level_map.objects, outlines, strict=True):
        u, v = pixels(outline.mean(axis=0))
        parts.append(f'<polygon points="{listed(outline)}" fill="{css_colour(colour_of(item.id))}"/>')
        numbers.append(f'<text x="{u}" y="{v + 5}" font-size="14" text-anchor="middle">{item.id}</text>')
    drawing = f'<svg viewBox="0 0 {PLAN} {PLAN}" role="img" aria-label="trajectory">{"".join(parts + numbers)}</svg>'
    caption = f"From above, {span:.2f} m across. The line is the camera's path, and the dot its start."
    return f'<figure class="plan">{drawing}<figcaption>{caption}</figcaption></figure>'


def _side_name(turn: float, elevation: float) -> str:
    """`turn` is from the side that the camera saw."""
    if abs(elevation) > 1:
        return "above" if elevation > 0 else "below"
    side = "the front" if np.cos(turn) > 0.7 else "behind" if np.cos(turn) < -0.7 else "the side"
    return side + " and below" * (elevation < 0)


def _object(item: MapObject, level_item: MapObject, run: "Run") -> str:
    areas = [np.count_nonzero(f.masks.labels[::4, ::4] == item.id) if f.masks else 0 for f in run.keyframes]
    frame = run.keyframes[best := int(np.argmax(areas))]
    assert frame.T_world_camera is not None
    T_object_camera = (item.earlier_views or {}).get(best, invert(item.T_world_object) @ frame.T_world_camera)
    photograph, camera = pictures.close_up(frame, apply(invert(T_object_camera), item.mesh.vertices[::9]))
    mesh, surface = level_item.world_mesh, item.surface
    x, y, _ = (level_item.T_world_object @ T_object_camera)[:3, 3] - mesh.vertices.mean(axis=0)
    front, touched = np.arctan2(y, x), surface.origin == Origin.TOUCHED
    # Presses are small, and are worth a side that shows a little less of what was guessed.
    wanted = (surface.origin == Origin.INFERRED) + 10.0 * touched
    azimuth, elevation = pictures.side_showing(mesh, wanted, front + np.pi + 0.5)
    colourings, side = (BY_ORIGIN, BY_ERROR), _side_name(azimuth - front, elevation)
    images = pictures.flat(
        mesh, [each.of(surface) for each in colourings], *orbit(mesh, azimuth, elevation, TILE, TILE)
    )
    views = [
        _figure(photograph, "Photographed"),
        _figure(shade(item.mesh, colour_of(item.id), T_object_camera, camera, photograph), "Mapped"),
        *(_figure(image, f"{each.title}, from {side}") for image, each in zip(images, colourings, strict=True)),
    ]
    facts = "".join(f"<dt>{name}<dd>{escape(text)}" for name, text in descriptions.facts_of(item))
    heading = f"<h3>{item.id}: {escape(item.name)}</h3>"
    return f'<article><div>{heading}<dl>{facts}</dl></div><div class="views">{"".join(views)}</div></article>'


def _frames(stats: dict[str, Any]) -> str:
    rows = [("Tracked", stats["tracked"]), ("Lost", stats["lost"]), ("Unreadable", stats["skipped"])]
    rows += [("Dropped for lack of time", stats["dropped"]), ("Kept as keyframes", stats["keyframes"])]
    return _table(("Frames", "Count"), rows + [("Presses of gels", stats["presses"])] * bool(stats["presses"]))


def _timings(stats: dict[str, Any]) -> str:
    loop, frames = stats["loop_seconds"], max(stats["frames"], 1)
    tracking, rate = stats["tracking_seconds"], f"{frames / max(loop, 1e-6):.1f} frames a second"
    rows = [
        ("Going through the frames", f"{loop:.1f} s", rate),
        ("of which tracking", f"{tracking:.1f} s", f"{1000 * tracking / frames:.1f} ms a frame"),
        ("and mapping, beside it", f"{stats['mapping_seconds']:.1f} s", ""),
        ("Finishing the map", f"{stats['finishing_seconds']:.1f} s", ""),
        ("Total", f"{loop + stats['finishing_seconds']:.1f} s", "without loading and saving"),
    ]
    if (latency := stats["latency_p99_ms"]) is not None:
        rows.append(("From a frame to its pose", f"{latency:.0f} ms", "or less, for 99% of them"))
    return _table(("Stage", "Time", "Rate"), rows)


def report(run: "Run", stats: dict[str, Any], planned: Sequence[Grasps] = (), gripper: Tool = GRIPPERS["panda"]) -> str:
    title, T_level_world = escape(stats["source"]), pictures.level_frame(run)
    level_map, path = run.map.moved(T_level_world), apply(T_level_world, run.poses[:, :3, 3])
    pairs = zip(run.map.objects, level_map.objects, strict=True)
    objects = "".join(on_both_cores(lambda pair: _object(pair[0], pair[1], run), pairs))
    glyphs = [Mesh(apply(T_level_world, x.vertices), x.faces) for x in best_glyphs(planned, gripper).values()]
    if objects:
        note = "The last two pictures of each are from the side that shows the most of what was guessed or touched."
        objects = f"<p>{note}</p>{_legend(BY_ORIGIN)}{_legend(BY_ERROR)}{objects}"
    else:
        objects = f"<p>No objects were found. {escape(descriptions.why_empty(run))}</p>"
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>objslam: {title}</title><style>{STYLE}</style>
<h1>{title}</h1>{_warnings(descriptions.warnings_of(run))}
<h2>Map and trajectory</h2><div class="side">{_overview(level_map, path[0], glyphs)}{_plan(level_map, path)}</div>
{_grasps(run.map, planned)}<h2>Objects</h2>{objects}
<h2>Frames and timings</h2><div class="side">{_frames(stats)}{_timings(stats)}</div></html>
"""
