"""The shipped Mask R-CNN as a detector."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor

from objslam.config import Config
from objslam.core.frame import Frame, Masks
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.perception.detection.network import CELL, KINDS, Maps, proposed, regions_round
from objslam.perception.detection.snapping import Instance, pasted, snap
from objslam.perception.detection.weights import load_network
from objslam.perception.device import best_device, fastest_type

PIXELS = 320 * 240
MAX_REGIONS, MIN_PROPOSAL, SAME_BOX = 40, 0.38, 0.6
SURE_CATEGORY, SURE_PASSING, LARGE = 0.4, 0.7, 0.1  # the last is a share of the picture
OTHER_ODDS = 3.0  # how much more often than in use "other" came up in training
PASSING = [KINDS.index("robot"), KINDS.index("person")]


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
        self._device, self._min_score = best_device(), config.detector_score
        self._network = load_network(config.detector_weights).for_inference(self._device, fastest_type(self._device))
        odds = [OTHER_ODDS if name == "other" else 1 for name in self._network.categories]
        self._bias = torch.tensor(odds, device=self._device).log()

    def _batch(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self._device)[None]

    def _instances(self, maps: Maps, size: tuple[int, ...]) -> list[Instance]:
        """The best outlined first."""
        logits, boxes = proposed(maps.proposals)
        if not (chosen := _distinct(logits[0].sigmoid().cpu().numpy(), boxes[0].cpu().numpy())):
            return []
        cells = self._batch(np.array(chosen, np.int64))
        verdicts = self._network.head(maps, cells, regions := regions_round(boxes[:, cells[0]]))
        masks, scores, overlaps = (
            x.sigmoid().cpu().numpy() for x in (verdicts.masks, verdicts.right, verdicts.overlap)
        )
        sureness, best = (x.tolist() for x in (verdicts.categories - self._bias).softmax(1).max(1))
        names = [
            self._network.categories[i] if p > SURE_CATEGORY else None for p, i in zip(sureness, best, strict=True)
        ]
        places = regions[0].cpu().numpy() * np.tile(np.divide(size, maps.detail.shape[2:])[::-1], 2)
        kept = [index for index in np.argsort(-overlaps) if scores[index] > self._min_score]
        return [pasted(masks[i], places[i], size, names[i], float(scores[i])) for i in kept]

    @torch.inference_mode()
    def __call__(self, frame: Frame) -> Masks:
        small = shrunk(replace(frame, depth=frame.depth.astype(np.float32, copy=False), masks=None))
        colour, camera = self._batch(small.colour).permute(0, 3, 1, 2).float(), np.array(small.camera[:4], np.float32)
        maps = self._network.trunk(colour, self._batch(small.depth[None]), self._batch(camera))
        passing = cv2.resize(
            _reaching_in(maps.kinds[0].softmax(0)[PASSING].sum(0).cpu().numpy()), frame.depth.shape[::-1]
        )
        masks = snap([x for x in self._instances(maps, frame.depth.shape) if not _is_passing(x, passing)], frame.depth)
        return replace(masks, passing=(passing > SURE_PASSING) & (masks.labels == 0))
