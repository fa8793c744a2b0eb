"""Residual U-nets of the thesis's chapters 3 and 5."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.learn.blocks import Activation, Padded, batch_norm, convolution, doubled, glorot, he


class _Strided(nn.Module):
    def __init__(self, channels: int, dropout: float) -> None:
        super().__init__()
        widths = [channels, 32, 64, 128, 256]
        self.down = nn.ModuleList(
            nn.Sequential(convolution(3, above, below, 3, stride=2), nn.ELU(), nn.Dropout(dropout))
            for above, below in pairwise(widths)
        )
        self.up = nn.ModuleList(
            nn.Sequential(convolution(3, below + above, above, 3), nn.ELU()) for below, above in pairwise(widths[:0:-1])
        )
        self.up.append(convolution(3, widths[1] + channels, 1, 3))

    def forward(self, channels: Tensor) -> Tensor:
        maps, skipped = channels, []
        for layer in self.down:
            skipped.append(maps)
            maps = layer(maps)
        for layer in self.up:
            maps = layer(torch.cat([doubled(maps), skipped.pop()], 1))
        return maps + channels[:, -1:]


def strided_unet(channels: int, dropout: float) -> nn.Module:
    """Chapter 3's, in 3D: one convolution at each size, and the last input is added to the result."""
    return Padded(he(_Strided(channels, dropout)), 16)


class _Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, activation: Activation, summed: bool) -> None:
        super().__init__()
        self.summed = summed
        self.first, self.second = (
            nn.Sequential(convolution(2, channels, outputs, 3, bias=False), batch_norm(outputs), activation())
            for channels in (inputs, outputs)
        )

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.first(maps)
        return self.second(maps) + maps if self.summed else self.second(maps)


class _Pooled(nn.Module):
    def __init__(self, channels: int, width: int, summed: bool) -> None:
        super().__init__()
        activation: Activation = (lambda: nn.LeakyReLU(0.3)) if summed else nn.ReLU
        widths = [channels, width, 2 * width, 4 * width, 8 * width]
        self.pool = functional.avg_pool2d if summed else functional.max_pool2d
        self.down = nn.ModuleList(_Stage(above, below, activation, summed) for above, below in pairwise(widths))
        self.up = nn.ModuleList(
            _Stage(below + above, above, activation, summed) for below, above in pairwise(widths[:0:-1])
        )
        self.last = convolution(2, width, 1, 1)

    def forward(self, channels: Tensor) -> Tensor:
        skipped = [self.down[0](channels)]
        for stage in self.down[1:]:
            skipped.append(stage(self.pool(skipped[-1], 2)))
        maps = skipped.pop()
        for stage in self.up:
            maps = stage(torch.cat([doubled(maps), skipped.pop()], 1))
        return self.last(maps) + channels[:, :1]


def pooled_unet(channels: int, width: int, summed: bool) -> nn.Module:
    """Chapter 5's, in 2D. With `summed`, a stage adds its two units' outputs, leaks, and is pooled by averaging."""
    return Padded(glorot(_Pooled(channels, width, summed)), 8)
