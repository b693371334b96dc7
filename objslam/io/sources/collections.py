"""Mesh collections as they are downloaded: ShapeNetCore v1 and v2, ModelNet40, or any folder."""

import hashlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh

from objslam.core.mesh_files import mesh_files, read_parts
from objslam.errors import InputError
from objslam.geometry.transforms import rigid

SYNSETS = {"03797390": "mug", "02880940": "bowl", "02876657": "bottle", "02946921": "can", "03593526": "jar"}
ALIASES = {
    "cup": "mug",
    "cups": "mug",
    "mugs": "mug",
    "bowls": "bowl",
    "bottles": "bottle",
    "cans": "can",
    "boxes": "box",
}
# The axis that a category is measured along (None: its longest side), and that length's range in metres.
USUAL_SIZES = {"mug": (2, 0.08, 0.115), "bowl": (None, 0.12, 0.2), "bottle": (2, 0.16, 0.27), "can": (2, 0.09, 0.15)}
ANY_SIZE, REAL_SIZES, WIDEST = (None, 0.08, 0.2), (0.02, 0.5), 0.3
Z_FROM_Y = rigid(np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]]))


class Entry(NamedTuple):
    path: Path
    category: str
    up: str
    may_be_metric: bool

    def parts(self) -> list[trimesh.Trimesh]:
        """In metres, standing on z = 0 over the origin. One that has no real size gets a usual one, always the same."""
        parts = [each.apply_transform(Z_FROM_Y if self.up == "y" else np.eye(4)) for each in read_parts(self.path)]
        corners = np.vstack([each.bounds for each in parts])
        low, size, scale = corners.min(axis=0), np.ptp(corners, axis=0), 1.0
        if not (self.may_be_metric and REAL_SIZES[0] < size.max() < REAL_SIZES[1]):
            axis, least, most = USUAL_SIZES.get(self.category, ANY_SIZE)
            share = hashlib.sha256("/".join(self.path.parts[-3:]).encode(errors="replace")).digest()[0] / 255
            measured = size.max() if axis is None else max(size[axis], size.max() * most / WIDEST)
            scale = (least + share * (most - least)) / measured
        return [each.apply_translation(-low - size * [0.5, 0.5, 0]).apply_scale(scale) for each in parts]


def _entry(path: Path, root: Path, up: str | None) -> Entry:
    folders = [part.lower() for part in path.absolute().parts[:-1]]
    synset = next((part for part in folders[-3:] if len(part) == 8 and part.isdigit()), None)
    if synset and path.name in ("model.obj", "model_normalized.obj"):
        return Entry(path, SYNSETS.get(synset, synset), up or "y", False)
    if folders[-1] in ("train", "test") and path.suffix.lower() == ".off":
        return Entry(path, ALIASES.get(folders[-2], folders[-2]), up or "z", False)
    name = path.relative_to(root).parts[0].lower() if path.parent != root else folders[-1]
    name = ALIASES.get(name, name)
    if path.parent == root and name not in (*USUAL_SIZES, *ALIASES.values()):
        name = "other"
    return Entry(path, name, up or ("y" if path.suffix.lower() == ".glb" else "z"), True)


@cache
def list_collection(root: Path, up: str | None = None) -> dict[str, list[Entry]]:
    """By category: ShapeNet's synset, ModelNet's class, or the folder that a mesh is in."""
    found: dict[str, list[Entry]] = {}
    for path in mesh_files(root):
        found.setdefault((entry := _entry(path, root, up)).category, []).append(entry)
    if not found:
        raise InputError(f"{root}: holds no meshes; name ShapeNetCore or ModelNet40, unpacked, or a folder of meshes")
    return found


def choose_categories(root: Path, asked: list[str] | None, others: int = 8) -> list[str]:
    """By default the prior's categories. A small collection, or one without them, gives all of its own."""
    present = list(list_collection(root))
    names = [SYNSETS.get(name, ALIASES.get(name, name)) for name in map(str.lower, asked or [])]
    if missing := [name for name in names if name not in present]:
        raise InputError(f"{root}: has no category {missing[0]!r}; it has {', '.join(present)}")
    usual = [name for name in USUAL_SIZES if name in present]
    return names or (usual if usual and len(present) > others else usual + [x for x in present if x not in usual])
