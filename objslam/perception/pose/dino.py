"""Frozen DINOv2-small tokens, from the first half of its blocks. Its parts are named as in the published weights."""

# mypy: disable-error-code="union-attr, operator, index"

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, interpolate, layer_norm, scaled_dot_product_attention

from objslam.perception.pose.views import PATCH, SIDE

WIDTH, HEADS, BLOCKS, GRID = 384, 6, 6, 37
MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def _named(**parts: nn.Module | nn.Parameter) -> nn.Module:
    module = nn.Module()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


def _free(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        roles = nn.ModuleDict({role: nn.Linear(WIDTH, WIDTH) for role in ("query", "key", "value")})
        self.attention = _named(attention=roles, output=_named(dense=nn.Linear(WIDTH, WIDTH)))
        self.mlp = _named(fc1=nn.Linear(WIDTH, 4 * WIDTH), fc2=nn.Linear(4 * WIDTH, WIDTH))
        self.norm1, self.norm2 = nn.LayerNorm(WIDTH, 1e-6), nn.LayerNorm(WIDTH, 1e-6)
        self.layer_scale1, self.layer_scale2 = _named(lambda1=_free(WIDTH)), _named(lambda1=_free(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        normed = self.norm1(x)
        heads = (role(normed).unflatten(2, (HEADS, -1)).transpose(1, 2) for role in self.attention.attention.values())
        attended = scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        x = x + self.layer_scale1.lambda1 * self.attention.output.dense(attended)
        return x + self.layer_scale2.lambda1 * self.mlp.fc2(gelu(self.mlp.fc1(self.norm2(x))))


class Dino(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embeddings = _named(
            cls_token=_free(1, 1, WIDTH),
            position_embeddings=_free(1, 1 + GRID**2, WIDTH),
            patch_embeddings=_named(projection=nn.Conv2d(3, WIDTH, PATCH, PATCH)),
        )
        self.encoder = _named(layer=nn.Sequential(*(Block() for _ in range(BLOCKS))))
        self.colours = nn.Buffer(torch.tensor([MEAN, DEVIATION]), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """(views, TOKENS, WIDTH) from uint8 crops."""
        pixels = ((images.float() - self.colours[0]) / self.colours[1]).permute(0, 3, 1, 2)
        positions = self.embeddings.position_embeddings
        grid = interpolate(positions[:, 1:].mT.unflatten(2, (GRID, GRID)), (SIDE, SIDE), mode="bicubic")
        tokens = (self.embeddings.patch_embeddings.projection(pixels) + grid).flatten(2).mT
        first = (self.embeddings.cls_token + positions[:, :1]).expand(tokens.shape[0], -1, -1)
        return layer_norm(self.encoder.layer(torch.cat([first, tokens], dim=1))[:, 1:], (WIDTH,))
