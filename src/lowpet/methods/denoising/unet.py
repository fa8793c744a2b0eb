"""The two 3D U-nets that the thesis sets against its micro-network."""

from pydantic import Field
lazy from torch import nn

from lowpet.methods.denoising._chapter3 import FourInputs
lazy from lowpet.learn.networks.unets import strided_unet


class UnetA(FourInputs):
    """Denoises in 3D with a U-net on the inputs of micronet.

        out = nlm + U(plain, psf, mr, nlm)

    Here plain and psf are reconstructions, and nlm is psf after MR-guided non-local
    means. Without an MR, mr and nlm are zero. U halves the size four times, with
    32, 64, 128 and 256 channels, and restores it with skip connections. Each step
    is one 3x3x3 convolution.
    """

    name = "unet-a"
    halo = 16  # it reaches further, but was not trained to use that

    learning_rate: float = Field(1e-3, gt=0)
    """The learning rate peaks at this value. The thesis uses 1e-2, at which training on patches is unstable."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Training drops this fraction of the values after each layer that halves the size."""

    def build(self) -> nn.Module:
        return strided_unet(4, self.dropout)


class UnetB(UnetA):
    """Denoises in 3D with a U-net that is regularised by dropout.

    It is unet-a, except that by default training drops 20 % of the values after
    each layer that halves the size.
    """

    name = "unet-b"

    dropout: float = Field(0.2, ge=0, lt=1)
