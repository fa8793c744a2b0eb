"""The micro-networks of the thesis's chapter 3, and their discriminator."""

import torch
from torch import Tensor, nn

from lowpet.learn.blocks import Convolutions, convolution, convolutions, fitted, he


def micro_network(channels: int, width: int, depth: int = 3, dimensions: int = 3) -> Convolutions:
    """ELU(conv1(sigmoid(conv3(sigmoid(conv5(x)))))) (da Costa-Luis 2021); more depth adds kernels of width 3.

    It maps (batch, channels, *space) to (batch, 1, *space).
    """
    kernels = [5, *[3] * (depth - 2), 1][:depth]
    layers = [(width, kernel, nn.Sigmoid) for kernel in kernels[:-1]]
    return convolutions(channels, [*layers, (1, kernels[-1], nn.ELU)], dimensions)


class Bounded(nn.Module):
    """Three layers that end in a sigmoid, times the highest value that it is to give."""

    top: Tensor

    def __init__(self, channels: int, first: int, second: int) -> None:
        super().__init__()
        self.layers = convolutions(channels, [(first, 5, nn.Sigmoid), (second, 3, nn.Sigmoid), (1, 1, nn.Identity)])
        self.register_buffer("top", torch.ones(()))

    def forward(self, maps: Tensor) -> Tensor:
        return self.top * self.layers(maps).float().sigmoid()


class VolumeDiscriminator(nn.Module):
    """Judges the middle `size` voxels of a candidate, beside the low-count PET."""

    def __init__(self, size: int = 128) -> None:
        super().__init__()
        self.size = size
        dense = nn.Linear(64 * (-(-size // 8)) ** 3, 1)
        self.layers = he(nn.Sequential(convolution(3, 2, 64, 3, stride=8), nn.Sigmoid(), nn.Flatten(), dense))

    def forward(self, channels: Tensor, candidate: Tensor) -> Tensor:
        pair = [fitted(maps, [self.size] * 3) for maps in (candidate, channels[:, :1])]
        return self.layers(torch.cat(pair, 1)).float().sigmoid()
