"""Train the Mask R-CNN: on the simulator from ImageNet weights, or on a user's frames from the shipped ones."""

import json
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file, save_file
from torch import Tensor

from objslam.config import Config
from objslam.core.frame import Frame
from objslam.geometry.arrays import Array
from objslam.lab.simulation.clutter_views import ClutterViews
from objslam.lab.training.labelled import read_labelled
from objslam.lab.training.loop import processes, train
from objslam.perception.detection.features import features
from objslam.perception.detection.maskrcnn import load_network
from objslam.perception.detection.network import CATEGORIES, SlimMaskRCNN

IMAGENET = "timm/resnet18.a1_in1k"
BATCH = 4
MIN_PIXELS = 35
View = tuple[Frame, Array | None]  # with the support
Example = tuple[Array, dict[str, Tensor]]


def start_from_imagenet(model: SlimMaskRCNN) -> None:
    """The geometry channels start as copies of the colour filters: edges are edges."""
    from huggingface_hub import hf_hub_download

    weights = load_file(hf_hub_download(IMAGENET, "model.safetensors"))
    colour = weights["conv1.weight"]
    weights["conv1.weight"] = 0.5 * torch.cat([colour, colour, colour * 0.5, colour[:, :2] * 0.5], dim=1)
    resnet = model.backbone.resnet
    resnet.load_state_dict({name: weights[name] for name in resnet.state_dict()})


def example(rng: Generator, frame: Frame, support: Array | None, categories: tuple[str, ...] = CATEGORIES) -> Example:
    """The input and target of a labelled frame. Now and then the colour or the support is withheld."""
    assert frame.masks is not None
    if support is not None:
        support = None if rng.random() < 0.1 else support + rng.normal(0, 0.002, 4)
    image, labels = features(frame.colour, frame.depth, frame.camera, support), frame.masks.labels
    if rng.random() < 0.12 and frame.depth.any():
        image[..., :3] *= rng.uniform(0, 0.2)
    if rng.random() < 0.5:
        image, labels = image[:, ::-1].copy(), labels[:, ::-1]
        image[..., 3] *= -1
    present = np.flatnonzero(np.bincount(labels.ravel())[1:] >= MIN_PIXELS) + 1
    masks = (labels == present[:, None, None]).astype(np.uint8)
    boxes = torch.tensor([cv2.boundingRect(mask) for mask in masks], dtype=torch.float32).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    classes = torch.tensor([categories.index(frame.masks.categories[int(i)]) + 1 for i in present]).long()
    return image, {"boxes": boxes, "labels": classes, "masks": torch.from_numpy(masks)}


def collate(examples: list[Example]) -> tuple[Tensor, list[dict[str, Tensor]]]:
    images = np.zeros((len(examples), *np.max([image.shape for image, _ in examples], axis=0)), np.float32)
    for padded, (image, _) in zip(images, examples, strict=True):
        padded[: image.shape[0], : image.shape[1]] = image
    return torch.from_numpy(images).permute(0, 3, 1, 2), [target for _, target in examples]


def save_detector(model: SlimMaskRCNN, out: Path) -> None:
    tensors = model.state_dict().items()
    save_file(
        {name: (x.half() if x.dim() > 1 else x).cpu().contiguous() for name, x in tensors},
        out,
        {"categories": json.dumps(model.categories)},
    )


def _with_categories(model: SlimMaskRCNN, names: set[str]) -> SlimMaskRCNN:
    """Each name that is new to it starts as a copy of "other"."""
    new, state = sorted(names - set(model.categories)), model.state_dict()
    rows = [*range(len(model.categories) + 1), *[model.categories.index("other") + 1] * len(new)]
    wider = SlimMaskRCNN((*model.categories, *new))
    wider.load_state_dict({name: x[rows] if "box_predictor.scores" in name else x for name, x in state.items()})
    return wider


def _fit(model: SlimMaskRCNN, draw: Callable[[Generator], list[View]], steps: int, rate: float, out: Path) -> None:
    def batch_at(seed: int) -> tuple[Tensor, list[dict[str, Tensor]]]:
        rng = np.random.default_rng([1, seed])
        return collate([example(rng, *view, model.categories) for view in draw(rng)])

    train(model, batch_at, steps, rate, out.with_suffix(".checkpoint"), max_gradient=5)
    if processes().is_main_process:
        save_detector(model, out)


def train_detector(out: Path, steps: int, models: int = 900) -> None:
    torch.manual_seed(0)
    model, views = SlimMaskRCNN(), ClutterViews(seed=0, models=models)
    start_from_imagenet(model)
    _fit(model, lambda rng: [*views.draw(rng, BATCH)], steps, 1e-3, out)


def fine_tune_detector(out: Path, steps: int, data: Path, config: Config, models: int = 200) -> tuple[int, int]:
    """Half of each batch is simulated, so that little is forgotten. Returns the frames, and how many had depth."""
    torch.manual_seed(0)
    labelled = read_labelled(data, config)
    names = {name for frame, _ in labelled if frame.masks for name in frame.masks.categories.values()}
    model = _with_categories(load_network(config.detector_weights), names)
    views = ClutterViews(seed=1, models=models)

    def draw(rng: Generator) -> list[View]:
        return [*views.draw(rng, BATCH // 2), *(labelled[i] for i in rng.integers(len(labelled), size=BATCH // 2))]

    _fit(model, draw, steps, 2e-4, out)
    return len(labelled), sum(bool(frame.depth.any()) for frame, _ in labelled)
