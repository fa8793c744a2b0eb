"""The network that imitates a Bowsher reconstruction."""

import torch
from torch import Tensor, nn

from lowpet.learn.blocks import channels_last, convolution, glorot


def _unit(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(convolution(3, inputs, outputs, 3), nn.PReLU(outputs, 0.0))


class Apetnet(nn.Module):
    """PET + CNN(conv(PET), conv(MR)), from (batch, 2, x, y, z) to (batch, 1, x, y, z) (Schramm et al. 2021)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pet, self.mr = _unit(1, width), _unit(1, width)
        self.joint = nn.Sequential(*(_unit(2 * width, 2 * width) for _ in range(7)), convolution(3, 2 * width, 1, 1))
        glorot(self)

    def forward(self, channels: Tensor) -> Tensor:
        pet, mr = channels.split(1, 1)
        maps = channels_last(torch.cat([self.pet(pet), self.mr(mr)], 1))
        result: Tensor = pet + self.joint(maps)
        return result
