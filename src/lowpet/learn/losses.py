"""Losses that look at structure."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.image.ssim import ssim_factors
from lowpet.learn.blocks import convolutions


def mse(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).square().mean()


def multiscale_dissimilarity(output: Tensor, target: Tensor) -> Tensor:
    """1 - MS-SSIM (Wang et al. 2003) of images (batch, channels, *space), in 2D or 3D.

    MS-SSIM = (luminance_n * structure_1 * ... * structure_n)^(1/n), where each factor is a mean over boxes of five
    voxels. Each of the n scales, at most three, has half the size of the one before.
    """
    pool = functional.avg_pool2d if output.dim() == 4 else functional.avg_pool3d

    def local_means(images: list[Tensor]) -> tuple[Tensor, ...]:
        return pool(torch.cat(images), min(5, *images[0].shape[2:]), 1).chunk(len(images))

    span, factors = target.abs().max() + 1e-6, []
    x, y = output / span, target / span
    while True:
        luminance, structure = ssim_factors(x, y, local_means)
        factors.append(structure.mean())
        if len(factors) == 3 or min(x.shape[2:]) < 10:
            return 1 - (torch.stack([*factors, luminance.mean()]).clamp(min=1e-3).log().sum() / len(factors)).exp()
        x, y = pool(x, 2), pool(y, 2)


@cache
def _features(device: torch.device) -> nn.Module:
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)  # the CPU's alone, since only that one is put back
        first, second = (convolutions(inputs, [(width, 3, nn.ReLU)] * 2, 2) for inputs, width in ((1, 16), (16, 32)))
    return nn.Sequential(first, nn.MaxPool2d(2), second).eval().requires_grad_(False).to(device)


def perceptual(output: Tensor, target: Tensor) -> Tensor:
    """mean((f(output) - f(target))^2) over the slices of images (batch, slices, x, y) (Johnson et al. 2016).

    f has the layout of VGG's first four convolutions, but narrower, and with frozen random weights.
    """
    features = _features(output.device)
    return mse(features(output.flatten(0, 1)[:, None]), features(target.flatten(0, 1)[:, None]))
