"""What regularised and learned reconstructions share: they work on a `Problem`."""

from typing import Annotated

from pydantic import Field
lazy import torch
lazy from torch import nn

from lowpet.methods._base import Example, Model
from lowpet.methods._cost import NETWORK_MB, Cost, Size
from lowpet.methods._reconstruction import Reconstruction
from lowpet.methods._trained import Learned
lazy from lowpet.acquisition.data import Acquisition
lazy from lowpet.image.image import Image
lazy from lowpet.recon.problem import Problem
lazy from lowpet.runtime.device import Device

Segments = Annotated[
    int,
    Field(
        ge=0,
        le=20,
        description="In 2D, this many oblique segments to each side are summed into the slices, for more counts and "
        "more blur.",
    ),
]


def problem_for(method: Reconstruction, acquisition: Acquisition, mr: Image | None, device: Device) -> Problem:
    """With the method's `psf_mm` and `segments`, where it has them."""
    problem = Problem.of(acquisition, mr, getattr(method, "psf_mm", 0.0), device)
    return problem.rebinned(getattr(method, "segments", 0)) if method.rebinned else problem


def example_problem(method: Reconstruction, example: Example, device: Device) -> Problem:
    return problem_for(method, example.counts(), example.inputs.mr, device)


def held_cost(method: Reconstruction, size: Size, examples: int) -> Cost:
    """Of making each example's problem, and keeping them all."""
    each_mb = size.data_mb * (0.3 if method.rebinned else 4) + 8 * size.image_mb
    return Cost(examples * each_mb + 8 * size.data_mb, 30 * examples)


class LearnedReconstruction(Reconstruction, Learned):
    """A network from counts to an image."""

    def parameter_count(self) -> int:
        with torch.device("meta"):  # some would fill gigabytes
            return super().parameter_count()

    def loaded(self, model: Model) -> nn.Module:
        if self.parameter_count() > sum(each.size for each in model.weights.values()):
            raise self.damaged()  # before building what a small file may only claim to hold
        return super().loaded(model)

    @property
    def network_passes(self) -> int:
        """How often the network sees the image in one reconstruction."""
        return 1

    def step_s(self, size: Size) -> float:
        """The core seconds of one training step."""
        return 1.0

    def cost(self, size: Size) -> Cost:
        memory_mb = 2 * NETWORK_MB + 8e-6 * self.parameter_count() + 7 * size.data_mb + 250 * size.image_mb
        return super().cost(size).repeated(2) + Cost(memory_mb, 20 + 0.5 * self.network_passes * size.image_mb)

    def fit_cost(self, size: Size, examples: int) -> Cost:
        training = Cost(2 * NETWORK_MB + 2e-5 * self.parameter_count(), self.within_budget(self.step_s(size), size))
        return held_cost(self, size, examples) + training
