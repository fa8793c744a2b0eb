"""The ten 2D networks of the thesis's grid search, which `grid_network` builds."""

from typing import ClassVar

from pydantic import Field
lazy from torch import nn

from lowpet.methods.denoising._chapter5 import SliceNetwork
lazy from lowpet.learn.networks.grid import grid_network


class _Grid(SliceNetwork):
    """A stack of 2D convolutions. Training minimises the NRMSE plus 1e-6 times the L1 norm of the weights."""

    weight_penalty = 1e-6
    widths: ClassVar[tuple[int, ...]]
    kernels: ClassVar[tuple[int, ...]]
    strides: ClassVar[str] = ""
    skips: ClassVar[tuple[tuple[int, int], ...]] = ()

    learning_rate: float = Field(1e-2, gt=0)

    def build(self) -> nn.Module:
        return grid_network(self.widths, self.kernels, self.strides or "-" * len(self.widths), self.skips)


class Cnn1(_Grid):
    """Denoises slices with a single convolution, as a baseline.

        out = ELU(k1 * pet + k2 * mr + bias)

    Here * is a 2D convolution of an axial slice, and k1 and k2 are 5x5 kernels.
    """

    name = "cnn-1"
    widths, kernels, halo = (1,), (5,), 2


class Cnn2(_Grid):
    """Denoises slices with a two-layer convolutional network.

        layer          1  2
        channels      32  1
        kernel width   5  1

    It takes axial slices of the PET and the MR. Layers of one channel end in an
    ELU, and the others in a sigmoid.
    """

    name = "cnn-2"
    widths, kernels, halo = (32, 1), (5, 1), 2


class Cnn3(_Grid):
    """Denoises slices with a three-layer convolutional network.

        layer          1   2  3
        channels      32  32  1
        kernel width   3   3  1

    It takes axial slices of the PET and the MR. Layers of one channel end in an
    ELU, and the others in a sigmoid.
    """

    name = "cnn-3"
    widths, kernels, halo = (32, 32, 1), (3, 3, 1), 2


class Cnn4(_Grid):
    """Denoises slices with a four-layer convolutional network.

        layer          1   2   3  4
        channels      32  64  32  1
        kernel width   3   3   3  1

    It takes axial slices of the PET and the MR. Layers of one channel end in an
    ELU, and the others in a sigmoid.
    """

    name = "cnn-4"
    widths, kernels, halo = (32, 64, 32, 1), (3, 3, 3, 1), 3


class ResCnn5(_Grid):
    """Denoises slices with five layers and a skip connection.

        layer          1   2   3  4  5
        channels      32  64  32  1  1
        kernel width   3   3   3  1  1

    The last layer also sees the PET, as a second channel. It takes axial slices of
    the PET and the MR. Layers of one channel end in an ELU, and the others in a
    sigmoid.
    """

    name = "rescnn-5"
    widths, kernels, halo = (32, 64, 32, 1, 1), (3, 3, 3, 1, 1), 3
    skips: ClassVar[tuple[tuple[int, int], ...]] = ((0, 4),)


class ResUCnn5(ResCnn5):
    """Denoises slices with five layers and two skip connections.

        layer          1   2   3  4  5
        channels      32  64  32  1  1
        kernel width   3   3   3  1  1

    Layer 4 also sees the output of layer 1, and layer 5 the PET. It takes axial
    slices of the PET and the MR. Layers of one channel end in an ELU, and the
    others in a sigmoid.
    """

    name = "resucnn-5"
    skips = (0, 4), (1, 3)


class ResUnet5(ResUCnn5):
    """Denoises slices with a five-layer U-net.

        layer          1   2   3  4  5
        channels      32  64  32  1  1
        kernel width   3   3   3  1  1

    Layer 2 halves the size, and layer 3 restores it. Layer 4 also sees the output
    of layer 1, and layer 5 the PET. It takes axial slices of the PET and the MR.
    Layers of one channel end in an ELU, and the others in a sigmoid.
    """

    name = "resunet-5"
    strides, halo = "-du--", 8


class Cnn7(_Grid):
    """Denoises slices with a seven-layer convolutional network.

        layer          1   2   3   4   5  6  7
        channels      16  32  64  32  16  1  1
        kernel width   3   3   3   3   3  3  1

    All layers work at full size, without skip connections. It takes axial slices of
    the PET and the MR. Layers of one channel end in an ELU, and the others in a
    sigmoid.
    """

    name = "cnn-7"
    widths, kernels, halo = (16, 32, 64, 32, 16, 1, 1), (3, 3, 3, 3, 3, 3, 1), 6


class Ced7(Cnn7):
    """Denoises slices with a seven-layer encoder-decoder.

        layer          1   2   3   4   5  6  7
        channels      16  32  64  32  16  1  1
        kernel width   3   3   3   3   3  3  1

    Layers 2 and 3 each halve the size, and 4 and 5 restore it, without skip
    connections. It takes axial slices of the PET and the MR. Layers of one channel
    end in an ELU, and the others in a sigmoid.
    """

    name = "ced-7"
    strides, halo = "-dduu--", 16


class ResUnet7(_Grid):
    """Denoises slices with a seven-layer U-net.

        layer          1   2    3   4   5  6  7
        channels      32  64  128  64  32  1  1
        kernel width   3   3    3   3   3  1  1

    Layers 2 and 3 each halve the size, and 4 and 5 restore it. Layer 5 also sees
    the output of layer 2, layer 6 that of layer 1, and layer 7 the PET. It takes
    axial slices of the PET and the MR. Layers of one channel end in an ELU, and the
    others in a sigmoid.
    """

    name = "resunet-7"
    widths, kernels, halo = (32, 64, 128, 64, 32, 1, 1), (3, 3, 3, 3, 3, 1, 1), 16
    strides, skips = "-dduu--", ((0, 6), (1, 5), (2, 4))
