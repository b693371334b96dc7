"""Colour-only Mask R-CNNs from torchvision and detectron2, with COCO's classes or a user's own."""

import pickle
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch

from objslam.config import Config
from objslam.core.frame import Frame, Masks
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.perception.detection.maskrcnn import quarter_turns, upright
from objslam.perception.detection.network import CATEGORIES
from objslam.perception.detection.snapping import Instance, snap

Model = Callable[[Array], list[tuple[Array, str]]]  # from RGB to masks and their class names, surest first
SCENERY = {"person", "dining table", "chair", "couch", "bed", "bench", "tv", "refrigerator", "oven", "sink", "toilet"}
IGNORE = "ignore"
MIN_UNNAMED = 0.5  # the share of a depth segment that no named mask may cover
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_UNREADABLE = (OSError, RuntimeError, KeyError, ValueError, TypeError, EOFError, pickle.UnpicklingError)


def torchvision_model(config: Config) -> Model:
    from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights, maskrcnn_resnet50_fpn

    coco, path = MaskRCNN_ResNet50_FPN_Weights.COCO_V1, config.detector_weights
    options = {"box_score_thresh": config.detector_score, "min_size": 480, "max_size": 864}
    try:
        if path is None:
            network = maskrcnn_resnet50_fpn(weights=coco, **options)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
            state = state.get("model", state)
            classes = len(state["roi_heads.box_predictor.cls_score.bias"])
            network = maskrcnn_resnet50_fpn(weights_backbone=None, num_classes=classes, **options)
            network.load_state_dict(state)
    except (*_UNREADABLE, AttributeError) as error:
        problem = f"{path}: not a checkpoint of maskrcnn_resnet50_fpn" if path else f"cannot fetch {coco.url} ({error})"
        raise InputError(f"{problem}; name such a file with --detector-weights") from error
    network.eval().to(DEVICE)
    count = network.roi_heads.box_predictor.cls_score.out_features
    names = coco.meta["categories"] if count == len(coco.meta["categories"]) else [str(i) for i in range(count)]

    @torch.inference_mode()
    def predict(colour: Array) -> list[tuple[Array, str]]:
        (found,) = network([torch.from_numpy(colour).to(DEVICE).permute(2, 0, 1) / 255])
        return list(zip(found["masks"][:, 0].cpu().numpy(), (names[i] for i in found["labels"]), strict=True))

    return predict


def detectron2_model(config: Config) -> Model:
    try:
        from detectron2 import model_zoo
        from detectron2.config import get_cfg
        from detectron2.data import MetadataCatalog
        from detectron2.engine import DefaultPredictor
    except ImportError as error:
        raise InputError("detectron2 is not installed; get it with `conda env create -f environment.yml`") from error

    settings, name, weights = get_cfg(), config.detector_config, config.detector_weights
    own = Path(name).is_file()
    try:
        settings.merge_from_file(name if own else model_zoo.get_config_file(name))
    except (*_UNREADABLE, AssertionError) as error:
        raise InputError(
            f"{name}: neither a detectron2 config nor a model-zoo name; correct --detector-config"
        ) from error
    if not settings.MODEL.MASK_ON:
        raise InputError(f"{name}: this model predicts no masks; name one from COCO-InstanceSegmentation")
    if own and weights is None:
        # A config's own MODEL.WEIGHTS is usually the ImageNet backbone that its training started from.
        raise InputError(f"{name}: name its trained weights with --detector-weights")
    settings.MODEL.WEIGHTS = str(weights or model_zoo.get_checkpoint_url(name))
    settings.MODEL.DEVICE, settings.MODEL.ROI_HEADS.SCORE_THRESH_TEST = DEVICE, config.detector_score
    try:
        predictor = DefaultPredictor(settings)
    except (*_UNREADABLE, AssertionError) as error:
        raise InputError(
            f"{settings.MODEL.WEIGHTS}: cannot be loaded; name a checkpoint with --detector-weights"
        ) from error
    count, trained_on = settings.MODEL.ROI_HEADS.NUM_CLASSES, settings.DATASETS.TRAIN
    names = MetadataCatalog.get(trained_on[0]).get("thing_classes", []) if trained_on else []
    names = names if len(names) == count else [str(i) for i in range(count)]

    def predict(colour: Array) -> list[tuple[Array, str]]:
        found = predictor(np.ascontiguousarray(colour[..., ::-1]))["instances"].to("cpu")
        return list(zip(found.pred_masks.float().numpy(), (names[i] for i in found.pred_classes), strict=True))

    return predict


class CocoDetector:
    """Names what the model knows, and lets depth segments fill in what it does not."""

    def __init__(self, model: Model, from_depth: Callable[[Frame, Array | None], Masks], config: Config) -> None:
        self._model, self._from_depth = model, from_depth
        self._classes = dict.fromkeys(SCENERY, IGNORE) | {name: name for name in CATEGORIES} | config.detector_classes

    def __call__(self, frame: Frame, support: Array | None) -> Masks:
        turns, instances = quarter_turns(support), []
        for mask, name in self._model(upright(frame, support, turns)[0].colour):
            name = name.lower()
            mask = cv2.GaussianBlur(np.ascontiguousarray(np.rot90(mask, -turns)), (0, 0), 2)
            left, top, width, height = cv2.boundingRect((mask > 0.03).view(np.uint8))
            if width and self._classes.get(name) != IGNORE:
                window = slice(top, top + height), slice(left, left + width)
                instances.append(Instance(mask[window], window, self._classes.get(name)))
        named, segments = snap(instances, frame.depth), self._from_depth(frame, support).labels
        labels = named.labels.astype(np.uint16)
        unnamed = np.bincount(segments[labels == 0], minlength=segments.max() + 1)
        fills = (unnamed > MIN_UNNAMED * np.bincount(segments.ravel()))[segments] & (segments > 0) & (labels == 0)
        labels[fills] = segments[fills] + labels.max()
        return Masks(labels, named.categories)
