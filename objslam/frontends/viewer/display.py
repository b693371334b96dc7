"""What the page is told about a run, and what it can ask for."""

import threading
import time
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from objslam.core.frame import Frame
from objslam.core.map_object import MapObject
from objslam.core.surface import Surface
from objslam.core.tools import Tool
from objslam.errors import InputError
from objslam.frontends.finding import find
from objslam.frontends.viewer import shapes
from objslam.frontends.viewer.server import Board, Server
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.transforms import apply
from objslam.io import descriptions, pictures
from objslam.io.grasps import glyph
from objslam.io.saved_run import Run
from objslam.planning.grasps import Grasp, Grasps
from objslam.runtime.display import Save, Standing

BACKGROUND_EVERY = 2.0  # seconds, while a run goes on
TRAIL = 100  # poses
STALE_GRASPS = 0.01  # how far an object may move from where they were planned


def _columns(T: Array) -> list[float]:
    return list(T.T.ravel().round(6).tolist())


def _masks_picture(frame: Frame) -> bytes:
    assert frame.masks
    return pictures.jpeg(pictures.overlay(frame.colour, frame.masks.named_only()))


def _glyph_pack(grasp: Grasp, gripper: Tool) -> bytes:
    return shapes.grasp_pack(glyph(grasp, gripper))


def _home(run: Run) -> dict[str, Any]:
    """The level frame, the points in it that the window should hold, and the side from which the camera looked."""
    T_level_world, eyes = pictures.level_frame(run), run.poses[:: len(run.poses) // 50 + 1, :3, 3]
    scene = [np.array(list(product(*item.box.T))) for item in run.map.objects]
    if not scene and len(points := run.map.background.points):
        scene = [points[:: len(points) // 200 + 1]]
    points, (x, y, _) = (
        apply(T_level_world, np.vstack([eyes, *scene])),
        (T_level_world @ run.poses[0])[:3, 1:3] @ [1, -1],
    )
    return {
        "level": _columns(T_level_world),
        "points": points.round(3).tolist(),
        "azimuth": round(np.arctan2(y, x) + 0.3, 2),
    }


class Viewer:
    """It keeps what it last showed, so that a page can ask about it."""

    def __init__(self, host: str, port: int, save: Save | None = None) -> None:
        self._board, self._lock = Board(), threading.RLock()
        self._run: Run | None = None
        self._meshes: dict[int, tuple[Surface, str]] = {}
        self._grasps: dict[int, tuple[Array, dict[str, Any]]] = {}  # with the object's pose at the time
        self._cameras: dict[str, dict[str, Any]] = {}
        self._trails: dict[int, list[Array]] = {}
        self._pictures: dict[str, str] = {}
        self._sources: dict[str, object] = {}  # what each slot's blob was made from
        self._background_at = -np.inf
        self._board.post(colourings=shapes.COLOURINGS, keys=shapes.KEYS, canSave=save is not None)
        self._board.post(graspHeadings=descriptions.GRASP_HEADINGS, scoreMeaning=descriptions.SCORE_MEANING)
        actions = {"find": self._find, "grasps": self._plan, "leave": self._leave}
        self._server = Server(host, port, self._board, actions | ({"save": lambda _: {"text": save()}} if save else {}))
        self.url = self._server.url

    def show_standing(self, standing: Standing) -> None:
        self._board.post(standing=standing._asdict())

    def show_image(self, name: str, image: Array) -> None:
        self._show_picture(name, partial(pictures.jpeg, image))

    def show_camera(self, name: str, T_world_camera: Array | None, camera: Camera) -> None:
        """It stays where it was, in red, while it is lost."""
        with self._lock:
            before, lost = self._cameras.get(name, {}), T_world_camera is None
            if pose := before.get("pose") if T_world_camera is None else _columns(T_world_camera):
                pack = before["pack"] if before.get("lost") == lost else None
                pack = pack or self._board.keep(f"camera {name}", partial(shapes.camera_pack, camera, lost))
                self._cameras[name] = {"pose": pose, "lost": lost, "pack": pack}
                self._board.post(cameras=list(self._cameras.values()))

    def show_run(self, run: Run, trail: Array | None = None) -> None:
        """`trail` has the poses of an object that was followed. Those of a run in progress are gathered here."""
        with self._lock:
            self._run, keep, going = run, self._board.keep, run.folder is None
            paths = [run.poses, *(poses for _, poses in run.other_paths.values())]
            parts: dict[str, Any] = {"path": keep("path", partial(shapes.path_pack, paths))}
            parts["presses"] = keep("presses", partial(shapes.presses_pack, run.presses)) if run.presses else None
            trails = self._trails_after(run.map.objects) if going else [] if trail is None else [trail]
            parts["trails"] = keep("trails", partial(shapes.path_pack, trails, shapes.TRAIL_COLOUR)) if trails else None
            due = not going or time.monotonic() - self._background_at > BACKGROUND_EVERY
            if due and self._is_new("background", run.map.background.tiles):
                self._background_at = time.monotonic()
                parts["background"] = keep(
                    "background", partial(shapes.background_pack, run.map.background, run.keyframes)
                )
            showing = [each for each in run.keyframes if each.masks and each.masks.categories]
            frame = pictures.fullest_view(showing[-1:] if going else showing)
            if frame and frame.masks and self._is_new("masks", frame.masks.labels):
                self._show_picture("masks", partial(_masks_picture, frame))
            if not going:
                self.show_camera(run.keyframes[0].sensor.name, run.poses[-1], run.keyframes[0].camera)
            empty = "No objects so far." if going else f"This map has no objects. {descriptions.why_empty(run)}"
            self._show_objects(**parts, source=run.source, home=_home(run), empty=empty)

    def show_grasps(self, planned: Sequence[Grasps], gripper: Tool, replace_all: bool = False) -> None:
        with self._lock:
            assert self._run
            poses = {item.id: item.T_world_object for item in self._run.map.objects}
            self._grasps = {} if replace_all else self._grasps
            for each in (each for each in planned if each.object_id in poses):
                rows = [
                    {
                        "cells": descriptions.grasp_cells(grasp),
                        "pack": self._board.keep(
                            f"grasp {each.object_id} {rank}", partial(_glyph_pack, grasp, gripper)
                        ),
                    }
                    for rank, grasp in enumerate(each.grasps)
                ]
                entry = {"summary": descriptions.grasp_summary(each), "rows": rows}
                self._grasps[each.object_id] = poses[each.object_id], entry
            self._show_objects()

    def close(self) -> None:
        """Open pages get the last of it first."""
        self._board.wait_until_shown()
        self._server.shutdown()
        self._server.server_close()

    def _trails_after(self, objects: Sequence[MapObject]) -> list[Array]:
        moving = [item for item in objects if item.motion != "at rest"]
        self._trails = {x.id: [*self._trails.get(x.id, [])[-TRAIL:], x.T_world_object] for x in moving}
        return [np.array(poses) for poses in self._trails.values()]

    def _is_new(self, slot: str, source: object) -> bool:
        before, self._sources[slot] = self._sources.get(slot), source
        return before is not source

    def _show_picture(self, name: str, make: "partial[bytes]") -> None:
        with self._lock:
            self._pictures = self._pictures | {name: self._board.keep(f"picture {name}", make)}
            self._board.post(pictures=self._pictures)

    def _show_objects(self, **others: object) -> None:
        assert self._run
        for number in self._meshes.keys() - {item.id for item in self._run.map.objects}:
            self._board.forget(f"object {number}")
            del self._meshes[number]
        self._board.post(objects=[self._entry(item) for item in self._run.map.objects], **others)

    def _entry(self, item: MapObject) -> dict[str, Any]:
        if item.id not in self._meshes or self._meshes[item.id][0] is not item.surface:
            self._meshes[item.id] = (
                item.surface,
                self._board.keep(f"object {item.id}", partial(shapes.object_pack, item)),
            )
        then, grasps = self._grasps.get(item.id, (item.T_world_object, None))
        corners = np.array(list(product(*item.field.bounds.T)))
        moved = np.abs(apply(then, corners) - apply(item.T_world_object, corners)).max() > STALE_GRASPS
        return {
            "id": item.id,
            "name": item.name,
            "colour": pictures.css_colour(pictures.colour_of(item.id)),
            "motion": descriptions.MOTIONS.get(item.motion),
            "pose": _columns(item.T_world_object),
            "pack": self._meshes[item.id][1],
            "facts": descriptions.facts_of(item),
            "grasps": None if moved else grasps,
        }

    def _shown(self) -> Run:
        if self._run is None:
            raise InputError("there is no map yet")
        return self._run

    def _find(self, asked: dict[str, Any]) -> dict[str, Any]:
        return {"ids": [item.id for item in find(self._shown().map, str(asked["text"]))]}

    def _plan(self, asked: dict[str, Any]) -> dict[str, Any]:
        run = self._shown()
        self.show_grasps(run.grasps(only=int(asked["id"])), run.config.gripper)
        return {}

    def _leave(self, asked: dict[str, Any]) -> dict[str, Any]:
        self._board.leave(str(asked["page"]))
        return {}
