"""The choice of detector."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.depth import NEAREST
from objslam.perception.detection.depth_segmenter import segment
from objslam.perception.detection.support import support_of
from objslam.perception.detection.tidying import tidied

Detector = Callable[[Frame, Array | None], Masks]  # it is also given the support plane, in the camera's frame


def make_detector(config: Config) -> Callable[[Frame], Masks]:
    detect = _chosen(config)

    def detector(frame: Frame) -> Masks:
        if not (blocked := (frame.depth > 0) & (frame.depth < NEAREST)).any():
            return tidied(detect(frame, support := support_of(frame)), frame, support, config)
        masks = detector(replace(frame, depth=frame.depth * ~blocked))
        labels, categories = masks.labels, masks.categories
        on_gripper = 2 * np.bincount(labels[blocked], minlength=labels.max() + 1) > np.bincount(labels.ravel())
        return Masks(labels * ~(blocked | on_gripper[labels]), categories)

    return detector


def _chosen(config: Config) -> Detector:
    """The networks are imported only here, since torch takes seconds to load."""

    def from_source(frame: Frame, _: Array | None) -> Masks:
        return frame.masks or Masks(np.zeros(frame.depth.shape, np.uint8))

    def from_depth(frame: Frame, support: Array | None) -> Masks:
        if support is None:
            return Masks(np.zeros(frame.depth.shape, np.uint8))
        return segment(frame, support, config.depth_noise, config.max_object_range)

    @cache
    def shipped() -> Detector:
        from objslam.perception.detection.maskrcnn import ShippedDetector

        return ShippedDetector(config)

    match config.detector:
        case None:
            return lambda frame, support: frame.masks or shipped()(frame, support)
        case "masks":
            return from_source
        case "depth":
            return from_depth
        case "maskrcnn":
            return shipped()
        case "torchvision":
            from objslam.perception.detection.coco import CocoDetector, torchvision_model

            return CocoDetector(torchvision_model(config), from_depth, config)
        case "detectron2":
            from objslam.perception.detection.coco import CocoDetector, detectron2_model

            return CocoDetector(detectron2_model(config), from_depth, config)
