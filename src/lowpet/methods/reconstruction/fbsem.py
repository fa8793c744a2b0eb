"""FBSEM-Net, and TransEM, which gives it a transformer."""

from typing import Literal, Self

from pydantic import Field, model_validator
lazy from torch import nn

from lowpet.methods._reconstruction import Iterations
from lowpet.methods.reconstruction._guided import Segments
from lowpet.methods.reconstruction._unrolled import UnrolledEm
lazy from lowpet.learn.networks.unrolled import Residual, Shared, Stepwise, Windowed


class Fbsem(UnrolledEm):
    """The most accurate in the brain, at the dose that it learned.

    Each EM update is fused with z = x + CNN(x, MR), one residual network for all updates:
    x' = 2 x_EM / (b + sqrt(b^2 + 4 d x_EM)), where b = 1 - d z and d is the strength over the sensitivity.
    """

    name = "fbsem"
    reference = "Mehranian and Reader 2020; Corda-D'Incan et al. 2021"
    mr = "optional"

    dimensions: Literal[2, 3] = 3
    """With 2 it works on slices, from the counts rebinned to 2D."""
    segments: Segments = 1
    training: Literal["end-to-end", "sequential"] = "end-to-end"
    """Sequential training gives each update a network of its own, which learns the noise-free scan's same update."""
    iterations: Iterations = Field(8, le=100)
    depth: int | None = Field(None, ge=2, le=20)
    """The network has this many convolutions: by default 4 in 3D and 5 in 2D."""
    width: int | None = Field(None, ge=1, le=256)
    """They have this many channels: by default 37 in 3D and 32 in 2D."""
    learning_rate: float = Field(1e-2, gt=0)

    @model_validator(mode="after")
    def _a_step_for_each(self) -> Self:
        if self.sequential and self.steps < self.iterations * self.subsets:
            raise ValueError(
                f"steps: {self.steps} are too few to train {self.iterations * self.subsets} updates in turn"
            )
        return self

    @property
    def rebinned(self) -> bool:
        return self.dimensions == 2

    @property
    def sequential(self) -> bool:
        return self.training == "sequential"

    def build(self) -> nn.Module:
        depth, width = (5, 32) if self.rebinned else (4, 37)
        shape, steps = (self.dimensions, self.depth or depth, self.width or width), self.iterations * self.subsets
        if self.sequential:
            return Stepwise(lambda: Residual(*shape, 1), steps, self.strength, learned=True)
        return Shared(Residual(*shape, steps), steps, self.strength)


class Transem(UnrolledEm):
    """FBSEM-Net in 2D, with a transformer in place of the CNN.

    Its network is a convolution, one block of attention within windows, and another convolution.
    """

    name = "transem"
    reference = "Hu and Liu 2022"

    segments: Segments = 1
    iterations: Iterations = Field(8, le=100)
    width: int = Field(96, ge=8, le=512, multiple_of=8)
    """The attention block has this many channels."""

    @property
    def rebinned(self) -> bool:
        return True

    def build(self) -> nn.Module:
        steps = self.iterations * self.subsets
        return Shared(Windowed(self.width, steps), steps, self.strength)
