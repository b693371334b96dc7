"""The stages in which the detector and the pose network run: from arrays to arrays, with no branch in between."""

import torch
from torch import Tensor, nn

from objslam.geometry.arrays import Array
from objslam.perception.detection.layout import CATEGORIES, PASSING
from objslam.perception.detection.network import Head, Maps, Trunk, proposed, regions_round
from objslam.perception.device import best_device
from objslam.perception.pose.dino import Dino
from objslam.perception.pose.network import Inputs, Memory, PoseNetwork, appearance


class DetectorTrunk(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = Trunk()

    def forward(self, colour: Tensor, depth: Tensor, camera: Tensor) -> tuple[Tensor, ...]:
        """Each cell's score and box, the chance of a robot or a person, and what the head reads."""
        maps = self.trunk(colour.permute(2, 0, 1)[None].float(), depth[None, None], camera[None])
        logits, boxes = proposed(maps.proposals)
        return logits[0].sigmoid(), boxes[0], maps.kinds[0].softmax(0)[PASSING].sum(0), *maps[:4]


class DetectorHead(nn.Module):
    def __init__(self, categories: int = len(CATEGORIES)) -> None:
        super().__init__()
        self.head = Head(categories)

    def forward(
        self, cells: Tensor, boxes: Tensor, proposals: Tensor, seeds: Tensor, regional: Tensor, detail: Tensor
    ) -> tuple[Tensor, ...]:
        regions = regions_round(boxes)
        found = self.head(Maps(proposals, seeds, regional, detail, proposals), cells[None], regions[None])
        return regions, found.masks.sigmoid(), found.right.sigmoid(), found.overlap, found.categories


class Appearance(Dino):
    def forward(self, images: Tensor) -> tuple[Tensor]:  # type: ignore[override]
        return (appearance(super().forward(images), images),)


class PoseTemplates(PoseNetwork):
    def forward(self, looks: Tensor, samples: Tensor, anchors: Tensor, poses: Tensor) -> tuple[Tensor, ...]:  # type: ignore[override]
        return tuple(self.encoded(Inputs(looks, samples, anchors), poses))


class PoseQuery(PoseNetwork):
    def forward(  # type: ignore[override]
        self,
        looks: Tensor,
        samples: Tensor,
        anchors: Tensor,
        keys: Tensor,
        cameras: Tensor,
        turns: Tensor,
        descriptors: Tensor,
    ) -> tuple[Tensor, ...]:
        return tuple(
            super().forward(Inputs(looks, samples, anchors), Memory(keys, cameras, turns, descriptors, descriptors))
        )


STAGES: dict[str, type[nn.Module]] = {
    "detector_trunk": DetectorTrunk,
    "detector_head": DetectorHead,
    "appearance": Appearance,
    "pose_templates": PoseTemplates,
    "pose_query": PoseQuery,
}


class InTorch:
    """Raises ValueError if the weights do not fit."""

    def __init__(self, name: str, weights: dict[str, Array]) -> None:
        try:
            sizes = [len(weights["head.categories.bias"])] if name == "detector_head" else []
            self.module = STAGES[name](*sizes).eval().requires_grad_(False)
            self.module.load_state_dict({key: torch.tensor(weights[key]) for key in self.module.state_dict()})
        except (KeyError, RuntimeError) as error:
            raise ValueError(f"these are not the weights of {name}") from error
        self.module.to(best_device())

    def __call__(self, *inputs: Array) -> list[Array]:
        return [each.cpu().numpy() for each in self.module(*(torch.tensor(x, device=best_device()) for x in inputs))]
