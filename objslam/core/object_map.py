"""The map that users get, and its files."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from objslam.core import suggestions
from objslam.core.map_object import MapObject
from objslam.core.ply import read_ply, write_ply
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.correction import Correction
from objslam.geometry.field import grid_field, swept_field
from objslam.geometry.planes import transform_plane
from objslam.geometry.threads import on_both_cores

FORMAT_VERSION = 1
_PLAIN = ("id", "category", "handle", "symmetry", "stance", "views", "presses", "misfit")
_ARRAYS = ("T_world_object", "code", "scale", "floor", "symmetries")
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, SafetensorError)
Loaded = TypeVar("Loaded")


@dataclass(frozen=True, eq=False)
class ObjectMap:
    objects: tuple[MapObject, ...]
    support_plane: Array | None  # (a, b, c, d): a x + b y + c z + d is the height above it

    def moved(self, T_new_world: Array) -> "ObjectMap":
        """The same map in another frame."""
        objects = tuple(replace(each, T_world_object=T_new_world @ each.T_world_object) for each in self.objects)
        plane = None if self.support_plane is None else transform_plane(T_new_world, self.support_plane)
        return ObjectMap(objects, plane)

    def distance(self, points: Array) -> Array:
        """The signed distance of (n, 3) points to the nearest object, negative inside."""
        count = len(np.reshape(points, (-1, 3)))
        return np.min([np.full(count, np.inf), *(each.distance(points) for each in self.objects)], axis=0)

    def suggest_touches(self, count: int = 1, object_id: int | None = None) -> list[suggestions.Touch]:
        """The presses that would take away the most uncertainty, best first."""
        return suggestions.next_touches(self.objects, self._plane(), count, object_id)

    def suggest_view(self, distance: float = 0.5) -> Array | None:
        """`T_world_camera` of the view that would take away the most uncertainty; None for an empty map."""
        return suggestions.next_view(self.objects, self._plane(), distance) if self.objects else None

    def _plane(self) -> Array:
        return np.array([0.0, 0.0, 1.0, 1e3]) if self.support_plane is None else self.support_plane

    def save(self, folder: Path | str) -> None:
        """Write map.json and objects/."""
        folder = Path(folder)
        (folder / "objects").mkdir(parents=True, exist_ok=True)
        document = {
            "format_version": FORMAT_VERSION,
            "support_plane": None if self.support_plane is None else self.support_plane.tolist(),
            "objects": on_both_cores(lambda each: _save_object(folder, each), self.objects),
        }
        (folder / "map.json").write_text(json.dumps(document, indent=1))

    @classmethod
    def load(cls, folder: Path | str) -> "ObjectMap":
        """Read a run folder, even one that is being written. It needs neither the recording nor the shape prior."""
        return read_consistently(Path(folder), lambda document: cls.from_document(Path(folder), document))

    @classmethod
    def from_document(cls, folder: Path, document: dict[str, Any]) -> "ObjectMap":
        plane, objects = document["support_plane"], tuple(_load_object(folder, each) for each in document["objects"])
        return cls(objects, None if plane is None else np.array(plane, float))


def read_consistently(folder: Path, read: Callable[[dict[str, Any]], Loaded]) -> Loaded:
    """Read what map.json refers to. A writer changes map.json before any such file, so then the reading starts over."""
    path = folder / "map.json"
    try:
        while True:
            document = json.loads(text := path.read_bytes())
            if document["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path}: format {document['format_version']} is newer than this objslam; upgrade it")
            try:
                loaded = read(document)
            except (*_UNREADABLE, InputError):
                if path.read_bytes() == text:
                    raise
            else:
                if path.read_bytes() == text or "checkpoint" in document:  # a checkpoint's files never change
                    return loaded
    except _UNREADABLE as error:
        raise InputError(f"{path}: not a whole map ({error!r}); name a folder that objslam wrote") from error


def _save_object(folder: Path, item: MapObject) -> dict[str, Any]:
    files = {"mesh": f"objects/{item.id}.ply", "field": f"objects/{item.id}.safetensors"}
    write_ply(folder / files["mesh"], item.surface)
    field = item.field
    tensors = {"profile": field.profile, "handle": field.handle, "solid": field.solid, "stretch": field.stretch}
    if field.grid.size:
        tensors = {"grid": field.grid, "bounds": field.bounds}
    if item.correction is not None:
        tensors |= {"correction": item.correction.grid, "correction_bounds": item.correction.bounds}
    save_file({name: np.ascontiguousarray(value) for name, value in tensors.items()}, folder / files["field"])
    arrays = {name: getattr(item, name).tolist() for name in _ARRAYS if getattr(item, name) is not None}
    if item.model is not None:
        arrays["model"] = item.model
    if item.earlier_views:
        arrays["earlier_views"] = {index: T.tolist() for index, T in item.earlier_views.items()}
    return {name: getattr(item, name) for name in _PLAIN} | arrays | files


def inside(folder: Path, relative: str) -> Path:
    path = (folder / relative).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise InputError(f"{folder / 'map.json'}: {relative!r} leads outside the map's folder; move the file into it")
    return path


def _load_object(folder: Path, entry: dict[str, Any]) -> MapObject:
    tensors = load_file(inside(folder, entry["field"]))
    if "grid" in tensors:
        field = grid_field(tensors["grid"], tensors["bounds"])
    else:
        field = swept_field(tensors["profile"], tensors["handle"], tensors["solid"].item(), tensors["stretch"].item())
    correction = Correction(tensors["correction"], tensors["correction_bounds"]) if "correction" in tensors else None
    values: dict[str, Any] = {name: entry[name] for name in _PLAIN} | {"model": entry.get("model")}
    values |= {name: np.array(entry[name]) for name in _ARRAYS if name in entry}
    values["earlier_views"] = {int(index): np.array(T) for index, T in entry.get("earlier_views", {}).items()}
    return MapObject(
        field=field, correction=correction, stored_surface=read_ply(inside(folder, entry["mesh"])), **values
    )
