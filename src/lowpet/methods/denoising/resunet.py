"""Two published residual U-nets, as the thesis rebuilt them."""

from pydantic import Field
lazy from torch import nn

from lowpet.methods.denoising._chapter5 import SliceNetwork
lazy from lowpet.learn.networks.unets import pooled_unet
lazy from lowpet.learn.parts import Stage, adam, constant, l1, rmsprop


class ResUnetC(SliceNetwork):
    """Denoises slices with a residual U-net.

        out = pet + U(pet, mr)

    U works on axial slices at four sizes, with 16, 32, 64 and 128 channels and max
    pooling between them. Each stage is two 3x3 convolutions with batch
    normalisation and ReLU. Adam minimises the mean absolute error.
    """

    name = "resunet-c"
    reference = "Chen et al. 2019; da Costa-Luis 2021, chapter 5"

    learning_rate: float = Field(2e-4, gt=0)

    def build(self) -> nn.Module:
        return pooled_unet(2, 16, summed=False)

    def stages(self) -> list[Stage]:
        return [Stage(l1, adam, self.learning_rate, constant)]


class ResUnetX(SliceNetwork):
    """Denoises slices with a wide U-net whose stages are residual too.

        out = pet + U(pet, mr)

    U works on axial slices at four sizes, with 32, 64, 128 and 256 channels and
    average pooling between them. Each stage adds the outputs of its two 3x3
    convolutions, which have batch normalisation and leaky ReLU. RMSprop minimises
    the mean absolute error.
    """

    name = "resunet-x"
    reference = "Xu et al. 2020; da Costa-Luis 2021, chapter 5"

    def build(self) -> nn.Module:
        return pooled_unet(2, 32, summed=True)

    def stages(self) -> list[Stage]:
        # The published rate falls to a quarter over 120 epochs, a tenth of the patience.
        return [Stage(l1, rmsprop, self.learning_rate, lambda done: max(1 - 7.5 * done, 0.25))]
