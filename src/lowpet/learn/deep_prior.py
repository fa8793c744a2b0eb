"""Fitting a network's weights to one scan."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.image.gaussian import blur
from lowpet.image.masks import bounding_box, standardised
from lowpet.learn.inference import as_input
from lowpet.learn.views import Boxes
from lowpet.recon.em import last, osem
from lowpet.recon.problem import Problem
from lowpet.runtime.tensors import as_tensor

_KEPT = 0.9  # of the counts; the rest say when to stop


class OneScan:
    """The deep image prior (Ulyanov et al. 2018; Gong et al. 2019a), as a Task: x = softplus(f(z)).

    The input z (1, 1, x, y, z) is the MR, or noise. The network f first minimises mean((x - OSEM)^2), which is quick,
    and then the negative Poisson log-likelihood of the counts. A tenth of them is held out for validation.
    """

    def __init__(self, problem: Problem, seed: int) -> None:
        self._seen, self._unseen = problem.split(_KEPT, seed)
        self._view, self._on_counts = Boxes([bounding_box(problem.body)]), False
        noise = np.random.default_rng(seed).standard_normal(problem.body.shape, np.float32)
        guide = noise if problem.mr is None else standardised(problem.mr, problem.core)
        self._input = self._view.cut(as_tensor(guide))
        self._plain = last(osem(self._seen.model, self._seen.counts, 3, 14))
        self._outside = as_tensor(blur(self._plain.cpu().numpy(), 10.0, problem.geometry.grid.voxel_mm)).to(self._plain)

    def on_counts(self, network: nn.Module) -> nn.Module:
        self._on_counts = True
        return network

    def image(self, network: nn.Module) -> Tensor:
        """Always with the statistics of its one input."""
        inside = functional.softplus(network.train()(as_input(self._input, network)).float(), beta=5)
        return self._view.paste(self._outside, inside.to(self._plain.device)) * self._seen.model.support

    def identity(self) -> str:
        return ""

    def batch(self, step: int) -> tuple[Tensor, Tensor]:
        return torch.zeros(()), torch.zeros(())

    def outputs(self, network: nn.Module, inputs: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        image = self.image(network)
        return self._seen.negative_log_likelihood(image).float() if self._on_counts else (
            image - self._plain
        ).square().mean(), target

    @torch.no_grad()
    def validation_loss(self, network: nn.Module) -> float:
        return float(self._unseen.negative_log_likelihood(self.image(network)))
