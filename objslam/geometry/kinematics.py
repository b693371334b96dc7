"""A robot's links, placed by its joints, and the pixels that they fill."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.meshing import Mesh
from objslam.geometry.rasteriser import merge, rasterise
from objslam.geometry.transforms import apply, exp

COLUMNS, MARGIN = 213, 1  # of the picture in which the links are drawn, and the cells that they are grown by


class Joint(NamedTuple):
    parent: str
    child: str
    T_parent_joint: Array
    twist: Array  # for each unit of its position; zero if it is fixed
    driver: int = 0  # its position is `gain * positions[driver] + offset`
    gain: float = 1.0
    offset: float = 0.0


class Linkage(NamedTuple):
    """A robot, as its description has it."""

    root: str
    joints: list[Joint]  # from the root outwards
    names: list[str]  # of the positions that drive them
    limits: Array  # (positions, 2); infinite where there are none
    meshes: dict[str, Mesh]  # each in its link's frame

    def drawn(self, positions: Array, T_camera_root: Array, camera: Camera) -> Array:
        """Its depth image, with 0 where it is not."""
        return rasterise(
            placed(self.meshes, link_poses(self.root, self.joints, positions)), T_camera_root, camera
        ).depth


def placed(meshes: Mapping[str, Mesh], poses: Mapping[str, Array]) -> Mesh:
    return merge([Mesh(apply(poses[name], mesh.vertices), mesh.faces) for name, mesh in meshes.items()])[0]


def link_poses(root: str, joints: Sequence[Joint], positions: Array) -> dict[str, Array]:
    """Each T_root_link. A joint comes after the one that places its parent."""
    poses = {root: np.eye(4)}
    for parent, child, T, twist, driver, gain, offset in joints:
        poses[child] = poses[parent] @ (T @ exp(twist * (gain * positions[driver] + offset)) if twist.any() else T)
    return poses


def drawn_depth(meshes: Mapping[str, Mesh], T_camera_links: Mapping[str, Array], camera: Camera) -> Array:
    """The depth of the nearest link at or beside each pixel; infinite where there is none."""
    step = max(1, camera.width // COLUMNS)
    cells = camera._replace(cx=camera.cx - (step - 1) / 2, cy=camera.cy - (step - 1) / 2).subsampled(step)
    depth = rasterise(placed(meshes, T_camera_links), np.eye(4), cells).depth
    nearest = cv2.erode(np.where(depth > 0, depth, np.float32(np.inf)), None, iterations=MARGIN)
    return cv2.resize(nearest, None, fx=step, fy=step, interpolation=cv2.INTER_NEAREST)[: camera.height, : camera.width]
