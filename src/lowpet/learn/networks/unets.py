"""U-nets of the thesis's chapters 3 and 5, and the lecture's in their layout."""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from lowpet.learn.blocks import Activation, Padded, batch_norm, convolution, glorot, he, upsampled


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
            maps = layer(torch.cat([upsampled(maps), skipped.pop()], 1))
        return maps + channels[:, -1:]


def strided_unet(channels: int, dropout: float) -> nn.Module:
    """The last input + U-net(inputs), with one convolution at each of five sizes (da Costa-Luis 2021, chapter 3).

    It maps (batch, channels, x, y, z) to (batch, 1, x, y, z).
    """
    return Padded(he(_Strided(channels, dropout)), 16)


class _Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, activation: Activation, summed: bool, dimensions: int) -> None:
        super().__init__()
        self.summed = summed
        self.first, self.second = (
            nn.Sequential(
                convolution(dimensions, channels, outputs, 3, bias=False), batch_norm(outputs, dimensions), activation()
            )
            for channels in (inputs, outputs)
        )

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.first(maps)
        return self.second(maps) + maps if self.summed else self.second(maps)


class _Pooled(nn.Module):
    def __init__(self, channels: int, width: int, summed: bool, dimensions: int, residual: bool, strided: bool) -> None:
        super().__init__()
        activation: Activation = (lambda: nn.LeakyReLU(0.3)) if summed else nn.ReLU
        widths, self.residual = [channels, width, 2 * width, 4 * width, 8 * width], residual
        pool = getattr(nn, f"{'Avg' if summed else 'Max'}Pool{dimensions}d")
        self.pools = nn.ModuleList(convolution(dimensions, n, n, 3, 2) if strided else pool(2) for n in widths[1:-1])
        stage = partial(_Stage, activation=activation, summed=summed, dimensions=dimensions)
        self.down = nn.ModuleList(stage(above, below) for above, below in pairwise(widths))
        self.up = nn.ModuleList(stage(below + above, above) for below, above in pairwise(widths[:0:-1]))
        self.last = convolution(dimensions, width, 1, 1)

    def forward(self, channels: Tensor) -> Tensor:
        skipped = [self.down[0](channels)]
        for pool, stage in zip(self.pools, self.down[1:], strict=True):
            skipped.append(stage(pool(skipped[-1])))
        maps = skipped.pop()
        for stage in self.up:
            maps = stage(torch.cat([upsampled(maps), skipped.pop()], 1))
        return self.last(maps) + channels[:, :1] if self.residual else self.last(maps)


def pooled_unet(
    channels: int,
    width: int,
    summed: bool,
    dimensions: int = 2,
    *,
    residual: bool = True,
    strided: bool = False,
    start_at_zero: bool = False,
) -> nn.Module:
    """The first input + U-net(inputs), from (batch, channels, *space) to (batch, 1, *space) (after Chen et al. 2019).

    Each of four sizes has two units of convolution, batch normalisation and ReLU. With `summed`, the units' outputs
    are added, the ReLU leaks, and pooling is by averaging (after Xu et al. 2020).
    """
    network = glorot(_Pooled(channels, width, summed, dimensions, residual, strided))
    if start_at_zero:
        nn.init.zeros_(network.last.weight)
    return Padded(network, 8)
