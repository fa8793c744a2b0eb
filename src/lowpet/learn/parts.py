"""The parts of a training recipe, which a method names."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

Loss = Callable[[Tensor, Tensor], Tensor]  # (output, target)


@dataclass(frozen=True)
class Stage:
    """A stretch of training with an optimiser of its own."""

    loss: Loss
    optimiser: Callable[[Iterable[Tensor]], torch.optim.Optimizer]
    learning_rate: float
    schedule: Callable[[float], float]  # from the share of the stage that is done to a factor on the rate
    share: float = 1.0  # of the steps, relative to the other stages


def nrmse(output: Tensor, target: Tensor) -> Tensor:
    """Over the whole batch."""
    return ((output - target).square().sum() / target.square().sum().clamp(min=1e-12) + 1e-12).sqrt()


def adam(weights: Iterable[Tensor]) -> torch.optim.Optimizer:
    return torch.optim.Adam(weights, betas=(0.9, 0.99))


def warm_cosine(done: float) -> float:
    """Up over the first 5 %, then down to zero."""
    return min(0.05 + done / 0.05, 1.0) * (1 + math.cos(math.pi * done)) / 2
