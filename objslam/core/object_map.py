"""The map that users get, and its files."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
from pydantic import BaseModel, Field, StrictInt, ValidationError
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from objslam.core import suggestions
from objslam.core.background import Background
from objslam.core.clearance import Clearance
from objslam.core.files import replace_bytes
from objslam.core.map_object import Handle, MapObject, Stance, Symmetry
from objslam.core.motion import Motion
from objslam.core.ply import read_ply, write_ply
from objslam.core.relations import HIDDEN_CONTACT, OVERHANG, support_under, with_loads, with_rests
from objslam.core.support import Support
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.correction import Correction
from objslam.geometry.field import grid_field, swept_field
from objslam.geometry.planes import heights
from objslam.geometry.threads import on_both_cores

FORMAT_VERSION = 2
BACKGROUND_FILE, MAX_BYTES = "background.safetensors", 100_000_000
MAX_COORDINATE = 1e5  # metres, within which tiles can be numbered
_ARRAYS = ("T_world_object", "code", "scale", "floor", "symmetries")
_UNREADABLE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, SafetensorError)


class _Described(BaseModel):
    """The plain keys of an object in map.json. Those with defaults came after format version 1, or are optional."""

    id: StrictInt = Field(gt=0)
    category: str
    handle: Handle
    symmetry: Symmetry
    stance: Stance
    views: int
    presses: int
    misfit: float
    model: str | None = None
    label: str | None = None
    colour: tuple[int, int, int] | None = None
    motion: Motion = "at rest"
    rests_on: tuple[int, ...] = ()
    carries: tuple[int, ...] = ()
    support: int | None = None


@dataclass(frozen=True, eq=False)
class ObjectMap:
    objects: tuple[MapObject, ...]
    supports: tuple[Support, ...] = ()  # the one that most things stand on first
    background: Background = field(default_factory=Background)

    @property
    def support_plane(self) -> Array | None:
        """Of the first support."""
        return self.supports[0].plane if self.supports else None

    def moved(self, T_new_world: Array) -> "ObjectMap":
        """The same map in another frame."""
        objects = tuple(replace(each, T_world_object=T_new_world @ each.T_world_object) for each in self.objects)
        supports = tuple(each.moved(T_new_world) for each in self.supports)
        return ObjectMap(objects, supports, self.background.moved(T_new_world))

    def plane_under(self, item: MapObject) -> Array | None:
        """The plane of the support that is below an object, whether or not it rests on that."""
        index = support_under(item.skin[0], self.supports, HIDDEN_CONTACT / 2) if item.support is None else item.support
        return None if index is None else self.supports[index].plane

    @cached_property
    def lowest_plane(self) -> Array | None:
        """Of the lowest support that is under an object, which nothing needs to go below; else the first's."""
        planes = [plane for item in self.objects if (plane := self.plane_under(item)) is not None]
        middle = np.mean([item.T_world_object[:3, 3] for item in self.objects] or [np.zeros(3)], axis=0)
        return max(planes, key=lambda plane: heights(plane, middle), default=self.support_plane)

    def distance(self, points: Array) -> Array:
        """The signed distance of (n, 3) points to the nearest object, negative inside."""
        count = len(np.reshape(points, (-1, 3)))
        return np.min([np.full(count, np.inf), *(each.distance(points) for each in self.objects)], axis=0)

    @overload
    def clearance(
        self, points: Array, without: Iterable[int] = (), unknown: bool = True, *, gradients: Literal[False] = False
    ) -> Array: ...

    @overload
    def clearance(
        self, points: Array, without: Iterable[int] = (), unknown: bool = True, *, gradients: Literal[True]
    ) -> tuple[Array, Array]: ...

    def clearance(
        self, points: Array, without: Iterable[int] = (), unknown: bool = True, *, gradients: bool = False
    ) -> Array | tuple[Array, Array]:
        """The signed distance of (n, 3) points to objects, the background and `unknown` space, up to 15 cm.

        `without` are the ids of objects to leave out. With `gradients`, the unit directions away come second.
        """
        points, ids = np.asarray(points, float), frozenset(without)
        if points.ndim not in (1, 2) or points.shape[-1] != 3 or not (np.abs(points) < MAX_COORDINATE).all():
            raise InputError("the points are not rows of finite x, y and z; give an (n, 3) array in metres")
        if strangers := ids - {item.id for item in self.objects}:
            raise InputError(f"object {min(strangers)} is not in the map; leave out only those that are")
        if (ids, unknown) not in self._clearances:
            left_out = [(item, self.plane_under(item)) for item in self.objects if item.id in ids]
            kept = [item for item in self.objects if item.id not in ids]
            self._clearances[ids, unknown] = Clearance(self.background, kept, left_out, unknown)
        distances, ways = self._clearances[ids, unknown](points.reshape(-1, 3), gradients)
        return (distances, ways) if gradients else distances

    @cached_property
    def _clearances(self) -> dict[tuple[frozenset[int], bool], Clearance]:
        return {}

    def find(self, text: str, model: Path | None = None) -> list[MapObject]:
        """The objects that some words fit, the best first. `model` is a folder to read SigLIP from."""
        from objslam.perception.names import shared_namer

        return [match.item for match in shared_namer(model).find(self.objects, text)]

    def suggest_touches(self, count: int = 1, object_id: int | None = None) -> list[suggestions.Touch]:
        """The presses that would take away the most uncertainty, best first."""
        return suggestions.next_touches(self.objects, self._plane(), count, object_id)

    def suggest_view(self, distance: float = 0.5) -> Array | None:
        """`T_world_camera` of the view that would take away the most uncertainty; None for an empty map."""
        return suggestions.next_view(self.objects, self._plane(), distance) if self.objects else None

    def _plane(self) -> Array:
        return np.array([0.0, 0.0, 1.0, 1e3]) if self.lowest_plane is None else self.lowest_plane

    def save(self, folder: Path | str) -> None:
        """Write map.json, objects/ and the background."""
        folder = Path(folder)
        (folder / "objects").mkdir(parents=True, exist_ok=True)
        document = {
            "format_version": FORMAT_VERSION,
            "support_plane": None if self.support_plane is None else self.support_plane.tolist(),
            "supports": [{"plane": plane.tolist(), "outline": outline.tolist()} for plane, outline in self.supports],
            "background": BACKGROUND_FILE,
            "objects": on_both_cores(lambda each: _save_object(folder, each), self.objects),
        }
        _save_tensors(self.background.tensors(), folder / BACKGROUND_FILE)
        replace_bytes(folder / "map.json", json.dumps(document, indent=1).encode())

    @classmethod
    def load(cls, folder: Path | str) -> "ObjectMap":
        """Read a run folder, even one that is being written. It needs neither the recording nor the shape prior."""
        return read_consistently(Path(folder), lambda document: cls.from_document(Path(folder), document))

    @classmethod
    def from_document(cls, folder: Path, document: dict[str, Any]) -> "ObjectMap":
        objects = tuple(_load_object(folder, each) for each in document["objects"])
        if len({item.id for item in objects}) < len(objects):
            raise ValueError("two objects have one id")
        if document["format_version"] == 1:
            return _from_version_1(objects, document["support_plane"])
        supports = tuple(
            Support(np.array(each["plane"], float).reshape(4), np.array(each["outline"], float).reshape(-1, 3))
            for each in document["supports"]
        )
        if any(item.support not in (None, *range(len(supports))) for item in objects):
            raise ValueError("an object's support is not listed")
        return cls(objects, supports, Background.of_tensors(load_file(inside(folder, document["background"]))))


def _from_version_1(objects: tuple[MapObject, ...], support_plane: list[float] | None) -> ObjectMap:
    """It has one plane without an outline, no relations, and no background, which leaves all space unknown."""
    if support_plane is None:
        return ObjectMap(objects)
    plane = np.array(support_plane, float).reshape(4)
    middles = np.array([item.T_world_object[:3, 3] for item in objects] or [np.zeros(3)])
    supports = (
        Support.around(plane, (middles[:, None] + OVERHANG * np.vstack([np.eye(3), -np.eye(3)])).reshape(-1, 3)),
    )
    return ObjectMap(with_loads([with_rests(x, objects, supports, Background(), plane[:3]) for x in objects]), supports)


def read_consistently[Loaded](folder: Path, read: Callable[[dict[str, Any]], Loaded]) -> Loaded:
    """Read what map.json refers to. A writer changes map.json before any such file, so then the reading starts over."""
    path = folder / "map.json"
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is over {MAX_BYTES // 10**6} MB; name a folder that objslam wrote")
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
    except ValidationError as error:
        problem = error.errors()[0]
        key = "".join(map(str, problem["loc"][:1])) or "entry"
        raise InputError(f"{path}: an object's {key} is wrong ({problem['msg']}); restore it") from error
    except _UNREADABLE as error:
        raise InputError(f"{path}: not a whole map ({error!r}); name a folder that objslam wrote") from error


def _save_tensors(tensors: dict[str, Any], path: Path) -> None:
    replace_bytes(path, save({name: np.ascontiguousarray(value) for name, value in tensors.items()}))


def _save_object(folder: Path, item: MapObject) -> dict[str, Any]:
    files = {"mesh": f"objects/{item.id}.ply", "field": f"objects/{item.id}.safetensors"}
    write_ply(folder / files["mesh"], item.surface)
    base = item.field
    tensors = {"profile": base.profile, "handle": base.handle, "solid": base.solid, "stretch": base.stretch}
    if base.grid.size:
        tensors = {"grid": base.grid, "bounds": base.bounds}
    if item.correction is not None:
        tensors |= {"correction": item.correction.grid, "correction_bounds": item.correction.bounds}
    if item.cut is not None:
        tensors |= {"cut": item.cut.grid, "cut_bounds": item.cut.bounds}
    tensors |= {f"portrait_{number}": picture for number, picture in enumerate(item.portraits)}
    _save_tensors(tensors, folder / files["field"])
    arrays = {name: getattr(item, name).tolist() for name in _ARRAYS if getattr(item, name) is not None}
    if item.earlier_views:
        arrays["earlier_views"] = {index: T.tolist() for index, T in item.earlier_views.items()}
    return _Described.model_validate(item, from_attributes=True).model_dump(exclude_none=True) | arrays | files


def inside(folder: Path, relative: str) -> Path:
    path = (folder / relative).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise InputError(f"{folder / 'map.json'}: {relative!r} leads outside the map's folder; move the file into it")
    return path


def _load_object(folder: Path, entry: dict[str, Any]) -> MapObject:
    tensors = load_file(inside(folder, entry["field"]))
    if "grid" in tensors:
        base = grid_field(tensors["grid"], tensors["bounds"])
    else:
        base = swept_field(tensors["profile"], tensors["handle"], tensors["solid"].item(), tensors["stretch"].item())
    correction = Correction(tensors["correction"], tensors["correction_bounds"]) if "correction" in tensors else None
    values = _Described.model_validate(entry).model_dump()
    values |= {name: np.array(entry[name], float) for name in _ARRAYS if name in entry}
    values["T_world_object"] = values["T_world_object"].reshape(4, 4)
    values["cut"] = grid_field(tensors["cut"], tensors["cut_bounds"]) if "cut" in tensors else None
    values["portraits"] = tuple(tensors[name] for name in sorted(tensors) if name.startswith("portrait_"))
    values["earlier_views"] = {int(index): np.array(T) for index, T in entry.get("earlier_views", {}).items()}
    return MapObject(
        field=base, correction=correction, stored_surface=read_ply(inside(folder, entry["mesh"])), **values
    )
