"""The world model at work: a step's measurements in, the state of hand and object out."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from safetensors import SafetensorError, safe_open
from scipy.special import expit

from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.geometry.transforms import exp, orthonormalised, rigid
from objslam.perception.layers import WEIGHTS, Layers
from objslam.perception.world import network
from objslam.perception.world.network import MOTION, Memory
from objslam.perception.world.rig import CAMERA, RATE, Rig
from objslam.perception.world.senses import senses_of

SHIPPED = WEIGHTS / "world_model.safetensors"
DEVIATION = 1.4  # over the mean size of an error, which is what the network learns to expect
OVERSHOOT = 1.0  # radians beyond a joint's limits that no real reading is
FARTHEST = 20.0  # metres: a median depth beyond it is in other units


class Estimate(NamedTuple):
    """Vectors are along the axes of the hand's root, and each `_sigma` is a standard deviation."""

    depth: Array  # of the hand and the object, in metres; 0 where there is neither
    object_depth: Array  # what it is at each pixel if the object is there
    depth_sigma: Array  # of that
    mask: Array  # the probability that a pixel shows the object
    contacts: Array  # probabilities
    T_root_object: Array  # at its middle, with the axes that the root had at `reset`
    pose_sigma: Array  # (6,): of its turn and its position
    velocity: Array  # (6,): over the last step, in radians and metres a second
    velocity_sigma: Array
    shape: Array  # (64, 3): from each of `WorldModel.basis` to the nearest point of the surface
    shape_sigma: Array  # (64,)
    drop: float  # the probability that it falls within half a second, or has fallen
    state: Array  # 16 numbers from -1 to 1, for a policy


class WorldModel:
    """It remembers, so give it each step in turn, ten a second. `weights` come from `objslam train world-model`."""

    camera: Camera = CAMERA

    def __init__(self, weights: Path | str | None = None) -> None:
        try:
            with safe_open(weights or SHIPPED, "np") as file:
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                self.rig = Rig.restored(file.metadata()["rig"], arrays)
            self._layers = Layers(arrays)
            self.reset()
            self.peek(None, self.rig.linkage.limits.mean(axis=1))
        except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{weights}: not a world model; name a file from `objslam train world-model`") from error

    @property
    def joint_names(self) -> list[str]:
        return self.rig.linkage.names

    @property
    def contact_names(self) -> list[str]:
        return self.rig.contact_names

    @property
    def T_root_camera(self) -> Array:
        return self.rig.T_root_camera

    @property
    def basis(self) -> Array:
        """(64, 3): fixed points about the object's middle."""
        return self.rig.size * network.basis()

    def reset(self) -> None:
        """For a new object, or a new grasp."""
        self._memory: Memory | None = None
        self._turn, self._turn_variance = np.eye(4), np.zeros(3)

    def step(
        self, depth: Array | None, joints: ArrayLike, contacts: ArrayLike | None = None, action: ArrayLike | None = None
    ) -> Estimate:
        """`action` is the joints' targets since the last step. All but `joints` may be None."""
        estimate, self._memory = self._estimated(depth, joints, contacts, action)
        self._turn, self._turn_variance = rigid(estimate.T_root_object[:3, :3]), estimate.pose_sigma[:3] ** 2
        return estimate

    def peek(
        self, depth: Array | None, joints: ArrayLike, contacts: ArrayLike | None = None, action: ArrayLike | None = None
    ) -> Estimate:
        """As `step`, but nothing is remembered: for the frames between two steps."""
        return self._estimated(depth, joints, contacts, action)[0]

    def _row(self, what: str, given: ArrayLike, names: list[str]) -> Array:
        try:
            row = np.asarray(given, np.float32)
        except (TypeError, ValueError) as error:
            raise InputError(f"{what}: not a list of numbers; give one for each of {', '.join(names)}") from error
        if row.shape != (len(names),):
            raise InputError(
                f"{what}: got {' by '.join(map(str, row.shape)) or 1} numbers, but this model's hand has {len(names)};"
                f" give {', '.join(names)}, or train one for your hand with `objslam train world-model`"
            )
        if not np.isfinite(row).all():
            raise InputError(f"{what}: {names[np.isfinite(row).argmin()]} is not finite; skip this step")
        return row

    def _positions(self, what: str, given: ArrayLike) -> Array:
        row, (lower, upper) = self._row(what, given, self.joint_names), self.rig.linkage.limits.T
        if (excess := np.maximum(lower - row, row - upper)).max() > OVERSHOOT:
            name, value = self.joint_names[excess.argmax()], row[excess.argmax()]
            raise InputError(f"{what}: {name} is {value:g}, far past its limit; give radians and metres")
        return row

    def _picture(self, depth: Array | None) -> Array:
        size = CAMERA.height, CAMERA.width
        if depth is None:
            return np.zeros(size, np.float32)
        if (depth := np.asarray(depth)).shape != size or depth.dtype.kind != "f":
            raise InputError(
                f"depth is {depth.dtype} {depth.shape}; give float metres of shape {size}, as `seen_as` makes"
            )
        depth = np.nan_to_num(depth, posinf=0, neginf=0).clip(0).astype(np.float32)
        if 2 * np.count_nonzero(depth > FARTHEST) > np.count_nonzero(depth):
            raise InputError(f"most of the depth is over {FARTHEST:g}; give it in metres")
        return depth

    def seen_as(self, depth: Array, camera: Camera, T_root_camera: Array | None = None) -> Array:
        """Any camera's depth as the model's own would have it. By default the two are in one place."""
        if depth.shape != (camera.height, camera.width) or depth.dtype.kind != "f":
            raise InputError(f"depth is {depth.dtype} {depth.shape}; give float metres of the camera's size")
        T = np.eye(4) if T_root_camera is None else np.linalg.solve(T_root_camera, self.T_root_camera)
        return camera.warped(np.nan_to_num(depth, posinf=0), T, CAMERA, self.rig.range)

    def _estimated(
        self, depth: Array | None, joints: ArrayLike, contacts: ArrayLike | None, action: ArrayLike | None
    ) -> tuple[Estimate, Memory]:
        layers, rig, names, positions = self._layers, self.rig, self.contact_names, self._positions("joints", joints)
        closed = np.zeros(len(names)) if contacts is None else 2.0 * (self._row("contacts", contacts, names) > 0) - 1
        targets = positions if action is None else self._positions("action", action)
        pictures = self._picture(depth), rig.drawn(positions)
        senses = senses_of(layers, rig, *pictures, positions, targets, closed.astype(np.float32))
        readings = network.readings_of(layers, senses)
        before = self._memory or network.blank(layers, readings, senses.body)
        pixels = network.remembered(layers, before.pixels, readings)
        seen = network.seen_in(layers, readings, pixels, before.pixels)
        memory, _ = network.advanced(layers, before, pixels, seen, senses.body)
        belief, summary = network.belief_of(layers, memory, seen, len(names))
        picture = network.picture_of(layers, senses, seen, memory, summary)

        units, moves = MOTION * np.repeat([1, rig.size], 3), self._memory is not None
        motion, sigmas = units * belief.motion, DEVIATION * np.exp(belief.doubts) * np.r_[[rig.size] * 3, units]
        turn = orthonormalised(exp(moves * np.r_[motion[:3], 0, 0, 0]) @ self._turn)
        near, rest = (rig.range + rig.size * each for each in picture[:2])
        estimate = Estimate(
            np.where(picture.is_object > 0, near, rest * (picture.is_rest > 0)),
            near,
            DEVIATION * rig.size * np.exp(picture.doubt),
            expit(picture.is_object),
            expit(belief.contacts),
            rigid(turn[:3, :3], rig.seat + rig.size * belief.position),
            np.r_[np.sqrt(self._turn_variance + moves * sigmas[3:6] ** 2), sigmas[:3]],
            RATE * motion,
            RATE * sigmas[3:],
            rig.size * belief.shape.reshape(-1, 3),
            rig.size * np.exp(belief.shape_doubts),
            float(expit(belief.drop)),
            belief.state,
        )
        return estimate, memory
