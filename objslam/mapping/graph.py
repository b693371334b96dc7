"""The factor graph over keyframe cameras, planes, and each object's pose and shape. The mapper alone changes it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

import gtsam
import numpy as np
from gtsam.symbol_shorthand import O, P, S, X

from objslam.config import Config
from objslam.core.frame import POSE_SLACK, Frame, Keyframe, Link
from objslam.geometry.arrays import Array
from objslam.geometry.planes import frame_on
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import adjoint, exp, invert, orthonormalised
from objslam.mapping import factors
from objslam.mapping.landmark import Landmark
from objslam.mapping.planes import UP, Plane, plane_in, supports_among
from objslam.shapes.fitting import pressed
from objslam.shapes.observation import Observation, observe
from objslam.tracking.pose_noise import PoseNoise

KEPT_SHAPE, CAMERA_STEP, TIED = 1e-3, 1.0, np.eye(6) * 1e-4**2  # the last is a covariance
PLANE_DRIFT = 0.01  # pins a plane's slide and spin, which nothing observes
WIDEST_VIEW = 0.55  # the cosine of the angle to a picture's corner


@dataclass
class Graph:
    """The measurements and the present estimate. `solve` hands any part of them to GTSAM."""

    config: Config
    noise: PoseNoise
    keyframes: dict[int, Keyframe] = field(default_factory=dict)
    poses: dict[int, Array] = field(default_factory=dict)
    labels: dict[int, Array] = field(default_factory=dict)  # images of object ids
    masked: set[int] = field(default_factory=set)  # keyframes that had masks, so that a missing one is evidence
    landmarks: list[Landmark] = field(default_factory=list)
    planes: list[Plane] = field(default_factory=list)
    up: Array = field(default_factory=lambda: UP)
    slack: float = POSE_SLACK  # how far apart two views put one point
    aside: float = 0.0  # how far they may put an edge, which must not pass for a change
    restored: int = 0  # keyframes of a saved map, which stay where they are
    # Every keyframe that there ever was lies at an offset from one that there still is.
    _anchors: Array = field(default_factory=lambda: np.empty(0, int))
    _offsets: Array = field(default_factory=lambda: np.empty((0, 4, 4)))
    _settled: dict[int, Array] = field(default_factory=dict)  # dropped ones that a robot placed; a chain would drift

    @property
    def supports(self) -> list[Plane]:
        return supports_among(self.planes, self.up)

    @property
    def all_poses(self) -> Array:
        rows = np.searchsorted(list(self.poses), self._anchors)
        poses = np.array(list(self.poses.values())).reshape(-1, 4, 4)[rows] @ self._offsets
        poses[list(self._settled)] = np.reshape(list(self._settled.values()), (-1, 4, 4))
        return poses

    def anchored(self, link: Link) -> Link:
        """The same link, to a keyframe that has not been dropped."""
        return link._replace(other=int(self._anchors[link.other]), T_other_camera=self._offsets[link.other] @ link[1])

    def frame(self, index: int) -> Frame:
        return self.keyframes[index].frame

    def ground_frame(self, ground: Plane | None, near: Array) -> Array:
        """Level, on the plane; without one, a metre under that point."""
        return frame_on(np.append(self.up, 1 - self.up @ near), near) if ground is None else ground.T_world_plane

    def observation(self, index: int, number: int, ground: Plane | None) -> Observation | None:
        return observe(index, self.frame(index), self.labels[index], number, plane_in(ground, self.poses[index]))

    def before(self, T_world_camera: Array) -> list[Landmark]:
        """The landmarks that a camera there might see."""
        balls = np.array([[*each.estimate.middle, each.estimate.radius] for each in self.landmarks]).reshape(-1, 4)
        return [self.landmarks[i] for i in np.flatnonzero(self._in_sight(T_world_camera, balls[:, :3], balls[:, 3]))]

    def facing(self, point: Array) -> list[int]:
        """The keyframes that might show a point, oldest first."""
        return np.array(list(self.poses))[self._in_sight(np.array(list(self.poses.values())), point, 0.1)].tolist()

    def _in_sight(self, T_world_camera: Array, points: Array, radii: Array | float) -> Array:
        offsets = points - T_world_camera[..., :3, 3]
        ahead = (offsets * T_world_camera[..., :3, 2]).sum(axis=-1) + 2 * radii
        return (ahead > WIDEST_VIEW * np.linalg.norm(offsets, axis=-1)) & (
            ahead < self.config.obstacle_range + 3 * radii
        )

    def add_keyframe(self, keyframe: Keyframe) -> None:
        index, given, links = keyframe.index, keyframe.frame.T_world_camera, tuple(map(self.anchored, keyframe.links))
        T = self.poses[links[0].other] @ links[0].T_other_camera if links else np.eye(4) if given is None else given
        self.keyframes[index], self.poses[index] = replace(keyframe, links=links), orthonormalised(T)
        self.labels[index] = np.zeros(keyframe.frame.depth.shape, np.uint16)
        self._anchors, self._offsets = np.append(self._anchors, index), np.vstack([self._offsets, np.eye(4)[None]])

    def drop_keyframe(self, index: int, heir: int) -> None:
        """A keyframe with much the same view takes over its links, and what was tied to it."""
        if self.frame(index).T_world_camera is not None:
            self._settled[index] = self.poses[index]
        T_heir_old, links = invert(self.poses[heir]) @ self.poses.pop(index), self.keyframes.pop(index).links
        rows = self._anchors == index
        self._offsets[rows] = T_heir_old @ self._offsets[rows]
        self._anchors[rows], A = heir, adjoint(invert(T_heir_old))
        inherited = [Link(other, T @ invert(T_heir_old), A.T @ information @ A) for other, T, information in links]
        for other, keyframe in self.keyframes.items():
            if other == heir or any(link.other == index for link in keyframe.links):
                every = map(self.anchored, [*(inherited if other == heir else ()), *keyframe.links])
                kept = {link.other: link for link in every if link.other != other}
                self.keyframes[other] = replace(keyframe, links=tuple(kept.values()))
        for landmark in self.landmarks:
            landmark.observations.pop(index, None)
            landmark.linearisations.pop(index, None)
            if landmark.tie and landmark.tie[0] == index:
                landmark.tie = heir, T_heir_old @ landmark.tie[1]
        for plane in self.planes:
            plane.patches.pop(index, None)
        del self.labels[index]
        self.masked.discard(index)

    def optimise(
        self, cameras: Collection[int], landmarks: list[Landmark], schedule: tuple[tuple[int, int], ...]
    ) -> None:
        """Render and solve in turn, with the pyramid's level and the rays of each observation from `schedule`."""
        for level, rays in schedule:
            for landmark in landmarks:
                stalest = [index for index in landmark.linearisations if index not in cameras][:1]
                fresh = [
                    index for index in landmark.observations if index in cameras or index not in landmark.linearisations
                ]
                for index in {*stalest, *fresh}:
                    landmark.linearise(index, self.poses[index], level, rays, self.config)
            self.solve(cameras, landmarks)

    def solve(self, cameras: Collection[int], landmarks: list[Landmark]) -> None:
        """One damped step for these cameras and objects, from the observations as last rendered."""
        unposed = all(each.frame.T_world_camera is None for each in self.keyframes.values())
        moving = [i for i in cameras if i >= self.restored and not (unposed and i == next(iter(self.poses)))]
        rows, free = [each for index in cameras for each in self._camera_rows(index)], {X(index) for index in moving}
        for landmark in landmarks:
            rows += self._landmark_rows(landmark, moving if self.config.joint_optimisation else ())
            free |= {O(landmark.id), *[S(landmark.id)] * bool(len(landmark.estimate.shape.variables))}
        for number, plane in enumerate(self.planes):
            T, shown = plane.T_world_plane, [index for index in cameras if index in plane.patches]
            rows += [factors.plane_rows(P(number), X(i), invert(T) @ self.poses[i], plane.patches[i]) for i in shown]
            if shown and len(shown) == len(plane.patches) and not plane.saved:
                free.add(P(number))
                rows.append(factors.prior_rows(P(number), T, T, PLANE_DRIFT, PLANE_DRIFT))
        graph = gtsam.GaussianFactorGraph()
        for factor in filter(None, (factors.for_gtsam(each, free) for each in rows)):
            graph.push_back(factor)
        self._step(graph.optimize(), moving)

    def _step(self, steps: gtsam.VectorValues, cameras: list[int]) -> None:
        def stepped(key: int, T: Array) -> Array:
            return orthonormalised(T @ exp(steps.at(key))) if steps.exists(key) else T

        self.poses |= {index: stepped(X(index), self.poses[index]) for index in cameras}
        for landmark in self.landmarks:
            estimate, tie = landmark.estimate, landmark.tie
            if steps.exists(O(landmark.id)):
                variables = (
                    estimate.shape.variables + steps.at(S(landmark.id)) if steps.exists(S(landmark.id)) else None
                )
                landmark.estimate = estimate.at(stepped(O(landmark.id), estimate.T_world_object), variables)
            elif tie and steps.exists(X(tie[0])):
                landmark.estimate = estimate.at(self.poses[tie[0]] @ tie[1])
        for number, plane in enumerate(self.planes):
            plane.T_world_plane = stepped(P(number), plane.T_world_plane)

    def _camera_rows(self, index: int) -> Iterator[factors.Rows]:
        T, noise = self.poses[index], self.noise
        for link in self.keyframes[index].links:
            yield factors.link_rows(
                X(link.other), X(index), invert(self.poses[link.other]) @ T, link[1], noise.covariance(link)
            )
        if (given := self.frame(index).T_world_camera) is not None:
            yield factors.prior_rows(X(index), T, given, noise.rotation, noise.position)
        yield factors.prior_rows(X(index), T, T, CAMERA_STEP, CAMERA_STEP)

    def _landmark_rows(self, landmark: Landmark, cameras: Collection[int]) -> Iterator[factors.Rows]:
        estimate, keys = landmark.estimate, [O(landmark.id), S(landmark.id)]
        settled = estimate.damping()  # all that does not depend on a camera that moves adds up to one factor
        if landmark.tie is not None:
            T_camera_object = invert(self.poses[landmark.tie[0]]) @ estimate.T_world_object
            yield factors.link_rows(X(landmark.tie[0]), keys[0], T_camera_object, landmark.tie[1], TIED)
        else:
            rows = estimate.belief_rows(T_world_ground := self.ground_frame(landmark.ground, estimate.middle))
            rows[:3] *= factors.huber(rows[:3, -1])
            if landmark.past:  # the graph has lost the views that made its shape
                rows[4:] = np.eye(len(rows) - 4, rows.shape[1], 6) / KEPT_SHAPE
            plane = None if landmark.ground is None else P(self.planes.index(landmark.ground))
            yield factors.object_rows(keys, Quadratic.of_rows(rows), plane, estimate.T_object_world @ T_world_ground)
            if len(landmark.presses.points):
                settled = settled.plus(pressed(estimate, landmark.presses)[0])
        for index, linearisation in landmark.linearisations.items():
            cost = factors.around(linearisation, estimate, self.poses[index])
            if index in cameras:
                yield factors.object_rows(keys, cost, X(index), estimate.T_object_world @ self.poses[index])
            else:
                settled = settled.plus(cost)
        yield factors.object_rows(keys, settled)
