"""Where an object that was mapped before is now, by its shape and its colours."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from objslam.geometry.alignment import align_many, distinct
from objslam.geometry.arrays import Array
from objslam.geometry.field import Field
from objslam.geometry.planes import heights, plane_of
from objslam.geometry.quadratic import Quadratic
from objslam.geometry.transforms import about_z, apply, invert, rigid, skew
from objslam.mapping.landmark import Landmark, Poses, Seen
from objslam.shapes.appearance import UNLIKE, unlike
from objslam.shapes.estimate import RESTING_GAP, SINK_SIGMA, UPRIGHT, Estimate
from objslam.shapes.fitting import FINE, ROUGH, Fitter, Placement, Schedule, slide
from objslam.shapes.shape import MeshShape

YAWS = np.radians(np.arange(0, 360, 30))
TUMBLES = Rotation.random(150, rng=0).as_matrix()
TILT_SIGMA = 0.01  # from how it stood before
SAME_PLACE, COLOUR_COST, MAX_UNLIKE = 0.008, 1.5, 0.3
MISFIT_SLACK, ENOUGH_SEEN = 0.08, 0.6
INCUMBENT = 0.9  # the share that the cost of the first start counts for, so that a round object does not spin


def _span(seen: Seen) -> float:
    return float(np.linalg.norm(seen.points.std(axis=0))) if len(seen.points) else 0.0


class Finder:
    """Looks for one landmark in the views of a fitter."""

    def __init__(self, landmark: Landmark, poses: Poses, fitter: Fitter, earlier: Seen) -> None:
        """`earlier` is what was seen of it before, where its estimate now has it."""
        self._landmark, self._fitter, self._estimate = landmark, fitter, landmark.completed(poses)
        self._field: Field = self._estimate.field.frozen()
        self._tree, self._tones = KDTree(apply(self._estimate.T_object_world, earlier.points)), earlier.tones
        self.now, self._span = Seen.of(fitter.views, 300), _span(earlier)

    def could_be(self) -> bool:
        """Whether its size and colours leave it possible. Many shapes would fit a sliver."""
        if all(seen.cut_off for seen, _ in self._fitter.views) and _span(self.now) < ENOUGH_SEEN * self._span:
            return False
        if not len(self.now.points) or not len(self._tones):
            return len(self.now.points) == len(self._tones)
        fits = np.linalg.norm(self.now.points - self.now.points.mean(axis=0), axis=1).mean() < self._estimate.radius
        return bool(fits and (KDTree(self._tones).query(self.now.tones)[0] > UNLIKE / 2).mean() < MAX_UNLIKE)

    def upright(self, middle: Array, base: float | None = None, first: bool = False) -> Placement:
        """Standing as it did, turned any way about the vertical; with its lowest point at `base` over the ground."""
        T_world_ground, estimate = self._fitter.T_world_ground, self._estimate
        old, new = (apply(invert(T_world_ground), each) for each in (estimate.middle, middle))
        lowest = heights(plane_of(estimate.T_object_world @ T_world_ground), estimate.shape.outer_points).min()
        new[2] = old[2] + (max(-lowest, 0) if base is None else base - lowest)
        T_centred_object = rigid(None, -old) @ invert(T_world_ground) @ estimate.T_world_object
        starts = [T_world_ground @ rigid(None, new) @ about_z(yaw) @ T_centred_object for yaw in YAWS]
        return self._best([estimate.T_world_object] * first + starts, level=True)

    def tumbled(self, middle: Array) -> Placement:
        """Lying any way."""
        centre = self._field.bounds.mean(axis=0)
        starts = np.array([rigid(R, centre - R @ middle) for R in TUMBLES])
        rows, sigmas = np.s_[:: len(self.now.points) // 80 + 1], self._estimate.radius * np.geomspace(0.3, 0.03, 10)
        inverses, costs = align_many(self._field, starts, self.now.points[rows], self.now.normals[rows], sigmas)
        poses = np.linalg.inv(inverses[np.argsort(costs)[:40]])
        poses = poses[np.argsort(np.sort(costs)[:40] + [self._unlike(T) / 2 for T in poses])]
        return self._best(list(poses[distinct(poses, centre, 0.3, 0.01, 6)]), level=False)

    def own_pose(self, found: Placement) -> Array:
        """The search is with the completed shape, whose frame may be another."""
        return found.T_world_object @ self._estimate.T_object_world @ self._landmark.estimate.T_world_object

    def explains(self, found: Placement, misfit: float) -> bool:
        """About as well as its own views were explained, or as a shape made for these ones explains them."""
        allowed = max(self._landmark.misfit, misfit) + MISFIT_SLACK
        return found.misfit < allowed and self._unlike(found.T_world_object) < 2 * MAX_UNLIKE

    def nudged(self, least: float) -> Placement | None:
        """If it has shifted by less than its size, and the views are far better explained that way."""
        earlier = apply(self._estimate.T_world_object, self._tree.data)
        shift = self.now.points.mean(axis=0) - earlier.mean(axis=0) if len(self.now.points) else np.zeros(3)
        found = self.upright(self._estimate.middle + shift, first=True)
        moved = np.linalg.norm(apply(found.T_world_object, self._tree.data) - earlier, axis=1).max(initial=0)
        better = found.misfit < self._fitter.score(self._estimate).misfit / 3
        return found if moved > least and better and self.explains(found, 0) else None

    def _unlike(self, T_world_object: Array) -> float:
        """The share of the places that were seen before and now that have another colour."""
        apart, nearest = self._tree.query(
            apply(invert(T_world_object), self.now.points), distance_upper_bound=SAME_PLACE
        )
        near = apart < SAME_PLACE
        return float(unlike(self.now.tones[near], self._tones[nearest[near]]).sum() / (near.sum() + 10))

    def _best(self, starts: list[Array], level: bool) -> Placement:
        """The cost that it returns is for each ray, and includes the colours."""
        views, config, T_world_ground = self._fitter.views, self._fitter.config, self._fitter.T_world_ground
        points = self._estimate.shape.outer_points

        def slid(T: Array, schedule: Schedule) -> Placement:
            up = (invert(T) @ T_world_ground)[:3, 2]

            def belief(T: Array) -> Quadratic:
                plane, rows = plane_of(invert(T) @ T_world_ground), np.zeros((4, 7))
                rows[:3, :3], rows[:3, 6] = level * skew(plane[:3]) / TILT_SIGMA, level * (plane[:3] - up) / TILT_SIGMA
                lowest = points[heights(plane, points).argmin()]
                if (depth := heights(plane, lowest)) < 0:
                    rows[3] = np.r_[np.cross(lowest, plane[:3]), plane[:3], depth] / SINK_SIGMA
                return Quadratic.of_rows(rows)

            found = slide(self._field, T, views, (*schedule, schedule[-1]), config, belief)
            return found._replace(cost=found.cost / found.evidence + COLOUR_COST * self._unlike(found.T_world_object))

        rough = [slid(T, ROUGH) for T in starts]
        finalists = dict.fromkeys([0, *np.argsort([each.cost for each in rough])[:2].tolist()])
        fine = [slid(rough[i].T_world_object, FINE) for i in finalists]
        return min(fine, key=lambda each: each.cost * (INCUMBENT if each is fine[0] else 1))


def placed(estimate: Estimate, T_world_object: Array, T_world_ground: Array) -> Estimate:
    """At that pose but not in its ground, with the stance that it has there."""
    plane = plane_of(invert(T_world_object) @ T_world_ground)
    T = T_world_object @ rigid(None, -min(heights(plane, estimate.shape.outer_points).min(), 0) * plane[:3])
    upright, gap = plane[2] > UPRIGHT and not isinstance(estimate.shape, MeshShape), (invert(T_world_ground) @ T)[2, 3]
    return Estimate(estimate.shape, T, "free" if not upright else "raised" if gap > RESTING_GAP else "resting")
