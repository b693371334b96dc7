"""The completion network in torch, for training. `shapes.network` runs the same weights without it.

It is a U-Net of three levels with attention at the coarsest. Channels come last, and every weight is a matrix.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from objslam.shapes.network import HEAD_WIDTH
from objslam.shapes.volume_layout import CHANNELS, CONDITIONS, SATURATION

FINE, MIDDLE, COARSE = 16, 32, 96
WORST_ERROR = 16.0  # cells


def _gathered(x: Tensor) -> Tensor:
    """Each block of eight cells becomes one."""
    n, a, b, c, channels = x.shape
    x = x.reshape(n, a // 2, 2, b // 2, 2, c // 2, 2 * channels).permute(0, 1, 3, 5, 2, 4, 6)
    return x.reshape(n, a // 2, b // 2, c // 2, 8 * channels)


def _spread(x: Tensor) -> Tensor:
    n, a, b, c, channels = x.shape
    x = x.reshape(n, a, b, c, 2, 2, channels // 4).permute(0, 1, 4, 2, 5, 3, 6)
    return x.reshape(n, 2 * a, 2 * b, 2 * c, channels // 8)


class _Convolution(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.taps, self.mix = nn.Linear(27 * width, width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.taps.weight.reshape(x.shape[-1], 3, 3, 3, -1).permute(0, 4, 1, 2, 3)
        read = x if x.shape[-1] == FINE else F.layer_norm(x, x.shape[-1:])  # too slow on the finest level
        found = F.conv3d(read.permute(0, 4, 1, 2, 3), weight, self.taps.bias, padding=1)
        return x + self.mix(found.permute(0, 2, 3, 4, 1).relu())


class _Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.ask, self.answer = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        tokens, width = x.flatten(1, 3), x.shape[-1:]
        query, key, value = (
            self.ask(F.layer_norm(tokens, width)).unflatten(2, (3, -1, HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        )
        tokens = tokens + self.answer(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        return (tokens + self.narrow(self.widen(F.layer_norm(tokens, width)).relu())).reshape(x.shape)


class CompletionNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem, self.condition = nn.Linear(8 * CHANNELS, 2 * FINE), nn.Linear(CONDITIONS, 2 * FINE)
        self.to_fine, self.to_middle = nn.Linear(2 * FINE, FINE), nn.Linear(8 * FINE, MIDDLE)
        self.to_coarse, self.place = nn.Linear(8 * MIDDLE, COARSE), nn.Linear(3, COARSE)
        self.fine_down = nn.Sequential(_Convolution(FINE))
        self.middle_down = nn.Sequential(_Convolution(MIDDLE), _Convolution(MIDDLE))
        self.coarse = nn.Sequential(*(kind(COARSE) for _ in range(2) for kind in (_Convolution, _Attention)))
        self.from_coarse, self.from_middle = nn.Linear(COARSE, 8 * MIDDLE), nn.Linear(MIDDLE, 8 * FINE)
        self.middle_up = nn.Sequential(*(_Convolution(MIDDLE) for _ in range(2)))
        self.fine_up = nn.Sequential(_Convolution(FINE))
        self.from_fine, self.head = nn.Linear(FINE, 2 * FINE), nn.Linear(2 * FINE, 16)

    def forward(self, cells: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's saturated distance, and the log of its expected error."""
        first = self.stem(_gathered(cells)) + self.condition(conditions)[:, None, None, None]
        fine = self.fine_down(self.to_fine(first.relu()))
        middle = self.middle_down(self.to_middle(_gathered(fine)))
        coarse = self.to_coarse(_gathered(middle))
        lines = [(torch.arange(n, device=cells.device) - (n - 1) / 2) / 3 for n in coarse.shape[1:4]]
        coarse = self.coarse(coarse + self.place(torch.stack(torch.meshgrid(*lines, indexing="ij"), -1)))
        middle = self.middle_up(middle + _spread(self.from_coarse(F.layer_norm(coarse, (COARSE,)))))
        fine = self.fine_up(fine + _spread(self.from_middle(middle)))
        found = _spread(self.head((first + self.from_fine(fine)).relu()))
        return found[..., 0] + SATURATION / 2, found[..., 1]


class CompletionLoss(nn.Module):
    def __init__(self, network: CompletionNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, cells: Tensor, conditions: Tensor, distances: Tensor) -> Tensor:
        """The errors of the distances and of their slopes, and the surprise at them given the deviations."""
        found, log_error = self.network(cells.float(), conditions)
        distances = distances.float()
        wanted = distances * torch.rsqrt(1 + (distances / SATURATION) ** 2)
        error, on_true, on_found = found - wanted, (-(wanted**2) / 2).exp(), (-(found.detach() ** 2) / 2).exp()
        # Each object counts about alike, however little of its grid it fills.
        share = (on_true.mean((1, 2, 3), keepdim=True) + 0.02).reciprocal()
        weights = share * (0.15 + on_true + 0.5 * on_found)
        slopes = [(error.diff(dim=d).abs() * weights.narrow(d, 1, error.shape[d] - 1)).mean() for d in (1, 2, 3)]
        missed = (distances - found.detach()).abs().clamp(0.02, WORST_ERROR)
        log_error = log_error.clamp(-5, 5)
        doubt = ((missed * (-log_error).exp() + log_error) * share * on_found**2).mean()
        return (error.abs() * weights).mean() + 0.3 * sum(slopes) + 0.15 * doubt
