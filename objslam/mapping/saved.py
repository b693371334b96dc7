"""Taking up a saved map again, from its keyframes and objects alone."""

from collections import Counter
from dataclasses import replace

import numpy as np

from objslam.config import Config
from objslam.geometry.planes import frame_on, transform_plane
from objslam.geometry.transforms import invert
from objslam.mapping.landmark import Landmark
from objslam.mapping.mapper import Mapper
from objslam.model.contact import Contact
from objslam.model.frame import Frame, Keyframe
from objslam.model.map_object import MapObject
from objslam.model.object_map import ObjectMap
from objslam.shape.estimate import Estimate


def _landmark(mapper: Mapper, item: MapObject, keyframes: list[Frame]) -> Landmark:
    estimate = Estimate(mapper.prior, item.category, item.T_world_object, np.empty(0), item.stance, hull=item.field)
    if item.code is not None and item.scale is not None:
        shape = np.r_[np.log(item.scale), item.code]
        estimate = replace(estimate, shape=shape, with_handle=item.handle == "seen", hull=None)
    shown = [index for index, frame in enumerate(keyframes) if frame.masks and item.id in frame.masks.categories]
    observations = {index: found for index in shown if (found := mapper.intake.observation(index, item.id))}
    return Landmark(item.id, estimate, observations, Counter([item.category]))


def touched_again(
    saved: ObjectMap, keyframes: list[Frame], earlier: list[Contact], contacts: list[Contact], config: Config
) -> tuple[ObjectMap, list[Contact]]:
    """The map after more presses, and every press with its object. Cameras and untouched objects stay as they are."""
    mapper = Mapper(config.model_copy(update={"detector": "masks"}))
    graph, plane = mapper.graph, saved.support_plane
    for index, frame in enumerate(keyframes):
        assert frame.masks is not None
        graph.add_keyframe(Keyframe(index, frame, ()))
        mapper.intake.labels.append(frame.masks.labels)
        mapper.intake.supports.append(None if plane is None else transform_plane(invert(graph.poses[index]), plane))
    graph.T_world_support = None if plane is None else frame_on(plane, graph.poses[0][:3, 3])
    graph.landmarks = [each for item in saved.objects if (each := _landmark(mapper, item, keyframes)).observations]
    for landmark in graph.landmarks:
        landmark.replace_estimate(landmark.estimate, graph.poses)
    changed = {item.id: item for item in mapper.refit_touched(earlier, contacts)}
    return ObjectMap(tuple(changed.get(item.id, item) for item in saved.objects), plane), mapper.presses()
