"""Taking up a saved map again, from its keyframes and objects alone."""

from collections import Counter
from dataclasses import replace

import numpy as np

from objslam.core.frame import Frame, Keyframe
from objslam.core.map_object import MapObject
from objslam.core.object_map import ObjectMap
from objslam.geometry.planes import frame_on, transform_plane
from objslam.geometry.transforms import invert
from objslam.mapping.intake import Intake
from objslam.mapping.landmark import Landmark
from objslam.shapes.estimate import Estimate, Known
from objslam.shapes.prior import ShapePrior


def _landmark(intake: Intake, prior: ShapePrior, item: MapObject, keyframes: list[Frame]) -> Landmark:
    estimate = Estimate(prior, item.category, item.T_world_object, np.empty(0), item.stance, hull=item.field)
    if item.code is not None and item.scale is not None:
        shape = np.r_[np.log(item.scale), item.code]
        estimate = replace(estimate, shape=shape, with_handle=item.handle == "seen", hull=None)
    elif item.model is not None and item.symmetries is not None:
        known = Known(item.model, np.zeros(3), item.symmetries)
        estimate = replace(estimate, known=known).with_origin(item.field.bounds.mean(axis=0))
    T_own_shown = estimate.T_object_world @ item.T_world_object
    shown = [index for index, frame in enumerate(keyframes) if frame.masks and item.id in frame.masks.categories]
    seen = {index: found for index in shown if (found := intake.observation(index, item.id))}
    past = [(seen.pop(index), T_own_shown @ T) for index, T in (item.earlier_views or {}).items() if index in seen]
    labels = Counter({item.category: len(shown)})
    return Landmark(item.id, estimate, seen, labels, recognised_with=len(seen), past=past, past_misfit=item.misfit)


def restore(intake: Intake, prior: ShapePrior, saved: ObjectMap, keyframes: list[Frame]) -> None:
    graph, plane = intake.graph, saved.support_plane
    for index, frame in enumerate(keyframes):
        assert frame.masks is not None
        graph.add_keyframe(Keyframe(index, frame, ()))
        intake.labels.append(frame.masks.labels.astype(np.uint16))
        intake.supports.append(None if plane is None else transform_plane(invert(graph.poses[index]), plane))
    graph.restored, intake.relabelled = len(keyframes), set(range(len(keyframes)))
    intake.last_id = max([*(int(labels.max()) for labels in intake.labels), *(item.id for item in saved.objects)])
    graph.T_world_support = None if plane is None else frame_on(plane, np.zeros(3))
    graph.landmarks = [each for item in saved.objects if (each := _landmark(intake, prior, item, keyframes)).sightings]
    for landmark in graph.landmarks:
        landmark.replace_estimate(landmark.estimate, graph.poses)
