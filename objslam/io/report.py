"""report.html: one file that shows a run."""

import base64
from collections.abc import Sequence
from html import escape
from typing import Any

import cv2
import numpy as np

from objslam.config import GRIPPERS, Gripper
from objslam.core.map_object import MapObject
from objslam.core.object_map import ObjectMap
from objslam.core.result import Result
from objslam.core.surface import Origin
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.planes import frame_on
from objslam.geometry.rasteriser import merge
from objslam.geometry.threads import on_both_cores
from objslam.geometry.transforms import apply, invert
from objslam.io.grasps import GRASP_COLOUR, best_glyphs
from objslam.io.pictures import TILE, close_up, colour_of, legend, orbit, shade, sigma_colours, sigma_legend
from objslam.planning.planner import Grasp, Grasps

STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #222; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse } th, td { text-align: left; padding: .3rem .7rem; border-bottom: 1px solid #ddd }
img, svg { max-width: 100%; vertical-align: middle } .side { display: flex; flex-wrap: wrap; gap: 2rem }
"""
PLAN = 420
ORIGIN_COLOURS = np.array([[205, 205, 205], [80, 150, 235], [245, 130, 40]], float)  # by Origin


def _image(image: Array, description: str) -> str:
    data = base64.b64encode(cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1]).decode()
    return f'<img alt="{description}" src="data:image/jpeg;base64,{data}">'


def _grasps(planned: Sequence[Grasps]) -> str:
    def summary(grasps: list[Grasp]) -> str:
        _, width, _, score, measured = grasps[0]
        return f"{len(grasps)}; the best scores {score:.2f}, is {1000 * width:.0f} mm wide and {measured:.0%} measured"

    rows = "".join(f"<tr><th>{number}<td>{summary(x) if x else escape(f'None: {why}')}" for number, x, why in planned)
    return f"<h2>Grasps</h2><p>The best of each object is drawn in green above.</p><table>{rows}</table>" * bool(rows)


def _overview(level_map: ObjectMap, eye: Array, glyphs: list[Mesh]) -> str:
    if not level_map.objects:
        return "<p>No objects were found.</p>"
    parts = [(item.world_mesh, colour_of(item.id)) for item in level_map.objects] + [(x, GRASP_COLOUR) for x in glyphs]
    mesh, _ = merge([part for part, _ in parts])
    colours = np.vstack([np.tile(colour, (len(part.vertices), 1)) for part, colour in parts])
    x, y, _ = eye - mesh.vertices.mean(axis=0)
    return _image(shade(mesh, colours, *orbit(mesh, np.arctan2(y, x), 0.7, 640, PLAN)), "the map")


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

    parts = [f'<polyline points="{listed(path[:, :2])}" fill="none" stroke="#246" stroke-width="1.5"/>']
    parts.append('<circle cx="{}" cy="{}" r="4" fill="#246"/>'.format(*pixels(path[0, :2])))
    for item, outline in zip(level_map.objects, outlines, strict=True):
        (u, v), colour = pixels(outline.mean(axis=0)), colour_of(item.id).astype(np.uint8).tobytes().hex()
        parts.append(f'<polygon points="{listed(outline)}" fill="#{colour}"/>')
        parts.append(f'<text x="{u}" y="{v + 4}" font-size="11" text-anchor="middle">{item.id}</text>')
    parts.append(
        f'<text x="4" y="{PLAN - 6}" font-size="12">From above, {span:.2f} m across; the dot is the start</text>'
    )
    return f'<svg width="{PLAN}" height="{PLAN}" role="img" aria-label="trajectory">{"".join(parts)}</svg>'


def _object_row(item: MapObject, level_item: MapObject, result: Result, T_level_world: Array) -> str:
    frame = max(result.keyframes, key=lambda f: np.count_nonzero(f.masks.labels[::4, ::4] == item.id) if f.masks else 0)
    assert frame.T_world_camera is not None
    T_object_camera, colour = invert(item.T_world_object) @ frame.T_world_camera, colour_of(item.id)
    photograph, camera = close_up(frame, apply(invert(T_object_camera), item.mesh.vertices[::9]))
    mesh = level_item.world_mesh
    x, y, _ = mesh.vertices.mean(axis=0) - (T_level_world @ frame.T_world_camera)[:3, 3]
    behind, surface = orbit(mesh, np.arctan2(y, x) + 0.5, 0.45, TILE, TILE), item.surface
    pictures = [
        _image(photograph, "as seen"),
        _image(shade(item.mesh, colour, T_object_camera, camera, photograph), "as mapped"),
        _image(shade(mesh, ORIGIN_COLOURS[surface.origin], *behind), "how each part is known"),
        _image(shade(mesh, sigma_colours(surface.sigma), *behind), "standard deviation"),
    ]
    size = " &times; ".join(f"{1000 * side:.0f}" for side in np.ptp(item.mesh.vertices, axis=0))
    facts = [f"<b>{item.id}: {escape(item.name)}</b>", f"{size} mm", f"seen in {item.views} keyframes"]
    facts += [f"handle {item.handle}"] if item.handle != "none" else []
    facts += [f"{item.presses} presses"] if item.presses else []
    facts.append(f"{(surface.origin == Origin.INFERRED).mean():.0%} inferred")
    facts.append(f"median deviation {1000 * np.median(surface.sigma):.1f} mm")
    return f"<tr><td>{'<br>'.join(facts)}</td>{''.join(f'<td>{picture}</td>' for picture in pictures)}</tr>"


def report(
    result: Result, stats: dict[str, Any], planned: Sequence[Grasps] = (), gripper: Gripper = GRIPPERS["panda"]
) -> str:
    title, plane = stats["source"], result.map.support_plane
    T_level_world = np.eye(4) if plane is None else invert(frame_on(plane, np.zeros(3)))
    level_map, path = result.map.moved(T_level_world), apply(T_level_world, result.poses[:, :3, 3])
    pairs = zip(result.map.objects, level_map.objects, strict=True)
    rows = "".join(on_both_cores(lambda pair: _object_row(pair[0], pair[1], result, T_level_world), pairs))
    glyphs = [Mesh(apply(T_level_world, x.vertices), x.faces) for x in best_glyphs(planned, gripper).values()]
    shown = {
        name: round(value, 3) if isinstance(value, float) else value
        for name, value in stats.items()
        if value is not None and not isinstance(value, list)
    }
    figures = "".join(f"<tr><th>{name.replace('_', ' ')}</th><td>{escape(str(x))}" for name, x in shown.items())
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><title>objslam: {escape(title)}</title><style>{STYLE}</style>
<h1>{escape(title)}</h1>
<h2>Map and trajectory</h2><div class="side"><div>{_overview(level_map, path[0], glyphs)}</div>
{_plan(level_map, path)}</div>
<h2>Objects</h2><table><tr><th></th><th>Seen</th><th>Mapped</th>
<th>From behind{legend(ORIGIN_COLOURS, [origin.name.lower() for origin in Origin])}</th>
<th>Standard deviation{sigma_legend()}</th></tr>
{rows}</table>{_grasps(planned)}
<h2>Frames and timings</h2><table>{figures}</table></html>
"""
