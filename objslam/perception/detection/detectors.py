"""The choice of detector."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from objslam.config import Config
from objslam.core.frame import Frame, Masks
from objslam.errors import missing_extra
from objslam.geometry.depth import NEAREST
from objslam.perception.detection.depth_segmenter import segment
from objslam.perception.detection.support import support_of
from objslam.perception.detection.tidying import tidied, without_distant

Detector = Callable[[Frame], Masks]


def make_detector(config: Config) -> Detector:
    detect = _chosen(config)

    def detector(frame: Frame) -> Masks:
        if not (blocked := (frame.depth > 0) & (frame.depth < NEAREST)).any():
            return tidied(without_distant(detect(frame), frame.depth, config.max_object_range), frame)
        masks = detector(replace(frame, depth=frame.depth * ~blocked))
        labels = masks.labels
        on_gripper = 2 * np.bincount(labels[blocked], minlength=labels.max() + 1) > np.bincount(labels.ravel())
        return replace(masks, labels=labels * ~(blocked | on_gripper[labels]))

    return detector


def _chosen(config: Config) -> Detector:
    """A network is loaded only once it is needed."""

    @cache
    def shipped() -> Detector:
        from objslam.perception.detection.maskrcnn import ShippedDetector

        return ShippedDetector(config)

    match config.detector:
        case None:
            return lambda frame: frame.masks or shipped()(frame)
        case "masks":
            return lambda frame: frame.masks or Masks(np.zeros(frame.depth.shape, np.uint8))
        case "depth":
            return lambda frame: segment(frame, support_of(frame), config.max_object_range)
        case "maskrcnn":
            return shipped()
        case "torchvision" | "detectron2":
            with missing_extra("gpu", f"--detector {config.detector}"):
                from objslam.perception.detection import coco

                model = coco.torchvision_model if config.detector == "torchvision" else coco.detectron2_model
                return coco.CocoDetector(model(config), config)
