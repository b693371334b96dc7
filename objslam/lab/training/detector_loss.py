"""What the Mask R-CNN minimises. No shape depends on the data, so a GPU never waits for the host."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import nll_loss

from objslam.perception.detection.layout import CELL, KINDS
from objslam.perception.detection.network import (
    MASK,
    Maps,
    MaskRCNN,
    cell_centres,
    places_in,
    proposed,
    reaches_of,
    regions_round,
    sampled,
)
from objslam.perception.device import fastest_type

FIRST_OBJECT, LABELS = KINDS.index("object"), 64
MIN_PIXELS = 30
ON_OBJECTS, ELSEWHERE = 50, 160  # cells for each region that is drawn


class Batch(NamedTuple):
    colour: Tensor
    depth: Tensor
    camera: Tensor
    labels: Tensor  # indices of KINDS, then one for each object; (frames, height, width)
    categories: Tensor  # for each label, whether each category is a right name for it


class _Truth(NamedTuple):
    """For each cell."""

    label: Tensor  # 0 unless it lies on an object
    box: Tensor
    counts: Tensor  # false on an object that is too small to ask for
    cells: Tensor  # how many its object has
    area: Tensor  # its object's


def _span(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Where each label starts and ends along the last axis."""
    present = labels.new_zeros(len(labels), LABELS, labels.shape[2]).scatter_(1, labels, 1)
    return present.argmax(2), labels.shape[2] - present.flip(2).argmax(2)


def _truth(labels: Tensor) -> _Truth:
    """A cell belongs to the object that fills it best, for that object: so a pen has cells, even on a book."""
    tiles = labels.unfold(1, CELL, CELL).unfold(2, CELL, CELL).flatten(3).flatten(1, 2)
    filled = torch.zeros(*tiles.shape[:2], LABELS, device=labels.device)
    filled.scatter_add_(2, tiles, torch.ones_like(tiles, dtype=filled.dtype))[..., :FIRST_OBJECT] = 0
    share, label = (filled / filled.amax(1, keepdim=True).clamp(min=1)).max(2)
    label = label * (share > 0.5)
    (left, right), (top, bottom) = _span(labels), _span(labels.mT)
    box = torch.stack([left, top, right, bottom], dim=-1).float().gather(1, label[..., None].expand(-1, -1, 4))
    cells = torch.zeros_like(filled[:, 0]).scatter_add_(1, label, torch.ones_like(share)).gather(1, label)
    area = filled.sum(1).gather(1, label)
    return _Truth(label, box, (label == 0) | (area >= MIN_PIXELS), cells, area)


def _box_overlap(a: Tensor, b: Tensor) -> Tensor:
    def area(low: Tensor, high: Tensor) -> Tensor:
        sides = (high - low).clamp(min=0)
        return sides[..., 0] * sides[..., 1]

    shared = area(torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:]))
    return shared / (area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared).clamp(min=1)


def _mean(losses: Tensor, weights: Tensor) -> Tensor:
    return (losses * weights).sum() / weights.sum().clamp(min=1)


def _proposal_loss(maps: Maps, truth: _Truth) -> Tensor:
    """A cell's score learns its box's IoU. Large objects count for more than small ones, but not by their area."""
    (logits, boxes), on_object = proposed(maps.proposals), (truth.label > 0) & truth.counts
    weights, overlap = on_object * 4 * truth.cells.rsqrt(), _box_overlap(boxes, truth.box)
    wrong_reach = (maps.proposals.flatten(2).mT[..., 1:] - reaches_of(truth.box, cell_centres(maps.proposals))).abs()
    target = overlap.detach() * on_object
    focal = cross_entropy(logits, target, reduction="none") * (logits.sigmoid() - target) ** 2
    scoring = (focal * torch.where(truth.label > 0, weights, 1)).sum() / weights.sum().clamp(min=1)
    return 2 * scoring + _mean(2 * (1 - overlap) + wrong_reach.mean(2), weights)


def _regions(maps: Maps, truth: _Truth) -> tuple[Tensor, Tensor]:
    """Cells drawn evenly from the objects, and the best-scoring of the others, each with its own box."""
    logits, boxes = proposed(maps.proposals.detach())
    luck = -torch.empty_like(logits).exponential_().clamp(min=1e-9).log()
    liking = logits.sigmoid().clamp(min=0.02).log()
    inside = torch.where((truth.label > 0) & truth.counts, liking - 0.85 * truth.cells.log(), -30) + luck
    outside = torch.where(truth.label == 0, 3 * liking, -60) + luck
    cells = torch.cat(
        [x.topk(x.shape[1] // cells + 3).indices for x, cells in ((inside, ON_OBJECTS), (outside, ELSEWHERE))], dim=1
    )
    boxes = boxes.gather(1, cells[..., None].expand(-1, -1, 4))
    jitter = 0.03 * torch.randn_like(boxes) * (boxes[..., 2:] - boxes[..., :2]).repeat(1, 1, 2)
    return cells, regions_round(boxes + jitter)


def _region_loss(network: MaskRCNN, maps: Maps, truth: _Truth, batch: Batch) -> Tensor:
    cells, regions = _regions(maps, truth)
    verdicts = network.head(maps, cells, regions)
    label, counts, area = (x.gather(1, cells) for x in (truth.label, truth.counts, truth.area))
    places, on_object = places_in(regions, MASK), ((label > 0) & counts).flatten()
    seen = sampled(batch.labels[:, None].float(), places, batch.labels.shape[1:], "nearest")[:, 0]
    wanted = ((seen == label.reshape(-1, 1, 1)) & (seen > 0)).float()
    soft = verdicts.masks.sigmoid()
    dice = 1 - (2 * (soft * wanted).sum((1, 2)) + 1) / ((soft + wanted).sum((1, 2)) + 1)
    outline = cross_entropy(verdicts.masks, wanted, reduction="none").mean((1, 2))
    drawn, extent = (verdicts.masks > 0).float(), (regions[..., 2:] - regions[..., :2]).flatten(0, 1)
    shared, whole = (drawn * wanted).sum((1, 2)), area.flatten() * MASK**2 / (extent[:, 0] * extent[:, 1])
    overlap = (shared / (drawn.sum((1, 2)) + whole - shared).clamp(min=1)).clamp(max=1)
    judging = cross_entropy(verdicts.right, ((overlap - 0.4) / 0.2).clamp(0, 1), reduction="none")
    judging = judging + cross_entropy(verdicts.overlap, overlap, reduction="none")
    right_names = batch.categories.gather(1, label[..., None].expand(-1, -1, batch.categories.shape[2])).flatten(0, 1)
    naming = -verdicts.categories.log_softmax(1).masked_fill(~right_names, -30).logsumexp(1)
    return _mean(4 * outline + 2 * dice + 0.7 * naming, on_object) + _mean(judging, counts.flatten())


class DetectorLoss(nn.Module):
    def __init__(self, network: MaskRCNN) -> None:
        super().__init__()
        self.network = network.to(memory_format=torch.channels_last)
        self.rarity = nn.Buffer(torch.tensor([1.5 if x in ("robot", "person") else 1 for x in KINDS]), persistent=False)

    def forward(self, *tensors: Tensor) -> Tensor:
        batch = Batch(*tensors)
        device, truth = batch.depth.device, _truth(batch.labels)
        with torch.autocast(device.type, torch.bfloat16, enabled=fastest_type(device) == torch.bfloat16):
            maps = self.network.trunk(batch.colour, batch.depth, batch.camera)
            regions = _region_loss(self.network, maps, truth, batch)
        kinds = nll_loss(maps.kinds.log_softmax(1), batch.labels[:, 2::4, 2::4].clamp(max=FIRST_OBJECT), self.rarity)
        return _proposal_loss(maps, truth) + regions + 1.5 * kinds
