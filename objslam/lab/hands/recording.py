"""A turning as a wrist camera's recording, with colour, at 30 frames a second."""

from typing import NamedTuple

import numpy as np
import torch

from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.kinematics import link_poses, placed
from objslam.geometry.meshing import face_normals, unit
from objslam.geometry.painted import Painted
from objslam.geometry.rasteriser import merge, rasterise
from objslam.geometry.transforms import interpolate, invert
from objslam.io.sources.joints import JointLog
from objslam.io.sources.poses import PoseLog
from objslam.lab.hands.learning import misread
from objslam.lab.hands.rollouts import Turning
from objslam.lab.hands.wrist_depth import spoilt
from objslam.perception.device import best_device
from objslam.perception.world.rig import CAMERA, RATE, Rig

BETWEEN, ENLARGED = 3, 3  # frames to a step; and their pixels to one of the model's
HAND, ROOM = (55, 55, 60), (150, 150, 145)  # colours


class Recorded(NamedTuple):
    """The world is the frame of the hand's root."""

    frames: list[Frame]
    joints: JointLog
    contacts: JointLog
    truth: PoseLog


def _shot(rig: Rig, thing: Painted, joints: Array) -> tuple[Array, Array, Array]:
    """Colour, depth and the object's pixels. The lamp is beside the camera."""
    hand = placed(rig.linkage.meshes, link_poses(rig.linkage.root, rig.linkage.joints, joints))
    mesh, owner = merge([thing.mesh, hand])
    raster = rasterise(mesh, invert(rig.T_root_camera), CAMERA.enlarged(ENLARGED))
    paint = raster.interpolate(mesh, np.vstack([thing.colours, np.tile(HAND, (len(hand.vertices), 1))]))
    light = 0.55 + 0.45 * np.abs(unit(face_normals(mesh)) @ rig.T_root_camera[:3, :3] @ unit(np.array([0.4, 0.3, 1])))
    colour = np.where(raster.face[..., None] < 0, ROOM, paint * light[raster.face, None])
    return colour, raster.depth, (raster.face >= 0) & (owner[raster.face] == 0)


def recorded(rig: Rig, turning: Turning, thing: Painted, seed: int) -> Recorded:
    """From the first frame that shows the object well, until it falls. Poses between steps are interpolated."""
    rng, steps = np.random.default_rng(seed), np.arange(len(turning.joints))[~turning.dropped] / RATE
    truth = PoseLog("truth", steps, list(turning.T_root_object[: len(steps)]))
    joints = JointLog("joints", steps, turning.joints[: len(steps)])
    times = np.arange(BETWEEN * (len(steps) - 1)) / BETWEEN / RATE
    cuts = (divmod(k, BETWEEN) for k in range(len(times)))
    poses = [interpolate(truth.poses[step], truth.poses[step + 1], part / BETWEEN) for step, part in cuts]
    shots = (_shot(rig, thing.moved(T), joints.at(time)) for time, T in zip(times, poses, strict=True))  # type: ignore[arg-type]
    colours, clean, masks = map(np.array, zip(*shots, strict=True))
    torch.manual_seed(seed)
    films = (torch.from_numpy(each).to(best_device())[None] for each in (clean, masks, turning.contacts[: len(steps)]))
    depths = spoilt(next(films), next(films), rig.range, BETWEEN * RATE)[0].cpu().numpy()
    contacts = JointLog("contacts", steps, (misread(next(films))[0] > 0).float().cpu().numpy())
    shown = (masks & (depths > 0)).sum(axis=(1, 2))[: len(times) // 3]
    first, frames = int(np.argmax(shown > 0.8 * shown.max())), list[Frame]()
    for k in range(first, len(times)):
        colour = (colours[k] + rng.normal(0, 2, colours[k].shape)).clip(0, 255).astype(np.uint8)
        mask = None if frames else Masks(masks[k].astype(np.uint8))
        frames.append(Frame(float(times[k]), colour, depths[k], CAMERA.enlarged(ENLARGED), mask, rig.T_root_camera))
    return Recorded(frames, joints, contacts, PoseLog("truth", times[first:], poses[first:]))
