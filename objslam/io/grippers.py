"""Measuring a parallel-jaw gripper on its URDF."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import trimesh
from pydantic import ValidationError
from scipy.spatial.transform import Rotation

from objslam.core.tools import Gripper
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import apply, invert, rigid
from objslam.io.urdf import link_mesh, read_urdf

if TYPE_CHECKING:
    from yourdfpy import URDF

EDGE, STROKES = 0.002, 9  # metres between samples; settings from open to shut
TIP, FLAT = 0.008, 0.001  # how much of a finger's end is surely pad, and how flat that is
STEPS, WIDEST_ROOT = 5, 2.0  # a finger is measured in slices, and ends where it is this many times as wide as its pad


class _Hand(NamedTuple):
    palm: str
    points: dict[str, Array]  # of the palm's link and all beyond it, each in its own frame
    drives: dict[str, tuple[float, float]]  # the limits of the joints that follow no other


def _beyond(robot: "URDF", link: str) -> list[str]:
    return [link, *(x for joint in robot.robot.joints if joint.parent == link for x in _beyond(robot, joint.child))]


def _hand(path: Path, robot: "URDF", link: str | None) -> _Hand:
    """The palm is the last link from which two or more moving chains branch."""
    moved = {joint.child for joint in robot.robot.joints if joint.type != "fixed"}
    forks = [x.parent for x in robot.robot.joints if moved.intersection(_beyond(robot, x.child))]
    forks = sorted({name for name in forks if forks.count(name) > 1})
    palms = [name for name in forks if not set(_beyond(robot, name)[1:]).intersection(forks)]
    if link not in (forks if link else [None] * (len(palms) == 1)):
        cure = f"name the palm's link, one of {', '.join(palms)}" if palms else "name a URDF with parallel jaws"
        raise InputError(f"{path}: has {len(palms) or 'no'} links with fingers, and {link or 'none'} is named; {cure}")
    links = _beyond(robot, palm := link or palms[0])
    meshes = {name: mesh for name in links if (mesh := link_mesh(path, robot, name))}
    if not meshes.keys() & moved or max(np.ptp(each.vertices, axis=0).max() for each in meshes.values()) > 0.5:
        raise InputError(f"{path}: the fingers of {palm} have no shapes, or are not in metres; correct their meshes")
    joints = [robot.joint_map[x.mimic.joint] if x.mimic else x for x in robot.robot.joints if x.child in links[1:]]
    drives = {x.name: (x.limit.lower or 0.0, x.limit.upper or 0.0) for x in joints if x.type != "fixed" and x.limit}
    if not 0 < len(drives) <= 2:
        raise InputError(f"{path}: {palm} has {len(drives)} free joints with limits; tie its jaws with <mimic>")
    points = {name: trimesh.remesh.subdivide_to_size(*mesh, EDGE)[0] for name, mesh in meshes.items()}
    return _Hand(palm, points, drives)


def _posed(robot: "URDF", hand: _Hand, angles: dict[str, float]) -> Array:
    robot.update_cfg(angles)
    return np.vstack([apply(robot.get_transform(name, hand.palm), own) for name, own in hand.points.items()])


def _axis(direction: Array) -> Array:
    index = np.abs(direction).argmax()
    return np.asarray(np.eye(3)[index] * np.sign(direction[index]))


def _stroke(robot: "URDF", hand: _Hand) -> tuple[Array, Array, Array]:
    """Its points from open to shut, about the middle of the jaws; which of them move; and that frame in the palm's."""
    lows = {name: low for name, (low, _) in hand.drives.items()}
    start = _posed(robot, hand, lows)
    ends = {name: _posed(robot, hand, lows | {name: high}) for name, (_, high) in hand.drives.items()}
    travel = sum(np.abs(end - start) for end in ends.values())
    moving, closing = np.any(travel > 1e-5, axis=1), _axis(np.sum(travel, axis=0))
    ahead = start[moving].mean(axis=0) - (start[~moving].mean(axis=0) if (~moving).any() else 0)
    approach = _axis(ahead - closing * (ahead @ closing))
    middle = np.min([start, *ends.values()], axis=0)[moving].min(0) + np.max([start, *ends.values()], 0)[moving].max(0)
    T = rigid(np.column_stack([closing, np.cross(approach, closing), approach]), middle / 2)
    spread = [np.abs((points - middle / 2) @ closing).mean() for points in (start, *ends.values())]
    strokes = {
        name: np.linspace(low, high, STROKES)[:: 1 if after < spread[0] else -1]
        for (name, (low, high)), after in zip(hand.drives.items(), spread[1:], strict=True)
    }
    poses = [_posed(robot, hand, {name: x[n] for name, x in strokes.items()}) for n in range(STROKES)]
    return np.array([apply(invert(T), each) for each in poses]), moving, T


def _sizes(stroke: Array, moving: Array) -> tuple[dict[str, object], float]:
    """The least sizes whose boxes hold it all through its stroke, and the z of the shut pads' middles."""
    x, y, z = np.abs(stroke[..., 0]), np.abs(stroke[..., 1]), stroke[..., 2]
    tips = z[:, moving].max(axis=1, keepdims=True)
    back, at_tip = tips - z, moving & (tips - z < TIP)
    inner = np.where(at_tip, x, np.inf).min(axis=1, keepdims=True)
    out, width = x - inner, 2 * y[at_tip].max()
    hindered = ~moving | (2 * y > WIDEST_ROOT * width) | ((out < -FLAT) & (inner > TIP))
    root = max(z[hindered].max(), z[:, moving].min()) if hindered.any() else z.min() + EDGE
    finger = z > root
    pad_length = min(back[0, finger[0] & (out[0] < FLAT)].max(), tips.min() - root)
    starts = np.linspace(0, tips.max() - root, STEPS + 1)
    reached = [finger & (back < end - FLAT / 2) for end in starts[1:]]
    steps = np.column_stack(
        [starts[:-1], [out[each].max() for each in reached], [2 * y[each].max() for each in reached]]
    )
    return {
        "finger_thickness": steps[0, 1],
        "finger_width": steps[0, 2],
        "finger_steps": steps[1:][np.diff(steps[:, 1:], axis=0).max(axis=1) > FLAT / 10],
        "opening": 2 * inner.max(),
        "finger_length": tips.max() - root,
        "pad_length": pad_length,
        "advance": tips.max() - tips[0, 0],
        "palm": (2 * x[~finger].max(), 2 * y[~finger].max(), root - z.min()),
    }, tips.max() - pad_length / 2


def load_gripper(path: Path | str, link: str | None = None) -> Gripper:
    """The jaws of a URDF, which may be a whole robot's. `link` names the palm's, if it has several."""
    robot = read_urdf(path := Path(path))
    hand = _hand(path, robot, link)
    try:
        stroke, moving, T = _stroke(robot, hand)
        sizes, middle = _sizes(stroke, moving)
        T = T @ rigid(None, (0, 0, middle))
        sizes["link_pose"] = [*T[:3, 3], *Rotation.from_matrix(T[:3, :3]).as_quat()]
        return Gripper(link=hand.palm, **{name: np.round(np.array(x), 5).tolist() for name, x in sizes.items()})
    except (ValidationError, ValueError) as error:
        raise InputError(f"{path}: {hand.palm} has no parallel jaws; give its sizes in a settings file") from error
