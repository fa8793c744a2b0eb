"""The parts of a training recipe, which a method names."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy

Loss = Callable[[Tensor, Tensor], Tensor]  # (output, target), each (batch, channels, *space)


@dataclass(frozen=True)
class Adversary:
    """A discriminator, which is trained alongside with the stage's optimiser and rate (Goodfellow et al. 2014).

    It minimises -log D(target) - log(1 - D(output)). The network's loss gains -weight * log D(output).
    """

    build: Callable[[], nn.Module]  # it maps (inputs, candidate) to the chance that the candidate is the target
    weight: float
    minimax: bool = False  # the network maximises the discriminator's loss, and not its own chance of passing

    def own_loss(self, discriminator: nn.Module, inputs: Tensor, target: Tensor, output: Tensor) -> Tensor:
        return _cross_entropy(discriminator(inputs, target), 1.0) + _cross_entropy(discriminator(inputs, output), 0.0)

    def cost(self, chance: Tensor) -> Tensor:
        """Added to the network's loss."""
        return self.weight * (-_cross_entropy(chance, 0.0) if self.minimax else _cross_entropy(chance, 1.0))


class Wasserstein(Adversary):
    """A critic with a gradient penalty (Gulrajani et al. 2017). The network's loss gains -weight * D(output).

    The critic minimises D(output) - D(target) + 10 (|grad D(x)| - 1)^2, for a random x between the two.
    """

    def own_loss(self, discriminator: nn.Module, inputs: Tensor, target: Tensor, output: Tensor) -> Tensor:
        between = output.lerp(target, torch.rand_like(output[:, :1, :1, :1])).requires_grad_()
        (slope,) = torch.autograd.grad(discriminator(inputs, between).sum(), between, create_graph=True)
        penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
        loss: Tensor = discriminator(inputs, output).mean() - discriminator(inputs, target).mean() + 10 * penalty
        return loss

    def cost(self, chance: Tensor) -> Tensor:
        return -self.weight * chance.mean()


@dataclass(frozen=True)
class Stage:
    """A stretch of training with an optimiser of its own. It starts from the best weights of the one before."""

    loss: Loss
    optimiser: Callable[[Iterable[Tensor]], torch.optim.Optimizer]
    learning_rate: float
    schedule: Callable[[float], float]  # from the share of the stage that is done to a factor on the rate
    share: float = 1.0  # of the steps, relative to the other stages
    penalty: float = 0.0  # times the L1 norm of the weights, the adversary's too
    adversary: Adversary | None = None
    enter: Callable[[Any], nn.Module] | None = None  # readies the network, and returns the part of it that learns
    clip: float | None = None  # the greatest norm of a step's gradient


def nrmse(output: Tensor, target: Tensor) -> Tensor:
    """sqrt(sum((output - target)^2) / sum(target^2)), over the whole batch."""
    return ((output - target).square().sum() / target.square().sum().clamp(min=1e-12) + 1e-12).sqrt()


def loss_as_given(loss: Tensor, target: Tensor) -> Tensor:
    """For a task whose output is the loss already."""
    return loss


def l1(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).abs().mean()


def squared_gradient(maps: Tensor) -> Tensor:
    """|grad|^2 by forward differences, in voxel units, wherever all of them exist."""
    inner = [slice(0, n - 1) for n in maps.shape[2:]]
    return torch.stack([maps.diff(dim=axis)[:, :, *inner].square() for axis in range(2, maps.dim())]).sum(0)


def _cross_entropy(chance: Tensor, truth: float) -> Tensor:
    """Binary cross-entropy. A diverged network gives NaN, which the loop finds in its validation loss."""
    chance = chance.float().nan_to_num(0.5)
    return binary_cross_entropy(chance, torch.full_like(chance, truth))


def adam(weights: Iterable[Tensor]) -> torch.optim.Optimizer:
    return torch.optim.Adam(weights, betas=(0.9, 0.99), eps=1e-7, fused=True)


def rmsprop(weights: Iterable[Tensor]) -> torch.optim.Optimizer:
    return torch.optim.RMSprop(weights, alpha=0.9, eps=1e-7)


def constant(done: float) -> float:
    return 1.0


def warm_cosine(done: float) -> float:
    """(1 + cos(pi done)) / 2, after a linear rise over the first 5 % (Loshchilov and Hutter 2017)."""
    return min(0.05 + done / 0.05, 1.0) * (1 + math.cos(math.pi * done)) / 2
