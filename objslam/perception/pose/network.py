"""A small network of PoseGAM's design.

Templates never attend to the query, so their tokens are computed once for a mesh. Poses are in the mesh's principal
frame, and lengths in its diameters.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, normalize, scaled_dot_product_attention

from objslam.perception.pose import dino
from objslam.perception.pose.views import PATCH, SAMPLES, SIDE, TOKENS

WIDTH, HEADS, LAYERS, DESCRIPTOR = 96, 3, 3, 48
ROLLS = 4  # hypotheses for each template, a quarter turn apart


class Inputs(NamedTuple):
    """Of several views: the frozen tokens with each patch's colours, and `View`'s geometry."""

    appearance: Tensor
    samples: Tensor
    anchors: Tensor


class Memory(NamedTuple):
    """All that a query reads of the templates."""

    keys_and_values: Tensor  # (LAYERS, tokens, 2 * WIDTH)
    cameras: Tensor
    R_object_view: Tensor
    descriptors: Tensor  # of the tokens with depth
    surface: Tensor  # their points and normals in the object's frame


class Outputs(NamedTuple):
    R_object_view: Tensor  # (queries, templates * ROLLS, 3, 3)
    confidence: Tensor  # logarithms, summing to one over the hypotheses
    matches: Tensor  # (queries, TOKENS, len(surface)): the logarithm of each token's chance of lying there


def appearance(tokens: Tensor, images: Tensor) -> Tensor:
    pixels = images.to(tokens).permute(0, 3, 1, 2) / 32 - 4
    quarters = avg_pool2d(pixels, PATCH // 2).unflatten(2, (SIDE, 2)).unflatten(4, (SIDE, 2))
    return torch.cat([tokens, quarters.permute(0, 2, 4, 1, 3, 5).reshape(-1, TOKENS, 12)], dim=2)


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.query, self.out = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.source = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH))

    def forward(self, tokens: Tensor, keys_and_values: Tensor, bias: Tensor | None = None) -> Tensor:
        parts = self.query(self.norm(tokens)), *keys_and_values.chunk(2, dim=-1)
        query, key, value = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        return tokens + self.out(scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(2))


class Layer(nn.Module):
    def __init__(self, with_geometry: bool) -> None:
        super().__init__()
        self.geometry = Attention() if with_geometry else None
        self.within, self.across = Attention(), Attention()
        self.mix = nn.Sequential(nn.LayerNorm(WIDTH), _mlp(WIDTH, 2 * WIDTH, WIDTH))

    def forward(self, tokens: Tensor, geometry: Tensor, nearby: Tensor, source: Tensor | None) -> tuple[Tensor, Tensor]:
        """Without a `source` these are the templates, and become it."""
        if self.geometry is not None:
            tokens = self.geometry(tokens, self.geometry.source(geometry), nearby)
        tokens = self.within(tokens, self.within.source(tokens))
        flat = tokens.flatten(0, 1)[None]
        source = self.across.source(flat) if source is None else source
        tokens = self.across(flat, source).view_as(tokens)
        return tokens + self.mix(tokens), source


class PoseNetwork(nn.Module):
    nearby: Tensor
    rolls: Tensor

    def __init__(self, with_geometry: bool = True) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Dropout(0.1), nn.Linear(dino.WIDTH + 12, WIDTH))
        self.positions = nn.Parameter(0.2 * torch.randn(TOKENS, WIDTH))
        self.query_camera, self.template_camera = nn.Parameter(torch.randn(WIDTH)), _mlp(9, WIDTH, WIDTH)
        self.point_map, self.point_features = nn.Linear(7 * SAMPLES**2, WIDTH), _mlp(18, WIDTH, WIDTH)
        self.geometry = _mlp(2 * WIDTH, WIDTH, WIDTH)
        self.layers = nn.ModuleList(Layer(with_geometry) for _ in range(LAYERS))
        self.norm, self.describe = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, DESCRIPTOR)
        self.decode = _mlp(3 * WIDTH, WIDTH, 7 * ROLLS)
        # Each head of the geometry's attention favours the token's own place, more or less sharply.
        places = torch.cartesian_prod(torch.arange(SIDE), torch.arange(SIDE)).float()
        gaps = torch.cat([torch.zeros(1, TOKENS), torch.cdist(places, places) ** 2])
        self.register_buffer("nearby", -torch.tensor([8.0, 4.0, 0.4])[None, :, None, None] * gaps, persistent=False)
        quarter = torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
        self.register_buffer("rolls", torch.stack([quarter.matrix_power(n) for n in range(ROLLS)]), persistent=False)

    def _encode(
        self, inputs: Inputs, cameras: Tensor, surface: Tensor, sources: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        point, normal = inputs.anchors[..., :3], inputs.anchors[..., 3:6]
        invariants = [4 * point.norm(dim=-1, keepdim=True), 4 * (point * normal).sum(dim=-1, keepdim=True)]
        spread = 6 * point.square().mean(dim=1, keepdim=True).add(1e-6).sqrt().expand_as(point)
        features = [4 * point, inputs.anchors[..., 3:], *invariants, spread, 4 * surface[..., :3], surface[..., 3:]]
        per_point = self.point_features(torch.cat(features, dim=-1))
        local = (inputs.samples[..., :3] - point[:, :, None]) * inputs.samples[..., 6:] * 15
        patches = self.point_map(torch.cat([local, inputs.samples[..., 3:]], dim=-1).flatten(2)) + per_point
        geometry = patches + self.geometry(torch.cat([patches, per_point.amax(1, keepdim=True).expand_as(patches)], -1))
        tokens, made = torch.cat([cameras[:, None], self.embed(inputs.appearance) + self.positions], dim=1), []
        for index, layer in enumerate(self.layers):
            tokens, source = layer(tokens, geometry, self.nearby, None if sources is None else sources[index, None])
            made.append(source)
        return self.norm(tokens), torch.cat(made)

    def encoded(self, templates: Inputs, T_object_view: Tensor) -> Memory:
        """With the tokens that have no depth still in it."""
        R, anchors = T_object_view[:, :3, :3], templates.anchors
        surface = torch.cat([anchors[..., :3] @ R.mT + T_object_view[:, None, :3, 3], anchors[..., 3:6] @ R.mT], dim=-1)
        tokens, sources = self._encode(templates, self.template_camera(R.flatten(1)), surface * anchors[..., 6:], None)
        return Memory(sources, tokens[:, 0], R, self.describe(tokens[:, 1:]), surface)

    def remember(self, templates: Inputs, T_object_view: Tensor) -> Memory:
        memory, valid = self.encoded(templates, T_object_view), templates.anchors[..., 6] > 0
        return memory._replace(descriptors=memory.descriptors[valid], surface=memory.surface[valid])

    def forward(self, queries: Inputs, memory: Memory) -> Outputs:
        cameras, unknown = (
            self.query_camera.expand(len(queries.anchors), -1),
            torch.zeros_like(queries.anchors[..., :6]),
        )
        tokens, _ = self._encode(queries, cameras, unknown, memory.keys_and_values)
        own, theirs = torch.broadcast_tensors(tokens[:, :1], memory.cameras[None])
        decoded = self.decode(torch.cat([own, theirs, own * theirs], dim=-1)).unflatten(2, (ROLLS, 7))
        x = normalize(self.rolls[..., 0] + 0.3 * decoded[..., :3], dim=-1)
        z = normalize(torch.linalg.cross(x, self.rolls[..., 1] + 0.3 * decoded[..., 3:6]), dim=-1)
        rotations = memory.R_object_view[:, None] @ torch.stack([x, torch.linalg.cross(z, x), z], dim=-1)
        matches = self.describe(tokens[:, 1:]) @ memory.descriptors.T * 0.4
        return Outputs(rotations.flatten(1, 2), decoded[..., 6].flatten(1).log_softmax(1), matches.log_softmax(2))
