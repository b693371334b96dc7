"""The models that cluttered scenes are built from: procedural ones, and a folder of meshes."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from objslam.core.mesh_files import mesh_files, read_mesh
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh, face_normals, vertex_normals
from objslam.geometry.painted import PLAIN
from objslam.lab.simulation import goods
from objslam.lab.simulation.things import make_thing

GOODS = {"bag": goods.bag, "cloth": goods.cloth, "blister": goods.blister_pack, "pen": goods.pen}
VESSELS = ("mug", "cup", "bowl", "bottle", "can")
KINDS = (*VESSELS, "box", "book", "tray", "fruit", "tool", "toy", *GOODS)
SAMPLES, LONGEST = 1500, 0.32
# What a file's name says of it. Those that hold several things would teach that a group is one object.
NAMED = {
    "mug": r"(?<!egg)(?<!egg_)(?<!icecream)(?<!greek_)(mug|cup|cupthea)",
    "bowl": r"bowl(_akita_black|broth|cereal)?",
    "bottle": r"bottle(_._green)?|wine(red|white)|soy|flacon",
    "can": r"soda_can|canned_food|can_open",
}
SEVERAL = re.compile(r"crate_|stack|books|book_set|apples|withfruits|cupsaucer|ingots|triple|complements|com_bath$")


class Model(NamedTuple):
    category: str
    kind: str  # one of KINDS; for a file, "scan" if it is coloured in detail, else "slender" or "file"
    mesh: Mesh  # centred on its bounding box
    size: Array
    normals: Array
    colours: Array  # of the vertices; PLAIN where it has none
    samples: Array  # of the surface, for stacking


class Part(NamedTuple):
    """A model in a scene. Parts of one owner and look are painted alike."""

    model: Model
    scale: Array
    rotation: Array
    position: Array
    owner: str  # "object", which is one of its own, "background", "container", "robot" or "person"
    look: str

    def placed(self, points: Array) -> Array:
        return points @ (self.rotation * self.scale).T + self.position

    def moved(self, rotation: Array, shift: Array) -> "Part":
        return self._replace(rotation=rotation @ self.rotation, position=rotation @ self.position + shift)


def turn_about(axis: int, angle: float) -> Array:
    return Rotation.from_rotvec(angle * np.eye(3)[axis]).as_matrix()


def model_of(mesh: Mesh, category: str = "other", kind: str = "box", colours: Array | None = None) -> Model:
    low, high = mesh.vertices.min(axis=0), mesh.vertices.max(axis=0)
    mesh, rng = Mesh(mesh.vertices - (low + high) / 2, mesh.faces.astype(np.int32)), np.random.default_rng(0)
    areas = np.linalg.norm(face_normals(mesh), axis=1)
    corners = mesh.vertices[mesh.faces[rng.choice(len(areas), SAMPLES, p=areas / areas.sum())]]
    samples = np.einsum("nc,nck->nk", rng.dirichlet(np.ones(3), SAMPLES), corners)
    colours = np.full(mesh.vertices.shape, PLAIN, np.float32) if colours is None else colours
    return Model(category, kind, mesh, np.maximum(high - low, 1e-4), vertex_normals(mesh), colours, samples)


def _cuboid(size: Array) -> Mesh:
    shape = trimesh.creation.box(size)
    return Mesh(np.array(shape.vertices), np.array(shape.faces))


CUBE = model_of(_cuboid(np.ones(3)))
TUBE, DRUM, BALL = (model_of(goods.drum(rounding), kind="can") for rounding in (0.01, 0.09, 0.5))
LIMB = model_of(goods.drum(0.25, 10), kind="can")


def _procedural(rng: Generator, kind: str) -> Model:
    if kind in GOODS:
        return model_of(GOODS[kind](rng), kind=kind)
    category, mesh = make_thing(rng, kind, 6000 if kind in VESSELS else 14_000)
    if kind in ("box", "book") and rng.random() < 0.8:
        mesh = _cuboid(np.ptp(mesh.vertices, axis=0) * [1, 1, rng.choice([1, 1, 0.5 if kind == "book" else 1.5])])
    return model_of(mesh, category, kind)


def _from_file(path: Path) -> Model:
    mesh, colours = read_mesh(path)
    size, name = np.sort(np.ptp(mesh.vertices, axis=0)), path.stem.lower()
    category = next((to for to, words in NAMED.items() if re.search(rf"({words})(_small)?_?\d*$", name)), "other")
    detailed = len(np.unique(colours[:, 1])) > 40
    kind = "scan" if detailed else "slender" if size[0] < 0.03 and size[2] > 5 * size[0] else "file"
    return model_of(Mesh(mesh.vertices * min(1, LONGEST / size[2]), mesh.faces), category, kind, colours)


class Catalogue:
    """Models made once and reused at many sizes. Files are in metres, with z up."""

    def __init__(self, rng: Generator, size: int, folder: Path | None = None) -> None:
        paths = mesh_files(folder) if folder else []
        if folder and not paths:
            raise InputError(f"{folder}: holds no meshes; name a folder of PLY, OBJ, STL, GLB or OFF files")
        self._kinds = defaultdict[str, list[Model]](list)
        for index in range(max(size, len(KINDS))):
            self._kinds[KINDS[index % len(KINDS)]].append(_procedural(rng, KINDS[index % len(KINDS)]))
        for model in (_from_file(path) for path in paths if not SEVERAL.search(path.stem.lower())):
            self._kinds[model.kind if model.category == "other" else model.category].append(model)
        self.totes = [model_of(goods.tote(rng), kind="tote") for _ in range(1 + size // 15)]

    def draw(self, rng: Generator, shares: dict[str, float], count: int) -> list[Model]:
        """Kinds of which there is no model are left out."""
        kinds = [kind for kind in shares if kind in self._kinds]
        weights = np.array([shares[kind] for kind in kinds], float)
        pools = [self._kinds[kinds[index]] for index in rng.choice(len(kinds), count, p=weights / weights.sum())]
        return [pool[rng.integers(len(pool))] for pool in pools]
