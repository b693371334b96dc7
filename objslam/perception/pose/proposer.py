"""The pose network at work."""

from pathlib import Path
from weakref import WeakKeyDictionary

import cv2
import numpy as np
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.numpy import load_file

from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import invert
from objslam.perception.pose.model import Model
from objslam.perception.pose.rigid_fit import best_poses
from objslam.perception.pose.views import View, cut_view, stacked
from objslam.perception.stages import Stage, load_stage

SHIPPED = Path(__file__).parents[2] / "weights" / "pose.safetensors"
DINO = "facebook/dinov2-small", "model.safetensors"
DECODED = 8  # of the camera token's hypotheses
MIN_TOKENS = 4


def load_appearance() -> Stage:
    """From crops to DINOv2's tokens and colours. It downloads 88 MB on first use, or raises OSError."""
    cached = try_to_load_from_cache(*DINO)
    return load_stage("appearance", load_file(cached if isinstance(cached, str) else hf_hub_download(*DINO)))


def _load_network(path: Path | None) -> tuple[Stage, Stage]:
    try:
        # Trained without the geometry's attention, it is the same network with that at zero.
        absent = {name: 0 * each for name, each in load_file(SHIPPED).items() if ".geometry." in name}
        weights = absent | load_file(path or SHIPPED)
        return load_stage("pose_templates", weights), load_stage("pose_query", weights)
    except (OSError, SafetensorError, ValueError) as error:
        raise InputError(f"{path}: not the pose network's weights; name a file from `objslam train pose`") from error


class Proposer:
    """Raises OSError if DINOv2 cannot be loaded."""

    def __init__(self, weights: Path | None = None) -> None:
        (self._templates, self._query), self._appearance = _load_network(weights), load_appearance()
        self._memories: WeakKeyDictionary[Model, list[Array]] = WeakKeyDictionary()
        self._last: tuple[Array, Array] | None = None  # one crop is often tried against many models

    def _inputs(self, views: View) -> list[Array]:
        if (last := self._last) is None or not np.array_equal(last[0], views.image):
            self._last = last = views.image, self._appearance(views.image)[0]
        return [last[1], views.samples, views.anchors]

    def memory(self, model: Model) -> list[Array]:
        """The parts of `network.Memory`."""
        if model not in self._memories:
            T, valid = invert(model.T_object_principal) @ model.T_object_templates, model.templates.anchors[..., 6] > 0
            T[:, :3, 3] /= model.diameter
            *whole, descriptors, surface = self._templates(*self._inputs(model.templates), T.astype(np.float32))
            self._memories[model] = [*whole, descriptors[valid], surface[valid]]
        return self._memories[model]

    def __call__(self, model: Model, frame: Frame, mask: Array, count: int) -> Array:
        """Up to `count` guesses at `T_camera_object`, the likeliest first."""
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        if not width:
            return np.empty((0, 4, 4))
        window, camera = np.s_[top : top + height, left : left + width], frame.camera.cropped(left, top, width, height)
        view = cut_view(frame.colour[window], frame.depth[window], mask[window], camera, model.diameter)
        (*memory, surface), valid = self.memory(model), view.anchors[:, 6] > 0
        if valid.sum() < MIN_TOKENS or len(surface) < MIN_TOKENS:
            return np.empty((0, 4, 4))
        outputs = self._query(*self._inputs(stacked([view])), *memory)
        rotations, confidence, matches, surface = (x.astype(float) for x in (*(y[0] for y in outputs), surface))
        anchors, chances = view.anchors[valid, :6].astype(float), np.exp(matches[valid])
        decoded = np.tile(np.eye(4), (DECODED, 1, 1))
        decoded[:, :3, :3] = rotations[np.argsort(-confidence)[:DECODED]]
        # The camera token gives no position: it is where the matches that agree with its rotation lie.
        agreeing = chances * np.exp(4 * anchors[:, 3:] @ decoded[:, :3, :3].mT @ surface[:, 3:].T)
        places = (agreeing / agreeing.sum(axis=2, keepdims=True)).mean(axis=1) @ surface[:, :3]
        decoded[:, :3, 3] = places - decoded[:, :3, :3] @ anchors[:, :3].mean(axis=0)
        poses = best_poses(anchors, surface, chances, decoded, count)
        poses[:, :3, 3] *= model.diameter
        return view.T_camera_view @ np.linalg.inv(model.T_object_principal @ poses)
