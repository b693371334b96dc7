"""How far to trust the robot's poses and the tracker's links, measured from how they differ.

A link's own information leaves out what its samples share: between views far apart, outlines and shading shift, and
the camera seems to have gone a little further round the scene. That error and the robot's differ in form, so the
differences between the two tell them apart.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from objslam.config import Config
from objslam.core.frame import Keyframe, Link
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import adjoint, exp, invert, log, rigid, turn

USUAL = np.array([0.003, 0.0012, 1.5, 0.002])  # the fields of PoseNoise
SPREAD, TAILS = 1.0, 8  # of the logarithms about the usual values; degrees of freedom of the differences
MIN_LINKS, MAX_LINKS, SCENE_RANGE = 4, 150, 0.65
_ORBIT = adjoint(rigid(None, (0, 0, SCENE_RANGE)))[:, :3]


def _orbit(link: Link) -> Array:
    """The covariance of turning about the scene by as much as the link moves."""
    motion = max(turn(link.T_other_camera), float(np.linalg.norm(link.T_other_camera[:3, 3])) / SCENE_RANGE)
    return motion**2 * _ORBIT @ _ORBIT.T


class PoseNoise(NamedTuple):
    rotation: float  # the deviations of a given pose
    position: float
    link_scale: float = 1.0  # of a link's own deviations
    link_orbit: float = 0.0  # radians round the scene, for each that it moves

    @classmethod
    def stated(cls, config: Config) -> "PoseNoise":
        return cls(config.pose_sigma_rotation or USUAL[0], config.pose_sigma_position or USUAL[1])

    def covariance(self, link: Link) -> Array:
        return self.link_scale**2 * np.linalg.inv(link.information) + self.link_orbit**2 * _orbit(link)

    def fused(self, T_world_other: Array, link: Link, given: Array) -> Array:
        """The pose that a link and the robot together give."""
        T, seen = T_world_other @ link.T_other_camera, self.covariance(link)
        robot = np.diag(np.repeat([self.rotation, self.position], 3) ** 2)
        return T @ exp(seen @ np.linalg.solve(seen + robot, log(invert(T) @ given)))


def measured_noise(keyframes: Mapping[int, Keyframe], among: Collection[int], config: Config) -> PoseNoise:
    """The likeliest, given the links of those keyframes. What the settings state is kept."""
    errors, parts = [], []
    for index in among:
        for link in keyframes[index].links:
            given, other = keyframes[index].frame.T_world_camera, keyframes[link.other].frame.T_world_camera
            if (
                given is not None
                and other is not None
                and link.measured
                and keyframes[index].frame.sensor.mount == "wrist"
            ):
                errors.append(log(invert(invert(other) @ given) @ link.T_other_camera))
                both = np.hstack([np.eye(6), adjoint(invert(link.T_other_camera))]).reshape(6, 2, 2, 3)
                turns, shifts = (both[:, :, kind].reshape(6, 6) for kind in range(2))
                parts.append([turns @ turns.T, shifts @ shifts.T, np.linalg.inv(link.information), _orbit(link)])
    if len(errors) < MIN_LINKS:
        return PoseNoise.stated(config)
    stated = np.array([config.pose_sigma_rotation or 0, config.pose_sigma_position or 0, 0, 0])
    differences, covariances = np.array(errors[-MAX_LINKS:]), np.array(parts[-MAX_LINKS:])

    def values(logarithms: Array) -> Array:
        return np.where(stated > 0, stated, USUAL * np.exp(logarithms))

    def cost(logarithms: Array) -> float:
        total = np.einsum("k,nkij->nij", values(logarithms) ** 2, covariances)
        squared = np.einsum("ni,ni->n", differences, np.linalg.solve(total, differences[..., None])[..., 0])
        likelihood = (np.linalg.slogdet(total)[1] + (TAILS + 6) * np.log1p(squared / TAILS)).sum() / 2
        return float(likelihood + logarithms @ logarithms / (2 * SPREAD**2))

    return PoseNoise(*values(minimize(cost, np.zeros(4), method="L-BFGS-B", bounds=[(-3, 3)] * 4, tol=1e-3).x))
