"""Layers that networks are built from, in two dimensions or three."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Callable[[], nn.Module]
_WEIGHTED = nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.Linear


def convolution(
    dimensions: int, inputs: int, outputs: int, width: int, stride: int = 1, bias: bool = True
) -> nn.Conv2d | nn.Conv3d:
    """With zero "same" padding."""
    return (nn.Conv2d if dimensions == 2 else nn.Conv3d)(inputs, outputs, width, stride, (width - 1) // 2, bias=bias)


def batch_norm(channels: int, dimensions: int = 2) -> nn.Module:
    """In 2D with the defaults of Keras, in which the thesis's networks were trained."""
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.01) if dimensions == 2 else nn.BatchNorm3d(channels)


def _initialised[Module: nn.Module](network: Module, draw: Callable[[Tensor], Tensor]) -> Module:
    for layer in network.modules():
        if isinstance(layer, _WEIGHTED):
            draw(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return network


def he[Module: nn.Module](network: Module) -> Module:
    """Normal weights of variance 2 / fan-in, and zero biases."""
    return _initialised(network, nn.init.kaiming_normal_)


def glorot[Module: nn.Module](network: Module) -> Module:
    return _initialised(network, nn.init.xavier_uniform_)


def channels_last(maps: Tensor) -> Tensor:
    """With channels adjacent in memory, which convolutions are quickest with.

    `contiguous` would leave a lone channel as it is, and every layer after it would take the slow layout.
    """
    return maps.to(memory_format=torch.channels_last if maps.dim() == 4 else torch.channels_last_3d)


def upsampled(maps: Tensor) -> Tensor:
    """Linear interpolation to twice the size."""
    return functional.interpolate(maps, scale_factor=2, mode="bilinear" if maps.dim() == 4 else "trilinear")


def fitted(maps: Tensor, size: Sequence[int]) -> Tensor:
    """The last axes cut, or padded with zeros, evenly at both ends. Fitting back undoes it."""
    if maps.shape[-len(size) :] == tuple(size):
        return maps
    changes = [wanted - found for wanted, found in zip(reversed(size), reversed(maps.shape), strict=False)]
    return functional.pad(maps, [n for change in changes for n in (int(change / 2), change - int(change / 2))])


class Convolutions(nn.Sequential):
    """Convolutions and activations in turn. In training it skips the outputs that see padding, so they shrink."""

    def forward(self, input: Tensor) -> Tensor:
        layers: list[Any] = list(self)
        if not self.training or min(input.shape[2:]) <= 2 * sum(layer.padding[0] for layer in layers[::2]):
            return super().forward(input)
        convolve = functional.conv2d if input.dim() == 4 else functional.conv3d
        for layer, activation in zip(layers[::2], layers[1::2], strict=True):
            input = activation(convolve(input, layer.weight, layer.bias))
        return input


def convolutions(channels: int, layers: Sequence[tuple[int, int, Activation]], dimensions: int = 3) -> Convolutions:
    """Layers of (outputs, kernel width, activation), with He weights."""
    stack = Convolutions()
    for outputs, width, activation in layers:
        stack.extend([convolution(dimensions, channels, outputs, width), activation()])
        channels = outputs
    return he(stack)


class Padded(nn.Module):
    """Lets a network that halves its maps take any size."""

    def __init__(self, network: nn.Module, multiple: int) -> None:
        super().__init__()
        self.network, self.multiple = network, multiple

    def forward(self, maps: Tensor) -> Tensor:
        size = maps.shape[2:]
        # In bfloat16, oneDNN's gradients read stray memory if a map is narrower than its kernel.
        least = min(4 * self.multiple, 32) if self.training else 0
        return fitted(self.network(fitted(maps, [max(n + -n % self.multiple, least) for n in size])), size)
