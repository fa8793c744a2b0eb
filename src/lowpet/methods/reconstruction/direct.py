"""Networks from a slice's sinogram straight to its image."""

from abc import abstractmethod
from pathlib import Path

from pydantic import Field
lazy import torch
lazy from torch import Tensor, nn

from lowpet.methods._base import Example, Model
from lowpet.methods._reconstruction import Request, Solution
from lowpet.methods.reconstruction._guided import LearnedReconstruction, Segments, example_problem, problem_for
lazy from lowpet.image.masks import bounding_box
lazy from lowpet.learn import sinograms
lazy from lowpet.learn.losses import mse, multiscale_dissimilarity, perceptual
lazy from lowpet.learn.networks import direct
lazy from lowpet.learn.networks.direct import Critic, Ict, deep_pet, direct_pet
lazy from lowpet.learn.parts import Stage, Wasserstein, adam, l1, rmsprop, warm_cosine
lazy from lowpet.learn.sinograms import SinogramSlices, Stack
lazy from lowpet.runtime.device import Device


class Direct(LearnedReconstruction):
    """The defaults are the published sizes, which need a GPU."""

    purpose = "Direct networks"

    segments: Segments = 1
    views: int = Field(288, ge=16, le=1024)
    """The sinogram is resampled to this many angles."""
    bins: int = Field(269, ge=16, le=1024)
    """The sinogram is resampled to this many radial bins."""
    pixels: int = Field(128, ge=16, le=1024, multiple_of=2)
    """The image is this many pixels across."""
    field_mm: float = Field(280.0, ge=20, le=800)
    """The bins and the pixels span this width."""
    width: float = Field(1.0, gt=0, le=4)
    """The published number of channels is multiplied by this."""
    batch: int = Field(30, ge=1)
    """Each training step has this many slices."""
    learning_rate: float = Field(1e-3, gt=0)
    """The learning rate peaks at this value."""

    @property
    def rebinned(self) -> bool:
        return True

    @abstractmethod
    def stage(self) -> Stage: ...

    def _field(self) -> sinograms.FieldOfView:
        return sinograms.FieldOfView(self.field_mm, getattr(self, "slices", 1), self.views, self.bins, self.pixels)

    def fit(
        self, train: list[Example], validation: list[Example], seed: int, device: Device, checkpoint: Path | None
    ) -> Model:
        def pair(example: Example) -> tuple[Stack, Tensor, range]:
            stack = Stack.of(problem := example_problem(self, example, device), self._field())
            target = stack.as_target(torch.from_numpy(problem.image(example.target / problem.level)).float())
            return stack, target, range(len(target))[bounding_box(problem.image(example.brain))[2]]

        task = SinogramSlices([*map(pair, train)], [*map(pair, validation)], self.batch, seed)
        torch.manual_seed(seed)
        return self.trained(self.build(), [self.stage()], task, train, validation, device, checkpoint)

    def solve(self, request: Request, model: Model, device: Device) -> Solution:
        problem, network = problem_for(self, request.acquisition, None, device), self.loaded(model).to(device.networks)
        return Solution([problem.result(Stack.of(problem, self._field()).image(network))])


class DeepPet(Direct):
    """An encoder and decoder from a slice's sinogram to its image.

    Its 31 convolutions map (views, bins) to (pixels, pixels). It learns by the mean squared error.
    """

    name = "deeppet"
    reference = "Haggstrom et al. 2019"

    def build(self) -> nn.Module:
        return deep_pet(self.pixels, self.width)

    def stage(self) -> Stage:
        return Stage(mse, adam, self.learning_rate, warm_cosine)


class DpirNet(DeepPet):
    """DeepPET's network, trained against a critic.

    Its loss is MSE + 0.1 * perceptual + 0.001 * Wasserstein.
    """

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
    """Learns the whole inverse, with fully connected layers.

    Dense layers map (views * bins) to (pixels, pixels), and convolutions refine that. Its loss is the mean squared
    error, with an L1 penalty on the last hidden maps.
    """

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
    """Connects each tile of the image to its own sinogram bins.

    A learned Radon inversion layer lies between convolutions on the sinograms and on the images. Its loss is
    L1 + (1 - MS-SSIM) + 0.1 * perceptual.
    """

    name = "directpet"
    reference = "Whiteley et al. 2020"

    slices: int = Field(16, ge=1, le=64)
    """It takes this many slices at once."""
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
    """Filtered back-projection with learned filters.

    It starts as FBP, and learns to clean the sinogram, to filter it and to combine the back-projections.
    """

    name = "ict-net"
    reference = "Li et al. 2019"

    views: int = Field(252, ge=16, le=1024)
    bins: int = Field(134, ge=16, le=1024)
    batch: int = Field(8, ge=1)
    learning_rate: float = Field(3e-4, gt=0)

    def build(self) -> nn.Module:
        return Ict(self.views, self.bins, self.pixels, self.width)
