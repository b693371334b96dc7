"""Train the shape prior: a conditional variational autoencoder over the outlines of upright shapes."""

import json
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from safetensors.numpy import save
from torch import Tensor, nn

from objslam.core.files import replace_bytes
from objslam.geometry.arrays import Array
from objslam.geometry.swept import HALF_THICKNESS, HEIGHT
from objslam.lab.simulation.crockery import GENERATORS
from objslam.lab.training.loop import processes, train
from objslam.shapes.outline import CODE_SIZE, OUTLINE_SIZE, OutlineParts, Shape, outline_of

BATCH = 64  # shapes of each category
TOLERANCE_MM = 0.16  # the surface error that costs as much as one unit of code
PLENTY, RESIZING = 60, 0.15
SCALE_SLACK = 0.015  # real objects are never exactly round, nor exactly in the proportions of the training set


def _chain_error(r: Tensor, z: Tensor, dr: Tensor, dz: Tensor, weight: Tensor) -> Tensor:
    """Squared error of a chain of nodes: across each segment in full, and along it only a little."""
    er, ez = r.diff(dim=0), z.diff(dim=0)
    length = torch.sqrt(er**2 + ez**2 + 1e-6)
    across = sum(((dr[end] * ez - dz[end] * er) / length) ** 2 for end in (slice(1, None), slice(-1))) / 2
    anywhere = (dr**2 + dz**2)[1:] + (dr**2 + dz**2)[:-1]
    return (weight * (across + 0.02 * anywhere)).sum(0)


def surface_error(outline: Tensor, truth: Tensor, log_scale: Tensor) -> Tensor:
    """Mean squared distance in mm between the surfaces of two batches of outlines, to first order."""
    radius, height = 500 * torch.exp(log_scale[:, :2].mean(1)), 1000 * torch.exp(log_scale[:, 2])
    true, off = OutlineParts.of(truth.T), OutlineParts.of((outline - truth).T)  # type: ignore[arg-type]
    (profile, reach, handle_z, section), (d_profile, d_reach, d_handle_z, d_section) = (
        [torch.as_tensor(part) for part in parts] for parts in (true, off)
    )
    r, z = profile[0] * radius, profile[HEIGHT] * height
    area = torch.hypot(r.diff(dim=0), z.diff(dim=0)) * (r[1:] + r[:-1])
    share = 0.7 * area / area.sum(0) + 0.3 / len(area)
    ripple = ((d_profile[1:HEIGHT] * r) ** 2).sum(0) / 2 + (d_profile[HALF_THICKNESS] * radius) ** 2
    body = _chain_error(r, z, d_profile[0] * radius, d_profile[HEIGHT] * height, share)
    body = body + (share * (ripple[1:] + ripple[:-1]) / 2).sum(0)
    evenly = torch.tensor(1 / (len(reach) - 1))
    handle = _chain_error(reach * radius, handle_z * height, d_reach * radius, d_handle_z * height, evenly)
    return body + 0.2 * (handle + ((d_section * radius) ** 2).sum(0)) * (section[0] > 0)


class Autoencoder(nn.Module):
    """Tensors are (category, shape, ...). The decoder's weights are named as `ShapePrior` reads them."""

    def __init__(self, outlines: Tensor, hidden: int) -> None:
        super().__init__()
        count, width = len(outlines), 256
        self.centre, self.spread = nn.Buffer(outlines.mean(1)), nn.Buffer(outlines.std(1))
        self.encoders = nn.ModuleList(
            nn.Sequential(
                nn.Linear(OUTLINE_SIZE, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU(),
                nn.Linear(width, 2 * CODE_SIZE),
            )
            for _ in range(count)
        )  # fmt: skip
        self.first = nn.Parameter(torch.randn(hidden, CODE_SIZE) * 0.12)
        self.embedding = nn.Parameter(torch.randn(count, hidden) * 0.5)
        self.second = nn.Parameter(torch.randn(hidden, hidden) / max(hidden, 1) ** 0.5)
        self.second_bias = nn.Parameter(torch.zeros(hidden))
        self.mean = nn.Parameter(torch.zeros(count, OUTLINE_SIZE))
        self.linear = nn.Parameter(torch.randn(count, OUTLINE_SIZE, CODE_SIZE) * 0.02)
        self.head = nn.Parameter(torch.zeros(count, OUTLINE_SIZE, hidden))

    def encode(self, outlines: Tensor) -> tuple[Tensor, Tensor]:
        standard = (outlines - self.centre[:, None]) / (self.spread[:, None] + 0.01)
        moments = torch.stack([encoder(batch) for encoder, batch in zip(self.encoders, standard, strict=True)])
        return moments[..., :CODE_SIZE], moments[..., CODE_SIZE:] - 4

    def decode(self, codes: Tensor) -> Tensor:
        hidden = torch.tanh(
            torch.tanh(codes @ self.first.T + self.embedding[:, None]) @ self.second.T + self.second_bias
        )
        standard = self.mean[:, None] + codes @ self.linear.mT + hidden @ self.head.mT
        return self.centre[:, None] + self.spread[:, None] * standard

    def forward(self, outlines: Tensor, log_scales: Tensor, noise: Tensor) -> Tensor:
        mean, log_variance = self.encode(outlines)
        decoded = self.decode(mean + noise * torch.exp(log_variance / 2))
        error = surface_error(decoded.flatten(0, 1), outlines.flatten(0, 1), log_scales.flatten(0, 1))
        divergence = (mean**2 + log_variance.exp() - log_variance - 1).sum(-1)
        # The root keeps the rare large shapes from taking the whole code.
        return (torch.sqrt(error + 0.25) / TOLERANCE_MM**2).mean() + divergence.mean() / 2

    def decoder_weights(self) -> dict[str, Tensor]:
        weights = {name: getattr(self, name) for name in ("first", "embedding", "second", "second_bias")}
        scaled = {name: self.spread[..., None] * getattr(self, name) for name in ("linear", "head")}
        return weights | scaled | {"mean": self.centre + self.spread * self.mean}


def _draw(rng: Generator, name: str, own: list[Shape]) -> tuple[Array, Array]:
    """An outline and its scale. A collection's shapes are resized, and mixed with any procedural ones."""
    if name in GENERATORS and (not own or rng.random() > min(0.5, len(own) / PLENTY)):
        shape = GENERATORS[name](rng, 1)
        return outline_of(shape), shape.scale
    shape, stretch = own[rng.integers(len(own))], rng.lognormal(0, RESIZING, 3)
    if abs(np.log(shape.scale[0] / shape.scale[1])) < 0.05 and np.abs(shape.field.profile[3]).max() < 0.001:  # round
        stretch[1] = stretch[0]
    return outline_of(shape), shape.scale * stretch


def _dataset(count: int, seed: int, collection: dict[str, list[Shape]]) -> tuple[Tensor, Tensor]:
    rng = np.random.default_rng(seed)
    drawn = [zip(*(_draw(rng, name, own) for _ in range(count)), strict=True) for name, own in collection.items()]
    outlines, scales = zip(*drawn, strict=True)
    return torch.tensor(np.array(outlines, np.float32)), torch.tensor(np.array(scales, np.float32)).log()


def _shape_gaussians(log_scales: Tensor, codes: Tensor, log_variance: Tensor) -> dict[str, Tensor]:
    shapes = torch.cat([log_scales, codes], -1)
    slack = torch.cat([torch.full((len(codes), 3), SCALE_SLACK**2), log_variance.exp().mean(1)], -1)
    covariance = torch.stack([torch.cov(s.T) for s in shapes]) + torch.diag_embed(slack)
    return {"shape_mean": shapes.mean(1), "shape_whitener": torch.linalg.inv(torch.linalg.cholesky(covariance))}


def train_shape_prior(
    out: Path, shapes: int = 15_000, steps: int = 20_000, hidden: int = 64, meshes: dict[str, list[Shape]] | None = None
) -> dict[str, float]:
    """Write the weights, and return each category's median error in mm on shapes held back from training."""
    torch.manual_seed(0)
    collection = {name: list[Shape]() for name in GENERATORS} | (meshes or {})
    kept_back = {name: own[::8] if len(own) >= 8 else [] for name, own in collection.items()}
    outlines, log_scales = _dataset(
        shapes, 0, {name: [x for i, x in enumerate(own) if i % 8 or len(own) < 8] for name, own in collection.items()}
    )
    model = Autoencoder(outlines, hidden)

    def batch_at(seed: int) -> tuple[Tensor, ...]:
        generator = torch.Generator().manual_seed(seed)
        chosen = torch.randint(shapes, (BATCH,), generator=generator)
        noise = torch.randn(len(outlines), BATCH, CODE_SIZE, generator=generator)
        return outlines[:, chosen], log_scales[:, chosen], noise

    train(model, batch_at, steps, 3e-3, out.with_suffix(".checkpoint"), max_gradient=100)
    model.cpu().requires_grad_(False)
    weights = model.decoder_weights() | _shape_gaussians(log_scales, *model.encode(outlines))
    examples = {name: generate(np.random.default_rng(0), 1).field for name, generate in GENERATORS.items()}
    examples |= {name: own[0].field for name, own in collection.items() if name not in examples}
    traits = {name: {"solid": field.solid, "handle": bool(field.handle.size)} for name, field in examples.items()}
    if processes().is_main_process:
        tensors = {name: w.contiguous().numpy() for name, w in weights.items()}
        replace_bytes(out, save(tensors, {"categories": json.dumps(traits)}))

    held_back, scales = _dataset(
        min(shapes, 300), 1, {name: kept_back[name] or own for name, own in collection.items()}
    )
    rows = zip(collection, model.decode(model.encode(held_back)[0]), held_back, scales, strict=True)
    return {name: float(surface_error(*batch).sqrt().median()) for name, *batch in rows}
