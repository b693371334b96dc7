"""Objects of a size that a hand can turn."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import trimesh

from objslam.core.mesh_files import read_mesh
from objslam.geometry.meshing import Mesh
from objslam.geometry.painted import Painted, simplified
from objslam.lab.simulation.things import OTHER_KINDS, make_thing

THINNEST = 0.4  # over its length: fingers only push a flatter thing about
PLUMP = 0.22  # the usual volume of a hull, in cubes of its length; a slighter thing is made longer
LENGTHS = 0.85, 1.3  # in the hand's usual object


def handy(painted: Painted, length: float, detail: float = 1 / 25) -> Painted:
    """Scaled to about that length and stretched if it is thin, with the middle of its hull at the origin."""
    vertices = painted.mesh.vertices
    sides = np.ptp(vertices, axis=0).clip(1e-9)
    vertices = vertices * length * np.maximum(1 / sides.max(), THINNEST / sides)
    light = simplified(Painted(Mesh(vertices, painted.mesh.faces), painted.colours), detail * length)
    hull = trimesh.convex.convex_hull(light.mesh.vertices, "QJ")
    growth = np.clip(length * (PLUMP / hull.volume) ** (1 / 3), 0.85, 1.25)
    return light._replace(mesh=light.mesh._replace(vertices=growth * (light.mesh.vertices - hull.center_mass)))


def things(files: list[Path], size: float, rng: np.random.Generator) -> Iterator[Mesh]:
    """Without end. A quarter are procedural, and all are if there are no files."""
    while True:
        if files and rng.random() < 0.75:
            painted = read_mesh(files[rng.integers(len(files))])
        else:
            mesh = make_thing(rng, str(rng.choice(OTHER_KINDS)), 12_000).mesh
            painted = Painted(mesh, mesh.vertices)
        if np.ptp(painted.mesh.vertices, axis=0).min() > 1e-5:
            yield handy(painted, size * rng.uniform(*LENGTHS)).mesh
