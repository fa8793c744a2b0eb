"""Networks from a parallel sinogram (batch, slices, views, bins) straight to an image (batch, slices, x, y).

The bins and the pixels span the same square field. The line (view, bin) is x cos + y sin = offset.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.learn.blocks import convolution
from lowpet.recon.fbp import ramp_kernel


def _offsets(views: int, centres: Tensor) -> Tensor:
    """(views, x, y): where each view sees the points whose coordinates are these, with the field from -1 to 1."""
    angles = torch.arange(views)[:, None, None] * (math.pi / views)
    return centres[:, None] * angles.cos() + centres * angles.sin()


def _centres(count: int) -> Tensor:
    return (2 * torch.arange(count) + 1) / count - 1


def deep_pet(pixels: int, width: float) -> nn.Module:
    """DeepPET (Haggstrom et al. 2019): image = decoder(encoder(sinogram)), in 31 convolutions without skips."""
    encoder = [(32, 1)] * 2 + [(n, stride) for n in (64, 128, 256, 512) for stride in (2, 1, 1)] + [(1024, 1)] * 5
    decoder = [(26, 512, 3), (44, 256, 3), (75, 128, 3), (128, 64, 2)]
    network, channels = nn.Sequential(), 1

    def add(outputs: int, kernel: int, stride: int) -> None:
        nonlocal channels
        outputs = max(round(width * outputs), 1)
        network.extend([convolution(2, channels, outputs, kernel, stride), nn.BatchNorm2d(outputs), nn.ReLU(True)])
        channels = outputs

    for number, (outputs, stride) in enumerate(encoder):
        add(outputs, 7 if number < 2 else 5 if number < 7 else 3, stride)
    for size, outputs, count in decoder:
        network.append(nn.Upsample(max(round(size * pixels / 128), 3), mode="bilinear"))
        for _ in range(count):
            add(outputs, 3, 1)
    return network.append(convolution(2, channels, 1, 3))


class Critic(nn.Module):
    """DPIR-Net's critic. It rates the candidate alone, from (batch, 1, x, y) to (batch, 1)."""

    def __init__(self, width: float) -> None:
        super().__init__()
        widths = [1, *(max(round(width * n), 1) for n in (32, 32, 64, 64, 128, 128, 256, 256))]
        hidden, self.layers = max(round(1024 * width), 1), nn.Sequential()
        for number, (inputs, outputs) in enumerate(pairwise(widths)):
            self.layers.extend([convolution(2, inputs, outputs, 3, 1 + number % 2), nn.LeakyReLU(0.2)])
        self.layers.extend([nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(16 * widths[-1], hidden)])
        self.layers.extend([nn.LeakyReLU(0.2), nn.Linear(hidden, 1)])

    def forward(self, inputs: Tensor, candidate: Tensor) -> Tensor:
        with torch.autocast(candidate.device.type, enabled=False):
            rating: Tensor = self.layers(candidate)
        return rating


class Automap(nn.Module):
    """AUTOMAP (Zhu et al. 2018): image = CNN(tanh(W2 tanh(W1 sinogram))), where W1 and W2 are dense.

    Its second output channel is the sum of the second convolution's activations, for the loss.
    """

    def __init__(self, values: int, pixels: int, width: float) -> None:
        super().__init__()
        channels, self.pixels = max(round(64 * width), 1), pixels
        self.dense = nn.Sequential(nn.Linear(values, pixels**2), nn.Tanh(), nn.Linear(pixels**2, pixels**2), nn.Tanh())
        first, second = convolution(2, 1, channels, 5), convolution(2, channels, channels, 5)
        self.features = nn.Sequential(nn.ZeroPad2d(4), first, nn.ReLU(), second, nn.ReLU())
        self.last = nn.ConvTranspose2d(channels, 1, 7, padding=3)

    def forward(self, sinograms: Tensor) -> Tensor:
        if self.training:
            sinograms = sinograms * (1 + 0.01 * (2 * torch.rand_like(sinograms) - 1))
        maps = self.features(self.dense(sinograms.flatten(1)).view(-1, 1, self.pixels, self.pixels))
        return torch.cat([self.last(maps), maps.sum(1, keepdim=True)], 1)[..., 4:-4, 4:-4]


class _RadonInversion(nn.Module):
    """Each tile of 8x8 pixels has a dense map of its own from the bins whose lines cross it."""

    taken: Tensor

    def __init__(self, views: int, bins: int, pixels: int) -> None:
        super().__init__()
        self.pixels, self.tiles = pixels, -(-pixels // 8)
        shadow = min(math.ceil(8 * math.sqrt(2) * bins / pixels) + 1, bins)
        middles = (_offsets(views, (16 * torch.arange(self.tiles) + 8) / pixels - 1) + 1) * (bins / 2)
        first = (middles - shadow / 2).round().long().clamp(0, bins - shadow) + bins * torch.arange(views)[
            :, None, None
        ]
        taken = (first[..., None] + torch.arange(shadow)).permute(1, 2, 0, 3).reshape(self.tiles**2, -1)
        self.register_buffer("taken", taken, persistent=False)
        self.weight = nn.Parameter(torch.randn(*taken.shape, 64) / taken.shape[1])

    def forward(self, sinograms: Tensor) -> Tensor:
        tiles = torch.bmm(sinograms.flatten(0, 1).flatten(1)[:, self.taken].transpose(0, 1), self.weight)
        images = tiles.view(self.tiles, self.tiles, -1, 8, 8).permute(2, 0, 3, 1, 4)
        return images.reshape(*sinograms.shape[:2], 8 * self.tiles, -1)[..., : self.pixels, : self.pixels]


class _Block(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        result: Tensor = input + super().forward(input)
        return result


def direct_pet(slices: int, views: int, bins: int, pixels: int, width: float) -> nn.Module:
    """DirectPET (Whiteley et al. 2020): images = refine(invert(encode(sinograms))), with the inversion at half size."""
    wide, narrow = max(round(128 * width), 1), max(round(64 * width), 1)
    network = nn.Sequential()
    for inputs, stride in ((slices, 2), (wide, 1), (wide, 1)):
        network.extend([convolution(2, inputs, wide, 3, stride), nn.PReLU(wide)])
    network.extend([convolution(2, wide, slices, 3), _RadonInversion(-(-views // 2), -(-bins // 2), pixels // 2)])
    network.append(convolution(2, slices, narrow, 3))
    for _ in range(4):
        network.append(_Block(convolution(2, narrow, narrow, 3), nn.PReLU(narrow), convolution(2, narrow, narrow, 3)))
    network.extend([convolution(2, narrow, 4 * narrow, 3), nn.PixelShuffle(2), nn.PReLU(narrow)])
    return network.append(convolution(2, narrow, slices, 3))


class Ict(nn.Module):
    """iCT-Net (Li et al. 2019): image = sum over views of w_view * back-project(filter(mix views(clean(sinogram)))).

    Every part is learned but the back-projector, and it starts as filtered back-projection.
    """

    grid: Tensor

    def __init__(self, views: int, bins: int, pixels: int, width: float) -> None:
        super().__init__()
        wide, narrow = max(round(64 * width), 1), max(round(16 * width), 1)

        def radial(inputs: int, outputs: int, size: int) -> nn.Conv2d:
            return nn.Conv2d(inputs, outputs, (1, size), padding=(0, size // 2))

        self.first, self.second, self.clean = radial(1, wide, 3), radial(wide, wide, 3), radial(1 + 2 * wide, 1, 3)
        self.mixes = nn.ParameterList(torch.eye(views) for _ in range(2))
        self.ramp = nn.Parameter(ramp_kernel(torch.arange(1 - bins, bins)))
        self.branch = nn.Sequential(radial(1, narrow, 5), nn.Tanh(), radial(narrow, 1, 5), nn.Tanh())
        self.dense, self.view_weights = nn.Parameter(torch.eye(bins)), nn.Parameter(torch.ones(views))
        for layer in (self.clean, self.branch[2]):
            for weights in layer.parameters():
                nn.init.zeros_(weights)
        self.clean.weight.data[0, 0, 0, 1] = 1
        offsets = _offsets(views, _centres(pixels))
        self.register_buffer("grid", torch.stack([offsets, 0 * offsets], -1), persistent=False)

    def forward(self, sinograms: Tensor) -> Tensor:
        first = functional.softshrink(self.first(sinograms), 1e-5)
        features = torch.cat([sinograms, first, functional.softshrink(self.second(first), 1e-5)], 1)
        # The ramp turns small rounding errors into large ones.
        with torch.autocast(sinograms.device.type, enabled=False):
            mixed = self.mixes[1] @ self.mixes[0] @ functional.softshrink(self.clean(features.float()), 1e-5)
            views, bins = mixed.shape[2:]
            lags = torch.arange(bins, device=mixed.device)
            filtered = bins * mixed @ self.ramp[lags[:, None] - lags + bins - 1]
            profiles = ((filtered + self.branch(filtered)) @ self.dense).permute(2, 0, 1, 3)
            smeared = functional.grid_sample(profiles, self.grid, align_corners=False)
            return torch.einsum("v,vbxy->bxy", self.view_weights * (math.pi / views), smeared)[:, None]
