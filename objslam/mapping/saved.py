"""Taking up a saved map again, from its keyframes and objects."""

from collections import Counter

import numpy as np

from objslam.core.frame import Frame, Keyframe
from objslam.core.map_object import MapObject
from objslam.core.object_map import ObjectMap
from objslam.geometry.planes import frame_on
from objslam.geometry.transforms import apply, invert, rigid
from objslam.mapping.existence import SURE_MASK
from objslam.mapping.graph import Graph
from objslam.mapping.landmark import Landmark
from objslam.mapping.planes import Plane, ground_under
from objslam.shapes.estimate import Estimate
from objslam.shapes.prior import ShapePrior
from objslam.shapes.shape import CodedShape, CompletedShape, MeshShape, Shape

SAVED_MERIT = 1e9


def _landmark(item: MapObject, prior: ShapePrior, graph: Graph) -> Landmark:
    shape: Shape = CompletedShape(item.category, item.field)
    T_world_object = item.T_world_object
    if item.code is not None and item.scale is not None:
        shape = CodedShape(prior, item.category, np.r_[np.log(item.scale), item.code], item.handle == "seen")
    elif item.model is not None and item.symmetries is not None:
        mesh, middle = (
            MeshShape(item.category, item.field, item.model, np.zeros(3), item.symmetries),
            item.field.bounds.mean(axis=0),
        )
        shape, T_world_object = mesh.with_origin(middle), T_world_object @ rigid(None, middle)
    estimate, ground = Estimate(shape, T_world_object, item.stance), ground_under(item.skin[0], graph.supports)
    shown = [
        index for index, each in graph.keyframes.items() if each.frame.masks and item.id in each.frame.masks.categories
    ]
    seen = {index: found for index in shown if (found := graph.observation(index, item.id, ground))}
    earlier, T_own_shown = item.earlier_views or {}, estimate.T_object_world @ item.T_world_object
    past = [(seen.pop(index), T_own_shown @ T) for index, T in earlier.items() if index in seen]
    landmark = Landmark(item.id, estimate, ground, seen, past, past_misfit=item.misfit, recognised_with=len(seen))
    landmark.names, landmark.label = Counter({item.label or item.category: len(shown)}), item.label
    landmark.existence = SURE_MASK * len(shown)
    landmark.jump(estimate, graph.poses)
    return landmark


def restore(saved: ObjectMap, keyframes: list[Frame], prior: ShapePrior, graph: Graph) -> None:
    for index, frame in enumerate(keyframes):
        assert frame.masks is not None
        graph.add_keyframe(Keyframe(index, frame, ()))
        graph.labels[index] = frame.masks.labels.astype(np.uint16)
    for index, (plane, outline) in enumerate(saved.supports):
        T = frame_on(plane, outline.mean(axis=0))
        graph.planes.append(Plane(T, apply(invert(T), outline), merit=SAVED_MERIT * (index == 0), saved=True))
    graph.restored, graph.up = len(keyframes), saved.supports[0].plane[:3] if saved.supports else graph.up
    graph.landmarks = [each for item in saved.objects if (each := _landmark(item, prior, graph)).keyframes]
