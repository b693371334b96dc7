"""An object while it is being mapped."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from objslam.config import Config
from objslam.geometry.arrays import Array
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import apply
from objslam.model.map_object import Handle, MapObject, Symmetry
from objslam.shape.comparison import compare
from objslam.shape.estimate import Estimate, View
from objslam.shape.fitting import NOISE_FLOOR
from objslam.shape.handle import hidden_yaw, turned
from objslam.shape.observation import Observation

MISFIT_FLOOR = 0.05  # metres of noise floor for each unit of misfit: a wrong shape must not pull on cameras
SYMMETRY_TOLERANCE = 0.002


class Linearisation(NamedTuple):
    """One observation's cost around the variables at which it was last rendered."""

    T_object_camera: Array
    shape: Array
    quadratic: Quadratic
    evidence: float
    contradicted: float


@dataclass(eq=False)
class Landmark:
    id: int
    estimate: Estimate
    observations: dict[int, Observation]  # by keyframe
    labels: Counter[str] = field(default_factory=Counter)
    linearisations: dict[int, Linearisation] = field(default_factory=dict)  # the stalest first
    recognised_with: int = 1  # observations

    @property
    def label(self) -> str | None:
        return self.labels.most_common(1)[0][0] if self.labels else None

    @property
    def misfit(self) -> float:
        known = self.linearisations.values()
        return sum(each.contradicted for each in known) / max(sum(each.evidence for each in known), 1)

    def views(self, poses: list[Array], most: int | None = None) -> list[View]:
        """With a limit, the largest view from each stretch of the object's history."""
        observations = [self.observations[index] for index in sorted(self.observations)]
        if most is not None and len(observations) > most:
            stretches = np.array_split(np.arange(len(observations)), most)
            areas = [each.rays.areas[each.rays.must_stop].sum() for each in observations]
            observations = [observations[max(stretch, key=areas.__getitem__)] for stretch in stretches]
        return [View(each, poses[each.keyframe]) for each in observations]

    def world_points(self, poses: list[Array], count: int = 300) -> Array:
        views = self.views(poses, 6)
        return np.vstack([apply(T, observation.points[: count // len(views)]) for observation, T in views])

    def replace_estimate(self, estimate: Estimate) -> None:
        """For a jump that the linearisations cannot follow."""
        self.estimate = estimate
        self.linearisations.clear()

    def linearise(self, keyframe: int, T_world_camera: Array, level: int, rays: int, config: Config) -> None:
        estimate = self.estimate
        T_object_camera = estimate.T_object_world @ T_world_camera
        found = compare(estimate.field, T_object_camera, self.observations[keyframe], level, rays, config)
        misfit = found.contradicted / max(found.evidence, 1)
        quadratic = found.quadratic.with_noise_floor(NOISE_FLOOR + MISFIT_FLOOR * misfit**2)
        self.linearisations.pop(keyframe, None)
        self.linearisations[keyframe] = Linearisation(T_object_camera, estimate.shape, quadratic, *found[2:])

    def published(self, poses: list[Array]) -> MapObject:
        """The graph leaves out a handle that nothing has shown; the map puts it where it can best be hiding."""
        estimate = self.estimate
        handle: Handle = "seen" if estimate.with_handle else "none"
        if handle == "none" and estimate.prior.can_have_handle(estimate.category):
            yaw = hidden_yaw(estimate, self.views(poses, 12))
            if yaw is not None:
                estimate, handle = turned(estimate, yaw), "guessed"
        base = estimate.field._replace(jacobian=estimate.field.jacobian[:, :0].copy())
        return MapObject(
            self.id,
            estimate.category,
            estimate.T_world_object,
            base,
            code=estimate.shape[3:],
            scale=np.exp(estimate.shape[:3]),
            handle=handle,
            symmetry=_symmetry(estimate),
            views=len(self.observations),
            misfit=self.misfit,
        )


def _symmetry(estimate: Estimate) -> Symmetry:
    profile, stretch = estimate.field.profile, estimate.field.stretch
    if estimate.with_handle or np.abs(profile[1]).max() > SYMMETRY_TOLERANCE:
        return "none"
    ovality = np.abs(profile[0] * np.log(stretch) + profile[2]) + np.abs(profile[3])
    return "half-turn" if ovality.max() > SYMMETRY_TOLERANCE else "axial"
