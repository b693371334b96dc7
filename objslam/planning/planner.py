"""Planning on one state of a map. It keeps what it has prepared, so later questions are quicker."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from objslam.core.background import VOXEL
from objslam.core.contact import Contact
from objslam.core.map_object import MapObject
from objslam.core.object_map import MAX_COORDINATE, ObjectMap
from objslam.core.relations import BACKGROUND, HIDDEN_CONTACT, support_under
from objslam.core.result import robot_warning
from objslam.core.tools import Gripper, Tool
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.meshing import unit
from objslam.geometry.planes import heights
from objslam.geometry.transforms import apply, invert
from objslam.planning.bodies import Body, body_of, surface_of
from objslam.planning.grasps import Grasp, Grasps, grasps_of
from objslam.planning.obstacles import discs_of, obstacles_of
from objslam.planning.passage import World
from objslam.planning.paths import PathCheck, check
from objslam.planning.placements import Placement, placements_of
from objslam.planning.reach import Reach
from objslam.planning.views import (
    MOST_VIEWS,
    Keyframes,
    Picture,
    best_views,
    picture_of,
    under_cover,
    views_of,
)

NEIGHBOUR_SPACING, NEIGHBOUR_SIGMA, RIM_PAD = 0.007, 0.002, 0.005
AROUND, WALLS, HELD_WITHIN = 0.3, 0.4, 0.02  # metres: of a place to put things; of what could carry a shelf; of a grasp
MAX_POSES, MAX_LEG = 10_000, 5.0

type Place = int | Sequence[float] | Array | None


class Planner:
    def __init__(
        self,
        object_map: ObjectMap,
        keyframes: Keyframes,
        presses: Sequence[Contact] = (),
        robot_disagreement: float = 0.0,
    ) -> None:
        self._map, self._keyframes, self._presses = object_map, keyframes, presses
        self._warnings = (robot_warning(robot_disagreement),) if robot_disagreement else ()
        self._rim_points = dict[tuple[int, ...], Array]()
        self._pictures, self._discs, self._bodies = dict[int, Picture](), dict[int, Array](), dict[int, Body]()

    def grasps(self, number: int, tool: Tool, count: int, reach: Reach) -> Grasps:
        item = self._item(number)
        if count < 1:
            raise InputError(f"{count} grasps were asked for; ask for one or more")
        if item.motion != "at rest":
            found = Grasps(number, [], "it is held already" if item.motion == "attached" else "it is moving")
        elif item.carries and not reach.disturbing:
            found = Grasps(number, [], f"it carries object {' and '.join(map(str, item.carries))}, which must go first")
        else:
            body = self._body(item)
            world = self._world(body.points, _span(tool), self._floor(body.points), item.box.mean(axis=0)[None], body)
            found = grasps_of(body, world._replace(loose=reach.disturbing), tool, reach, count)
        return replace(found, warnings=self._warnings)

    def measured(self, number: int) -> tuple[Array, Array]:
        """Points of an object that were seen or touched, and their normals."""
        body = self._body(self._item(number))
        return body.points[body.measured], body.normals[body.measured]

    def placements(self, number: int, grasp: Grasp, on: Place, tool: Tool, count: int, reach: Reach) -> list[Placement]:
        body, owner, around = self._gripped(number, grasp), None, np.array([[-AROUND], [AROUND]])
        if on is None:
            region, owner = body.points[(body.points @ self._up()).argmin()] + around, BACKGROUND
        elif isinstance(on, int | np.integer):
            if (owner := int(on)) == number or self._item(owner).motion != "at rest":
                raise InputError(f"object {on} is the one to put down, or is not at rest; name another to put it on")
            region = self._item(owner).box
        else:
            region = region + around if (region := np.array(on, float)).shape == (3,) else region
            if (
                region.shape != (2, 3)
                or not (np.diff(region, axis=0) > 0).all()
                or not np.ptp(region, 0).max() < MAX_LEG
            ):
                raise InputError("the place is no object's id, point or box; give x, y and z in metres, least first")
        # A box is filled from a corner, which leaves room for large things.
        place = region[0] if np.size(np.array(on)) == region.size else region.mean(axis=0)
        margin = np.ptp(body.points, axis=0).max() + _span(tool)
        world = self._world(region, margin, self._ground(region), region.mean(axis=0)[None], without=number)
        found = placements_of(body, self._item(number).T_world_object, grasp, world, tool, reach, region, place, owner)
        return list(islice(found, count))

    def check_path(
        self, path: Array | Sequence[Array], opening: float | None, holding: tuple[int, Grasp] | None, tool: Tool
    ) -> PathCheck:
        poses = np.array(path, float, ndmin=3)
        if poses.shape[1:] != (4, 4) or not 0 < len(poses) <= MAX_POSES or not (np.abs(poses) < MAX_COORDINATE).all():
            raise InputError(
                f"the path is not 1 to {MAX_POSES:,} poses; give finite 4x4 matrices, each T_world_gripper"
            )
        if not np.allclose(poses[:, :3, :3] @ poses[:, :3, :3].mT, np.eye(3), atol=1e-3):
            raise InputError("a pose of the path is not a rigid transform; give each a rotation in its corner")
        if np.ptp(poses[:, :3, 3], axis=0).max() > MAX_LEG:
            raise InputError(f"the path spans over {MAX_LEG:g} m; give it in metres")
        if isinstance(tool, Gripper) and not 0 <= (opening or 0) <= tool.opening:
            raise InputError(f"the opening is {opening:g}; give 0 to {tool.opening:g}, in metres")
        held, margin = None, _span(tool)
        if holding:
            body, T = self._gripped(*holding), invert(holding[1].T_world_gripper)
            held, opening = (apply(T, body.points), body.normals @ T[:3, :3].T), opening or holding[1].width
            margin += np.ptp(body.points, axis=0).max()
        places = poses[:, :3, 3]
        world = self._world(
            places,
            margin,
            self._ground(places),
            places[np.linspace(-1, -len(places), 4, dtype=int)],
            without=holding and holding[0],
        )
        return check(world, poses, tool.boxes(opening), held)

    def _item(self, number: int) -> MapObject:
        if (item := next((each for each in self._map.objects if each.id == number), None)) is None:
            raise InputError(f"object {number} is not in the map; name another")
        return item

    def _gripped(self, number: int, grasp: Grasp) -> Body:
        body = self._body(self._item(number))
        if np.linalg.norm(body.points - grasp.T_world_gripper[:3, 3], axis=1).min() > grasp.width / 2 + HELD_WITHIN:
            raise InputError(f"the grasp is not on object {number} where this map has it; give one of its own")
        return body

    def _picture(self, index: int) -> Picture:
        if index not in self._pictures:
            self._pictures[index] = picture_of(self._keyframes.frames[index], self._keyframes.labels[index])
        return self._pictures[index]

    def _body(self, item: MapObject) -> Body:
        if item.id not in self._bodies:
            keyframes = self._keyframes
            poses = {i: keyframes.poses[i] for i in best_views(keyframes, item.box.mean(axis=0))}
            earlier = [(i, T) for i, T in (item.earlier_views or {}).items() if i in keyframes.labels]
            poses |= {i: item.T_world_object @ T for i, T in earlier[-MOST_VIEWS:]}
            pictures = [(self._picture(i), invert(T) @ item.T_world_object) for i, T in poses.items()]
            pressed = np.vstack([np.empty((0, 3)), *(x.points for x in self._presses if x.object_id == item.id)])
            self._bodies[item.id] = body_of(item, pictures, pressed)
        return self._bodies[item.id]

    def _up(self) -> Array:
        """Without a support, the shapes were still fitted level with what the mapper took for up."""
        if self._map.support_plane is not None:
            return self._map.support_plane[:3]
        axes = [x.T_world_object[:3, 2] for x in self._map.objects if x.stance != "free" and x.model is None]
        return unit(np.median(axes, axis=0)) if axes else np.array([0.0, 0.0, 1.0])

    def _floor(self, points: Array) -> Array:
        """The support under an object's points. Failing one, the level of the lowest."""
        if (index := support_under(points, self._map.supports, HIDDEN_CONTACT / 2)) is not None:
            return self._map.supports[index].plane
        return np.append(up := self._up(), -(points @ up).min())

    def _ground(self, places: Array) -> Array:
        """The lowest support. Failing one, a level well below the places."""
        far_below = np.append(up := self._up(), MAX_LEG - (places @ up).min())
        return max((x.plane for x in self._map.supports), key=lambda x: heights(x, places[0]), default=far_below)

    def _neighbour(self, item: MapObject) -> Array:
        if item.id not in self._discs:
            (points, normals), T = surface_of(item, NEIGHBOUR_SPACING), item.T_world_object
            placed = apply(T, points), normals @ T[:3, :3].T
            self._discs[item.id] = discs_of(*placed, NEIGHBOUR_SPACING, NEIGHBOUR_SIGMA, item.id)
        return self._discs[item.id]

    def _rims(self, chosen: list[int]) -> Array:
        """Of those keyframes, less what is on an object, or has gone since."""
        if (key := tuple(sorted(chosen))) not in self._rim_points:
            points, (frames, _, poses) = np.empty((0, 3)), self._keyframes
            for i in key:
                kept = points[~frames[i].sight(points, poses[i]).through]
                points = np.vstack([kept, apply(poses[i], self._picture(i).rims)])
            for item in self._map.objects:
                near = np.flatnonzero(
                    (np.abs(points - item.box.mean(axis=0)) < np.ptp(item.box, axis=0) / 2).all(axis=1)
                )
                points = np.delete(points, near[item.base_distance(points[near]) < VOXEL], axis=0)
            self._rim_points[key] = points
        return self._rim_points[key]

    def _world(
        self,
        places: Array,
        margin: float,
        floor: Array,
        looked_at: Array,
        body: Body | None = None,
        without: int | None = None,
    ) -> World:
        """What is within a margin of the places. The body, if given, stands in for its object."""
        low, high = places.min(axis=0) - margin, places.max(axis=0) + margin
        background = self._map.background.around(places, max(margin, WALLS))
        points, normals = background.points, background.normals
        near = ((points > low) & (points < high)).all(axis=1)
        parts = [discs_of(points[near], normals[near], VOXEL, 0.0, BACKGROUND)]
        if body:
            parts.append(discs_of(body.points, body.normals, body.spacing, body.sigmas, without := body.id))
        for item in self._map.objects:
            if (
                item.id != without
                and item.motion != "attached"
                and (item.box[0] < high).all()
                and (item.box[1] > low).all()
            ):
                parts.append(self._neighbour(item))
        chosen = list(dict.fromkeys(i for place in looked_at for i in best_views(self._keyframes, place)))
        chosen = chosen or sorted(self._keyframes.labels)[-1:]
        rims = (rims := self._rims(chosen))[((rims > low) & (rims < high)).all(axis=1)]
        parts.append(discs_of(rims, np.zeros(3), 0.0, RIM_PAD, BACKGROUND))
        views = views_of([self._picture(i) for i in chosen], self._keyframes.poses[chosen], floor)
        return World(obstacles_of(parts), under_cover(views, looked_at[0], points, normals))


def _span(tool: Tool) -> float:
    return float(np.linalg.norm(np.abs(tool.boxes()).max(axis=(0, 1)) + np.array([0, 0, tool.approach])))
