"""What every export format is written from: the objects, the support and the obstacles, in one frame."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import trimesh
from scipy.spatial import KDTree

from objslam.core.map_object import MapObject
from objslam.core.object_map import ObjectMap
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh, vertex_normals
from objslam.geometry.painted import Painted, cell_numbers, simplified
from objslam.geometry.planes import frame_on, heights, transform_plane
from objslam.geometry.threads import on_both_cores
from objslam.geometry.transforms import apply, invert, rigid
from objslam.io.export.pieces import convex_hull, convex_pieces, decimated
from objslam.io.pictures import colour_of
from objslam.io.saved_run import Run
from objslam.io.sources.poses import read_transform
from objslam.planning.space import SPACING, obstacle_mesh, surroundings

VISUAL_FACES, OBSTACLE_FACES, MOST_BOXES = 12_000, 100_000, 1500
SUPPORT_THICKNESS, SUPPORT_MARGIN = 0.02, 0.1
WALL_DENSITY, SOLID_DENSITY, THIN = 1800.0, 600.0, 0.008  # kg/m³ of crockery and of packaged goods
BOX_GAP = 0.005  # convex pieces bulge
FLOATING, FOOT = 0.004, 0.002
Progress = Callable[[str, int, int], None]  # the stage, and its steps done and in all


class Box(NamedTuple):
    T_frame_box: Array
    size: Array

    @property
    def mesh(self) -> Mesh:
        box = trimesh.creation.box(self.size, self.T_frame_box)
        return Mesh(np.array(box.vertices), np.array(box.faces, np.int32))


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
    obstacles: Mesh | None
    boxes: list[Box]  # the obstacles again, for engines that need convex shapes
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


def _colours(item: MapObject, mesh: Mesh, run: Run) -> Array:
    """As photographed. What no camera saw takes the nearest colour that one did."""
    sums, weights = np.zeros((len(mesh.vertices), 3)), np.zeros(len(mesh.vertices))
    normals = vertex_normals(mesh)
    for index, frame in enumerate(run.keyframes):
        if frame.masks and item.id in frame.masks.categories and frame.T_world_camera is not None:
            T = invert((item.earlier_views or {}).get(index, invert(item.T_world_object) @ frame.T_world_camera))
            points = apply(T, mesh.vertices)
            u, v, in_view = frame.camera.project(points)
            seen = in_view & (frame.masks.labels[v, u] == item.id) & (np.abs(frame.depth[v, u] - points[:, 2]) < 0.01)
            weight = seen * np.maximum(-(normals @ T[:3, :3].T * points).sum(axis=1), 0) ** 3
            sums, weights = sums + weight[:, None] * frame.colour[v, u], weights + weight
    if not len(known := np.flatnonzero(weights > 1e-4)):
        return np.tile(colour_of(item.id), (len(weights), 1))
    nearest = known[KDTree(mesh.vertices[known]).query(mesh.vertices)[1]]
    return sums[nearest] / weights[nearest, None]


def _at_rest(pieces: list[Mesh], centre: Array, plane: Array) -> tuple[list[Mesh], Array]:
    """It was seen standing still, so it has a flat foot on the support, and its centre of mass lies over that."""
    lowest = min(heights(plane, piece.vertices).min() for piece in pieces)
    if lowest > FLOATING:
        return pieces, centre
    standing = []
    for vertices, _ in pieces:
        rise = heights(plane, vertices)
        low = rise < max(lowest, 0) + FOOT
        standing.append(convex_hull(np.vstack([vertices[rise > 0], (vertices - rise[:, None] * plane[:3])[low]])))
    T = frame_on(plane, centre)
    corners = apply(invert(T), np.vstack([piece.vertices for piece in standing if piece]))
    foot = corners[corners[:, 2] < 1e-6, :2]
    outline = cv2.convexHull((1000 * (0.8 * foot + 0.2 * foot.mean(axis=0))).astype(np.float32))
    for share in np.linspace(0, 1, 11):
        if cv2.pointPolygonTest(outline, (1000 * share * foot.mean(axis=0)).tolist(), False) >= 0:
            break
    return [piece for piece in standing if piece], centre + T[:3, :2] @ (share * foot.mean(axis=0))


def _item(item: MapObject, run: Run, T_frame_world: Array, with_pieces: bool) -> Item:
    solid, mesh = trimesh.Trimesh(*item.mesh, process=False), decimated(item.mesh, VISUAL_FACES)
    solid.density = WALL_DENSITY if 2 * solid.volume / solid.area < THIN else SOLID_DENSITY
    name = "".join(c if c.isprintable() else " " for c in f"{item.id}_{item.name}").strip()
    shown, pieces = Painted(mesh, _colours(item, mesh, run)), convex_pieces(item.mesh) if with_pieces else []
    centre = solid.center_mass
    if pieces and (plane := run.map.plane_under(item)) is not None:
        pieces, centre = _at_rest(pieces, centre, transform_plane(invert(item.T_world_object), plane))
    return Item(
        item.id, name, T_frame_world @ item.T_world_object, shown, pieces, solid.mass, centre, solid.moment_inertia
    )


def _support(object_map: ObjectMap, plane: Array, seen: Array) -> Box:
    T = frame_on(plane, np.zeros(3))
    points = np.vstack([seen, *(item.world_mesh.vertices[::50] for item in object_map.objects)])
    xy = apply(invert(T), points)[:, :2] if len(points) else np.zeros((1, 2))
    low, high = xy.min(axis=0) - SUPPORT_MARGIN, xy.max(axis=0) + SUPPORT_MARGIN
    return Box(T @ rigid(None, (*(low + high) / 2, -SUPPORT_THICKNESS / 2)), np.append(high - low, SUPPORT_THICKNESS))


def _boxes(points: Array, objects: list[tuple[MapObject, Array]], cell: float) -> list[Box]:
    """Around the points of each cell. One that would reach into an object is split; each comes with its bounds."""
    cells = cell_numbers(points, cell)
    order, found = np.argsort(cells), []
    lattice = np.moveaxis(np.indices((4, 4, 4)), 0, -1).reshape(-1, 3) / 3 - 0.5
    for group in np.split(points[order], np.flatnonzero(np.diff(cells[order])) + 1):
        low, high = group.min(axis=0) - 0.002, group.max(axis=0) + 0.002
        close = [(item, box) for item, box in objects if (box[0] < high).all() and (box[1] > low).all()]
        probes = (low + high) / 2 + lattice * (high - low)
        if all(item.distance(probes).min() > BOX_GAP for item, _ in close):
            found.append(Box(rigid(None, (low + high) / 2), high - low))
        elif cell > 2 * SPACING:
            found += _boxes(group, close, cell / 2)
    return found


def _shelves(object_map: ObjectMap, plane: Array) -> list[Box]:
    """No camera sees what an object stands on. One that would fall gets a thin shelf."""
    found, T = [], frame_on(plane, np.zeros(3))
    for item in object_map.objects:
        rise = heights(plane, vertices := item.world_mesh.vertices)
        foot, others = vertices[rise < rise.min() + 0.005], tuple(x for x in object_map.objects if x is not item)
        if rise.min() > FLOATING and ObjectMap(others).distance(foot[::5]).min() > FLOATING:
            local = apply(invert(T), vertices[rise < rise.min() + 0.02])
            middle = (local.min(axis=0) + local.max(axis=0)) / 2
            found.append(
                Box(T @ rigid(None, (*middle[:2], rise.min() - 0.001)), np.append(np.ptp(local, axis=0)[:2], 0.002))
            )
    return found


def _fixed_boxes(object_map: ObjectMap, obstacles: Array) -> list[Box]:
    shelves = [] if object_map.lowest_plane is None else _shelves(object_map, object_map.lowest_plane)
    if not len(obstacles):
        return shelves
    cell, margin = 0.03, np.array([[-BOX_GAP], [BOX_GAP]])
    while len(np.unique(cell_numbers(obstacles, cell))) > MOST_BOXES:
        cell *= 1.3
    bounded = [(x, np.percentile(x.world_mesh.vertices, [0, 100], axis=0) + margin) for x in object_map.objects]
    return _boxes(obstacles, bounded, cell) + shelves


def scene_of(run: Run, T_frame_world: Array, with_pieces: bool, progress: Progress) -> Scene:
    objects, plane, done = run.map.objects, run.map.lowest_plane, list[int]()

    def item(each: MapObject) -> Item:
        made = _item(each, run, T_frame_world, with_pieces)
        done.append(each.id)
        progress("Preparing objects", len(done), len(objects))
        return made

    progress("Preparing objects", 0, len(objects))
    items = on_both_cores(item, objects)
    around = surroundings(run.keyframes, run.map, run.config.obstacle_range)
    obstacles = support = None
    if len(around.obstacles):
        mesh = obstacle_mesh(around.obstacles)
        while len(mesh.faces) > OBSTACLE_FACES:
            edge = np.median(np.linalg.norm(np.subtract(*mesh.vertices[mesh.faces.T[:2]]), axis=1))
            mesh = simplified(Painted(mesh, mesh.vertices), 1.5 * edge).mesh
        obstacles = Mesh(apply(T_frame_world, mesh.vertices), mesh.faces)
    if plane is not None:
        T_world_box, size = _support(run.map, plane, around.support)
        support = Box(T_frame_world @ T_world_box, size)
    fixed = _fixed_boxes(run.map, around.obstacles) if with_pieces else []
    boxes = [Box(T_frame_world @ T, size) for T, size in fixed]
    return Scene(items, support, obstacles, boxes, T_frame_world @ run.poses[-1])
