"""The two adversarial 2D networks of the thesis's chapter 5. A discriminator gives the chance of being real."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.learn.blocks import Padded, batch_norm, convolution, fitted, glorot

FRAME = 128  # pixels across a slice of the locality-adaptive network
_TILE = 8


class _ResUGan(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(convolution(2, inputs, 128, 3, stride=2) for inputs in (2, 128, 128, 128))
        self.up = nn.ModuleList(nn.ConvTranspose2d(128, outputs, 3, 2, 1, 1) for outputs in (128, 128, 128, 1))

    def forward(self, maps: Tensor) -> Tensor:
        skipped: list[Tensor] = []
        for layer in self.down:
            skipped.append(maps if skipped else maps[:, :1])
            maps = functional.elu(layer(maps))
        for layer in self.up:
            maps = functional.elu(layer(maps)) + skipped.pop()
        return maps


def resugan() -> nn.Module:
    """PET + U-net(PET, T1) with added skips, from a smoothed PET (after Kaplan and Zhu 2018).

    It maps (batch, 2, x, y) to (batch, 1, x, y).
    """
    return Padded(glorot(_ResUGan()), 16)


class PatchDiscriminator(nn.Module):
    """The mean verdict on every 16x16 patch of the candidate."""

    def __init__(self) -> None:
        super().__init__()
        self.features = glorot(nn.Sequential(convolution(2, 1, 64, 3), nn.Tanh()))
        self.verdict = glorot(nn.Conv2d(64, 1, 16))

    def forward(self, channels: Tensor, candidate: Tensor) -> Tensor:
        # The 16x16 convolution to one channel, through its spectrum: done directly it takes most of a step.
        maps = self.features(fitted(candidate, [max(n, 16) for n in candidate.shape[2:]])).float()
        size = maps.shape[2:]
        spectrum = (torch.fft.rfft2(maps) * torch.fft.rfft2(self.verdict.weight, size).conj()).sum(1)
        logits = torch.fft.irfft2(spectrum, size)[:, : size[0] - 15, : size[1] - 15] + self.verdict.bias
        return logits.sigmoid().mean((1, 2))


def _unit(inputs: int, outputs: int, up: bool = False) -> nn.Module:
    layer = (nn.ConvTranspose2d if up else nn.Conv2d)(inputs, outputs, 4, 2, 1, bias=False)
    return nn.Sequential(layer, batch_norm(outputs), nn.LeakyReLU(0.2))


class _LocalityAdaptive(nn.Module):
    """Fuses the inputs with a weight for each channel in each tile, ahead of a U-net."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fusion = nn.Parameter(torch.full((channels, FRAME // _TILE, FRAME // _TILE), 1 / channels))
        self.down = nn.ModuleList(_unit(*pair) for pair in pairwise([1, 64, 128, 256, 512, 512, 512]))
        pairs = (512, 512), (1024, 512), (1024, 256), (512, 128), (256, 64), (128, 1)
        self.up = nn.ModuleList(_unit(*pair, up=True) for pair in pairs)

    def forward(self, channels: Tensor) -> Tensor:
        weights = self.fusion.repeat_interleave(_TILE, 1).repeat_interleave(_TILE, 2)
        maps, skipped = (channels * weights).sum(1, keepdim=True), []
        for layer in self.down:
            skipped.append(maps := layer(maps))
        maps = self.up[0](skipped.pop())
        for layer in self.up[1:]:
            maps = layer(torch.cat([maps, skipped.pop()], 1))
        return maps


class AutoContext(nn.Module):
    """second(PET, T1, first(PET, T1)), of two locality-adaptive generators (after Wang et al. 2019).

    It maps (batch, 2, x, y) to (batch, 1, x, y), for slices of up to FRAME pixels. Until the second stage of training
    begins, the result is the first generator's.
    """

    both: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = glorot(_LocalityAdaptive(2)), glorot(_LocalityAdaptive(3))
        self.register_buffer("both", torch.tensor(False))

    def first_stage(self) -> nn.Module:
        self.both.fill_(False)
        return self.first

    def second_stage(self) -> nn.Module:
        self.both.fill_(True)
        return self.second

    def forward(self, channels: Tensor) -> Tensor:
        size, channels = channels.shape[2:], fitted(channels, (FRAME, FRAME))
        if not self.both:
            return fitted(self.first(channels), size)
        with torch.no_grad():
            context = self.first.eval()(channels)
        return fitted(self.second(torch.cat([channels, context], 1)), size)


class SliceDiscriminator(nn.Module):
    """Judges a whole candidate slice, beside the low-count PET."""

    def __init__(self) -> None:
        super().__init__()
        units = [_unit(*pair) for pair in pairwise([2, 64, 128, 256, 512])]
        self.layers = glorot(nn.Sequential(*units, nn.Flatten(), nn.Linear(512 * 8 * 8, 1)))

    def forward(self, channels: Tensor, candidate: Tensor) -> Tensor:
        pair = [fitted(maps, (FRAME, FRAME)) for maps in (channels[:, :1], candidate)]
        return self.layers(torch.cat(pair, 1)).float().sigmoid()
