"""Muon (Jordan et al. 2024), for convolutions. torch's own takes only matrices."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_DECAY = 0.4  # steps keep their size, so without this much the weights grow until training breaks down


def orthogonalised(matrix: Tensor) -> Tensor:
    """With every singular value brought to about 1. The matrix X must be wider than tall.

    From norm 1, five Newton-Schulz steps: X <- 3.4445 X + (-4.775 G + 2.0315 G^2) X, with G = X X^T.
    """
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix


class Muon(torch.optim.Optimizer):
    """Kernels move along their orthogonalised momentum, as far as Adam would move them. The rest is left to Adam.

        m <- 0.95 m + 0.05 g
        W <- (1 - 0.4 rate) W - 0.2 rate sqrt(n) orthogonalised(0.95 m + 0.05 g)

    Each kernel W and its gradient g are taken as a matrix (outputs, n), where n is the inputs times the taps.
    """

    def __init__(self, weights: Iterable[Tensor]) -> None:
        weights = list(weights)
        super().__init__([each for each in weights if each.dim() >= 4], {"lr": 1e-3})
        self._adam = torch.optim.Adam([each for each in weights if each.dim() < 4], betas=(0.9, 0.99), fused=True)

    def state_dict(self) -> dict[str, Any]:
        return {"kernels": super().state_dict(), "rest": self._adam.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict["kernels"])
        self._adam.load_state_dict(state_dict["rest"])

    def zero_grad(self, set_to_none: bool = True) -> None:
        super().zero_grad(set_to_none)
        self._adam.zero_grad(set_to_none)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for kernel in group["params"]:
            if not (state := self.state[kernel]):
                state["momentum"] = torch.zeros_like(kernel)
            state["momentum"].lerp_(kernel.grad, 1 - _MOMENTUM)
            direction = orthogonalised(kernel.grad.lerp(state["momentum"], _MOMENTUM).flatten(1))
            size = 0.2 * group["lr"] * direction.shape[1] ** 0.5
            kernel.mul_(1 - _DECAY * group["lr"]).sub_(direction.view_as(kernel), alpha=size)
        self._adam.param_groups[0]["lr"] = group["lr"]
        self._adam.step()
