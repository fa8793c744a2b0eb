"""The shipped denoiser's network."""

from enum import IntEnum

import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.learn.blocks import Padded, convolution


class In(IntEnum):
    PET = 0
    ROOT = 1
    SMOOTH = 2
    SMOOTHER = 3
    NOISE = 4
    MR = 5
    MR_CONTRAST = 6
    HAS_MR = 7
    GUIDED = 8  # what MR-guided NLM gives, less SMOOTH


class Out(IntEnum):
    IMAGE = 0
    HALF_WIDTH = 1  # of the interval that holds the truth nine times in ten
    MISMATCH = 2  # the logit of how far the MR is out of place: 0 if not at all, 1 from FAR_MM on


FAR_MM = 8.0


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = convolution(3, channels, channels, 3), convolution(3, channels, channels, 3)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.second(self.first(maps).relu_())


class _KeepNet(nn.Module):
    def __init__(self, fine: int, middle: int, coarse: int) -> None:
        super().__init__()
        self.enter = nn.Sequential(convolution(3, len(In), fine, 3), nn.ReLU(True), convolution(3, fine, fine, 3))
        self.down = nn.Sequential(nn.Conv3d(fine, middle, 2, 2), _Residual(middle))
        self.bottom = nn.Sequential(
            nn.Conv3d(middle, coarse, 2, 2), _Residual(coarse), nn.ConvTranspose3d(coarse, middle, 2, 2)
        )
        self.up = nn.Sequential(_Residual(middle), nn.ConvTranspose3d(middle, 2 * fine, 2, 2))
        self.leave = _Residual(fine)
        self.heads = nn.Linear(fine, 4)
        self.heads.weight.data.mul_(0.1)

    def forward(self, channels: Tensor) -> Tensor:
        fine = self.enter(channels)
        middle = self.down(fine)
        # The wider view scales the detail as well as shifting it: it says what the MR's contrast means here.
        scale, offset = self.up(middle + self.bottom(middle)).chunk(2, 1)
        maps = self.leave(torch.addcmul(fine + offset, fine, scale))
        with torch.autocast(channels.device.type, enabled=False):
            shift, gain, width, mismatch = self.heads(maps.movedim(1, -1).float()).unbind(-1)
        local = channels[:, In.SMOOTHER].clamp(min=0)
        image = channels[:, In.SMOOTH] + shift + gain * local
        return torch.stack([image, functional.softplus(width - 1) * (local + 0.1), mismatch], 1)


def keepnet() -> nn.Module:
    """A 3D U-net of three sizes, from `In` to `Out`."""
    return Padded(_KeepNet(16, 48, 96), 4)
