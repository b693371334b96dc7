"""torchvision's Mask R-CNN, slimmed for a CPU: three ResNet-18 stages and a narrow pyramid."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torchvision.models import resnet18
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign, clip_boxes_to_image, nms
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from objslam.perception.detection.features import CHANNELS
from objslam.perception.device import fastest_type

CATEGORIES = ("mug", "bowl", "bottle", "can", "other")  # unless the weights list their own; class 0 is the background
WIDTH, HIDDEN = 64, 256
MAX_DETECTIONS, BOX_NMS = 40, 0.6
_LEVELS = ["4", "8", "16"]


def half_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=fastest_type(device) == torch.bfloat16)


class _Backbone(nn.Module):
    out_channels = WIDTH

    def __init__(self) -> None:
        super().__init__()
        self.resnet = resnet18()
        self.resnet.conv1 = nn.Conv2d(CHANNELS, 64, 7, 2, 3, bias=False)
        del self.resnet.layer4, self.resnet.fc
        self.pyramid = FeaturePyramidNetwork([64, 128, 256], WIDTH, LastLevelMaxPool())

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        net, stages = self.resnet, OrderedDict[str, Tensor]()
        with half_precision(images.device):
            x = net.maxpool(net.relu(net.bn1(net.conv1(images))))
            for level, stage in zip(_LEVELS, (net.layer1, net.layer2, net.layer3), strict=True):
                x = stages[level] = stage(x)
            maps = self.pyramid(stages)
        return {level: x.float().contiguous() for level, x in maps.items()}


class _BoxPredictor(nn.Module):
    """One box for all classes: an outline does not depend on the name."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.scores, self.box = nn.Linear(HIDDEN, classes), nn.Linear(HIDDEN, 4)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self.scores(x), self.box(x).repeat(1, self.scores.out_features)


class _MaskPredictor(nn.Module):
    """One mask for all classes. Dilation lets each pixel see the whole box, to tell its owner from a neighbour."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.near, self.far = MaskRCNNHeads(WIDTH, [WIDTH], 1), MaskRCNNHeads(WIDTH, [WIDTH, WIDTH], 2)
        self.place = nn.Parameter(torch.zeros(WIDTH, 14, 14))
        self.logits = nn.Sequential(nn.Conv2d(WIDTH, 4, 3, padding=1), nn.PixelShuffle(2))

    def forward(self, x: Tensor) -> Tensor:
        with half_precision(x.device):
            x = self.near((x + self.place).contiguous(memory_format=torch.channels_last))
            logits = self.logits(x + self.far(x))
        return logits.float().expand(-1, self.classes, -1, -1)


class SlimMaskRCNN(MaskRCNN):
    """Takes a batch of `features` as it is, so torchvision's resizing and pasting are bypassed."""

    def __init__(self, categories: tuple[str, ...] = CATEGORIES) -> None:
        sizes = ((14, 22), (34, 54), (84, 140))
        super().__init__(
            _Backbone(),
            rpn_anchor_generator=AnchorGenerator(sizes, ((0.45, 1.0, 2.2),) * len(sizes)),
            rpn_pre_nms_top_n_train=200,
            rpn_post_nms_top_n_train=200,
            rpn_pre_nms_top_n_test=200,
            rpn_post_nms_top_n_test=150,
            rpn_fg_iou_thresh=0.6,
            rpn_batch_size_per_image=128,
            box_roi_pool=MultiScaleRoIAlign(_LEVELS, 7, 1, canonical_scale=160),
            box_head=TwoMLPHead(WIDTH * 7**2, HIDDEN),
            box_predictor=_BoxPredictor(len(categories) + 1),
            box_batch_size_per_image=64,
            box_positive_fraction=0.3,
            mask_roi_pool=MultiScaleRoIAlign(_LEVELS, 14, 1, canonical_scale=448),
            mask_head=nn.Identity(),
            mask_predictor=_MaskPredictor(len(categories) + 1),
        )
        self.categories = categories
        self.backbone.to(memory_format=torch.channels_last)

    def _propose(self, images: Tensor, targets: list[dict[str, Tensor]] | None) -> tuple[dict, list[Tensor], dict]:
        maps = self.backbone(images)
        batch = ImageList(images, [tuple(images.shape[2:])] * len(images))
        return maps, *self.rpn(batch, {level: x for level, x in maps.items() if level != "4"}, targets)

    def forward(self, images: Tensor, targets: list[dict[str, Tensor]]) -> Tensor:
        """The training loss."""
        maps, proposals, losses = self._propose(images, targets)
        losses |= self.roi_heads(maps, proposals, [images.shape[2:]] * len(images), targets)[1]
        return sum(losses.values()) + losses["loss_mask"]

    @torch.inference_mode()
    def detect(self, image: Tensor, min_score: float) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes, class probabilities and mask probabilities, surest first. Being an object at all is what is scored."""
        maps, (boxes,), _ = self._propose(image[None], None)
        heads, size = self.roi_heads, image.shape[1:]
        for least, overlap in ((min_score / 3, 0.75), (min_score, BOX_NMS)):  # the second pass judges the moved boxes
            logits, shifts = heads.box_predictor(heads.box_head(heads.box_roi_pool(maps, [boxes], [size])))
            if not len(boxes):
                break
            boxes = clip_boxes_to_image(heads.box_coder.decode_single(shifts[:, :4], boxes), size)
            scores = 1 - logits.softmax(1)[:, 0]
            kept = nms(boxes, scores, overlap)
            kept = kept[scores[kept] > least][:MAX_DETECTIONS]
            boxes, logits = boxes[kept], logits[kept]
        return (
            boxes,
            logits.softmax(1),
            heads.mask_predictor(heads.mask_roi_pool(maps, [boxes], [size]))[:, 0].sigmoid(),
        )
