"""The shipped Mask R-CNN as a detector."""

import json
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file

from objslam.config import Config
from objslam.core.frame import Frame, Masks
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.camera import Camera
from objslam.perception.detection.features import PIXELS, features
from objslam.perception.detection.network import CATEGORIES, SlimMaskRCNN
from objslam.perception.detection.snapping import pasted, snap
from objslam.perception.detection.support import sure_support_of
from objslam.perception.device import best_device

SHIPPED = Path(__file__).parents[2] / "weights" / "detector.safetensors"
SURE_CATEGORY = 0.5


def load_network(path: Path | None) -> SlimMaskRCNN:
    try:
        with safe_open(path or SHIPPED, "pt") as file:
            listed = (file.metadata() or {}).get("categories")
        network = SlimMaskRCNN(tuple(map(str, json.loads(listed))) if listed else CATEGORIES)
        network.load_state_dict(load_file(path or SHIPPED))
    except (OSError, SafetensorError, RuntimeError, ValueError, TypeError) as error:
        raise InputError(f"{path}: not this detector's weights; name a file from `objslam train detector`") from error
    return network


def quarter_turns(support: Array | None) -> int:
    """How many of `np.rot90`'s turns put the support at the bottom; none when looking nearly straight down at it."""
    if support is None or np.hypot(support[0], support[1]) < 0.2:
        return 0
    return round(np.arctan2(support[0], -support[1]) / (np.pi / 2)) % 4


def upright(frame: Frame, support: Array | None, turns: int) -> tuple[Frame, Array | None]:
    camera = frame.camera
    for _ in range(turns):
        camera = Camera(camera.fy, camera.fx, camera.cy, camera.width - 1 - camera.cx, camera.height, camera.width)
        support = None if support is None else support[[1, 0, 2, 3]] * [1, -1, 1, 1]

    def turned(image: Array) -> Array:
        return np.ascontiguousarray(np.rot90(image, turns))

    masks = frame.masks and Masks(turned(frame.masks.labels), frame.masks.categories)
    return Frame(frame.time, turned(frame.colour), turned(frame.depth), camera, masks), support


def shrunk(frame: Frame) -> Frame:
    """At the network's resolution."""
    fx, fy, cx, cy, width, height = frame.camera
    size = tuple(round(side * np.sqrt(PIXELS / (width * height))) for side in (width, height))
    x, y = size[0] / width, size[1] / height
    camera = Camera(fx * x, fy * y, (cx + 0.5) * x - 0.5, (cy + 0.5) * y - 0.5, *size)

    def sampled(image: Array) -> Array:
        return cv2.resize(image, size, interpolation=cv2.INTER_NEAREST_EXACT)

    masks = frame.masks and Masks(sampled(frame.masks.labels), frame.masks.categories)
    return Frame(
        frame.time, cv2.resize(frame.colour, size, interpolation=cv2.INTER_AREA), sampled(frame.depth), camera, masks
    )


class ShippedDetector:
    def __init__(self, config: Config) -> None:
        self._device = best_device()
        self._network = load_network(config.detector_weights).eval().to(self._device)
        self._min_score = config.detector_score

    def __call__(self, frame: Frame) -> Masks:
        turns = quarter_turns(support := sure_support_of(frame))
        frame, support = upright(Frame(frame.time, frame.colour, frame.depth, frame.camera), support, turns)
        small = shrunk(frame)
        image = torch.from_numpy(features(small.colour, small.depth, small.camera, support)).permute(2, 0, 1)
        boxes, classes, masks = (x.cpu().numpy() for x in self._network.detect(image.to(self._device), self._min_score))
        boxes = boxes * np.tile(np.divide(frame.depth.shape, small.depth.shape)[::-1], 2)
        categories = self._network.categories
        names = [categories[p.argmax()] if p.max() > SURE_CATEGORY * p.sum() else None for p in classes[:, 1:]]
        rows = zip(masks, boxes, names, (1 - classes[:, 0]).tolist(), strict=True)
        found = snap([pasted(mask, box, frame.depth.shape, name, p) for mask, box, name, p in rows], frame.depth)
        return Masks(np.ascontiguousarray(np.rot90(found.labels, -turns)), found.categories, found.scores)
