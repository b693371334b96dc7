"""Frozen DINOv2-small tokens.

The published weights go into torch's own transformer layers, because importing `transformers` takes 5 s.
"""

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import conv2d, interpolate, layer_norm

from objslam.geometry.arrays import Array
from objslam.perception.pose.views import PATCH, SIDE

REPOSITORY, FILE = "facebook/dinov2-small", "model.safetensors"
WIDTH, HEADS, BLOCKS = 384, 6, 6  # the first half of its blocks, for half the time
MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def _block(weights: dict[str, Tensor], index: int) -> nn.Module:
    def part(name: str) -> Tensor:
        return weights[f"encoder.layer.{index}.{name}"]

    state: dict[str, Tensor] = {}
    for kind in ("weight", "bias"):
        projections = [part(f"attention.attention.{role}.{kind}") for role in ("query", "key", "value")]
        # Each layer scale is folded into the projection before it.
        state |= {
            f"self_attn.in_proj_{kind}": torch.cat(projections),
            f"self_attn.out_proj.{kind}": (
                part(f"attention.output.dense.{kind}").t() * part("layer_scale1.lambda1")
            ).t(),
            f"linear1.{kind}": part(f"mlp.fc1.{kind}"),
            f"linear2.{kind}": (part(f"mlp.fc2.{kind}").t() * part("layer_scale2.lambda1")).t(),
            f"norm1.{kind}": part(f"norm1.{kind}"),
            f"norm2.{kind}": part(f"norm2.{kind}"),
        }
    block = nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, 0, "gelu", 1e-6, True, True, device="meta")
    block.load_state_dict(state, assign=True)
    return block.eval()


class Dino:
    """Downloads the weights (88 MB) on first use. Raises OSError if they are not to be had."""

    def __init__(self, device: torch.device) -> None:
        cached = try_to_load_from_cache(REPOSITORY, FILE)
        weights = load_file(cached if isinstance(cached, str) else hf_hub_download(REPOSITORY, FILE))
        weights = {name: tensor.to(device) for name, tensor in weights.items()}
        self._device, self._blocks = device, nn.Sequential(*(_block(weights, index) for index in range(BLOCKS)))
        self._projection = [weights[f"embeddings.patch_embeddings.projection.{kind}"] for kind in ("weight", "bias")]
        positions = weights["embeddings.position_embeddings"][0]
        grid = positions[1:].T.unflatten(1, (37, 37))[None]
        self._positions = interpolate(grid, (SIDE, SIDE), mode="bicubic").flatten(2).mT
        self._class = weights["embeddings.cls_token"] + positions[0]

    @torch.inference_mode()
    def __call__(self, images: Array) -> Tensor:
        """(views, TOKENS, WIDTH) from uint8 crops."""
        pixels = torch.from_numpy((images - MEAN) / DEVIATION).float().to(self._device).permute(0, 3, 1, 2)
        tokens = conv2d(pixels, self._projection[0], self._projection[1], stride=PATCH).flatten(2).mT + self._positions
        tokens = self._blocks(torch.cat([self._class.expand(len(tokens), -1, -1), tokens], dim=1))
        return layer_norm(tokens[:, 1:], (WIDTH,))
