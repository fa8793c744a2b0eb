"""Networks from a slice's sinogram straight to its image."""

from abc import abstractmethod
from pathlib import Path

from pydantic import Field
lazy import numpy as np
lazy import torch
lazy from torch import Tensor, nn

from lowpet.methods._denoiser import Example, Inputs, Model
from lowpet.methods._trained import Trained
from lowpet.methods.reconstruction._from_counts import FromSlices
lazy from lowpet.image.masks import bounding_box
lazy from lowpet.learn import sinograms
lazy from lowpet.learn.losses import mse, multiscale_dissimilarity, perceptual
lazy from lowpet.learn.networks import direct
lazy from lowpet.learn.networks.direct import Critic, Ict, deep_pet, direct_pet
lazy from lowpet.learn.parts import Stage, Wasserstein, adam, l1, rmsprop, warm_cosine
lazy from lowpet.learn.sinograms import SinogramSlices, Stack
lazy from lowpet.runtime.device import Device


class Direct(FromSlices, Trained):
    """The defaults are the published sizes, which need a GPU."""

    mr = "unused"

    views: int = Field(288, ge=16, le=1024)
    bins: int = Field(269, ge=16, le=1024)
    pixels: int = Field(128, ge=16, le=1024, multiple_of=2)
    """Across the image."""
    field_mm: float = Field(280.0, ge=20, le=800)
    """The width that the bins and the pixels span."""
    width: float = Field(1.0, gt=0, le=4)
    """A factor on the number of channels."""
    batch: int = Field(30, ge=1)
    learning_rate: float = Field(1e-3, gt=0)
    """At the peak of the schedule."""
    psf_mm: float = Field(0.0, ge=0, le=0)
    """It models none."""
    conserve_mm: float = Field(0.0, ge=0, le=0)
    """It has no image to keep the activity of."""

    @abstractmethod
    def stage(self) -> Stage: ...

    def _field(self) -> sinograms.Field:
        return sinograms.Field(self.field_mm, getattr(self, "slices", 1), self.views, self.bins, self.pixels)

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        def pair(example: Example) -> tuple[Stack, Tensor, range]:
            stack = Stack.of(problem := self.problem(example.inputs, device), self._field())
            target = stack.as_target(torch.from_numpy(problem.image(example.target / problem.level)).float())
            return stack, target, range(len(target))[bounding_box(problem.image(example.brain))[2]]

        task = SinogramSlices([*map(pair, train)], [*map(pair, validation)], self.batch, seed)
        torch.manual_seed(seed)
        return self.trained(self.build(), [self.stage()], task, train, validation, device, checkpoint)

    def apply(self, inputs: Inputs, model: Model, device: Device) -> np.ndarray:
        problem = self.problem(inputs, device)
        return problem.result(Stack.of(problem, self._field()).image(self.loaded(model).to(device.networks)))


class DeepPet(Direct):
    name = "deeppet"
    reference = "Haggstrom et al. 2019"

    def build(self) -> nn.Module:
        return deep_pet(self.pixels, self.width)

    def stage(self) -> Stage:
        return Stage(mse, adam, self.learning_rate, warm_cosine)


class DpirNet(DeepPet):
    name = "dpir-net"
    reference = "Hu et al. 2021"

    learning_rate: float = Field(1e-4, gt=0)

    def stage(self) -> Stage:
        def loss(output: Tensor, target: Tensor) -> Tensor:
            return mse(output, target) + 0.1 * perceptual(output, target)

        return Stage(
            loss, adam, self.learning_rate, warm_cosine, adversary=Wasserstein(lambda: Critic(self.width), 1e-3)
        )


class Automap(Direct):
    name = "automap"
    reference = "Zhu et al. 2018"

    views: int = Field(256, ge=16, le=1024)
    bins: int = Field(128, ge=16, le=1024)
    batch: int = Field(100, ge=1)
    learning_rate: float = Field(2e-5, gt=0)

    def build(self) -> nn.Module:
        return direct.Automap(self.views * self.bins, self.pixels, self.width)

    def stage(self) -> Stage:
        def loss(output: Tensor, target: Tensor) -> Tensor:
            return mse(output[:, :1], target) + 1e-4 * output[:, 1].mean()

        return Stage(loss, rmsprop, self.learning_rate, warm_cosine)


class DirectPet(Direct):
    name = "directpet"
    reference = "Whiteley et al. 2020"

    slices: int = Field(16, ge=1, le=64)
    """That it takes at once."""
    views: int = Field(168, ge=16, le=1024)
    bins: int = Field(400, ge=16, le=1024)
    pixels: int = Field(400, ge=16, le=1024, multiple_of=2)
    batch: int = Field(4, ge=1)
    learning_rate: float = Field(1e-4, gt=0)

    def build(self) -> nn.Module:
        return direct_pet(self.slices, self.views, self.bins, self.pixels, self.width)

    def stage(self) -> Stage:
        def loss(output: Tensor, target: Tensor) -> Tensor:
            return l1(output, target) + multiscale_dissimilarity(output, target) + 0.1 * perceptual(output, target)

        return Stage(loss, adam, self.learning_rate, warm_cosine)


class IctNet(DeepPet):
    name = "ict-net"
    reference = "Li et al. 2019"

    views: int = Field(252, ge=16, le=1024)
    bins: int = Field(134, ge=16, le=1024)
    batch: int = Field(8, ge=1)
    learning_rate: float = Field(3e-4, gt=0)

    def build(self) -> nn.Module:
        return Ict(self.views, self.bins, self.pixels, self.width)
