"""An object while it is being mapped."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from objslam.config import Config
from objslam.core.map_object import MapObject, Symmetry
from objslam.core.surface import Measurements
from objslam.geometry.arrays import Array
from objslam.geometry.correction import Correction
from objslam.geometry.planes import heights, plane_of
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import apply, invert
from objslam.shapes.comparison import compare
from objslam.shapes.estimate import Estimate, View
from objslam.shapes.fitting import NOISE_FLOOR
from objslam.shapes.handle import hidden_yaw, turned
from objslam.shapes.observation import Observation
from objslam.shapes.presses import NO_PRESSES, Presses

MISFIT_FLOOR = 0.05  # metres of noise floor for each unit of misfit: a wrong shape must not pull on cameras
HULL_WEIGHT = 0.1  # a hull has its keyframes' errors built in, and odometry has used their depth already
SYMMETRY_TOLERANCE = 0.002
MAX_PAST = 30
UPRIGHT, RESTING_GAP = 0.995, 0.006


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
    presses: Presses = NO_PRESSES
    tie: tuple[int, Array] | None = None  # for a hull: the keyframe that made it, and T_camera_object
    handle_yaw: float | None = None
    splits: int = 0  # keyframes in which several large masks lay on it
    correction: Correction | None = None
    measurements: Measurements | None = None
    refined_with: int = 0  # views
    past: list[tuple[Observation, Array]] = field(default_factory=list)  # before it was moved, with T_object_camera
    past_misfit: float = 0.0
    misses: int = 0  # keyframes that saw through it since one saw it
    unlike: set[tuple[int, int]] = field(default_factory=set)  # absent objects that it was compared with, and when
    ruled_out: set[str] = field(default_factory=set)  # the user's meshes that it is far from

    @property
    def sightings(self) -> frozenset[int]:
        return frozenset([*self.observations, *(observation.keyframe for observation, _ in self.past)])

    @property
    def has_depth(self) -> bool:
        return any(each.has_depth for each in [*self.observations.values(), *(each for each, _ in self.past)])

    @property
    def label(self) -> str | None:
        return self.labels.most_common(1)[0][0] if self.labels else None

    @property
    def misfit(self) -> float:
        if not (known := self.linearisations.values()):
            return self.past_misfit
        return sum(each.contradicted for each in known) / max(sum(each.evidence for each in known), 1)

    def views(self, poses: list[Array], most: int | None = None) -> list[View]:
        """With a limit, the largest view from each stretch of the object's history."""
        views = [View(each, self.estimate.T_world_object @ T) for each, T in self.past]
        views += [View(self.observations[index], poses[index]) for index in sorted(self.observations)]
        if most is not None and len(views) > most:
            areas = [each.rays.areas[each.rays.must_stop].sum() for each, _ in views]
            views = [views[max(part, key=areas.__getitem__)] for part in np.array_split(np.arange(len(views)), most)]
        return views

    def world_points(self, poses: list[Array], count: int = 300) -> Array:
        views = self.views(poses, 6)
        return np.vstack([apply(T, observation.points[: count // len(views)]) for observation, T in views])

    def replace_estimate(self, estimate: Estimate, poses: list[Array]) -> None:
        """For a jump that the linearisations and the correction cannot follow."""
        T_new_old = estimate.T_object_world @ self.estimate.T_world_object
        self.past = [(observation, T_new_old @ T) for observation, T in self.past]
        self.correction, self.measurements = None, None
        self._jump(estimate, poses)

    def detach(self, poses: list[Array]) -> None:
        """It is about to move. Its views so far go with it, and say no more about their cameras."""
        self.past = [(each, self.estimate.T_object_world @ T) for each, T in self.views(poses, MAX_PAST)]
        self.observations, self.past_misfit = {}, self.misfit
        self.linearisations.clear()

    def place(self, T_world_object: Array, poses: list[Array], T_world_support: Array | None) -> None:
        """Move it, shape and all."""
        stance = self.estimate.stance
        if T_world_support is not None and not self.estimate.known:
            T = invert(T_world_support) @ T_world_object
            stance = "free" if T[2, 2] < UPRIGHT else "raised" if abs(T[2, 3]) > RESTING_GAP else "resting"
        self._jump(replace(self.estimate, T_world_object=T_world_object, stance=stance), poses)

    def _jump(self, estimate: Estimate, poses: list[Array]) -> None:
        maker, self.estimate = max(self.observations, default=len(poses) - 1), estimate
        self.tie = (maker, invert(poses[maker]) @ estimate.T_world_object) if estimate.is_hull else None
        self.linearisations.clear()

    def linearise(self, keyframe: int, T_world_camera: Array, level: int, rays: int, config: Config) -> None:
        estimate = self.estimate
        T_object_camera = estimate.T_object_world @ T_world_camera
        found = compare(estimate.field, T_object_camera, self.observations[keyframe], level, rays, config)
        misfit = found.contradicted / max(found.evidence, 1)
        quadratic = found.quadratic.with_noise_floor(NOISE_FLOOR + MISFIT_FLOOR * misfit**2)
        if estimate.is_hull:
            quadratic = Quadratic(HULL_WEIGHT * quadratic.H, HULL_WEIGHT * quadratic.g)
        self.linearisations.pop(keyframe, None)
        self.linearisations[keyframe] = Linearisation(T_object_camera, estimate.shape, quadratic, *found[2:])

    def completed(self, poses: list[Array], T_world_support: Array | None) -> Estimate:
        """The graph leaves out a handle that nothing has shown; the map puts it where it can best be hiding.

        A known object goes into the map in its mesh's frame.
        """
        estimate = self.estimate
        if estimate.known:
            return estimate.with_origin(estimate.known.origin)
        if not estimate.lacks_handle:
            return estimate
        if self.measurements is None:  # otherwise they, and the correction, are tied to the last guess
            floor = _floor(estimate, T_world_support)
            self.handle_yaw = hidden_yaw(estimate, self.views(poses, 12), self.presses, floor)
        return estimate if self.handle_yaw is None else turned(estimate, self.handle_yaw)

    def published(self, poses: list[Array], T_world_support: Array | None) -> MapObject:
        estimate = self.completed(poses, T_world_support)
        T_shown_own = estimate.T_object_world @ self.estimate.T_world_object
        return MapObject(
            self.id,
            estimate.category,
            estimate.T_world_object,
            estimate.field.frozen(),
            self.correction,
            _floor(estimate, T_world_support),
            code=None if estimate.hull else estimate.shape[3:],
            scale=None if estimate.hull else np.exp(estimate.shape[:3]),
            handle="seen" if self.estimate.with_handle else "guessed" if estimate.with_handle else "none",
            symmetry=_symmetry(estimate),
            stance=estimate.stance,
            views=len(self.sightings),
            presses=round(self.presses.shares.sum()),
            misfit=float(self.misfit),
            earlier_views={observation.keyframe: T_shown_own @ T for observation, T in self.past},
            measurements=self.measurements,
            model=estimate.known.name if estimate.known else None,
            symmetries=estimate.known.symmetries if estimate.known else None,
        )


def _floor(estimate: Estimate, T_world_support: Array | None) -> Array | None:
    """The plane that the object rests on, in its own frame."""
    if estimate.known:
        return None
    if estimate.hull or estimate.stance == "raised":
        return np.array([0.0, 0.0, 1.0, 0.0])
    plane = None if T_world_support is None else plane_of(estimate.T_object_world @ T_world_support)
    return plane if plane is not None and heights(plane, estimate.field.bounds.mean(axis=0)) > 0 else None


def _symmetry(estimate: Estimate) -> Symmetry:
    profile, stretch = estimate.field.profile, estimate.field.stretch
    if estimate.hull or estimate.with_handle or np.abs(profile[1]).max() > SYMMETRY_TOLERANCE:
        return "none"
    ovality = np.abs(profile[0] * np.log(stretch) + profile[2]) + np.abs(profile[3])
    return "half-turn" if ovality.max() > SYMMETRY_TOLERANCE else "axial"
