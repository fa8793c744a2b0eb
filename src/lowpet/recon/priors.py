"""Priors: penalties R(x) on an image (x, y, z), for any solver."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from lowpet.recon.neighbours import Neighbours
from lowpet.runtime.simd import WIDTH


class Prior(ABC):
    """Results are float32, on the image's device."""

    @abstractmethod
    def value(self, image: Tensor) -> float: ...

    @abstractmethod
    def gradient(self, image: Tensor) -> Tensor: ...

    @abstractmethod
    def curvature(self, image: Tensor) -> Tensor:
        """The c of a separable surrogate: R(x + d) <= R(x) + sum(gradient * d + c / 2 * d^2) for every step d."""


@njit(cache=True, fastmath=True, parallel=True)
def _differences(starts: np.ndarray, image: np.ndarray, totals: np.ndarray, scale: float, sums: np.ndarray) -> None:
    for block in prange(len(starts)):
        start = np.uint64(starts[block])
        for lane in range(WIDTH):
            j = start + np.uint64(lane)
            sums[j] = np.float32(scale) * (totals[j] * image[j] - sums[j])


class QuadraticPrior(Prior):
    """R(x) = 1/8 * sum over j and l of w[j, l] (x[j] - x[l])^2, for neighbours l of each voxel j.

    Its gradient is 1/2 * sum over l of w[j, l] (x[j] - x[l]), and its curvature is sum over l of w[j, l]. If w is not
    symmetric, these are the updates of Bowsher's asymmetric rule, and belong to no objective.
    """

    def __init__(self, neighbours: Neighbours, unit: int = Neighbours.FULL) -> None:
        """`unit` is the byte that stands for a weight of 1."""
        self._neighbours, self._unit = neighbours, unit
        self._curvature = torch.from_numpy(neighbours.totals / np.float32(unit))

    def symmetric(self) -> QuadraticPrior:
        """With the mean of the weights and their transpose."""
        both = self._neighbours.weights + self._neighbours.transposed().weights
        return QuadraticPrior(replace(self._neighbours, weights=both), 2 * self._unit)

    def value(self, image: Tensor) -> float:
        return float((image.double() * self.gradient(image)).sum() / 2)

    def gradient(self, image: Tensor) -> Tensor:
        neighbours, values = self._neighbours, image.cpu().contiguous().numpy()
        sums = neighbours.sums(values)
        _differences(neighbours.starts, values.ravel(), neighbours.totals.ravel(), 0.5 / self._unit, sums.ravel())
        return torch.from_numpy(sums).to(image.device)

    def curvature(self, image: Tensor) -> Tensor:
        self._curvature = self._curvature.to(image.device)
        return self._curvature
