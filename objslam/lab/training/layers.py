"""`perception.layers` in torch, for batches. A layer's weights are made when it is first used."""

import logging

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from objslam.geometry.arrays import Array
from objslam.perception.device import best_device, fastest_type
from objslam.perception.layers import Layers

REPORTS = 100  # steps
log = logging.getLogger("objslam")


def _planes(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


class TorchLayers(nn.Module, Layers):
    xp = torch

    def __init__(self) -> None:
        super().__init__()
        self.weights, self._constants = nn.ParameterDict(), dict[int, Tensor]()
        self.precision = fastest_type(best_device())

    def _of(self, name: str, inputs: int, width: int, start: float) -> tuple[Tensor, Tensor]:
        if name not in self.weights:
            self.weights[name] = nn.Parameter(start * torch.randn(width, inputs, device=best_device()) / inputs**0.5)
            self.weights[f"{name}_bias"] = nn.Parameter(torch.zeros(width, device=best_device()))
        return self.weights[name], self.weights[f"{name}_bias"]

    def constant(self, values: Array) -> Tensor:
        """`values` must be kept alive, as a cached function's are."""
        if id(values) not in self._constants:
            self._constants[id(values)] = torch.tensor(values, device=best_device())
        return self._constants[id(values)]

    def conv(self, name: str, x: Tensor, width: int, size: int = 3, stride: int = 1) -> Tensor:
        weight, bias = (each.to(self.precision) for each in self._of(name, size**2 * x.shape[-1], width, 1.2))
        kernel, planes = _planes(weight.view(width, size, size, -1)), _planes(x.to(self.precision))
        return functional.conv2d(planes, kernel, bias, stride, int(size > 1)).relu_().permute(0, 2, 3, 1)

    def linear(self, name: str, x: Tensor, width: int, start: float = 1.0) -> Tensor:
        weight, bias = (each.to(self.precision) for each in self._of(name, x.shape[-1], width, start))
        return functional.linear(x.to(self.precision), weight, bias).float()

    def resized(self, x: Tensor, size: tuple[int, ...]) -> Tensor:
        return functional.interpolate(_planes(x.float()), size, mode="bilinear").permute(0, 2, 3, 1)

    def pooled(self, x: Tensor, block: int) -> Tensor:
        return functional.avg_pool2d(_planes(x), block).permute(0, 2, 3, 1)

    def joined(self, *pictures: Tensor) -> Tensor:
        return torch.cat(pictures, -1)

    def transformed(self, matrices: Tensor, x: Tensor) -> Tensor:
        return (matrices.unflatten(-1, (3, 3)) * x[..., None, :]).sum(-1)

    def spread(self, x: Tensor) -> Tensor:
        return functional.pixel_shuffle(_planes(x), 2).transpose(0, 1)

    def moments(self, picture: Tensor, change: Tensor, block: int) -> Tensor:
        x, y = (picture[:, 1:-1, 2:] - picture[:, 1:-1, :-2]) / 2, (picture[:, 2:, 1:-1] - picture[:, :-2, 1:-1]) / 2
        t = change[:, 1:-1, 1:-1]
        products = functional.pad(torch.stack([x * x, x * y, y * y, x * t, y * t, t * t], 1), (1, 1, 1, 1))
        return functional.avg_pool2d(products, block).permute(0, 2, 3, 1)

    def smoothed(self, x: Tensor) -> Tensor:
        return functional.avg_pool2d(_planes(x), 3, 1, 1).permute(0, 2, 3, 1)

    def exported(self) -> dict[str, Array]:
        return {name: each.detach().cpu().numpy().astype(np.float16) for name, each in self.weights.items()}


class Loss(nn.Module):
    """It keeps running means of its parts, for the log."""

    def __init__(self) -> None:
        super().__init__()
        self.layers, self._means, self._steps = TorchLayers(), dict[str, Tensor](), 0

    def note(self, **parts: Tensor) -> None:
        self._steps += 1
        for name, part in parts.items():
            self._means[name] = self._means.get(name, 0) + part.detach() / REPORTS
        if self._steps % REPORTS == 0:
            log.info("Step %d: %s", self._steps, ", ".join(f"{k} {float(v):.4f}" for k, v in self._means.items()))
            self._means.clear()
