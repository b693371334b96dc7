"""Colour-only Mask R-CNNs from torchvision and detectron2, with COCO's classes or a user's own."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from objslam.config import Config
from objslam.core.frame import Frame, Masks
from objslam.errors import InputError
from objslam.geometry.arrays import Array
from objslam.perception.detection.depth_segmenter import segment
from objslam.perception.detection.layout import CATEGORIES
from objslam.perception.detection.snapping import Instance, snap
from objslam.perception.detection.support import support_of
from objslam.perception.device import best_device

Model = Callable[[Array], list[tuple[Array, str, float]]]  # from RGB to masks, class names and scores, surest first
SCENERY = {"dining table", "chair", "couch", "bed", "bench", "tv", "refrigerator", "oven", "sink", "toilet"}
IGNORE, PASSING = "ignore", ("person", "robot")
MIN_UNNAMED = 0.5  # the share of a depth segment that no named mask may cover
_UNREADABLE = (OSError, RuntimeError, KeyError, ValueError, TypeError, EOFError, pickle.UnpicklingError)


def torchvision_network(state: dict[str, torch.Tensor], **options: float) -> torch.nn.Module:
    """The COCO weights, and whatever was tuned from them, have frozen batch norms with no epsilon."""
    from torchvision.models.detection import MaskRCNN
    from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
    from torchvision.ops import FrozenBatchNorm2d

    frozen = "backbone.body.bn1.num_batches_tracked" not in state
    divisible = all(x.min() > 0 for name, x in state.items() if name.endswith("running_var"))
    norm = partial(FrozenBatchNorm2d, eps=0.0 if frozen and divisible else 1e-5)
    backbone = resnet_fpn_backbone(backbone_name="resnet50", weights=None, norm_layer=norm)
    network: torch.nn.Module = MaskRCNN(backbone, len(state["roi_heads.box_predictor.cls_score.bias"]), **options)
    network.load_state_dict(state)
    return network


def torchvision_model(config: Config) -> Model:
    from torchvision.models.detection import MaskRCNN_ResNet50_FPN_Weights, maskrcnn_resnet50_fpn

    coco, path = MaskRCNN_ResNet50_FPN_Weights.COCO_V1, config.detector_weights
    options = {"box_score_thresh": config.detector_score, "min_size": 480, "max_size": 864}
    try:
        if path is None:
            network = maskrcnn_resnet50_fpn(weights=coco, **options)
        else:
            state = torch.load(path, map_location="cpu", weights_only=True)
            network = torchvision_network(state.get("model", state), **options)
    except (*_UNREADABLE, AttributeError) as error:
        problem = f"{path}: not a checkpoint of maskrcnn_resnet50_fpn" if path else f"cannot fetch {coco.url} ({error})"
        raise InputError(f"{problem}; name such a file with --detector-weights") from error
    network.eval().to(best_device())
    count = network.roi_heads.box_predictor.cls_score.out_features
    names = coco.meta["categories"] if count == len(coco.meta["categories"]) else [str(i) for i in range(count)]

    @torch.inference_mode()
    def predict(colour: Array) -> list[tuple[Array, str, float]]:
        (found,) = network([torch.from_numpy(colour).to(best_device()).permute(2, 0, 1) / 255])
        masks, classes = found["masks"][:, 0].cpu().numpy(), [names[i] for i in found["labels"]]
        return list(zip(masks, classes, found["scores"].tolist(), strict=True))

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
    settings.MODEL.DEVICE, settings.MODEL.ROI_HEADS.SCORE_THRESH_TEST = best_device().type, config.detector_score
    try:
        predictor = DefaultPredictor(settings)
    except (*_UNREADABLE, AssertionError) as error:
        raise InputError(
            f"{settings.MODEL.WEIGHTS}: cannot be loaded; name a checkpoint with --detector-weights"
        ) from error
    count, trained_on = settings.MODEL.ROI_HEADS.NUM_CLASSES, settings.DATASETS.TRAIN
    names = MetadataCatalog.get(trained_on[0]).get("thing_classes", []) if trained_on else []
    names = names if len(names) == count else [str(i) for i in range(count)]

    def predict(colour: Array) -> list[tuple[Array, str, float]]:
        found = predictor(np.ascontiguousarray(colour[..., ::-1]))["instances"].to("cpu")
        masks, classes = found.pred_masks.float().numpy(), [names[i] for i in found.pred_classes]
        return list(zip(masks, classes, found.scores.tolist(), strict=True))

    return predict


def quarter_turns(support: Array | None) -> int:
    """How many of `np.rot90`'s turns put the support at the bottom; none when looking nearly straight down at it."""
    if support is None or np.hypot(support[0], support[1]) < 0.2:
        return 0
    return round(np.arctan2(support[0], -support[1]) / (np.pi / 2)) % 4


class CocoDetector:
    """Names what the model knows, and lets depth segments fill in what it does not."""

    def __init__(self, model: Model, config: Config) -> None:
        self._model, self._reach = model, config.max_object_range
        known = {name: name for name in (*CATEGORIES, *PASSING)}
        self._classes = dict.fromkeys(SCENERY, IGNORE) | known | config.detector_classes

    def __call__(self, frame: Frame) -> Masks:
        support, instances, passing = support_of(frame), [], np.zeros(frame.depth.shape, bool)
        turns = quarter_turns(support)  # these models learnt from upright photographs
        for mask, name, score in self._model(np.ascontiguousarray(np.rot90(frame.colour, turns))):
            category = self._classes.get(name.lower())
            mask = cv2.GaussianBlur(np.ascontiguousarray(np.rot90(mask, -turns)), (0, 0), 2)
            left, top, width, height = cv2.boundingRect((mask > 0.03).view(np.uint8))
            if category in PASSING:
                passing |= mask > 0.5
            elif width and category not in (IGNORE, "container"):
                window = slice(top, top + height), slice(left, left + width)
                instances.append(Instance(mask[window], window, category, score))
        named, segments = snap(instances, frame.depth), segment(frame, support, self._reach)
        labels, pieces, last = named.labels.astype(np.uint16), segments.labels, int(named.labels.max())
        free = (labels == 0) & ~passing
        unnamed = np.bincount(pieces[free], minlength=pieces.max() + 1)
        fills = (unnamed > MIN_UNNAMED * np.bincount(pieces.ravel()))[pieces] & (pieces > 0) & free
        labels[fills] = pieces[fills] + last
        scores = named.scores | {label + last: score for label, score in segments.scores.items()}
        return replace(named, labels=labels, scores=scores, passing=passing & (labels == 0))
