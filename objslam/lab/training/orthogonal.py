"""An optimiser whose step for each matrix is its momentum made orthogonal (Muon). Other weights get Adam's."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

SMALLEST_MATRIX, MOMENTUM, DECAY = 32, 0.95, 0.05


def _orthogonal(matrix: Tensor) -> Tensor:
    """By Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Orthogonal(torch.optim.AdamW):
    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        others, matrices = list[Tensor](), list[Tensor]()
        for each in parameters:
            (matrices if min(len(each), each[0].numel()) >= SMALLEST_MATRIX else others).append(each)
        super().__init__([{"params": others}, {"params": matrices}], learning_rate, (0.9, 0.99), weight_decay=0.0)

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        rate = self.param_groups[1]["lr"]
        for each in self.param_groups[1]["params"]:
            if not (state := self.state[each]):  # Adam expects to find a step when a checkpoint is loaded
                state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(each)}
            momentum = state["momentum"].lerp_(each.grad, 1 - MOMENTUM)
            direction, each.grad = _orthogonal(each.grad.lerp_(momentum, MOMENTUM).flatten(1)), None
            each.mul_(1 - rate * DECAY).sub_(
                direction.reshape(each.shape), alpha=rate * 0.2 * max(direction.shape) ** 0.5
            )
        super().step()
