"""Procedural objects turned any way, relit, recoloured and partly hidden: what the pose network learns from."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import Mesh, vertex_normals
from objslam.geometry.rasteriser import rasterise
from objslam.geometry.transforms import rigid
from objslam.lab.simulation import sensor
from objslam.lab.simulation.prints import SHEET, random_colour
from objslam.lab.simulation.things import make_thing

KINDS = {
    "toy": 9,
    "tool": 8,
    "box": 4,
    "book": 1,
    "tray": 0.5,
    "fruit": 2,
    "mug": 2,
    "bottle": 1.5,
    "can": 1,
    "bowl": 0.5,
}


def _colours(rng: Generator, mesh: Mesh, sheet: Array, printed: bool) -> Array:
    """Parts in their own colours, under a print or mottling."""
    unit = mesh.vertices / np.ptp(mesh.vertices, axis=0).max()
    seeds = unit[rng.integers(len(unit), size=rng.choice([1, 1, 2, 3, 5, 9, 16]))]
    palette = np.array([random_colour(rng) for _ in range(rng.integers(2, 5))])
    colours = palette[np.linalg.norm(unit[:, None] - seeds, axis=2).argmin(axis=1) % len(palette)]
    normals = vertex_normals(mesh)
    side = np.abs(normals).argmax(axis=1)
    flat = np.take_along_axis(unit, (side[:, None] + np.arange(1, 3)) % 3, axis=1) * rng.uniform(40, 260)
    corners = rng.uniform(0, SHEET, (6, 2))[2 * side + (normals.max(axis=1) > -normals.min(axis=1))]
    ink = sheet[tuple((flat + corners).astype(int).T % SHEET)]
    return (colours + (rng.uniform(0.5, 1) if printed else rng.uniform(0, 0.2)) * (ink - colours)).astype(np.float32)


def painted_thing(rng: Generator, sheet: Array) -> tuple[Mesh, Array]:
    """A mesh and its vertices' colours. `sheet` is one of `prints.packaging`."""
    kind = str(rng.choice(list(KINDS), p=np.divide(list(KINDS.values()), sum(KINDS.values()))))
    mesh = make_thing(rng, kind, 50_000).mesh
    if kind in ("toy", "tool", "fruit"):
        size = np.ptp(mesh.vertices, axis=0)
        waves = np.sin(mesh.vertices @ rng.normal(0, 4 / size.max(), (3, 5)) + rng.uniform(0, 6, 5))
        bent = mesh.vertices + waves @ rng.normal(0, rng.uniform(0, 0.025) * size, (5, 3))
        mesh = Mesh(bent * [1, 1, rng.uniform(0.4, 1) if kind == "tool" else 1], mesh.faces)
    return mesh, _colours(rng, mesh, sheet, rng.random() < (0.8 if kind in ("box", "book", "can", "bottle") else 0.15))


def _unhidden(rng: Generator, mask: Array) -> Array:
    v, u = np.nonzero(mask)
    hidden, pick = np.zeros(mask.shape, np.uint8), rng.integers(len(u))
    centre = np.array([u[pick], v[pick]]) + rng.normal(0, 0.15 * np.sqrt(len(u)), 2)
    cv2.ellipse(
        hidden, (centre.tolist(), (np.sqrt(len(u)) * rng.uniform(0.2, 1.4, 2)).tolist(), rng.uniform(0, 180)), 1, -1
    )
    left = mask & (hidden == 0)
    return left if left.sum() > 0.4 * len(u) and rng.random() < 0.4 else mask


def tumbled_frame(rng: Generator, mesh: Mesh, colours: Array, centre: Array, diameter: float) -> tuple[Frame, Array]:
    """A frame just large enough for the object, whose mask has the label 1, and `T_camera_mesh`."""
    distance = max(rng.uniform(0.4, 1.0), 2.8 * diameter)
    side = int(1.2 * 600 * diameter / distance) + 12
    camera, R = Camera(600.0, 600.0, side / 2, side / 2, side, side), Rotation.random(rng=rng).as_matrix()
    T_camera_mesh = rigid(R, np.array([0, 0, distance]) - R @ centre)
    raster = rasterise(mesh, T_camera_mesh, camera)
    surface = raster.interpolate(mesh, np.hstack([colours, vertex_normals(mesh) @ R.T]))
    shown, normals, light = raster.face >= 0, surface[..., 3:], rng.normal([0, 0, -1], 0.9)
    lit = normals @ (light / np.linalg.norm(light)).astype(np.float32)
    shading = 1 - rng.uniform(0.1, 0.65) * (1 - (np.abs(lit) if rng.random() < 0.5 else lit.clip(0)))
    albedo = 255 * (surface[..., :3].clip(0) / 255) ** np.float32(rng.lognormal(0, 0.15))
    albedo = albedo * rng.lognormal(rng.normal(0.02, 0.2), 0.06, 3) + rng.uniform(0, 15)
    glint = rng.choice([0, rng.uniform(0, 120)]) * lit.clip(0) ** 30
    radiance = np.where(shown[..., None], albedo * shading[..., None] + glint[..., None], random_colour(rng))
    behind = np.float32(distance + diameter * rng.uniform(0.3, 1))
    incidence = np.where(shown, np.abs(normals[..., 2]), 1)
    depth = sensor.stereo_depth(rng, np.where(shown, raster.depth, behind), incidence, camera)
    masks = sensor.detector_masks(rng, _unhidden(rng, shown).astype(np.uint8), ["other"], 0)
    colour = sensor.photograph(rng, radiance.astype(np.float32))
    return Frame(0.0, colour, depth, camera, Masks(masks.labels)), T_camera_mesh
