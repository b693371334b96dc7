"""Fitting the neural corrections of the landmarks. The graph never sees them."""

from objslam.core.surface import Measurements
from objslam.geometry.threads import on_both_cores
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.shapes.evidence import FREE_SPACE, TOUCH, gather
from objslam.shapes.neural import fit_correction

HULL_LOOSENESS = 2.5


def refine(graph: Graph, landmarks: list[Landmark], views: int, samples: int, steps: int) -> None:
    """With no steps, only record what has been measured. A known mesh is taken at its word."""

    def one(landmark: Landmark) -> None:
        landmark.correction = landmark.measurements = None
        landmark.refined_with, estimate = (
            len(landmark.sightings),
            landmark.completed(graph.poses, graph.T_world_support),
        )
        found = gather(estimate, landmark.views(graph.poses, views), landmark.presses, samples)
        if steps and not estimate.known:
            looseness = HULL_LOOSENESS if estimate.hull else 1.0
            landmark.correction = fit_correction(found, estimate.field.bounds, looseness, steps)
        found, fitted = found.subset(found.kinds != FREE_SPACE), landmark.correction
        left = found.offsets - (fitted.offsets(found.feet, found.normals, found.walls) if fitted else 0)
        landmark.measurements = Measurements(found.feet, found.normals, found.precisions, left, found.kinds == TOUCH)

    on_both_cores(one, landmarks)
