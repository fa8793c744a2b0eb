"""The two 3D U-nets that the thesis sets against its micro-network."""

from pydantic import Field
lazy from torch import nn

from lowpet.methods.denoising._chapter3 import FourInputs
lazy from lowpet.learn.networks.unets import strided_unet


class UnetA(FourInputs):
    name = "unet-a"
    halo = 16  # it reaches further, but was not trained to use that

    learning_rate: float = Field(1e-3, gt=0)
    """At the peak of the schedule. The thesis has 1e-2, at which training on patches is unstable."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """At each layer that halves the size."""

    def build(self) -> nn.Module:
        return strided_unet(4, self.dropout)


class UnetB(UnetA):
    name = "unet-b"

    dropout: float = Field(0.2, ge=0, lt=1)
