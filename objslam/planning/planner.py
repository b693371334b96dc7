"""Ranked grasps for each object."""

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from objslam.config import Config, Gripper
from objslam.core.frame import Frame
from objslam.core.map_object import MapObject
from objslam.core.object_map import ObjectMap
from objslam.geometry.arrays import Array
from objslam.geometry.threads import on_both_cores
from objslam.planning.bodies import Body, body_of
from objslam.planning.candidates import candidates
from objslam.planning.clearance import World, boxes, first_clear
from objslam.planning.space import SPACING, FreeSpace, are_free, surroundings

ALL_SEEN = FreeSpace(np.empty((0, 1, 1), np.float32), np.empty((0, 4, 4)), np.empty((0, 4)))
LEAST_PAD, MOST_PAD = 0.0015, 0.012
ATTEMPTS = 6
SAME_PLACE, SAME_TURN = 0.012, np.cos(np.radians(25))
TIGHT = 0.002  # room at which a grasp loses a good part of its score


class Grasp(NamedTuple):
    T_world_gripper: Array
    width: float  # of the object between the pads
    opening: float  # to approach with
    score: float  # from 0 to 1; for ranking, not a probability
    measured: float  # the share of the contacts that was seen or touched

    def entry(self) -> dict[str, Any]:
        return {name: np.round(value, 6).tolist() for name, value in self._asdict().items()}


class Grasps(NamedTuple):
    """Of one object, best first."""

    object_id: int
    grasps: list[Grasp]
    reason: str | None = None  # why there is none


def _of_body(body: Body, world: World, gripper: Gripper, count: int) -> Grasps:
    reach = np.linalg.norm(boxes(gripper, gripper.opening, gripper.approach), axis=2).max()
    apart = np.linalg.norm(
        np.maximum(body.points.min(axis=0) - world.points, world.points - body.points.max(axis=0)).clip(0), axis=1
    )
    near = np.flatnonzero(apart < reach)
    near = near[np.argsort((apart[near] / 0.03).astype(np.int8), kind="stable")]
    world, grasps, fits = world._replace(points=world.points[near], pads=world.pads[near]), list[Grasp](), False
    for attempt in range(ATTEMPTS):
        poses, widths, scores, measured = candidates(body, gripper, world.support[:3], attempt)
        wanted, fits = np.ones(len(poses), bool), fits or len(poses) > 0
        while len(grasps) < max(count, 8) and (found := first_clear(world, gripper, poses, widths, wanted)):
            i, opening, room = found
            grasps.append(
                Grasp(poses[i], widths[i], opening, scores[i] * (1 - 0.4 * np.exp(-room / TIGHT)), measured[i])
            )
            alike = np.abs(np.einsum("nij,ij->nj", poses[:, :3, :3], poses[i, :3, :3])).min(axis=1) > SAME_TURN
            wanted &= ~alike | (np.linalg.norm(poses[:, :3, 3] - poses[i, :3, 3], axis=1) > SAME_PLACE)
        if not fits and attempt:
            break
        if grasps:
            return Grasps(body.id, sorted(grasps, key=lambda each: -each.score)[:count])
    blocked = "every approach meets the support, another thing, or space that no camera saw; add views"
    return Grasps(body.id, [], blocked if fits else "no two opposite sides fit between the fingers")


def _pads(body: Body, free: FreeSpace) -> Array:
    """Surface is padded by its standard deviation, but not out into space that a camera saw through."""
    pads = np.minimum(body.sigmas, MOST_PAD)
    for reach in (0.008, 0.004, 0.002):
        wide = np.flatnonzero(pads > reach)
        if len(wide):
            pads[wide[are_free(free, body.points[wide] + reach * body.normals[wide], 0)]] = reach
    return LEAST_PAD + pads


def plan(
    bodies: list[Body],
    support: Array,
    gripper: Gripper,
    count: int,
    obstacles: Array,
    free: FreeSpace = ALL_SEEN,
    wanted: Container[int] | None = None,
) -> list[Grasps]:
    pads = [_pads(each, free) for each in bodies]
    points = np.vstack([*(each.points for each in bodies), obstacles])
    world = World(points, np.concatenate([*pads, np.full(len(obstacles), SPACING)]), np.array(support, float), free)
    return on_both_cores(
        lambda body: _of_body(body, world, gripper, count), [x for x in bodies if wanted is None or x.id in wanted]
    )


def _burden(item: MapObject) -> str | None:
    if item.motion == "attached":
        return "it is held already"
    return f"it carries object {' and '.join(map(str, item.carries))}, which must go first" if item.carries else None


def plan_on_map(
    object_map: ObjectMap, keyframes: list[Frame], config: Config, count: int, only: int | None = None
) -> list[Grasps]:
    """For every object, or for the one with that id."""
    wanted = [item for item in object_map.objects if only in (None, item.id)]
    if object_map.lowest_plane is None:
        reason = "the map has no support, so up is unknown; let the camera see what things stand on"
        return [Grasps(item.id, [], reason) for item in wanted]
    around = surroundings(keyframes, object_map, config.obstacle_range)
    bodies = on_both_cores(body_of, [item for item in object_map.objects if item.motion != "attached"])
    loose = {item.id for item in wanted if not _burden(item)}
    found = plan(bodies, object_map.lowest_plane, config.gripper, count, around.obstacles, around.free, loose)
    by_id = {each.object_id: each for each in found}
    return [by_id.get(item.id) or Grasps(item.id, [], _burden(item)) for item in wanted]
