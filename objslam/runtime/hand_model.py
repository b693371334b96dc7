"""A world model beside the tracker of a free object: it mends each frame's depth, and says how the object moves."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import apply, invert
from objslam.io.sources.hand import Hand
from objslam.io.sources.joints import JointLog, Joints, open_joints
from objslam.perception.world.model import Estimate, WorldModel
from objslam.perception.world.rig import RATE
from objslam.tracking.free.motion import Velocity

MISPLACED = 0.01  # metres from the camera that the model was trained for
SURE = 0.8  # the probability at which a pixel is taken for the object's
ENOUGH = 0.35  # of its pixels: with that many measured, the tracker is more exact without guesses
UNSTEADY = 2.0  # a frame's motion is less sure than a whole step's


class Help(NamedTuple):
    frame: Frame
    velocity: Velocity | None = None
    guessed: bool = False  # most of the object's depth is the model's


class HandModel:
    """`contacts` has a column for each of the model's `contact_names`."""

    def __init__(self, model: WorldModel, hand: Hand, contacts: Joints | None = None) -> None:
        if sorted(hand.joint_names) != sorted(model.joint_names):
            raise InputError(
                f"the world model is for the {len(model.joint_names)} joints {', '.join(model.joint_names)},"
                f" and this one has {len(hand.joint_names)} others; train one with `objslam train world-model`"
            )
        theirs = {each.child: each.T_parent_joint for each in hand.linkage.joints}
        for each in model.rig.linkage.joints:
            if np.abs(theirs.get(each.child, each.T_parent_joint) - each.T_parent_joint).max() > MISPLACED:
                raise InputError(
                    f"the world model's hand has its {each.child} elsewhere, as a right hand has for a left one;"
                    " train one for this hand with `objslam train world-model`"
                )
        self._model, self._hand, self._contacts, self._due = model, hand, contacts, -np.inf
        self._order = [hand.joint_names.index(name) for name in model.joint_names]
        self._velocity: Velocity | None = None
        model.reset()

    def helped(self, frame: Frame) -> Help:
        if (joints := self._hand.joints.at(frame.time)) is None:
            return Help(frame)
        model, T_world_root = self._model, self._hand.T_world_root
        T_root_camera = invert(T_world_root) @ (np.eye(4) if frame.T_world_camera is None else frame.T_world_camera)
        T_model_camera = invert(model.T_root_camera) @ T_root_camera
        if (off := np.linalg.norm(T_model_camera[:3, 3])) > MISPLACED:
            raise InputError(
                f"the camera is {100 * off:.0f} cm from where the world model has it; check --base, or train"
                " one for this mount with `objslam train world-model --camera`"
            )
        contacts = self._contacts.at(frame.time) if self._contacts else None
        given = model.seen_as(frame.depth, frame.camera, T_root_camera), joints[self._order]
        if frame.time >= self._due:
            estimate, R = model.step(*given, None if contacts is None else contacts > 0.5), T_world_root[:3, :3]
            self._due = max(self._due, frame.time - 0.15 / RATE) + 1 / RATE
            sigmas = UNSTEADY * np.sqrt(estimate.velocity_sigma.reshape(2, 3) ** 2 @ (R**2).T).ravel()
            middle = apply(T_world_root, estimate.T_root_object[:3, 3])
            self._velocity = Velocity((estimate.velocity.reshape(2, 3) @ R.T).ravel(), sigmas, middle)
        else:
            estimate = model.peek(*given, None if contacts is None else contacts > 0.5)
        own = estimate.mask > SURE
        if np.count_nonzero(given[0][own]) >= ENOUGH * np.count_nonzero(own):
            return Help(frame, self._velocity)
        return Help(replace(frame, depth=self._mended(frame, estimate, T_model_camera)), self._velocity, True)

    def _mended(self, frame: Frame, estimate: Estimate, T_model_camera: Array) -> Array:
        """Holes in the object are filled. What was measured is finer than the model's pixels, and stays."""
        camera, times = self._model.camera, max(round(frame.camera.fx / self._model.camera.fx), 1)
        depth, mask = (cv2.resize(x, None, fx=times, fy=times) for x in (estimate.object_depth, estimate.mask))
        finer = camera.enlarged(times)
        cleaned = finer.warped(depth * (mask > SURE), T_model_camera, frame.camera, self._model.rig.range)
        return np.where(frame.depth > 0, frame.depth, cleaned)


def hand_model(
    hand: Hand | None, model: WorldModel | None, contacts: Path | str | Joints | None, times: Array | None
) -> HandModel | None:
    """Contacts alone ask for the shipped model. `times` are the frames'."""
    if model is None and contacts is None:
        return None
    if hand is None:
        raise InputError("a world model reads the hand's joints; give its --urdf and --joints")
    model = model or WorldModel()
    try:
        switches = open_joints(contacts, model.contact_names) if isinstance(contacts, Path | str) else contacts
    except InputError as error:
        raise InputError(str(error).replace("in radians or metres", "a 0 or 1 for each of")) from error
    if isinstance(switches, JointLog) and times is not None and all(switches.at(each) is None for each in times):
        raise InputError(f"{switches.name}: no contacts are at the time of a frame; use one clock")
    return HandModel(model, hand, switches)
