"""The factor graph over keyframe cameras, the support, and each object's pose, scale and code."""

from collections.abc import Collection
from dataclasses import dataclass, field

import gtsam
import numpy as np
from gtsam.symbol_shorthand import O, P, S, X

from objslam.config import Config
from objslam.core.frame import Keyframe
from objslam.geometry.arrays import Array
from objslam.geometry.planes import plane_of
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import invert, orthonormalised
from objslam.mapping import factors
from objslam.mapping.landmark import Landmark
from objslam.shapes.estimate import STEP_SIGMAS, SUPPORT_SIGMAS

FIXED, KEPT_SHAPE = 1e-7, 1e-3
SUPPORT_DRIFT = 0.01  # pins the support's slide and spin, which nothing observes
SEEN_SUPPORT_SIGMAS = np.array([0.004, 0.004, 0.001])


@dataclass
class Graph:
    """The measurements and the present estimate. `solve` hands any part of them to GTSAM."""

    config: Config
    keyframes: list[Keyframe] = field(default_factory=list)
    poses: list[Array] = field(default_factory=list)
    landmarks: list[Landmark] = field(default_factory=list)
    T_world_support: Array | None = None
    seen_supports: dict[int, Array] = field(default_factory=dict)  # T_camera_support, by keyframe
    restored: int = 0  # keyframes of a saved map, which stay where they are

    def add_keyframe(self, keyframe: Keyframe) -> None:
        given, links = keyframe.frame.T_world_camera, keyframe.links
        T = self.poses[links[0].other] @ links[0].T_other_camera if links else np.eye(4) if given is None else given
        self.keyframes.append(keyframe)
        self.poses.append(orthonormalised(T))

    def support_in(self, T_world_camera: Array) -> Array | None:
        """The support's plane in a camera's frame."""
        return None if self.T_world_support is None else plane_of(invert(T_world_camera) @ self.T_world_support)

    def solve(self, cameras: Collection[int], landmarks: list[Landmark]) -> None:
        """One damped step for these cameras and objects, from the observations as last rendered."""
        graph, values, held = gtsam.NonlinearFactorGraph(), gtsam.Values(), set[int]()
        for index in cameras:
            for factor in self._camera_factors(index, held):
                graph.add(factor)
        for landmark in landmarks:
            values.insert(O(landmark.id), gtsam.Pose3(landmark.estimate.T_world_object))
            if not landmark.estimate.hull:
                values.insert(S(landmark.id), landmark.estimate.shape)
            for factor in self._landmark_factors(landmark, cameras if self.config.joint_optimisation else (), held):
                graph.add(factor)
        for index in sorted(held.union(cameras)):
            values.insert(X(index), gtsam.Pose3(self.poses[index]))
            if index not in cameras:
                graph.add(factors.pose_prior_factor(X(index), self.poses[index], FIXED, FIXED))
        if self.T_world_support is not None:
            values.insert(P(0), gtsam.Pose3(self.T_world_support))
            sigma = SUPPORT_DRIFT if len(cameras) == len(self.poses) else FIXED
            graph.add(factors.pose_prior_factor(P(0), self.T_world_support, sigma, sigma))

        parameters = gtsam.LevenbergMarquardtParams()
        parameters.setMaxIterations(1)
        result = gtsam.LevenbergMarquardtOptimizer(graph, values, parameters).optimize()

        def pose(key: int) -> Array:
            return orthonormalised(result.atPose3(key).matrix())

        for index in cameras:
            self.poses[index] = pose(X(index))
        for landmark in landmarks:
            shape = landmark.estimate.shape if landmark.estimate.hull else result.atVector(S(landmark.id))
            landmark.estimate = landmark.estimate.at(pose(O(landmark.id)), shape)
        for landmark in self.landmarks:
            if landmark.tie is not None and landmark.tie[0] in cameras and landmark not in landmarks:
                landmark.estimate = landmark.estimate.at(self.poses[landmark.tie[0]] @ landmark.tie[1], np.empty(0))
        if self.T_world_support is not None:
            self.T_world_support = pose(P(0))

    def _camera_factors(self, index: int, neighbours: set[int]) -> list[factors.Factor]:
        keyframe, config = self.keyframes[index], self.config
        neighbours.update(link.other for link in keyframe.links)
        found = [factors.odometry_factor(X(link.other), X(index), link) for link in keyframe.links]
        if index < self.restored:
            found.append(factors.pose_prior_factor(X(index), self.poses[index], FIXED, FIXED))
        elif (given := keyframe.frame.T_world_camera) is not None:
            sigmas = config.pose_sigma_rotation, config.pose_sigma_position
            found.append(factors.pose_prior_factor(X(index), given, *sigmas))
        elif index == 0 and all(other.frame.T_world_camera is None for other in self.keyframes):
            found.append(factors.pose_prior_factor(X(0), self.poses[0], FIXED, FIXED))
        if index in self.seen_supports:
            found.append(factors.support_factor(P(0), X(index), self.seen_supports[index], SEEN_SUPPORT_SIGMAS))
        return found

    def _landmark_factors(self, landmark: Landmark, cameras: Collection[int], held: set[int]) -> list[factors.Factor]:
        estimate, pose, size = landmark.estimate, O(landmark.id), 6 + len(landmark.estimate.shape)
        if landmark.tie is not None:
            held.add(landmark.tie[0])
            keys, found = [pose], [factors.tie_factor(X(landmark.tie[0]), pose, landmark.tie[1])]
        elif estimate.known:
            keys, found = [pose], []
        else:
            keys = [pose, S(landmark.id)]
            found = [factors.shape_prior_factor(keys[1], *estimate.prior.gaussian(estimate.category))]
            if landmark.past:  # the graph has lost the views that made its shape
                found = [factors.shape_prior_factor(keys[1], estimate.shape, np.eye(size - 6) / KEPT_SHAPE)]
            if self.T_world_support is not None:
                found.append(factors.support_factor(P(0), pose, np.eye(4), SUPPORT_SIGMAS[estimate.stance]))
                if (row := estimate.sinking(self.T_world_support)).any():
                    found.append(factors.object_factor(keys, estimate, Quadratic.of_rows(row[None])))
        if len(landmark.presses.points) and not estimate.is_hull:
            touch, _ = landmark.presses.compare(estimate.field, estimate.T_object_world, 0)
            found.append(factors.object_factor(keys, estimate, touch))
        # The views from cameras that stay put add up to one factor.
        settled = Quadratic(np.diag(STEP_SIGMAS[:size] ** -2.0), np.zeros(size))
        for index, linearisation in landmark.linearisations.items():
            if index in cameras:
                found.append(factors.render_factor(X(index), keys, linearisation))
            else:
                H, g = linearisation.quadratic
                step = factors.departure(linearisation, estimate.T_object_world @ self.poses[index], estimate.shape)
                settled = settled.plus(Quadratic(H, g + H @ step))
        return [*found, factors.object_factor(keys, estimate, settled)]

    def optimise(
        self, cameras: Collection[int], landmarks: list[Landmark], schedule: tuple[tuple[int, int], ...]
    ) -> None:
        """Render and solve in turn, with the pyramid's level and the rays of each observation from `schedule`."""
        for level, rays in schedule:
            for landmark in landmarks:
                unseen = [index for index in landmark.observations if index not in landmark.linearisations]
                stalest = [index for index in landmark.linearisations if index not in cameras][:1]
                for index in {*unseen, *stalest, *(i for i in landmark.observations if i in cameras)}:
                    landmark.linearise(index, self.poses[index], level, rays, self.config)
            self.solve(cameras, landmarks)
