"""The family of small 2D networks that the thesis's chapter 5 searches."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lowpet.learn.blocks import Padded, convolution, he, upsampled


class _Layered(nn.Module):
    def __init__(self, widths: Sequence[int], kernels: Sequence[int], steps: str, skips: dict[int, int]) -> None:
        super().__init__()
        self.steps, self.skips, self.layers = steps, skips, nn.ModuleList()
        channels, made = 2, [1, *widths]
        for number, (outputs, kernel, step) in enumerate(zip(widths, kernels, steps, strict=True), 1):
            layer = convolution(2, channels, outputs, kernel, stride=2 if step == "d" else 1)
            self.layers.append(nn.Sequential(layer, nn.ELU() if outputs == 1 else nn.Sigmoid()))
            channels = outputs + (made[skips[number]] if number in skips else 0)

    def forward(self, maps: Tensor) -> Tensor:
        made = [maps[:, :1]]
        for number, (layer, step) in enumerate(zip(self.layers, self.steps, strict=True), 1):
            made.append(maps := layer(upsampled(maps) if step == "u" else maps))
            if number in self.skips:
                maps = torch.cat([maps, made[self.skips[number]]], 1)
        return maps


def grid_network(
    widths: Sequence[int], kernels: Sequence[int], steps: str, skips: Sequence[tuple[int, int]]
) -> nn.Module:
    """Layers x <- sigmoid(conv(x)), from PET and T1 (batch, 2, x, y) to (batch, 1, x, y) (da Costa-Luis 2021).

    A step is 'd' for stride 2, 'u' for doubling first, or '-'.
    Skip (i, j) joins layer i's output to layer j's; layer 0 is the PET. Layers of one channel end in ELU.
    """
    network = he(_Layered(widths, kernels, steps, {j: i for i, j in skips}))
    for weights in network.parameters():
        if weights.shape == (1, 1, 1, 1):  # drawn negative, it drives the ELU before it flat, and learning stops
            nn.init.ones_(weights)
    return Padded(network, 2 ** steps.count("d"))
