"""The null-space network of the thesis's chapter 4."""

import numpy as np
import torch
from torch import Tensor, nn

from lowpet.image.gaussian import gaussian_taps
from lowpet.image.richardson_lucy import richardson_lucy
from lowpet.learn.blocks import Convolutions, convolutions, fitted


def core() -> Convolutions:
    return convolutions(1, [(32, 3, nn.ReLU), (32, 3, nn.ReLU), (32, 3, nn.ReLU), (1, 3, nn.ELU)])


def _blur_matrix(size: int, taps: np.ndarray) -> Tensor:
    offsets = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    return torch.from_numpy(np.pad(taps[len(taps) // 2 :], (0, size))[offsets])


class NullSpace(nn.Module):
    """x + M(x) - R(G(M(x))): of what the core M gives, only the part that the blur G hides from deconvolution R.

    R is Richardson-Lucy's method. Images are (batch, 1, x, y, z). From da Costa-Luis 2021, chapter 4.
    """

    voxel_mm: Tensor

    def __init__(self, fwhm_mm: float, iterations: int) -> None:
        super().__init__()
        self.core, self.fwhm_mm, self.iterations = core(), fwhm_mm, iterations
        self.register_buffer("voxel_mm", torch.full((3,), 2.0))

    def forward(self, image: Tensor) -> Tensor:
        proposed = self.core(image).float()
        size, taps = proposed.shape[2:], gaussian_taps(self.fwhm_mm, self.voxel_mm.cpu().numpy())
        across, along, up = (_blur_matrix(*axis).to(image.device) for axis in zip(size, taps, strict=True))

        def blur(maps: Tensor) -> Tensor:
            return (across @ (along @ (maps @ up)).flatten(-2)).view(maps.shape)

        def recovered(maps: Tensor) -> Tensor:
            return richardson_lucy(blur(maps.contiguous()), blur, self.iterations)

        with torch.autocast(image.device.type, enabled=False):
            return fitted(image, size) + proposed - recovered(proposed)
