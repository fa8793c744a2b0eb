"""Muon (Jordan et al. 2024), for convolutions. torch's own takes only matrices."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_DECAY = 0.4  # steps keep their size, so without this much the weights grow until training breaks down


def orthogonalised(matrix: Tensor) -> Tensor:
    """With every singular value brought to about 1, by five Newton-Schulz steps. It must be wider than tall."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class Muon(torch.optim.Adam):
    """Kernels move along their orthogonalised momentum, as far as Adam would move them. The rest is left to Adam."""

    def __init__(self, weights: Iterable[Tensor]) -> None:
        super().__init__(weights, betas=(0.9, 0.99), fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for kernel in group["params"]:
            if kernel.dim() < 4:
                continue
            if not (state := self.state[kernel]):
                state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(kernel)}
            state["momentum"].lerp_(kernel.grad, 1 - _MOMENTUM)
            direction = orthogonalised(kernel.grad.lerp(state["momentum"], _MOMENTUM).flatten(1))
            size = 0.2 * group["lr"] * direction.shape[1] ** 0.5
            kernel.mul_(1 - _DECAY * group["lr"]).sub_(direction.view_as(kernel), alpha=size)
            kernel.grad = None
        super().step()
