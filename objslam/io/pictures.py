"""Pictures of a map."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np

from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import Mesh, vertex_normals
from objslam.geometry.rasteriser import rasterise
from objslam.geometry.transforms import apply, invert, look_at

TILE = 220
SIGMAS = np.array([0.0003, 0.001, 0.003, 0.01])
SIGMA_COLOURS = np.array([[60, 110, 200], [110, 205, 170], [250, 215, 80], [215, 50, 50]], float)


def sigma_colours(sigmas: Array) -> Array:
    return np.column_stack([np.interp(np.log(sigmas), np.log(SIGMAS), channel) for channel in SIGMA_COLOURS.T])


def legend(colours: Array, names: list[str]) -> str:
    """As HTML."""
    swatches = (f'<span style="color:#{colour.astype(np.uint8).tobytes().hex()}">&#9632;</span>' for colour in colours)
    return f"<br><small>{' '.join(swatch + name for swatch, name in zip(swatches, names, strict=True))}</small>"


def sigma_legend() -> str:
    return legend(SIGMA_COLOURS, [f"{1000 * sigma:g}" for sigma in SIGMAS]) + " <small>mm</small>"


def colour_of(number: int) -> Array:
    return 255 * np.array(colorsys.hsv_to_rgb(0.618 * number % 1, 0.55, 0.92))


def overlay(colour: Array, masks: Masks) -> Array:
    """The photograph with each mask tinted, outlined and named."""
    labels = masks.labels.astype(np.uint16)
    tints = np.array([colour_of(label) for label in range(labels.max() + 1)], np.uint8)[labels]
    picture = np.where(labels[..., None] > 0, colour // 2 + tints // 2, colour)
    picture[cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((2, 2))) > 0] = 255
    for label, name in masks.categories.items():
        left, top, width, height = cv2.boundingRect((labels == label).view(np.uint8))
        if width:
            (across, up), _ = cv2.getTextSize(name, 0, 0.45, 1)
            u, v = left + (width - across) // 2, top + height // 2
            cv2.rectangle(picture, (u - 2, v - up), (u + across + 2, v + 4), (30, 30, 30), cv2.FILLED)
            cv2.putText(picture, name, (u, v), 0, 0.45, (255, 255, 255), 1)
    return picture


def shade(mesh: Mesh, colours: Array, T_mesh_camera: Array, camera: Camera, behind: Array | None = None) -> Array:
    """The mesh lit from the camera, with one colour or one for each vertex, over white or a photograph."""
    raster = rasterise(mesh, invert(T_mesh_camera), camera)
    light = 0.4 + 0.6 * np.abs(vertex_normals(mesh) @ (T_mesh_camera[:3, :3] @ [0.25, 0.35, 0.9]))
    image = raster.interpolate(mesh, colours * light[:, None])
    return np.where(raster.face[..., None] >= 0, image, 255 if behind is None else behind).astype(np.uint8)


def orbit(mesh: Mesh, azimuth: float, elevation: float, width: int, height: int) -> tuple[Array, Camera]:
    """A pose and a camera that frame the mesh, whose z is up."""
    middle = (mesh.vertices.min(axis=0) + mesh.vertices.max(axis=0)) / 2
    direction = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
    T = look_at(middle + 2 * np.linalg.norm(np.ptp(mesh.vertices, axis=0)) * direction, middle)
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
