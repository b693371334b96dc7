"""An object while it is being mapped."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from objslam.config import Config
from objslam.core.map_object import MapObject
from objslam.core.measurement import NOTHING, Measurement
from objslam.core.motion import UnusedMask
from objslam.core.paint import Paint
from objslam.core.surface import Coverage
from objslam.geometry.arrays import Array
from objslam.geometry.correction import Correction
from objslam.geometry.field import Field, nearest
from objslam.geometry.planes import heights
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import apply, invert, rigid
from objslam.mapping.planes import Plane, plane_in
from objslam.shapes.comparison import compare
from objslam.shapes.estimate import Estimate
from objslam.shapes.fitting import VIEW_SIGMA
from objslam.shapes.handle import hidden_yaw, turned
from objslam.shapes.observation import Observation, View
from objslam.shapes.shape import OTHER, CodedShape, CompletedShape, MeshShape, lacks_handle

MISFIT_SIGMA = 0.05  # metres of shared error for each unit of squared misfit: a wrong shape must not pull on cameras
COMPLETED_WEIGHT = 0.1  # it has its keyframes' errors built in, and odometry has used their depth already
MAX_PAST, SAMPLED_VIEWS, NO_KEYFRAME = 12, 6, -1
Poses = Mapping[int, Array]  # T_world_camera, by keyframe


class Linearisation(NamedTuple):
    """One observation's cost around the variables at which it was last rendered."""

    T_object_camera: Array
    variables: Array
    quadratic: Quadratic
    evidence: float
    contradicted: float


class Seen(NamedTuple):
    """Points that were measured on an object, in the world."""

    points: Array
    normals: Array
    tones: Array

    @classmethod
    def of(cls, views: list[View], count: int) -> "Seen":
        rows = slice(count // len(views))
        parts = [(apply(T, x.points[rows]), x.normals[rows] @ T[:3, :3].T, x.tones[rows]) for x, T in views]
        return cls(*(np.vstack(column) for column in zip(*parts, strict=True)))


class Detail(NamedTuple):
    """What is fitted on top of a shape, in the frame of `Landmark.completed`."""

    correction: Correction | None = None
    coverage: Coverage | None = None
    cut: Field | None = None
    views: int = 0
    paint: Paint | None = None
    baked: Field | None = None  # a completed shape with its correction


@dataclass(eq=False)
class Landmark:
    id: int
    estimate: Estimate
    ground: Plane | None
    observations: dict[int, Observation]  # by keyframe, since it last moved
    past: list[tuple[Observation, Array]] = field(default_factory=list)  # from before, with T_object_camera
    linearisations: dict[int, Linearisation] = field(default_factory=dict)  # the stalest first
    presses: Measurement = NOTHING
    tie: tuple[int, Array] | None = None  # if completed: the keyframe that made it, and T_camera_object
    detail: Detail = field(default_factory=Detail)
    handle_yaw: float | None = None
    past_misfit: float = 0.0
    recognised_with: int = 1  # observations
    ruled_out: set[str] = field(default_factory=set)  # the user's meshes that it is far from
    # The evidence.
    names: Counter[str] = field(default_factory=Counter)  # of its masks
    given: list[UnusedMask] = field(default_factory=list)  # the user's first masks of it, for if it proves false
    label: str | None = None  # the user's name for it
    existence: float = 0.0  # log odds
    departure: float = 0.0  # it has left its place when this reaches 1
    split: float = 0.0  # log odds that it is several objects
    joined: defaultdict[int, set[int]] = field(default_factory=lambda: defaultdict(set))  # one mask with another id
    unlike: set[tuple[int, int]] = field(default_factory=set)  # absent objects that it was compared with, and when
    since: int = -1  # the last keyframe that it is known not to have been here in
    moves: int = 0
    rests: tuple[tuple[int, ...], Plane | None] | None = None  # on which ids and support, once that is worked out

    @property
    def keyframes(self) -> frozenset[int]:
        return frozenset([*self.observations, *(observation.keyframe for observation, _ in self.past)]) - {NO_KEYFRAME}

    @property
    def has_depth(self) -> bool:
        return any(each.has_depth for each in [*self.observations.values(), *(each for each, _ in self.past)])

    @property
    def is_completed(self) -> bool:
        return isinstance(self.estimate.shape, CompletedShape)

    @property
    def name(self) -> str | None:
        """A detector says "other" of whatever it sees from an odd side, so that vote counts for less."""
        return max(self.names, key=lambda x: self.names[x] / (1 if self.given or x != OTHER else 4), default=None)

    @property
    def is_box(self) -> bool:
        return isinstance(self.estimate.shape, CompletedShape) and self.estimate.shape.is_box

    @property
    def misfit(self) -> float:
        if not (known := self.linearisations.values()):
            return self.past_misfit
        return sum(each.contradicted for each in known) / max(sum(each.evidence for each in known), 1)

    def views(self, poses: Poses, most: int | None = None, with_past: bool = True) -> list[View]:
        """With a limit, the largest view from each stretch of the object's history."""
        views = [View(each, self.estimate.T_world_object @ T) for each, T in self.past if with_past]
        views += [View(self.observations[index], poses[index]) for index in sorted(self.observations)]
        if most is None or len(views) <= most:
            return views
        stretches = (views[n * len(views) // most : (n + 1) * len(views) // most] for n in range(most))
        return [max(stretch, key=lambda view: view.observation.area) for stretch in stretches]

    def seen(self, poses: Poses, count: int, views: int = SAMPLED_VIEWS) -> Seen:
        return Seen.of(self.views(poses, views), count)

    def gaps(self, points_world: Array, reach: float) -> Array:
        """Each point's signed distance from its shape; 1 m for those over `reach` outside its box."""
        points, bounds = apply(self.estimate.T_object_world, points_world), self.estimate.field.bounds
        gaps, near = np.ones(len(points)), ((points > bounds[0] - reach) & (points < bounds[1] + reach)).all(axis=1)
        if near.any():
            gaps[near] = nearest(self.estimate.field, points[near]).distance
        return gaps

    def reshape(self, estimate: Estimate, poses: Poses) -> None:
        """Give it another shape, or a jump that the linearisations and the detail cannot follow."""
        T_new_old = estimate.T_object_world @ self.estimate.T_world_object
        self.past, self.detail = [(observation, T_new_old @ T) for observation, T in self.past], Detail()
        self.jump(estimate, poses)

    def jump(self, estimate: Estimate, poses: Poses) -> None:
        maker, self.estimate, self.past_misfit = max(self.observations or poses), estimate, self.misfit
        self.tie = (maker, invert(poses[maker]) @ estimate.T_world_object) if self.is_completed else None
        self.linearisations.clear()

    def detach(self, poses: Poses) -> None:
        """It is about to move. Its views so far go with it, and say no more about their cameras."""
        self.past = [(each, self.estimate.T_object_world @ T) for each, T in self.views(poses, MAX_PAST)]
        self.observations, self.past_misfit, self.detail = {}, self.misfit, self.detail._replace(cut=None)
        self.departure, self.split, self.moves = 0.0, 0.0, self.moves + 1
        self.linearisations.clear()
        self.joined.clear()

    def glimpse(self, views: Sequence[View]) -> None:
        """Add views from while it moved. They belong to no keyframe."""
        T = self.estimate.T_object_world
        self.past = self.past + [
            (replace(seen, keyframe=NO_KEYFRAME), T @ T_world_camera) for seen, T_world_camera in views
        ]

    def linearise(self, keyframe: int, T_world_camera: Array, level: int, rays: int, config: Config) -> None:
        estimate = self.estimate
        T_object_camera = estimate.T_object_world @ T_world_camera
        found = compare(estimate.field, T_object_camera, self.observations[keyframe], level, rays, config)
        misfit, weight = found.contradicted / max(found.evidence, 1), COMPLETED_WEIGHT if self.is_completed else 1
        H, g = found.quadratic.with_noise_floor(VIEW_SIGMA + MISFIT_SIGMA * misfit**2)
        self.linearisations.pop(keyframe, None)
        self.linearisations[keyframe] = Linearisation(
            T_object_camera, estimate.shape.variables, Quadratic(weight * H, weight * g), *found[2:]
        )

    def completed(self, poses: Poses) -> Estimate:
        """The graph leaves out a handle that nothing has shown; the map puts it where it can best be hiding.

        A known object goes into the map in its mesh's frame.
        """
        estimate, shape = self.estimate, self.estimate.shape
        if isinstance(shape, MeshShape):
            T = estimate.T_world_object @ rigid(None, shape.origin)
            return replace(estimate, shape=shape.with_origin(shape.origin), T_world_object=T)
        if not lacks_handle(shape):
            return estimate
        if self.detail.coverage is None:  # otherwise the detail is tied to the last guess
            self.handle_yaw = hidden_yaw(estimate, self.views(poses, 12), self.presses, self._floor(estimate))
        return estimate if self.handle_yaw is None else turned(estimate, self.handle_yaw)

    def published(self, poses: Poses) -> MapObject:
        estimate = self.completed(poses)
        T_shown_own, shape = estimate.T_object_world @ self.estimate.T_world_object, estimate.shape
        has_handle = isinstance(shape, CodedShape) and shape.with_handle
        colours = np.vstack([observation.colours[:50] for observation, _ in self.views(poses, SAMPLED_VIEWS)])
        return MapObject(
            self.id,
            shape.category,
            estimate.T_world_object,
            self.detail.baked or estimate.field.frozen(),
            self.detail.correction,
            self._floor(estimate),
            handle="none" if not has_handle else "seen" if estimate is self.estimate else "guessed",
            stance=estimate.stance,
            views=len(self.keyframes),
            presses=round(self.presses.shares.sum()),
            misfit=float(self.misfit),
            earlier_views={observation.keyframe: T_shown_own @ T for observation, T in self.past},
            coverage=self.detail.coverage,
            paint=self.detail.paint,
            cut=self.detail.cut,
            label=self.label,
            colour=tuple(np.median(colours, axis=0).astype(int).tolist()) if len(colours) else None,
            keyframes=self.keyframes,
            **shape.described(),
        )

    def _floor(self, estimate: Estimate) -> Array | None:
        """The plane that it is flat against, in its own frame."""
        if isinstance(estimate.shape, MeshShape):
            return None
        if self.is_completed or estimate.stance == "raised":
            return np.array([0.0, 0.0, 1.0, 0.0])
        plane = plane_in(self.ground, estimate.T_world_object)
        return plane if plane is not None and heights(plane, estimate.field.bounds.mean(axis=0)) > 0 else None
