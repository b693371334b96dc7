"""The shipped Mask R-CNN as a detector."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.special import softmax

from objslam.config import Config
from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.perception.detection.layout import CELL
from objslam.perception.detection.snapping import Instance, pasted, snap
from objslam.perception.detection.weights import opened_weights
from objslam.perception.stages import load_stage

PIXELS = 320 * 240
MAX_REGIONS, MIN_PROPOSAL, SAME_BOX = 40, 0.38, 0.6
SURE_CATEGORY, SURE_PASSING, LARGE = 0.4, 0.7, 0.1  # the last is a share of the picture
OTHER_ODDS = 3.0  # how much more often than in use "other" came up in training


def shrunk(frame: Frame) -> Frame:
    """At the network's resolution."""
    fx, fy, cx, cy, width, height = frame.camera
    size = tuple(CELL * max(round(side * np.sqrt(PIXELS / (width * height)) / CELL), 1) for side in (width, height))
    x, y = size[0] / width, size[1] / height
    camera = Camera(fx * x, fy * y, (cx + 0.5) * x - 0.5, (cy + 0.5) * y - 0.5, *size)

    def sampled(image: Array) -> Array:
        return cv2.resize(image, size, interpolation=cv2.INTER_NEAREST_EXACT)

    depth = sampled(frame.depth)
    if x < 0.75:  # a hole that is finer than the new pixels is left out
        depth = np.where(depth > 0, depth, sampled(cv2.dilate(frame.depth, np.ones((2, 2), np.uint8))))
    masks = frame.masks and Masks(sampled(frame.masks.labels), frame.masks.categories)
    return Frame(frame.time, cv2.resize(frame.colour, size, interpolation=cv2.INTER_AREA), depth, camera, masks)


def _distinct(scores: Array, boxes: Array) -> list[int]:
    """The cells whose boxes are good and repeat no better one."""
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    return list(cv2.dnn.NMSBoxes(sized.astype(float), scores, MIN_PROPOSAL, SAME_BOX))[:MAX_REGIONS]


def _reaching_in(chances: Array) -> Array:
    """Less the patches that lie wholly inside the picture and are small. No arm or person is."""
    _, pieces, boxes, _ = cv2.connectedComponentsWithStats((chances > 0.3).view(np.uint8))
    kept = boxes[:, cv2.CC_STAT_AREA] > LARGE * chances.size
    kept[np.concatenate([pieces[0], pieces[-1], pieces[:, 0], pieces[:, -1]])] = True
    return np.asarray(chances * kept[pieces])


def _is_passing(instance: Instance, passing: Array) -> bool:
    """A robot's joint is outlined like a can, but its pixels say what it is."""
    return bool(np.average(passing[instance.window], weights=(instance.probability > 0.5) + 1e-9) > 0.5)


class ShippedDetector:
    def __init__(self, config: Config) -> None:
        with opened_weights(config.detector_weights) as (weights, self._categories):
            self._trunk, self._head = load_stage("detector_trunk", weights), load_stage("detector_head", weights)
        self._min_score = config.detector_score
        self._bias = np.log([OTHER_ODDS if name == "other" else 1 for name in self._categories])

    def _instances(self, cells: Array, boxes: Array, maps: list[Array], size: tuple[int, ...]) -> list[Instance]:
        """The best outlined first."""
        if not (chosen := _distinct(cells, boxes)):
            return []
        regions, masks, scores, overlaps, logits = self._head(np.array(chosen, np.int64), boxes[chosen], *maps)
        chances = softmax(logits - self._bias, axis=1)
        names = [self._categories[each.argmax()] if each.max() > SURE_CATEGORY else None for each in chances]
        places = regions * np.tile(np.divide(size, maps[-1].shape[2:])[::-1], 2)
        kept = [index for index in np.argsort(-overlaps) if scores[index] > self._min_score]
        return [pasted(masks[i], places[i], size, names[i], float(scores[i])) for i in kept]

    def __call__(self, frame: Frame) -> Masks:
        small = shrunk(replace(frame, depth=frame.depth.astype(np.float32, copy=False), masks=None))
        cells, boxes, passing, *maps = self._trunk(small.colour, small.depth, np.array(small.camera[:4], np.float32))
        passing = cv2.resize(_reaching_in(passing), frame.depth.shape[::-1])
        found = self._instances(cells, boxes, maps, frame.depth.shape)
        masks = snap([each for each in found if not _is_passing(each, passing)], frame.depth)
        return replace(masks, passing=(passing > SURE_PASSING) & (masks.labels == 0))
