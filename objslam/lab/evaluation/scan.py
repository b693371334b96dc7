"""A run scored against the simulator that fed it."""

from dataclasses import dataclass

import numpy as np

from objslam.geometry.arrays import Array
from objslam.geometry.meshing import Mesh
from objslam.geometry.transforms import apply
from objslam.lab.evaluation.shapes import ShapeError, match, shape_error
from objslam.lab.evaluation.trajectory import TrajectoryError, trajectory_error
from objslam.lab.simulation.simulator import Simulator


@dataclass(frozen=True)
class ScanScore:
    trajectory: TrajectoryError
    matches: dict[int, int]  # from a true object's index to a mapped one's
    shapes: dict[int, ShapeError]  # by the true object's index
    spurious: int

    def median(self, figure: str) -> float:
        return float(np.median([getattr(error, figure) for error in self.shapes.values()] or np.nan))


def score_scan(simulator: Simulator, times: Array, poses: Array, meshes: list[Mesh]) -> ScanScore:
    """The meshes are in the run's world frame."""
    trajectory = trajectory_error(times, poses, simulator.times, simulator.poses, simulator.spec.pose_noise is not None)
    return score_meshes(trajectory, meshes, [each.mesh for each in simulator.objects])


def score_meshes(trajectory: TrajectoryError, meshes: list[Mesh], truths: list[Mesh]) -> ScanScore:
    meshes = [Mesh(apply(trajectory.T_truth_run, mesh.vertices), mesh.faces) for mesh in meshes]
    matches = match(meshes, truths)
    shapes = {true: shape_error(meshes[found], truths[true]) for true, found in matches.items()}
    return ScanScore(trajectory, matches, shapes, len(meshes) - len(matches))
