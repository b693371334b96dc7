"""Where to look from, to see some points."""

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import unit
from objslam.geometry.planes import frame_on
from objslam.geometry.transforms import apply, invert, look_at
from objslam.planning.passage import World

AZIMUTHS, ELEVATIONS = np.radians(np.arange(0, 360, 45)), np.radians([15, 40, 65, 85])
RAY, POINTS, NEAR = 0.008, 12, 0.25  # the radius of a line of sight; how many are tried; and how far each
SAME_SIDE = np.cos(np.radians(10))


def view_of(points: Array, world: World, approach: Array) -> Array:
    """`T_world_camera` with the clearest lines of sight, from a new side, and at the range of the latest view."""
    T_world_level = frame_on(world.views.floor, points.mean(axis=0))
    eyes = np.linalg.inv(world.views.T_camera_world)[:, :3, 3] - (target := points.mean(axis=0))
    level = [[np.cos(a) * np.cos(e), np.sin(a) * np.cos(e), np.sin(e)] for a in AZIMUTHS for e in ELEVATIONS]
    sides, cubes = np.array(level) @ T_world_level[:3, :3].T, world.obstacles.cubes
    cubes = cubes[np.linalg.norm(cubes[:, :3] - target, axis=1) < NEAR]
    offsets = cubes[:, :3] - points[:: len(points) // POINTS + 1, None]
    ahead = offsets @ sides.T
    blocked = (ahead > cubes[:, 3:]) & ((offsets**2).sum(axis=2)[..., None] - ahead**2 < (RAY + cubes[:, 3:] / 3) ** 2)
    old = (sides @ unit(eyes).T > SAME_SIDE).any(axis=1)
    # The camera rides with the gripper, so it is likeliest to get to where that would come from.
    best = int(np.argmin(blocked.any(axis=1).mean(axis=0) + 0.5 * old + 0.2 * sides @ approach))
    target = apply(invert(T_world_level), target)
    return np.asarray(T_world_level @ look_at(target + np.linalg.norm(eyes[0]) * np.array(level[best]), target))
