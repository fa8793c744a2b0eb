"""EM with a prior: the fusion step, De Pierro's MAP-EM, and kernel EM."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from lowpet.acquisition.model import AcquisitionModel
from lowpet.projectors.psf import spread
from lowpet.recon.em import em_update, last, osem
from lowpet.recon.neighbours import Neighbours
from lowpet.runtime.simd import WIDTH


def fuse(em: Any, pull: Any, delta: Any) -> Any:
    """The image that maximises EM's surrogate less a quadratic pull towards another. With delta = 0 it is `em`.

    Numbers or tensors. Of the root's two equal forms, each is used where it loses no digits.
    """
    b = 1 - delta * pull
    q = abs(b) + (b * b + 4 * delta * em + 1e-20) ** 0.5
    return (b > 0) * 2 * em / q + (b <= 0) * q / (2 * delta + (b > 0))


_fuse = njit(cache=True, fastmath=True, error_model="numpy")(fuse)


@njit(cache=True, fastmath=True, parallel=True, error_model="numpy")
def _pull(starts: np.ndarray, beta: float, images: tuple[np.ndarray, ...]) -> None:
    em, image, sums, totals, sensitivity = images
    for block in prange(len(starts)):
        start = np.uint64(starts[block])
        for lane in range(WIDTH):
            j = start + np.uint64(lane)
            middle = (image[j] + sums[j] / max(totals[j], np.float32(1))) / 2
            em[j] = _fuse(em[j], middle, beta * totals[j] * (sensitivity[j] > 0) / (sensitivity[j] + 1e-30))


def symmetric(neighbours: Neighbours) -> Neighbours:
    """Twice the mean of the weights and their transpose."""
    return replace(neighbours, weights=neighbours.weights + neighbours.transposed().weights)


def smooth_start(model: AcquisitionModel, counts: Tensor) -> Tensor:
    """A strong prior makes MAP-EM's steps small, so that from a uniform image it falls far short of the activity."""
    projector = model.projector
    return spread(last(osem(model, counts, 1, 14)), 8.0, projector.grid.voxel_mm, projector.device) * model.support


def map_em(
    model: AcquisitionModel,
    counts: Tensor,
    neighbours: Neighbours,
    beta: float,
    iterations: int,
    subsets: int,
    start: Tensor | None = None,
) -> Iterator[Tensor]:
    """With symmetric weights w (in bytes) and one subset, every iteration raises
    log-likelihood - beta / 8 * sum over j and l of w[j, l] * (x[j] - x[l])^2."""
    sums = np.zeros(neighbours.mask.shape, np.float32)

    def update(part: AcquisitionModel, counts: Tensor, image: Tensor) -> Tensor:
        em, old, sensitivity = (
            each.cpu().numpy() for each in (em_update(part, counts, image), image, part.sensitivity)
        )
        neighbours.sums_into(old, sums)
        share = 1 / part.views.step if part.views else 1.0
        _pull(
            neighbours.starts,
            beta * share,
            tuple(each.ravel() for each in (em, old, sums, neighbours.totals, sensitivity)),
        )
        return torch.from_numpy(em).to(image.device)

    return osem(model, counts, iterations, subsets, update=update, start=start)


@njit(cache=True, fastmath=True, parallel=True)
def _kept_or_scaled(image: np.ndarray, sums: np.ndarray, scale: np.ndarray, mask: np.ndarray) -> np.ndarray:
    out = np.empty_like(image)
    for j in prange(len(out)):
        out[j] = sums[j] * scale[j] if mask[j] else image[j]
    return out


class Kernel:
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
    model: AcquisitionModel, counts: Tensor, kernel: Kernel, iterations: int, subsets: int
) -> Iterator[Tensor]:
    return map(kernel.forward, osem(replace(model, basis=kernel), counts, iterations, subsets))
