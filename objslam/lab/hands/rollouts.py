"""What a world model learns from: a hand's steps, with the truth beside them."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh, face_normals
from objslam.geometry.rasteriser import rasterise
from objslam.geometry.transforms import exp, invert
from objslam.perception.layers import Values
from objslam.perception.world.network import MOTION, basis
from objslam.perception.world.rig import CAMERA, Rig

WARNING = 5  # steps before a drop at which it counts as about to happen
MISCOUNT, MISMOUNT = 0.008, np.array([0.008] * 3 + [0.001] * 3)  # deviations: of the encoders' zeros; of the camera


class Turning(NamedTuple):
    """What the physics did, at each step."""

    mesh: Mesh
    joints: Array
    action: Array  # the targets that the servos had during the step before
    contacts: Array
    T_root_object: Array
    dropped: Array


class Rollout(NamedTuple):
    """Arrays, or in a batch tensors."""

    depth: Values  # as clean as it is known, in metres; 0 where there is nothing near, and NaN where that is unknown
    mask: Values  # the object's pixels
    hand: Values  # the hand's depth, as the estimator draws it
    joints: Values
    action: Values
    contacts: Values
    position: Values  # this and the next two are in the network's units
    motion: Values
    shape: Values  # NaN without the object's surface
    dropped: Values
    dropping: Values


def surface_of(mesh: Mesh, count: int = 3000) -> Array:
    rng, areas = np.random.default_rng(0), np.linalg.norm(face_normals(mesh), axis=1)
    corners = mesh.vertices[mesh.faces[rng.choice(len(areas), count, p=areas / areas.sum())]]
    return np.einsum("nk,nki->ni", rng.dirichlet(np.ones(3), count), corners)


def labels_of(rig: Rig, poses: Array, surface: Array | None, dropped: Array) -> tuple[Array, ...]:
    """The last five of a `Rollout`. The object's origin is its middle."""
    R, places = poses[:, :3, :3], (poses[:, :3, 3] - rig.seat) / rig.size
    turns = Rotation.from_matrix(R[1:] @ R[:-1].swapaxes(1, 2)).as_rotvec()
    motion = np.vstack([np.zeros(6), np.hstack([turns, np.diff(places, axis=0)])]) / MOTION
    shape = np.full((len(poses), *basis().shape), np.nan)
    if surface is not None:
        nearest = surface[KDTree(surface).query(rig.size * basis() @ R)[1]]
        shape = nearest @ R.swapaxes(1, 2) / rig.size - basis()
    dropping = np.array([dropped[k : k + WARNING + 1].any() for k in range(len(dropped))])
    return *(each.astype(np.float32) for each in (places, motion, shape.reshape(len(poses), -1))), dropped, dropping


def filmed(rig: Rig, turning: Turning, seed: int) -> Rollout:
    """The camera and the joints are a little off where the rig has them."""
    rng = np.random.default_rng(seed)
    T_camera_root = invert(rig.T_root_camera @ exp(rng.normal(0, MISMOUNT)))
    span = np.ptp(rig.linkage.limits, axis=1).clip(0, 1)
    errors = MISCOUNT * span * (rng.normal(size=len(span)) + 0.3 * rng.normal(size=turning.joints.shape))
    joints = (turning.joints + errors).astype(np.float32)
    hand = np.array([rig.linkage.drawn(each, T_camera_root, CAMERA) for each in turning.joints])
    thing = np.array([rasterise(turning.mesh, T_camera_root @ T, CAMERA).depth for T in turning.T_root_object])
    mask = (thing > 0) & ((hand == 0) | (thing < hand))
    pictures = np.where(mask, thing, hand).astype(np.float16), mask, np.array(list(map(rig.drawn, joints)), np.float16)
    labels = labels_of(rig, turning.T_root_object, surface_of(turning.mesh), turning.dropped)
    return Rollout(*pictures, joints, turning.action.astype(np.float32), turning.contacts, *labels)
