"""Randomised cluttered tables for training a detector: heaps, stacks and rows, among walls and robot parts."""

from typing import NamedTuple

import numpy as np
import trimesh
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh, vertex_normals
from objslam.geometry.rasteriser import merge
from objslam.lab.simulation.prints import SHEET, random_colour
from objslam.lab.simulation.things import make_thing

KINDS = {
    "mug": 11,
    "cup": 4,
    "bowl": 12,
    "bottle": 13,
    "can": 14,
    "box": 22,
    "book": 7,
    "tray": 3,
    "fruit": 4,
    "tool": 5,
    "toy": 5,
}
ARM_PARTS = ("housing", "cap", "link")
CELL, GRID = 0.008, 200
TABLE, BACKGROUND = 0, 1  # the owners of faces that are not objects; objects count from 2
# Columns of a scene's vertex attributes.
TINT, NORMAL, TEXEL, PRINT, GLOSS = slice(0, 3), slice(3, 6), slice(6, 8), 8, 9


class Model(NamedTuple):
    category: str
    kind: str
    mesh: Mesh
    normals: Array
    samples: Array  # of the surface, for stacking


Placed = tuple[Model, Array, Rotation, Array]  # with its scale, rotation and position


class Clutter(NamedTuple):
    mesh: Mesh
    owner: Array  # of each face
    attributes: Array
    categories: list[str]
    centres: Array


def _model(category: str, kind: str, mesh: Mesh) -> Model:
    samples = trimesh.sample.sample_surface(trimesh.Trimesh(*mesh, process=False), 1800, seed=0)[0]
    return Model(category, kind, mesh, vertex_normals(mesh), np.array(samples))


def _faceted(shape: trimesh.Trimesh) -> Model:
    """With vertices of its own for each face, so that edges stay sharp."""
    vertices = np.array(shape.triangles).reshape(-1, 3)
    return _model("other", "box", Mesh(vertices, np.arange(len(vertices), dtype=np.int32).reshape(-1, 3)))


class Catalogue:
    """Meshes made once and reused at many sizes."""

    def __init__(self, rng: Generator, size: int) -> None:
        kinds = rng.choice(list(KINDS), size, p=np.array(list(KINDS.values())) / sum(KINDS.values()))
        self.cube, self.tube = _faceted(trimesh.creation.box()), _faceted(trimesh.creation.cylinder(0.5, 1, 24))
        outline = [(0, -0.5), (0.4, -0.5), (0.47, -0.48), (0.5, -0.42), (0.5, 0.42), (0.47, 0.48), (0.4, 0.5), (0, 0.5)]
        drum = trimesh.creation.revolve(outline, sections=20)
        rounded = _model("other", "housing", Mesh(np.array(drum.vertices), np.array(drum.faces, np.int32)))
        self.housing, self.cap, self.link = (rounded._replace(kind=kind) for kind in ARM_PARTS)
        self.models = [self._make(rng, str(kind)) for kind in kinds]
        self.boxes = [model for model in self.models if model.kind in ("box", "book")]

    def _make(self, rng: Generator, kind: str) -> Model:
        category, mesh = make_thing(rng, kind, 9000 if kind in ("mug", "cup", "bowl", "bottle", "can") else 14_000)
        if kind in ("box", "book") and rng.random() < 0.8:
            return _faceted(trimesh.creation.box(np.ptp(mesh.vertices, axis=0)))._replace(kind=kind)
        return _model(category, kind, mesh)


def _paint(rng: Generator, vertices: Array, normals: Array, printed: float, sheets: tuple[int, ...]) -> Array:
    """Attributes for one part. Its texture is projected from a slant, so that every face gets some."""
    attributes = np.zeros((len(vertices), 10), np.float32)
    across = Rotation.from_rotvec(rng.normal(0, 0.2, 3) + np.array([0.85, 0.6, 0])).as_matrix()[:, :2]
    texels = (vertices - vertices.mean(axis=0)) @ across * rng.uniform(400, 1500)
    texels *= min(1, 0.23 * SHEET / np.abs(texels).max())
    corner = np.array([0, SHEET * rng.choice(sheets)]) + SHEET * (0.25 + 0.5 * rng.integers(2, size=2))
    room = 0.245 * SHEET - np.abs(texels).max()
    attributes[:, TEXEL] = texels + corner + rng.uniform(-room, room, 2)
    attributes[:, TINT], attributes[:, PRINT], attributes[:, GLOSS] = random_colour(rng), printed, rng.random() ** 2
    if rng.random() < 0.35:  # a lid, a cap or an inside in another colour
        top = vertices[:, 2] > vertices[:, 2].max() - rng.uniform(0.005, 0.03)
        inside = (normals[:, :2] * (vertices[:, :2] - vertices[:, :2].mean(axis=0))).sum(axis=1) < -0.005
        part = normals[:, 2] > 0.9 if len(vertices) < 50 else inside if inside.mean() > 0.25 else top
        attributes[part, TINT], attributes[part, PRINT] = random_colour(rng), printed * rng.random()
    return attributes


def _stance(rng: Generator, model: Model, tidy: bool) -> Rotation:
    draw = rng.random()
    if model.kind == "box":
        return Rotation.from_euler("xy", [(0, 0), (90, 0), (0, 90)][rng.integers(3)], degrees=True)
    if model.kind in ("fruit", "toy"):
        return Rotation.random(rng=rng)
    if draw < (0.03 if tidy else 0.22) and model.kind not in ("tray", "tool"):
        return Rotation.from_euler("zx", [rng.uniform(0, 6.3) * (model.category != "other"), np.pi / 2])
    return Rotation.from_euler("x", np.pi * (not tidy and draw > 0.85))


class _Pile:
    """Drops things onto a height map."""

    def __init__(self) -> None:
        self.heights = np.zeros((GRID, GRID))

    def cells(self, points: Array) -> tuple[Array, Array]:
        x, y = (points[:, :2] / CELL + GRID / 2).astype(int).clip(0, GRID - 1).T
        return x, y

    def lean(self, points: Array) -> Rotation:
        """The tilt at which something would lie on what is under it."""
        under = self.heights[self.cells(points)]
        xy = points[:, :2] - points[:, :2].mean(axis=0)
        slope = np.linalg.solve(xy.T @ xy + 1e-6 * np.eye(2), xy.T @ under).clip(-0.8, 0.8)
        return Rotation.from_rotvec([np.arctan(slope[1]), -np.arctan(slope[0]), 0])

    def drop(self, points: Array) -> float:
        return float(np.percentile(self.heights[self.cells(points)] - points[:, 2], 99.5))

    def add(self, points: Array) -> None:
        np.maximum.at(self.heights, self.cells(points), points[:, 2])


def _objects(rng: Generator, catalogue: Catalogue) -> list[Placed]:
    style = rng.choice(["apart", "touching", "heap"], p=[0.3, 0.25, 0.45])
    count, boxy = (
        int(rng.choice([rng.integers(1, 5), rng.integers(3, 11), rng.integers(7, 17)], p=[0.2, 0.4, 0.4])),
        rng.random() < 0.25,
    )
    pile, placed, yaw, spot = _Pile(), [], 0.0, np.zeros(3)
    pool = [catalogue.boxes if boxy and rng.random() < 0.7 else catalogue.models for _ in range(count)]
    models = [models[rng.integers(len(models))] for models in pool]
    models = [models[max(i - 1, 0)] if rng.random() < 0.06 else model for i, model in enumerate(models)]
    spread = np.sqrt(count) * (0.04 if style == "heap" else 0.07)
    for model in sorted(models, key=lambda m: -np.ptp(m.samples[:, :2], axis=0).prod() * rng.uniform(0.3, 1)):
        scale = rng.uniform(0.9, 1.3) * np.array([1, 1, rng.uniform(0.85, 1.15)])
        scale *= rng.choice([1, 1.7], p=[0.88, 0.12]) if model.kind in ("can", "cup") else 1
        yaw = yaw + rng.normal(0, 0.08) if rng.random() < 0.3 else rng.uniform(0, 6.3)
        turn = Rotation.from_euler("z", yaw) * _stance(rng, model, style == "apart")
        points, stacked = turn.apply(model.samples * scale), style != "apart" and rng.random() < 0.22
        middle = np.append(points[:, :2].mean(axis=0), 0)
        spot = spot + rng.normal(0, 0.015, 3) if stacked else rng.normal(0, spread, 3).clip(-0.4, 0.4)
        spot[2], heading = 0, rng.uniform(0, 6.3)
        if not stacked and (style != "heap" or rng.random() < 0.3):
            spot *= 0.3 if style == "touching" else 1
            for _ in range(50):  # slide outwards until clear of the others
                if not pile.heights[pile.cells(points[::4] - middle + spot)].any():
                    break
                spot += (0.01 if style == "touching" else 0.03) * np.array([np.cos(heading), np.sin(heading), 0])
        elif not stacked and rng.random() < 0.75:
            turn = pile.lean(points - middle + spot) * turn
            points = turn.apply(model.samples * scale)
        position = spot - middle + [0, 0, pile.drop(points - middle + spot)]
        if (points + position)[:, 2].min() < 0.3:
            pile.add(points + position)
            placed.append((model, scale, turn, position))
    return placed


def _surroundings(rng: Generator, catalogue: Catalogue, low: Array, high: Array) -> list[Placed]:
    """The table around the objects, then a floor, walls and furniture."""
    level, cube, tube = Rotation.identity(), catalogue.cube, catalogue.tube
    low, high = low - 0.9 * rng.random(2) ** 2 - 0.01, high + 0.9 * rng.random(2) ** 2 + 0.01
    middle, size, floor = (low + high) / 2, high - low, -rng.uniform(0.25, 0.9)
    parts = [
        (cube, np.append(size, 0.03), level, np.append(middle, -0.015)),
        (cube, np.array([9, 9, 0.1]), level, np.array([0, 0, floor])),
    ]
    for side in np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]):
        if rng.random() < 0.45:
            position = middle + side * (size / 2 + 0.05 + rng.choice([0, rng.uniform(0, 2)]))
            parts.append((cube, np.array([*np.where(side, 0.1, 8), 4]), level, np.append(position, 0.5)))
    for _ in range(rng.integers(0, 22)):
        extent, heading = np.exp(rng.uniform(np.log(0.04), np.log(1.0), 3)), rng.uniform(0, 6.3)
        outwards = np.array([np.cos(heading), np.sin(heading)])
        position = middle + outwards * (np.linalg.norm(size) / 2 + extent[:2].max() / 2 + rng.uniform(0.05, 1.5))
        z = floor + extent[2] / 2 + rng.choice([0, rng.uniform(0, 1)])
        parts.append(
            (
                [cube, tube][rng.integers(2)],
                extent,
                Rotation.from_euler("z", heading * rng.integers(2)),
                np.append(position, z),
            )
        )
    return parts


def _arm(rng: Generator, catalogue: Catalogue, base: Array) -> list[Placed]:
    """A robot on the table: a flange, then links joined by pairs of drums, some of them capped."""
    width, heading, up = rng.uniform(0.085, 0.15), rng.uniform(0, 6.3), np.array([0.0, 0.0, 1.0])
    ahead, side = np.array([np.cos(heading), np.sin(heading), 0]), np.array([-np.sin(heading), np.cos(heading), 0])
    parts, offset = list[Placed](), rng.random() < 0.7

    def drum(model: Model, start: Array, direction: Array, length: float, diameter: float) -> Array:
        turn = Rotation.align_vectors(direction, up)[0]
        parts.append((model, np.array([diameter, diameter, length]), turn, start + direction * length / 2))
        return start + direction * length

    def housing(centre: Array, direction: Array, reach: float) -> None:
        end = drum(catalogue.housing, centre - direction * reach, direction, reach + 0.55 * width, width)
        if rng.random() < 0.8:
            drum(catalogue.cap, end - direction * 0.015, direction, rng.uniform(0.025, 0.045), 0.97 * width)

    drum(catalogue.link, base, up, rng.uniform(0.008, 0.03), width * rng.uniform(1.15, 1.5))
    joint, pitch = base + up * rng.uniform(0.08, 0.2), rng.uniform(-0.6, 1.1)
    housing(joint, up, joint[2])
    for length in rng.uniform(0.35, 0.5, 2):
        joint, side = joint + side * 1.1 * width * offset, -side
        housing(joint, -side, 0.5 * width * (1 + offset))
        direction = np.cos(pitch) * up + np.sin(pitch) * ahead
        drum(catalogue.housing, joint, direction, 0.9 * width, 0.95 * width)
        joint = drum(catalogue.link, joint, direction, length, width * rng.uniform(0.65, 0.9))
        housing(joint, -side, 0.5 * width)
        pitch, width = min(pitch + rng.uniform(0.3, 1.4), 1.8), width * rng.uniform(0.75, 1)
    return parts


def make_clutter(rng: Generator, catalogue: Catalogue) -> Clutter:
    objects = _objects(rng, catalogue)
    extents = np.vstack([turn.apply(model.samples[::20] * scale) + at for model, scale, turn, at in objects])[:, :2]
    low, high, interest = extents.min(axis=0), extents.max(axis=0), []
    if rng.random() < 0.4:
        heading = rng.uniform(0, 6.3)
        outwards = np.array([np.cos(heading), np.sin(heading)])
        reach = ((extents - (low + high) / 2) @ outwards).max() + rng.uniform(0.12, 0.3)
        base = np.append((low + high) / 2 + reach * outwards, 0)
        low, high, interest = (
            np.minimum(low, base[:2] - 0.1),
            np.maximum(high, base[:2] + 0.1),
            [np.append(base[:2], 0.08)],
        )
    surroundings = _surroundings(rng, catalogue, low, high) + (_arm(rng, catalogue, base) if interest else [])
    livery = {
        kind: random_colour(rng) if rng.random() < 0.35 else np.full(3, rng.uniform(30, 240)) for kind in ARM_PARTS
    }
    meshes, attributes = [], []
    for index, (model, scale, turn, position) in enumerate(surroundings + objects):
        vertices, is_object = model.mesh.vertices * scale, index >= len(surroundings)
        packaged = model.kind in ("box", "book", "can", "bottle") and (is_object or index > 1)
        printed = rng.uniform(0.5, 1) if rng.random() < (0.78 if packaged else 0.3 if is_object else 0.65) else 0.03
        sheets = (0, 1) if is_object or rng.random() < 0.12 else (2,)
        attributes.append(_paint(rng, vertices, model.normals, printed * (1 if is_object else 0.7), sheets))
        if model.kind in livery:
            attributes[-1][:, TINT], attributes[-1][:, PRINT] = livery[model.kind], rng.random() ** 6
        attributes[-1][:, NORMAL] = model.normals @ turn.as_matrix().T
        meshes.append(Mesh(vertices @ turn.as_matrix().T + position, model.mesh.faces))
    mesh, part = merge(meshes)
    owner = np.where(part == 0, TABLE, np.maximum(part - len(surroundings) + 2, BACKGROUND))
    centres = np.array(
        [each.vertices.mean(axis=0) for each in meshes[len(surroundings) :]] + interest * (1 + len(objects) // 3)
    )
    return Clutter(mesh, owner, np.vstack(attributes), [model.category for model, *_ in objects], centres)
