"""From a hand's description: which way its palm faces, where an object lies in it, and where a wrist camera goes."""

from typing import NamedTuple

import numpy as np

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.kinematics import Linkage, link_poses, placed
from objslam.geometry.meshing import unit
from objslam.geometry.transforms import apply, look_at, rigid
from objslam.perception.world.rig import Rig

OBJECT_SIZE = 0.55  # in lengths of a finger
MOUNT = np.array([-1.8, 0.0, 1.6])  # of the camera, from the seat: in the object's size, along the palm's axes


class Palm(NamedTuple):
    rig: Rig
    axes: Array  # as columns: along the fingers, across them, and out of the palm


def owners(linkage: Linkage) -> dict[str, str]:
    """For each link, the first one towards the root that a joint moves. They are one rigid part."""
    found = {linkage.root: linkage.root}
    for joint in linkage.joints:
        found[joint.child] = joint.child if joint.twist.any() else found[joint.parent]
    return found


def parts_of(linkage: Linkage) -> dict[str, list[str]]:
    """The links that have a shape, by rigid part, which is named after the first of them."""
    groups, owner = dict[str, list[str]](), owners(linkage)
    for name in linkage.meshes:
        groups.setdefault(owner[name], []).append(name)
    return {links[0]: links for links in groups.values()}


def palm_of(linkage: Linkage, name: object, T_root_camera: Array | None = None) -> Palm:
    """Fingers are straight where their joints are nearest to zero, and close towards the middle of their ranges."""
    if len(unlimited := np.flatnonzero(~np.isfinite(linkage.limits).all(axis=1))):
        raise InputError(f"{name}: joint {linkage.names[unlimited[0]]} has no limits; give it some")
    owner, parents = owners(linkage), {each.child: each.parent for each in linkage.joints}
    inner = {owner[each.parent] for each in linkage.joints if each.twist.any()}
    tips = [links[-1] for links in parts_of(linkage).values() if owner[links[0]] not in inner]
    if len(tips) < 3:
        raise InputError(f"{name}: has {len(tips)} fingers with shapes; name the description of a hand with 3 or more")

    def knuckle(link: str) -> str:
        parent = owner[parents[owner[link]]]
        fingers = sum(owner[each.parent] == parent for each in linkage.joints if each.twist.any())
        return owner[link] if fingers > 1 or parent == linkage.root else knuckle(parent)

    def ends(joints: Array) -> Array:
        poses = link_poses(linkage.root, linkage.joints, joints)
        return np.array([apply(poses[tip], linkage.meshes[tip].vertices.mean(axis=0)) for tip in tips])

    straight, bent = np.clip(0, *linkage.limits.T), linkage.limits.mean(axis=1)
    poses = link_poses(linkage.root, linkage.joints, straight)
    knuckles = np.array([poses[knuckle(tip)][:3, 3] for tip in tips])
    fingers, closing = ends(straight) - knuckles, ends(straight + 0.2 * (bent - straight)) - ends(straight)
    along = unit(np.median(fingers, axis=0))  # the median leaves the thumb out
    up = np.median(closing, axis=0)
    if np.linalg.norm(up := up - along * (up @ along)) < 1e-4:
        raise InputError(f"{name}: its fingers do not close towards one side, so it has no palm to hold a thing on")
    axes = np.column_stack([along, np.cross(unit(up), along), unit(up)])
    size = OBJECT_SIZE * float(np.median(np.linalg.norm(fingers, axis=1)))
    middle = np.median(knuckles[np.argsort(-fingers @ along)[: max(len(tips) - 1, 3)]], axis=0)
    skin = (placed(linkage.meshes, poses).vertices - middle) @ axes
    seat = middle + axes[:, 2] * (skin[np.hypot(*skin[:, :2].T) < size / 2, 2].max(initial=0) + 0.45 * size)
    if T_root_camera is None:
        T_root_camera = rigid(axes, seat) @ look_at(size * MOUNT, np.zeros(3))
    return Palm(Rig(linkage, list(parts_of(linkage)), T_root_camera, seat, size), axes)
