"""The mapper's detector, which can work on the next keyframe while the mapper is busy with this one."""

from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from objslam.core.frame import Frame, Keyframe, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.depth import grid_surfels
from objslam.geometry.planes import refine_plane
from objslam.mapping.graph import Graph
from objslam.perception.detection.detectors import make_detector
from objslam.perception.detection.support import SURFELS, support_of

SAME_PLANE = 0.004


class Detection:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._detect, self._thread = graph, make_detector(graph.config), ThreadPoolExecutor(1)
        self._ahead: dict[int, tuple[Array, Array | None, Future[Masks]]] = {}  # with the pose and support assumed

    def now(self, frame: Frame, support: Array | None) -> Masks:
        return self._thread.submit(self._detect, frame, support).result()

    def start(self, keyframe: Keyframe) -> None:
        graph, frame = self._graph, keyframe.frame
        T = np.eye(4) if frame.T_world_camera is None else frame.T_world_camera
        for other, T_other_camera, _ in keyframe.links[:1]:
            if other >= len(graph.poses) and other not in self._ahead:
                return
            T = (graph.poses[other] if other < len(graph.poses) else self._ahead[other][0]) @ T_other_camera
        if (expected := graph.support_in(T)) is None:
            support = support_of(frame)
        else:
            seen = grid_surfels(frame.depth, frame.camera, SURFELS)
            support = refine_plane(expected, seen, slack=0.01)[0]
        self._ahead[keyframe.index] = T, support, self._thread.submit(self._detect, frame, support)

    def masks(self, keyframe: Keyframe, support: Array | None) -> Masks:
        """Those started earlier, unless the support has turned out to be elsewhere."""
        if keyframe.index in self._ahead:
            _, assumed, masks = self._ahead.pop(keyframe.index)
            if assumed is support or (
                assumed is not None and support is not None and np.allclose(assumed, support, atol=SAME_PLANE)
            ):
                return masks.result()
        return self.now(keyframe.frame, support)
