"""Meshes, lines and points, packed for the page.

A pack is the counts of its vertices and faces as uint32, the vertices as float32, the faces as uint32, the normals as
int8, and then RGB bytes for each vertex: once, or once for each of the page's colourings.
"""

from collections.abc import Sequence

import numpy as np

from objslam.core.background import VOXEL, Background
from objslam.core.contact import Contact
from objslam.core.frame import Frame
from objslam.core.map_object import MapObject
from objslam.frontends.light_meshes import lightened
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import Mesh, vertex_normals
from objslam.geometry.painted import PLAIN
from objslam.io.grasps import GRASP_COLOUR
from objslam.io.pictures import BY_ERROR, BY_ORIGIN, colour_of, css_colour

FACES, PATH_POINTS, PRESS_POINTS, PAINTING_VIEWS = 12_000, 2000, 200, 60
PATH_COLOUR, LOST_COLOUR = np.array([35, 70, 105]), np.array([215, 50, 50])
PRESS_COLOUR, TRAIL_COLOUR = np.array([150, 60, 0]), np.array([160, 60, 200])
CAMERA_LENGTH, PALE = 0.05, 0.78
COLOURINGS = [
    {"title": BY_ORIGIN.title, "legend": BY_ORIGIN.legend, "lit": False},
    {"title": "Real colours", "legend": [], "lit": False, "note": "A guessed side takes the nearest colour seen."},
    {"title": BY_ERROR.title, "legend": BY_ERROR.legend, "lit": False},
    {"title": "By object", "legend": [], "lit": True, "note": "As in the masks and the report."},
]
_KEYS = {"grasp": GRASP_COLOUR, "path": PATH_COLOUR, "press": PRESS_COLOUR, "trail": TRAIL_COLOUR}
KEYS = {name: css_colour(colour) for name, colour in _KEYS.items()}


def _packed(
    vertices: Array, colours: Sequence[Array], normals: Array | None = None, faces: Array | None = None
) -> bytes:
    faces = np.empty((0, 3)) if faces is None else faces
    parts = [np.array([len(vertices), len(faces)], "<u4"), vertices.astype("<f4"), faces.astype("<u4")]
    parts.append(np.zeros(vertices.shape, np.int8) if normals is None else (127 * normals).astype(np.int8))
    parts += [np.broadcast_to(each, vertices.shape).astype(np.uint8) for each in colours]
    return b"".join(part.tobytes() for part in parts)


def object_pack(item: MapObject) -> bytes:
    surface = lightened(item.surface, FACES)
    real = np.array(item.colour or [PLAIN] * 3) if surface.colours is None else surface.colours
    colours = [BY_ORIGIN.of(surface), real, BY_ERROR.of(surface), colour_of(item.id)]
    return _packed(surface.mesh.vertices, colours, vertex_normals(surface.mesh), surface.mesh.faces)


def grasp_pack(glyph: Mesh) -> bytes:
    return _packed(glyph.vertices, [GRASP_COLOUR], faces=glyph.faces)


def background_pack(background: Background, keyframes: Sequence[Frame]) -> bytes:
    """In the colours of the latest view of each point; and paler, beside objects whose colours carry a meaning."""
    points = background.points
    real, bare = np.full(points.shape, PLAIN), np.arange(len(points))
    for frame in keyframes[:: -(len(keyframes) // PAINTING_VIEWS + 1)]:
        assert frame.T_world_camera is not None
        seen = frame.sight(points[bare], frame.T_world_camera, VOXEL)
        on = seen.on & (np.abs(seen.beyond) < 1) & (frame.depth[seen.v, seen.u] > 0)  # at its very pixel
        real[bare[on]], bare = frame.colour[seen.v[on], seen.u[on]], bare[~on]
    pale = real + PALE * (np.array([255, 250, 238]) - real)
    return _packed(points, [pale, real, pale, pale], background.normals)


def presses_pack(presses: Sequence[Contact]) -> bytes:
    points = np.vstack([each.points[:: len(each.points) // PRESS_POINTS + 1] for each in presses])
    return _packed(points, [PRESS_COLOUR])


def path_pack(paths: Sequence[Array], colour: Array = PATH_COLOUR) -> bytes:
    """Pairs of points."""
    lines = [poses[:: len(poses) // PATH_POINTS + 1, :3, 3] for poses in paths]
    return _packed(np.vstack([np.repeat(line, 2, axis=0)[1:-1] for line in lines]), [colour])


def camera_pack(camera: Camera, lost: bool) -> bytes:
    """Pairs of points, in its own frame."""
    u, v = np.array([0, 1, 1, 0]) * camera.width, np.array([0, 0, 1, 1]) * camera.height
    corners = camera.unproject(u, v, np.full(4, CAMERA_LENGTH))
    lines = np.stack([0 * corners, corners, corners, np.roll(corners, 1, axis=0)], axis=1)
    return _packed(lines.reshape(-1, 3), [LOST_COLOUR if lost else PATH_COLOUR])
