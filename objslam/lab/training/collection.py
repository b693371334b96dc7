"""The shapes of a mesh collection, for training the prior."""

import logging
from pathlib import Path

import numpy as np
from rich.progress import track

from objslam.core.mesh_files import painted_of
from objslam.errors import InputError
from objslam.geometry.field import nearest
from objslam.io.sources.collections import choose_categories, list_collection
from objslam.lab.simulation.crockery import GENERATORS
from objslam.lab.training.measuring import Measured
from objslam.shapes.outline import Shape

MOST, FEWEST = 400, 3  # meshes of a category
MAX_MISFIT = 0.03  # the mean distance of a mesh from its swept shape, in its height or width
log = logging.getLogger("objslam")


def collection_shapes(root: Path, asked: list[str] | None, up: str | None) -> dict[str, list[Shape]]:
    """A new category is solid or hollow, and has a handle or none, as most of its meshes are."""
    found = {}
    for name in [each for each in choose_categories(root, asked) if each != "other" or asked]:
        if name == "other":
            raise InputError(f"{root}: 'other' is no category; put the meshes in a folder named after theirs")
        entries, measured = list_collection(root, up)[name][:MOST], []
        for entry in track(entries, f"Measuring {name}", transient=True):
            try:
                measured.append(Measured(painted_of(entry.parts())))
            except InputError as error:
                log.warning("Skipped %s", error)
        solid = 2 * sum(each.hollow for each in measured) < len(measured)
        with_handle = not solid and 2 * sum(each.has_handle for each in measured) > len(measured)
        if name in GENERATORS:
            example = GENERATORS[name](np.random.default_rng(0), 1).field
            solid, with_handle = example.solid, bool(example.handle.size)
        found[name] = [
            shape
            for each in measured
            if (shape := each.shape(solid, with_handle))
            and np.abs(nearest(shape.field, each.points[::10]).distance).mean() < MAX_MISFIT * shape.scale.max()
        ]
        log.info("%s: %d of %d meshes have a shape that the prior can hold.", name, len(found[name]), len(entries))
        if name not in GENERATORS and len(found[name]) < FEWEST:
            raise InputError(
                f"{root}: {name} needs {FEWEST} meshes that stand upright about one axis; check --up, or leave it out"
                " by naming the others with --category"
            )
    if not any(found.values()):
        raise InputError(f"{root}: no mesh is of use; put them in folders named after their categories, and check --up")
    return {name: shapes for name, shapes in found.items() if shapes}
