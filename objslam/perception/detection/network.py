"""A Mask R-CNN for a CPU, on colour and depth.

Each cell of the picture proposes the box of the object that it lies on, and the region's head is told which cell
that was. So objects in a heap, whose boxes overlap, are told apart. Both stages are plain tensor operations of
fixed shape, which train fast and export to ONNX.
"""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, interpolate, max_pool2d, pixel_shuffle, relu

from objslam.perception.detection.features import CHANNELS, COLOUR_MEAN, COLOUR_SPREAD, geometry
from objslam.perception.detection.layout import CATEGORIES, CELL, KINDS
from objslam.perception.detection.weights import opened_weights, save_weights

STAGES = ((64, 2), (128, 2), (256, 2))  # the first three of ResNet-18: widths and blocks
REGION, MASK = 16, 64  # samples on the side of a region, and of its mask
SEED, WIDTH, DETAIL = 96, 64, 8  # channels


class Maps(NamedTuple):
    proposals: Tensor  # for each cell, the logit of its box's quality, and the logarithms of its four reaches
    seeds: Tensor  # for each cell, what tells its object from others
    regional: Tensor  # for every fourth pixel, what regions are cut from
    detail: Tensor  # for each pixel, what outlines are drawn from
    kinds: Tensor  # for every fourth pixel, the logits of KINDS


class Verdicts(NamedTuple):
    """Logits for each region."""

    masks: Tensor
    categories: Tensor
    right: Tensor  # that the mask is of one whole object
    overlap: Tensor  # of its IoU with that object


class Convolution(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.first, self.second = Convolution(inputs, outputs, 3, stride), Convolution(outputs, outputs)
        self.shortcut = Convolution(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


def _like(coarse: Tensor, fine: Tensor) -> Tensor:
    with torch.autocast(coarse.device.type, enabled=False):  # which would widen it to float32
        return interpolate(coarse, fine.shape[2:])


class Trunk(nn.Module):
    """From frames to maps. The pictures' sides are multiples of CELL."""

    def __init__(self) -> None:
        super().__init__()
        self.colour, self.shape = Convolution(3, 64, 7, 2), Convolution(CHANNELS, 64, 5, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(
                Block(max(width // 2, 64), width, 1 + (width > 64)), *(Block(width, width) for _ in range(count - 1))
            )
            for width, count in STAGES
        )
        self.context, self.overall = Block(256, 192, 2), nn.Conv2d(192, 192, 1)
        self.from32, self.from16, self.at16 = Convolution(192, 128, 1), Convolution(256, 128, 1), Convolution(128, 128)
        self.from8, self.at8 = Convolution(128, 128, 1), Convolution(128, SEED)
        self.seeds, self.proposals = Block(SEED, SEED), nn.Conv2d(SEED, 8, 3, padding=1)
        self.down4, self.from4, self.at4 = (
            Convolution(SEED, WIDTH, 1),
            Convolution(64, WIDTH, 1),
            Convolution(WIDTH, WIDTH),
        )
        self.down2, self.from2 = Convolution(WIDTH, 32, 1), Convolution(64, 32, 1)
        self.detail, self.kinds = nn.Conv2d(32, 4 * DETAIL, 3, padding=1), nn.Conv2d(WIDTH, 8, 1)
        self.mean = nn.Buffer(torch.tensor(COLOUR_MEAN)[:, None, None], persistent=False)

    def encode(self, colour: Tensor, shape: Tensor) -> list[Tensor]:
        levels = [self.colour(colour).add_(self.shape(shape)).relu_()]
        for index, stage in enumerate(self.stages):
            levels.append(stage(levels[-1] if index else max_pool2d(levels[-1], 3, 2, 1)))
        return levels

    def forward(self, colour: Tensor, depth: Tensor, camera: Tensor) -> Maps:
        """Colour is RGB from 0 to 255; `geometry` describes the rest."""
        inputs = (colour - self.mean) / COLOUR_SPREAD, geometry(depth, camera)
        x2, x4, x8, x16 = self.encode(
            *(x.to(self.kinds.weight.dtype, memory_format=torch.channels_last) for x in inputs)
        )
        x32 = self.context(x16)
        x32 = x32 + self.overall(x32.mean((2, 3), keepdim=True))
        x16 = self.at16(relu(self.from16(x16) + _like(self.from32(x32), x16)))
        seeds = self.seeds(self.at8(relu(self.from8(x8) + _like(x16, x8))).relu_())
        x4 = self.at4(relu(self.from4(x4) + _like(self.down4(seeds), x4))).relu_()
        detail = self.detail(self.from2(x2).add_(_like(self.down2(x4), x2)).relu_())
        # The last layers are eight wide because that is faster than five.
        proposals, kinds = self.proposals(seeds)[:, :5], self.kinds(x4)[:, : len(KINDS)]
        return Maps(proposals.float(), seeds, x4.float(), pixel_shuffle(detail, 2).float(), kinds.float())


def cell_centres(proposals: Tensor) -> Tensor:
    """Rows of x and y, in pixels from the picture's corner."""
    v, u = (torch.arange(side, device=proposals.device) for side in proposals.shape[2:])
    return (torch.stack(torch.meshgrid(u, v, indexing="xy"), dim=-1).flatten(0, 1) + 0.5) * CELL


def reaches_of(boxes: Tensor, centres: Tensor) -> Tensor:
    """Boxes as `Maps.proposals` has them. A cell's centre may be just outside a thin object's box."""
    reaches = torch.cat([centres - boxes[..., :2], boxes[..., 2:] - centres], dim=-1)
    return ((reaches + CELL).clamp(min=1) / (4 * CELL)).log()


def proposed(proposals: Tensor) -> tuple[Tensor, Tensor]:
    """Each cell's logit and box: left, top, right and bottom."""
    rows, centres = proposals.flatten(2).mT, cell_centres(proposals)
    reaches = 4 * CELL * rows[..., 1:].clamp(max=3).exp() - CELL
    low = centres - reaches[..., :2]
    return rows[..., 0], torch.cat([low, torch.maximum(centres + reaches[..., 2:], low + 1)], dim=-1)


def regions_round(boxes: Tensor) -> Tensor:
    """With a margin, so that a mask can reach what its box missed."""
    margin = 0.1 * (boxes[..., 2:] - boxes[..., :2]) + 3
    return torch.cat([boxes[..., :2] - margin, boxes[..., 2:] + margin], dim=-1)


def places_in(regions: Tensor, side: int) -> Tensor:
    """(frames, regions, side, side, 2): a grid over each, in pixels."""
    steps = (torch.arange(side, device=regions.device) + 0.5) / side
    grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=-1)
    return regions[..., None, None, :2] + grid * (regions[..., 2:] - regions[..., :2])[..., None, None, :]


def sampled(image: Tensor, places: Tensor, size: tuple[int, ...], mode: str = "bilinear") -> Tensor:
    """RoIAlign: (frames x regions, channels, side, side) from a map of a picture of that height and width."""
    grid = torch.stack([places[..., 0] * (2 / size[1]) - 1, places[..., 1] * (2 / size[0]) - 1], dim=-1)
    crops = grid_sample(image, grid.flatten(1, 2), mode, align_corners=False)
    return crops.unflatten(2, (-1, places.shape[2])).transpose(1, 2).flatten(0, 1)


class Head(nn.Module):
    """From regions to masks. A coarse mask is sharpened by a blend of the detail maps, which varies over it."""

    def __init__(self, categories: int) -> None:
        super().__init__()
        self.seed, self.place = nn.Linear(SEED + 2, 2 * WIDTH), nn.Conv2d(4, WIDTH, 1)
        self.near, self.far = Convolution(WIDTH, 48), Convolution(48, 96, 3, 2)
        self.further, self.whole = Convolution(96, 96, 3, 2), nn.Linear(96 * (REGION // 4) ** 2, 256)
        self.back, self.middle = nn.Linear(256, 96), Convolution(96, 96)
        self.up, self.last = Convolution(96, 48, 1), Convolution(48, 48)
        self.blend = nn.Conv2d(48, DETAIL + 1, 1)
        # Bilinear upsampling as a product, which is several times as fast for many small maps.
        self.stretch = nn.Buffer(interpolate(torch.eye(REGION)[None], MASK, mode="linear")[0], persistent=False)
        self.judge = nn.Sequential(nn.Linear(256 + 48, 256), nn.ReLU())
        self.categories, self.quality = nn.Linear(256, categories), nn.Linear(256, 2)

    def forward(self, maps: Maps, cells: Tensor, regions: Tensor) -> Verdicts:
        """`cells` is (frames, regions): the index of the cell that proposed each."""
        size, dtype, places = maps.detail.shape[2:], self.blend.weight.dtype, places_in(regions, REGION)
        extent = regions[..., 2:] - regions[..., :2]
        seeds = maps.seeds.flatten(2).mT.gather(1, cells[..., None].expand(-1, -1, SEED))
        seeds = torch.cat([seeds, (extent.log() - 4).to(seeds.dtype)], dim=-1)
        gain, bias = self.seed(seeds.flatten(0, 1))[..., None, None].chunk(2, dim=1)
        from_seed = places - cell_centres(maps.proposals)[cells][..., None, None, :]
        from_middle = places - (regions[..., :2] + extent / 2)[..., None, None, :]
        place = torch.cat([4 * offset / extent[..., None, None, :] for offset in (from_seed, from_middle)], dim=-1)
        x = sampled(maps.regional, places, size).to(gain.dtype, memory_format=torch.channels_last)
        near = self.near(x * (1 + gain) + bias + self.place(place.flatten(0, 1).permute(0, 3, 1, 2).to(dtype))).relu_()
        far = self.far(near).relu_()
        further = self.further(far).relu_()
        whole = self.whole(further.flatten(1)).relu_()
        middle = self.middle(far + _like(further, far) + self.back(whole)[..., None, None]).relu_()
        last = self.last(relu(near + _like(self.up(middle), near))).relu_()
        blend = self.stretch.T @ (self.blend(last).contiguous() @ self.stretch)
        detail = sampled(maps.detail, places_in(regions, MASK), size).to(blend.dtype)
        masks = blend[:, 0].float() + (blend[:, 1:] * detail).sum(1).float()
        judged = self.judge(torch.cat([whole, last.mean((2, 3))], dim=1))
        return Verdicts(masks, self.categories(judged).float(), *self.quality(judged).float().unbind(1))


class MaskRCNN(nn.Module):
    def __init__(self, categories: tuple[str, ...] = CATEGORIES) -> None:
        super().__init__()
        self.categories, self.trunk, self.head = categories, Trunk(), Head(len(categories))

    def save(self, path: Path) -> None:
        save_weights({name: x.detach().cpu().numpy() for name, x in self.state_dict().items()}, self.categories, path)

    @classmethod
    def load(cls, path: Path | None) -> "MaskRCNN":
        with opened_weights(path) as (weights, categories):
            network = cls(categories)
            network.load_state_dict({name: torch.tensor(x) for name, x in weights.items()})
        return network
