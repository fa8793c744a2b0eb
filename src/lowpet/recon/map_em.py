"""MAP-EM with any prior (De Pierro 1995)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from lowpet.acquisition.model import AcquisitionModel
from lowpet.projectors.psf import apply_psf
from lowpet.recon.em import em_update, last, osem
from lowpet.recon.priors import Prior


def de_pierro_update(em: Any, centre: Any, delta: Any) -> Any:
    """The x that maximises em * log(x) - x - delta / 2 * (x - centre)^2. With delta = 0 it is `em`.

    It takes numbers or tensors. Of the root's two equal forms, each is used where it loses no digits.
    """
    b = 1 - delta * centre
    q = abs(b) + (b * b + 4 * delta * em + 1e-20) ** 0.5
    return (b > 0) * 2 * em / q + (b <= 0) * q / (2 * delta + (b > 0))


_de_pierro_update = njit(cache=True, fastmath=True, error_model="numpy")(de_pierro_update)


@njit(cache=True, fastmath=True, parallel=True, error_model="numpy")
def _update_rows(beta: float, images: tuple[np.ndarray, ...]) -> None:
    """In place, on (rows, voxels). A row on which the prior has no hold is passed over."""
    em, image, gradient, curvature, sensitivity = images
    tiny, weight = np.float32(1e-30), np.float32(beta)
    for row in prange(len(em)):
        hold = np.float32(0)
        for j in range(em.shape[1]):
            hold += curvature[row, j]
        for j in range(em.shape[1] if hold else 0):
            c, s = curvature[row, j], sensitivity[row, j]
            centre = image[row, j] - gradient[row, j] / (c + tiny)
            em[row, j] = _de_pierro_update(em[row, j], centre, weight * c * np.float32(s > 0) / (s + tiny))


def smooth_start(model: AcquisitionModel, counts: Tensor) -> Tensor:
    """A strong prior makes MAP-EM's steps small, so that from a uniform image it falls far short of the activity."""
    projector = model.projector
    return apply_psf(last(osem(model, counts, 1, 14)), 8.0, projector.grid.voxel_mm, projector.device) * model.support


def map_em(
    model: AcquisitionModel,
    counts: Tensor,
    prior: Prior,
    beta: float,
    iterations: int,
    subsets: int,
    start: Tensor | None = None,
) -> Iterator[Tensor]:
    """Yields the image (x, y, z) after each iteration. With one subset, each raises log-likelihood - beta * prior.

    An update maximises, voxel by voxel, EM's surrogate less the prior's: a parabola with the prior's gradient g and
    curvature c. That is `de_pierro_update` with the centre x - g / c and delta = beta * c / sensitivity.
    """

    def update(part: AcquisitionModel, counts: Tensor, image: Tensor) -> Tensor:
        em, sensitivity = em_update(part, counts, image), part.sensitivity
        gradient, curvature = prior.gradient(image), prior.curvature(image)
        weight = beta / part.views.step if part.views else beta
        if em.is_cuda:
            delta = torch.where(sensitivity > 0, weight * curvature / sensitivity, 0)
            return de_pierro_update(em, image - gradient / (curvature + 1e-30), delta)
        arrays = em, image, gradient, curvature, sensitivity
        _update_rows(weight, tuple(each.contiguous().view(-1, em.shape[-1]).numpy() for each in arrays))
        return em

    return osem(model, counts, iterations, subsets, update=update, start=start)
