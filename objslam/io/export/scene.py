"""What every export format is written from: the objects, the support and the obstacles, in one frame."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from scipy.spatial import KDTree

from objslam.core.background import Background
from objslam.core.map_object import MapObject
from objslam.core.paint import Paint
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.depth import grid_surfels
from objslam.geometry.meshing import Mesh
from objslam.geometry.painted import Painted
from objslam.geometry.planes import frame_on
from objslam.geometry.rasteriser import merge
from objslam.geometry.threads import on_both_cores
from objslam.geometry.transforms import apply, invert
from objslam.io.export.hulls import hull_of
from objslam.io.export.obstacles import Box, obstacle_boxes, obstacle_mesh
from objslam.io.export.pieces import convex_hulls
from objslam.io.export.resting import Body, at_rest
from objslam.io.export.robot_base import has_robot_at_origin, is_robot_base
from objslam.io.export.surroundings import background_of, shelves, surroundings
from objslam.io.pictures import colour_of
from objslam.io.saved_run import Run
from objslam.io.sources.poses import read_transform

VISUAL_FACES = 12_000
WALL_DENSITY, SOLID_DENSITY, THIN = 1800.0, 600.0, 0.008  # kg/m³ of crockery and of packaged goods
Progress = Callable[[str, int, int], None]  # the stage, and its steps done and in all
_ONE_AT_A_TIME = threading.Lock()  # the decimator keeps its mesh in a global


class Item(NamedTuple):
    id: int
    name: str  # unique, and on one line
    T_frame_object: Array
    shown: Painted
    pieces: list[Mesh]
    mass: float
    centre: Array
    inertia: Array  # about the centre


class Scene(NamedTuple):
    items: list[Item]
    support: Box | None  # its z is up
    table: Mesh | None  # the support again, less the part under the robot
    obstacles: Mesh | None
    boxes: list[Box]  # the obstacles again, for engines that need convex shapes
    props: list[Mesh]  # for those too: what stands in for supports that were not seen
    up: Array
    T_frame_camera: Array  # of the last frame


def named_frame(run: Run, frame: str) -> Array:
    """`T_frame_world`."""
    plane, poses = run.map.support_plane, {f"object:{item.id}": item.T_world_object for item in run.map.objects}
    poses |= {"world": np.eye(4), "camera": run.poses[-1]}
    if plane is not None:
        poses["support"] = frame_on(plane, np.zeros(3))
    if frame in poses:
        return invert(poses[frame])
    if not Path(frame).is_file():
        raise InputError(f"--frame {frame}: use one of {', '.join(sorted(poses))}, or a file that holds T_frame_world")
    return read_transform(Path(frame))


def decimated(mesh: Mesh, faces: int) -> Mesh:
    """Still closed, if need be with more faces. The library's thresholds suit millimetres."""
    import fast_simplification

    while faces < len(mesh.faces):
        with _ONE_AT_A_TIME:
            vertices, triangles = fast_simplification.simplify(1000 * mesh.vertices, mesh.faces, target_count=faces)
        if trimesh.Trimesh(vertices, triangles, process=False).is_watertight:
            return Mesh(vertices / 1000, triangles.astype(np.int32))
        faces = int(1.25 * faces)
    return mesh


def _paint_from_keyframes(item: MapObject, run: Run) -> Paint | None:
    parts = [np.empty((0, 9))]
    for index, frame in enumerate(run.keyframes):
        if frame.masks and item.id in frame.masks.categories and frame.T_world_camera is not None:
            T = (item.earlier_views or {}).get(index, invert(item.T_world_object) @ frame.T_world_camera)
            points, normals, *_ = grid_surfels(frame.depth * (frame.masks.labels == item.id), frame.camera, 80_000)
            u, v, _ = frame.camera.project(points)
            parts.append(np.hstack([apply(T, points), normals @ T[:3, :3].T, frame.colour[v, u]]))
    return Paint(*np.hsplit(rows, 3)) if len(rows := np.vstack(parts)) else None


def _colours(item: MapObject, mesh: Mesh, run: Run) -> Array:
    """The map's own. Format 1 kept none."""
    if (colours := item.surface.colours) is not None:
        return np.asarray(colours[KDTree(item.mesh.vertices, balanced_tree=False).query(mesh.vertices)[1]])
    paint = _paint_from_keyframes(item, run)
    return np.tile(colour_of(item.id), (len(mesh.vertices), 1)) if paint is None else paint.spread(mesh)


def _item(item: MapObject, run: Run, T_frame_world: Array) -> Item:
    solid = trimesh.Trimesh(*(mesh := decimated(item.mesh, VISUAL_FACES)), process=False)
    solid.density = WALL_DENSITY if 2 * solid.volume / solid.area < THIN else SOLID_DENSITY
    name = "".join(c if c.isprintable() else " " for c in f"{item.id}_{item.name}").strip()
    shown, T = Painted(mesh, _colours(item, mesh, run)), T_frame_world @ item.T_world_object
    return Item(item.id, name, T, shown, [], solid.mass, solid.center_mass, solid.moment_inertia)


def _moved(mesh: Mesh, T: Array) -> Mesh:
    return Mesh(apply(T, mesh.vertices), mesh.faces)


def _without_robot_base(run: Run) -> Run:
    for item in filter(is_robot_base, run.map.objects):
        logging.getLogger("objslam").warning(f"Object {item.id} is left out: it is where the robot's base stands.")
    return replace(run, map=replace(run.map, objects=tuple(filterfalse(is_robot_base, run.map.objects))))


def _standing(
    items: list[Item], bodies: list[Body], fixed: list[Box], background: Background, up: Array
) -> tuple[list[Item], list[Mesh]]:
    """The items with their pieces, and the props in the world."""
    if not bodies:
        return [], []
    bodies, props = at_rest(bodies, [hull for box in fixed if (hull := hull_of(box.mesh.vertices))], background, up)
    pieces = [[_moved(hull.mesh, invert(body.item.T_world_object)) for hull in body.pieces] for body in bodies]
    return [item._replace(pieces=own) for item, own in zip(items, pieces, strict=True)], [x.mesh for x in props]


def scene_of(run: Run, T_frame_world: Array, with_pieces: bool, progress: Progress) -> Scene:
    if robot := has_robot_at_origin(run):
        run = _without_robot_base(run)
    objects, done = run.map.objects, list[int]()

    def prepared(each: MapObject) -> tuple[Item, Body]:
        item, T = _item(each, run, T_frame_world), each.T_world_object
        pieces = convex_hulls(_moved(item.shown.mesh, T)) if with_pieces else []
        done.append(each.id)
        progress("Preparing objects", len(done), len(objects))
        return item, Body(each, pieces, item.mass, apply(T, item.centre))

    progress("Preparing objects", 0, len(objects))
    made, background = on_both_cores(prepared, objects), background_of(run)
    obstacles, support, table = surroundings(run, background, robot)
    items, boxes, props = [item for item, _ in made], list[Box](), list[Mesh]()
    up = np.eye(3)[2] if support is None else support.T_frame_box[:3, 2]
    if with_pieces:
        points = np.vstack([np.empty((0, 3)), *(each.world_mesh.vertices[::4] for each in objects)])
        boxes = obstacle_boxes(obstacles, points) + shelves(run.map, points)
        fixed = [*filter(None, [support]), *boxes]
        items, props = _standing(items, [body for _, body in made], fixed, background, up)
    return Scene(
        items,
        support and support.moved(T_frame_world),
        merge([box.moved(T_frame_world).mesh for box in table])[0] if table else None,
        _moved(obstacle_mesh(obstacles, objects), T_frame_world) if len(obstacles) else None,
        [box.moved(T_frame_world) for box in boxes],
        [_moved(prop, T_frame_world) for prop in props],
        T_frame_world[:3, :3] @ up,
        T_frame_world @ run.poses[-1],
    )
