"""Losses that look at structure."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.learn.blocks import convolutions


def mse(output: Tensor, target: Tensor) -> Tensor:
    return (output - target).square().mean()


def multiscale_dissimilarity(output: Tensor, target: Tensor) -> Tensor:
    """1 - MS-SSIM, in 2D or 3D, with boxes of five voxels at up to three scales and equal exponents."""
    pool = functional.avg_pool2d if output.dim() == 4 else functional.avg_pool3d
    span, terms, pair = target.abs().max() + 1e-6, [], torch.stack([output, target])
    while True:
        x, y = pair / span
        width = min(5, *x.shape[2:])
        mean_x, mean_y, xx, yy, xy = pool(torch.cat([x, y, x * x, y * y, x * y]), width, 1).chunk(5)
        terms.append(((2 * (xy - mean_x * mean_y) + 0.03**2) / (xx - mean_x**2 + yy - mean_y**2 + 0.03**2)).mean())
        if len(terms) == 3 or min(x.shape[2:]) < 10:
            level = ((2 * mean_x * mean_y + 0.01**2) / (mean_x**2 + mean_y**2 + 0.01**2)).mean()
            return 1 - (torch.stack([*terms, level]).clamp(min=1e-3).log().sum() / len(terms)).exp()
        pair = torch.stack([pool(each, 2) for each in pair])


@cache
def _features(device: torch.device) -> nn.Module:
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        first, second = (convolutions(inputs, [(width, 3, nn.ReLU)] * 2, 2) for inputs, width in ((1, 16), (16, 32)))
    return nn.Sequential(first, nn.MaxPool2d(2), second).eval().requires_grad_(False).to(device)


def perceptual(output: Tensor, target: Tensor) -> Tensor:
    """The MSE between the features of a frozen random network of VGG's first four layers' kind, slice by slice."""
    features = _features(output.device)
    return mse(features(output.flatten(0, 1)[:, None]), features(target.flatten(0, 1)[:, None]))
