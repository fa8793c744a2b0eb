"""The ten networks of the thesis's grid search. `grid_network` explains their layouts."""

from typing import ClassVar

from pydantic import Field
lazy from torch import nn

from lowpet.methods.denoising._chapter5 import SliceNetwork
lazy from lowpet.learn.networks.grid import grid_network


class _Grid(SliceNetwork):
    weight_penalty = 1e-6
    widths: ClassVar[tuple[int, ...]]
    kernels: ClassVar[tuple[int, ...]]
    strides: ClassVar[str] = ""
    skips: ClassVar[tuple[tuple[int, int], ...]] = ()

    learning_rate: float = Field(1e-2, gt=0)

    def build(self) -> nn.Module:
        return grid_network(self.widths, self.kernels, self.strides or "-" * len(self.widths), self.skips)


class Cnn1(_Grid):
    name = "cnn-1"
    widths, kernels, halo = (1,), (5,), 2


class Cnn2(_Grid):
    name = "cnn-2"
    widths, kernels, halo = (32, 1), (5, 1), 2


class Cnn3(_Grid):
    name = "cnn-3"
    widths, kernels, halo = (32, 32, 1), (3, 3, 1), 2


class Cnn4(_Grid):
    name = "cnn-4"
    widths, kernels, halo = (32, 64, 32, 1), (3, 3, 3, 1), 3


class ResCnn5(_Grid):
    name = "rescnn-5"
    widths, kernels, halo = (32, 64, 32, 1, 1), (3, 3, 3, 1, 1), 3
    skips: ClassVar[tuple[tuple[int, int], ...]] = ((0, 4),)


class ResUCnn5(ResCnn5):
    name = "resucnn-5"
    skips = (0, 4), (1, 3)


class ResUnet5(ResUCnn5):
    name = "resunet-5"
    strides, halo = "-du--", 8


class Cnn7(_Grid):
    name = "cnn-7"
    widths, kernels, halo = (16, 32, 64, 32, 16, 1, 1), (3, 3, 3, 3, 3, 3, 1), 6


class Ced7(Cnn7):
    name = "ced-7"
    strides, halo = "-dduu--", 16


class ResUnet7(_Grid):
    name = "resunet-7"
    widths, kernels, halo = (32, 64, 128, 64, 32, 1, 1), (3, 3, 3, 3, 3, 1, 1), 16
    strides, skips = "-dduu--", ((0, 6), (1, 5), (2, 4))
