"""Fitting the neural corrections of the landmarks. The graph never sees them."""

from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.model.surface import Measurements
from objslam.shape.evidence import FREE_SPACE, TOUCH, gather
from objslam.worker import on_both_cores

BATCH = 12  # objects, which bounds the memory
HULL_LOOSENESS = 2.5


def refine(graph: Graph, landmarks: list[Landmark], views: int, samples: int, steps: int) -> None:
    """With no steps, only record what has been measured."""
    for start in range(0, len(landmarks), BATCH):
        batch = landmarks[start : start + BATCH]
        for landmark in batch:
            landmark.correction = landmark.measurements = None
            landmark.refined_with = len(landmark.sightings)
        estimates = [each.completed(graph.poses, graph.T_world_support) for each in batch]
        tasks = [(x, each.views(graph.poses, views), each.presses) for x, each in zip(estimates, batch, strict=True)]
        gathered = on_both_cores(lambda task: gather(*task, samples), tasks)
        loose = [i for i, estimate in enumerate(estimates) if not estimate.known]  # a mesh is taken at its word
        if steps and loose:
            from objslam.shape.neural import fit_corrections  # torch takes seconds to import

            problems = [
                (gathered[i], estimates[i].field.bounds, HULL_LOOSENESS if estimates[i].hull else 1.0) for i in loose
            ]
            for i, correction in zip(loose, fit_corrections(problems, steps), strict=True):
                batch[i].correction = correction
        for landmark, found in zip(batch, gathered, strict=True):
            found, fitted = found.subset(found.kinds != FREE_SPACE), landmark.correction
            left = found.offsets - (fitted.offsets(found.feet, found.normals, found.walls) if fitted else 0)
            landmark.measurements = Measurements(
                found.feet, found.normals, found.precisions, left, found.kinds == TOUCH
            )
