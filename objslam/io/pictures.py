"""Pictures of a map."""

import colorsys
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from objslam.core.frame import Frame, Masks
from objslam.core.result import Result
from objslam.core.surface import Surface
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import Mesh, unit, vertex_normals
from objslam.geometry.painted import cell_numbers
from objslam.geometry.planes import frame_on
from objslam.geometry.rasteriser import rasterise
from objslam.geometry.transforms import apply, invert, look_at

TILE = 220
SIGMA_STEPS = np.array([0.0005, 0.001, 0.003])
GRAZING, RIM = 0.25, 0.55  # the cosine under which a surface is drawn as an outline, and how dark that is


class Colouring(NamedTuple):
    """Each vertex gets one of a few colours, which no light may change."""

    title: str
    meanings: tuple[str, ...]
    colours: Array
    classes: Callable[[Surface], Array]

    def of(self, surface: Surface) -> Array:
        return np.asarray(self.colours[self.classes(surface)])

    @property
    def legend(self) -> list[tuple[str, str]]:
        return list(zip(map(css_colour, self.colours), self.meanings, strict=True))


BY_ORIGIN = Colouring(
    "Seen or guessed",
    ("guessed: nothing measured it", "seen by a camera", "touched by a gel"),
    np.array([[165, 165, 165], [80, 150, 235], [245, 130, 40]], float),
    lambda surface: surface.origin,
)
BY_ERROR = Colouring(
    "Likely error",
    ("under 0.5 mm", "0.5 to 1 mm", "1 to 3 mm", "over 3 mm"),
    np.array([[60, 110, 200], [110, 205, 170], [250, 215, 80], [215, 50, 50]], float),
    lambda surface: np.searchsorted(SIGMA_STEPS, surface.sigma),
)


def css_colour(colour: Array) -> str:
    return f"#{colour.astype(np.uint8).tobytes().hex()}"


def jpeg(image: Array) -> bytes:
    return bytes(cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])[1])


def level_frame(run: Result) -> Array:
    """`T_level_world`, whose z is up. Without a support or a robot, the top of the first picture says where that is."""
    plane = run.map.support_plane
    if plane is None and not run.anchored and len(run.poses) and np.allclose(run.poses[0], np.eye(4), atol=0.1):
        plane = np.array([0.0, -1, 0, 0])
    return np.eye(4) if plane is None else invert(frame_on(plane, np.zeros(3)))


def colour_of(number: int) -> Array:
    return 255 * np.array(colorsys.hsv_to_rgb(0.618 * number % 1, 0.55, 0.92))


def overlay(colour: Array, masks: Masks) -> Array:
    """The photograph with each mask tinted, outlined and numbered, and named where there is room."""
    labels = masks.labels.astype(np.uint16)
    tints = np.array([colour_of(label) for label in range(labels.max() + 1)], np.uint8)[labels]
    picture = np.where(labels[..., None] > 0, colour // 2 + tints // 2, colour)
    picture[cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0] = 255
    scale, taken = max(0.45, labels.shape[1] / 850), np.zeros(labels.shape, bool)
    areas = np.bincount(labels.ravel())
    for label in sorted(np.unique(labels[labels > 0]).tolist(), key=areas.__getitem__):  # a large one can give way
        inside = np.pad((labels == label) & ~taken, 1).view(np.uint8)
        column, row = cv2.minMaxLoc(cv2.distanceTransform(inside, cv2.DIST_L2, 3))[3]
        for text in (f"{label} {masks.categories.get(label, '')}".strip(), str(label)):
            (across, up), _ = cv2.getTextSize(text, 0, scale, 1)
            u = max(min(column - across // 2, labels.shape[1] - across - 2), 2)
            v = max(min(row + up // 2, labels.shape[0] - 4), up)
            if not taken[box := np.s_[v - up : v + 4, u - 2 : u + across + 2]].any():
                break
        picture[box], taken[box] = 30, True
        cv2.putText(picture, text, (u, v), 0, scale, (255, 255, 255), 1, cv2.LINE_AA)
    return picture


def fullest_view(keyframes: Sequence[Frame]) -> Frame | None:
    """The latest of the keyframes that show the most objects; None if none shows any."""
    showing = [each for each in reversed(keyframes) if each.masks and each.masks.categories]
    return max(showing, key=lambda each: len(each.masks.categories) if each.masks else 0, default=None)


def shade(mesh: Mesh, colours: Array, T_mesh_camera: Array, camera: Camera, behind: Array | None = None) -> Array:
    """The mesh lit from the camera, with one colour or one for each vertex, over white or a photograph."""
    raster = rasterise(mesh, invert(T_mesh_camera), camera)
    light = 0.4 + 0.6 * np.abs(vertex_normals(mesh) @ (T_mesh_camera[:3, :3] @ [0.25, 0.35, 0.9]))
    image = raster.interpolate(mesh, colours * light[:, None])
    return np.where(raster.face[..., None] >= 0, image, 255 if behind is None else behind).astype(np.uint8)


def flat(mesh: Mesh, colours: Sequence[Array], T_mesh_camera: Array, camera: Camera) -> list[Array]:
    """A picture for each set of vertex colours: unlit, so that they match a legend, and with the form outlined."""
    raster = rasterise(mesh, invert(T_mesh_camera), camera)
    facing = raster.interpolate(mesh, vertex_normals(mesh) * unit(T_mesh_camera[:3, 3] - mesh.vertices)).sum(axis=-1)
    light = np.where(np.abs(facing) < GRAZING, RIM, 1)[..., None]
    images = (raster.interpolate(mesh, each) * light for each in colours)
    return [np.where(raster.face[..., None] >= 0, image.round(), 255).astype(np.uint8) for image in images]


def side_showing(mesh: Mesh, wanted: Array, usual: float) -> tuple[float, float]:
    """The azimuth and elevation that show the most of those vertices. Of sides that do as well, the `usual` azimuth."""
    step, sides = len(wanted) // 3000 + 1, list(product(usual + np.arange(6) * np.pi / 3, (0.45, -0.6, 1.2, -1.2)))
    points, wanted, shown = mesh.vertices[::step], wanted[::step], []
    cell = np.linalg.norm(np.ptp(points, axis=0)) / 20
    for side in sides:
        seen = points @ look_at(_direction(*side), np.zeros(3))[:3, :3]
        order = seen[:, 2].argsort()
        nearest = order[np.unique(cell_numbers(seen[order, :2], cell), return_index=True)[1]]
        shown.append(wanted[nearest].sum())
    return next(side for side, count in zip(sides, shown, strict=True) if count >= 0.85 * max(shown))


def _direction(azimuth: float, elevation: float) -> Array:
    return np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)


def orbit(mesh: Mesh, azimuth: float, elevation: float, width: int, height: int) -> tuple[Array, Camera]:
    """A pose and a camera that frame the mesh, whose z is up."""
    middle = (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2
    T = look_at(middle + 2 * np.linalg.norm(np.ptp(mesh.vertices, axis=0)) * _direction(azimuth, elevation), middle)
    return T, _framing((mesh.vertices - T[:3, 3]) @ T[:3, :3], width, height)


def _framing(points: Array, width: int, height: int) -> Camera:
    rays = points[:, :2] / np.maximum(points[:, 2:], 0.02)
    low, high = rays.min(axis=0), rays.max(axis=0)
    focal = float(0.88 * np.min([width, height] / (high - low + 1e-6)))
    cx, cy = np.array([width, height]) / 2 - focal * (low + high) / 2
    return Camera(focal, focal, float(cx), float(cy), width, height)


def close_up(frame: Frame, points_camera: Array) -> tuple[Array, Camera]:
    """The part of the colour image around the points, and the camera that sees just that."""
    camera = _framing(points_camera, TILE, TILE)
    warp = (camera.matrix @ np.linalg.inv(frame.camera.matrix))[:2]
    return cv2.warpAffine(frame.colour, warp, (TILE, TILE), borderValue=(255, 255, 255)), camera


def pose_overlay(frame: Frame, mesh: Mesh, T_camera_mesh: Array) -> Array:
    """The photograph with the mesh laid over it, and the mesh's axes: x red, y green, z blue."""
    drawn = shade(mesh, colour_of(1), invert(T_camera_mesh), frame.camera, frame.colour)
    picture = cv2.addWeighted(drawn, 0.6, frame.colour, 0.4, 0)
    ends = apply(T_camera_mesh, np.eye(4, 3, -1) * np.ptp(mesh.vertices, axis=0).max() / 2)
    origin, *tips = np.column_stack(frame.camera.project(ends)[:2]).tolist()
    for tip, colour in zip(tips, 255 * np.eye(3), strict=True):
        cv2.line(picture, origin, tip, colour.tolist(), 2, cv2.LINE_AA)
    return picture


def press_sheet(presses: Sequence[tuple[Array, tuple[float, float, float], Array, float]]) -> Array:
    """For each image, circle, depth and departure: the image with its circle, over the depth."""
    columns = []
    for image, (x, y, radius), depth, departure in presses:
        marked = cv2.circle(image.copy(), (round(x), round(y)), round(radius), (255, 255, 255), 1, cv2.LINE_AA)
        shades = cv2.applyColorMap((255 * depth / max(depth.max(), 1e-9)).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
        text = f"{1000 * depth.max():.2f} mm deep, {1e6 * departure:.0f} um off"
        columns.append(
            np.vstack([marked, cv2.putText(shades[..., ::-1].copy(), text, (4, 16), 0, 0.45, (255,) * 3, 1)])
        )
    return np.hstack(columns)
