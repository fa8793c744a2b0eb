"""Kernel EM (Wang and Qi 2015): the image is x = K a, and OSEM finds the coefficients a."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from lowpet.acquisition.model import AcquisitionModel
from lowpet.recon.em import osem
from lowpet.recon.neighbours import Neighbours


@njit(cache=True, fastmath=True, parallel=True)
def _kept_or_scaled(image: np.ndarray, sums: np.ndarray, scale: np.ndarray, mask: np.ndarray) -> np.ndarray:
    out = np.empty_like(image)
    for j in prange(len(out)):
        out[j] = sums[j] * scale[j] if mask[j] else image[j]
    return out


class KernelMatrix:
    """A Basis: a voxel of the mask is the weighted mean of its neighbours' coefficients. The others are their own."""

    def __init__(self, neighbours: Neighbours) -> None:
        self._rows, self._columns = neighbours, neighbours.transposed()
        self._scale = np.where(neighbours.mask, 1 / np.maximum(neighbours.totals, 1), 1).astype(np.float32)
        self._ones, self._sums = np.ones_like(self._scale), np.zeros_like(self._scale)

    def _sum(self, neighbours: Neighbours, values: np.ndarray, scale: np.ndarray) -> Tensor:
        neighbours.sums_into(values, self._sums)
        out = _kept_or_scaled(*(each.ravel() for each in (values, self._sums, scale, neighbours.mask)))
        return torch.from_numpy(out.reshape(values.shape))

    def forward(self, coefficients: Tensor) -> Tensor:
        return self._sum(self._rows, coefficients.cpu().numpy(), self._scale).to(coefficients.device)

    def adjoint(self, image: Tensor) -> Tensor:
        scaled = image.cpu() * torch.from_numpy(self._scale)
        return self._sum(self._columns, scaled.numpy(), self._ones).to(image.device)


def kernel_em(
    model: AcquisitionModel, counts: Tensor, kernel: KernelMatrix, iterations: int, subsets: int
) -> Iterator[Tensor]:
    return map(kernel.forward, osem(replace(model, basis=kernel), counts, iterations, subsets))
