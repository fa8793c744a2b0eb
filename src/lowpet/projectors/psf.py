"""The scanner's point spread function: a Gaussian in image space."""

from functools import lru_cache, partial
from pathlib import Path

import torch
from torch import Tensor

from lowpet.image.gaussian import blur, gaussian_taps
from lowpet.runtime.device import Device
from lowpet.runtime.linear import linear

Width = float | tuple[float, float, float]  # along all axes, or along each
_SOURCE = Path(__file__).with_suffix(".cu")
_THREADS = 256


@lru_cache
def _taps_on(tensors: str, fwhm_mm: Width, voxel_mm: tuple[float, ...]) -> list[Tensor]:
    return [torch.from_numpy(taps).to(tensors) for taps in gaussian_taps(fwhm_mm, voxel_mm)]


def apply_psf(image: Tensor, fwhm_mm: Width, voxel_mm: tuple[float, ...], device: Device) -> Tensor:
    """Convolve images (..., x, y, z) with the point spread function, exp(-r^2 / (2 sigma^2)) scaled to sum to 1.

    Along each axis sigma = fwhm_mm / 2.355, and the kernel is cut at 4 sigma. The image counts as zero beyond its
    edges, so the operation is its own transpose. It is differentiable.
    """
    if fwhm_mm == 0:
        return image
    if image.requires_grad:
        again = partial(apply_psf, fwhm_mm=fwhm_mm, voxel_mm=voxel_mm, device=device)
        return linear(image, again, again)
    if device.cuda is None:
        return torch.from_numpy(blur(image.numpy(), fwhm_mm, voxel_mm))
    image = image.to(device.tensors, torch.float32).contiguous()
    for axis, taps in zip((-3, -2, -1), _taps_on(device.tensors, fwhm_mm, voxel_mm), strict=True):
        out, voxels = torch.empty_like(image), image.numel()
        arguments = image, out, voxels, image.stride(axis), image.shape[axis], taps, len(taps) // 2
        device.cuda.launch(_SOURCE, "convolve", (-(-voxels // _THREADS),), _THREADS, *arguments)
        image = out
    return image
