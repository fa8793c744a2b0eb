"""Layers that networks are built from."""

from collections.abc import Callable

from torch import nn


def convolutions(channels: int, layers: list[tuple[int, int, Callable[[], nn.Module]]]) -> nn.Sequential:
    """3D layers of (outputs, kernel width, activation), with zero "same" padding, He weights and zero biases."""
    stack = nn.Sequential()
    for outputs, width, activation in layers:
        layer = nn.Conv3d(channels, outputs, width, padding=width // 2)
        nn.init.kaiming_normal_(layer.weight)
        assert layer.bias is not None
        nn.init.zeros_(layer.bias)
        stack.extend([layer, activation()])
        channels = outputs
    return stack
