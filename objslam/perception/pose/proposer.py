"""The pose network at work."""

from pathlib import Path
from weakref import WeakKeyDictionary

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from objslam.core.frame import Frame
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.geometry.transforms import invert
from objslam.perception.device import best_device
from objslam.perception.pose.dino import Dino
from objslam.perception.pose.model import Model
from objslam.perception.pose.network import Inputs, Memory, PoseNetwork, appearance
from objslam.perception.pose.rigid_fit import best_poses
from objslam.perception.pose.views import View, cut_view, stacked

SHIPPED = Path(__file__).parents[2] / "weights" / "pose.safetensors"
DECODED = 8  # of the camera token's hypotheses
MIN_TOKENS = 4


def load_network(path: Path | None) -> PoseNetwork:
    try:
        weights = load_file(path or SHIPPED)
        network = PoseNetwork(with_geometry="layers.0.geometry.out.bias" in weights)
        network.load_state_dict(weights)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{path}: not the pose network's weights; name a file from `objslam train pose`") from error
    return network.eval()


class Proposer:
    """Raises OSError if DINOv2 cannot be loaded."""

    def __init__(self, weights: Path | None = None) -> None:
        self._device = best_device()
        self._network, self._dino = load_network(weights).to(self._device), Dino(self._device)
        self._memories: WeakKeyDictionary[Model, Memory] = WeakKeyDictionary()
        self._last: tuple[Array, torch.Tensor] | None = None  # one crop is often tried against many models

    def _inputs(self, views: View) -> Inputs:
        if (last := self._last) is None or not np.array_equal(last[0], views.image):
            self._last = last = views.image, appearance(self._dino(views.image), views.image)
        return Inputs(last[1], *(torch.tensor(each, device=self._device) for each in (views.samples, views.anchors)))

    @torch.inference_mode()
    def memory(self, model: Model) -> Memory:
        if model not in self._memories:
            T = invert(model.T_object_principal) @ model.T_object_templates
            T[:, :3, 3] /= model.diameter
            poses = torch.tensor(T, dtype=torch.float32, device=self._device)
            self._memories[model] = self._network.remember(self._inputs(model.templates), poses)
        return self._memories[model]

    @torch.inference_mode()
    def __call__(self, model: Model, frame: Frame, mask: Array, count: int) -> Array:
        """Up to `count` guesses at `T_camera_object`, the likeliest first."""
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        if not width:
            return np.empty((0, 4, 4))
        window, camera = np.s_[top : top + height, left : left + width], frame.camera.cropped(left, top, width, height)
        view = cut_view(frame.colour[window], frame.depth[window], mask[window], camera, model.diameter)
        memory, valid = self.memory(model), view.anchors[:, 6] > 0
        if valid.sum() < MIN_TOKENS or len(memory.surface) < MIN_TOKENS:
            return np.empty((0, 4, 4))
        outputs = self._network(self._inputs(stacked([view])), memory)
        rotations, confidence, matches, surface = (
            x.double().cpu().numpy() for x in (*(y[0] for y in outputs), memory.surface)
        )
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
